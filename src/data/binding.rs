//! Which array feeds which input.

use std::ptr;

use indexmap::IndexSet;
use itertools::Itertools;

use super::slot::{Fit, Meaning};
use super::source::Source;
use super::{Kind, Part, Purpose, Slot};
use crate::error::{Error, Result};
use crate::units::first_few;

pub(super) struct Binder<'a> {
    pub(super) slots: &'a [Slot],
    /// How many inputs the model has, with those that nothing reads.
    pub(super) declared: usize,
    pub(super) purpose: Purpose,
    /// Whether an input of bytes also takes normalised floats.
    pub(super) takes_normalised: bool,
}

pub(super) struct Binding {
    /// For each slot, the arrays that hold its rows.
    pub(super) columns: Vec<Vec<(Source, Fit, Meaning)>>,
    /// The choices that the user may not have meant.
    pub(super) notes: IndexSet<String>,
}

/// An array that is used, with its slot's place.
type Assigned<'p> = (usize, &'p Source);

impl Binder<'_> {
    pub(super) fn bind(&self, parts: &[Part]) -> Result<Binding> {
        let mut binding = Binding { columns: vec![Vec::new(); self.slots.len()], notes: IndexSet::new() };
        for part in parts {
            let assigned = self.assign(part)?;
            for &(place, source) in &assigned {
                let slot = &self.slots[place];
                let (fit, meaning) = self.fit(slot, source).ok_or_else(|| self.misfit(slot, source, part))?;
                binding.columns[place].push((source.meant_as(slot.ty.dtype), fit, meaning));
            }
            binding
                .notes
                .extend(self.guessed(part, &assigned).into_iter().chain(self.unused(part, &assigned)));
        }
        Ok(binding)
    }

    fn assign<'p>(&self, part: &'p Part) -> Result<Vec<Assigned<'p>>> {
        // A folder for each sample gives several arrays of one name.
        let named = |(place, slot): (usize, &Slot)| {
            part.arrays
                .iter()
                .filter(|source| source.is_named(&slot.name))
                .map(|source| (place, source))
                .collect_vec()
        };
        let by_name = self.slots.iter().enumerate().map(named).collect_vec();
        let one_each = match (part.kind, self.slots) {
            (Kind::Ordered, _) => self.in_order(&part.arrays).ok_or_else(|| self.mismatch(part))?,
            _ if by_name.iter().all(|arrays| !arrays.is_empty()) => return Ok(by_name.concat()),
            (Kind::Folder, [slot]) => {
                let is_list =
                    |source: &Source| source.stored_type().is_some_and(|(shape, _)| shape.len() <= 1);
                let samples = part.arrays.iter().filter(|source| self.fits(slot, source) || !is_list(source));
                return Ok(samples.map(|source| (0, source)).collect());
            }
            (Kind::Folder, [_, _, ..]) if part.arrays.iter().all(|source| source.stored_type().is_none()) => {
                self.by_fit(part).map_err(|_| self.too_many_inputs(part))?
            }
            _ => self.by_fit(part)?,
        };
        Ok(one_each.into_iter().enumerate().collect())
    }

    /// For a folder of images or sounds.
    fn too_many_inputs(&self, part: &Part) -> Error {
        let names = self.slots.iter().map(|slot| format!("`{}`", slot.name)).join(", ");
        Error::new(format!("{} can feed only one input, and the model has {names}", part.label)).help(
            "give an .npz with an array for each input, or lower it with --fix or --state for the others",
        )
    }

    fn fit(&self, slot: &Slot, source: &Source) -> Option<(Fit, Meaning)> {
        slot.fit(source, self.purpose).zip(slot.meaning(source, self.takes_normalised))
    }

    fn fits(&self, slot: &Slot, source: &Source) -> bool {
        self.fit(slot, source).is_some()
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
        let owner = |source: &Source| self.slots.iter().find(|slot| source.is_named(&slot.name));
        let may_feed = |slot: &Slot, source: &Source| match owner(source) {
            Some(owner) => owner.index == slot.index,
            None => self.fits(slot, source) && !part.arrays.iter().any(|other| other.is_named(&slot.name)),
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
                    format!("{} has several arrays that fit input {slot}: {}", part.label, first_few(arrays));
                return Err(Error::new(problem).help(format!(
                    "save the one that is meant under the key `{}`; if they are all samples, numpy.stack them",
                    slot.name
                )));
            }
            match (mine.into_iter().find(|index| !taken.contains(index)), &ordered) {
                (Some(index), _) => taken.push(index),
                (None, Some(ordered)) if !self.fits(slot, ordered[place]) => {
                    return Err(self.misfit(slot, ordered[place], part));
                }
                (None, _) => return Err(self.mismatch(part)),
            }
        }
        Ok(taken.into_iter().map(|index| &part.arrays[index]).collect())
    }

    /// A note if arrays with keys of their own could have fed other inputs just as well.
    fn guessed(&self, part: &Part, assigned: &[Assigned<'_>]) -> Option<String> {
        let is_guess = |&&(place, source): &&Assigned<'_>| {
            let is_explicit = source.is_named(&self.slots[place].name) || source.position().is_some();
            !is_explicit && self.slots.iter().filter(|slot| self.fits(slot, source)).count() > 1
        };
        let pair = |&(place, source): &Assigned<'_>| format!("{source} feeds `{}`", self.slots[place].name);
        let pairs = assigned.iter().filter(is_guess).map(pair).join(", ");
        (part.kind != Kind::Ordered && !pairs.is_empty())
            .then(|| format!("by their order alone, {pairs}; the inputs' names as keys would settle it"))
    }

    /// A note if a folder has files that could be samples, beside those that are named after the inputs.
    fn unused(&self, part: &Part, assigned: &[Assigned<'_>]) -> Option<String> {
        let used: IndexSet<_> = assigned.iter().map(|&(_, source)| ptr::from_ref(source)).collect();
        let could_be_used = |source: &&Source| {
            !used.contains(&ptr::from_ref(*source)) && self.slots.iter().any(|slot| self.fits(slot, source))
        };
        let others = part.arrays.iter().filter(could_be_used).collect_vec();
        (part.kind == Kind::Folder && !others.is_empty()).then(|| {
            format!(
                "only the files that are named after an input are read, and not {}",
                first_few(others.iter())
            )
        })
    }

    fn mismatch(&self, part: &Part) -> Error {
        let (takes, holds) = (first_few(self.slots.iter()), first_few(part.arrays.iter()));
        Error::new(format!("the model takes {takes}, but {} has {holds}", part.label))
            .help("give one array for each input, in order or under the input's name")
    }

    fn misfit(&self, slot: &Slot, source: &Source, part: &Part) -> Error {
        let takes_type = slot.meaning(source, self.takes_normalised).is_some();
        let help = match source.stored_type() {
            None if matches!(source, Source::Sound(_)) => {
                "a sound needs a float or an int16 input that takes a waveform; for another, save its features as arrays"
            }
            None => "an image needs an input with 1 or 3 channels, a height and a width",
            Some((_, None)) => "save numeric arrays, such as numpy.stack(samples)",
            Some((_, Some(dtype))) if !takes_type && dtype.is_float() => {
                "save integers, as the model takes them"
            }
            Some(_) if !takes_type => "save the floats that the model's preprocessing gives",
            Some((shape, _)) if slot.fits_with_channels_moved(shape) => {
                "the array has its channels last: move them, as numpy.moveaxis(x, -1, 1) does"
            }
            Some(_) => "give the input's shape, or one more axis in front, or a batch axis of any length",
        };
        Error::new(format!("input {slot} cannot take {source} of {}", part.label)).help(help)
    }
}
