//! The plan: what the quantizer decides and the lowering carries out.

use std::collections::BTreeMap;

use graph::{DType, Graph, Grid, Interval, ValueId, ValueMap};
use serde::{Deserialize, Serialize};

/// How each value of one graph is stored.
///
/// The lowering converts an operand wherever its reader needs another form, so every plan lowers. A good plan
/// is one that needs few conversions and loses little.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// A constant's entry only tells float from quantized: each reader stores it in the way that suits it.
    pub values: ValueMap<Repr>,
    /// For each quantized convolution whose weight and bias are constants.
    pub weights: BTreeMap<ValueId, Weights>,
    /// The float32 values that are stored in a narrower float, with that type.
    pub narrowed: BTreeMap<ValueId, DType>,
}

impl Plan {
    /// The plan that keeps every float a float.
    pub fn float(graph: &Graph) -> Self {
        let values = graph.nodes().map(|(_, node)| Repr::unquantized(node.ty.dtype)).collect();
        Self::new(values, BTreeMap::new())
    }

    pub(crate) fn new(values: ValueMap<Repr>, weights: BTreeMap<ValueId, Weights>) -> Self {
        Self { values, weights, narrowed: BTreeMap::new() }
    }

    /// The type of a value, or the narrower one that it is stored in.
    pub fn dtype(&self, graph: &Graph, id: ValueId) -> DType {
        self.narrowed.get(&id).copied().unwrap_or(graph[id].ty.dtype)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repr {
    Float,
    Quantized(Quantization),
    /// A square, or a sum of squares, in int32. The lowering gives it the finest scale at which it cannot saturate.
    Wide,
    /// An integer, such as an index or a count.
    Exact,
    Bool,
}

impl Repr {
    pub fn unquantized(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Bool,
            DType::U8 | DType::I8 | DType::I16 | DType::I32 | DType::I64 => Self::Exact,
            DType::F16 | DType::F32 | DType::BF16 | DType::F8E4M3 | DType::F8E5M2 => Self::Float,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Width {
    Int8,
    Int16,
}

impl Width {
    pub fn bits(self) -> u32 {
        match self {
            Self::Int8 => 8,
            Self::Int16 => 16,
        }
    }

    pub fn min_code(self) -> i32 {
        -(1 << (self.bits() - 1))
    }

    pub fn max_code(self) -> i32 {
        -self.min_code() - 1
    }
}

/// A code stands for the real `(code - zero_point) * scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantization {
    pub width: Width,
    pub scale: f64,
    /// Within the width's range; 0 in int16, where TOSA allows no other.
    pub zero_point: i32,
    /// The lowest and highest code in use: the width's own, unless the model arrived with a narrower range.
    pub min: i32,
    pub max: i32,
}

impl Quantization {
    pub fn new(width: Width, scale: f64, zero_point: i32) -> Self {
        Self { width, scale, zero_point, min: width.min_code(), max: width.max_code() }
    }

    /// The finest quantization that holds zero and everything from `low` to `high`.
    pub fn covering(width: Width, low: f64, high: f64) -> Self {
        let (low, high) = (low.min(0.0), high.max(0.0));
        let (min, max) = (f64::from(width.min_code()), f64::from(width.max_code()));
        let scale = match width {
            Width::Int8 => (high - low) / (max - min),
            Width::Int16 => high.max(-low) / max,
        };
        // Ports carry their scale as a float32.
        let scale = if (scale as f32).is_normal() { f64::from(scale as f32) } else { 1.0 };
        let zero_point = match width {
            Width::Int8 => (min - low / scale).round().clamp(min, max) as i32,
            Width::Int16 => 0,
        };
        Self::new(width, scale, zero_point)
    }

    /// As [`Self::covering`]. A value that is always zero still sets the resolution of its reader's bias.
    pub(crate) fn of_range(width: Width, range: Interval) -> Self {
        let Interval { low, high } = if range.span() > 0.0 { range } else { Interval::new(-1.0, 1.0) };
        Self::covering(width, low, high)
    }

    /// The quantization with exactly the grid's points, if the target has one.
    pub(crate) fn of_grid(grid: &Grid, has_int16: bool) -> Option<Self> {
        let (&[scale], &[zero_point]) = (&grid.scales[..], &grid.zero_points[..]) else { return None };
        // Unsigned codes move down into the signed range, and int16 has no zero point.
        let mut forms = vec![(Width::Int8, 0), (Width::Int8, -128)];
        forms.extend(has_int16.then_some((Width::Int16, zero_point.saturating_neg())));
        forms.into_iter().find_map(|(width, shift)| {
            let moved = |code: i64| {
                let code = i32::try_from(code.checked_add(shift)?).ok()?;
                (width.min_code()..=width.max_code()).contains(&code).then_some(code)
            };
            let [zero_point, min, max] = [zero_point, grid.min, grid.max].map(moved);
            Some(Self { width, scale: scale.into(), zero_point: zero_point?, min: min?, max: max? })
        })
    }

    /// From the lowest code to the highest.
    pub fn range(self) -> Interval {
        Interval::new(self.real(self.min), self.real(self.max))
    }

    /// The error continues a sentence that the value's name begins.
    pub(crate) fn validate(self) -> Result<(), &'static str> {
        match self.width {
            _ if !(self.scale > 0.0 && (self.scale as f32).is_normal()) => {
                Err("needs a positive scale that a float32 can hold")
            }
            Width::Int8 if i8::try_from(self.zero_point).is_err() => {
                Err("needs a zero point from -128 to 127")
            }
            Width::Int16 if self.zero_point != 0 => Err("is int16, which needs zero point 0"),
            Width::Int8 | Width::Int16 => Ok(()),
        }
    }

    /// The nearest code. NaN gives the zero point.
    pub fn code(self, real: f64) -> i32 {
        let steps = (real / self.scale).round_ties_even() as i32;
        steps.saturating_add(self.zero_point).clamp(self.min, self.max)
    }

    pub fn real(self, code: i32) -> f64 {
        f64::from(code - self.zero_point) * self.scale
    }
}

/// A convolution's weight and bias, as they are to be stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Weights {
    /// In the weight's own order, with zero point 0.
    pub codes: Vec<i8>,
    /// For 16-bit weights, what each adds to its code, in [`Self::FINE_STEPS`] to one. Otherwise empty.
    pub fine_codes: Vec<i8>,
    /// One for each output channel.
    pub scales: Vec<f64>,
    /// Real values. The lowering rounds each to a multiple of the input's scale times its channel's.
    pub bias: Vec<f64>,
}

impl Weights {
    pub const FINE_STEPS: f64 = 256.0;

    /// The weight that the codes stand for.
    pub fn reals(&self) -> impl Iterator<Item = f64> {
        let depth = self.codes.len() / self.scales.len();
        let fine = |at| self.fine_codes.get(at).map_or(0.0, |&fine| f64::from(fine) / Self::FINE_STEPS);
        self.codes
            .iter()
            .enumerate()
            .map(move |(at, &code)| (f64::from(code) + fine(at)) * self.scales[at / depth])
    }

    /// By how much the codes of these output channels miss the `real` weights.
    pub(crate) fn errors(&self, real: &[f32], channels: std::ops::Range<usize>) -> Vec<f32> {
        let depth = self.codes.len() / self.scales.len();
        let mut errors = Vec::with_capacity(channels.len() * depth);
        for (row, scale) in
            channels.map(|channel| (channel * depth..(channel + 1) * depth, self.scales[channel] as f32))
        {
            let (start, fine) = (errors.len(), self.fine_codes.get(row.clone()).unwrap_or_default());
            errors.extend(
                self.codes[row.clone()]
                    .iter()
                    .zip(&real[row])
                    .map(|(&code, real)| f32::from(code) * scale - real),
            );
            let fine_step = scale / Self::FINE_STEPS as f32;
            errors[start..]
                .iter_mut()
                .zip(fine)
                .for_each(|(error, &fine)| *error += f32::from(fine) * fine_step);
        }
        errors
    }
}

/// An element of a wide value stands for `element * scale / gain + offset`.
#[derive(Clone, Debug, PartialEq)]
pub struct WideGrid {
    pub scale: f64,
    pub offset: f64,
    /// One for each place on the last axis, or none if all are 1.
    pub gains: Vec<f32>,
}

/// How finely a float value is stored, from the coarsest to the finest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Precision {
    Int8,
    Int16,
    /// See [`Repr::Wide`].
    Int32,
    Float,
}

impl Precision {
    pub(crate) fn width(self) -> Option<Width> {
        match self {
            Self::Int8 => Some(Width::Int8),
            Self::Int16 => Some(Width::Int16),
            Self::Int32 | Self::Float => None,
        }
    }
}

impl From<Width> for Precision {
    fn from(width: Width) -> Self {
        match width {
            Width::Int8 => Self::Int8,
            Width::Int16 => Self::Int16,
        }
    }
}
