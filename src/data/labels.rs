//! The right answers, where the data has them.

use super::Data;
use super::samples::Samples;
use super::source::Source;
use crate::error::{Error, Result};

/// The array named `labels`, dealt out to the samples.
pub(crate) struct Labels {
    all: Vec<i64>,
    per_sample: usize,
}

impl Data {
    /// Labels that cannot be used get a note, since the data is sound without them.
    pub(crate) fn labels(&self, samples: &Samples, notes: &mut Vec<String>) -> Result<Option<Labels>> {
        let mut values = Vec::new();
        for source in self.parts.iter().flat_map(|part| &part.arrays).filter(|it| it.is_named("labels")) {
            match source {
                Source::File(array) if array.dtype().is_some() => {
                    values.extend(array.read().map_err(Error::new)?.values());
                }
                _ => values.push(f64::NAN),
            }
        }
        let (count, [rows, batch]) = (values.len(), samples.rows());
        let problem = if count == 0 {
            return Ok(None);
        } else if values.iter().any(|label| label.fract() != 0.0) {
            "they are not all whole numbers".to_owned()
        } else if rows == 0 || !(count * batch).is_multiple_of(rows) {
            format!("there are {count} of them for {rows} rows of input")
        } else {
            let all = values.into_iter().map(|label| label as i64).collect();
            return Ok(Some(Labels { all, per_sample: count * batch / rows }));
        };
        notes.push(format!("the `labels` are not used: {problem}"));
        Ok(None)
    }
}

impl Labels {
    /// The rows that fill up the last batch have -1.
    pub(crate) fn of(&self, sample: usize) -> Vec<i64> {
        let places = sample * self.per_sample..(sample + 1) * self.per_sample;
        places.map(|place| self.all.get(place).copied().unwrap_or(-1)).collect()
    }
}
