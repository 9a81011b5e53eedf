//! The forms that suit an integer target. What has no one integer form is opened up, so that calibration sees
//! the values inside.

mod affine;
mod arithmetic;
mod masks;
mod parts;
mod steps;
#[cfg(test)]
mod tests;

pub(crate) use steps::all_at_once;

use crate::rules::Rule;

pub(crate) const OPENING: &[&[Rule]] = &[masks::RULES, affine::BYTES, parts::RULES, arithmetic::RULES];

/// A mask or a shift that has a better form must have found it before it becomes a convolution.
pub(crate) const DEPTHWISE: &[&[Rule]] = &[affine::DEPTHWISE];
