//! Layers with variables. After its output, each gives their new values.

use graph::Grid;

use super::pointwise::{activated, fused_function};
use crate::node::prelude::*;

pub(super) const ROWS: &[Row] = &[several("UNIDIRECTIONAL_SEQUENCE_LSTM", lstm), several("SVDF", svdf)];

/// The positions of an LSTM's inputs. Weights and biases follow one another in the order of the gates.
mod input {
    pub(super) const ON_INPUT: usize = 1;
    pub(super) const ON_HIDDEN: usize = 5;
    pub(super) const PEEPHOLES: usize = 9;
    pub(super) const BIASES: usize = 12;
    pub(super) const PROJECTION: usize = 16;
    pub(super) const HIDDEN: usize = 18;
    pub(super) const CELL: usize = 19;
}

/// int16, with this many bits after the point.
fn fixed_point(fraction: i32) -> Grid {
    Grid {
        axis: None,
        scales: vec![0.5f32.powi(fraction)],
        zero_points: vec![0],
        min: i16::MIN.into(),
        max: i16::MAX.into(),
    }
}

fn lstm<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    let (x, time) = (args.input(0)?, usize::from(!args.or("time_major", false)?));
    repeats(args.builder, length(x, time))?;
    let gates = |first: usize, has_biases: bool| {
        let gate = |gate| {
            Ok((args.input(first + gate)?, has_biases.then(|| args.input(input::BIASES + gate)).transpose()?))
        };
        (0..4).map(gate).try_collect().map(Gates)
    };
    let state = [args.input(input::HIDDEN)?, args.input(input::CELL)?];
    let grids = state.map(|part| part.op().grid().cloned());
    let function =
        fused_function(args)?.ok_or_else(|| args.refuse("has no activation").limit("a tanh or a ReLU"))?;
    let variant = Variant {
        functions: [None, Some(function.clone()), Some(function)],
        cell_limit: args.optional("cell_clip")?.filter(|&limit: &f64| limit > 0.0),
        peepholes: [0, 1, 2].map(|gate| args.optional_input(input::PEEPHOLES + gate)),
        rounding: match grids {
            [Some(hidden), Some(cell)] => {
                Some(Rounding { sums: fixed_point(12), gates: fixed_point(15), cell, hidden })
            }
            _ => None,
        },
        ..Variant::default()
    };
    let (on_input, on_hidden) = (gates(input::ON_INPUT, true)?, gates(input::ON_HIDDEN, false)?);
    let layer = Recurrence {
        cell: Cell::Lstm,
        on_input,
        on_hidden,
        projection: args.optional_input(input::PROJECTION),
        variant,
    };

    // A state has the shape of one step of `x`.
    let batch = length(x, 1 - time).max(1);
    let as_step = |part: Val<'b>| unsqueezed(part.reshape(&[batch, part.size() / batch]), &[time]);
    let (output, last) = layer
        .scan(args.known, x, time, false, state.map(as_step).to_vec())
        .ok_or_else(|| args.malformed())?;
    Ok([output]
        .into_iter()
        .chain(last.into_iter().zip(state).map(|(new, old)| new.reshape(&old.shape())))
        .collect())
}

/// Each filter's feature joins its memory of earlier ones, and `rank` filters add up to one output.
fn svdf<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    let (x, on_time, state) = (args.input(0)?, args.input(2)?, args.input(4)?);
    let (batch, filters, steps) = (length(x, 0), length(on_time, 0), length(on_time, 1));
    let rank = args.get::<usize>("rank")?.max(1);
    args.require(steps > 0)?;
    let features = linear(args.known, x, args.input(1)?, None);
    let features = state.op().grid().map_or(features, |grid| features.apply(Op::FakeQuant(grid.clone())));
    let kept = state.reshape(&[batch, filters, steps]).slice(2, Span::new(1, steps - 1));
    let memory = kept.concat(&[features.reshape(&[batch, filters, 1])], 2);

    let (groups, windows) = (filters / rank, vec![Window { kernel: steps, ..Window::POINT }]);
    let (weight, bias) = (
        transposed(on_time.reshape(&[groups, rank, steps])),
        bias_or_zeros(x, args.optional_input(3), groups)?,
    );
    let sums = args.builder.add(Op::Convolution { windows, groups }, &[transposed(memory), weight, bias]);
    Ok(vec![activated(args, sums.reshape(&[batch, groups]))?, memory.reshape(&state.shape())])
}
