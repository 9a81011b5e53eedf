//! Recognising a scaled and shifted power, however a function spells it.

use std::sync::Arc;

use super::{BinaryOp, Chain, Function, Step};

/// `max(gain * x^exponent + offset, floor)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Power {
    pub gain: f64,
    pub exponent: f64,
    /// Whether `x` stands for its magnitude.
    pub is_even: bool,
    pub offset: f64,
    pub floor: f64,
}

impl Power {
    const IDENTITY: Self =
        Self { gain: 1.0, exponent: 1.0, is_even: false, offset: 0.0, floor: f64::NEG_INFINITY };

    /// Whether it is neither shifted nor cut.
    pub fn is_plain(self) -> bool {
        self.offset == 0.0 && self.floor == f64::NEG_INFINITY
    }

    fn times(self, factor: f64) -> Option<Self> {
        let floor =
            if self.floor.is_finite() { (factor > 0.0).then_some(self.floor * factor)? } else { self.floor };
        let gain = self.gain * factor;
        gain.is_normal().then_some(Self { gain, offset: self.offset * factor, floor, ..self })
    }

    fn plus(self, term: f64) -> Option<Self> {
        term.is_finite().then_some(Self { offset: self.offset + term, floor: self.floor + term, ..self })
    }

    fn at_least(self, floor: f64) -> Option<Self> {
        (floor < f64::INFINITY).then_some(Self { floor: self.floor.max(floor), ..self })
    }

    fn product(self, other: Self) -> Option<Self> {
        let alike = (self.exponent, self.is_even) == (other.exponent, other.is_even) && other.is_plain();
        Self { gain: 1.0, ..self }.raised(2.0).filter(|_| alike)?.times(self.gain * other.gain)
    }

    fn raised(self, exponent: f64) -> Option<Self> {
        let is_even = self.is_even || exponent % 2.0 == 0.0 && self.exponent.fract() == 0.0;
        let power = Self { gain: 1.0, exponent: self.exponent * exponent, is_even, ..self };
        power.times(self.gain.powf(exponent)).filter(|_| self.is_plain())
    }

    fn then(self, function: &Function) -> Option<Self> {
        match *function {
            Function::Neg => self.times(-1.0),
            Function::Abs => self.is_plain().then_some(Self { gain: self.gain.abs(), is_even: true, ..self }),
            Function::Sqrt => self.raised(0.5),
            Function::Power { exponent } => self.raised(exponent),
            Function::Clamp { min, max: f64::INFINITY } => self.at_least(min),
            _ => None,
        }
    }
}

impl Function {
    /// The steps of a chain, or the one of any other function.
    pub fn steps(&self) -> Vec<Step> {
        match self {
            Self::Chain(chain) => chain.steps.clone(),
            _ => vec![Step::Variable, Step::Apply(self.clone(), 0)],
        }
    }

    /// This function as a first power of its variable.
    pub fn as_line(&self) -> Option<Power> {
        let (inner, power) = self.as_power();
        (inner.is_none() && power.exponent == 1.0).then_some(power)
    }

    /// This function as a power of an inner one, which is `None` where it would do nothing.
    pub fn as_power(&self) -> (Option<Self>, Power) {
        let steps = self.steps();
        // For each step, the earliest one that it is a power of.
        let mut powers: Vec<(usize, Power)> = Vec::new();
        for (place, step) in steps.iter().enumerate() {
            let of = |base: usize, power: &dyn Fn(Power) -> Option<Power>| {
                let own = || Some((base, power(Power::IDENTITY)?));
                power(powers[base].1).map(|power| (powers[base].0, power)).or_else(own)
            };
            let found = match *step {
                Step::Apply(ref function, a) => of(a, &|x| x.then(function)),
                Step::Binary(op, a, b) => match (op, &steps[a], &steps[b]) {
                    (BinaryOp::Add, _, &Step::Constant(c)) => of(a, &|x| x.plus(c)),
                    (BinaryOp::Sub, _, &Step::Constant(c)) => of(a, &|x| x.plus(-c)),
                    (BinaryOp::Mul, _, &Step::Constant(c)) => of(a, &|x| x.times(c)),
                    (BinaryOp::Div, _, &Step::Constant(c)) => of(a, &|x| x.times(c.recip())),
                    (BinaryOp::Max, _, &Step::Constant(c)) => of(a, &|x| x.at_least(c)),
                    (BinaryOp::Pow, _, &Step::Constant(c)) => of(a, &|x| x.raised(c)),
                    (BinaryOp::Mul, ..) if a == b => of(a, &|x| x.raised(2.0)),
                    (BinaryOp::Mul, ..) if powers[a].0 == powers[b].0 => {
                        powers[a].1.product(powers[b].1).map(|power| (powers[a].0, power))
                    }
                    _ => None,
                },
                _ => None,
            };
            powers.push(found.unwrap_or((place, Power::IDENTITY)));
        }
        let (base, power) = powers.pop().unwrap_or((0, Power::IDENTITY));
        let inner = steps.get(base).is_some_and(|step| *step != Step::Variable);
        (inner.then(|| Self::Chain(Arc::new(Chain { steps: steps[..=base].to_vec() }))), power)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_random_chain_equals_the_power_that_is_found_in_it() {
        let (mut random, mut squares) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let mut steps = vec![Step::Variable, Step::Constant(-1.5), Step::Constant(2.0)];
            for _ in 0..random.usize(1..5) {
                let (last, other) =
                    (if steps.len() == 3 { 0 } else { steps.len() - 1 }, random.usize(..steps.len()));
                let functions = [
                    Function::Neg,
                    Function::Abs,
                    Function::Sqrt,
                    Function::Power { exponent: 2.0 },
                    Function::RELU,
                ];
                let ops = [BinaryOp::Add, BinaryOp::Sub, BinaryOp::Mul, BinaryOp::Div, BinaryOp::Max];
                steps.push(match random.bool() {
                    true => Step::Apply(random.choice(functions).unwrap(), last),
                    false => Step::Binary(random.choice(ops).unwrap(), last, other),
                });
            }
            let function = Function::Chain(Arc::new(Chain { steps }));
            let (inner, Power { gain, exponent, is_even, offset, floor }) = function.as_power();
            squares += usize::from(exponent == 2.0);
            for x in [-2.3, -0.4, 0.7, 3.1].into_iter().filter(|&x| function.value(x).is_finite()) {
                let base = inner.as_ref().map_or(x, |inner| inner.value(x));
                let found =
                    (gain * (if is_even { base.abs() } else { base }).powf(exponent) + offset).max(floor);
                assert!(
                    (found - function.value(x)).abs() <= 1e-9 * (1.0 + found.abs()),
                    "{function:?} at {x}"
                );
            }
        }
        assert!(squares > 500);
    }
}
