//! The gradients of the operators that work element by element.

use itertools::izip;

use super::{Step, broadcast, products, summed};
use crate::{BinaryOp, Function, Tensor};

impl Step<'_> {
    pub(super) fn map(&self, function: &Function) -> Option<Vec<f32>> {
        let (x, y) = (self.operands[0].as_floats()?, self.result.as_floats()?);
        if let Function::Clamp { .. } = function {
            return Some(
                izip!(self.gradient, x, y).map(|(gradient, x, y)| gradient * f32::from(x == y)).collect(),
            );
        }
        let step = secant_step(x);
        let slope = |x: f32, y: f32| ((function.value(f64::from(x) + step) - f64::from(y)) / step) as f32;
        Some(izip!(self.gradient, x, y).map(|(gradient, &x, &y)| gradient * slope(x, y)).collect())
    }

    pub(super) fn binary(&self, op: BinaryOp, place: usize) -> Option<Vec<f32>> {
        let terms = match (op, place) {
            (BinaryOp::Add, _) | (BinaryOp::Sub, 0) => return Some(self.gathered(self.gradient, place)),
            (BinaryOp::Mul, _) => products(self.gradient, &self.spread(1 - place)),
            _ => return self.secants(place, |a, b| op.value(a, b)),
        };
        Some(self.gathered(&terms, place))
    }

    /// For any function of two floats.
    pub(super) fn secants(&self, place: usize, function: impl Fn(f64, f64) -> f64) -> Option<Vec<f32>> {
        let step = secant_step(self.operands[place].as_floats()?);
        let [by_a, by_b] = [0, 1].map(|operand| if operand == place { step } else { 0.0 });
        let term = |(gradient, a, b): (&f32, f32, f32)| {
            let (a, b) = (f64::from(a), f64::from(b));
            gradient * ((function(a + by_a, b + by_b) - function(a, b)) / step) as f32
        };
        let terms: Vec<_> = izip!(self.gradient, self.spread(0), self.spread(1)).map(term).collect();
        Some(self.gathered(&terms, place))
    }

    /// The condition counts as a number from 0 to 1.
    pub(super) fn select(&self, place: usize) -> Vec<f32> {
        let slopes = match place {
            0 => izip!(self.spread(1), self.spread(2)).map(|(a, b)| a - b).collect(),
            1 => self.spread(0),
            _ => self.spread(0).into_iter().map(|holds| 1.0 - holds).collect(),
        };
        self.gathered(&products(self.gradient, &slopes), place)
    }

    /// An operand as floats, in the result's shape.
    fn spread(&self, place: usize) -> Vec<f32> {
        let x: Tensor = self.operands[place].cast(crate::DType::F32);
        broadcast(x.as_floats().unwrap_or_default(), x.shape(), self.result.shape())
    }

    /// Terms in the result's shape, summed into an operand's.
    pub(super) fn gathered(&self, terms: &[f32], place: usize) -> Vec<f32> {
        summed(terms, self.result.shape(), self.operands[place].shape())
    }
}

/// About one step of int8, for a value without outliers.
fn secant_step(values: &[f32]) -> f64 {
    const STEPS_PER_MEAN: f64 = 64.0;
    let ordinary = values.iter().map(|x| f64::from(x.abs())).filter(|&x| x < crate::masks::HUGE);
    (ordinary.sum::<f64>() / values.len() as f64 / STEPS_PER_MEAN).max(1e-12)
}
