//! What was done to a graph, in a form that can be stored.

use std::collections::HashMap;

use graph::{Graph, ValueId};
use serde::{Deserialize, Serialize};

use super::insert::{self, Insertion};
use super::layer::Gain;
use super::{centre, rotate, smooth};
use crate::{Error, Remedy};

/// It names values by their keys, so that a saved plan and `compare` can apply it again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Restructuring {
    /// For a layer that makes keys or values, the means that its output channels lose.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) centred: Vec<Named<Vec<f32>>>,
    /// For a convolution, the gain of each output channel.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) smoothed: Vec<Named<Vec<Gain>>>,
    /// The first norm of each stream.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) rotated: Vec<String>,
    /// For a value, what its linear layers read it through.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) inserted: Vec<Named<Insertion>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Named<T> {
    name: String,
    with: T,
}

impl<T: Clone> Named<T> {
    fn parts(&self) -> (&String, T) {
        (&self.name, self.with.clone())
    }
}

impl Restructuring {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn apply(&self, mut graph: Graph) -> Result<Graph, Error> {
        if self.is_empty() {
            return Ok(graph);
        }
        let applied = || {
            let means = found(&graph, self.centred.iter().map(Named::parts))?;
            graph = centre::apply(graph, &means)?;
            let gains = found(&graph, self.smoothed.iter().map(Named::parts))?;
            graph = smooth::apply(graph, &gains)?;
            let norms = found(&graph, self.rotated.iter().map(|name| (name, ())))?;
            graph = rotate::apply(graph, &norms.into_iter().map(|(id, ())| id).collect::<Vec<_>>())?;
            let insertions = found(&graph, self.inserted.iter().map(Named::parts))?;
            insert::apply(graph, &insertions)
        };
        applied().ok_or_else(|| Error::Invalid {
            problem: "the stored restructuring does not fit this model".to_owned(),
            remedy: Some(Remedy::CalibrateAgain),
        })
    }

    /// What was done, in a few words for each kind.
    pub fn summary(&self) -> Vec<String> {
        let blocks = self.inserted.iter().filter(|it| it.with == Insertion::Hadamard).count();
        let counts = [
            (self.centred.len(), "centred layer"),
            (self.smoothed.len(), "smoothed layer"),
            (self.rotated.len(), "rotated residual stream"),
            (self.inserted.len() - blocks, "added scaling layer"),
            (blocks, "added Hadamard layer"),
        ];
        let words = |(count, what)| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
        counts.into_iter().filter(|&(count, _)| count > 0).map(words).collect()
    }
}

fn found<'n, T>(graph: &Graph, named: impl Iterator<Item = (&'n String, T)>) -> Option<Vec<(ValueId, T)>> {
    let ids: HashMap<_, _> = graph.keys().iter().map(|(id, key)| (key.clone(), id)).collect();
    named.map(|(name, with)| Some((*ids.get(name.as_str())?, with))).collect()
}

pub(super) fn named<T: Clone>(graph: &Graph, found: &[(ValueId, T)]) -> Vec<Named<T>> {
    let keys = graph.keys();
    found.iter().map(|(id, with)| Named { name: keys[*id].to_string(), with: with.clone() }).collect()
}
