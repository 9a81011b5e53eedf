//! Data that is bound to a model's inputs, read one sample at a time.

use std::sync::{Arc, Mutex, PoisonError};

use graph::{DType, Op, Tensor, npz};
use itertools::Itertools;

use super::binding::{Binder, Binding};
use super::frame::Frame;
use super::slot::{Arrangement, Fit, Meaning};
use super::sound::Sound;
use super::source::Source;
use super::{Data, Observer, Purpose, Slot};
use crate::Pixels;
use crate::array::joined;
use crate::error::{Error, Result};

pub(crate) struct Samples {
    columns: Vec<Column>,
    count: usize,
    observer: Option<Observer>,
    notes: Vec<String>,
}

/// The rows of one input, over all arrays.
struct Column {
    slot: Slot,
    pieces: Vec<Piece>,
    rows: usize,
    meaning: Meaning,
    /// How normalised floats become bytes.
    pixels: Option<Pixels>,
    /// The file that was read last, with its piece's place. A folder may have more files than can be open at once.
    open: Mutex<Option<(usize, Arc<npz::Reader>)>>,
}

struct Piece {
    source: Source,
    fit: Fit,
    first_row: usize,
}

impl Data {
    /// `slots` are the inputs that the model reads, of the `declared` that it has.
    pub(crate) fn bind(&self, slots: &[Slot], declared: usize, purpose: Purpose) -> Result<Samples> {
        let binder = Binder { slots, declared, purpose, takes_normalised: self.pixels.is_some() };
        let Binding { columns, notes } = binder.bind(&self.parts)?;
        let column = |(slot, sources)| Column::new(slot, sources, self.pixels.clone());
        let columns: Vec<_> = slots.iter().zip(columns).map(column).try_collect()?;
        let counts: Vec<_> = columns.iter().map(|column| column.sample_count(purpose)).try_collect()?;
        if !counts.iter().all_equal() {
            let each = slots.iter().zip(counts).map(|(slot, count)| format!("{count} for {slot}")).join(", ");
            return Err(Error::new(format!("the inputs have unequal numbers of samples: {each}")));
        }
        let notes =
            self.notes.iter().cloned().chain(notes).chain(columns.iter().flat_map(Column::notes)).collect();
        Ok(Samples {
            count: counts.first().copied().unwrap_or(1),
            columns,
            observer: self.observer.clone(),
            notes,
        })
    }
}

impl Samples {
    /// At least 1.
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// How many rows the first input is given, and how many make a sample.
    pub(super) fn rows(&self) -> [usize; 2] {
        self.columns.first().map_or([1, 1], |column| [column.rows, column.slot.rows().max(1)])
    }

    /// A tensor for each slot, in its shape. Its type is the slot's, unless it holds codes.
    pub(crate) fn get(&self, index: usize) -> Result<Vec<Tensor>> {
        self.observer.iter().for_each(|observe| observe(self.count));
        self.columns.iter().map(|column| column.sample(index)).collect()
    }

    /// The shape for all samples' results together, arranged as the samples were.
    pub(crate) fn shape_of_all(&self, one: &[usize]) -> Vec<usize> {
        let is_stacked = |piece: &Piece| piece.fit.arrangement == Arrangement::Stacked;
        let stacked = self.columns.iter().flat_map(|column| &column.pieces).any(is_stacked);
        match one {
            _ if self.count == 1 && !stacked => one.to_vec(),
            [batch, rest @ ..]
                if !stacked && self.columns.iter().any(|column| column.slot.rows() == *batch) =>
            {
                [&[batch * self.count], rest].concat()
            }
            _ => [&[self.count], one].concat(),
        }
    }

    /// What was assumed about the data.
    pub(crate) fn notes(&self) -> impl Iterator<Item = String> {
        self.notes.iter().cloned()
    }
}

impl Column {
    fn new(slot: &Slot, sources: Vec<(Source, Fit, Meaning)>, pixels: Option<Pixels>) -> Result<Self> {
        if let Some(((one, ..), (other, ..))) = sources.iter().tuple_windows().find(|(a, b)| a.2 != b.2) {
            return Err(Error::new(format!("input {slot} is given both {one} and {other}"))
                .help("save all samples as floats, or all as integers"));
        }
        let meaning = sources.first().map_or(Meaning::Values, |&(.., meaning)| meaning);
        let (mut pieces, mut rows) = (Vec::new(), 0usize);
        for (source, fit, _) in sources.into_iter().filter(|(_, fit, _)| fit.rows > 0) {
            pieces.push(Piece { source, fit, first_row: rows });
            rows = rows.saturating_add(fit.rows);
        }
        let column = Self { slot: slot.clone(), pieces, rows, meaning, pixels, open: Mutex::default() };
        let unlike = column.sounds().tuple_windows().find(|(a, b)| a.spec.sample_rate != b.spec.sample_rate);
        if let Some((a, b)) = unlike {
            let [a, b] =
                [a, b].map(|sound| format!("{} has {} Hz", sound.path.display(), sound.spec.sample_rate));
            return Err(Error::new(format!("the sounds have unequal sample rates: {a}, and {b}"))
                .help("resample them all to the rate that the model was trained on"));
        }
        Ok(column)
    }

    fn sounds(&self) -> impl Iterator<Item = &Sound> + Clone {
        self.pieces
            .iter()
            .filter_map(|piece| if let Source::Sound(sound) = &piece.source { Some(sound) } else { None })
    }

    fn notes(&self) -> impl Iterator<Item = String> + use<> {
        let (slot, name) = (&self.slot, &self.slot.name);
        let has_images = self.pieces.iter().any(|piece| matches!(piece.source, Source::Image(_)));
        let images = slot.frame().filter(|_| has_images).map(|Frame { height, width, .. }| {
            let values = match slot.ty.dtype.is_float() {
                true => "0 to 1; if the model expects other values, lower it with --input-type uint8, --mean and --std",
                false => "0 to 255",
            };
            format!("images for `{name}` are scaled and cropped to {height}x{width}, with values from {values}")
        });
        let sounds = self.sounds().next().and_then(|sound| {
            let (rate, frames) = (sound.spec.sample_rate, sound.waveform(&slot.ty)?.frames);
            Some(format!(
                "sounds for `{name}` keep their rate of {rate} Hz, and are cut into whole pieces of {frames} audio samples; \
                 a shorter sound is filled up with silence"
            ))
        });
        let meaning = match self.meaning {
            Meaning::Values => None,
            Meaning::Codes(_) => Some(format!("the integers for `{name}` are taken as its quantized codes")),
            Meaning::Normalised => {
                Some(format!("the floats for `{name}` are taken as normalised, and rounded to bytes"))
            }
        };
        let filled = (!self.rows.is_multiple_of(slot.rows().max(1))).then(|| {
            format!("input {slot} is given {} rows, so its last batch is filled up from the first", self.rows)
        });
        [images, sounds, meaning, filled].into_iter().flatten()
    }

    fn sample_count(&self, purpose: Purpose) -> Result<usize> {
        let (slot, rows, batch) = (&self.slot, self.rows, self.slot.rows().max(1));
        if slot.ty.size() == 0 {
            return Ok(1);
        }
        // Opening a file checks the length that its header claims, before anything is sized by that.
        for (place, piece) in self.pieces.iter().enumerate().rev() {
            if let Source::File(array) = &piece.source {
                self.reader(place, array)?;
            }
        }
        match &self.pieces[..] {
            [] => Err(Error::new(format!("the data has no samples for input {slot}"))),
            _ if purpose == Purpose::Calibration || rows % batch == 0 => Ok(rows.div_ceil(batch)),
            pieces => {
                let given =
                    if let [only] = pieces { only.source.to_string() } else { format!("{rows} rows") };
                Err(Error::new(format!("input {slot} cannot take {given}"))
                    .help(format!("give the input's shape, or a multiple of {batch} along its first axis")))
            }
        }
    }

    fn sample(&self, index: usize) -> Result<Tensor> {
        let ty = &self.slot.ty;
        let (mut row, end) = (index * self.slot.rows(), (index + 1) * self.slot.rows());
        let mut parts = Vec::new();
        while row < end && ty.size() > 0 {
            let at = row % self.rows;
            let place = self.pieces.partition_point(|piece| piece.first_row <= at) - 1;
            let first = at - self.pieces[place].first_row;
            let count = (self.pieces[place].fit.rows - first).min(end - row);
            parts.push(self.read_rows(place, first, count)?);
            row += count;
        }
        match (self.meaning, &self.pixels) {
            (Meaning::Codes(dtype), _) => Ok(joined(dtype, &ty.shape, &parts)),
            (Meaning::Normalised, Some(pixels)) => self.bytes(&joined(DType::F32, &ty.shape, &parts), pixels),
            _ => self.check_integers(&parts, index).map(|()| joined(ty.dtype, &ty.shape, &parts)),
        }
    }

    fn check_integers(&self, parts: &[Tensor], index: usize) -> Result<()> {
        let Some(range) = self.slot.ty.dtype.range() else { return Ok(()) };
        match parts.iter().filter_map(Tensor::as_ints).flatten().find(|int| !range.contains(*int)) {
            Some(outlier) => {
                Err(Error::new(format!("input {} cannot hold the {outlier} of sample {index}", self.slot)))
            }
            None => Ok(()),
        }
    }

    fn bytes(&self, normalised: &Tensor, pixels: &Pixels) -> Result<Tensor> {
        // Noise and augmentation may leave the span a little. Bytes that were saved as floats leave it far.
        let [low, high] = pixels.span();
        let plausible = low - (high - low)..=high + (high - low);
        match normalised.values().find(|value| !plausible.contains(value)) {
            None => Ok(pixels.bytes_of(normalised, self.slot.channels_last)),
            Some(outlier) => Err(Error::new(format!(
                "input {} is given the float {}, but its bytes stand for {low:.3} to {high:.3}",
                self.slot, outlier as f32
            ))
            .help("if the data is bytes, save it as uint8; if it is normalised, check --mean and --std")),
        }
    }

    fn read_rows(&self, place: usize, first: usize, count: usize) -> Result<Tensor> {
        let Piece { source, fit, .. } = &self.pieces[place];
        let mut shape = [&[count], self.slot.row_shape()].concat();
        if fit.needs_transpose {
            shape[1..].rotate_right(1);
        }
        let start = first * self.slot.row_shape().iter().product::<usize>();
        let rows = match source {
            Source::File(array) => self.reader(place, array)?.read(start, &shape).map_err(Error::new)?,
            Source::Memory(tensor) => tensor.part(start, &shape),
            Source::Sound(sound) => sound.load(&self.slot.ty, start, shape.iter().product())?,
            Source::Image(path) => {
                let frame = self.slot.frame().expect("an image was bound to this input");
                frame.load(path, self.slot.ty.dtype.is_float())?
            }
        };
        if !fit.needs_transpose {
            return Ok(rows);
        }
        let order = [0].into_iter().chain(2..shape.len()).chain([1]).collect();
        Op::Permute(order).evaluate(&[&rows]).map_err(Error::new)
    }

    fn reader(&self, place: usize, array: &npz::Array) -> Result<Arc<npz::Reader>> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, reader)) = open.as_ref().filter(|(open, _)| *open == place) {
            return Ok(reader.clone());
        }
        let reader = Arc::new(array.open().map_err(Error::new)?);
        *open = Some((place, reader.clone()));
        Ok(reader)
    }
}
