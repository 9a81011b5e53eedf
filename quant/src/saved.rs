//! A plan as a TOML file, which can be edited and used again without the data.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use graph::{Diagnostic, Graph, ValueId, ValueMap};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::equalize::{self, Gains};
use crate::groups::Groups;
use crate::pins::{constant, grid_of};
use crate::precision::allows_int16;
use crate::settings::{Choice, suggestion};
use crate::weights::{is_annotated, least_scale};
use crate::{Abilities, Plan, Precision, Quantization, Quantized, Repr, Weights};

const FORMAT: u32 = 1;

/// A plan that names values as the exported graph does. It leaves out what the model's own annotations say.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavedPlan {
    format: u32,
    #[serde(default, rename = "value")]
    values: Vec<SavedValue>,
    #[serde(default)]
    gains: Vec<SavedGains>,
    #[serde(default)]
    weights: Vec<SavedWeights>,
}

/// One for each group, named after any of its values.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedValue {
    name: String,
    /// Only for the reader.
    layer: Option<String>,
    #[serde(rename = "type")]
    precision: Precision,
    scale: Option<f64>,
    zero_point: Option<i32>,
}

/// One for each bundle, named after any of its values.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedGains {
    name: String,
    channels: Vec<f32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedWeights {
    name: String,
    /// Of the float weight and bias that these were rounded from.
    checksum: u32,
    scales: Vec<f64>,
    bias: Vec<f64>,
    /// In Base64.
    codes: String,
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
            Header { format: FORMAT } => toml::from_str(text).map_err(explain),
            Header { format } => {
                Err(format!("the plan has format {format}, and this tosaic reads format {FORMAT}"))
            }
        }
    }
}

impl fmt::Display for SavedPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&toml::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// A float value's name: its exported node's if it is that node's last, else with its operator and a count.
fn names(graph: &Graph, groups: &Groups) -> ValueMap<Option<String>> {
    let mut names = graph.table(None);
    let mut seen = BTreeMap::<_, usize>::new();
    for (id, node) in graph.nodes().rev().filter(|&(id, _)| groups.roles[id].is_computed_float()) {
        let exported = &*node.origin.node;
        let operator = if seen.contains_key(&(exported, "")) { node.op.name() } else { "" };
        let count = seen.entry((exported, operator)).or_default();
        *count += 1;
        names[id] = Some(if operator.is_empty() {
            exported.to_owned()
        } else {
            format!("{exported}#{operator}{count}")
        });
    }
    names
}

fn checksum(graph: &Graph, convolution: ValueId) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for tensor in graph[convolution].operands[1..].iter().filter_map(|&operand| constant(graph, operand)) {
        hasher.update(bytemuck::cast_slice(tensor.as_floats().unwrap_or_default()));
    }
    hasher.finalize()
}

impl Quantized {
    pub fn save(&self) -> SavedPlan {
        let Self { graph, plan, gains, .. } = self;
        let groups = Groups::new(graph);
        let names = names(graph, &groups);
        let name = |id: ValueId| names[id].clone().unwrap_or_default();
        let value = |leader: ValueId| {
            let first = groups.members[leader][0];
            let (precision, scale, zero_point) = match plan.values[leader] {
                Repr::Quantized(stored) => (stored.width.into(), Some(stored.scale), Some(stored.zero_point)),
                Repr::Float | Repr::Exact | Repr::Bool => (Precision::Float, None, None),
            };
            let layer = Some(graph[first].origin.layer.clone()).filter(|layer| !layer.is_empty());
            SavedValue { name: name(first), layer, precision, scale, zero_point }
        };
        let bundle = |bundle: Vec<ValueId>| {
            Some(SavedGains { name: name(bundle[0]), channels: gains.get(&bundle[0])?.clone() })
        };
        let weights = |(&id, Weights { codes, scales, bias }): (&ValueId, &Weights)| SavedWeights {
            name: name(id),
            checksum: checksum(graph, id),
            scales: scales.clone(),
            bias: bias.clone(),
            codes: BASE64_STANDARD.encode(bytemuck::cast_slice(codes)),
        };
        SavedPlan {
            format: FORMAT,
            values: groups.leaders().filter(|&id| grid_of(&graph[id].op).is_none()).map(value).collect(),
            gains: equalize::bundles(graph, &groups).into_iter().filter_map(bundle).collect(),
            weights: plan
                .weights
                .iter()
                .filter(|&(&id, _)| !is_annotated(graph, graph[id].operands[1]))
                .map(weights)
                .collect(),
        }
    }
}

/// A saved plan, matched with a graph. Each error is a whole message.
pub(crate) struct Replay<'a> {
    saved: &'a SavedPlan,
    ids: BTreeMap<String, ValueId>,
}

impl<'a> Replay<'a> {
    pub(crate) fn new(saved: &'a SavedPlan, graph: &Graph, groups: &Groups) -> Self {
        Self {
            saved,
            ids: names(graph, groups).iter().filter_map(|(id, name)| Some((name.clone()?, id))).collect(),
        }
    }

    fn find(&self, name: &str) -> Result<ValueId, String> {
        self.ids.get(name).copied().ok_or_else(|| {
            let help = suggestion(name, self.ids.keys().map(String::as_str));
            format!("the plan names `{name}`, which this model does not have{help}")
        })
    }

    pub(crate) fn choices(
        &self,
        graph: &Graph,
        groups: &Groups,
        abilities: Abilities,
    ) -> Result<ValueMap<Choice>, String> {
        let mut choices = graph.table(Choice::default());
        for &SavedValue { ref name, precision, scale, zero_point, .. } in &self.saved.values {
            let refuse = |problem: &str| Err(format!("in the plan, `{name}` {problem}"));
            let leader = groups.leader[self.find(name)?];
            if let Some(help) = abilities.lack(precision)
                && !(precision == Precision::Int16 && allows_int16(graph, groups, abilities, leader))
            {
                return refuse(&format!("is {precision}, which the target lacks\n  help: {help}"));
            }
            let quantization = match (precision.width(), scale, zero_point.unwrap_or(0)) {
                (None, ..) => None,
                (Some(width), Some(scale), zero_point) => Some(Quantization::new(width, scale, zero_point)),
                (Some(_), None, _) => return refuse("has no `scale`"),
            };
            if let Some(Err(problem)) = quantization.map(Quantization::validate) {
                return refuse(problem);
            }
            let choice = Choice { precision: Some(precision), quantization, ..Choice::default() };
            if std::mem::replace(&mut choices[leader], choice).precision.is_some() {
                return refuse("is given twice, or shares its quantization with a value that is given too");
            }
        }
        for (state, before, after) in graph.state_values() {
            let [before, after] = [before, after].map(|id| choices[groups.leader[id]].quantization);
            if before.zip(after).is_some_and(|(before, after)| before != after) {
                return Err(format!(
                    "in the plan, the state `{}` is read with one quantization and written with another",
                    state.name
                ));
            }
        }
        Ok(choices)
    }

    pub(crate) fn gains(&self, graph: &Graph, groups: &Groups) -> Result<Gains, String> {
        let bundles = equalize::bundles(graph, groups);
        let bundle_of: BTreeMap<_, _> =
            bundles.iter().flat_map(|bundle| bundle.iter().map(move |&id| (id, bundle))).collect();
        let mut gains = Gains::new();
        for SavedGains { name, channels } in &self.saved.gains {
            let id = self.find(name)?;
            let fits = graph[id].ty.shape.last() == Some(&channels.len())
                && channels.iter().all(|&gain| gain.is_normal() && gain > 0.0);
            let bundle = bundle_of.get(&id).filter(|_| fits).ok_or_else(|| {
                format!("in the plan, the gains of `{name}` do not fit this model\n  help: calibrate again")
            })?;
            gains.extend(bundle.iter().map(|&id| (id, channels.clone())));
        }
        Ok(gains)
    }

    /// Puts the saved weights in the place of freshly rounded ones, and warns where that cannot be.
    pub(crate) fn restore_weights(&self, graph: &Graph, plan: &mut Plan) -> Result<Vec<Diagnostic>, String> {
        let mut warnings = Vec::new();
        for SavedWeights { name, checksum: saved_checksum, scales, bias, codes } in &self.saved.weights {
            let id = self.find(name)?;
            let Some(fresh) = plan.weights.get_mut(&id) else { continue };
            let codes = BASE64_STANDARD
                .decode(codes)
                .map_err(|error| format!("in the plan, the codes of `{name}` are damaged: {error}"))?;
            let sized = codes.len() == fresh.codes.len()
                && [scales, bias, &fresh.bias].iter().map(|list| list.len()).all_equal();
            let usable = |(&scale, &bias): (&f64, &f64)| {
                // The correction of a bias is small, but may take it a little past the limit.
                scale.is_finite()
                    && bias.is_finite()
                    && 1.5 * scale >= least_scale(graph, &plan.values, id, bias)
            };
            let problem = if !sized || *saved_checksum != checksum(graph, id) {
                "has other weights than when the plan was saved"
            } else if !scales.iter().zip(bias).all(usable) {
                "has weights in the plan that do not suit the scales around it"
            } else {
                *fresh = Weights {
                    codes: bytemuck::cast_slice(&codes).to_vec(),
                    scales: scales.clone(),
                    bias: bias.clone(),
                };
                continue;
            };
            let problem = format!("{problem}, so they were rounded afresh, to 8 bits and without data");
            warnings.push(
                Diagnostic::new(&graph[id].origin, problem).help("calibrate again, and save a new plan"),
            );
        }
        Ok(warnings)
    }
}
