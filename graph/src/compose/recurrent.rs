//! LSTM, GRU and plain recurrent layers, unrolled.
//!
//! Each gate has linear layers of its own, so that it gets its own scale when quantized. Those on the input
//! take all steps at once.

use itertools::Itertools;

use super::known::Known;
use super::matrix::linear;
use super::movement::joined;
use super::shapes::length;
use crate::Function::{Sigmoid, Tanh};
use crate::{Function, Grid, Op, Span, Val};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    /// Its gates are input, forget, candidate and output.
    Lstm,
    /// Its gates are reset, update and candidate.
    Gru,
    Tanh,
    Relu,
}

impl Cell {
    /// How many values a step hands to the next: the hidden one and, for an LSTM, the cell's.
    pub fn state_count(self) -> usize {
        1 + usize::from(self == Self::Lstm)
    }

    fn gate_count(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Gru => 3,
            Self::Tanh | Self::Relu => 1,
        }
    }
}

/// A weight and its bias for each gate.
pub struct Gates<'b>(pub Vec<(Val<'b>, Option<Val<'b>>)>);

impl<'b> Gates<'b> {
    /// From a weight and a bias that hold all gates, one after another.
    pub fn split(cell: Cell, weight: Val<'b>, bias: Option<Val<'b>>) -> Self {
        let width = length(weight, 0) / cell.gate_count();
        let spans = (0..cell.gate_count()).map(|gate| Span::new(gate * width, width));
        Self(spans.map(|span| (weight.slice(0, span), bias.map(|bias| bias.slice(0, span)))).collect())
    }
}

/// One layer in one direction. A `state` has [`Cell::state_count`] values.
pub struct Recurrence<'b> {
    pub cell: Cell,
    pub on_input: Gates<'b>,
    pub on_hidden: Gates<'b>,
    pub projection: Option<Val<'b>>,
    pub variant: Variant<'b>,
}

/// How a cell differs from the usual one.
#[derive(Default)]
pub struct Variant<'b> {
    /// In the place of the gates' sigmoid, the candidate's function, and the tanh of an LSTM's cell.
    pub functions: [Option<Function>; 3],
    /// Bounds the magnitude of what each gate sums.
    pub gate_limit: Option<f64>,
    /// Bounds the magnitude of an LSTM's cell.
    pub cell_limit: Option<f64>,
    /// The weights with which an LSTM's input, forget and output gates see its cell.
    pub peepholes: [Option<Val<'b>>; 3],
    /// Whether a GRU resets its hidden value before the candidate's weight, and not after.
    pub resets_first: bool,
    pub rounding: Option<Rounding>,
}

/// Where an LSTM that arrives quantized rounds.
pub struct Rounding {
    /// Each term of a gate, and their sum.
    pub sums: Grid,
    /// What a sigmoid or a tanh gives.
    pub gates: Grid,
    pub cell: Grid,
    pub hidden: Grid,
}

impl<'b> Variant<'b> {
    fn rounded(&self, x: Val<'b>, grid: fn(&Rounding) -> &Grid) -> Val<'b> {
        self.rounding.as_ref().map_or(x, |rounding| x.apply(Op::FakeQuant(grid(rounding).clone())))
    }

    fn function(&self, x: Val<'b>, place: usize, usual: Function) -> Val<'b> {
        self.rounded(x.map(self.functions[place].clone().unwrap_or(usual)), |it| &it.gates)
    }

    fn activate(&self, sum: Val<'b>, place: usize, usual: Function) -> Val<'b> {
        self.function(self.rounded(limited(sum, self.gate_limit), |it| &it.sums), place, usual)
    }
}

fn limited(x: Val<'_>, limit: Option<f64>) -> Val<'_> {
    limit.map_or(x, |limit| x.map(Function::Clamp { min: -limit, max: limit }))
}

impl<'b> Recurrence<'b> {
    /// The state after one step.
    pub fn step(&self, known: &Known, x: Val<'b>, state: &[Val<'b>]) -> Vec<Val<'b>> {
        self.next_state(known, &self.terms(known, &self.on_input, x), state)
    }

    /// The hidden value at each step along the axis `time`, and the last state. `None` if there is no step.
    pub fn scan(
        &self,
        known: &Known,
        x: Val<'b>,
        time: usize,
        backwards: bool,
        mut state: Vec<Val<'b>>,
    ) -> Option<(Val<'b>, Vec<Val<'b>>)> {
        let (gates, steps) = (self.terms(known, &self.on_input, x), length(x, time));
        let mut outputs = vec![x; steps];
        for step in (0..steps).map(|step| if backwards { steps - 1 - step } else { step }) {
            let input = gates.iter().map(|gate| gate.slice(time, Span::new(step, 1))).collect_vec();
            state = self.next_state(known, &input, &state);
            outputs[step] = state[0];
        }
        Some((joined(&outputs, time)?, state))
    }

    /// What `x` adds to each gate.
    fn terms(&self, known: &Known, gates: &Gates<'b>, x: Val<'b>) -> Vec<Val<'b>> {
        let term = |&(weight, bias)| self.variant.rounded(linear(known, x, weight, bias), |it| &it.sums);
        gates.0.iter().map(term).collect()
    }

    /// `input` is what the step's input adds to each gate.
    fn next_state(&self, known: &Known, input: &[Val<'b>], state: &[Val<'b>]) -> Vec<Val<'b>> {
        let (variant, hidden) = (&self.variant, self.terms(known, &self.on_hidden, state[0]));
        let sum = |gate: usize| input[gate] + hidden[gate];
        let gate = |sum| variant.activate(sum, 0, Sigmoid);
        let candidate = |sum, usual| variant.activate(sum, 1, usual);
        match self.cell {
            Cell::Tanh => vec![candidate(sum(0), Tanh)],
            Cell::Relu => vec![candidate(sum(0), Function::RELU)],
            Cell::Gru => {
                let (reset, (weight, bias)) = (gate(sum(0)), self.on_hidden.0[2]);
                let recalled = if variant.resets_first {
                    linear(known, reset * state[0], weight, bias)
                } else {
                    reset * hidden[2]
                };
                let candidate = candidate(input[2] + recalled, Tanh);
                vec![candidate + gate(sum(1)) * (state[0] - candidate)]
            }
            Cell::Lstm => {
                let peeping = |sum: Val<'b>, peephole: usize, cell: Val<'b>| {
                    gate(variant.peepholes[peephole].map_or(sum, |weight| sum + cell * weight))
                };
                let as_cell = |x| variant.rounded(x, |it| &it.cell);
                let kept = as_cell(peeping(sum(1), 1, state[1]) * state[1]);
                let added = as_cell(peeping(sum(0), 0, state[1]) * candidate(sum(2), Tanh));
                let cell = as_cell(limited(kept + added, variant.cell_limit));
                let output = peeping(sum(3), 2, cell) * variant.function(cell, 2, Tanh);
                let projected = self.projection.map_or(output, |weight| linear(known, output, weight, None));
                vec![variant.rounded(projected, |it| &it.hidden), cell]
            }
        }
    }
}
