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
use crate::{Function, Span, Val};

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

    fn apply(&self, known: &Known, x: Val<'b>) -> Vec<Val<'b>> {
        self.0.iter().map(|&(weight, bias)| linear(known, x, weight, bias)).collect()
    }
}

/// One layer in one direction. A `state` has [`Cell::state_count`] values.
pub struct Recurrence<'b> {
    pub cell: Cell,
    pub on_input: Gates<'b>,
    pub on_hidden: Gates<'b>,
    pub projection: Option<Val<'b>>,
}

impl<'b> Recurrence<'b> {
    /// The state after one step.
    pub fn step(&self, known: &Known, x: Val<'b>, state: &[Val<'b>]) -> Vec<Val<'b>> {
        self.next_state(known, &self.on_input.apply(known, x), state)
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
        let (gates, steps) = (self.on_input.apply(known, x), length(x, time));
        let mut outputs = vec![x; steps];
        for step in (0..steps).map(|step| if backwards { steps - 1 - step } else { step }) {
            let input = gates.iter().map(|gate| gate.slice(time, Span::new(step, 1))).collect_vec();
            state = self.next_state(known, &input, &state);
            outputs[step] = state[0];
        }
        Some((joined(&outputs, time)?, state))
    }

    /// `input` is what the step's input adds to each gate.
    fn next_state(&self, known: &Known, input: &[Val<'b>], state: &[Val<'b>]) -> Vec<Val<'b>> {
        let hidden = self.on_hidden.apply(known, state[0]);
        let gate = |gate: usize, function| (input[gate] + hidden[gate]).map(function);
        match self.cell {
            Cell::Tanh => vec![gate(0, Tanh)],
            Cell::Relu => vec![gate(0, Function::RELU)],
            Cell::Gru => {
                let candidate = (input[2] + gate(0, Sigmoid) * hidden[2]).map(Tanh);
                vec![candidate + gate(1, Sigmoid) * (state[0] - candidate)]
            }
            Cell::Lstm => {
                let cell = gate(1, Sigmoid) * state[1] + gate(0, Sigmoid) * gate(2, Tanh);
                let output = gate(3, Sigmoid) * cell.map(Tanh);
                vec![self.projection.map_or(output, |weight| linear(known, output, weight, None)), cell]
            }
        }
    }
}
