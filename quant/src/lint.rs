//! What a user should know about a plan, or about a model that arrived quantized.

use graph::{BinaryOp, Diagnostic, Grid, Interval, Node, Op, ValueId};
use itertools::Itertools;

use crate::analysis::Role;
use crate::balance::has_free_width;
use crate::problem::Problem;
use crate::weights::{bias, is_annotated, is_storable, least_scale};
use crate::{Finding, Plan, Precision, Quantization, Remedy, Repr};

/// With fewer steps than this, a part of a value is lost.
const FEWEST_STEPS_OF_PART: f64 = 8.0;
/// A term of a sum may be meant to be small.
const FEWEST_STEPS_OF_TERM: f64 = 2.0;

struct Linter<'a> {
    problem: Problem<'a>,
    plan: &'a Plan,
    /// Whether the model arrived quantized.
    annotated: bool,
}

/// The findings, in the order of the layers.
pub(crate) fn lint(problem: Problem<'_>, plan: &Plan) -> Vec<Finding> {
    let annotated = problem.graph.nodes().any(|(id, _)| is_annotated(problem.graph, id));
    let linter = Linter { problem, plan, annotated };
    let rules = [
        Linter::missing_annotation,
        Linter::grid_that_the_target_lacks,
        Linter::unshared_scales,
        Linter::weight_annotation,
        Linter::bias_scale,
        Linter::bias_overflow,
        Linter::lost_operand,
        Linter::silent_output,
        Linter::infinity,
        Linter::long_attention,
    ];
    let values = problem.graph.nodes().filter(|&(id, _)| problem.groups.roles[id].is_computed_float());
    let findings = values.cartesian_product(rules).filter_map(|((id, node), rule)| rule(&linter, id, node));
    findings.unique_by(|finding| finding.diagnostic.to_string()).collect()
}

impl Linter<'_> {
    fn quantization(&self, id: ValueId) -> Option<Quantization> {
        match self.plan.values[id] {
            Repr::Quantized(quantization) => Some(quantization),
            Repr::Float | Repr::Wide | Repr::Exact | Repr::Bool => None,
        }
    }

    /// The grid that decides a value's quantization.
    fn grid(&self, id: ValueId) -> Option<&Grid> {
        self.problem.graph[self.problem.groups.leader[id]].op.grid()
    }

    fn missing_annotation(&self, id: ValueId, node: &Node) -> Option<Finding> {
        let Problem { graph, groups, evidence, overrides, .. } = self.problem;
        let given = self.grid(id).is_some() || overrides[id].has_range() || graph.holds_bytes(id);
        self.quantization(id)
            .filter(|_| groups.roles[id] == Role::Leader && evidence.calibration().is_none() && !given)?;
        let lack =
            if self.annotated { "has a value with no quantization annotation" } else { "is not in the plan" };
        let range = if evidence.example().is_some() {
            "is a guess from the example input"
        } else {
            "allows for the worst case"
        };
        let finding = Diagnostic::new(&node.origin, format!("{lack}, so its range {range}"));
        Some(Finding::with_remedy(finding, Remedy::Calibrate))
    }

    fn grid_that_the_target_lacks(&self, id: ValueId, node: &Node) -> Option<Finding> {
        let grid = node.op.grid().filter(|_| self.problem.annotation(id).is_none())?;
        let form = match grid.scales.len() {
            1 => format!("to codes {} to {} with zero point {}", grid.min, grid.max, grid.zero_points[0]),
            _ => "with a scale for each channel".to_owned(),
        };
        let width = Precision::from(self.quantization(id)?.width);
        let finding = Diagnostic::new(
            &node.origin,
            format!("is quantized {form}, which the target lacks, so it is rounded again, to {width}"),
        );
        let limit =
            "an activation has one scale, and is int8, or int16 with zero point 0 where the target has int16";
        Some(finding.limit(limit).help("quantize the model with a configuration for this target").into())
    }

    fn unshared_scales(&self, id: ValueId, node: &Node) -> Option<Finding> {
        let Problem { graph, groups, .. } = self.problem;
        let moves = !matches!(node.op, Op::FakeQuant(_) | Op::Map(_) | Op::Cast(_));
        // A copy keeps its operand's grid, and the annotation that follows it is the one that its author meant.
        let next = groups.readers[id].iter().find(|&&reader| matches!(graph[reader].op, Op::FakeQuant(_)));
        let ends = node.carried().into_iter().chain([id]).chain(next.copied());
        let grids = ends.filter(|&end| groups.roles[end] != Role::Constant).filter_map(|end| self.grid(end));
        let (a, b) = grids
            .map(|grid| (grid.scales[0], grid.zero_points[0]))
            .tuple_windows()
            .find(|(a, b)| a != b && moves)?;
        let problem = format!(
            "only moves elements, but is annotated with both scale {} at zero point {} and scale {} at zero point {}, \
             which costs a rescale and a second rounding",
            a.0, a.1, b.0, b.1
        );
        Some(
            Diagnostic::new(&node.origin, problem)
                .help("give its inputs and its output one shared quantization spec")
                .into(),
        )
    }

    fn weight_annotation(&self, id: ValueId, node: &Node) -> Option<Finding> {
        self.plan.weights.get(&id)?;
        let finding =
            |problem: &str| Diagnostic::new(&node.origin, format!("{problem}, so they were rounded here"));
        match self.problem.graph[node.operands[1]].op.grid() {
            None => self.annotated.then(|| finding("has weights with no quantization annotation").into()),
            Some(grid) => (!is_storable(grid)).then(|| {
                finding("has weights in a form that the target lacks")
                    .limit("weights are symmetric, at most 8 bits wide, with one scale or one for each output channel")
                    .help("quantize the model with a configuration for this target").into()
}),
        }
    }

    fn bias_scale(&self, id: ValueId, node: &Node) -> Option<Finding> {
        let outputs = self.plan.weights.get(&id)?.scales.len();
        let [x, weight, bias] = [0, 1, 2].map(|place| self.grid(node.operands[place]));
        let (x, weight, bias) = (x?.scales[0], weight.filter(|grid| is_storable(grid))?, bias?);
        let scale = |grid: &Grid, channel: usize| grid.scales[channel % grid.scales.len()];
        let mut pairs =
            (0..outputs).map(|channel| (channel, scale(bias, channel), x * scale(weight, channel)));
        let (channel, found, product) =
            pairs.find(|(_, found, product)| (found - product).abs() > 1e-3 * product)?;
        let problem = format!(
            "has a bias of scale {found} in channel {channel}, where input times weight is {product}, so it is rounded again"
        );
        Some(
            Diagnostic::new(&node.origin, problem)
                .help("derive the bias's quantization from the input's and the weight's")
                .into(),
        )
    }

    /// Only a channel that its author quantized is worth a warning: in any other, the bias dwarfs what is lost.
    fn bias_overflow(&self, id: ValueId, node: &Node) -> Option<Finding> {
        let graph = self.problem.graph;
        self.plan.weights.get(&id)?;
        let grid = graph[node.operands[1]].op.grid().filter(|grid| is_storable(grid))?;
        let overflows = |(bias, &scale): (f64, &f32)| {
            let least = |bias| least_scale(graph, &self.plan.values, id, bias);
            least(bias) > least(0.0).max(scale.into())
        };
        let channel = bias(graph, id).into_iter().zip(grid.scales.iter().cycle()).position(overflows)?;
        let problem = format!(
            "has a bias in channel {channel} that would overflow, so that channel's weights were given a coarser scale"
        );
        Some(Diagnostic::new(&node.origin, problem).into())
    }

    fn lost_operand(&self, id: ValueId, node: &Node) -> Option<Finding> {
        let (fewest, help) = match node.op {
            Op::Concat { .. } => {
                (FEWEST_STEPS_OF_PART, "return the parts as separate outputs, or scale them to like ranges")
            }
            Op::Select | Op::Pad { .. } => {
                (FEWEST_STEPS_OF_PART, "fill with -inf, or with a number near the other values")
            }
            Op::Binary(BinaryOp::Add | BinaryOp::Sub) => {
                (FEWEST_STEPS_OF_TERM, "scale the terms to like ranges")
            }
            _ => return None,
        };
        let stored = self.quantization(id)?;
        let own_range = |&operand: &ValueId| {
            let groups = self.problem.groups;
            let extremes = |id| self.problem.extremes(id);
            let seen =
                extremes(operand).or(extremes(groups.leader[operand])).map(|extremes| extremes.extent());
            seen.or(self.grid(operand).map(Interval::of_grid))
                .filter(|_| groups.roles[operand] != Role::Constant)
        };
        let lost = node
            .operands
            .iter()
            .filter_map(own_range)
            .find(|range| range.span() > 0.0 && range.span() < fewest * stored.scale)?;
        let problem = format!(
            "has a result that ranges from {}, so an input that ranges from {lost} gets only {:.1} steps",
            stored.range(),
            lost.span() / stored.scale
        );
        Some(Finding::with_remedy(Diagnostic::new(&node.origin, problem).help(help), Remedy::WidenLayer))
    }

    /// Most readers treat an infinity as they do the end of the range. An output does not, nor a test for it.
    fn infinity(&self, id: ValueId, node: &Node) -> Option<Finding> {
        let Problem { graph, groups, .. } = self.problem;
        let stored = self.quantization(id)?;
        let is_infinite = !self.problem.extremes(groups.leader[id])?.reach().is_bounded();
        let is_huge = |&operand: &ValueId| {
            graph.held_constant(operand).is_some_and(|tensor| !Interval::around(tensor.values()).is_bounded())
        };
        let tests_for_it = |&reader: &ValueId| {
            matches!(graph[reader].op, Op::Compare(_)) && graph[reader].operands.iter().any(is_huge)
        };
        let is_noticed = || graph.is_output(id) || groups.readers[id].iter().any(tests_for_it);
        let is_explained = self.problem.evidence.calibration()?.has_infinite_input;
        (is_infinite && !is_explained && is_noticed()).then(|| {
            Diagnostic::new(&node.origin, "is infinite in places on the calibration data")
                .limit(format!("a quantized value is finite, and this one is from {}", stored.range()))
                .help("pass the places on as a bool mask, or clamp the value before the export")
                .into()
        })
    }

    /// Where the mean weight is less than a step, the many weights that round to zero add up to much of the row.
    fn long_attention(&self, id: ValueId, node: &Node) -> Option<Finding> {
        let Problem { graph, groups, .. } = self.problem;
        let Op::Softmax { axis, log: false, .. } = node.op else { return None };
        // Where int16 was on offer, the harm was measured and found small.
        let was_measured =
            self.problem.evidence.calibration().is_some() && has_free_width(self.problem, groups.leader[id]);
        let step = self.quantization(id).filter(|_| !was_measured)?.scale;
        let is_attention =
            groups.outside_readers(groups.leader[id]).any(|reader| graph[reader].op == Op::MatMul);
        let problem = format!(
            "has rows so long that most of their attention weights round to zero, in steps of {step:.1e}"
        );
        let finding = Diagnostic::new(&node.origin, problem).help("attend to fewer positions at a time");
        (is_attention && node.ty.shape[axis] as f64 * step > 1.0)
            .then(|| Finding::with_remedy(finding, Remedy::WidenLayer))
    }

    fn silent_output(&self, id: ValueId, node: &Node) -> Option<Finding> {
        let Problem { graph, overrides, .. } = self.problem;
        let is_state = || graph.states.iter().any(|state| id == state.before || id == state.after);
        let silent = self.problem.extremes(id)?.reach() == Interval::ZERO
            && graph.is_output(id)
            && !overrides[id].has_range()
            && !is_state();
        silent.then(|| {
            Diagnostic::new(&node.origin, "is zero in every calibration sample, so its range is a guess")
                .help("calibrate with inputs like those that the model will meet")
                .into()
        })
    }
}
