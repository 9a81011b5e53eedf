//! Probes: a run in float, and the gradient of a random sum of the outputs, carried back through it.
//!
//! The mean square of such a sum's change is the energy of the outputs' change. So one backward pass says for every
//! value at once how much an error in it would cost, and the time is linear in the model's depth.

use graph::{Gradients, Graph, Interpreter, Op, OutputKind, Tensor, ValueId, ValueMap};
use itertools::izip;
use rayon::prelude::*;

use crate::observe::Statistics;
use crate::{Error, Samples};

/// A probe of a model with state follows an error through so many calls.
const CALLS: usize = 8;
/// Probes lie within this many calls of a stream's start.
const LONGEST_STREAM: usize = 1024;
/// The noise that counts as much as one nat of KL divergence. At 20 dB, a perplexity is then 5% worse.
const NOISE_PER_NAT: f32 = 0.2;

/// What one call computed, and the gradient of one of its values.
pub(super) struct Sight<'a> {
    pub values: &'a ValueMap<Tensor>,
    pub id: ValueId,
    pub gradient: &'a [f32],
}

/// What `see` sums up in each of `count` probes, with the number of calls in it.
pub(super) fn probe<T: Clone + Send + Sync>(
    graph: &Graph,
    statistics: &Statistics,
    (samples, count): (&dyn Samples, usize),
    empty: T,
    see: impl Fn(&mut T, Sight<'_>) + Sync,
) -> Result<Vec<(T, usize)>, Error> {
    let (is_stream, interpreter) = (!graph.states.is_empty(), Interpreter::frugal(graph));
    let (length, calls) = match is_stream {
        true => (samples.count().min(LONGEST_STREAM), samples.count().min(CALLS)),
        false => (samples.count(), 1),
    };
    let mut starts = Vec::new();
    let (runner, mut next) = (is_stream.then(|| Interpreter::new(graph)), 0);
    let mut state = interpreter.initial_state();
    for first in (0..count).map(|turn| (2 * turn + 1) * (length - calls + 1) / (2 * count)) {
        for (runner, index) in
            runner.iter().flat_map(|runner| (next..first).map(move |index| (runner, index)))
        {
            runner.call(&samples.get(index)?, &mut state, |_, _| {})?;
        }
        starts.push((first, state.clone()));
        next = first;
    }

    let run = |(turn, (first, mut state)): (usize, (usize, Vec<Tensor>))| {
        let mut tapes = Vec::new();
        for index in first..first + calls {
            let mut values = ValueMap::default();
            interpreter.call(&samples.get(index)?, &mut state, |_, value| _ = values.push(value.clone()))?;
            tapes.push(values);
        }
        let (mut random, mut sums) = (fastrand::Rng::with_seed(turn as u64), empty.clone());
        let mut later = Gradients::zeros(graph);
        for values in tapes.iter().rev() {
            let mut gradients = std::mem::replace(&mut later, Gradients::zeros(graph));
            seed(graph, statistics, values, &mut random, &mut gradients);
            gradients.pull_back(graph, values, |id, gradient| {
                let states = graph.states.iter().filter(|state| state.before == id);
                states.for_each(|state| later.add(state.after, gradient.to_vec()));
                see(&mut sums, Sight { values, id, gradient });
            });
        }
        Ok((sums, calls))
    };
    let probes: Vec<_> = starts.into_par_iter().enumerate().with_max_len(1).map(run).collect();
    probes.into_iter().collect()
}

/// Gives each judged value random signs, so scaled that its noise counts against its own signal.
fn seed(
    graph: &Graph,
    statistics: &Statistics,
    values: &ValueMap<Tensor>,
    random: &mut fastrand::Rng,
    gradients: &mut Gradients,
) {
    let mut signs = |id: ValueId| -> Vec<f32> {
        (0..graph[id].ty.size()).map(|_| if random.bool() { 1.0 } else { -1.0 }).collect()
    };
    for (id, energy) in statistics.energies.iter().filter(|&(_, &energy)| energy > 0.0) {
        gradients.add(id, signs(id).into_iter().map(|sign| sign / energy.sqrt() as f32).collect());
    }
    for (port, kind) in izip!(&graph.outputs, OutputKind::of_outputs(graph)) {
        if kind == (OutputKind::Logits { is_certain: true }) {
            gradients.add(port.value, through_softmax(&values[port.value], signs(port.value)));
        }
    }
}

/// Shapes random signs so that their covariance is the Fisher information of the softmax. A change of the logits then
/// counts by the KL divergence that it causes.
fn through_softmax(logits: &Tensor, mut signs: Vec<f32>) -> Vec<f32> {
    let axis = logits.shape().len() - 1;
    let softmax = Op::Softmax { axis, log: false, empty_row: graph::EmptyRow::Zeros };
    let shares = softmax.evaluate(&[logits]).expect("logits are floats");
    let classes = logits.shape()[axis];
    let weight = (NOISE_PER_NAT / 2.0 / (signs.len() / classes) as f32).sqrt();
    for (signs, shares) in
        izip!(signs.chunks_mut(classes), shares.as_floats().unwrap_or_default().chunks(classes))
    {
        izip!(&mut *signs, shares).for_each(|(sign, share)| *sign *= share.sqrt() * weight);
        let total: f32 = signs.iter().sum();
        izip!(signs, shares).for_each(|(sign, share)| *sign -= share * total);
    }
    signs
}
