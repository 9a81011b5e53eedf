//! Changes to the weights that leave the float model's outputs as they are, and make it easier to quantize.

mod equalize;

use graph::{Graph, ValueMap};

pub use self::equalize::Gains;
pub(crate) use self::equalize::channel_groups;
use crate::Restructuring;
use crate::analysis::Groups;
use crate::observe::Statistics;
use crate::options::Override;

/// What was done to a graph. A saved plan holds it, so that it can be done again without the data.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transforms {
    /// What was done to the whole model before the quantizer got its graph.
    pub restructuring: Restructuring,
    /// The factors by which inner values exceed those of the graph that was given.
    pub gains: Gains,
}

impl Transforms {
    /// All but the restructuring, which the graph has been through.
    pub(crate) fn apply(&self, graph: &mut Graph) {
        equalize::apply(graph, &self.gains);
    }
}

/// Chooses the transforms and applies them, both to the graph and to what was observed of it.
pub(crate) fn transform(
    graph: &mut Graph,
    groups: &Groups,
    statistics: &mut Statistics,
    overrides: &ValueMap<Override>,
) -> Transforms {
    let transforms =
        Transforms { gains: equalize::choose(graph, groups, statistics, overrides), ..Transforms::default() };
    transforms.apply(graph);
    equalize::amplify_statistics(graph, statistics, &transforms.gains);
    transforms
}
