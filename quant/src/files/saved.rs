//! A plan as a TOML file, which can be edited and used again without the data.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use graph::{Graph, Revision, ValueId};
use serde::{Deserialize, Serialize};

use crate::analysis::Groups;
use crate::transform::{Transforms, channel_groups};
use crate::weights::is_annotated;
use crate::{Plan, Precision, Repr, Restructuring, Weights};

const FORMAT: u32 = 2;
/// It differs only in how it names values.
pub(super) const FIRST_FORMAT: u32 = 1;

/// A plan that names values by their keys. It leaves out what the model's own annotations say.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavedPlan {
    pub(super) format: u32,
    /// Of the core graph that it names the values of. Format 1 has none.
    #[serde(default)]
    revision: u32,
    /// How the model was fitted to a board's SRAM. The quantizer only carries it.
    pub sram: Option<toml::Table>,
    #[serde(default, rename = "value")]
    pub(super) values: Vec<SavedValue>,
    #[serde(default, skip_serializing_if = "Restructuring::is_empty")]
    pub restructuring: Restructuring,
    #[serde(default)]
    pub(super) gains: Vec<SavedGains>,
    #[serde(default)]
    pub(super) weights: Vec<SavedWeights>,
}

/// One for each group, named after any of its values.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SavedValue {
    pub(super) name: String,
    /// Only for the reader.
    layer: Option<String>,
    #[serde(rename = "type")]
    pub(super) precision: Precision,
    pub(super) scale: Option<f64>,
    pub(super) zero_point: Option<i32>,
}

/// One for each channel group, named after any of its values.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SavedGains {
    pub(super) name: String,
    pub(super) channels: Vec<f32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SavedWeights {
    pub(super) name: String,
    /// Of the float weight and bias that these were rounded from.
    pub(super) checksum: u32,
    pub(super) scales: Vec<f64>,
    pub(super) bias: Vec<f64>,
    /// In Base64.
    pub(super) codes: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) fine_codes: String,
}

impl FromStr for SavedPlan {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        // The format comes first, since a later one may have other keys.
        let explain = |error: toml::de::Error| error.to_string().trim_end().to_owned();
        match toml::from_str(text).map_err(explain)? {
            Header { format: FIRST_FORMAT..=FORMAT } => toml::from_str(text).map_err(explain),
            Header { format } => {
                Err(format!("the plan has format {format}, and this tosaic reads up to format {FORMAT}"))
            }
        }
    }
}

impl fmt::Display for SavedPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&toml::to_string(self).map_err(|_| fmt::Error)?)
    }
}

pub(super) fn checksum(graph: &Graph, convolution: ValueId) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for tensor in graph[convolution].operands[1..].iter().filter_map(|&operand| graph.held_constant(operand))
    {
        hasher.update(bytemuck::cast_slice(tensor.as_floats().unwrap_or_default()));
    }
    hasher.finalize()
}

impl SavedPlan {
    pub fn revision(&self) -> Revision {
        Revision::numbered(self.revision)
    }

    pub(crate) fn new(graph: &Graph, plan: &Plan, Transforms { restructuring, gains }: &Transforms) -> Self {
        let groups = Groups::new(graph);
        let keys = graph.keys();
        let name = |id: ValueId| keys[id].to_string();
        let value = |leader: ValueId| {
            let first = groups.members[leader][0];
            let (precision, scale, zero_point) = match plan.values[leader] {
                Repr::Quantized(stored) => (stored.width.into(), Some(stored.scale), Some(stored.zero_point)),
                Repr::Wide => (Precision::Int32, None, None),
                Repr::Float | Repr::Exact | Repr::Bool => (Precision::Float, None, None),
            };
            let layer = Some(graph[first].origin.layer.clone()).filter(|layer| !layer.is_empty());
            SavedValue { name: name(first), layer, precision, scale, zero_point }
        };
        let group_gains = |tied: Vec<ValueId>| {
            Some(SavedGains { name: name(tied[0]), channels: gains.get(&tied[0])?.clone() })
        };
        let weights =
            |(&id, Weights { codes, fine_codes, scales, bias }): (&ValueId, &Weights)| SavedWeights {
                name: name(id),
                checksum: checksum(graph, id),
                scales: scales.clone(),
                bias: bias.clone(),
                codes: BASE64_STANDARD.encode(bytemuck::cast_slice(codes)),
                fine_codes: BASE64_STANDARD.encode(bytemuck::cast_slice(fine_codes)),
            };
        Self {
            format: FORMAT,
            revision: graph.revision.number(),
            sram: None,
            values: groups.leaders().filter(|&id| graph[id].op.grid().is_none()).map(value).collect(),
            restructuring: restructuring.clone(),
            gains: channel_groups(graph, &groups).into_iter().filter_map(group_gains).collect(),
            weights: plan
                .weights
                .iter()
                .filter(|&(&id, _)| !is_annotated(graph, graph[id].operands[1]))
                .map(weights)
                .collect(),
        }
    }
}
