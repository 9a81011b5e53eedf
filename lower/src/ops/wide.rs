//! Operators that read or give a wide value.

use emit::Val;
use graph::{BinaryOp, Function, Interval, Op, PoolKind, Power, Reduction, Window};
use itertools::Itertools;
use quant::{Quantization, Weights, Width};
use tosa::{DType, Feature};

use super::Lowering;
use super::operation::Operation;
use crate::fixed::WideValue;
use crate::value::{Storage, Value};

impl<'e> Operation<'_, 'e> {
    /// The result of a node that reads a wide value, or whose own `is_wide`. `plainly` lowers it as any other node,
    /// which finds wide operands in int16.
    pub(super) fn with_wide_values(
        &self,
        is_wide: bool,
        weights: Option<&Weights>,
        plainly: impl Fn(&Operation<'_, 'e>) -> Lowering<Value<'e>>,
    ) -> Lowering<Value<'e>> {
        let shape = &self.node.ty.shape;
        let is_float = |storage| matches!(storage, Storage::Float(_));
        let lacking = || self.refusal("has no form in int32").help("make it int16 in the plan");
        if self.operands.iter().filter_map(Value::storage).chain([self.storage]).any(is_float) {
            let in_float = |x: &Value<'e>| {
                x.wide.map_or(x.clone(), |x| self.context.computed(x.to_float(), Storage::Float(DType::Fp32)))
            };
            let operands = self.operands.iter().map(in_float).collect();
            return if is_wide { Err(lacking().into()) } else { plainly(&Self { operands, ..*self }) };
        }
        let narrowed = |val: Val<'e>| Ok(self.context.computed(val.reshape(shape), self.storage));
        let is_finite = |x: &Value<'_>| x.constant().is_none_or(|x| x.values().all(f64::is_finite));
        let sum = match (&self.node.op, self.fixed_point()) {
            _ if !self.node.ty.dtype.is_float() || !self.operands.iter().all(is_finite) => None,
            (Op::Map(function), Some(result)) if function.as_line().is_none() => {
                let how = self.lookup(result.width);
                return narrowed(self.wide(0).map(|x| function.value(x), result, how).val);
            }
            (Op::Binary(BinaryOp::Div), Some(result)) if self.operands[1].constant().is_none() => {
                return narrowed(self.wide(0).divided(self.wide(1), result, self.lookup(result.width)).val);
            }
            _ => self.wide_result(weights, &plainly)?,
        };
        match (sum, self.fixed_point()) {
            (Some(sum), Some(result)) => narrowed(sum.narrow(result).val),
            (Some(sum), None) if is_wide => Ok(self.context.wide(sum.with(sum.steps.val.reshape(shape)))),
            _ if is_wide => Err(lacking().into()),
            _ => plainly(self),
        }
    }

    /// `None` if the operator has no such form.
    fn wide_result(
        &self,
        weights: Option<&Weights>,
        plainly: &impl Fn(&Operation<'_, 'e>) -> Lowering<Value<'e>>,
    ) -> Lowering<Option<WideValue<'e>>> {
        // As if the elements were integers, which all must have one scale.
        let moved = |parts: &[WideValue<'e>]| {
            let operands = parts.iter().map(|x| self.context.computed(x.steps.val, Storage::Int32)).collect();
            let val =
                plainly(&Self { operands, storage: Storage::Int32, ..*self })?.stored_as(Storage::Int32);
            let mut x = parts[0].with(val);
            x.steps.bound = parts.iter().map(|x| x.steps.bound).fold(0.0, f64::max);
            x.is_signed = parts.iter().any(|x| x.is_signed);
            Lowering::Ok(x)
        };
        let has_int16 = self.context.target.has(Feature::Int16);
        Ok(Some(match (&self.node.op, weights) {
            (Op::Map(function), _) => return Ok(self.wide_power(function)),
            (Op::Binary(op), _) => return Ok(self.wide_binary(*op)),
            (Op::Reduce { reduction: Reduction::Sum, axes }, _) => self.wide(0).sum(axes),
            (Op::Reduce { reduction: Reduction::Mean, axes }, _) => {
                let x = self.wide(0);
                x.sum(axes).scaled(self.node.ty.size() as f64 / x.steps.val.size() as f64)
            }
            (Op::Convolution { windows, groups }, Some(weights)) if has_int16 => {
                self.wide_convolution(self.wide(0), windows, *groups, weights)?
            }
            (Op::Pool { kind: PoolKind::Average, windows }, _)
                if has_int16 && Window::are_unpadded(windows) =>
            {
                let (channels, taps) =
                    (self.node.ty.shape[self.node.ty.rank() - 1], windows.iter().map(|w| w.kernel));
                let taps: usize = taps.product();
                let ones = Weights {
                    codes: vec![i8::MAX; channels * taps],
                    fine_codes: Vec::new(),
                    scales: vec![(f64::from(i8::MAX) * taps as f64).recip(); channels],
                    bias: vec![0.0; channels],
                };
                self.wide_convolution(self.wide(0), windows, channels, &ones)?
            }
            (Op::Reshape(shape), _) if shape.last() == self.operands[0].shape().last() => self.wide(0),
            (Op::Reduce { reduction: Reduction::Max | Reduction::Min, .. }, _) => {
                moved(&[self.wide(0).uniform()])?
            }
            (op, _) if op.only_moves() => moved(&[self.wide(0).uniform()])?,
            (Op::Pad { value: 0.0, .. } | Op::Concat { .. }, _) => {
                let parts = (0..self.operands.len()).filter(|&part| !self.operands[part].is_empty());
                let parts = parts.map(|part| self.wide(part).plain()).collect_vec();
                let range = parts.iter().map(|part| part.steps.range()).fold(0.0, f64::max);
                moved(&WideValue::aligned(&parts, range))?
            }
            _ => return Ok(None),
        }))
    }

    /// An operand as a wide value, however it is stored.
    fn wide(&self, index: usize) -> WideValue<'e> {
        let x = &self.operands[index];
        match x.constant() {
            Some(constant) => self.wide_constant(constant, |x| x),
            None => {
                x.wide.unwrap_or_else(|| self.codes(index, Quantization::new(Width::Int16, 1.0, 0)).into())
            }
        }
    }

    fn wide_constant(&self, constant: &graph::Tensor, change: fn(f64) -> f64) -> WideValue<'e> {
        WideValue::constant(
            self.context.emitter,
            constant.shape(),
            &constant.values().map(change).collect_vec(),
        )
    }

    fn wide_binary(&self, op: BinaryOp) -> Option<WideValue<'e>> {
        let (a, b) = (self.wide(0), self.wide(1));
        Some(match (op, self.operands[1].constant()) {
            (BinaryOp::Add, _) => a.plus(b),
            (BinaryOp::Sub, _) => a.plus(b.scaled(-1.0)),
            (BinaryOp::Mul, _) => a.times(b),
            (BinaryOp::Div, Some(divisor)) if divisor.values().all(|x| x != 0.0) => {
                a.times(self.wide_constant(divisor, f64::recip))
            }
            _ => return None,
        })
    }

    /// A square, or a scale and a shift.
    fn wide_power(&self, function: &Function) -> Option<WideValue<'e>> {
        let (inner, Power { gain, exponent, is_even, offset, floor }) = function.as_power();
        let x = match (exponent, &inner) {
            (1.0, None) if is_even => self.wide(0).abs(),
            (1.0, None) => self.wide(0),
            (2.0, _) => {
                let x = self.codes(0, Quantization::new(Width::Int16, 1.0, 0));
                let root = inner.map_or(x, |inner| {
                    let own = x.quantization;
                    let values = (own.min..=own.max).map(|code| inner.value(own.real(code)));
                    let Interval { low, high } = Interval::around(values.filter(|y| y.is_finite()));
                    self.looked_up(x, &inner, Quantization::covering(Width::Int16, low, high))
                });
                WideValue::square(root, self.context.target.has(Feature::Int16))
            }
            _ => return None,
        };
        let x = x.scaled(gain);
        Some(WideValue { offset: x.offset + offset, ..x }.at_least(floor))
    }
}
