//! Samples for calibrating, running and comparing, as people save them.
//!
//! [`Data`] is what the user handed over, unread. Bound to a model's inputs it gives [`Samples`], which reads one
//! sample at a time.

mod binding;
mod frame;
mod labels;
mod samples;
mod slot;
mod source;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use labels::Labels;
pub(crate) use samples::Samples;
pub(crate) use slot::{Purpose, Slot};
use source::Source;

use crate::Pixels;
use crate::array::Array;
use crate::error::{Error, Result};

type Observer = Arc<dyn Fn(usize) + Send + Sync>;

/// Samples of a model's inputs.
///
/// Arrays meet the inputs by name, or else in order. Each has its input's shape, or one more axis in front, or a
/// batch axis of any length. Arrays that fit no input, such as labels, are left aside. Files are read a sample at
/// a time.
#[derive(Clone)]
pub struct Data {
    parts: Vec<Part>,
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
        Self { parts, observer: None, pixels: None }
    }

    /// A `.npz` or `.npy` file, or a folder of such files or of PNG and JPEG images.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let parts = if path.is_dir() { folder_parts(path)? } else { vec![Part::of_file(path)?] };
        Ok(Self::new(parts))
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

/// Each `.npz` under the folder is a part, and the single arrays together are one more.
fn folder_parts(folder: &Path) -> Result<Vec<Part>> {
    let (mut parts, mut arrays) = (Vec::new(), Vec::new());
    for path in files_under(folder)? {
        match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
            Some("npz") => parts.push(Part::of_file(&path)?),
            Some("npy" | "png" | "jpg" | "jpeg") => arrays.extend(Source::list(&path)?),
            _ => {}
        }
    }
    if !arrays.is_empty() {
        parts.push(Part { label: folder.display().to_string(), arrays, kind: Kind::Folder });
    }
    if parts.is_empty() {
        return Err(Error::reading(folder, "it holds no .npy, .npz, PNG or JPEG files"));
    }
    Ok(parts)
}

/// Without hidden files, and with `2.npy` before `10.npy`, since a model with state takes its samples in order.
fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let name = |entry: &walkdir::DirEntry| entry.file_name().to_string_lossy().into_owned();
    let entries = walkdir::WalkDir::new(folder)
        .follow_links(true)
        .min_depth(1)
        .sort_by(move |a, b| natord::compare(&name(a), &name(b)))
        .into_iter()
        .filter_entry(|entry| !name(entry).starts_with('.'));
    let paths = entries.map(|entry| entry.map(walkdir::DirEntry::into_path));
    paths.collect::<Result<_, _>>().map_err(|cause| Error::reading(folder, cause))
}
