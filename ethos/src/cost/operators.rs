//! The operations that Vela makes of TOSA's operators.

use std::collections::{HashMap, HashSet};

use emit::{Val, moving_blocks};
use itertools::Itertools;
use tosa::{DType, Graph, Op, Operator, Tensor, TensorId};

use super::{Arithmetic, Convolution, Image, Machine, Weights, Work};
use crate::analysis::flow::{is_dropped, tensor_operands};
use crate::analysis::fusion::Fusion;
use crate::limits::DILATION;

impl Machine {
    pub fn cycles(&self, graph: &Graph) -> f64 {
        self.each(graph, &graph.operators().iter().collect_vec()).into_iter().sum()
    }

    /// For one way to compute `result` from `sources`, with the slices that those may be.
    pub fn cycles_between<'e>(&self, sources: &[Val<'e>], result: Val<'e>) -> f64 {
        let sources = sources.iter().map(|source| source.inspect(whole)).collect_vec();
        result.inspect(|graph, result| {
            let (mut seen, mut pending) = (HashSet::<_>::from_iter(sources), vec![result]);
            let mut operators = Vec::new();
            while let Some(id) = pending.pop() {
                if let Some(operator) = graph.producer(id).filter(|_| seen.insert(id)) {
                    pending.extend(&operator.inputs);
                    operators.push(operator);
                }
            }
            self.each(graph, &operators).into_iter().sum()
        })
    }

    /// For each operator of a graph, by its result.
    pub(crate) fn by_result(&self, graph: &Graph) -> HashMap<TensorId, f64> {
        let operators = graph.operators().iter().collect_vec();
        operators.iter().map(|it| it.output).zip(self.each(graph, &operators)).collect()
    }

    /// For each of some operators of a graph, which no others read but for their results.
    pub fn each(&self, graph: &Graph, operators: &[&Operator]) -> Vec<f64> {
        let fusion = Fusion::among(graph, operators.iter().copied());
        let cycles = |(work, times)| self.cost(work).cycles() * times as f64;
        operators.iter().map(|operator| fusion.works(operator).into_iter().map(cycles).sum()).collect()
    }
}

fn whole(graph: &Graph, id: TensorId) -> TensorId {
    let view = graph.producer(id).filter(|it| matches!(it.op, Op::Reshape | Op::Slice));
    view.map_or(id, |operator| whole(graph, operator.inputs[0]))
}

impl<'g> Fusion<'g> {
    /// The operations of an operator, each with how often it runs. One that is fused into another has none.
    fn works(&self, operator: &Operator) -> Vec<(Work, usize)> {
        let (graph, Operator { op, inputs, output, .. }) = (self.graph, operator);
        // An int8 table is small enough to arrive in time.
        let is_large = *op == Op::Table && graph[inputs[0]].dtype == DType::Int16;
        let load = is_large.then(|| (Work::Load(graph[inputs[1]].bytes()), 1));
        if op.is_constant() || is_dropped(operator) || self.finishes(operator) || self.widens(operator) {
            return load.into_iter().collect();
        }
        let (input, result) = (self.image(inputs[0]), self.result(operator));
        let work = match *op {
            Op::Conv2d { dilation, .. } | Op::DepthwiseConv2d { dilation, .. } => {
                return self.convolution(operator, dilation);
            }
            Op::MatMul => Work::MatMul { depth: input.channels, bits: input.bits, result },
            Op::AvgPool2d { kernel, .. } | Op::MaxPool2d { kernel, .. } => {
                Work::Pool { input, taps: kernel[0] * kernel[1], result }
            }
            Op::ReduceSum { axis } => {
                let shape = &graph[inputs[0]].shape;
                let sum = Work::Sum(Image::new(&[graph[*output].count(), shape[axis]], input.bits));
                let order = (0..shape.len()).filter(|&other| other != axis).chain([axis]).collect_vec();
                return self
                    .transpose(inputs[0], &order)
                    .into_iter()
                    .chain([sum])
                    .map(|it| (it, 1))
                    .collect();
            }
            Op::ReduceMax { axis, .. }
            | Op::ReduceMin { axis, .. }
            | Op::ReduceAny { axis }
            | Op::ReduceAll { axis }
            | Op::ArgMax { axis, .. } => {
                let shape = &graph[inputs[0]].shape;
                let result = Image::new(
                    &[shape[..axis].iter().product(), shape[axis + 1..].iter().product()],
                    result.bits,
                );
                Work::Pool { input, taps: shape[axis], result }
            }
            Op::Transpose { ref perms } => {
                return self.transpose(inputs[0], perms).into_iter().map(|it| (it, 1)).collect();
            }
            Op::Slice if self.is_read_in_place(*output) => return Vec::new(),
            // What computes a part for nothing else writes it to its place.
            Op::Concat { .. } => {
                let is_in_place = |&id: &TensorId| self.computer(id).is_some();
                return inputs
                    .iter()
                    .filter(|id| !is_in_place(id))
                    .map(|&id| (Work::Copy(self.image(id)), 1))
                    .collect();
            }
            Op::Slice | Op::Pad | Op::Tile | Op::Reverse { .. } | Op::Gather | Op::Scatter => {
                Work::Copy(result)
            }
            Op::Resize { .. } | Op::Clamp { .. } | Op::Table => Work::Copy(result),
            Op::Rescale { .. } if input.bits.max(result.bits) < 32 => Work::Copy(result),
            _ => self.elementwise(operator, result),
        };
        load.into_iter().chain([(work, 1)]).collect()
    }

    fn convolution(&self, operator: &Operator, dilation: [usize; 2]) -> Vec<(Work, usize)> {
        let is_depthwise = matches!(operator.op, Op::DepthwiseConv2d { .. });
        let (weights, shape) = (operator.inputs[1], &self.graph[operator.output].shape);
        let taps = self.graph[weights].shape[usize::from(!is_depthwise)..][..2].iter().product();
        let weights = Weights { bits: self.graph.constant(weights).map_or(8.0, entropy), is_sparse: false };
        // Vela runs each image apart, and each phase of a long dilation. Its estimate, to which budgets are held, counts
        // the whole image for every phase. The NPU does read all the weights for each, but only its own pixels.
        let phases =
            (0..2).filter(|&side| dilation[side] > DILATION).map(|side| dilation[side].min(shape[side + 1]));
        let share = |image: Image| Image { rows: image.rows / shape[0], ..image };
        let (input, result) = (share(self.image(operator.inputs[0])), share(self.result(operator)));
        let ends_in_table = self.stages(operator).any(|stage| stage.op == Op::Table);
        let each = Convolution { input, result, taps, is_depthwise, weights, ends_in_table };
        vec![(Work::Convolution(each), shape[0] * phases.product::<usize>())]
    }

    fn elementwise(&self, operator: &Operator, result: Image) -> Work {
        let arithmetic = match operator.op {
            Op::Add | Op::Sub => Arithmetic::Sum,
            Op::Mul => Arithmetic::Product,
            Op::IntDiv => Arithmetic::Quotient,
            _ => Arithmetic::Plain,
        };
        let unwidened = |&id: &TensorId| {
            self.graph.producer(id).filter(|it| self.widens(it)).map_or(id, |rescale| rescale.inputs[0])
        };
        let operands = tensor_operands(operator).iter().map(unwidened).collect_vec();
        let bits = self.image(operands[0]).bits;
        // An operand that broadcasts is read again and again, unless it is a single number.
        let read = |is_constant: bool| {
            let own = operands.iter().filter(|&&id| self.graph.constant(id).is_some() == is_constant);
            own.filter(|&&id| self.graph[id].count() > 1).count() * Image { bits, ..result }.bytes() as usize
        };
        Work::Elementwise { arithmetic, bits, read: read(false), constants: read(true), result }
    }

    fn transpose(&self, x: TensorId, order: &[usize]) -> Option<Work> {
        let (blocks, order) = moving_blocks(&self.graph[x].shape, order);
        let (moved, bits) = (order.iter().map(|&block| blocks[block]).collect_vec(), self.image(x).bits);
        (!order.is_sorted())
            .then(|| Work::Transpose { input: self.image(x), result: Image::new(&moved, bits) })
    }

    fn image(&self, id: TensorId) -> Image {
        Image::new(&self.graph[id].shape, (8 * self.graph[id].dtype.bytes(1) as u32).min(32))
    }

    /// In the type that it has once it is finished.
    fn result(&self, operator: &'g Operator) -> Image {
        self.image(self.stages(operator).last().unwrap_or(operator).output)
    }
}

/// In bits for each code. Vela's compression comes near it.
fn entropy(weights: &Tensor) -> f64 {
    let mut counts = [0usize; 256];
    weights.to_bytes().iter().for_each(|&code| counts[usize::from(code)] += 1);
    let shares =
        counts.into_iter().filter(|&count| count > 0).map(|count| count as f64 / weights.count() as f64);
    shares.map(|share| -share * share.log2()).sum()
}
