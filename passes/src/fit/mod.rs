//! Fitting a valid integer TOSA graph to an Ethos-U: what the NPU lacks is rebuilt from what it has.
//!
//! [`limits`] alone decides what an NPU lacks, and each [`Excess`] has one rule. A rule may emit operators
//! that exceed other limits, so the graph is rewritten until no rule applies. What still exceeds a limit then
//! is refused.

mod arithmetic;
mod bits;
mod convolution;
mod flow;
mod fusion;
mod hazards;
mod indexing;
mod limits;
mod masks;
mod matmul;
mod range;
mod reduction;
mod resize;
mod savings;
mod site;
mod sums;
#[cfg(test)]
mod tests;
mod views;
mod windows;

use std::fmt;

use graph::Diagnostic;
use itertools::Itertools;
use tosa::{DType, Graph, Op, OpKind};

use crate::emit::{Emitter, Val};
use crate::{Accelerator, Lowered, Target};
use flow::Flow;
use limits::{Excess, Limits};
use site::Site;

/// Follows the layer's name in the names of the tensors that rules add.
const MARK: &str = "#fit";

/// An operator that an NPU cannot run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misfit {
    /// The name of the operator's result.
    pub tensor: String,
    /// Continues a sentence that begins with the layer or the tensor.
    pub problem: String,
    pub limit: String,
    pub help: &'static str,
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}\n  limit: {}", self.tensor, self.problem, self.limit)
    }
}

/// Fits a lowered graph to the target's NPU, if it has one, and reports each layer that stands in the way.
pub(crate) fn lowered(lowered: &mut Lowered, target: Target) -> Vec<Diagnostic> {
    // Rules rely on a valid graph.
    let Some(accelerator) = target.accelerator().filter(|_| lowered.graph.validate(target.tosa()).is_ok())
    else {
        return Vec::new();
    };
    lowered.graph = fit(savings::apply(std::mem::take(&mut lowered.graph), accelerator), accelerator);
    let explain = |Misfit { tensor, problem, limit, help }| {
        Diagnostic::new(&lowered.origin(&tensor).cloned().unwrap_or_default(), problem)
            .limit(limit)
            .help(help)
    };
    let refusals = misfits(&lowered.graph, accelerator).into_iter().map(explain);
    refusals.unique_by(|refusal| refusal.origin.node.clone()).collect()
}

/// A graph that computes the same, with as few misfits as the rules can leave.
///
/// Where the NPU has no bool, ports of that type become int8, holding 0 or 1.
fn fit(mut graph: Graph, accelerator: Accelerator) -> Graph {
    while let Some(next) = rewrite(&graph, Limits::of(accelerator)) {
        graph = next;
    }
    graph
}

/// The operators of a valid integer graph that Vela would reject for `accelerator`, or compile wrongly.
pub fn misfits(graph: &Graph, accelerator: Accelerator) -> Vec<Misfit> {
    let (limits, flow) = (Limits::of(accelerator), Flow::of(graph));
    let misfit = |operator: &tosa::Operator| {
        let excess = limits.excess(&flow, operator)?;
        let operand = &graph[*operator.inputs.first().unwrap_or(&operator.output)];
        let (name, shape) = (operator.op.name(), operand.shape.iter().format(", "));
        Some(Misfit {
            tensor: graph[operator.output].name.clone(),
            problem: format!("needs a {name} of {}[{shape}]", operand.dtype),
            limit: format!("{accelerator} {excess}"),
            help: excess.help(),
        })
    };
    graph.operators().iter().filter_map(misfit).collect()
}

/// Whether the NPU runs an operator on this type as it is.
pub(crate) fn has(accelerator: Accelerator, kind: OpKind, dtype: DType) -> bool {
    !Limits::of(accelerator).lacks(kind, dtype)
}

pub(crate) fn trusts_int16_tables(accelerator: Accelerator) -> bool {
    Limits::of(accelerator).trusted_int16_tables
}

/// One round of rules. `None` if none applies.
fn rewrite(old: &Graph, limits: &Limits) -> Option<Graph> {
    let flow = Flow::of(old);
    round(old, limits.bools, |operator| limits.reason_to_rebuild(&flow, operator), rebuild)
}

/// Offers `rule` each operator that there is a `reason` to rebuild. `None` if it rebuilds none.
fn round<R>(
    old: &Graph,
    keeps_bools: bool,
    reason: impl Fn(&tosa::Operator) -> Option<R>,
    rule: impl for<'e> Fn(&Site<'e>, R) -> Option<Val<'e>>,
) -> Option<Graph> {
    old.operators().iter().find_map(&reason)?;
    let emitter = Emitter::default();
    let held = |dtype| if dtype == DType::Bool && !keeps_bools { DType::Int8 } else { dtype };
    let mut new: Vec<Option<Val<'_>>> = vec![None; old.tensor_count()];
    for &id in old.inputs() {
        new[id.index()] = Some(emitter.input(&old[id].name, held(old[id].dtype), &old[id].shape));
    }
    // Constants go first, since a rule that takes the operators after it along needs theirs.
    let (constants, operators): (Vec<_>, Vec<_>) = old.operators().iter().partition(|it| it.op.is_constant());
    let readers = site::sole_readers(old);
    let mut changed = false;
    for operator in constants.into_iter().chain(operators) {
        if new[operator.output.index()].is_some() {
            continue;
        }
        let name = &old[operator.output].name;
        let (site, last) = Site::new(old, operator, &readers, &emitter, &new);
        let rebuilt = reason(operator).and_then(|reason| {
            emitter.set_name(&format!("{}{MARK}", name.split('#').next().unwrap_or(name)));
            rule(&site, reason)
        });
        if let Some(value) = rebuilt {
            changed = true;
            if value.name().contains(MARK) {
                value.rename(&old[last].name);
            }
            // No other operator reads the tensors that the rule took along.
            let taken = std::iter::successors(Some(operator), |it| {
                readers[it.output.index()].filter(|_| it.output != last)
            });
            taken.for_each(|it| new[it.output.index()] = Some(value));
        } else {
            emitter.set_name(name);
            new[operator.output.index()] = Some(site.with_operands(&site.inputs, &site.shape));
        }
    }
    for &id in old.outputs() {
        emitter.set_name(&format!("{}{MARK}", old[id].name));
        emitter.output(&old[id].name, new[id.index()]?);
    }
    changed.then(|| emitter.finish().pruned())
}

/// What stands for the site's result, or `None` if the rule has no answer for this operator.
fn rebuild<'e>(site: &Site<'e>, excess: Excess) -> Option<Val<'e>> {
    match excess {
        Excess::Bool => Some(masks::rebuild(site)),
        Excess::Operator => match site.op {
            Op::BitwiseAnd | Op::BitwiseOr | Op::BitwiseXor | Op::BitwiseNot => Some(bits::bitwise(site)),
            Op::ArithmeticRightShift { .. } | Op::LogicalLeftShift | Op::LogicalRightShift => {
                Some(bits::shift(site))
            }
            Op::IntDiv => Some(bits::divide(site.inputs[0], site.inputs[1])),
            Op::Gather => indexing::gather(site.inputs[0], site.inputs[1]),
            Op::Scatter => indexing::scatter(site.inputs[0], site.inputs[1], site.inputs[2]),
            Op::Reverse { axis } => {
                indexing::pick(site.inputs[0], axis, &(0..site.shape[axis]).rev().collect_vec())
            }
            Op::ReduceMax { axis, .. } => Some(reduction::pairwise(site.inputs[0], axis)),
            Op::ReduceMin { axis, .. } => Some(reduction::minimum(site.inputs[0], axis)),
            Op::MatMul => matmul::wide(site),
            Op::Conv3d { .. } => convolution::flattened(site),
            _ => None,
        },
        Excess::VariableWeights => convolution::variable(site),
        Excess::Accumulator(_) => None,
        Excess::ConvolvedChannels => convolution::with_channels_in_rows(site),
        Excess::PooledChannels => windows::by_channels(site),
        Excess::Multiplier => convolution::with_repeated_channels(site),
        Excess::LongSum => reduction::sum_in_parts(site),
        Excess::FlooringShift => Some(bits::shift(site)),
        Excess::WrappingCast => Some(bits::wrap(site.inputs[0], site.dtype)),
        Excess::Kernel(limits::POOL) => windows::smaller_pool(site),
        Excess::Kernel(_) | Excess::Weight => convolution::in_halves(site),
        Excess::Padding => windows::padded_first(site),
        Excess::MatrixRows => Some(matmul::by_rows(site)),
        Excess::Fusion => Some(fusion::kept_apart(site, 0)),
        Excess::Gain => fusion::with_fixed_gain(site).or_else(|| Some(fusion::kept_apart(site, 0))),
        Excess::ReturnedMask(place) => fusion::with_own_operand(site, place),
        Excess::OperandView(place) => Some(fusion::kept_apart(site, place)),
        Excess::ResultView => Some(fusion::with_own_result(site)),
        Excess::ScalarRank => Some(fusion::in_three_axes(site)),
        Excess::Twin => convolution::with_wider_kernel(site),
        Excess::Stride => windows::shorter_stride(site),
        Excess::PaddedAverage => windows::average_by_convolution(site),
        Excess::Resize | Excess::ResizedChannels => resize::rebuild(site),
        Excess::ArgMax(_) => reduction::argmax(site),
        Excess::ReversedChannels => {
            Some(site.inputs[0].around(site.shape.len() - 1).reverse(1).reshape(&site.shape))
        }
        Excess::TransposedAxis(most) => match site.op {
            Op::ReduceSum { axis } => {
                Some(reduction::sum_along_rows(site.inputs[0], axis).reshape(&site.shape))
            }
            _ => indexing::transpose_in_parts(site, most),
        },
    }
}
