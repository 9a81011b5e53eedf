//! Convolutions, linear layers, pools, norms and resizes, all channels-last.

use graph::{Interpolation, PoolKind};

use super::pointwise::activated;
use crate::node::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("CONV_2D", |a| convolve(a, a.input(1)?)),
    row("DEPTHWISE_CONV_2D", |a| {
        a.ignore(&["depth_multiplier"]);
        convolve(a, transpose(a.input(1)?, 0, 3))
    }),
    row("CONV_3D", |a| convolve(a, a.input(1)?.move_axis(4, 0))),
    row("TRANSPOSE_CONV", transposed_convolve),
    row("FULLY_CONNECTED", fully_connected),
    row("BATCH_MATMUL", |a| {
        a.ignore(&["asymmetric_quantize_inputs"]);
        let operand = |position, flag| {
            Ok(if a.or(flag, false)? { transposed(a.input(position)?) } else { a.input(position)? })
        };
        Ok(matmul(operand(0, "adj_x")?, operand(1, "adj_y")?))
    }),
    row("MAX_POOL_2D", |a| activated(a, pooled(a, a.input(0)?, PoolKind::Max)?)),
    row("AVERAGE_POOL_2D", |a| activated(a, pooled(a, a.input(0)?, PoolKind::Average)?)),
    row("L2_POOL_2D", |a| {
        activated(a, pooled(a, square(a.input(0)?), PoolKind::Average)?.map(Function::Sqrt))
    }),
    row("L2_NORMALIZATION", |a| {
        let x = a.input(0)?;
        activated(a, unit_length(x, x.rank().saturating_sub(1), 1e-12))
    }),
    row("LOCAL_RESPONSE_NORMALIZATION", |a| {
        let terms = [a.or("bias", 0.0)?, a.or("alpha", 0.0)?, a.or("beta", 0.0)?];
        local_response(a.input(0)?, 3, [a.or("radius", 0)?; 2], terms)
    }),
    row("RESIZE_BILINEAR", |a| resize(a, Interpolation::Linear)),
    row("RESIZE_NEAREST_NEIGHBOR", |a| resize(a, Interpolation::Nearest)),
];

/// The windows of a kernel that slides over the spatial `lengths`.
fn windows(args: &Args<'_, '_>, kernel: &[usize], lengths: &[usize]) -> Result<Vec<Window>> {
    let names = [
        ["stride_d", "dilation_d_factor"],
        ["stride_h", "dilation_h_factor"],
        ["stride_w", "dilation_w_factor"],
    ];
    args.require((2..=3).contains(&kernel.len()) && lengths.len() == kernel.len())?;
    table_size(args.builder, kernel)?;
    let is_valid = args.or("padding", false)?;
    let window = |(&kernel, &length, &[stride, dilation]): (_, &usize, &[&'static str; 2])| {
        let window =
            Window { kernel, stride: args.get(stride)?, dilation: args.or(dilation, 1)?, ..Window::POINT };
        args.require(kernel > 0 && window.stride > 0 && window.dilation > 0)?;
        Ok(if is_valid { window } else { padded_for(window, length, length.div_ceil(window.stride)) })
    };
    itertools::izip!(kernel, lengths, &names[3 - kernel.len()..]).map(window).collect()
}

/// All but the first and the last.
fn inner(shape: &[usize]) -> &[usize] {
    shape.get(1..shape.len().saturating_sub(1)).unwrap_or_default()
}

/// `weight` is `[outputs, kernel.., channels of a group]`.
fn convolve<'b>(args: &Args<'_, 'b>, weight: Val<'b>) -> Result<Val<'b>> {
    let x = args.input(0)?;
    let windows = windows(args, inner(&weight.shape()), inner(&x.shape()))?;
    let groups = length(x, x.rank() - 1) / length(weight, x.rank() - 1).max(1);
    let bias = bias_or_zeros(x, args.optional_input(2), length(weight, 0))?;
    activated(args, args.builder.add(Op::Convolution { windows, groups }, &[x, weight, bias]))
}

/// Its padding is that of the convolution which would lead from its result to its input.
fn transposed_convolve<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (shape, weight, x) = (args.get::<Vec<usize>>(0)?, args.input(1)?, args.input(2)?);
    let windows = windows(args, inner(&weight.shape()), inner(&shape))?;
    args.require(x.rank() == 4 && weight.rank() == 4)?;
    let bias = bias_or_zeros(x, args.optional_input(3), length(weight, 0))?;
    activated(args, transposed_convolution(x, weight.move_axis(3, 0), bias, &windows, 1, inner(&shape)))
}

fn fully_connected<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, weight) = (args.input(0)?, args.input(1)?);
    let depth = length(weight, 1).max(1);
    let rows = if args.or("keep_num_dims", false)? { x } else { x.reshape(&[x.size() / depth, depth]) };
    let bias = args.optional_input(2).map(|bias| bias.reshape(&[bias.size()]));
    activated(args, linear(args.known, rows, weight, bias))
}

fn pooled<'b>(args: &Args<'_, 'b>, x: Val<'b>, kind: PoolKind) -> Result<Val<'b>> {
    let windows = windows(args, &[args.get("filter_height")?, args.get("filter_width")?], inner(&x.shape()))?;
    Ok(x.apply(Op::Pool { kind, windows }))
}

fn resize<'b>(args: &Args<'_, 'b>, interpolation: Interpolation) -> Result<Val<'b>> {
    let (x, sizes) = (args.input(0)?, args.get::<Vec<usize>>(1)?);
    let (corners, centres) = (args.or("align_corners", false)?, args.or("half_pixel_centers", false)?);
    args.require(x.rank() == 4 && x.size() > 0 && sizes.len() == 2 && !sizes.contains(&0))?;
    let places = |(axis, output): (usize, usize)| {
        let (input, shortfall) = (length(x, axis), usize::from(corners && output > 1));
        let (step, half) =
            ((input - shortfall) as f32 / (output - shortfall) as f32, if centres { 0.5 } else { 0.0 });
        let place = |index: usize| match (interpolation, (index as f32 + half) * step) {
            (Interpolation::Linear, at) => at - half,
            (Interpolation::Nearest, at) if corners => at.round(),
            (Interpolation::Nearest, at) => at.floor(),
        };
        let places = (0..table_size(args.builder, &[output])?)
            .map(|index| place(index).clamp(0.0, (input - 1) as f32));
        Ok(Places { axis, places: places.collect(), step })
    };
    resize_at(args.known, x, interpolation, &(1..).zip(sizes).map(places).collect::<Result<Vec<_>>>()?)
}
