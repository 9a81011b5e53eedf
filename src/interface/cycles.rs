//! Each layer's cycles, kept for `compare`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LayerCycles {
    pub(crate) by: Source,
    /// By the module's path, or else the node's name.
    pub(crate) layers: BTreeMap<String, u64>,
}

/// Whose estimate they are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Source {
    #[strum(serialize = "tosaic")]
    Tosaic,
    Vela,
}

impl LayerCycles {
    /// A layer may come several times.
    pub(crate) fn new(by: Source, parts: impl Iterator<Item = (String, u64)>) -> Self {
        let mut layers = BTreeMap::new();
        parts
            .filter(|&(_, cycles)| cycles > 0)
            .for_each(|(name, cycles)| *layers.entry(name).or_default() += cycles);
        Self { by, layers }
    }
}
