//! Samples for calibrating, running and comparing, as people save them.
//!
//! [`Data`] is what the user handed over, unread. Bound to a model's inputs it gives [`Samples`], which reads one
//! sample at a time.

mod binding;
mod folder;
mod frame;
mod labels;
mod samples;
mod slot;
mod sound;
mod source;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use folder::Contents;
use itertools::Itertools;
pub(crate) use labels::Labels;
pub(crate) use samples::Samples;
pub(crate) use slot::{Purpose, Slot};
use source::Source;

use crate::Pixels;
use crate::array::Array;
use crate::error::Result;

type Observer = Arc<dyn Fn(usize) + Send + Sync>;

/// Samples of a model's inputs.
///
/// Arrays meet the inputs by name, or else in order. Each has its input's shape, or one more axis in front, or a
/// batch axis of any length. Arrays that fit no input, such as labels, are left aside. Files are read a sample at
/// a time.
#[derive(Clone)]
pub struct Data {
    parts: Vec<Part>,
    /// What the user should know about the files.
    notes: Vec<String>,
    observer: Option<Observer>,
    pixels: Option<Pixels>,
}

/// Arrays that together hold one or more samples.
#[derive(Clone)]
struct Part {
    /// How messages name it.
    label: String,
    arrays: Vec<Source>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// One array for each input, in order, whatever their names.
    Ordered,
    /// Keyed arrays, some of which may be no input.
    Keyed,
    /// A folder's files: keyed arrays if the model has several inputs, and else each holds samples of the one.
    Folder,
}

impl Data {
    fn new(parts: Vec<Part>) -> Self {
        Self { parts, notes: Vec::new(), observer: None, pixels: None }
    }

    /// A `.npz` or `.npy` file, an image or a `.wav` file, or a folder of those.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if !path.is_dir() {
            return Ok(Self::new(vec![Part::of_file(path)?]));
        }
        let Contents { archives, singles, note } = Contents::of(path)?;
        let mut parts: Vec<_> = archives.iter().map(|archive| Part::of_file(archive)).try_collect()?;
        if !singles.is_empty() {
            let arrays = singles.iter().map(|single| Source::list(single)).flatten_ok().try_collect()?;
            parts.push(Part { label: path.display().to_string(), arrays, kind: Kind::Folder });
        }
        Ok(Self { notes: Vec::from_iter(note), ..Self::new(parts) })
    }

    /// Those that it reads.
    pub(crate) fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.parts.iter().flat_map(|part| &part.arrays).filter_map(Source::path).map(Path::to_owned)
    }

    /// A `.npy` file for each input, in order.
    pub(crate) fn open_each(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut arrays = Vec::new();
        for path in paths {
            arrays.extend(Source::list(path.as_ref())?);
        }
        let part = Part { label: "the list of input files".into(), arrays, kind: Kind::Ordered };
        Ok(Self::new(vec![part]))
    }

    /// Samples or batches in memory, each with an array for each input, in order.
    pub fn from_samples(samples: impl IntoIterator<Item = Vec<Array>>) -> Self {
        let part = |(index, arrays): (usize, Vec<Array>)| Part {
            label: format!("sample {index}"),
            arrays: arrays.into_iter().map(|array| Source::Memory(array.0)).collect(),
            kind: Kind::Ordered,
        };
        Self::new(samples.into_iter().enumerate().map(part).collect())
    }

    /// Calls `observer` with the number of samples each time that one is read, from any thread.
    pub(crate) fn observed(self, observer: impl Fn(usize) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// With `pixels`, an input of bytes also takes the floats that they are normalised to.
    pub(crate) fn normalised_by(&self, pixels: Option<Pixels>) -> Self {
        Self { pixels, ..self.clone() }
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.parts.iter().map(|part| &part.label)).finish()
    }
}

impl Part {
    fn of_file(path: &Path) -> Result<Self> {
        Ok(Self { label: path.display().to_string(), arrays: Source::list(path)?, kind: Kind::Keyed })
    }
}
