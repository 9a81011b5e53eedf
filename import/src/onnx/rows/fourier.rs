//! Fourier transforms. The last axis of a signal holds its real part and, if it has one, its imaginary part.

use graph::Fourier;

use crate::node::prelude::*;

pub(super) const ROWS: &[Row] = &[row("DFT", transform), row("STFT", short_time)];

fn signal<'b>(args: &Args<'_, 'b>) -> Result<Complex<'b>> {
    let x = args.input(0)?;
    let last = args.wrap(-1, x.rank())?;
    args.require(x.size() > 0 && (1..=2).contains(&length(x, last))).map(|()| Complex::unstacked(x, last))
}

fn transform<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = signal(args)?;
    let axis = args.axis((2, "axis"), if args.version < 20 { 1 } else { -2 }, x.re.rank() + 1)?;
    let (inverse, one_sided, own) =
        (args.or("inverse", false)?, args.or("onesided", false)?, length(x.re, axis));
    let size =
        table_size(args.builder, &[args.or(1, if inverse && one_sided { 2 * (own - 1) } else { own })?])?;
    args.require(size > 0 && axis < x.re.rank())?;
    let result = if inverse && one_sided {
        unsqueezed(real_signal(x, axis, size), &[x.re.rank()])
    } else {
        fourier(x, axis, Fourier { length: size, inverse, parts: 2, bins: bins(size, one_sided) }).pairs()
    };
    Ok(scaled(result, if inverse { 1.0 / size as f64 } else { 1.0 }))
}

fn bins(size: usize, one_sided: bool) -> usize {
    if one_sided { size / 2 + 1 } else { size }
}

fn short_time<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    // PyTorch's exporter leaves out the axis of a real signal's one part.
    let x = args.input(0)?;
    let x = if x.rank() == 2 { Complex { re: x, im: None } } else { signal(args)? };
    let (hop, window, samples) = (args.get::<usize>(1)?, args.optional_input(2), length(x.re, 1));
    let size = args.or(3, window.map_or(samples, Val::size))?;
    args.require(x.re.rank() == 2 && hop > 0 && (1..=samples).contains(&size))?;
    repeats(args.builder, size.div_ceil(hop).min((samples - size) / hop + 1))?;
    let window = window.unwrap_or_else(|| filled(x.re, &[size], 1.0)).reshape(&[size]);
    Ok(stft(x, Complex { re: window, im: None }, hop, bins(size, args.or("onesided", true)?)).pairs())
}
