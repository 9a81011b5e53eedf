//! Resizes in each of their modes, and sampling at computed places.

use graph::Interpolation;

use crate::node::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("Resize", |a| if a.version < 11 { upsample(a) } else { resize(a) }),
    row("Upsample", upsample),
    row("GridSample", sample),
];

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
enum Mode {
    Nearest,
    #[strum(serialize = "linear", serialize = "bilinear")]
    Linear,
    #[strum(serialize = "cubic", serialize = "bicubic")]
    Cubic,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TfHalfPixelForNn,
    TfCropAndResize,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
enum Nearest {
    RoundPreferFloor,
    RoundPreferCeil,
    Floor,
    Ceil,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
enum Aspect {
    Stretch,
    NotLarger,
    NotSmaller,
}

/// How one axis changes.
#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    input: usize,
    output: usize,
    scale: f32,
    /// The part that `tf_crop_and_resize` reads, from 0 to 1.
    region: [f32; 2],
}

impl Stretch {
    fn by(x: Val<'_>, axis: usize, scale: f64) -> Self {
        let (input, scale) = (length(x, axis), scale as f32);
        Self { axis, input, output: (input as f32 * scale) as usize, scale, region: [0.0, 1.0] }
    }

    fn changes(&self) -> bool {
        self.scale != 1.0 || self.output != self.input || self.region != [0.0, 1.0]
    }

    /// Where an output reads, in float32 as in ONNX Runtime, whose rounding decides ties.
    fn place(self, coordinates: Coordinates, index: usize) -> f32 {
        let Self { scale, region: [start, end], .. } = self;
        let [at, input, output] = [index, self.input, self.output].map(|number| number as f32);
        match coordinates {
            Coordinates::PytorchHalfPixel | Coordinates::AlignCorners if self.output == 1 => 0.0,
            Coordinates::TfCropAndResize if self.output == 1 => (start + end) / 2.0 * (input - 1.0),
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => (at + 0.5) / scale - 0.5,
            Coordinates::HalfPixelSymmetric => {
                input / 2.0 * (1.0 - output / (scale * input)) + (at + 0.5) / scale - 0.5
            }
            Coordinates::AlignCorners => at * (input - 1.0) / (output - 1.0),
            Coordinates::Asymmetric => at / scale,
            Coordinates::TfHalfPixelForNn => (at + 0.5) / scale,
            Coordinates::TfCropAndResize => {
                start * (input - 1.0) + at * (end - start) * (input - 1.0) / (output - 1.0)
            }
        }
    }

    fn places(self, coordinates: Coordinates, nearest: Option<Nearest>) -> Places {
        let rounded = |at: f32| match nearest {
            None => at,
            Some(Nearest::RoundPreferFloor) => (at - 0.5).ceil(),
            Some(Nearest::RoundPreferCeil) => (at + 0.5).floor(),
            Some(Nearest::Floor) => at.floor(),
            Some(Nearest::Ceil) => at.ceil(),
        };
        let place = |index| rounded(self.place(coordinates, index)).clamp(0.0, (self.input - 1) as f32);
        let step = match coordinates {
            Coordinates::AlignCorners => self.place(coordinates, 1),
            _ => self.scale.recip(),
        };
        Places { axis: self.axis, places: (0..self.output).map(place).collect(), step }
    }
}

/// Those that change their axis, once all are known to be sound.
fn changing(args: &Args<'_, '_>, mut stretches: Vec<Stretch>) -> Result<Vec<Stretch>> {
    stretches.retain(Stretch::changes);
    for Stretch { input, output, scale, region, .. } in &stretches {
        args.require(
            *input > 0 && *output > 0 && scale.is_normal() && region.iter().all(|end| end.is_finite()),
        )?;
        table_size(args.builder, &[*output])?;
    }
    Ok(stretches)
}

/// `Resize` before operator set 11.
fn upsample<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, scales) = (args.input(0)?, args.get::<Vec<f64>>((1, "scales"))?);
    let mode = args.choice("mode", Mode::Nearest)?;
    args.require(scales.len() == x.rank() && mode != Mode::Cubic)?;
    let stretches = changing(
        args,
        scales.iter().enumerate().map(|(axis, &scale)| Stretch::by(x, axis, scale)).collect(),
    )?;
    let places = stretches.iter().map(|stretch| {
        let nearest = if stretch.scale < 1.0 { Nearest::Ceil } else { Nearest::Floor };
        stretch.places(Coordinates::Asymmetric, (mode == Mode::Nearest).then_some(nearest))
    });
    resize_at(args.known, x, mode.interpolation(), &places.collect_vec())
}

impl Mode {
    fn interpolation(self) -> Interpolation {
        if self == Self::Nearest { Interpolation::Nearest } else { Interpolation::Linear }
    }
}

fn stretches(args: &Args<'_, '_>, x: Val<'_>, coordinates: Coordinates) -> Result<Vec<Stretch>> {
    let axes = args.axes("axes", x.rank())?.unwrap_or((0..x.rank()).collect());
    let (scales, sizes): (Vec<f64>, Vec<usize>) = (args.or(2, Vec::new())?, args.or(3, Vec::new())?);
    args.require(if sizes.is_empty() { scales.len() } else { sizes.len() } == axes.len())?;
    let ratios = axes.iter().zip(&sizes).map(|(&axis, &size)| size as f64 / length(x, axis) as f64);
    let common = match args.choice("keep_aspect_ratio_policy", Aspect::Stretch)? {
        Aspect::Stretch => None,
        Aspect::NotLarger => ratios.clone().reduce(f64::min),
        Aspect::NotSmaller => ratios.clone().reduce(f64::max),
    };
    let sized = |(&axis, &size, ratio)| {
        let output = common.map_or(size, |scale| (scale * length(x, axis) as f64).round() as usize);
        Stretch { output, ..Stretch::by(x, axis, common.unwrap_or(ratio)) }
    };
    let mut stretches: Vec<_> = match sizes.is_empty() {
        true => axes.iter().zip(scales).map(|(&axis, scale)| Stretch::by(x, axis, scale)).collect(),
        false => itertools::izip!(&axes, &sizes, ratios).map(sized).collect(),
    };
    if args.optional_input(1).is_some() && coordinates == Coordinates::TfCropAndResize {
        let ends: Vec<f64> = args.get(1)?;
        args.require(ends.len() == 2 * axes.len())?;
        for (stretch, start, end) in itertools::izip!(&mut stretches, &ends, &ends[axes.len()..]) {
            stretch.region = [*start as f32, *end as f32];
        }
    }
    changing(args, stretches)
}

fn resize<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, mode) = (args.input(0)?, args.choice("mode", Mode::Nearest)?);
    let coordinates = args.choice("coordinate_transformation_mode", Coordinates::HalfPixel)?;
    let nearest =
        Some(args.choice("nearest_mode", Nearest::RoundPreferFloor)?).filter(|_| mode == Mode::Nearest);
    let (antialias, inside_only) = (args.or("antialias", false)?, args.or("exclude_outside", false)?);
    let (slope, beyond) = (args.or("cubic_coeff_a", -0.75)? as f32, args.or("extrapolation_value", 0.0)?);
    let stretches = stretches(args, x, coordinates)?;

    let smooths = antialias && mode == Mode::Linear && stretches.iter().any(|stretch| stretch.scale < 1.0);
    let resized = if mode == Mode::Cubic || smooths {
        stretches.iter().try_fold(x, |x, stretch| {
            let width =
                if antialias { stretch.scale.recip().clamp(1.0, 2.0 * stretch.input as f32) } else { 1.0 };
            let (radius, last) = (if smooths { width } else { 2.0 * width }, stretch.input as i64 - 1);
            let filter = |distance: f32| if smooths { 1.0 - distance } else { cubic(distance, slope) };
            interpolate(args.known, x, stretch.axis, stretch.output, |index| {
                let centre = stretch.place(coordinates, index).clamp(-radius, last as f32 + radius);
                let near = (centre - radius).ceil() as i64..=(centre + radius).floor() as i64;
                let taps = near.filter(|at| !inside_only || (0..=last).contains(at));
                let taps = taps
                    .map(|at| (at.max(0) as usize, filter((at as f32 - centre).abs() / width)))
                    .collect_vec();
                let total = Some(taps.iter().map(|tap| tap.1).sum::<f32>()).filter(|&total| total != 0.0);
                taps.into_iter().map(|(at, weight)| (at, weight / total.unwrap_or(1.0))).collect()
            })
        })?
    } else {
        let places = stretches.iter().map(|stretch| stretch.places(coordinates, nearest)).collect_vec();
        resize_at(args.known, x, mode.interpolation(), &places)?
    };

    let mut cropped = stretches.iter().filter(|_| coordinates == Coordinates::TfCropAndResize);
    cropped.try_fold(resized, |y, stretch| {
        let is_inside =
            |index| (0.0..=(stretch.input - 1) as f32).contains(&stretch.place(coordinates, index));
        let shape = along(stretch.axis, stretch.output, y.rank());
        Ok(table(args.builder, DType::Bool, &shape, |index| is_inside(index).into())?.select(y, beyond))
    })
}

fn sample<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let filter = match args.choice("mode", Mode::Linear)? {
        Mode::Nearest => Filter::Nearest,
        Mode::Linear => Filter::Linear,
        Mode::Cubic => Filter::Cubic,
    };
    let outside = match &*args.or("padding_mode", "zeros".to_owned())? {
        "zeros" => Outside::Zeros,
        "border" => Outside::Border,
        "reflection" => Outside::Reflection,
        _ => return Err(args.malformed()),
    };
    let (x, grid) = (args.input(0)?, args.input(1)?.cast(DType::F32));
    Ok(grid_sample(x.cast(DType::F32), grid, filter, outside, args.or("align_corners", false)?)?
        .cast(x.dtype()))
}
