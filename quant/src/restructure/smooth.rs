//! Smoothing: gains that share each channel's loudness between the two sides of a product, such as a value and the
//! weights that read it, or queries and keys. It is the method of SmoothQuant, wherever it costs no operator.

use std::collections::{BTreeMap, HashMap};

use graph::{Function, Graph, Op, Reduction, Tensor, ValueId};
use itertools::{Itertools, izip};

use super::channels::{Channels, numbers};
use super::layer::{Gain, Layer, apply_gains, column_sizes, undo_gains};
use crate::observe::watch;
use crate::{Error, Samples};

/// A channel that was quiet in calibration may be louder later.
const MOST_GAIN: f32 = 16.0;

/// For each layer that is to have gains, one for each output channel.
pub(super) fn choose(graph: &Graph, samples: &dyn Samples) -> Result<Vec<(ValueId, Vec<Gain>)>, Error> {
    let mut channels = Channels::of(graph);
    let (ends, layers) = (std::mem::take(&mut channels.ends), Layer::all(graph));
    let places = ends.iter().enumerate().map(|(place, &(id, _))| (id, place)).into_group_map();
    let seen = watch(graph, samples, |peaks: &mut BTreeMap<usize, Tensor>, id, value| {
        places
            .get(&id)
            .into_iter()
            .flatten()
            .for_each(|&place| _ = peaks.insert(place, peaks_like(value, &ends[place].1)));
    })?;

    // For each class, the most that any of its channels has of the loudest channel beside it.
    let mut loudness = HashMap::<usize, f32>::new();
    let mut note = |channels: &mut Channels, labels: &mut dyn Iterator<Item = usize>, sizes: &[f32]| {
        let top = sizes.iter().fold(f32::MIN_POSITIVE, |top, size| size.max(top));
        for ([class, _], size) in
            izip!(labels, sizes).filter_map(|(label, size)| Some((channels.classes(label)?, size)))
        {
            let most = loudness.entry(class).or_insert(MOST_GAIN.powi(-2));
            *most = most.max(size / top);
        }
    };
    for (place, (_, labels)) in ends.iter().enumerate() {
        let mut peaks = vec![0.0; labels.ty().size()];
        for (_, of_sample) in &seen {
            izip!(&mut peaks, of_sample[&place].values())
                .for_each(|(peak, other)| *peak = (other as f32).max(*peak));
        }
        note(&mut channels, &mut numbers(labels), &peaks);
    }
    for (layer, labels) in
        channels.readers.clone().into_iter().filter_map(|(id, labels)| Some((layers[id]?, labels)))
    {
        let sizes = column_sizes(layer.some_rows(), layer.inputs());
        note(&mut channels, &mut labels.into_iter().map(|label| label ^ 1), &sizes);
    }

    let writers = std::mem::take(&mut channels.writers);
    let mut gain = |label: usize| {
        let [own, opposite] = channels.classes(label)?.map(|class| loudness.get(&class));
        Some(Gain::near((opposite? / own?).sqrt(), MOST_GAIN))
    };
    let all = writers
        .into_iter()
        .map(|(id, labels)| (id, labels.into_iter().map(|it| gain(it).unwrap_or_default()).collect_vec()));
    Ok(all.filter(|(_, gains)| gains.iter().any(|&gain| gain != Gain::default())).collect())
}

/// The largest magnitude among the elements that each label stands for.
fn peaks_like(value: &Tensor, labels: &Tensor) -> Tensor {
    let axes = labels.shape().iter().positions(|&length| length == 1).collect();
    let magnitudes = Op::Map(Function::Abs).evaluate(&[value]);
    magnitudes
        .and_then(|it| Op::Reduce { reduction: Reduction::Max, axes }.evaluate(&[&it]))
        .expect("the value is a float")
}

/// `None` unless `gains` are for layers that can have them.
pub(super) fn apply(mut graph: Graph, gains: &[(ValueId, Vec<Gain>)]) -> Option<Graph> {
    if gains.is_empty() {
        return Some(graph);
    }
    let (mut channels, mut of_classes) = (Channels::of(&graph), HashMap::new());
    let (writers, readers) = (std::mem::take(&mut channels.writers), std::mem::take(&mut channels.readers));
    for (id, gains) in gains {
        let (_, labels) =
            writers.iter().find(|(writer, labels)| writer == id && labels.len() == gains.len())?;
        for ([own, opposite], &gain) in
            izip!(labels, gains).filter_map(|(&label, gain)| Some((channels.classes(label)?, gain)))
        {
            of_classes.extend([(own, gain), (opposite, gain.inverse())]);
        }
    }
    for (layers, change) in
        [(writers, apply_gains as fn(&mut Graph, ValueId, &[Gain])), (readers, undo_gains)]
    {
        for (id, labels) in layers {
            let gain = |label| {
                channels.classes(label).and_then(|[own, _]| of_classes.get(&own).copied()).unwrap_or_default()
            };
            let gains = labels.into_iter().map(gain).collect_vec();
            if gains.iter().any(|&gain| gain != Gain::default()) {
                change(&mut graph, id, &gains);
            }
        }
    }
    Some(graph)
}
