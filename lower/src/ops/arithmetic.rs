//! Arithmetic and comparisons of two quantized tensors.

use emit::Val;
use graph::{BinaryOp, Comparison, Function};
use quant::{Quantization, Width};
use tosa::{DType, Op, Tensor};

use super::Lowering;
use super::integer::divide;
use super::operation::Operation;
use crate::fixed::{Codes, WIDE_BOUND, Wide, reach};
use crate::value::{Storage, Value};

/// A constant this near a code, for its size, is that code: the two differ only by float32 rounding.
const ON_THE_GRID: f64 = 4.0 * f32::EPSILON as f64;

impl<'e> Operation<'_, 'e> {
    pub(super) fn fixed_binary(&self, op: BinaryOp, result: Quantization) -> Lowering<Val<'e>> {
        let partner = self.operands.iter().find_map(|operand| match operand.storage() {
            Some(Storage::Quantized(own)) => Some(own),
            _ => None,
        });
        let partner = partner.unwrap_or(result);
        let range = |quantization: Quantization| reach(quantization) * quantization.scale;
        // Beyond these, a constant saturates the result whatever the other operand is.
        let (largest_term, largest_factor) = (range(result) + range(partner), range(result) / partner.scale);
        let on_npu = self.context.target.accelerator().is_some();
        // Vela fuses the steps below into one only if the operands have one width.
        let width = if self.takes_shortcuts { partner.width } else { Width::Int16 };
        let codes = |operand: &Value<'e>, limit| operand.codes(width, limit, result);
        let both = |limit| [0, 1].map(|index| codes(&self.operands[index], limit));
        let combine = |[a, b]: [Codes<'e>; 2], combine: fn(Val<'e>, Val<'e>) -> Val<'e>| {
            let [a, b] = Wide::summands([a, b], 2.0);
            Wide { val: combine(a.val, b.val), scale: a.scale, bound: a.bound + b.bound }
        };
        let pick =
            |pick| Codes::new(self.operand(0), result).pick(Codes::new(self.operand(1), result), pick).val;
        let wide = match (op, self.operands[1].constant()) {
            (BinaryOp::Add, _) => combine(both(largest_term), |a, b| a + b),
            (BinaryOp::Sub, _) => combine(both(largest_term), |a, b| a - b),
            (BinaryOp::Min, _) => return Ok(pick(Val::min)),
            (BinaryOp::Max, _) => return Ok(pick(Val::max)),
            (BinaryOp::Mul, _) => product(both(largest_factor)),
            (BinaryOp::Div, Some(divisor)) => {
                let inverse = divisor.values().map(|x| x.recip() as f32).collect();
                let inverse = self.context.constant(graph::Tensor::floats(divisor.shape(), inverse));
                product([&self.operands[0], &inverse].map(|operand| codes(operand, largest_factor)))
            }
            (BinaryOp::Div, None) => match (both(f64::INFINITY), result.width) {
                ([a, b], Width::Int8) if on_npu && b.quantization.width == Width::Int8 => times_inverse(a, b),
                ([a, b], _) => quotient(a, b),
            },
            (BinaryOp::FloorDiv | BinaryOp::TruncDiv | BinaryOp::Remainder | BinaryOp::Fmod, _) => {
                let [a, b] = both(f64::INFINITY);
                let [dividend, divisor] = Wide::summands([a, b], 2.0);
                let val = divide(op, dividend.val, nonzero(divisor, b.quantization));
                match op {
                    BinaryOp::FloorDiv | BinaryOp::TruncDiv => Wide { val, scale: 1.0, ..dividend },
                    _ => Wide { val, ..divisor },
                }
            }
            _ => return Err(self.refusal(format!("has no fixed-point form as `{op}`")).into()),
        };
        Ok(wide.narrow(result).val)
    }

    /// `own` is the quantization of the first operand that has one.
    pub(super) fn fixed_compare(&self, comparison: Comparison, own: Quantization) -> Val<'e> {
        let codes = |index| self.codes(index, own);
        match [0, 1].map(|index| self.operands[index].constant()) {
            [_, Some(constant)] => compare_with_constant(codes(0), comparison, constant),
            [Some(constant), None] => compare_with_constant(codes(1), comparison.mirrored(), constant),
            [None, None] => {
                let (a, b) = (codes(0), codes(1));
                // Equal reals have equal codes only on one grid.
                let coarser = a.quantization.scale.max(b.quantization.scale);
                let [a, b] = match comparison {
                    Comparison::Eq | Comparison::Ne => [a, b].map(|x| x.widen(coarser)),
                    _ => Wide::summands([a, b], 2.0),
                };
                a.val.compare(comparison, b.val)
            }
        }
    }
}

fn product<'e>([a, b]: [Codes<'e>; 2]) -> Wide<'e> {
    a.wide().times(b.wide(), 1.0)
}

fn quotient<'e>(a: Codes<'e>, b: Codes<'e>) -> Wide<'e> {
    let (dividend, divisor) = (a.widen(a.range() / WIDE_BOUND), b.wide());
    let val = dividend.val.binary(Op::IntDiv, nonzero(divisor, b.quantization));
    dividend.with(val, 1.0).scaled(divisor.scale.recip())
}

/// A divisor that was rounded to zero counts as one step of `own`, the nearest value that gives a quotient.
fn nonzero(divisor: Wide<'_>, own: Quantization) -> Val<'_> {
    let step = (own.scale / divisor.scale).round().max(1.0);
    if own.zero_point == own.width.min_code() {
        divisor.val.max(step)
    } else {
        divisor.val.equal(0.0).select(divisor.val.like(step), divisor.val)
    }
}

/// The [`quotient`] to within half a step of an int8 result. An NPU divides slowly, if at all.
fn times_inverse<'e>(a: Codes<'e>, b: Codes<'e>) -> Wide<'e> {
    let largest = b.quantization.scale.recip();
    let inverses = Quantization::covering(Width::Int16, -largest, largest);
    product([
        a.convert(Quantization::new(Width::Int16, a.quantization.scale, 0)),
        b.map(&Function::Reciprocal, inverses).0,
    ])
}

/// Compares the codes with the whole number of steps that gives the same answer as the constant.
fn compare_with_constant<'e>(x: Codes<'e>, comparison: Comparison, constant: &graph::Tensor) -> Val<'e> {
    let beyond = x.reach() + 1.0;
    let threshold = |real: f64| {
        let steps = real / x.quantization.scale;
        let is_code = (steps - steps.round()).abs() < ON_THE_GRID * steps.abs();
        let steps = if is_code { steps.round() } else { steps };
        let whole = match comparison {
            Comparison::Lt | Comparison::Le if real.is_nan() => -beyond,
            _ if real.is_nan() => beyond,
            Comparison::Eq | Comparison::Ne => steps.round(),
            Comparison::Gt | Comparison::Le => steps.floor(),
            Comparison::Ge | Comparison::Lt => steps.ceil(),
        };
        whole.clamp(-beyond, beyond)
    };
    let thresholds = Tensor::from_floats(DType::Int32, constant.shape(), constant.values().map(threshold));
    x.wide().val.compare(comparison, x.val.emitter().constant(thresholds))
}
