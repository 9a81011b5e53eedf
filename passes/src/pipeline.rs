//! The passes, by name and in order.

use graph::{Cause, Diagnostic, Graph, Trace};

use crate::expand::{DEPTHWISE, OPENING, all_at_once};
use crate::fourier::open_transforms;
use crate::layout::{IoLayout, lay_out};
use crate::rules::{self, Rule, Unsettled};
use crate::simplify::{FOLDING, TIDYING};
use crate::tables::fuse_tables;

pub(crate) struct Pass {
    name: &'static str,
    action: Action,
}

enum Action {
    /// Applies these sets of rules until none fits.
    Rules(&'static [&'static [&'static [Rule]]]),
    Rewrite(fn(&Graph, &Pipeline) -> Graph),
}

pub(crate) const SIMPLIFY: &[Pass] = &[
    Pass {
        name: "open-transforms",
        action: Action::Rewrite(|graph, pipeline| open_transforms(graph, pipeline.has_fft)),
    },
    Pass { name: "tidy", action: Action::Rules(&[TIDYING]) },
    Pass { name: "fold", action: Action::Rules(&[TIDYING, FOLDING]) },
];

pub(crate) const LAY_OUT: &[Pass] = &[
    Pass { name: "lay-out", action: Action::Rewrite(|graph, pipeline| lay_out(graph, pipeline.io_layout)) },
    Pass { name: "fold-layout", action: Action::Rules(&[TIDYING, FOLDING]) },
];

pub(crate) const EXPAND: &[Pass] = &[
    Pass { name: "batch-steps", action: Action::Rewrite(|graph, _| all_at_once(graph)) },
    Pass { name: "expand", action: Action::Rules(&[TIDYING, FOLDING, OPENING]) },
    Pass { name: "depthwise", action: Action::Rules(&[TIDYING, FOLDING, DEPTHWISE]) },
];

pub(crate) const FUSE_TABLES: &[Pass] =
    &[Pass { name: "fuse-tables", action: Action::Rewrite(|graph, _| fuse_tables(graph)) }];

/// How the passes are to run.
#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    pub io_layout: IoLayout,
    /// Whether the target has TOSA's own Fourier transforms.
    pub has_fft: bool,
    pub trace: Trace,
}

#[derive(Clone, Debug)]
pub struct Optimized {
    pub graph: Graph,
    /// Faults of the passes that leave the graph right, only less simple.
    pub bugs: Vec<Diagnostic>,
}

/// A pass broke a rule of the IR.
#[derive(Debug, thiserror::Error)]
#[error("the pass `{pass}` left an invalid graph: {cause}")]
pub struct PassError {
    pass: &'static str,
    cause: graph::VerifyError,
}

impl Pipeline {
    /// Runs every pass that needs no data. `is_integer` sees the simplified graph, and says whether it is to be
    /// quantized.
    pub fn run(&self, graph: Graph, is_integer: impl FnOnce(&Graph) -> bool) -> Result<Optimized, PassError> {
        let graph = graph.change_regions(|region| self.run_in_region(region))?;
        let keyed = Optimized { graph: graph.with_keys(), bugs: Vec::new() };
        let simplified = self.run_passes(keyed, &[SIMPLIFY, LAY_OUT])?;
        match is_integer(&simplified.graph) {
            true => self.run_passes(simplified, &[EXPAND, FUSE_TABLES]),
            false => Ok(simplified),
        }
    }

    /// The region of a loop stays in float, and its ports keep their layout.
    fn run_in_region(&self, region: &Graph) -> Result<Graph, PassError> {
        Ok(Self { has_fft: self.has_fft, ..Self::default() }.run(region.clone(), |_| false)?.graph)
    }

    /// Each pass drops the graph before it, so that the weights which it replaced are freed.
    pub(crate) fn run_passes(&self, start: Optimized, phases: &[&[Pass]]) -> Result<Optimized, PassError> {
        let Optimized { mut graph, mut bugs } = start;
        for Pass { name, action } in phases.iter().copied().flatten() {
            let run = || match action {
                Action::Rules(sets) => rules::apply(&graph, &sets.concat()),
                Action::Rewrite(rewrite) => (rewrite(&graph, self), None),
            };
            let (rewritten, unsettled) = self.trace.pass(name, run, |(graph, _)| Some(graph));
            graph = rewritten;
            graph.verify().map_err(|cause| PassError { pass: name, cause })?;
            bugs.extend(unsettled.map(|Unsettled { rule, origin }| {
                Diagnostic::new(
                    &origin,
                    format!("is rewritten without end by the rule `{rule}` of the pass `{name}`"),
                )
                .caused_by(Cause::Bug)
            }));
        }
        Ok(Optimized { graph, bugs })
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{config, graphs};

    fn optimized(graph: Graph) -> Graph {
        Pipeline::default().run(graph, |_| true).unwrap().graph
    }

    #[test]
    fn a_value_keeps_the_key_of_what_it_equals() {
        let text = "x = input f32[1,4,2] \n t = permute x [0,2,1] \n w = constant f32[3,4] ... \n b = constant f32[3] 0
                    layer = convolution t w b \n back = permute layer [0,2,1] \n k = constant f32[1,3,1] ...
                    scaled = mul back k \n s = sigmoid scaled \n gated = mul s scaled \n output gated";
        let graph = optimized(text.parse().unwrap());
        let key = |name: &str| {
            graph.nodes().find(|(_, node)| node.op.name() == name).map(|(id, _)| graph.keys()[id].clone())
        };
        assert_eq!([key("convolution"), key("map")], [Some("scaled".into()), Some("gated".into())]);
        assert!(graph.knows_key("layer") && !graph.knows_key("layers"));
    }

    #[test]
    fn the_revision_outlives_every_pass() {
        let mut graph: Graph = "x = input f32[1,4] \n y = sigmoid x \n output y".parse().unwrap();
        graph.revision = graph::Revision::First;
        assert_eq!(optimized(graph).revision, graph::Revision::First);
    }

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn no_two_values_have_one_key(graph in graphs()) {
            prop_assert!(optimized(graph).keys().iter().map(|(_, key)| key).all_unique());
        }
    }
}
