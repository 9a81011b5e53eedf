//! The inverse trigonometric functions.

use std::f64::consts::{FRAC_PI_2, PI};

use emit::Val;
use tosa::Op;

use super::steps::Steps;

/// `atan(t) / t` in `t²`, for `t` up to 1.
#[rustfmt::skip]
const ATAN: [f64; 9] = [
    1.0, -0.33333075, 0.19992623, -0.14203669, 0.10641017, -0.07504448, 0.04269315, -0.016069544, 0.0028501013,
];

/// The angle whose tangent is `ratio`, which is at most 1, or its reciprocal where `steep`.
fn first_quadrant<'e>(ratio: Val<'e>, steep: Val<'e>) -> Val<'e> {
    let angle = ratio * (ratio * ratio).polynomial(&ATAN);
    steep.select(FRAC_PI_2 - angle, angle)
}

fn atan_of_positive(x: Val<'_>) -> Val<'_> {
    first_quadrant(x.min(x.recip()), x.greater(1.0))
}

pub(super) fn atan(x: Val<'_>) -> Val<'_> {
    atan_of_positive(x.abs()).odd_in(x)
}

pub(super) fn asin(x: Val<'_>) -> Val<'_> {
    atan(x * ((1.0 - x) * (1.0 + x)).unary(Op::Rsqrt))
}

pub(super) fn acos(x: Val<'_>) -> Val<'_> {
    atan_of_positive(((1.0 + x) * (1.0 - x).recip()).unary(Op::Rsqrt)) * 2.0
}

pub(super) fn atan2<'e>(y: Val<'e>, x: Val<'e>) -> Val<'e> {
    let (rise, run) = (y.abs(), x.abs());
    let (less, greater) = (rise.min(run), rise.max(run));
    // Two zeros and two infinities have no quotient, but they have an angle.
    let ratio = less.equal(greater).select(x.like(1.0), less * greater.recip());
    let angle = first_quadrant(less.equal(0.0).select(less, ratio), rise.greater(run));
    let angle = x.sign_bit().select(PI - angle, angle);
    y.sign_bit().select(-angle, angle)
}
