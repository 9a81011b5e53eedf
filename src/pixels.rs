//! Images that enter a model as bytes.

use graph::{Graph, Tensor};
use itertools::{Itertools, izip};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// How a model's images were normalised, so that it can take their bytes instead.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pixels {
    /// What was subtracted: one number, or one for each channel.
    pub mean: Vec<f64>,
    /// What the difference was divided by: one number, or one for each channel.
    pub std: Vec<f64>,
}

impl Pixels {
    /// The model was given `(byte / 255 - mean) / std`, as with torchvision's `ToTensor` and `Normalize`.
    /// Numbers above 1 cannot be meant so, and stand for `(byte - mean) / std`.
    pub fn new(mean: impl Into<Vec<f64>>, std: impl Into<Vec<f64>>) -> Self {
        Self { mean: mean.into(), std: std.into() }
    }

    /// What the bytes are divided by first.
    fn unit(&self) -> f64 {
        if self.mean.iter().chain(&self.std).any(|&number| number > 1.0) { 1.0 } else { 255.0 }
    }

    fn normalisation(&self) -> passes::Normalisation {
        let in_bytes = |numbers: &[f64]| numbers.iter().map(|number| number * self.unit()).collect();
        passes::Normalisation { means: in_bytes(&self.mean), deviations: in_bytes(&self.std) }
    }

    /// The model with bytes for its images, and a note of how the numbers were understood.
    pub(crate) fn fold_into(&self, graph: &Graph) -> Result<(Graph, String)> {
        let Self { mean, std } = self;
        if !mean.iter().all(|mean| mean.is_finite()) || !std.iter().all(|std| std.is_normal() && *std > 0.0) {
            return Err(Error::new("--mean must be finite, and --std above zero"));
        }
        let graph = self.normalisation().take_bytes(graph).map_err(Error::new)?;
        let pixel = if self.unit() == 1.0 { "byte" } else { "byte / 255" };
        Ok((graph, format!("images enter as bytes, and the model sees ({pixel} - {mean:?}) / {std:?}")))
    }

    /// The lowest and the highest value that the model sees for any byte.
    pub(crate) fn span(&self) -> [f64; 2] {
        let channels = izip!(self.mean.iter().cycle(), self.std.iter().cycle());
        let ends = channels
            .take(self.mean.len().max(self.std.len()))
            .flat_map(|(mean, std)| [0.0, 255.0].map(|byte| (byte / self.unit() - mean) / std));
        ends.minmax().into_option().unwrap_or_default().into()
    }

    /// The bytes that the model would see as `image`.
    pub(crate) fn bytes_of(&self, image: &Tensor, channels_last: bool) -> Tensor {
        self.normalisation().bytes_of(image, channels_last)
    }
}
