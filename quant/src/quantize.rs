//! The quantizer's steps, in order.

use graph::{Diagnostic, Graph};
use itertools::Itertools;

use crate::calibrate::calibrate;
use crate::equalize::{self, Gains};
use crate::groups::Groups;
use crate::interval::Interval;
use crate::pins::grid_of;
use crate::planner::Planner;
use crate::saved::Replay;
use crate::weights::quotas;
use crate::{Abilities, Effort, Options, Plan, Raised, Samples, SavedPlan, Witness};

#[derive(Debug)]
pub struct Quantized {
    /// The graph that the plan is for: the one that was given, with its weights changed by the gains.
    pub graph: Graph,
    pub plan: Plan,
    /// The factors by which inner values exceed those of the graph that was given.
    pub gains: Gains,
    pub warnings: Vec<Diagnostic>,
    /// Present if a least accuracy was asked for.
    pub raised: Option<Raised>,
    /// Present if there were samples.
    pub witness: Option<Witness>,
}

impl Quantized {
    /// A plan with nothing to add to it.
    pub fn plain(graph: Graph, plan: Plan) -> Self {
        Self { graph, plan, gains: Gains::new(), warnings: Vec::new(), raised: None, witness: None }
    }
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
    mut graph: Graph,
    samples: Option<&dyn Samples>,
    options: &Options,
    abilities: Abilities,
) -> Result<Quantized, Error> {
    options.validate(abilities).map_err(Error::Other)?;
    let groups = &Groups::new(&graph);
    let choices = &options.settings.choices(&graph, groups, abilities).map_err(Error::Other)?;
    let mut calibration = samples
        .map(|samples| calibrate(&graph, groups, samples, &quotas(&graph, choices, options)))
        .transpose()?;
    let mut gains = Gains::new();
    if let Some(calibration) = calibration.as_mut().filter(|_| options.effort != Effort::Low) {
        gains = equalize::choose(&graph, groups, calibration, choices);
        equalize::apply(&mut graph, &gains);
        calibration.amplify(&graph, &gains);
    }
    let unannotated = || groups.leaders().any(|id| grid_of(&graph[id].op).is_none());
    let example = options.example.as_ref().filter(|_| samples.is_none() && unannotated());
    // An example that cannot be run, such as one of uninitialised memory, is as good as none.
    let example =
        example.and_then(|inputs| calibrate(&graph, groups, &vec![inputs.clone()], &graph.table(0)).ok());
    let planner = Planner {
        graph: &graph,
        groups,
        calibration: calibration.as_ref(),
        example: example.as_ref(),
        choices,
        options,
        abilities,
    };
    let (plan, raised) = match (options.min_sqnr, samples) {
        (None, _) => (planner.plan(&planner.precisions())?, None),
        (Some(least), Some(samples)) => {
            planner.raise(samples, least).map(|(plan, raised)| (plan, Some(raised)))?
        }
        (Some(_), None) => {
            return Err(Error::Other("--min-sqnr needs --calibration, to measure on".to_owned()));
        }
    };
    let warnings = calibration
        .iter()
        .flat_map(|calibration| calibration.warnings.clone())
        .chain(planner.check(&plan))
        .collect();
    let witness = calibration.and_then(|calibration| calibration.witness);
    Ok(Quantized { graph, plan, gains, warnings, raised, witness })
}

/// Plans a graph as a saved plan says.
pub fn replay(mut graph: Graph, saved: &SavedPlan, abilities: Abilities) -> Result<Quantized, Error> {
    let groups = &Groups::new(&graph);
    let replay = Replay::new(saved, &graph, groups);
    let choices = &replay.choices(&graph, groups, abilities).map_err(Error::Other)?;
    let gains = replay.gains(&graph, groups).map_err(Error::Other)?;
    equalize::apply(&mut graph, &gains);
    let planner = Planner {
        graph: &graph,
        groups,
        calibration: None,
        example: None,
        choices,
        options: &Options::default(),
        abilities,
    };
    let mut plan = planner.plan(&planner.precisions())?;
    let mut warnings = replay.restore_weights(&graph, &mut plan).map_err(Error::Other)?;
    warnings.extend(planner.check(&plan));
    Ok(Quantized { graph, plan, gains, warnings, raised: None, witness: None })
}

/// A plan with made-up ranges wherever the model has none, to find out whether a graph can be lowered.
pub fn sketch(graph: &Graph, options: &Options, abilities: Abilities) -> Result<Plan, Error> {
    options.validate(abilities).map_err(Error::Other)?;
    let groups = &Groups::new(graph);
    let mut choices = options.settings.choices(graph, groups, abilities).map_err(Error::Other)?;
    for id in groups.leaders().filter(|&id| grid_of(&graph[id].op).is_none()) {
        choices[id].range.get_or_insert(Interval::new(-4.0, 4.0));
    }
    let planner =
        Planner { graph, groups, calibration: None, example: None, choices: &choices, options, abilities };
    planner.plan(&planner.precisions())
}
