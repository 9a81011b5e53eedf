//! Making one convolution again of those that the optimizer split by their outputs. Their CONCAT would end a cascade.

use emit::{Emitted, Val};
use itertools::Itertools;
use tosa::{Op, Operator, Tensor};

use crate::rewrite::round;

/// For each result of more than `bytes`.
pub(super) fn joined(emitted: Emitted, bytes: usize) -> Emitted {
    let is_large = |it: &Operator| {
        (it.op == Op::Concat { axis: 3 } && emitted.graph[it.output].bytes() > bytes).then_some(())
    };
    round(&emitted, true, is_large, |matched, ()| as_one(&matched.inputs)).unwrap_or(emitted)
}

/// `parts` side by side, if the same operators make each from one input.
fn as_one<'e>(parts: &[Val<'e>]) -> Option<Val<'e>> {
    let (emitter, producers) =
        (parts[0].emitter(), parts.iter().map(|part| part.producer()).collect::<Option<Vec<_>>>()?);
    let op = producers.iter().map(|it| &it.op).all_equal_value().ok()?;
    let operand = |place: usize| {
        let each = producers.iter().map(|it| emitter.val(it.inputs[place])).collect_vec();
        match (op, place) {
            (Op::Conv2d { .. } | Op::Rescale { per_channel: true, .. }, 1 | 2) => stacked(&each, parts),
            (Op::Rescale { .. } | Op::Clamp { .. } | Op::Table, 0) => as_one(&each),
            (Op::Conv2d { .. } | Op::Rescale { .. } | Op::Table, _) => {
                producers.iter().map(|it| it.inputs[place]).all_equal().then_some(each[0])
            }
            _ => None,
        }
    };
    let operands: Vec<_> = (0..producers[0].inputs.len()).map(operand).collect::<Option<_>>()?;
    let shape = [&parts[0].shape()[..3], &[parts.iter().map(|part| part.shape()[3]).sum()]].concat();
    (!operands.is_empty()).then(|| emitter.add(op.clone(), &operands, parts[0].dtype(), &shape))
}

/// Constants that have an entry for each channel of their part.
fn stacked<'e>(constants: &[Val<'e>], parts: &[Val<'e>]) -> Option<Val<'e>> {
    let (mut shape, mut values) = (constants[0].shape(), Vec::new());
    for (constant, part) in constants.iter().zip(parts) {
        let is_alike = constant.shape() == [&[part.shape()[3]], &shape[1..]].concat();
        values.extend(constant.as_constant().filter(|_| is_alike)?.to_ints());
    }
    shape[0] = parts.iter().map(|part| part.shape()[3]).sum();
    Some(constants[0].emitter().constant(Tensor::from_ints(constants[0].dtype(), &shape, values)))
}
