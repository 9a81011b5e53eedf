//! One array of the user's data, wherever it is kept.

use std::fmt;
use std::path::{Path, PathBuf};

use graph::{DType, Tensor, npz};
use image::imageops::FilterType;
use image::{DynamicImage, ImageFormat, ImageReader};

use super::Slot;
use crate::array::ElementType;
use crate::error::{Error, Result};

#[derive(Clone)]
pub(super) enum Source {
    File(npz::Array),
    Memory(Tensor),
    /// It takes the shape and the type of the input that reads it.
    Image(PathBuf),
}

impl Source {
    pub(super) fn list(path: &Path) -> Result<Vec<Self>> {
        if matches!(ImageFormat::from_path(path), Ok(ImageFormat::Png | ImageFormat::Jpeg)) {
            return Ok(vec![Self::Image(path.to_owned())]);
        }
        Ok(npz::list(path).map_err(Error::new)?.into_iter().map(Self::File).collect())
    }

    pub(super) fn key(&self) -> Option<&str> {
        match self {
            Self::File(array) => Some(&array.name),
            Self::Memory(_) | Self::Image(_) => None,
        }
    }

    /// The shape, and the type if the elements are numbers; `None` for an image.
    pub(super) fn stored_type(&self) -> Option<(&[usize], Option<DType>)> {
        match self {
            Self::File(array) => Some((array.shape(), array.dtype())),
            Self::Memory(tensor) => Some((tensor.shape(), Some(tensor.dtype()))),
            Self::Image(_) => None,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image(path) => return write!(f, "the image {}", path.display()),
            Self::File(array) => write!(f, "`{}`", array.name)?,
            Self::Memory(_) => f.write_str("an array")?,
        }
        match self.stored_type() {
            Some((shape, Some(dtype))) => write!(f, " ({} {shape:?})", ElementType::of_core(dtype)),
            _ => f.write_str(" (not numbers)"),
        }
    }
}

/// Where an input keeps an image's pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Frame {
    channels: usize,
    pub(super) height: u32,
    pub(super) width: u32,
    channels_last: bool,
}

impl Frame {
    /// `None` unless the input's last three axes can be a grey or an RGB image.
    pub(super) fn of(slot: &Slot) -> Option<Self> {
        let &[a, b, c] = slot.ty.shape.last_chunk()?;
        let channels_last = slot.channels_last || !matches!(a, 1 | 3);
        let (channels, height, width) = if channels_last { (c, a, b) } else { (a, b, c) };
        let frame =
            Self { channels, height: height.try_into().ok()?, width: width.try_into().ok()?, channels_last };
        (matches!(channels, 1 | 3) && slot.ty.rank() <= 4).then_some(frame)
    }

    /// The image scaled to cover the frame and cropped about its centre: bytes, or floats from 0 to 1.
    pub(super) fn load(self, path: &Path, as_floats: bool) -> Result<Tensor> {
        let decode = || ImageReader::open(path)?.with_guessed_format()?.decode();
        let mut image: DynamicImage = decode().map_err(|cause| Error::reading(path, cause))?;
        if (image.width(), image.height()) != (self.width, self.height) {
            image = image.resize_to_fill(self.width, self.height, FilterType::Triangle);
        }
        let rgb = image.into_rgb8();
        let sample = |pixel: usize, channel: usize| match (self.channels, &rgb.as_raw()[3 * pixel..][..3]) {
            // ITU-R 601, as Pillow and torchvision have it.
            (1, &[r, g, b]) => (299 * i64::from(r) + 587 * i64::from(g) + 114 * i64::from(b) + 500) / 1000,
            (_, colours) => i64::from(colours[channel]),
        };
        let pixels = rgb.pixels().len();
        let bytes = (0..pixels * self.channels).map(|at| match self.channels_last {
            true => sample(at / self.channels, at % self.channels),
            false => sample(at % pixels, at / pixels),
        });
        let shape = [bytes.len()];
        Ok(match as_floats {
            true => Tensor::floats(&shape, bytes.map(|byte| byte as f32 / 255.0).collect()),
            false => Tensor::ints(&shape, bytes.collect()),
        })
    }
}
