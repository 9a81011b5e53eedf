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
    let bias = match args.optional_operand("bias")? {
        Some(bias) => bias,
        None => args.table(x.dtype(), &[outputs], |_| 0.0)?,
    };
    let shape = args.shape()?;
    args.require(shape.len() == x.rank())?;
    Ok(channels_last(x, windows.len(), |x| {
        if transposed {
            sub_pixel(x, weight, bias, &windows, groups, &shape[shape.len() - windows.len()..])
        } else {
            let weight = weight.move_axis(1, weight.rank() - 1);
            args.builder.add(Op::Convolution { windows: windows.clone(), groups }, &[x, weight, bias])
        }
    }))
}

/// A transposed convolution to the spatial `lengths`. Along each axis, the outputs that are a stride apart use
/// the same taps. So each such phase is a plain convolution, and all of them are one with more channels.
fn sub_pixel<'b>(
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
