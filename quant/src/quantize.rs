//! The quantizer's steps, in order.

use graph::{Diagnostic, Graph};
use itertools::Itertools;

use crate::calibrate::calibrate;
use crate::groups::Groups;
use crate::interval::Interval;
use crate::planner::Planner;
use crate::weights::quantize_weights;
use crate::{Abilities, Options, Plan, Samples};

#[derive(Debug)]
pub struct Quantized {
    /// The graph that the plan is for. It has the same nodes as the one given, but some weights may differ.
    pub graph: Graph,
    pub plan: Plan,
    pub warnings: Vec<Diagnostic>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.iter().format("\n"))]
    Layers(Vec<Diagnostic>),
    #[error("{0}")]
    Other(String),
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Layers(vec![diagnostic])
    }
}

/// Plans a graph for an integer target. Samples are needed unless the model arrives quantized.
pub fn quantize(
    graph: Graph,
    samples: Option<&dyn Samples>,
    options: &Options,
    abilities: Abilities,
) -> Result<Quantized, Error> {
    if let Some(help) = abilities.lack(options.activations.into()) {
        return Err(Error::Other(format!("the target has no int16 activations\n  help: {help}")));
    }
    let groups = &Groups::new(&graph);
    let choices = &options.settings.choices(&graph, groups, abilities).map_err(Error::Other)?;
    let calibration = samples.map(|samples| calibrate(&graph, groups, samples)).transpose()?;
    let calibration = calibration.as_ref();
    let planner =
        Planner { graph: &graph, groups, calibration, choices, abilities, default: options.activations };
    let values = planner.reprs(&planner.precisions()).map_err(Error::Layers)?;
    let weights =
        quantize_weights(&graph, &values, |id| choices[id].weight_bits.unwrap_or(options.weight_bits));
    Ok(Quantized { graph, plan: Plan { values, weights }, warnings: Vec::new() })
}

/// A plan with made-up ranges wherever the model has none, to find out whether a graph can be lowered.
pub fn sketch(graph: &Graph, options: &Options, abilities: Abilities) -> Result<Plan, Error> {
    let groups = &Groups::new(graph);
    let mut choices = options.settings.choices(graph, groups, abilities).map_err(Error::Other)?;
    for id in groups.leaders().filter(|&id| crate::pins::grid_of(&graph[id].op).is_none()) {
        choices[id].range.get_or_insert(Interval::new(-4.0, 4.0));
    }
    let planner = Planner {
        graph,
        groups,
        calibration: None,
        choices: &choices,
        abilities,
        default: options.activations,
    };
    let values = planner.reprs(&planner.precisions()).map_err(Error::Layers)?;
    let weights = quantize_weights(graph, &values, |_| options.weight_bits);
    Ok(Plan { values, weights })
}
