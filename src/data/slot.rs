//! A model's input as data meets it: which arrays it takes, and how many rows each holds.

use std::fmt;

use graph::{DType, Type};

use super::frame::Frame;
use super::source::Source;
use crate::array::ElementType;

/// An input that data must fill.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub(crate) name: String,
    /// Its place among all of the model's inputs, used or not.
    pub(crate) index: usize,
    pub(crate) ty: Type,
    /// Whether its channels have moved from where PyTorch has them to the last axis.
    pub(crate) channels_last: bool,
    /// The type of its codes, if they may be given in place of floats.
    pub(crate) codes: Option<DType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Only the values matter, so a last batch that is short is filled up from the first.
    Calibration,
    /// Each sample has a result.
    Inference,
}

/// What an array's numbers are to the input that takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    Values,
    /// Quantized already, to this type.
    Codes(DType),
    /// Floats for an input of bytes: what the model makes of those.
    Normalised,
}

/// How an array holds the rows of an input, a row being one place along its first axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fit {
    pub(super) rows: usize,
    pub(super) arrangement: Arrangement,
    /// The rows are in PyTorch's order, and the input is channels-last.
    pub(super) needs_transpose: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arrangement {
    /// Along a batch axis of any length.
    Batched,
    /// Whole samples, along one more axis in front.
    Stacked,
}

impl Slot {
    pub(super) fn frame(&self) -> Option<Frame> {
        Frame::of(&self.ty, self.channels_last)
    }

    pub(super) fn rows(&self) -> usize {
        self.ty.shape.first().copied().unwrap_or(1)
    }

    pub(super) fn row_shape(&self) -> &[usize] {
        self.ty.shape.get(1..).unwrap_or_default()
    }

    /// `None` if the input does not take the array's type.
    pub(super) fn meaning(&self, source: &Source, takes_normalised: bool) -> Option<Meaning> {
        let source = source.meant_as(self.ty.dtype);
        let Some((_, dtype)) = source.stored_type() else { return Some(Meaning::Values) };
        match dtype? {
            dtype if dtype.is_float() == self.ty.dtype.is_float() => Some(Meaning::Values),
            dtype if Some(dtype) == self.codes => Some(Meaning::Codes(dtype)),
            _ => (takes_normalised && self.ty.dtype == DType::U8).then_some(Meaning::Normalised),
        }
    }

    /// `None` if the input does not take the array's shape.
    pub(super) fn fit(&self, source: &Source, purpose: Purpose) -> Option<Fit> {
        if let Source::Sound(sound) = source {
            let pieces = sound.pieces(sound.waveform(&self.ty)?);
            let (rows, arrangement) = match self.ty.rank() {
                1 => (pieces * self.rows(), Arrangement::Stacked),
                _ => (pieces, Arrangement::Batched),
            };
            return Some(Fit { rows, arrangement, needs_transpose: false });
        }
        let Some((shape, _)) = source.stored_type() else {
            let (rows, arrangement) = match self.ty.rank() {
                3 => (self.rows(), Arrangement::Stacked),
                _ => (1, Arrangement::Batched),
            };
            return self.frame().map(|_| Fit { rows, arrangement, needs_transpose: false });
        };
        let direct = self.fit_rows(shape, self.row_shape());
        let transposed = self.channels_last.then(|| {
            let mut row = self.row_shape().to_vec();
            row.rotate_right(1);
            self.fit_rows(shape, &row).map(|fit| Fit { needs_transpose: true, ..fit })
        });
        // Where both orders fit: calibration data was made for PyTorch, and a run's input for the port.
        match purpose {
            Purpose::Calibration => transposed.flatten().or(direct),
            Purpose::Inference => direct.or(transposed.flatten()),
        }
    }

    /// Whether an array of this shape would fit, but for its channels being last.
    pub(super) fn fits_with_channels_moved(&self, shape: &[usize]) -> bool {
        let [channels, plane @ ..] = self.row_shape() else { return false };
        !plane.is_empty() && self.fit_rows(shape, &[plane, &[*channels]].concat()).is_some()
    }

    fn fit_rows(&self, shape: &[usize], row: &[usize]) -> Option<Fit> {
        // A grey image is often saved without its channel axis. A second axis in front of it is then the
        // input's batch or nothing, or else a colour image's channels would pass for samples.
        let without_channel = || {
            let front = shape.strip_suffix(row.strip_prefix(&[1]).filter(|plane| plane.len() > 1)?)?;
            front.get(1).is_none_or(|&rows| rows == self.rows()).then_some(front)
        };
        let front = shape.strip_suffix(row).or_else(without_channel)?;
        let arrangement = match front {
            [_] if self.ty.rank() == 0 => Arrangement::Stacked,
            [] | [_] => Arrangement::Batched,
            [_, rows] if self.ty.rank() > 0 && *rows == self.rows() => Arrangement::Stacked,
            [_, _] if !row.is_empty() => Arrangement::Batched,
            _ => return None,
        };
        let rows = front.iter().try_fold(1usize, |rows, &length| rows.checked_mul(length))?;
        Some(Fit { rows, arrangement, needs_transpose: false })
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` ({} {:?})", self.name, ElementType::of_core(self.ty.dtype), self.ty.shape)
    }
}
