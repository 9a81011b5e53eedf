//! `OUT.io.json`: how to call a lowered model.

mod cycles;
mod describe;
mod port;
mod recipe;
mod wiring;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

pub(crate) use cycles::{LayerCycles, Source};
pub(crate) use describe::{entering_ports, leaving_ports, probes};
use itertools::Itertools;
pub use port::{Padding, Port, State};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
pub use wiring::CpuLayer;
pub(crate) use wiring::{Part, StoredBody, Wiring};

use crate::error::{Error, Result};
use crate::files;

const FORMAT: u32 = 1;
/// For a model with CPU parts, which the first release would take for its first part alone.
const FORMAT_WITH_PARTS: u32 = 2;

/// How to call a lowered model. It is stored beside the model, as `OUT.io.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Interface {
    format: u32,
    /// The target that the model was lowered for.
    pub target: String,
    /// Of the TOSA flatbuffer that this describes; set when the two are stored.
    pub(crate) sha256: String,
    /// In PyTorch's order; `None` for an input that nothing reads, which the file leaves out.
    pub inputs: Vec<Option<Port>>,
    /// Those inputs as PyTorch has them, for a `.pte`, which keeps their places.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) unread: Vec<Port>,
    /// In PyTorch's order.
    pub outputs: Vec<Port>,
    /// What each call hands to the next.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub state: Vec<State>,
    /// The layers that run on the CPU, in the model's order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cpu_layers: Vec<CpuLayer>,
    /// Present if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) wiring: Option<Wiring<StoredBody>>,
    /// What was decided for the user, such as the length at which a dynamic axis was fixed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The version of each of Arm's tools that the file went through.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<String, String>,
    /// Vela's name for the system that the file was compiled for, if it went through Vela.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system_config: Option<String>,
    /// Vela's name for where weights and activations are kept. The firmware must set the NPU up for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_mode: Option<String>,
    /// For an NPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cycles: Option<LayerCycles>,
    /// A `Recipe`, kept as it was read, so that one which a later release wrote does not make the file unusable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    options: Option<serde_json::Value>,
    /// What was done to the core graph before the probes were placed.
    #[serde(default, skip_serializing_if = "quant::Restructuring::is_empty")]
    pub(crate) restructuring: quant::Restructuring,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) probes: Vec<Probe>,
}

/// What every format has.
#[derive(Deserialize)]
struct Header {
    format: u32,
}

/// The TOSA tensor that holds a quantized value of the core graph, for `compare`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Probe {
    #[serde(flatten)]
    pub(crate) value: ProbedValue,
    /// Which of the NPU parts has the tensor.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) part: usize,
    pub(crate) tensor: String,
    pub(crate) scale: f64,
    zero_point: i32,
    /// What a wide value adds to all of its elements.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    offset: Option<f64>,
    /// Where channels were equalised, or have scales of their own: what each was multiplied by.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    gains: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum ProbedValue {
    /// The shape shows whether the value still lies as it did.
    Keyed { key: String, shape: Vec<usize> },
    /// As the first release wrote it: the value's place after the passes, and its exported node.
    Numbered { value: usize, node: String },
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

impl Probe {
    pub(crate) fn real(&self, code: f64) -> f64 {
        (code - f64::from(self.zero_point)) * self.scale
    }

    pub(crate) fn offset(&self) -> f64 {
        self.offset.unwrap_or(0.0)
    }

    /// The gain of the element at a row-major place.
    pub(crate) fn gain(&self, at: usize) -> f64 {
        at.checked_rem(self.gains.len()).map_or(1.0, |channel| self.gains[channel].into())
    }
}

impl Interface {
    /// Where the interface of the model at `path` is stored. A pipe or a device has none.
    pub(crate) fn path_beside(path: &Path) -> Option<PathBuf> {
        (!files::is_stream(path)).then(|| path.with_extension("io.json"))
    }

    /// Of a file that says no more than this.
    pub(crate) fn of_ports(inputs: Vec<Option<Port>>, outputs: Vec<Port>) -> Self {
        let tidied = |index, port: Port| Port { position: port.position.filter(|&at| at != index), ..port };
        Self {
            format: FORMAT,
            inputs: inputs.into_iter().enumerate().map(|(index, port)| Some(tidied(index, port?))).collect(),
            outputs: outputs.into_iter().enumerate().map(|(index, port)| tidied(index, port)).collect(),
            ..Self::default()
        }
    }

    /// The same ports, taking and giving what the file holds.
    pub(crate) fn raw(self) -> Self {
        let inputs = self.inputs.iter().map(|port| port.as_ref().map(Port::raw)).collect();
        Self { inputs, outputs: self.outputs.iter().map(Port::raw).collect(), ..self }
    }

    /// Whether the file at `path` describes a model with CPU parts. This is much quicker than reading it.
    pub(crate) fn has_parts(path: &Path) -> bool {
        let text = std::fs::read_to_string(path).unwrap_or_default();
        matches!(
            serde_json::from_str(text.trim_start_matches('\u{feff}')),
            Ok(Header { format: FORMAT_WITH_PARTS })
        )
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(|cause| Error::reading(path, cause))?;
        let text = text.trim_start_matches('\u{feff}');
        let unusable = |cause: &dyn fmt::Display| Self::unusable(path, cause);
        let Header { format } = serde_json::from_str(text).map_err(|cause| unusable(&cause))?;
        if !(FORMAT..=FORMAT_WITH_PARTS).contains(&format) {
            let cause =
                format!("it has format {format}, and this tosaic reads up to format {FORMAT_WITH_PARTS}");
            return Err(Error::reading(path, cause).help("upgrade tosaic"));
        }
        let interface: Self = serde_json::from_str(text).map_err(|cause| unusable(&cause))?;
        match interface.wiring.as_ref().is_none_or(Wiring::is_ordered) {
            true => Ok(interface),
            false => Err(unusable(&"a part reads what none has made")),
        }
    }

    pub(crate) fn unusable(path: &Path, cause: impl fmt::Display) -> Error {
        Error::reading(path, cause).help("lower the model again, or pass --raw to do without this file")
    }

    /// Fails unless this, which was read from `path`, describes a file with these inputs and outputs. `source` is the
    /// hash of what the file was made from, if that is known.
    pub(crate) fn describes(
        &self,
        path: &Path,
        stored: &[Vec<Port>; 2],
        source: Option<String>,
    ) -> Result<()> {
        if source.is_some_and(|hash| hash != self.sha256) {
            return Err(Self::unusable(
                path,
                "it is stale: it describes another model than the one beside it",
            ));
        }
        self.check(stored).map_err(|cause| Self::unusable(path, cause))
    }

    /// The inputs that the file has, each with its place there; state aside.
    pub(crate) fn placed_inputs(&self) -> impl Iterator<Item = (usize, &Port)> {
        self.inputs.iter().enumerate().filter_map(|(index, port)| Some(port.as_ref()?.placed(index)))
    }

    /// The outputs, each with its place in the file; state aside.
    pub(crate) fn placed_outputs(&self) -> impl Iterator<Item = (usize, &Port)> {
        self.outputs.iter().enumerate().map(|(index, port)| port.placed(index))
    }

    /// The hash covers the graph alone, so an edited description could still disagree with the file's ports.
    pub(crate) fn check(&self, [stored_inputs, stored_outputs]: &[Vec<Port>; 2]) -> Result<(), String> {
        let inputs = self.placed_inputs().chain(self.state.iter().map(|state| (state.input, &state.port)));
        let outputs = self.placed_outputs().chain(self.state.iter().map(|state| (state.output, &state.port)));
        let (inputs, outputs) = (inputs.collect_vec(), outputs.collect_vec());
        if !inputs.iter().map(|&(place, _)| place).sorted().eq(0..stored_inputs.len()) {
            return Err("its inputs are not those of the model".into());
        }
        if !outputs.iter().map(|&(place, _)| place).all_unique() {
            return Err("two of its outputs have one place in the model".into());
        }
        for (ports, stored) in [(inputs, stored_inputs), (outputs, stored_outputs)] {
            let suits =
                |place: usize, port: &Port| stored.get(place).is_some_and(|stored| port.suits(stored));
            if let Some((_, port)) = ports.into_iter().find(|&(place, port)| !suits(place, port)) {
                return Err(format!("its port `{}` does not suit the model", port.name));
            }
        }
        let is_misplaced = |port: &&Port| {
            port.padded.is_some_and(|Padding { axis, count }| {
                axis >= port.shape.len() || count >= self.outputs.len()
            })
        };
        if let Some(port) = self.outputs.iter().find(is_misplaced) {
            return Err(format!("the padding of its output `{}` does not suit it", port.name));
        }
        match self.state.iter().find(|state| !state.has_initial_elements()) {
            Some(state) => {
                Err(format!("the initial elements of its state `{}` do not suit it", state.port.name))
            }
            None => Ok(()),
        }
    }
}

/// One line for each port.
impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inputs.iter().flatten().try_for_each(|port| writeln!(f, "input {port}"))?;
        self.outputs.iter().try_for_each(|port| writeln!(f, "output {port}"))?;
        self.state.iter().try_for_each(|state| writeln!(f, "state {}", state.port))?;
        for (reason, layers) in
            &self.cpu_layers.iter().sorted_by_key(|layer| &layer.reason).chunk_by(|layer| &layer.reason)
        {
            const MOST_NAMED: usize = 8;
            let names = layers.map(|layer| format!("`{}` ({})", layer.layer, layer.operator)).collect_vec();
            let more = names
                .len()
                .checked_sub(MOST_NAMED + 1)
                .map_or(String::new(), |more| format!(" and {} more", more + 1));
            writeln!(f, "on the CPU, as {reason}: {}{more}", names.iter().take(MOST_NAMED).format(", "))?;
        }
        Ok(())
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
