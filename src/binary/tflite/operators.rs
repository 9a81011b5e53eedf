//! A CPU part in TensorFlow Lite Micro's operators. Many of its kernels take only floats, so integers and bools are
//! floats between their casts. Few take more than four axes, so each step along one axis sees three.

use std::collections::HashMap;

use graph::{
    BinaryOp, Comparison, DType, Function, Graph, Interval, Node, Op, Reduction, Tensor, ValueId, product,
};
use itertools::{Itertools, izip};
use tosa::flat::Field::{self, Byte, Int};

use super::model::{Home, Model, TensorId, type_number};
use crate::array::ElementType::{self, Bool, Float32, Int32};
use crate::binary::{bytes_of, lacking};
use crate::error::Result;

const MOST_AXES: usize = 4;
const MOST_JOINED: usize = 10;
const EXACT_IN_FLOAT: f64 = (1 << f32::MANTISSA_DIGITS) as f64;

type Options = Option<(u8, Vec<Field>)>;

struct Steps<'s> {
    model: &'s mut Model,
    graph: &'s Graph,
    floats: HashMap<ValueId, TensorId>,
    /// In the value's own type.
    typed: HashMap<ValueId, TensorId>,
}

/// Adds the operators of a graph that reads `inputs`, and gives its outputs.
pub(super) fn add(model: &mut Model, graph: &Graph, inputs: &[TensorId]) -> Result<Vec<TensorId>> {
    let graph = &cpu::opened(graph, |function| builtin(function).is_some());
    let typed = izip!(&graph.inputs, inputs).map(|(port, &tensor)| (port.value, tensor)).collect();
    let mut steps = Steps { model, graph, floats: HashMap::new(), typed };
    let bounds = graph::bounds(graph, |_| None, |_, bound| bound);
    for (id, node) in graph.nodes().filter(|(_, node)| !node.operands.is_empty()) {
        let is_exact = node.ty.dtype.range().filter(|_| node.ty.dtype != DType::Bool).is_none_or(|range| {
            let held = Interval::new(
                (*range.start() as f64).max(-EXACT_IN_FLOAT),
                (*range.end() as f64).min(EXACT_IN_FLOAT),
            );
            held.contains(graph::bound(graph, node, &bounds))
        });
        is_exact
            .then(|| steps.node(id, node))
            .flatten()
            .ok_or_else(|| lacking(node, "TensorFlow Lite Micro", "a .c file"))?;
    }
    let output = |port: &graph::Port| {
        let tensor = steps.typed(port.value);
        if steps.model.buffer(tensor).is_some() {
            return tensor;
        }
        let copy = steps.model.planned(steps.model.tensors[tensor].dtype, &graph[port.value].ty.shape);
        steps.model.copy(tensor, copy)
    };
    Ok(graph.outputs.iter().map(output).collect())
}

fn builtin(function: &Function) -> Option<&'static str> {
    Some(match function {
        Function::Abs => "ABS",
        Function::Neg => "NEG",
        Function::Floor => "FLOOR",
        Function::Ceil => "CEIL",
        Function::Round => "ROUND",
        Function::Sqrt => "SQRT",
        Function::Rsqrt => "RSQRT",
        Function::Exp => "EXP",
        Function::Log => "LOG",
        Function::Sin => "SIN",
        Function::Cos => "COS",
        Function::Tanh => "TANH",
        Function::Sigmoid => "LOGISTIC",
        _ => return None,
    })
}

fn native(dtype: DType) -> ElementType {
    match dtype {
        DType::U8 | DType::I64 => Int32,
        dtype => ElementType::of_core(dtype),
    }
}

impl Steps<'_> {
    fn shape(&self, tensor: TensorId) -> Vec<usize> {
        self.model.tensors[tensor].shape.clone()
    }

    fn call(
        &mut self,
        name: &'static str,
        inputs: &[TensorId],
        dtype: ElementType,
        shape: &[usize],
        options: Options,
    ) -> TensorId {
        let output = self.model.planned(dtype, shape);
        self.model.call(name, inputs, output, options)
    }

    fn constant(&mut self, tensor: &Tensor, dtype: ElementType) -> TensorId {
        self.model.add(dtype, tensor.shape(), Home::Constant(bytes_of(&tensor.cast(dtype.core()))))
    }

    fn number(&mut self, value: f64) -> TensorId {
        self.constant(&Tensor::full(DType::F32, &[1], value), Float32)
    }

    fn converted(&mut self, tensor: TensorId, to: ElementType) -> TensorId {
        let shape = self.shape(tensor);
        match (self.model.tensors[tensor].dtype, to) {
            (from, to) if from == to => tensor,
            (Bool, _) => {
                let [one, zero] = [1.0, 0.0].map(|value| self.number(value));
                self.broadcasting("SELECT_V2", &[tensor, one, zero], Float32, &shape, None)
                    .expect("a number broadcasts to all")
            }
            (_, Bool) => {
                let zero = self.number(0.0);
                self.broadcasting("NOT_EQUAL", &[tensor, zero], Bool, &shape, None)
                    .expect("a number broadcasts to all")
            }
            _ => self.call("CAST", &[tensor], to, &shape, None),
        }
    }

    fn float(&mut self, id: ValueId) -> TensorId {
        if !self.floats.contains_key(&id) {
            let tensor = match self.graph.constant(id) {
                Some(tensor) => self.constant(tensor, Float32),
                None => self.converted(self.typed[&id], Float32),
            };
            self.floats.insert(id, tensor);
        }
        self.floats[&id]
    }

    fn typed(&mut self, id: ValueId) -> TensorId {
        if !self.typed.contains_key(&id) {
            let dtype = native(self.graph[id].ty.dtype);
            let tensor = match self.graph.constant(id) {
                Some(tensor) => self.constant(tensor, dtype),
                None => self.converted(self.floats[&id], dtype),
            };
            self.typed.insert(id, tensor);
        }
        self.typed[&id]
    }

    /// Neighbouring axes that broadcast alike are merged first.
    fn broadcasting(
        &mut self,
        name: &'static str,
        inputs: &[TensorId],
        dtype: ElementType,
        shape: &[usize],
        options: Options,
    ) -> Option<TensorId> {
        let shapes = inputs.iter().map(|&input| self.shape(input)).collect_vec();
        let full = |axis: usize| shapes.iter().map(|own| product(own) > 1 && own[axis] > 1).collect_vec();
        let axes = (0..shape.len()).filter(|&axis| shape[axis] > 1).map(|axis| (full(axis), shape[axis]));
        let merged =
            axes.coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 * b.1)) } else { Err((a, b)) }).collect_vec();
        (merged.len() <= MOST_AXES).then_some(())?;
        let lengths = |input: Option<usize>| {
            let lengths = merged
                .iter()
                .map(|(full, length)| if input.is_none_or(|input| full[input]) { *length } else { 1 });
            lengths.pad_using(1, |_| 1).collect_vec()
        };
        let inputs = inputs
            .iter()
            .enumerate()
            .map(|(place, &input)| self.model.view(input, &lengths(Some(place))))
            .collect_vec();
        let result = self.call(name, &inputs, dtype, &lengths(None), options);
        Some(self.model.view(result, shape))
    }

    /// `step` gets `x` as three axes, of which the middle is `axis`, and the shape of its result, in which that has `length`.
    fn along(
        &mut self,
        x: TensorId,
        axis: usize,
        length: usize,
        step: impl FnOnce(&mut Self, TensorId, [usize; 3]) -> TensorId,
    ) -> TensorId {
        let mut shape = self.shape(x);
        let [outer, inner] = [&shape[..axis], &shape[axis + 1..]].map(product);
        let x = self.model.view(x, &[outer, shape[axis], inner]);
        let result = step(self, x, [outer, length, inner]);
        shape[axis] = length;
        self.model.view(result, &shape)
    }

    fn node(&mut self, id: ValueId, node: &Node) -> Option<()> {
        let first = node.operands[0];
        let x = if node.op == Op::Select { self.typed(first) } else { self.float(first) };
        let result = match node.op {
            Op::Cast(dtype) => self.converted(x, native(dtype)),
            _ => self.result(node, x)?,
        };
        let known =
            if self.model.tensors[result].dtype == Float32 { &mut self.floats } else { &mut self.typed };
        known.insert(id, result);
        Some(())
    }

    fn result(&mut self, node: &Node, x: TensorId) -> Option<TensorId> {
        let (shape, from) = (&node.ty.shape, self.shape(x));
        let rest = node.operands[1..].iter().map(|&operand| self.float(operand)).collect_vec();
        let all = &[&[x], &rest[..]].concat();
        Some(match &node.op {
            Op::Map(function) => self.call(builtin(function)?, all, Float32, shape, None),
            Op::Binary(op) => {
                let (name, options) = match (op, node.ty.dtype == DType::Bool) {
                    (BinaryOp::Add, _) => ("ADD", Some(11)),
                    (BinaryOp::Sub, _) => ("SUB", Some(28)),
                    (BinaryOp::Mul, _) => ("MUL", Some(21)),
                    (BinaryOp::Div, _) => ("DIV", Some(29)),
                    (BinaryOp::FloorDiv, _) => ("FLOOR_DIV", None),
                    (BinaryOp::Remainder, _) => ("FLOOR_MOD", None),
                    (BinaryOp::Min, _) | (BinaryOp::And, true) => ("MINIMUM", None),
                    (BinaryOp::Max, _) | (BinaryOp::Or, true) => ("MAXIMUM", None),
                    (BinaryOp::Xor, true) => return self.broadcasting("NOT_EQUAL", all, Bool, shape, None),
                    _ => return None,
                };
                self.broadcasting(name, all, Float32, shape, options.map(|kind| (kind, Vec::new())))?
            }
            Op::Compare(comparison) => {
                let name = match comparison {
                    Comparison::Eq => "EQUAL",
                    Comparison::Ne => "NOT_EQUAL",
                    Comparison::Lt => "LESS",
                    Comparison::Le => "LESS_EQUAL",
                    Comparison::Gt => "GREATER",
                    Comparison::Ge => "GREATER_EQUAL",
                };
                self.broadcasting(name, all, Bool, shape, None)?
            }
            Op::Select => self.broadcasting("SELECT_V2", all, Float32, shape, None)?,
            Op::MatMul => self.call("BATCH_MATMUL", all, Float32, shape, Some((101, Vec::new()))),
            Op::Reduce { reduction, axes } => {
                let name = match reduction {
                    Reduction::Sum => "SUM",
                    Reduction::Mean => "MEAN",
                    Reduction::Max => "REDUCE_MAX",
                    Reduction::Min => "REDUCE_MIN",
                    Reduction::Product => return None,
                };
                axes.iter().fold(x, |x, &axis| {
                    self.along(x, axis, 1, |steps, x, to| {
                        let middle = steps.model.list(&[1]);
                        steps.call(name, &[x, middle], Float32, &to, Some((27, vec![Byte(1)])))
                    })
                })
            }
            Op::Scan { reduction: Reduction::Sum, axis } => {
                self.along(x, *axis, shape[*axis], |steps, x, to| {
                    let middle = steps.model.ints(&[], &[1]);
                    steps.call("CUMSUM", &[x, middle], Float32, &to, Some((102, Vec::new())))
                })
            }
            Op::ArgMax { axis } => self.along(x, *axis, 1, |steps, x, [outer, _, inner]| {
                let middle = steps.model.list(&[1]);
                steps.call(
                    "ARG_MAX",
                    &[x, middle],
                    Int32,
                    &[outer, inner],
                    Some((40, vec![Byte(type_number(Int32))])),
                )
            }),
            Op::Reshape(_) => self.model.view(x, shape),
            Op::Permute(order) if order.len() <= MOST_AXES + 1 => {
                let order = self.model.list(order);
                self.call("TRANSPOSE", &[x, order], Float32, shape, None)
            }
            Op::Slice(spans) => spans
                .iter()
                .enumerate()
                .filter(|&(axis, span)| span.length != from[axis])
                .fold(x, |x, (axis, span)| {
                    self.along(x, axis, span.length, |steps, x, to @ [outer, length, inner]| {
                        let step = if length > 1 { span.step } else { 1 };
                        let [start, end, step] = [
                            [0, span.start, 0],
                            [outer, span.start + (length - 1) * step + 1, inner],
                            [1, step, 1],
                        ]
                        .map(|it| steps.model.list(&it));
                        steps.call(
                            "STRIDED_SLICE",
                            &[x, start, end, step],
                            Float32,
                            &to,
                            Some((32, Vec::new())),
                        )
                    })
                }),
            Op::Concat { axis } => self.concat(all, *axis),
            Op::Pad { amounts, value } => amounts
                .iter()
                .enumerate()
                .filter(|(_, amounts)| **amounts != [0, 0])
                .fold(x, |x, (axis, &[before, after])| {
                    self.along(x, axis, shape[axis], |steps, x, to| {
                        let (amounts, filler) =
                            (steps.model.ints(&[3, 2], &[0, 0, before, after, 0, 0]), steps.number(*value));
                        steps.call("PADV2", &[x, amounts, filler], Float32, &to, None)
                    })
                }),
            Op::Tile(copies) => {
                copies.iter().enumerate().filter(|(_, copies)| **copies > 1).fold(x, |x, (axis, &copies)| {
                    self.along(x, axis, shape[axis], |steps, x, [outer, _, inner]| {
                        let to = [outer, copies, from[axis] * inner];
                        let inputs = [steps.model.view(x, &[outer, 1, to[2]]), steps.model.list(&to)];
                        steps.call("BROADCAST_TO", &inputs, Float32, &to, None)
                    })
                })
            }
            Op::Reverse { axis } => self.along(x, *axis, shape[*axis], |steps, x, to| {
                let places = steps.model.list(&(0..to[1]).rev().collect_vec());
                steps.call("GATHER", &[x, places], Float32, &to, Some((23, vec![Int(1)])))
            }),
            Op::Gather { axis } if self.graph[node.operands[1]].ty.size() == shape[*axis] => {
                self.along(x, *axis, shape[*axis], |steps, x, to| {
                    let places = steps.converted(rest[0], Int32);
                    let places = steps.model.view(places, &[to[1]]);
                    steps.call("GATHER", &[x, places], Float32, &to, Some((23, vec![Int(1)])))
                })
            }
            _ => return None,
        })
    }

    fn concat(&mut self, parts: &[TensorId], axis: usize) -> TensorId {
        if parts.len() > MOST_JOINED {
            let joined = parts.chunks(MOST_JOINED).map(|chunk| self.concat(chunk, axis)).collect_vec();
            return self.concat(&joined, axis);
        }
        let length = parts.iter().map(|&part| self.shape(part)[axis]).sum();
        self.along(parts[0], axis, length, |steps, first, to @ [outer, _, inner]| {
            let rest = parts[1..]
                .iter()
                .map(|&part| steps.model.view(part, &[outer, steps.shape(part)[axis], inner]));
            let inputs = [first].into_iter().chain(rest).collect_vec();
            steps.call("CONCATENATION", &inputs, Float32, &to, Some((10, vec![Int(1)])))
        })
    }
}
