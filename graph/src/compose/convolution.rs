//! Convolutions, plain and transposed, of channels-last tensors.

use itertools::Itertools;

use super::limits::Result;
use super::movement::spread;
use super::shapes::{length, replacing};
use super::tables::table;
use crate::{Op, Span, Val, Window, product};

/// The window with the least padding that gives `outputs` positions along an axis of `length`. An odd one goes after.
pub fn padded_for(window: Window, length: usize, outputs: usize) -> Window {
    let total = (outputs.saturating_sub(1) * window.stride + window.extent()).saturating_sub(length);
    Window { before: total / 2, after: total - total / 2, ..window }
}

/// A transposed convolution to the spatial `lengths`, with a weight `[inputs, outputs / groups, kernel..]`.
///
/// Along each axis, the outputs that are a stride apart use
/// the same taps. So each such phase is a plain convolution, and all of them are one with more channels.
pub fn transposed_convolution<'b>(
    x: Val<'b>,
    weight: Val<'b>,
    bias: Val<'b>,
    windows: &[Window],
    groups: usize,
    lengths: &[usize],
) -> Val<'b> {
    let (axes, first) = (windows.len(), x.rank() - windows.len() - 1);
    let (inputs, outputs) = (length(weight, 0) / groups, length(weight, 1));
    let strides = windows.iter().map(|window| window.stride).collect_vec();
    let channels = product(&[groups, product(&strides), outputs]);

    // The weight becomes [groups, inputs, outputs, (taps, phases)..].
    let mut weight = weight.reshape(&replacing(weight, 0, &[groups, inputs]));
    let (mut phased, mut crops) = (Vec::new(), Vec::new());
    for (axis, (&window, &wanted)) in windows.iter().zip(lengths).enumerate() {
        let (at, stride) = (3 + 2 * axis, window.stride);
        // With one phase the dilation can stay a dilation.
        let (gap, dilation) = if stride == 1 { (0, window.dilation) } else { (window.dilation - 1, 1) };
        let extent = (window.kernel - 1) * (gap + 1) + 1;
        let kernel = extent.div_ceil(stride);
        weight = spread(weight, at, gap).slice(at, Span::new(0, extent)).pad(
            at,
            [0, kernel * stride - extent],
            0.0,
        );
        weight = weight.reshape(&replacing(weight, at, &[kernel, stride])).apply(Op::Reverse { axis: at });

        let reach = (kernel - 1) * dilation;
        let skipped = (window.before / stride).min(reach);
        let after = (window.before + wanted).div_ceil(stride).saturating_sub(length(x, first + axis));
        phased.push(Window { kernel, stride: 1, dilation, before: reach - skipped, after });
        crops.push(Span::new(window.before - skipped * stride, wanted));
    }
    let (taps, phases) = ((0..axes).map(|axis| 3 + 2 * axis), (0..axes).map(|axis| 4 + 2 * axis));
    let order = itertools::chain!([0], phases, [2], taps, [1]).collect_vec();
    let shape =
        itertools::chain!([channels], phased.iter().map(|window| window.kernel), [inputs]).collect_vec();
    let weight = weight.permute(&order).reshape(&shape);
    let bias = bias
        .reshape(&[groups, 1, outputs])
        .broadcast_to(&[groups, product(&strides), outputs])
        .reshape(&[channels]);
    let deep = x.builder().add(Op::Convolution { windows: phased, groups }, &[x, weight, bias]);

    // Depth to space, from [batch.., spatial.., groups, phases.., outputs].
    let last = first + axes;
    let woven = (0..axes).flat_map(|axis| [first + axis, last + 1 + axis]);
    let order = itertools::chain!(0..first, woven, [last, last + 1 + axes]).collect_vec();
    let spatial = (0..axes).map(|axis| length(deep, first + axis) * strides[axis]);
    let shape =
        itertools::chain!((0..first).map(|axis| length(x, axis)), spatial, [groups * outputs]).collect_vec();
    let split = deep.reshape(&replacing(deep, last, &[&[groups][..], &strides, &[outputs]].concat()));
    let whole = if product(&strides) == 1 { deep } else { split.permute(&order).reshape(&shape) };
    crops.into_iter().enumerate().fold(whole, |y, (axis, crop)| y.slice(first + axis, crop))
}

/// The bias of a layer that reads `x`, and has so many outputs.
pub fn bias_or_zeros<'b>(x: Val<'b>, bias: Option<Val<'b>>, outputs: usize) -> Result<Val<'b>> {
    bias.map_or_else(|| table(x.builder(), x.dtype(), &[outputs], |_| 0.0), Ok)
}
