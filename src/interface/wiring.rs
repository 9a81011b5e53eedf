//! A program as parts that run in turn, each on the NPU or on the CPU.

use itertools::{Itertools, izip};
use serde::{Deserialize, Serialize};

use super::port::Port;

/// Tensors go between the parts on numbered wires: first the program's inputs, then each part's outputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wiring<Body> {
    /// In the file's order, state included.
    pub(crate) inputs: Vec<Port>,
    pub(crate) parts: Vec<Part<Body>>,
    /// The wire of each output, likewise.
    pub(crate) results: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Part<Body> {
    pub(crate) reads: Vec<usize>,
    pub(crate) outputs: Vec<Port>,
    pub(crate) body: Body,
}

/// A part's body in an `.io.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum StoredBody {
    /// It is the next one in the model's files.
    Npu,
    /// The core IR, as text.
    Cpu(String),
}

/// A layer that runs on the CPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CpuLayer {
    /// The module path, or else the node's name.
    pub layer: String,
    /// The operator, such as `torchvision.nms`.
    pub operator: String,
    /// Why it is not on the NPU.
    pub reason: String,
}

impl<Body> Wiring<Body> {
    /// A program of one part.
    pub(crate) fn whole(body: Body, [inputs, outputs]: [Vec<Port>; 2]) -> Self {
        let results = (inputs.len()..).take(outputs.len()).collect();
        Self { parts: vec![Part { reads: (0..inputs.len()).collect(), outputs, body }], inputs, results }
    }

    pub(crate) fn wires(&self) -> Vec<&Port> {
        self.inputs.iter().chain(self.parts.iter().flat_map(|part| &part.outputs)).collect()
    }

    pub(crate) fn ports(&self) -> [Vec<Port>; 2] {
        [self.inputs.clone(), self.on_wires(&self.results)]
    }

    pub(crate) fn ports_of(&self, part: &Part<Body>) -> [Vec<Port>; 2] {
        [self.on_wires(&part.reads), part.outputs.clone()]
    }

    fn on_wires(&self, numbers: &[usize]) -> Vec<Port> {
        let wires = self.wires();
        numbers.iter().map(|&wire| wires[wire].clone()).collect()
    }

    pub(crate) fn try_map<'w, Other, E>(
        &'w self,
        mut convert: impl FnMut(&'w Part<Body>) -> Result<Other, E>,
    ) -> Result<Wiring<Other>, E> {
        let part = |part: &'w Part<Body>| {
            Ok(Part { body: convert(part)?, reads: part.reads.clone(), outputs: part.outputs.clone() })
        };
        Ok(Wiring {
            inputs: self.inputs.clone(),
            parts: self.parts.iter().map(part).try_collect()?,
            results: self.results.clone(),
        })
    }

    pub(crate) fn map<'w, Other>(
        &'w self,
        mut convert: impl FnMut(&'w Part<Body>) -> Other,
    ) -> Wiring<Other> {
        let Ok(mapped) = self.try_map(|part| Ok::<_, std::convert::Infallible>(convert(part)));
        mapped
    }

    /// Whether each wire is made before it is read.
    pub(super) fn is_ordered(&self) -> bool {
        let mut made = self.inputs.len();
        let in_order = self.parts.iter().all(|part| {
            let ready = made;
            made += part.outputs.len();
            part.reads.iter().all(|&wire| wire < ready)
        });
        in_order && self.results.iter().all(|&wire| wire < made)
    }

    /// Whether a body that describes its own ports as `stored` can be this part's.
    pub(crate) fn suits(&self, part: &Part<Body>, stored: &[Vec<Port>; 2]) -> bool {
        izip!(self.ports_of(part), stored).all(|(ports, stored)| {
            ports.len() == stored.len() && izip!(ports, stored).all(|(port, stored)| port.suits(stored))
        })
    }
}
