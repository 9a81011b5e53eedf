//! Predicting a plan's error, by rounding values during a float run.

use std::collections::BTreeMap;

use graph::{Graph, Interpreter, Op, Tensor, ValueId};
use rayon::prelude::*;

use crate::{Error, Plan, Quantization, Repr, Samples, Target, Weights, WideGrid, Width};

/// No more samples than this are simulated.
const MOST_SAMPLES: usize = 32;
/// The start of a stream is seldom typical of it. So a small model runs on, until it has met this many elements.
const STREAM_ELEMENTS: usize = 1 << 28;
const MOST_CALLS: usize = 1024;

pub(crate) struct Simulator<'a> {
    graph: &'a Graph,
    target: &'a dyn Target,
    interpreter: Interpreter<'a>,
    samples: Vec<Vec<Tensor>>,
    /// The float outputs for each sample.
    expected: Vec<Vec<Tensor>>,
}

impl<'a> Simulator<'a> {
    pub(crate) fn new(graph: &'a Graph, target: &'a dyn Target, data: &dyn Samples) -> Result<Self, Error> {
        let elements: usize = graph.nodes().map(|(_, node)| node.ty.size()).sum();
        let calls = (STREAM_ELEMENTS / elements.max(1)).clamp(MOST_SAMPLES, MOST_CALLS);
        let count = data.count().min(if graph.states.is_empty() { MOST_SAMPLES } else { calls });
        // A model with state needs its samples in their order; for another they are spread over the data.
        let stride = if graph.states.is_empty() { data.count() / count.max(1) } else { 1 };
        let samples = (0..count).map(|at| data.get(at * stride)).collect::<Result<_, _>>()?;
        let mut simulator =
            Self { graph, target, interpreter: Interpreter::new(graph), samples, expected: Vec::new() };
        simulator.expected = simulator.run(&Plan::float(graph), |_| false, count)?;
        Ok(simulator)
    }

    pub(crate) fn sample_count(&self) -> usize {
        self.samples.len()
    }

    /// The worst output's ratio of noise to signal, on the first `count` samples, when only the values that are
    /// `chosen` are computed and stored as the plan says.
    pub(crate) fn noise(
        &self,
        plan: &Plan,
        chosen: impl Fn(ValueId) -> bool + Sync,
        count: usize,
    ) -> Result<f64, Error> {
        let got = self.run(plan, chosen, count.min(self.samples.len()))?;
        let ratio = |output: usize| {
            let pairs = got
                .iter()
                .zip(&self.expected)
                .flat_map(|(got, expected)| got[output].values().zip(expected[output].values()));
            let (noise, signal) = pairs
                .filter(|(_, expected)| expected.is_finite())
                .fold((0.0, 0.0), |(noise, signal), (got, x)| (noise + (got - x).powi(2), signal + x * x));
            if noise == 0.0 { 0.0 } else { (noise / signal).min(f64::INFINITY) }
        };
        Ok((0..self.graph.outputs.len()).map(ratio).fold(0.0, f64::max))
    }

    fn run(
        &self,
        plan: &Plan,
        chosen: impl Fn(ValueId) -> bool + Sync,
        count: usize,
    ) -> Result<Vec<Vec<Tensor>>, Error> {
        let graph = self.graph;
        let layers = plan.weights.iter().filter(|&(&id, _)| chosen(id));
        let layers: BTreeMap<_, _> =
            layers.map(|(&id, weights)| (id, self.dequantized(id, weights))).collect();
        let tables: BTreeMap<_, _> = graph
            .nodes()
            .filter(|&(id, _)| chosen(id))
            .filter_map(|(id, _)| Some((id, Table::of(graph, plan, id, self.target)?)))
            .collect();
        let has_wide = plan.values.iter().any(|(id, &repr)| repr == Repr::Wide && chosen(id));
        let wide = if has_wide { self.target.wide_grids(graph, plan) } else { BTreeMap::new() };
        let mut waiting = graph.table(0);
        layers.keys().chain(tables.keys()).for_each(|&id| waiting[graph[id].operands[0]] += 1);
        let call = |inputs: &[Tensor], state: &mut Vec<Tensor>| {
            // Each input of a rounded layer or a table, once for each such layer that has yet to run.
            let mut held = graph.table(Vec::<Tensor>::new());
            self.interpreter.call(inputs, state, |id, value| {
                if let Some([weight, bias]) = layers.get(&id)
                    && let Some(x) = held[graph[id].operands[0]].pop()
                {
                    *value = graph[id].op.evaluate(&[&x, weight, bias]).expect("operands of the same types");
                }
                if let Some(table) = tables.get(&id)
                    && let Some(x) = held[graph[id].operands[0]].pop()
                {
                    *value = x.map_floats(|values| values.iter_mut().for_each(|x| *x = table.look_up(*x)));
                }
                if let (Repr::Quantized(quantization), true) =
                    (plan.values[id], chosen(id) && !graph.holds_constant(id))
                {
                    let round = |x: &mut f32| *x = quantization.real(quantization.code(f64::from(*x))) as f32;
                    *value = value.clone().map_floats(|values| values.iter_mut().for_each(round));
                }
                if let Some(grid) = wide.get(&id).filter(|_| chosen(id)) {
                    *value = value.clone().map_floats(|values| round_wide(grid, values));
                }
                held[id] = vec![value.clone(); waiting[id]];
            })
        };
        let samples = &self.samples[..count];
        let outputs: Vec<_> = if graph.states.is_empty() {
            samples.par_iter().map(|inputs| call(inputs, &mut Vec::new())).collect()
        } else {
            let mut state = self.interpreter.initial_state();
            samples.iter().map(|inputs| call(inputs, &mut state)).collect()
        };
        Ok(outputs.into_iter().collect::<Result<_, _>>()?)
    }

    /// The weight and the bias that a layer's codes stand for.
    fn dequantized(&self, id: ValueId, weights: &Weights) -> [Tensor; 2] {
        let ty = &self.graph[self.graph[id].operands[1]].ty;
        let values = weights.reals().map(|real| real as f32);
        let bias = weights.bias.iter().map(|&bias| bias as f32).collect();
        [Tensor::floats(&ty.shape, values.collect()), Tensor::floats(&ty.shape[..1], bias)]
            .map(|x| x.cast(ty.dtype))
    }
}

fn round_wide(WideGrid { scale, offset, gains }: &WideGrid, values: &mut [f32]) {
    for (x, gain) in values.iter_mut().zip(gains.iter().cycle().chain(std::iter::repeat(&1.0))) {
        let step = scale / f64::from(*gain);
        *x = (((f64::from(*x) - offset) / step).round() * step + offset) as f32;
    }
}

/// A function of an int16 value as the target computes it. It may follow a jump or a steep curve far less closely
/// than the result's codes could.
struct Table {
    input: Quantization,
    values: Vec<f32>,
}

impl Table {
    fn of(graph: &Graph, plan: &Plan, id: ValueId, target: &dyn Target) -> Option<Self> {
        let (Op::Map(function), &[x]) = (&graph[id].op, &graph[id].operands[..]) else { return None };
        let (Repr::Quantized(input), Repr::Quantized(result)) = (plan.values[x], plan.values[id]) else {
            return None;
        };
        let codes = (input.width == Width::Int16).then(|| target.look_up(function, input, result))?;
        Some(Self { input, values: codes.into_iter().map(|code| result.real(code) as f32).collect() })
    }

    fn look_up(&self, x: f32) -> f32 {
        self.values[(self.input.code(x.into()) - self.input.min) as usize]
    }
}
