//! Fourier transforms, and the ways into and out of complex numbers.

use graph::Fourier;

use super::prelude::*;
use crate::torch::row::complex;

pub(super) const ROWS: &[Row] = &[
    complex("complex", |a| {
        let shape = a.shape()?;
        Ok(Complex::new(a.wide("real")?, a.wide("imag")?).each(|part| part.broadcast_to(&shape)))
    }),
    complex("polar", |a| Ok(Complex::polar(a.wide("abs")?, a.wide("angle")?))),
    complex("imag", |a| Ok(a.complex("self")?.imaginary().into())).view(),
    complex("_conj", |a| Ok(a.complex("self")?.conj())).view(),
    complex("view_as_real", |a| Ok(a.complex("self")?.pairs().into())),
    complex("view_as_complex", |a| a.input().map(|x| Complex::unstacked(x, x.rank().saturating_sub(1))))
        .view(),
    complex("fft_fft fft_fft2 fft_fftn _fft_c2c", |a| between_complex(a, !a.or("forward", true)?)),
    complex("fft_ifft fft_ifft2 fft_ifftn", |a| between_complex(a, true)),
    complex("fft_rfft fft_rfft2 fft_rfftn _fft_r2c", |a| from_real(a, false)),
    complex("fft_ihfft fft_ihfft2 fft_ihfftn", |a| from_real(a, true)),
    complex("fft_irfft fft_irfft2 fft_irfftn _fft_c2r", |a| to_real(a, a.complex("self")?, true)),
    complex("fft_hfft fft_hfft2 fft_hfftn", |a| to_real(a, a.complex("self")?.conj(), false)),
    complex("stft", short_time),
    complex("istft", inverse_short_time),
    row("fft_fftshift", |a| shifted(a, 1)),
    row("fft_ifftshift", |a| shifted(a, -1)),
    row("fft_fftfreq", |a| frequencies(a, |bin, size| if 2.0 * bin < size { bin } else { bin - size })),
    row("fft_rfftfreq", |a| frequencies(a, |bin, _| bin)),
];

/// The axes of a transform, each with the length of its signal.
struct Axes(Vec<(usize, usize)>);

impl Axes {
    /// The last one's length is the real signal's, if `is_real` says that the operand is that. All others are the result's.
    fn of(args: &Args<'_, '_>, x: Complex<'_>, is_real: bool) -> Result<Self> {
        let (rank, shape) = (x.re.rank(), args.shape()?);
        let sizes: Option<Vec<i64>> = args.optional(args.either(&["s", "n", "last_dim_size"]))?;
        let count = match args.builder.origin().operator.as_str() {
            name if name.ends_with("fft2") => 2,
            name if name.ends_with("fftn") => sizes.as_ref().map_or(rank, Vec::len),
            _ => 1,
        };
        let axes = if args.has("dim") {
            args.axes("dim", rank)?
        } else {
            (rank.saturating_sub(count)..rank).collect()
        };
        args.require(shape.len() == rank && axes.iter().all(|&axis| axis < rank))?;
        let mut lengths = axes.iter().map(|&axis| (axis, shape[axis])).collect_vec();
        if let Some((axis, size)) = lengths.last_mut().filter(|_| is_real) {
            let given = sizes.and_then(|sizes| usize::try_from(*sizes.last()?).ok());
            *size = given.unwrap_or(length(x.re, *axis));
        }
        Ok(Self(lengths))
    }

    /// What the result is multiplied by.
    fn scale(&self, args: &Args<'_, '_>, inverse: bool) -> Result<f64> {
        let roots = match (args.optional::<String>("norm")?.as_deref(), inverse) {
            _ if args.has("normalization") => args.get("normalization")?,
            (None | Some("backward"), false) | (Some("forward"), true) => 0.0,
            (Some("ortho"), _) => 1.0,
            (None | Some("backward" | "forward"), _) => 2.0,
            (Some(_), _) => return Err(args.malformed()),
        };
        Ok(self.0.iter().map(|&(_, size)| size as f64).product::<f64>().powf(-roots / 2.0))
    }
}

fn whole<'b>(x: Complex<'b>, axes: &[(usize, usize)], inverse: bool) -> Complex<'b> {
    let step = |x, &(axis, length)| fourier(x, axis, Fourier { length, inverse, parts: 2, bins: length });
    axes.iter().rev().fold(x, step)
}

fn between_complex<'b>(args: &Args<'_, 'b>, inverse: bool) -> Result<Complex<'b>> {
    let x = args.complex("self")?;
    let axes = Axes::of(args, x, false)?;
    let scale = axes.scale(args, inverse)?;
    Ok(whole(x.each(|part| scaled(part, scale)), &axes.0, inverse))
}

fn from_real<'b>(args: &Args<'_, 'b>, inverse: bool) -> Result<Complex<'b>> {
    args.ignore(&["onesided"]);
    let x = args.complex("self")?;
    let axes = Axes::of(args, x, true)?;
    let (&(axis, length), others) = axes.0.split_last().ok_or_else(|| args.malformed())?;
    let transform = Fourier { length, inverse, parts: 2, bins: args.shape()?[axis] };
    Ok(whole(fourier(scaled(x.re, axes.scale(args, inverse)?).into(), axis, transform), others, inverse))
}

/// `inverse` decides only the scale: the other direction is the same on the conjugate.
fn to_real<'b>(args: &Args<'_, 'b>, x: Complex<'b>, inverse: bool) -> Result<Complex<'b>> {
    let axes = Axes::of(args, x, false)?;
    let (&(axis, length), others) = axes.0.split_last().ok_or_else(|| args.malformed())?;
    Ok(scaled(real_signal(whole(x, others, true), axis, length), axes.scale(args, inverse)?).into())
}

/// What `stft` and `istft` share.
struct Framing<'b> {
    size: usize,
    hop: usize,
    /// As long as a frame.
    window: Complex<'b>,
    is_normalized: bool,
}

impl<'b> Framing<'b> {
    fn of(args: &Args<'_, 'b>) -> Result<Self> {
        args.ignore(&["onesided", "return_complex"]);
        let size: usize = args.get("n_fft")?;
        let (hop, width) = (args.or("hop_length", size / 4)?, args.or("win_length", size)?);
        args.require(hop > 0 && (1..=size).contains(&width))?;
        let window = match args.has("window") {
            true => args.complex("window")?,
            false => args.table(DType::F32, &[width], |_| 1.0)?.into(),
        };
        args.require(window.re.shape() == [width])?;
        let window = window.each(|part| part.pad(0, [(size - width) / 2, (size - width).div_ceil(2)], 0.0));
        Ok(Self { size, hop, window, is_normalized: args.or("normalized", false)? })
    }
}

/// `torch.stft` pads the signal itself, before it calls this.
fn short_time<'b>(args: &Args<'_, 'b>) -> Result<Complex<'b>> {
    let (x, Framing { size, hop, window, is_normalized }) = (args.complex("self")?, Framing::of(args)?);
    let (axis, shape) = (x.re.rank().saturating_sub(1), args.shape()?);
    let (Some(&bins), Some(&count)) = (shape.get(axis), shape.get(axis + 1)) else {
        return Err(args.malformed());
    };
    args.require(length(x.re, axis).checked_sub(size).is_some_and(|room| room / hop + 1 == count))?;
    args.repeats(count.min(size.div_ceil(hop)))?;
    let scale = if is_normalized { (size as f64).sqrt().recip() } else { 1.0 };
    let spectrum = stft(x, window.each(|part| scaled(part, scale)), hop, bins).each(transposed);
    Ok(if args.gives_complex() { spectrum } else { spectrum.pairs().into() })
}

fn inverse_short_time<'b>(args: &Args<'_, 'b>) -> Result<Complex<'b>> {
    /// PyTorch's bound, below which it refuses to divide.
    const LEAST_WEIGHT: f64 = 1e-11;
    args.ignore(&["length"]);
    let Framing { size, hop, window, is_normalized } = Framing::of(args)?;
    let spectrum = args.complex("self")?.each(transposed);
    let (axis, shape) = (spectrum.re.rank().saturating_sub(2), args.shape()?);
    args.require(shape.len() == axis + 1 && window.im.is_none())?;
    args.repeats(size.div_ceil(hop))?;
    let frames = match args.gives_complex() {
        true => whole(spectrum, &[(axis + 1, size)], true),
        false => real_signal(spectrum, axis + 1, size).into(),
    };
    let scale = (size as f64).powf(if is_normalized { -0.5 } else { -1.0 });
    let weights = envelope(window.re, length(spectrum.re, axis), hop);
    let start = if args.or("center", true)? { size / 2 } else { 0 };
    let kept = Span::new(start, shape[axis].min(weights.size().saturating_sub(start)));
    let weights = weights.slice(0, kept);
    if args.known.tensor(weights).is_some_and(|weights| weights.values().any(|weight| weight < LEAST_WEIGHT))
    {
        return Err(args
            .refuse("has windows that leave some samples without weight")
            .help("use a shorter hop, or center=True"));
    }
    let signal = |part| overlap_add(part * (window.re * scale), hop).slice(axis, kept) / weights;
    Ok(frames.each(|part| resized(signal(part), axis, shape[axis])))
}

/// Rolled by half of each axis, in the direction of `sign`.
fn shifted<'b>(args: &Args<'_, 'b>, sign: i64) -> Result<Val<'b>> {
    let x = args.input()?;
    let axes = if args.has("dim") { args.axes("dim", x.rank())? } else { (0..x.rank()).collect() };
    Ok(axes.into_iter().fold(x, |x, axis| rolled(x, axis, sign * (length(x, axis) / 2) as i64)))
}

/// `turns` gives how often a bin's wave fits into the signal, from the bin and the signal's length.
fn frequencies<'b>(args: &Args<'_, 'b>, turns: fn(f64, f64) -> f64) -> Result<Val<'b>> {
    let (size, spacing): (f64, f64) = (args.get("n")?, args.or("d", 1.0)?);
    args.table(args.result_dtype(), &args.shape()?, |bin| turns(bin as f64, size) / (size * spacing))
}
