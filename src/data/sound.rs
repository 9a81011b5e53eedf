//! A `.wav` file as samples of an input that takes a waveform.

use std::path::{Path, PathBuf};

use graph::{DType, Tensor, Type};
use hound::{SampleFormat, WavReader, WavSpec};
use itertools::Itertools;

use crate::error::{Error, Result};

/// A file of which only the header has been read.
#[derive(Clone)]
pub(super) struct Sound {
    pub(super) path: PathBuf,
    pub(super) spec: WavSpec,
    /// A frame is one value of each channel.
    frames: usize,
}

/// Where an input keeps a piece of a sound.
#[derive(Clone, Copy)]
pub(super) struct Waveform {
    pub(super) frames: usize,
    /// One, which is the mean of the file's, or else as many as the file has.
    channels: usize,
    channels_last: bool,
}

impl Sound {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let reader = WavReader::open(path).map_err(|cause| {
            Error::reading(path, cause).help("save it as a .wav file with PCM or 32-bit float samples")
        })?;
        let spec = reader.spec();
        let bytes = u64::from(reader.len()) * u64::from(spec.bits_per_sample / 8);
        if path.metadata().is_ok_and(|file| file.len() < bytes) {
            return Err(Error::reading(path, "it is cut short").help("copy it again, or leave it out"));
        }
        Ok(Self { path: path.to_owned(), spec, frames: reader.duration() as usize })
    }

    /// `None` unless the input has one long axis after its batch, and perhaps another for the file's channels.
    pub(super) fn waveform(&self, ty: &Type) -> Option<Waveform> {
        let channels = usize::from(self.spec.channels);
        let axes = ty.shape.iter().copied().skip(usize::from(ty.rank() > 1)).filter(|&length| length != 1);
        let waveform = match axes.collect_vec()[..] {
            [frames] => Waveform { frames, channels: 1, channels_last: true },
            [first, frames] if first == channels => Waveform { frames, channels, channels_last: false },
            [frames, last] if last == channels => Waveform { frames, channels, channels_last: true },
            _ => return None,
        };
        (waveform.frames > 0 && (ty.dtype.is_float() || ty.dtype == DType::I16)).then_some(waveform)
    }

    /// The whole pieces in the sound. A short sound gives one, which ends in silence.
    pub(super) fn pieces(&self, waveform: Waveform) -> usize {
        (self.frames / waveform.frames).max(1)
    }

    /// `count` elements from `start` on, over all pieces: floats from -1 to 1, or 16-bit PCM.
    pub(super) fn load(&self, ty: &Type, start: usize, count: usize) -> Result<Tensor> {
        let Waveform { frames, channels, channels_last } =
            self.waveform(ty).expect("it was bound to this input");
        let stored = usize::from(self.spec.channels);
        let values = self
            .read(start / channels, count / channels)
            .map_err(|cause| Error::reading(&self.path, cause))?;
        let element = |at: usize| match channels {
            1 => values[at * stored..][..stored].iter().sum::<f32>() / stored as f32,
            _ if channels_last => values[at],
            _ => {
                values[(at / (frames * channels) * frames + at % frames) * channels + at / frames % channels]
            }
        };
        let elements = (0..count).map(element);
        let code = |value: f32| i64::from((value * -f32::from(i16::MIN)).round() as i16);
        Ok(match ty.dtype.is_float() {
            true => Tensor::floats(&[count], elements.collect()),
            false => Tensor::ints(&[count], elements.map(code).collect()),
        })
    }

    /// The values of these frames, with zeros after the sound's end.
    fn read(&self, first: usize, frames: usize) -> hound::Result<Vec<f32>> {
        let (mut reader, count) = (WavReader::open(&self.path)?, frames * usize::from(self.spec.channels));
        reader.seek(first as u32)?;
        let full_scale = f32::from(self.spec.bits_per_sample - 1).exp2();
        let mut values: Vec<f32> = match self.spec.sample_format {
            SampleFormat::Float => reader.samples().take(count).try_collect()?,
            SampleFormat::Int => {
                reader.samples().take(count).map_ok(|int: i32| int as f32 / full_scale).try_collect()?
            }
        };
        values.resize(count, 0.0);
        Ok(values)
    }
}
