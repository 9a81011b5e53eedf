//! What a plan achieves and what it costs.

use std::ops::{Add, Index, Sub};

use graph::Tensor;

/// What a plan is judged by. Less is better in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    Noise,
    Cycles,
    Flash,
    Sram,
}

impl Figure {
    pub(crate) const ALL: [Self; 4] = [Self::Noise, Self::Cycles, Self::Flash, Self::Sram];
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    /// The ratio of the outputs' error to their signal, in energy.
    pub noise: f64,
    pub cycles: f64,
    /// In bytes.
    pub flash: f64,
    pub sram: f64,
}

impl Figures {
    pub fn sqnr_db(self) -> f64 {
        decibels(self.noise)
    }

    pub(crate) fn from_fn(figure: impl Fn(Figure) -> f64) -> Self {
        let [noise, cycles, flash, sram] = Figure::ALL.map(figure);
        Self { noise, cycles, flash, sram }
    }
}

/// The SQNR for a ratio of noise to signal, and 200 where there is no noise.
pub(crate) fn decibels(noise: f64) -> f64 {
    (-10.0 * noise.log10()).min(200.0)
}

pub(crate) fn noise_at(decibels: f64) -> f64 {
    10f64.powf(-decibels / 10.0)
}

impl Index<Figure> for Figures {
    type Output = f64;

    fn index(&self, figure: Figure) -> &f64 {
        match figure {
            Figure::Noise => &self.noise,
            Figure::Cycles => &self.cycles,
            Figure::Flash => &self.flash,
            Figure::Sram => &self.sram,
        }
    }
}

impl Add for Figures {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::from_fn(|figure| self[figure] + other[figure])
    }
}

impl Sub for Figures {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::from_fn(|figure| self[figure] - other[figure])
    }
}

/// The worst output's ratio of noise to signal, over all the samples.
pub(crate) fn noise(got: &[Vec<Tensor>], expected: &[Vec<Tensor>]) -> f64 {
    let ratio = |output: usize| {
        let pairs = got
            .iter()
            .zip(expected)
            .flat_map(|(got, expected)| got[output].values().zip(expected[output].values()));
        let (noise, signal) = pairs
            .filter(|(_, expected)| expected.is_finite())
            .fold((0.0, 0.0), |(noise, signal), (got, x)| (noise + (got - x).powi(2), signal + x * x));
        if noise == 0.0 { 0.0 } else { (noise / signal).min(f64::INFINITY) }
    };
    (0..expected.first().map_or(0, Vec::len)).map(ratio).fold(0.0, f64::max)
}
