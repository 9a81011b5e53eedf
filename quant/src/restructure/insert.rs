//! Cheap layers that even out a value's channels before linear layers read it. Those then undo the change.

use std::collections::BTreeMap;

use graph::{Graph, Tensor, Val, ValueId};
use itertools::{Itertools, izip};
use kernels::Rotation;
use serde::{Deserialize, Serialize};

use super::layer::{Gain, Layer, identity, linear, undo_gains};

/// A Hadamard layer mixes so many neighbouring channels. It then has a small part of its readers' multiplications.
pub(super) const BLOCK: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Insertion {
    /// Each channel less its mean, times its gain.
    Scaling { means: Vec<f32>, gains: Vec<Gain> },
    /// Its weights all have one magnitude, so that any number of bits holds them exactly.
    Hadamard,
}

impl Insertion {
    pub(super) fn build<'b>(&self, x: Val<'b>) -> Val<'b> {
        match self {
            Self::Scaling { means, gains } => {
                let factors = gains.iter().map(|gain| gain.factor()).collect_vec();
                let shifts = izip!(means, &factors).map(|(mean, factor)| -mean * factor).collect();
                linear(x, Tensor::floats(&[gains.len(), 1], factors), shifts)
            }
            Self::Hadamard => {
                let weight = identity(BLOCK).map_floats(|values| Rotation::new(BLOCK).apply(values, BLOCK));
                linear(x.reshape(&[x.size() / BLOCK, BLOCK]), weight, vec![0.0; BLOCK]).reshape(&x.shape())
            }
        }
    }

    pub(super) fn fits(&self, readers: &[Layer<'_>]) -> bool {
        readers.iter().all(|reader| match self {
            Self::Scaling { means, gains } => {
                [means.len(), gains.len()] == [reader.inputs(); 2]
                    && means.iter().all(|mean| mean.is_finite())
            }
            Self::Hadamard => reader.inputs().is_multiple_of(BLOCK) && reader.is_dense(),
        })
    }
}

/// Each value that linear layers read, with those layers.
pub(super) fn sites(graph: &Graph) -> BTreeMap<ValueId, Vec<Layer<'_>>> {
    let mut sites = BTreeMap::<_, Vec<_>>::new();
    for layer in Layer::all(graph).iter().filter_map(|(_, layer)| *layer) {
        if graph[layer.id].op.is_linear_layer() && !graph.holds_constant(layer.input) {
            sites.entry(layer.input).or_default().push(layer);
        }
    }
    sites
}

/// `None` unless each insertion fits its site.
pub(super) fn apply(mut graph: Graph, insertions: &[(ValueId, Insertion)]) -> Option<Graph> {
    if insertions.is_empty() {
        return Some(graph);
    }
    let (mut sites, mut changed) = (sites(&graph), BTreeMap::new());
    for (site, insertion) in insertions {
        for reader in sites.remove(site).filter(|readers| insertion.fits(readers))? {
            let bias = match insertion {
                Insertion::Scaling { means, .. } => reader.bias_for_centred(means),
                Insertion::Hadamard => reader.bias.clone(),
            };
            changed.insert(reader.id, (insertion, bias));
        }
    }
    for (&id, (insertion, _)) in &changed {
        match insertion {
            Insertion::Scaling { gains, .. } => undo_gains(&mut graph, id, gains),
            Insertion::Hadamard => {
                graph.change_constant(graph[id].operands[1], |it| Rotation::new(BLOCK).apply(it, 1))
            }
        }
    }
    let mut built = BTreeMap::new();
    Some(graph.rewrite(|builder, id, operands| {
        let ((insertion, bias), site) = (changed.get(&id)?, graph[id].operands[0]);
        let x = *built.entry(site).or_insert_with(|| insertion.build(operands[0]).id());
        Some(
            builder.add(graph[id].op.clone(), &[builder.val(x), operands[1], builder.constant(bias.clone())]),
        )
    }))
}
