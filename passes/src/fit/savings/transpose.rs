//! Transposes in the forms that move the fewest bytes.

use itertools::iproduct;
use tosa::{DType, Op, Tensor};

use crate::emit::{Val, moving_blocks};
use crate::fit::limits::Limits;
use crate::fit::site::Site;
use crate::lower::rescale;
use crate::{Accelerator, Family};

pub(super) fn cheaper<'e>(site: &Site<'e>, accelerator: Accelerator) -> Option<Val<'e>> {
    let (Op::Transpose { perms }, x) = (&site.op, site.inputs[0]) else { return None };
    let [rows, columns] = moving_blocks(&x.shape(), perms).0[..] else { return None };
    let moved = match accelerator.family {
        Family::U85 => interleaved(x, rows, columns)?,
        // These exchange two axes in a pass, so they take two passes to move one axis past two others.
        Family::U55 | Family::U65 => {
            let longest = Limits::of(accelerator).transposed_axis[usize::from(x.dtype() == DType::Int32)];
            let several = x.shape().iter().filter(|&&length| length > 1).count() > 2;
            (several && rows.max(columns) <= longest)
                .then(|| x.reshape(&[rows, columns]).transpose(&[1, 0]))?
        }
    };
    Some(moved.reshape(&site.shape))
}

/// A few planes made into pixels. A transpose would write them a few bytes at a time, whereas a convolution by
/// zeros and ones reads a run of each plane and writes the whole run of pixels.
fn interleaved(x: Val<'_>, planes: usize, pixels: usize) -> Option<Val<'_>> {
    const MOST_PLANES: usize = 4;
    const RUN: usize = 8;
    /// Below this the convolution's weights cost more than it saves.
    const FEWEST_PIXELS: usize = 32 * RUN;
    if x.dtype() != DType::Int8
        || planes > MOST_PLANES
        || pixels < FEWEST_PIXELS
        || !pixels.is_multiple_of(RUN)
    {
        return None;
    }
    let (emitter, outputs) = (x.emitter(), RUN * planes);
    let ones =
        iproduct!(0..outputs, 0..planes, 0..RUN).map(|(to, plane, at)| i8::from(to == at * planes + plane));
    let operands = [
        x.reshape(&[1, planes, pixels / RUN, RUN]),
        emitter.constant(Tensor::new(&[outputs, planes, 1, RUN], ones.collect())),
        emitter.constant(Tensor::filled(DType::Int32, &[outputs], 0.0)),
        x.zero_point(0),
        x.zero_point(0),
    ];
    let op = Op::Conv2d {
        pad: [0; 4],
        stride: [1; 2],
        dilation: [1; 2],
        acc_type: DType::Int32,
        local_bound: false,
    };
    let sums = emitter.add(op, &operands, DType::Int32, &[1, 1, pixels / RUN, outputs]);
    Some(rescale(sums, 0, &[1.0], DType::Int8, 0))
}
