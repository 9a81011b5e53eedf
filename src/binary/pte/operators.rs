//! A CPU part in ExecuTorch's portable operators.

use graph::{BinaryOp, Comparison, DType, Function, Graph, Node, Op, Reduction, Routine, Tensor, ValueMap};
use itertools::{Itertools, izip};

use super::method::{Method, ValueId};
use crate::array::ElementType;
use crate::binary::{bytes_of, lacking};
use crate::error::Result;

/// Adds the operators of a graph that reads `inputs`, and gives its outputs.
pub(super) fn add(method: &mut Method, graph: &Graph, inputs: &[ValueId]) -> Result<Vec<ValueId>> {
    let graph = &cpu::opened(graph, |function| portable(function).is_some());
    let mut values = ValueMap::default();
    for (id, node) in graph.nodes() {
        let operands = node.operands.iter().map(|&operand| values[operand]).collect_vec();
        values.push(match &node.op {
            Op::Input(_) => {
                inputs[graph.inputs.iter().position(|port| port.value == id).expect("an input has its port")]
            }
            Op::Constant(tensor) => constant(method, tensor),
            _ => operator(method, graph, node, &operands)
                .ok_or_else(|| lacking(node, "ExecuTorch", "a .c file"))?,
        });
    }
    Ok(graph.outputs.iter().map(|port| values[port.value]).collect())
}

fn constant(method: &mut Method, tensor: &Tensor) -> ValueId {
    method.constant(ElementType::of_core(tensor.dtype()), tensor.shape(), &bytes_of(tensor))
}

fn portable(function: &Function) -> Option<&'static str> {
    const NAMES: &str = "aten::abs aten::neg aten::floor aten::ceil aten::round aten::trunc aten::reciprocal aten::sqrt \
        aten::rsqrt aten::exp aten::expm1 aten::log aten::log2 aten::log10 aten::log1p aten::sin aten::cos aten::tan \
        aten::asin aten::acos aten::atan aten::sinh aten::cosh aten::tanh aten::asinh aten::acosh aten::atanh aten::erf \
        aten::sigmoid";
    NAMES.split_whitespace().find(|name| name.strip_prefix("aten::") == Some(function.into()))
}

fn operator(method: &mut Method, graph: &Graph, node: &Node, operands: &[ValueId]) -> Option<ValueId> {
    let (x, from, to) = (operands[0], &graph[node.operands[0]].ty.shape, &node.ty.shape);
    let dtype = ElementType::of_core(node.ty.dtype);
    let call = |method: &mut Method, name, arguments: &[ValueId], shape: &[usize]| {
        let result = method.tensor(dtype, shape);
        method.call(name, arguments, result);
        result
    };
    let dim = |method: &mut Method, axis: &usize| method.int(*axis as i64);
    let (name, arguments) = match &node.op {
        Op::Map(function) => (portable(function)?, vec![x]),
        Op::Binary(op) => binary(method, *op, operands)?,
        Op::Compare(comparison) => {
            let name = match comparison {
                Comparison::Eq => "aten::eq.Tensor_out",
                Comparison::Ne => "aten::ne.Tensor_out",
                Comparison::Lt => "aten::lt.Tensor_out",
                Comparison::Le => "aten::le.Tensor_out",
                Comparison::Gt => "aten::gt.Tensor_out",
                Comparison::Ge => "aten::ge.Tensor_out",
            };
            (name, operands.to_vec())
        }
        Op::Select => ("aten::where.self_out", operands.to_vec()),
        Op::Cast(_) => (super::CAST, vec![x, method.bool(false), method.none()]),
        Op::MatMul => ("aten::bmm", operands.to_vec()),
        Op::Reduce { axes, .. } if axes.is_empty() => return Some(x),
        Op::Reduce { reduction, axes } => {
            let (along, own_type) =
                (vec![x, method.ints(axes), method.bool(true)], method.scalar_type(dtype));
            match reduction {
                Reduction::Sum => ("aten::sum.IntList_out", [along, vec![own_type]].concat()),
                Reduction::Mean => ("aten::mean", [along, vec![own_type]].concat()),
                Reduction::Max => ("aten::amax", along),
                Reduction::Min => ("aten::amin", along),
                Reduction::Product => (
                    "aten::prod.int_out",
                    vec![x, dim(method, axes.iter().exactly_one().ok()?), along[2], own_type],
                ),
            }
        }
        Op::Scan { reduction: Reduction::Sum, axis } => {
            ("aten::cumsum", vec![x, dim(method, axis), method.scalar_type(dtype)])
        }
        Op::ArgMax { axis } => ("aten::argmax", vec![x, dim(method, axis), method.bool(true)]),
        Op::Reshape(shape) => ("aten::view_copy", vec![x, method.ints(shape)]),
        Op::Permute(order) => ("aten::permute_copy", vec![x, method.ints(order)]),
        Op::Slice(spans) => {
            let cut = spans.iter().enumerate().filter(|&(axis, span)| span.length != from[axis]);
            return Some(cut.fold(x, |x, (axis, span)| {
                let step = if span.length > 1 { span.step } else { 1 };
                let numbers = [axis, span.start, span.start + (span.length - 1) * step + 1, step]
                    .map(|number| dim(method, &number));
                call(
                    method,
                    "aten::slice_copy.Tensor_out",
                    &[&[x], &numbers[..]].concat(),
                    &[&to[..=axis], &from[axis + 1..]].concat(),
                )
            }));
        }
        Op::Concat { axis } => ("aten::cat", vec![method.tensors(operands), dim(method, axis)]),
        Op::Pad { amounts, value } => {
            let filler =
                if node.ty.dtype.is_float() { method.double(*value) } else { method.int(*value as i64) };
            (
                "aten::constant_pad_nd",
                vec![x, method.ints(&amounts.iter().rev().flatten().copied().collect_vec()), filler],
            )
        }
        Op::Tile(copies) => ("aten::repeat", vec![x, method.ints(copies)]),
        Op::Reverse { axis } => ("aten::flip", vec![x, method.ints(&[*axis])]),
        Op::Gather { axis } => (
            "aten::gather",
            vec![x, dim(method, axis), indices(method, graph, node, operands[1], to), method.bool(false)],
        ),
        Op::Scatter { axis, accumulate } => {
            let indices = indices(method, graph, node, operands[1], &graph[node.operands[2]].ty.shape);
            (
                if *accumulate { "aten::scatter_add" } else { "aten::scatter.src_out" },
                vec![x, dim(method, axis), indices, operands[2]],
            )
        }
        Op::Routine(Routine::Sort { count, descending }) => {
            return Some(sort(method, x, [from[0], from[1]], *count, *descending));
        }
        _ => return None,
    };
    Some(call(method, name, &arguments, to))
}

fn binary(method: &mut Method, op: BinaryOp, operands: &[ValueId]) -> Option<(&'static str, Vec<ValueId>)> {
    let (name, more) = match op {
        BinaryOp::Add => ("aten::add", Some(method.int(1))),
        BinaryOp::Sub => ("aten::sub", Some(method.int(1))),
        BinaryOp::Mul => ("aten::mul", None),
        BinaryOp::Div => ("aten::div", None),
        BinaryOp::FloorDiv => ("aten::div.out_mode", Some(method.string("floor"))),
        BinaryOp::TruncDiv => ("aten::div.out_mode", Some(method.string("trunc"))),
        BinaryOp::Remainder => ("aten::remainder.Tensor_out", None),
        BinaryOp::Fmod => ("aten::fmod.Tensor_out", None),
        BinaryOp::Pow => ("aten::pow.Tensor_Tensor_out", None),
        BinaryOp::Atan2 => ("aten::atan2", None),
        BinaryOp::Min => ("aten::minimum", None),
        BinaryOp::Max => ("aten::maximum", None),
        BinaryOp::And => ("aten::bitwise_and.Tensor_out", None),
        BinaryOp::Or => ("aten::bitwise_or.Tensor_out", None),
        BinaryOp::Xor => ("aten::bitwise_xor.Tensor_out", None),
        BinaryOp::ShiftLeft | BinaryOp::ShiftRight => return None,
    };
    Some((name, operands.iter().copied().chain(more).collect()))
}

/// A gather's or a scatter's indices, as int64 and broadcast to `shape`.
fn indices(method: &mut Method, graph: &Graph, node: &Node, mut value: ValueId, shape: &[usize]) -> ValueId {
    let ty = &graph[node.operands[1]].ty;
    if ty.dtype != DType::I64 {
        let wide = method.tensor(ElementType::Int64, &ty.shape);
        method.cast(std::mem::replace(&mut value, wide), wide);
    }
    if ty.shape != shape {
        let copies = method.ints(&izip!(shape, &ty.shape).map(|(all, own)| all / own).collect_vec());
        let repeated = method.tensor(ElementType::Int64, shape);
        method.call("aten::repeat", &[std::mem::replace(&mut value, repeated), copies], repeated);
    }
    value
}

/// `topk` takes equal elements in any order. So each is moved by its place, in the digits that a double has to spare.
fn sort(method: &mut Method, x: ValueId, shape: [usize; 2], count: usize, descending: bool) -> ValueId {
    /// Beyond any float32, and finite after the move.
    const HUGE: f64 = 1e300;
    let step = |method: &mut Method, name, arguments: &[ValueId]| {
        let result = method.doubles(&shape);
        method.call(name, arguments, result);
        result
    };
    let wide = method.doubles(&shape);
    method.cast(x, wide);
    let [low, high, tiny, digit] =
        [-HUGE, HUGE, HUGE.recip() * 1e20, 4.0 * f64::EPSILON].map(|number| method.double(number));
    let (one, sign) = (method.int(1), method.int(if descending { -1 } else { 1 }));
    let places = constant(method, &Tensor::ints(&[1, shape[1]], (0..shape[1] as i64).collect()));
    let finite = step(method, "aten::clamp", &[wide, low, high]);
    let size = step(method, "aten::abs", &[finite]);
    let size = step(method, "aten::add.Scalar_out", &[size, tiny, one]);
    let unit = step(method, "aten::mul.Scalar_out", &[size, digit]);
    let moves = step(method, "aten::mul", &[unit, places]);
    let keys = step(method, "aten::add", &[finite, moves, sign]);
    let results = [method.doubles(&[shape[0], count]), method.tensor(ElementType::Int64, &[shape[0], count])];
    let arguments = [
        keys,
        method.int(count as i64),
        one,
        method.bool(descending),
        method.bool(true),
        results[0],
        results[1],
    ];
    let returned = method.tensors(&results);
    method.call_returning("aten::topk.values", &arguments, returned);
    results[1]
}
