//! Convolutions and pools.

use crate::node::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("Conv", |a| convolve(a, a.input(0)?, a.input(1)?, a.optional_input(2))),
    row("ConvTranspose", transposed_convolve),
    several("MaxPool", largest),
    row("AveragePool", |a| {
        let divisor = if a.or("count_include_pad", false)? { Divisor::Padded } else { Divisor::Inside };
        Ok(average_pool(a.input(0)?, &pool_windows(a)?, divisor))
    }),
    row("LpPool", |a| {
        let windows = pool_windows(a)?;
        lp_norm(a, |terms| average_pool(terms, &windows, Divisor::Fixed(1.0)))
    }),
    row("GlobalAveragePool", |a| a.input(0).map(|x| global(x, Reduction::Mean))),
    row("GlobalMaxPool", |a| a.input(0).map(|x| global(x, Reduction::Max))),
    row("GlobalLpPool", |a| lp_norm(a, |terms| global(terms, Reduction::Sum))),
];

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
enum AutoPad {
    #[strum(serialize = "NOTSET", serialize = "")]
    NotSet,
    Valid,
    SameUpper,
    SameLower,
}

/// The windows that the attributes `strides`, `dilations` and `pads` give a kernel over `x`.
fn stated_windows(args: &Args<'_, '_>, x: Val<'_>, kernel: &[usize]) -> Result<Vec<Window>> {
    let axes = kernel.len();
    let (strides, dilations) = (args.or("strides", vec![1; axes])?, args.or("dilations", vec![1; axes])?);
    let pads = args.or("pads", vec![0; 2 * axes])?;
    args.require((1..=3).contains(&axes) && x.rank() == axes + 2 && pads.len() == 2 * axes)?;
    args.require(
        [kernel, &strides, &dilations].iter().all(|sizes| sizes.len() == axes && !sizes.contains(&0)),
    )?;
    table_size(args.builder, kernel)?;
    let window =
        |(&kernel, stride, dilation, &before, &after)| Window { kernel, stride, dilation, before, after };
    Ok(itertools::izip!(kernel, strides, dilations, &pads, &pads[axes..]).map(window).collect())
}

fn windows(args: &Args<'_, '_>, x: Val<'_>, kernel: &[usize]) -> Result<Vec<Window>> {
    let auto_pad = args.choice("auto_pad", AutoPad::NotSet)?;
    let padded = |(window, axis): (Window, usize)| {
        let same = padded_for(window, length(x, axis), length(x, axis).div_ceil(window.stride));
        match auto_pad {
            AutoPad::NotSet => window,
            AutoPad::Valid => Window { before: 0, after: 0, ..window },
            AutoPad::SameUpper => same,
            AutoPad::SameLower => Window { before: same.after, after: same.before, ..same },
        }
    };
    Ok(stated_windows(args, x, kernel)?.into_iter().zip(2..).map(padded).collect())
}

fn kernel_of(args: &Args<'_, '_>, weight: Val<'_>) -> Vec<usize> {
    args.ignore(&["kernel_shape"]);
    weight.shape().into_iter().skip(2).collect()
}

pub(super) fn convolve<'b>(
    args: &Args<'_, 'b>,
    x: Val<'b>,
    weight: Val<'b>,
    bias: Option<Val<'b>>,
) -> Result<Val<'b>> {
    let (windows, groups) = (windows(args, x, &kernel_of(args, weight))?, args.or("group", 1)?);
    let (bias, weight) = (bias_or_zeros(x, bias, length(weight, 0))?, weight.move_axis(1, weight.rank() - 1));
    Ok(channels_last(x, windows.len(), |x| {
        args.builder.add(Op::Convolution { windows, groups }, &[x, weight, bias])
    }))
}

fn transposed_convolve<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, weight, groups) = (args.input(0)?, args.input(1)?, args.or("group", 1)?);
    let mut windows = stated_windows(args, x, &kernel_of(args, weight))?;
    let extras = args.or("output_padding", vec![0; windows.len()])?;
    let (auto_pad, wanted) =
        (args.choice("auto_pad", AutoPad::NotSet)?, args.optional::<Vec<usize>>("output_shape")?);
    args.require(groups > 0 && x.size() > 0 && extras.len() == windows.len())?;

    let mut lengths = Vec::new();
    for (axis, window, extra) in itertools::izip!(2.., &mut windows, extras) {
        let whole = (length(x, axis) - 1) * window.stride + window.extent() + extra;
        // The shape may list the batch and the channels too.
        let stated = wanted
            .as_ref()
            .map(|shape| shape.iter().rev().nth(x.rank() - 1 - axis).ok_or_else(|| args.malformed()));
        let same = matches!(auto_pad, AutoPad::SameUpper | AutoPad::SameLower)
            .then(|| length(x, axis) * window.stride);
        if let Some(length) = stated.transpose()?.copied().or(same) {
            let total = whole.saturating_sub(length);
            window.before = if auto_pad == AutoPad::SameUpper { total / 2 } else { total - total / 2 };
            lengths.push(length);
        } else {
            lengths.push(whole.checked_sub(window.before + window.after).ok_or_else(|| args.malformed())?);
        }
    }
    let bias = bias_or_zeros(x, args.optional_input(2), length(weight, 1) * groups)?;
    Ok(channels_last(x, windows.len(), |x| {
        transposed_convolution(x, weight, bias, &windows, groups, &lengths)
    }))
}

/// The pool's windows, each with the padding that `ceil_mode` adds after its axis.
fn pool_windows(args: &Args<'_, '_>) -> Result<Vec<(Window, usize)>> {
    let (x, ceil) = (args.input(0)?, args.or("ceil_mode", false)?);
    let with_overhang = |(window, axis): (Window, usize)| {
        let (count, end) = (window.count(length(x, axis)).unwrap_or(0), window.before + length(x, axis));
        let (next, padded) = (count * window.stride, end + window.after);
        // One more window counts if the last left something over, and if it starts before the padding.
        let is_added = ceil && next < end && next + window.extent() < padded + window.stride;
        (window, if is_added { next + window.extent() - padded } else { 0 })
    };
    Ok(windows(args, x, &args.get::<Vec<usize>>("kernel_shape")?)?
        .into_iter()
        .zip(2..)
        .map(with_overhang)
        .collect())
}

fn largest<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    let (x, column_major) = (args.input(0)?, args.or("storage_order", false)?);
    let windows = pool_windows(args)?.into_iter();
    let windows =
        windows.map(|(window, overhang)| Window { after: window.after + overhang, ..window }).collect_vec();
    let count = |(window, axis): (&Window, usize)| {
        table_size(args.builder, &[window.count(length(x, axis)).ok_or_else(|| args.malformed())?])
    };
    let counts: Vec<_> = windows.iter().zip(2..).map(count).try_collect()?;
    let mut results = max_pool(x, windows, &counts, args.result_count > 1)?;

    // Places count through the whole tensor, and not within each plane.
    if let [_, places] = &mut results[..] {
        let shape = x.shape();
        let (spatial, area) = (&shape[2..], product(&shape[2..]));
        if column_major {
            let order = int_table(args.builder, &[area], |at| {
                let along = |axis: usize| {
                    at / product(&spatial[axis + 1..]) % spatial[axis] * product(&spatial[..axis])
                };
                (0..spatial.len()).map(along).sum::<usize>() as i64
            })?;
            *places = gathered(order, 0, *places);
        }
        let planes = [&shape[..2], &vec![1; spatial.len()]].concat();
        *places = *places + int_table(args.builder, &planes, |plane| (plane * area) as i64)?;
    }
    Ok(results)
}

fn global(x: Val<'_>, reduction: Reduction) -> Val<'_> {
    reduced(x, reduction, &(2..x.rank()).collect_vec())
}

fn lp_norm<'b>(args: &Args<'_, 'b>, sum: impl FnOnce(Val<'b>) -> Val<'b>) -> Result<Val<'b>> {
    let order = args.or("p", 2.0)?;
    Ok(power(sum(power(magnitude(args)?, order)), 1.0 / order))
}
