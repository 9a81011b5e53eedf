//! The squared distances from each of some vectors to each of some others, by way of a matrix product.
//!
//! `|x - y|²` is `|x|² - 2 x·y + |y|²`. Between near vectors those terms cancel, so all three are made from the same
//! codes, and are not rounded until they meet in int32.

use emit::{Val, accumulator};
use ethos::cost::{Machine, Memory};
use graph::{BinaryOp, Graph, Op, Power, Reduction, ValueId, ValueMap, inverse, permuted};
use itertools::Itertools;
use quant::{Quantization, Width};
use tosa::{DType, Tensor};

use super::operation::Operation;
use super::window::Sliding;
use crate::fixed::{Codes, WIDE_BOUND, Wide, WideValue};
use crate::target::WideProducts;
use crate::value::{Storage, Value};

/// A constant of 16 bits is two of 8. This is the unit of the coarse one, and the largest code that two can make.
const COARSE: f64 = 256.0;
const LARGEST_PAIR: f64 = 127.0 * COARSE + 127.0;

/// The share of the largest wide element that a distance can reach. The rest is for roundings.
const SPARED: f64 = 0.99;

/// `gain * sum((x + sign * y)²)` along one axis, of which only `y` may be a constant.
pub(crate) struct Distances<'e> {
    x: Codes<'e>,
    y: Value<'e>,
    sign: f64,
    gain: f64,
    axis: usize,
    /// Of the differences, in the plan.
    width: Width,
}

impl<'e> Distances<'e> {
    /// If the node `id` is such a sum.
    pub(crate) fn find(graph: &Graph, id: ValueId, values: &ValueMap<Value<'e>>) -> Option<Self> {
        let Op::Reduce { reduction: reduction @ (Reduction::Sum | Reduction::Mean), axes } = &graph[id].op
        else {
            return None;
        };
        let squares = &graph[graph[id].operands[0]];
        let (Op::Map(function), &[axis], &[gaps]) = (&squares.op, &axes[..], &squares.operands[..]) else {
            return None;
        };
        let (None, power @ Power { exponent: 2.0, gain: 0.0.., .. }) = function.as_power() else {
            return None;
        };
        let sign = match graph[gaps].op {
            Op::Binary(BinaryOp::Add) => 1.0,
            Op::Binary(BinaryOp::Sub) => -1.0,
            _ => return None,
        };
        let operands = graph[gaps].operands.iter().map(|&operand| &values[operand]);
        let (x, y) = operands.sorted_by_key(|value| value.constant().is_some()).collect_tuple()?;
        let length = squares.ty.shape[axis];
        let is_plain = |value: &&Value<'_>| value.wide.is_none() && value.shape().get(axis) == Some(&length);
        let (Storage::Quantized(own), Storage::Quantized(Quantization { width, .. })) =
            (x.storage()?, values[gaps].storage()?)
        else {
            return None;
        };
        let gain = if *reduction == Reduction::Mean { power.gain / length as f64 } else { power.gain };
        (power.is_plain() && [x, y].iter().all(is_plain)).then_some(Self {
            x: Codes::new(x.computed()?, own),
            y: y.clone(),
            sign,
            gain,
            axis,
            width,
        })
    }
}

impl<'e> Operation<'_, 'e> {
    /// The node's result by way of a product, if that takes the NPU fewer cycles than `plain`.
    pub(crate) fn distances(&self, distances: &Distances<'e>, plain: &Value<'e>) -> Option<Value<'e>> {
        let machine = Machine::new(self.context.target.accelerator()?, Memory::default());
        let sums = WideValue::new(self.by_product(distances)?, true);
        let product = match self.fixed_point() {
            Some(result) => self.context.computed(sums.narrow(result).val, self.storage),
            None => plain.wide.map(|_| self.context.wide(sums.at_least(0.0)))?,
        };
        let sources = [Some(distances.x.val), distances.y.computed()].into_iter().flatten().collect_vec();
        let cycles = |value: &Value<'e>| {
            let result = value.wide.map(|wide| wide.steps.val).or(value.computed())?;
            Some(machine.cycles_between(&sources, result))
        };
        (cycles(&product)? < cycles(plain)?).then_some(product)
    }

    fn by_product(&self, distances: &Distances<'e>) -> Option<Wide<'e>> {
        let &Distances { x, ref y, sign, gain, axis, width } = distances;
        let (of_x, of_y, shape) = (x.val.shape(), y.shape(), &self.node.ty.shape);
        let axes = |lengths: [bool; 2]| {
            (0..shape.len()).filter(|&at| at != axis && [of_x[at] > 1, of_y[at] > 1] == lengths).collect_vec()
        };
        let [batch, rows, columns, idle] =
            [[true, true], [true, false], [false, true], [false, false]].map(axes);
        if rows.is_empty() || columns.is_empty() {
            return None;
        }
        let size = |axes: &[usize]| axes.iter().map(|&at| shape[at]).product();
        let order = [&batch[..], &rows, &columns, &idle, &[axis]].concat();
        let as_rows = |x: Codes<'e>, own: &[usize]| Codes {
            val: x.val.transpose(&order).reshape(&[size(&batch), size(own), of_x[axis]]),
            ..x
        };
        let x = as_rows(x, &rows);
        let sums = match (y.constant(), y.storage()) {
            (Some(constant), _) if batch.is_empty() && constant.values().all(f64::is_finite) => {
                let is_coarse = self.takes_shortcuts && [x.quantization.width, width] == [Width::Int8; 2];
                let top = constant.values().fold(0.0, |top, y| y.abs().max(top));
                let y = match is_coarse {
                    true => y.codes(Width::Int8, f64::INFINITY, x.quantization),
                    false => {
                        let fine = Quantization::covering(
                            Width::Int16,
                            0.0,
                            top * f64::from(i16::MAX) / LARGEST_PAIR,
                        );
                        Codes::new(y.stored_as(Storage::Quantized(fine)), fine)
                    }
                };
                to_constants(x, as_rows(y, &columns), sign)?
            }
            (_, Some(Storage::Quantized(own))) => {
                self.between(x, as_rows(Codes::new(y.computed()?, own), &columns), sign)?
            }
            _ => return None,
        };
        let val = sums.val.reshape(&permuted(shape, &order)).transpose(&inverse(&order));
        Some(Wide { val, ..sums }.scaled(gain))
    }

    /// Of two computed matrices, `[batch, rows, depth]` and `[batch, columns, depth]`.
    fn between(&self, x: Codes<'e>, y: Codes<'e>, sign: f64) -> Option<Wide<'e>> {
        let width = x.quantization.width.max(y.quantization.width);
        if width == Width::Int16 && self.context.target.wide_products() != WideProducts::Native {
            return None;
        }
        let [x, y] = [x, y].map(|it| match it.quantization.width == width {
            true => it,
            false => it.convert(Quantization::new(width, it.quantization.scale, 0)),
        });
        let (terms, [batch, columns, _]) = (Terms::new(x, y, sign)?, y.val.around_shape(1));
        let products = x.val.matmul(y.val.transpose(&[0, 2, 1]), [x, y].map(|it| it.quantization.zero_point));
        let partial = terms.plus(terms.norms(x), products, 1.0).val;
        Some(terms.whole(partial + terms.norms(y).reshape(&[batch, 1, columns])))
    }
}

/// From `x[1, rows, depth]` to the constant `y[1, columns, depth]`, whose own norms are the bias of a convolution.
fn to_constants<'e>(x: Codes<'e>, y: Codes<'e>, sign: f64) -> Option<Wide<'e>> {
    let (terms, emitter, [_, columns, depth]) =
        (Terms::new(x, y, sign)?, x.val.emitter(), y.val.around_shape(1));
    let (codes, zero_point) = (y.val.as_constant()?.to_floats(), y.quantization.zero_point);
    let parts = match y.quantization.width {
        Width::Int8 => vec![(codes.clone(), 1.0)],
        Width::Int16 => {
            let coarse = codes.iter().map(|code| (code / COARSE + 0.5).floor()).collect_vec();
            let fine = codes.iter().zip(&coarse).map(|(code, coarse)| code - coarse * COARSE).collect();
            vec![(coarse, COARSE), (fine, 1.0)]
        }
    };
    let per_square = sign * y.quantization.scale / (2.0 * x.quantization.scale * parts[0].1);
    let norm = |row: &[f64]| row.iter().map(|code| (code - f64::from(zero_point)).powi(2)).sum::<f64>();
    let mut bias = codes.chunks(depth).map(|row| (per_square * norm(row)).round()).collect_vec();
    if bias.iter().any(|bias| bias.abs() > terms.room) {
        return None;
    }
    let (input, norms) = (Sliding::new(x.val, &[], 0.0), terms.norms(x));
    let first = terms.whole(norms.reshape(&[1, 1, norms.size(), 1]));
    Some(parts.into_iter().fold(first, |sum, (codes, unit)| {
        let weights = emitter.constant(Tensor::from_floats(DType::Int8, &[columns, depth], codes));
        let bias = std::mem::replace(&mut bias, vec![0.0; columns]);
        let bias = emitter.constant(Tensor::from_floats(accumulator(x.val.dtype()), &[columns], bias));
        terms.plus(sum.val, input.convolve(x.quantization.zero_point, weights, zero_point, bias), unit)
    }))
}

/// The scale at which the three terms meet.
struct Terms {
    scale: f64,
    /// What the product of two codes counts at that scale. It is a power of two, which even a RESCALE of int48 has exactly.
    per_product: f64,
    sign: f64,
    /// What the products leave of an accumulator.
    room: f64,
}

impl Terms {
    /// `None` if the products may overflow.
    fn new(x: Codes<'_>, y: Codes<'_>, sign: f64) -> Option<Self> {
        let depth = x.val.shape()[2] as f64;
        let product = 2.0 * x.quantization.scale * y.quantization.scale;
        let per_product =
            (product * SPARED * WIDE_BOUND / (depth * (x.range() + y.range()).powi(2))).log2().floor().exp2();
        // Weights have 8 bits, and an Ethos-U55 sums their products with int16 in 40.
        let largest = if x.quantization.width == Width::Int8 { 31f64.exp2() } else { 39f64.exp2() };
        let room = largest - depth * x.reach() * COARSE;
        (room > 0.0).then_some(Self { scale: product / per_product, per_product, sign, room })
    }

    fn norms<'e>(&self, x: Codes<'e>) -> Val<'e> {
        x.wide().times(x.wide(), x.val.shape()[2] as f64).sum(&[2]).at_scale(self.scale).val
    }

    fn whole<'e>(&self, val: Val<'e>) -> Wide<'e> {
        Wide { val, scale: self.scale, bound: WIDE_BOUND }
    }

    /// `sum` and the accumulators of `products`, whose weights have this `unit`.
    fn plus<'e>(&self, sum: Val<'e>, products: Val<'e>, unit: f64) -> Wide<'e> {
        let term = emit::rescale(products, 0, &[self.per_product * unit], DType::Int32, 0);
        self.whole(if self.sign > 0.0 { sum + term } else { sum - term })
    }
}
