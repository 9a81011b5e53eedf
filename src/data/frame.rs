//! An image file as a sample of an input.

use std::fmt::Display;
use std::fs;
use std::io::Cursor;
use std::path::Path;

use graph::{Tensor, Type};
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits};

use crate::error::{Error, Result};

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
    pub(super) fn of(ty: &Type, channels_last: bool) -> Option<Self> {
        let &[a, b, c] = ty.shape.last_chunk()?;
        let channels_last = channels_last || !matches!(a, 1 | 3);
        let (channels, height, width) = if channels_last { (c, a, b) } else { (a, b, c) };
        let frame =
            Self { channels, height: height.try_into().ok()?, width: width.try_into().ok()?, channels_last };
        (matches!(channels, 1 | 3) && ty.rank() <= 4).then_some(frame)
    }

    /// The image scaled to cover the frame and cropped about its centre: bytes, or floats from 0 to 1.
    pub(super) fn load(self, path: &Path, as_floats: bool) -> Result<Tensor> {
        let file = fs::read(path).map_err(|cause| Error::reading(path, cause))?;
        let unusable =
            |cause: &dyn Display| Error::reading(path, cause).help("copy it again, or leave it out");
        if matches!(image::guess_format(&file), Ok(ImageFormat::Jpeg)) && !is_whole_jpeg(&file) {
            return Err(unusable(&"the image is cut short"));
        }
        let image = upright(&file).map_err(|cause| unusable(&cause))?;
        let rgb = self.filled_by(&image).into_rgb8();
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

    /// Cropped first, since a thin strip that is scaled first takes gigabytes.
    fn filled_by(self, image: &DynamicImage) -> DynamicImage {
        let (width, height) = (image.width(), image.height());
        let zoom = (f64::from(width) / f64::from(self.width)).min(f64::from(height) / f64::from(self.height));
        let [across, down] =
            [self.width, self.height].map(|side| (f64::from(side) * zoom).round().max(1.0) as u32);
        let centre = image.crop_imm((width - across) / 2, (height - down) / 2, across, down);
        centre.resize_exact(self.width, self.height, FilterType::Triangle)
    }
}

/// As a viewer shows it: a camera that is held sideways only records the turn.
fn upright(file: &[u8]) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()?;
    Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// The decoder fills what is missing with grey. Segments are skipped by their lengths, since one may hold a whole
/// thumbnail; in the pixels' data, no pair of bytes looks like a marker.
fn is_whole_jpeg(mut rest: &[u8]) -> bool {
    const END: u8 = 0xD9;
    loop {
        rest = match rest {
            [0xFF, END, ..] => return true,
            [0xFF, 0xC0..=0xCF | 0xDA..=0xFE, after @ ..] => {
                let length = after.first_chunk().map_or(0, |&length| u16::from_be_bytes(length));
                after.get(length.into()..).unwrap_or_default()
            }
            [_, after @ ..] => after,
            [] => return false,
        }
    }
}
