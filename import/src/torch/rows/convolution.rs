//! Convolutions, plain and transposed, and the patches that they are made of.

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("convolution _convolution conv1d conv2d conv3d", |a| convolution(a, a.or("transposed", false)?)),
    row("conv_transpose1d conv_transpose2d conv_transpose3d", |a| convolution(a, true)),
    row("im2col", im2col),
    row("col2im", col2im),
];

/// The windows that the arguments `stride`, `dilation` and `padding` give a kernel.
pub(super) fn windows(
    args: &Args<'_, '_>,
    kernel: &[usize],
    default_stride: &[usize],
) -> Result<Vec<Window>> {
    let axes = kernel.len();
    let (strides, dilations) =
        (args.sizes("stride", axes, default_stride)?, args.sizes("dilation", axes, &[1])?);
    args.require(kernel.iter().chain(&strides).chain(&dilations).all(|&size| size > 0))?;
    let (same, paddings) = match args.optional("padding")? {
        Some(Value::Text(mode)) => (mode == "same", vec![0; axes]),
        _ => (false, args.sizes("padding", axes, &[0])?),
    };
    let window = |(&kernel, stride, dilation, padding)| {
        let total = if same { (kernel - 1) * dilation } else { 2 * padding };
        Window { kernel, stride, dilation, before: total / 2, after: total - total / 2 }
    };
    Ok(itertools::izip!(kernel, strides, dilations, paddings).map(window).collect())
}

fn convolution<'b>(args: &Args<'_, 'b>, transposed: bool) -> Result<Val<'b>> {
    // The result's shape tells the output padding.
    args.ignore(&["output_padding", "benchmark", "deterministic", "cudnn_enabled", "allow_tf32"]);
    let (x, weight, groups) = (args.operand("input")?, args.operand("weight")?, args.or("groups", 1)?);
    args.require(weight.rank() > 2 && (weight.rank() - 1..=weight.rank()).contains(&x.rank()) && groups > 0)?;
    let windows = windows(args, &weight.shape()[2..], &[1])?;
    let outputs = if transposed { length(weight, 1) * groups } else { length(weight, 0) };
    let bias = bias_or_zeros(x, args.optional_operand("bias")?, outputs)?;
    let shape = args.shape()?;
    args.require(shape.len() == x.rank())?;
    Ok(channels_last(x, windows.len(), |x| {
        if transposed {
            transposed_convolution(x, weight, bias, &windows, groups, &shape[shape.len() - windows.len()..])
        } else {
            let weight = weight.move_axis(1, weight.rank() - 1);
            args.builder.add(Op::Convolution { windows: windows.clone(), groups }, &[x, weight, bias])
        }
    }))
}

/// The two windows of `im2col` or `col2im` over an image of `lengths`, each with its number of positions.
fn patches(args: &Args<'_, '_>, lengths: [usize; 2]) -> Result<[(Window, usize); 2]> {
    let windows = windows(args, &args.sizes("kernel_size", 2, &[])?, &[1])?;
    let counted = |axis: usize| {
        let count = windows[axis].count(lengths[axis]).ok_or_else(|| args.malformed())?;
        args.table_size(&[windows[axis].kernel, count]).map(|_| (windows[axis], count))
    };
    Ok([counted(0)?, counted(1)?])
}

fn im2col<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input()?;
    let [ref planes @ .., height, width] = x.shape()[..] else { return Err(args.malformed()) };
    let mut taps = x.reshape(&[product(planes), height, width]);
    for (axis, (window, count)) in [1, 3].into_iter().zip(patches(args, [height, width])?) {
        let padded = taps.pad(axis, [window.before, window.after], 0.0);
        let tap = |tap| {
            padded.slice(axis, Span { start: tap * window.dilation, length: count, step: window.stride })
        };
        let all = joined(&(0..args.repeats(window.kernel)?).map(tap).collect_vec(), axis).unwrap_or(padded);
        taps = all.reshape(&replacing(all, axis, &[window.kernel, count]));
    }
    Ok(transpose(taps, 2, 3).reshape(&args.shape()?))
}

/// Along each axis, a position of the image gathers the patch elements that lie on it, and adds them.
fn col2im<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, lengths) = (args.input()?, args.sizes("output_size", 2, &[])?);
    let [(rows, high), (columns, wide)] = patches(args, [lengths[0], lengths[1]])?;
    let planes = x.size() / product(&[rows.kernel, columns.kernel, high, wide]);
    let split = transpose(x.reshape(&[planes, rows.kernel, columns.kernel, high, wide]), 2, 3);
    let mut image = split.reshape(&[planes, rows.kernel * high, columns.kernel * wide]);
    for (axis, window, count) in [(1, rows, high), (2, columns, wide)] {
        let (length, zero) = (args.table_size(&[lengths[axis - 1]])?, window.kernel * count);
        let mut sources = vec![Vec::new(); length];
        for source in 0..zero {
            window.position(source % count, source / count, length).inspect(|&at| sources[at].push(source));
        }
        let most = sources.iter().map(Vec::len).max().unwrap_or(0).max(1);
        args.table_size(&[length, most])?;
        let places = sources.into_iter().flat_map(|sources| sources.into_iter().pad_using(most, |_| zero));
        let terms = take(image.pad(axis, [0, 1], 0.0), axis, &places.collect_vec());
        let sums =
            terms.reshape(&replacing(terms, axis, &[length, most])).reduce(Reduction::Sum, &[axis + 1]);
        image = sums.reshape(&replacing(terms, axis, &[length]));
    }
    Ok(image.reshape(&args.shape()?))
}
