//! LSTM, GRU and plain recurrent layers, unrolled.
//!
//! Each gate has linear layers of its own, so that it gets its own scale when quantized. Those on the input
//! take all steps at once.

use super::matrix::linear;
use super::prelude::*;
use crate::Function::{Sigmoid, Tanh};

pub(super) const ROWS: &[Row] = &[
    several("lstm", |a| layers(a, Cell::Lstm)),
    several("gru", |a| layers(a, Cell::Gru)),
    several("rnn_tanh", |a| layers(a, Cell::Tanh)),
    several("rnn_relu", |a| layers(a, Cell::Relu)),
    several("lstm_cell", |a| one_step(a, Cell::Lstm)),
    several("gru_cell", |a| one_step(a, Cell::Gru)),
    several("rnn_tanh_cell", |a| one_step(a, Cell::Tanh)),
    several("rnn_relu_cell", |a| one_step(a, Cell::Relu)),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cell {
    Lstm,
    Gru,
    Tanh,
    Relu,
}

/// A weight and its bias for each gate.
struct Gates<'b>(Vec<(Val<'b>, Option<Val<'b>>)>);

impl<'b> Gates<'b> {
    fn split(cell: Cell, weight: Val<'b>, bias: Option<Val<'b>>) -> Self {
        let count = match cell {
            Cell::Lstm => 4,
            Cell::Gru => 3,
            Cell::Tanh | Cell::Relu => 1,
        };
        let width = length(weight, 0) / count;
        let spans = (0..count).map(|gate| Span::new(gate * width, width));
        Self(spans.map(|span| (weight.slice(0, span), bias.map(|bias| bias.slice(0, span)))).collect())
    }

    fn apply(&self, args: &Args<'_, 'b>, x: Val<'b>) -> Result<Vec<Val<'b>>> {
        self.0.iter().map(|&(weight, bias)| linear(args, x, weight, bias)).collect()
    }
}

/// One layer in one direction. Its state is the hidden value and, for an LSTM, the cell's.
struct Layer<'b> {
    cell: Cell,
    on_input: Gates<'b>,
    on_hidden: Gates<'b>,
    projection: Option<Val<'b>>,
}

impl<'b> Layer<'b> {
    /// The next state, from each gate's share of the input.
    fn step(&self, args: &Args<'_, 'b>, input: &[Val<'b>], state: &[Val<'b>]) -> Result<Vec<Val<'b>>> {
        args.require(state.len() == 1 + usize::from(self.cell == Cell::Lstm))?;
        let hidden = self.on_hidden.apply(args, state[0])?;
        let gate = |gate: usize, function| (input[gate] + hidden[gate]).map(function);
        Ok(match self.cell {
            Cell::Tanh => vec![gate(0, Tanh)],
            Cell::Relu => vec![gate(0, Function::RELU)],
            Cell::Gru => {
                let candidate = (input[2] + gate(0, Sigmoid) * hidden[2]).map(Tanh);
                vec![candidate + gate(1, Sigmoid) * (state[0] - candidate)]
            }
            Cell::Lstm => {
                let cell = gate(1, Sigmoid) * state[1] + gate(0, Sigmoid) * gate(2, Tanh);
                let output = gate(3, Sigmoid) * cell.map(Tanh);
                vec![self.projection.map_or(Ok(output), |weight| linear(args, output, weight, None))?, cell]
            }
        })
    }

    /// The hidden value at each step along the axis `time`, and the last state.
    fn scan(
        &self,
        args: &Args<'_, 'b>,
        x: Val<'b>,
        time: usize,
        backwards: bool,
        mut state: Vec<Val<'b>>,
    ) -> Result<(Val<'b>, Vec<Val<'b>>)> {
        let (gates, steps) = (self.on_input.apply(args, x)?, args.repeats(length(x, time))?);
        let mut outputs = vec![x; steps];
        for step in (0..steps).map(|step| if backwards { steps - 1 - step } else { step }) {
            let input = gates.iter().map(|gate| gate.slice(time, Span::new(step, 1))).collect_vec();
            state = self.step(args, &input, &state)?;
            outputs[step] = state[0];
        }
        Ok((joined(&outputs, time).ok_or_else(|| args.malformed())?, state))
    }
}

fn one_step<'b>(args: &Args<'_, 'b>, cell: Cell) -> Result<Vec<Val<'b>>> {
    let gates = |weight, bias| Ok(Gates::split(cell, args.get(weight)?, args.optional(bias)?));
    let layer =
        Layer { cell, on_input: gates("w_ih", "b_ih")?, on_hidden: gates("w_hh", "b_hh")?, projection: None };
    layer.step(args, &layer.on_input.apply(args, args.input()?)?, &args.get::<Vec<_>>("hx")?)
}

fn layers<'b>(args: &Args<'_, 'b>, cell: Cell) -> Result<Vec<Val<'b>>> {
    if args.get::<bool>("train")? & (args.get::<f64>("dropout")? > 0.0) {
        return Err(refusals::training(args.builder));
    }
    let mut x: Val<'b> = args.get("input")?;
    let (initial, parameters): (Vec<Val<'b>>, Vec<Val<'b>>) = (args.get("hx")?, args.get("params")?);
    let (time, has_biases) = (usize::from(args.get::<bool>("batch_first")?), args.get::<bool>("has_biases")?);
    let directions = 1 + usize::from(args.get::<bool>("bidirectional")?);
    let (count, plain) = (args.get::<usize>("num_layers")? * directions, if has_biases { 4 } else { 2 });
    let each = parameters.len() / count.max(1);
    args.require(each >= plain && each * count == parameters.len())?;

    let (mut outputs, mut last_states) = (Vec::new(), vec![Vec::new(); initial.len()]);
    for (index, own) in parameters.chunks(each).enumerate() {
        let gates = |at: usize| Gates::split(cell, own[at], has_biases.then(|| own[at + 2]));
        let layer =
            Layer { cell, on_input: gates(0), on_hidden: gates(1), projection: own.get(plain).copied() };
        // A state has the shape of one step of `x`.
        let state = initial.iter().map(|all| transpose(all.slice(0, Span::new(index, 1)), 0, time)).collect();
        let (output, state) = layer.scan(args, x, time, index % directions == 1, state)?;
        last_states.iter_mut().zip(state).for_each(|(all, last)| all.push(transpose(last, 0, time)));
        outputs.push(output);
        if outputs.len() == directions {
            x = joined(&std::mem::take(&mut outputs), 2).unwrap_or(x);
        }
    }
    Ok(std::iter::once(x).chain(last_states.iter().filter_map(|all| joined(all, 0))).collect())
}
