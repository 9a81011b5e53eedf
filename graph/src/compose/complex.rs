//! Complex numbers, as pairs of reals.

use std::ops::{Add, Div, Mul};

use super::pointwise::{abs, filled, square};
use super::shapes::replacing;
use crate::{BinaryOp, Function, Span, Val};

#[derive(Clone, Copy)]
pub struct Complex<'b> {
    pub re: Val<'b>,
    /// `None` where it is known to be zero, which then costs nothing.
    pub im: Option<Val<'b>>,
}

impl<'b> From<Val<'b>> for Complex<'b> {
    fn from(re: Val<'b>) -> Self {
        Self { re, im: None }
    }
}

impl<'b> Complex<'b> {
    pub fn new(re: Val<'b>, im: Val<'b>) -> Self {
        Self { re, im: Some(im) }
    }

    pub fn polar(magnitude: Val<'b>, angle: Val<'b>) -> Self {
        Self::new(magnitude * angle.map(Function::Cos), magnitude * angle.map(Function::Sin))
    }

    /// From a tensor that has one or both parts along `axis`.
    pub fn unstacked(x: Val<'b>, axis: usize) -> Self {
        let part = |at| x.slice(axis, Span::new(at, 1)).reshape(&replacing(x, axis, &[]));
        Self { re: part(0), im: (x.shape().get(axis) != Some(&1)).then(|| part(1)) }
    }

    /// With the parts that it has along a new axis.
    pub fn stacked(self, axis: usize) -> Val<'b> {
        let lifted = self.each(|x| x.reshape(&[&x.shape()[..axis], &[1], &x.shape()[axis..]].concat()));
        lifted.re.concat(lifted.im.as_slice(), axis)
    }

    /// With a last axis of length 2, as in PyTorch's `view_as_real`.
    pub fn pairs(self) -> Val<'b> {
        Self::new(self.re, self.imaginary()).stacked(self.re.rank())
    }

    pub fn imaginary(self) -> Val<'b> {
        self.im.unwrap_or_else(|| filled(self.re, &self.re.shape(), 0.0))
    }

    /// A linear step on each part.
    #[must_use]
    pub fn each(self, step: impl Fn(Val<'b>) -> Val<'b>) -> Self {
        Self { re: step(self.re), im: self.im.map(step) }
    }

    #[must_use]
    pub fn conj(self) -> Self {
        Self { im: self.im.map(|im| -im), ..self }
    }

    /// The square of the magnitude.
    pub fn power(self) -> Val<'b> {
        self.im.map_or(square(self.re), |im| square(self.re) + square(im))
    }

    pub fn abs(self) -> Val<'b> {
        if self.im.is_some() { self.power().map(Function::Sqrt) } else { abs(self.re) }
    }

    pub fn angle(self) -> Val<'b> {
        self.imaginary().binary(BinaryOp::Atan2, self.re)
    }
}

impl Add for Complex<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let re = self.re + other.re;
        let im = self.im.into_iter().chain(other.im).reduce(|a, b| a + b);
        Self { re, im: im.map(|im| im.broadcast_to(&re.shape())) }
    }
}

impl Mul for Complex<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        match (self.im, other.im) {
            (_, None) => self.each(|part| part * other.re),
            (None, _) => other.each(|part| self.re * part),
            (Some(a), Some(b)) => Self::new(self.re * other.re - a * b, self.re * b + a * other.re),
        }
    }
}

impl Div for Complex<'_> {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        match other.im {
            None => self.each(|part| part / other.re),
            Some(_) => self.mul(other.conj()) / other.power().into(),
        }
    }
}
