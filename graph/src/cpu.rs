//! Which layers the user lets the CPU run.

use crate::Origin;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuChoice {
    /// Those that the NPU cannot run, or only at an absurd cost.
    pub auto: bool,
    /// Modules' paths, or nodes' names.
    pub layers: Vec<String>,
    /// The length to which an output is padded if the data decides its own.
    pub max_rows: usize,
}

impl Default for CpuChoice {
    fn default() -> Self {
        Self { auto: false, layers: Vec::new(), max_rows: 100 }
    }
}

impl CpuChoice {
    pub fn is_empty(&self) -> bool {
        !self.auto && self.layers.is_empty()
    }

    pub fn names(&self, origin: &Origin) -> bool {
        self.layers.iter().any(|name| origin.is_named(name))
    }
}
