//! Which array feeds which input, and how many samples it holds.

use std::fmt;

use graph::{DType, Type};
use itertools::Itertools;

use super::source::{Frame, Source};
use super::{Kind, Part};
use crate::array::ElementType;
use crate::error::{Error, Result};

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

/// How an array holds the rows of an input, a row being one place along its first axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fit {
    pub(super) rows: usize,
    pub(super) arrangement: Arrangement,
    /// The rows are in PyTorch's order, and the input is channels-last.
    pub(super) needs_transpose: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Arrangement {
    /// Along a batch axis of any length.
    Batched,
    /// Whole samples, along one more axis in front.
    Stacked,
}

/// For each slot, the arrays that hold its rows.
pub(super) type Columns = Vec<Vec<(Source, Fit)>>;

pub(super) struct Binder<'a> {
    pub(super) slots: &'a [Slot],
    /// How many inputs the model has, with those that nothing reads.
    pub(super) declared: usize,
    pub(super) purpose: Purpose,
}

impl Slot {
    pub(super) fn rows(&self) -> usize {
        self.ty.shape.first().copied().unwrap_or(1)
    }

    pub(super) fn row_shape(&self) -> &[usize] {
        self.ty.shape.get(1..).unwrap_or_default()
    }

    fn takes(&self, dtype: DType) -> bool {
        dtype.is_float() == self.ty.dtype.is_float() || Some(dtype) == self.codes
    }

    fn fit(&self, source: &Source, purpose: Purpose) -> Option<Fit> {
        let Some((shape, dtype)) = source.stored_type() else {
            let rows = if self.ty.rank() == 3 { self.rows() } else { 1 };
            let arrangement = if self.ty.rank() == 3 { Arrangement::Stacked } else { Arrangement::Batched };
            return Frame::of(self).map(|_| Fit { rows, arrangement, needs_transpose: false });
        };
        dtype.filter(|&dtype| self.takes(dtype))?;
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

    fn fit_rows(&self, shape: &[usize], row: &[usize]) -> Option<Fit> {
        // A grey image is often saved without its channel axis.
        let squeezed = || shape.strip_suffix(row.strip_prefix(&[1]).filter(|rest| rest.len() > 1)?);
        let front = shape.strip_suffix(row).or_else(squeezed)?;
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

impl Binder<'_> {
    pub(super) fn bind(&self, parts: &[Part]) -> Result<Columns> {
        let mut columns = vec![Vec::new(); self.slots.len()];
        for part in parts {
            for (place, source) in self.assign(part)? {
                let slot = &self.slots[place];
                let fit = slot.fit(source, self.purpose).ok_or_else(|| misfit(slot, source, part))?;
                columns[place].push((source.clone(), fit));
            }
        }
        Ok(columns)
    }

    /// Each array that is used, with its slot's place.
    fn assign<'p>(&self, part: &'p Part) -> Result<Vec<(usize, &'p Source)>> {
        let named = |slot: &Slot| part.arrays.iter().find(|source| source.key() == Some(&slot.name));
        let chosen = match (part.kind, self.slots) {
            (Kind::Ordered, _) => self.in_order(&part.arrays).ok_or_else(|| self.mismatch(part))?,
            (Kind::Folder, [slot]) if named(slot).is_none() => {
                let is_label = |source: &Source| {
                    source.stored_type().is_some_and(|(shape, _)| shape.len() <= 1)
                        && !self.fits(slot, source)
                };
                return Ok(part
                    .arrays
                    .iter()
                    .filter(|source| !is_label(source))
                    .map(|source| (0, source))
                    .collect());
            }
            _ => match self.slots.iter().map(named).collect::<Option<Vec<_>>>() {
                Some(by_name) => by_name,
                None => self.by_fit(part)?,
            },
        };
        Ok(chosen.into_iter().enumerate().collect())
    }

    fn fits(&self, slot: &Slot, source: &Source) -> bool {
        slot.fit(source, self.purpose).is_some()
    }

    /// An array for each input, or for each that is used.
    fn in_order<'p>(&self, arrays: &'p [Source]) -> Option<Vec<&'p Source>> {
        if arrays.len() == self.declared {
            Some(self.slots.iter().map(|slot| &arrays[slot.index]).collect())
        } else {
            (arrays.len() == self.slots.len()).then(|| arrays.iter().collect())
        }
    }

    /// For keys that do not name all inputs. Those that name one still hold.
    fn by_fit<'p>(&self, part: &'p Part) -> Result<Vec<&'p Source>> {
        let owner = |source: &Source| self.slots.iter().find(|slot| source.key() == Some(&slot.name));
        let may_feed = |slot: &Slot, source: &Source| match owner(source) {
            Some(owner) => owner.index == slot.index,
            None => {
                self.fits(slot, source) && part.arrays.iter().all(|other| other.key() != Some(&slot.name))
            }
        };
        let ordered = self.in_order(&part.arrays).filter(|_| part.kind != Kind::Folder);
        if let Some(ordered) =
            ordered.as_ref().filter(|ordered| self.slots.iter().zip(*ordered).all(|(a, b)| may_feed(a, b)))
        {
            return Ok(ordered.clone());
        }

        let candidates =
            |slot: &Slot| part.arrays.iter().positions(|source| may_feed(slot, source)).collect_vec();
        let mut taken = Vec::new();
        for (place, slot) in self.slots.iter().enumerate() {
            // Inputs that the same arrays fit take them in order, if there is one for each.
            let mine = candidates(slot);
            let rivals = self.slots.iter().filter(|other| candidates(other) == mine).count();
            if mine.len() > rivals {
                let arrays = mine.iter().map(|&index| &part.arrays[index]);
                let problem =
                    format!("{} has several arrays that fit input {slot}: {}", part.label, some(arrays));
                return Err(Error::new(problem).help(format!(
                    "save the one that is meant under the key `{}`; if they are all samples, numpy.stack them",
                    slot.name
                )));
            }
            match (mine.into_iter().find(|index| !taken.contains(index)), &ordered) {
                (Some(index), _) => taken.push(index),
                (None, Some(ordered)) if !self.fits(slot, ordered[place]) => {
                    return Err(misfit(slot, ordered[place], part));
                }
                (None, _) => return Err(self.mismatch(part)),
            }
        }
        Ok(taken.into_iter().map(|index| &part.arrays[index]).collect())
    }

    fn mismatch(&self, part: &Part) -> Error {
        let (takes, holds) = (some(self.slots.iter()), some(part.arrays.iter()));
        Error::new(format!("the model takes {takes}, but {} has {holds}", part.label))
            .help("give one array for each input, in order or under the input's name")
    }
}

fn misfit(slot: &Slot, source: &Source, part: &Part) -> Error {
    let error = Error::new(format!("input {slot} cannot take {source} of {}", part.label));
    let Some((shape, dtype)) = source.stored_type() else {
        return error.help("an image needs an input with 1 or 3 channels, a height and a width");
    };
    let mut channels_last = slot.row_shape().to_vec();
    channels_last.rotate_left(slot.row_shape().len().min(1));
    error.help(match dtype {
        None => "save numeric arrays, such as numpy.stack(samples)",
        Some(dtype) if !slot.takes(dtype) && dtype.is_float() => "save integers, as the model takes them",
        Some(dtype) if !slot.takes(dtype) => "save the floats that the model's preprocessing gives",
        Some(_) if slot.fit_rows(shape, &channels_last).is_some() && slot.ty.rank() > 2 => {
            "the array has its channels last: move them, as numpy.moveaxis(x, -1, 1) does"
        }
        Some(_) => "give the input's shape, or one more axis in front, or a batch axis of any length",
    })
}

/// The first few of a list.
fn some(items: impl ExactSizeIterator<Item = impl fmt::Display>) -> String {
    const MOST_SHOWN: usize = 6;
    match items.len() {
        0 => "nothing".into(),
        1..=MOST_SHOWN => items.format(", ").to_string(),
        count => format!("{} and {} more", items.take(MOST_SHOWN).format(", "), count - MOST_SHOWN),
    }
}
