//! Choosing a restructuring. A rotation helps one model and harms another, so both ways are built and measured.

use std::collections::BTreeMap;

use graph::{Builder, Graph, ValueId, ValueMap};

use super::insert::{self, Insertion};
use super::layer::Layer;
use super::record::{Restructuring, named};
use super::site::{Effect, Site};
use super::{centre, rotate, smooth};
use crate::analysis::has_norms_or_attention;
use crate::balance::{Cycles, burden, cycles_per_noise};
use crate::figures::noise;
use crate::harm::Harm;
use crate::observe::{Subset, float_outputs, watch};
use crate::weights::Offer;
use crate::{Error, Figures, Samples, Target, Width};

/// A model with less noise than this, 40 dB, gets nothing that might cost cycles.
const AMPLE_NOISE: f64 = 1e-4;
/// A lesser fall in the burden may be the chance of the probes.
const LEAST_RELIEF: f64 = 0.02;
/// What float arithmetic in another order may change, 60 dB.
const FLOAT_NOISE: f64 = 1e-6;

/// What quantizing a graph would give.
pub(crate) struct Appraisal {
    pub figures: Figures,
    /// For each value, the harm of its group in the narrowest and the widest form that it may have.
    pub harms: ValueMap<Harm>,
    /// Whether the values begin as int16.
    pub is_wide: bool,
}

/// Whether a graph is like a transformer, and did not arrive with scales that must stay.
pub(crate) fn is_worth_trying(graph: &Graph) -> bool {
    graph.revision.is_current()
        && has_norms_or_attention(graph)
        && graph.nodes().all(|(_, node)| node.op.grid().is_none())
        && !insert::sites(graph).is_empty()
}

/// The restructured graph, and what was done to it.
pub(crate) fn choose(
    mut graph: Graph,
    samples: &dyn Samples,
    target: &dyn Target,
    appraise: impl Fn(&Graph) -> Result<Appraisal, Error>,
) -> Result<(Graph, Restructuring), Error> {
    let (first, mut done) = (&Subset::new(samples, 0..1), Restructuring::default());
    let expected = float_outputs(&graph, first)?;
    // All later checks take the changed graph for the truth, so it must first agree with the model.
    let checked = |changed: Option<Graph>| -> Result<_, Error> {
        let Some(changed) = changed else { return Ok(None) };
        Ok((noise(&float_outputs(&changed, first)?, &expected) < FLOAT_NOISE).then_some(changed))
    };

    let means = centre::choose(&graph, samples)?;
    if !means.is_empty()
        && let Some(centred) = checked(centre::apply(graph.clone(), &means))?
    {
        (done.centred, graph) = (named(&graph, &means), centred);
    }
    let gains = smooth::choose(&graph, samples)?;
    if !gains.is_empty()
        && let Some(smoothed) = checked(smooth::apply(graph.clone(), &gains))?
    {
        (done.smoothed, graph) = (named(&graph, &gains), smoothed);
    }
    let mut appraisal = appraise(&graph)?;
    if appraisal.figures.noise < AMPLE_NOISE {
        return Ok((graph, done));
    }
    let norms = rotate::candidates(&graph);
    if !norms.is_empty()
        && let Some(rotated) = checked(rotate::apply(graph.clone(), &norms))?
    {
        let other = appraise(&rotated)?;
        if burden(other.figures) < burden(appraisal.figures) - LEAST_RELIEF {
            let keys = graph.keys();
            (done.rotated, graph, appraisal) =
                (norms.iter().map(|&id| keys[id].to_string()).collect(), rotated, other);
        }
    }
    let insertions = insertions(&graph, samples, target, &appraisal)?;
    if !insertions.is_empty()
        && let Some(longer) = checked(insert::apply(graph.clone(), &insertions))?
    {
        (done.inserted, graph) = (named(&graph, &insertions), longer);
    }
    Ok((graph, done))
}

/// For each site, the insertion that is best worth its cycles, if any is.
fn insertions(
    graph: &Graph,
    samples: &dyn Samples,
    target: &dyn Target,
    Appraisal { figures, harms, is_wide }: &Appraisal,
) -> Result<Vec<(ValueId, Insertion)>, Error> {
    let (sites, cycles, price) =
        (insert::sites(graph), Cycles::new(graph, target), cycles_per_noise(*figures));
    let mut seen = watch(graph, samples, |seen: &mut BTreeMap<_, _>, id, value| {
        seen.extend(sites.contains_key(&id).then(|| (id, Site::of(value))));
    })?;
    let mut best = |(&id, readers): (&ValueId, &Vec<Layer<'_>>)| {
        let site = Site::foreseen(seen.iter_mut().filter_map(|(_, seen)| seen.remove(&id)).collect())?;
        let (Harm { int8, int16, .. }, weights) =
            (harms[id], readers.iter().map(|it| harms[it.id].weights).sum::<f64>());
        let reading =
            |width| readers.iter().map(|it| layer_cycles(&cycles, it.id, [width, Width::Int8])).sum::<f64>();
        let widening = if *is_wide { 0.0 } else { reading(Width::Int16) - reading(Width::Int8) };
        let cost = |effect: Effect| {
            price * weights * effect.weights
                + (price * int8 * effect.value).min(price * int16 * effect.value + widening)
        };
        let with = |(insertion, effect): (Insertion, Effect)| {
            (cost(effect) + price * int16 + own_cycles(graph, id, &insertion, target), insertion)
        };
        let without = cost(Effect { value: 1.0, weights: 1.0 });
        let options = site.options(readers).into_iter().map(with).filter(|&(cost, _)| cost < without);
        Some((id, options.min_by(|a, b| a.0.total_cmp(&b.0))?.1))
    };
    Ok(sites.iter().filter_map(&mut best).collect())
}

fn layer_cycles(cycles: &Cycles<'_>, id: ValueId, [input, result]: [Width; 2]) -> f64 {
    cycles.of(id, vec![input; 3], result, Some(Offer::typical(8)))
}

/// Of an inserted layer that reads int16 and gives int8.
fn own_cycles(graph: &Graph, site: ValueId, insertion: &Insertion, target: &dyn Target) -> f64 {
    let builder = Builder::new(graph.revision);
    insertion.build(builder.input("x", graph[site].ty.clone()));
    let alone = builder.graph();
    let layers = alone.nodes().filter(|(_, node)| node.op.is_linear_layer());
    layers.map(|(id, _)| layer_cycles(&Cycles::new(&alone, target), id, [Width::Int16, Width::Int8])).sum()
}
