//! Rules on constants, zero points and modes.
//!
//! Beside the specification's ERROR_IFs stand those REQUIREs that concern constants alone, since
//! every run would break them.

use super::{Checked, Operands, signature};
use crate::DType::{self, Int4, Int8, Int16, Int32, Int48};
use crate::{Op, ResizeMode, Rounding, TensorInfo};

pub(super) fn check(op: &Op, operands: Operands<'_>, result: &TensorInfo) -> Checked {
    let zero_points =
        |places: [usize; 2]| places.into_iter().try_for_each(|at| zero_point(op, operands, at, false));
    match op {
        Op::Conv2d { .. } | Op::Conv3d { .. } | Op::DepthwiseConv2d { .. } | Op::TransposeConv2d { .. } => {
            zero_points([3, 4])?;
        }
        Op::MatMul => zero_points([2, 3])?,
        Op::AvgPool2d { .. } | Op::Negate => zero_points([1, 2])?,
        &Op::Clamp { min, max, .. } => {
            ensure!(Rule, !min.is_nan() && !max.is_nan(), "a bound is NaN");
            ensure!(Rule, min <= max, "the minimum {min} is above the maximum {max}");
            for bound in [min, max] {
                let fits = result
                    .dtype
                    .range()
                    .is_none_or(|range| bound.fract() == 0.0 && range.contains(&(bound as i64)));
                ensure!(Rule, fits, "the bound {bound} is not an {}", result.dtype);
            }
        }
        Op::Mul => {
            let (shift, dtype) = (operands.constant(2)[0], operands.info(0).dtype);
            ensure!(Rule, dtype == Int32 || shift == 0.0, "shift is {shift}, and must be 0 for {dtype}");
            ensure!(Rule, (0.0..=63.0).contains(&shift), "shift {shift} must be from 0 to 63");
        }
        Op::Table => {
            let TensorInfo { dtype, shape, .. } = operands.info(1);
            let entries = if *dtype == Int16 { 513 } else { 256 };
            ensure!(Rule, shape[0] == entries, "an {dtype} table has {entries} entries, not {}", shape[0]);
        }
        Op::Resize { mode } => {
            let input = operands.info(0).dtype;
            let widens = *mode == ResizeMode::Bilinear && !input.is_float();
            ensure!(
                Rule,
                widens == (input != result.dtype),
                "{mode:?} mode does not turn {input} into {}",
                result.dtype
            );
        }
        &Op::Rescale { scale32, rounding, per_channel, input_unsigned, output_unsigned } => {
            let types = [operands.info(0).dtype, result.dtype];
            ensure!(Rule, !scale32 || types[0] != Int48, "an int48 input takes no 32-bit multiplier");
            ensure!(
                Rule,
                scale32 || rounding != Rounding::Double,
                "double rounding needs a 32-bit multiplier"
            );
            signs(types, input_unsigned, output_unsigned)?;
            zero_point(op, operands, 3, input_unsigned)?;
            zero_point(op, operands, 4, output_unsigned)?;
            scales(operands, per_channel)?;
        }
        Op::Const(value) => {
            ensure!(
                Rule,
                value.dtype() == result.dtype,
                "its value is {}, not {}",
                value.dtype(),
                result.dtype
            );
            let narrow = value.as_slice::<i8>().filter(|_| value.dtype() == Int4).unwrap_or_default();
            ensure!(Rule, !narrow.contains(&-8), "it holds -8, and int4 runs from -7 to 7");
        }
        _ => {}
    }
    Ok(())
}

fn zero_point(op: &Op, operands: Operands<'_>, place: usize, unsigned: bool) -> Checked {
    let (name, value) = (signature::name(op, place), operands.constant(place)[0]);
    match operands.info(place).dtype {
        Int8 => {}
        Int16 if unsigned => {
            let code = value as i16 as u16;
            ensure!(
                Rule,
                code == 0 || code == 32768,
                "{name} is {code}, and must be 0 or 32768 for unsigned int16"
            );
        }
        dtype => ensure!(Rule, value == 0.0, "{name} is {value}, and must be 0 for {dtype}"),
    }
    Ok(())
}

fn signs(types: [DType; 2], input_unsigned: bool, output_unsigned: bool) -> Checked {
    ensure!(Rule, !(input_unsigned && output_unsigned), "input and output cannot both be unsigned");
    for dtype in types.into_iter().filter(|_| input_unsigned || output_unsigned) {
        ensure!(Rule, !matches!(dtype, Int32 | Int48), "neither side can be unsigned when one is {dtype}");
    }
    Ok(())
}

fn scales(operands: Operands<'_>, per_channel: bool) -> Checked {
    let channels = operands.shape(0).last();
    ensure!(Rule, !per_channel || channels.is_some(), "a scalar has no channels to scale one by one");
    let needed = channels.filter(|_| per_channel).map_or(1, |&channels| channels);
    let (multipliers, shifts) = (operands.constant(1), operands.constant(2));
    let counts = [multipliers.len(), shifts.len()];
    ensure!(
        Rule,
        counts == [needed; 2],
        "it has {} multipliers and {} shifts, and needs {needed}",
        counts[0],
        counts[1]
    );
    for (multiplier, shift) in multipliers.into_iter().zip(shifts) {
        ensure!(Rule, multiplier >= 0.0, "multiplier {multiplier} is negative");
        ensure!(Rule, (2.0..=62.0).contains(&shift), "shift {shift} must be from 2 to 62");
    }
    Ok(())
}
