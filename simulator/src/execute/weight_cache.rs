//! Decoded weights, kept for the next stripe of the same layer and for the next inference.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use itertools::Itertools;

use crate::accelerator::Accelerator;
use crate::command::Convolution;
use crate::fault::Problem;
use crate::memory::Memory;
use crate::weights::{self, Layout};

/// Weights often reach an operation by way of a buffer, so they are known by their bytes and not by their address.
type Encoded = (Layout, Vec<Vec<u8>>);

#[derive(Default)]
pub(crate) struct WeightCache(Mutex<HashMap<Encoded, Arc<Vec<i16>>>>);

impl WeightCache {
    pub(super) fn get(
        &self,
        convolution: &Convolution,
        accelerator: Accelerator,
        memory: &Memory,
    ) -> Result<Arc<Vec<i16>>, Problem> {
        let streams: Vec<_> = convolution.streams.iter().map(|&span| memory.bytes(span)).try_collect()?;
        let encoded = (convolution.layout.clone(), streams.iter().map(|stream| stream.to_vec()).collect());
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(decoded) = lock().get(&encoded) {
            return Ok(decoded.clone());
        }
        let decoded = Arc::new(weights::decode(accelerator, &convolution.layout, &streams)?);
        lock().insert(encoded, decoded.clone());
        Ok(decoded)
    }
}
