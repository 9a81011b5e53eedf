//! What each rounding costs the outputs, to first order, as a ratio of noise to signal. Such harms add up.

mod probe;

use std::collections::BTreeMap;

use graph::{Graph, Op, Tensor, ValueId, ValueMap};
use itertools::izip;

use self::probe::{Sight, probe};
use crate::analysis::Role;
use crate::assign::assign;
use crate::problem::Problem;
use crate::{Error, Precision, Quantization, Repr, Samples, Weights};

/// The probes of a model take about so many multiply-accumulates forwards.
const QUICK_WORK: usize = 20_000_000;
const THOROUGH_WORK: usize = 10_000_000_000;
/// What an element costs beside its multiply-accumulates.
const ELEMENT_WORK: usize = 32;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Harm {
    /// Of a leader's rounding, in either width.
    pub int8: f64,
    pub int16: f64,
    /// Of the rounding of a convolution's weights.
    pub weights: f64,
}

impl Harm {
    pub(crate) fn at(self, precision: Precision) -> f64 {
        match precision {
            Precision::Int8 => self.int8,
            Precision::Int16 => self.int16,
            Precision::Int32 | Precision::Float => 0.0,
        }
    }
}

/// The multiply-accumulates of one call, with an allowance for all else.
pub(crate) fn work(graph: &Graph) -> usize {
    let of_node = |(_, node): (_, &graph::Node)| {
        let depth = match (&node.op, &node.operands[..]) {
            (Op::Convolution { .. }, &[_, weight, _]) => graph[weight].ty.shape[1..].iter().product(),
            (Op::MatMul, &[a, _]) => graph[a].ty.shape[graph[a].ty.rank() - 1],
            (_, []) => return 0,
            _ => 0,
        };
        node.ty.size().saturating_mul(depth + ELEMENT_WORK)
    };
    graph.nodes().map(of_node).fold(1, usize::saturating_add)
}

/// How many probes give a first impression. A small model needs many, since each meets few elements.
pub(crate) fn quick_probes(graph: &Graph) -> usize {
    (QUICK_WORK / work(graph)).clamp(2, 32)
}

pub(crate) fn thorough_probes(graph: &Graph) -> usize {
    (THOROUGH_WORK / work(graph)).clamp(4, 32)
}

/// The harm of each leader that is int8 or int16 in `precisions`, and of these `weights`.
pub(crate) fn measure(
    problem: Problem<'_>,
    precisions: &ValueMap<Precision>,
    weights: &BTreeMap<ValueId, Weights>,
    probes: (&dyn Samples, usize),
) -> Result<ValueMap<Harm>, Error> {
    let Problem { graph, groups, evidence, .. } = problem;
    let mut harms = graph.table(Harm::default());
    let Some(statistics) = evidence.calibration() else { return Ok(harms) };
    let all_in = |width: Precision| {
        assign(
            problem,
            &precisions.iter().map(|(_, &own)| if own.width().is_some() { width } else { own }).collect(),
        )
    };
    let (narrow, wide) = rayon::join(|| all_in(Precision::Int8), || all_in(Precision::Int16));
    let (narrow, wide) = (narrow?, wide?);
    let see = |sums: &mut ValueMap<Sums>, sight @ Sight { id, .. }: Sight<'_>| {
        if let (Role::Leader, Repr::Quantized(narrow), Repr::Quantized(wide)) =
            (groups.roles[id], narrow[id], wide[id])
        {
            sums[id].int8.add(&sight, narrow, wide);
            sums[id].int16.add(&sight, wide, wide);
        }
        sums[id].weights += weights.get(&id).map_or(0.0, |weights| weights_harm(graph, &sight, weights));
    };
    let (mut sums, mut calls) = (graph.table(Sums::default()), 0.0);
    for (of_probe, count) in probe(graph, statistics, probes, sums.clone(), see)? {
        of_probe.iter().for_each(|(id, more)| sums[id].merge(more));
        calls += count as f64;
    }
    for (id, Sums { int8, int16, weights }) in sums.iter() {
        harms[id] =
            Harm { int8: int8.worst() / calls, int16: int16.worst() / calls, weights: weights / calls };
    }
    Ok(harms)
}

#[derive(Clone, Copy, Default)]
struct Sums {
    int8: Coherence,
    int16: Coherence,
    weights: f64,
}

impl Sums {
    fn merge(&mut self, other: &Self) {
        for (own, other) in [(&mut self.int8, other.int8), (&mut self.int16, other.int16)] {
            izip!(&mut own.0, other.0).for_each(|(sum, term)| *sum += term);
        }
        self.weights += other.weights;
    }
}

/// The energy of a value's errors at the outputs, if they are independent, if they add up along each row, and if they
/// do along each channel. Small attention weights all round down, and a flat background rounds alike everywhere.
#[derive(Clone, Copy, Default)]
struct Coherence([f64; 3]);

impl Coherence {
    /// What lies beyond the `widest` quantization is a mask, or lost either way, and does not count.
    fn add(&mut self, sight: &Sight<'_>, stored: Quantization, widest: Quantization) {
        let value = &sight.values[sight.id];
        let channels = value.shape().last().copied().unwrap_or(1);
        let ends = |quantization: Quantization| {
            [quantization.min, quantization.max].map(|code| quantization.real(code) as f32)
        };
        let rounding = kernels::RoundingErrors {
            step: stored.scale as f32,
            stored: ends(stored),
            counted: ends(widest),
        };
        let energies = rounding.weighed(value.as_floats().unwrap_or_default(), sight.gradient, channels);
        izip!(&mut self.0, energies)
            .filter(|(_, term)| term.is_finite())
            .for_each(|(sum, term)| *sum += term);
    }

    fn worst(self) -> f64 {
        self.0.into_iter().fold(0.0, f64::max)
    }
}

/// A weight's error is the same at every position, so each output channel's effects add up.
fn weights_harm(graph: &Graph, &Sight { values, id, gradient }: &Sight<'_>, weights: &Weights) -> f64 {
    /// The errors of about so many weights are held at a time.
    const BAND: usize = 1 << 20;
    let [x, weight, bias] = [0, 1, 2].map(|place| values[graph[id].operands[place]].cast(graph::DType::F32));
    let (outputs, real) = (weights.scales.len(), weight.as_floats().unwrap_or_default());
    let is_one_group = matches!(graph[id].op, Op::Convolution { groups: 1, .. });
    let band = if is_one_group { BAND.div_ceil(real.len() / outputs) } else { outputs };
    let shifts: Vec<_> =
        izip!(&weights.bias, bias.values()).map(|(stored, real)| (stored - real) as f32).collect();
    let mut sums = vec![0.0; outputs];
    for (first, sums) in (0..).step_by(band).zip(sums.chunks_mut(band)) {
        let rows = first..first + sums.len();
        let errors = Tensor::floats(
            &[&[rows.len()], &weight.shape()[1..]].concat(),
            weights.errors(real, rows.clone()),
        );
        let shifts = Tensor::floats(&[rows.len()], shifts[rows.clone()].to_vec());
        let changes = graph[id].op.evaluate(&[&x, &errors, &shifts]).expect("operands of the same shapes");
        for (changes, gradient) in
            izip!(changes.as_floats().unwrap_or_default().chunks(rows.len()), gradient.chunks(outputs))
        {
            izip!(&mut *sums, changes, &gradient[first..])
                .for_each(|(sum, change, gradient)| *sum += change * gradient);
        }
    }
    sums.into_iter().map(|sum| f64::from(sum).powi(2)).filter(|energy| energy.is_finite()).sum()
}
