//! The calibration data.

use graph::Tensor;

use crate::Error;

/// Any thread may ask for any sample, more than once.
pub trait Samples: Sync {
    fn count(&self) -> usize;

    /// The user's inputs in order, without the state.
    fn get(&self, index: usize) -> Result<Vec<Tensor>, Error>;
}

impl Samples for Vec<Vec<Tensor>> {
    fn count(&self) -> usize {
        self.len()
    }

    fn get(&self, index: usize) -> Result<Vec<Tensor>, Error> {
        Ok(self[index].clone())
    }
}
