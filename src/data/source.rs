//! One array of the user's data, wherever it is kept.

use std::fmt;
use std::path::{Path, PathBuf};

use graph::{DType, Tensor, npz};
use image::ImageFormat;
use itertools::Itertools;

use super::sound::Sound;
use crate::array::ElementType;
use crate::error::{Error, Result};

#[derive(Clone)]
pub(super) enum Source {
    File(npz::Array),
    Memory(Tensor),
    /// It takes the shape and the type of the input that reads it.
    Image(PathBuf),
    /// It is cut into pieces of the length of the input that reads it.
    Sound(Sound),
}

/// What a file holds, by its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileKind {
    Archive,
    Array,
    Image,
    Sound,
}

impl FileKind {
    pub(super) fn of(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_string_lossy().to_lowercase() {
            "npz" => Some(Self::Archive),
            "npy" => Some(Self::Array),
            "wav" => Some(Self::Sound),
            other => ImageFormat::from_extension(other)?.reading_enabled().then_some(Self::Image),
        }
    }
}

impl Source {
    pub(super) fn list(path: &Path) -> Result<Vec<Self>> {
        match FileKind::of(path) {
            Some(FileKind::Image) => return Ok(vec![Self::Image(path.to_owned())]),
            Some(FileKind::Sound) => return Ok(vec![Self::Sound(Sound::open(path)?)]),
            Some(FileKind::Archive | FileKind::Array) | None => {}
        }
        // Zipping again shuffles an archive. This is the order in which `numpy.savez` wrote it.
        let arrays = npz::list(path).map_err(Error::new)?.into_iter().map(Self::File);
        Ok(arrays.sorted_by_key(Self::position).collect())
    }

    /// As an input of this type reads it.
    pub(super) fn meant_as(&self, dtype: DType) -> Self {
        match self {
            Self::File(array) => Self::File(array.clone().meant_as(dtype)),
            Self::Memory(_) | Self::Image(_) | Self::Sound(_) => self.clone(),
        }
    }

    /// Whether its key is the input's name. Zipping again may have put a folder in front.
    pub(super) fn is_named(&self, input: &str) -> bool {
        let Self::File(array) = self else { return false };
        array.name.strip_suffix(input).is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
    }

    /// The number in a key such as `arr_2`, which `numpy.savez` gives to an array without one.
    pub(super) fn position(&self) -> Option<usize> {
        let Self::File(array) = self else { return None };
        array.name.rsplit('/').next()?.strip_prefix("arr_")?.parse().ok()
    }

    /// The shape, and the type if the elements are numbers; `None` for an image or a sound.
    pub(super) fn stored_type(&self) -> Option<(&[usize], Option<DType>)> {
        match self {
            Self::File(array) => Some((array.shape(), array.dtype())),
            Self::Memory(tensor) => Some((tensor.shape(), Some(tensor.dtype()))),
            Self::Image(_) | Self::Sound(_) => None,
        }
    }

    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::File(array) => Some(&array.path),
            Self::Image(path) | Self::Sound(Sound { path, .. }) => Some(path),
            Self::Memory(_) => None,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image(path) => return write!(f, "the image {}", path.display()),
            Self::Sound(sound) => return write!(f, "the sound {}", sound.path.display()),
            Self::File(array) => write!(f, "`{}`", array.name)?,
            Self::Memory(_) => f.write_str("an array")?,
        }
        match self.stored_type() {
            Some((shape, Some(dtype))) => write!(f, " ({} {shape:?})", ElementType::of_core(dtype)),
            _ => f.write_str(" (not numbers)"),
        }
    }
}
