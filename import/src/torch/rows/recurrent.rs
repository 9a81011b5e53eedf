//! LSTM, GRU and plain recurrent layers.

use super::prelude::*;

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

fn one_step<'b>(args: &Args<'_, 'b>, cell: Cell) -> Result<Vec<Val<'b>>> {
    let gates = |weight, bias| Ok(Gates::split(cell, args.get(weight)?, args.optional(bias)?));
    let layer = Recurrence {
        cell,
        on_input: gates("w_ih", "b_ih")?,
        on_hidden: gates("w_hh", "b_hh")?,
        projection: None,
        variant: Variant::default(),
    };
    let (x, state) = (args.input()?, args.get::<Vec<_>>("hx")?);
    args.require(state.len() == cell.state_count())?;
    Ok(layer.step(args.known, x, &state))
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
    args.require(each >= plain && each * count == parameters.len() && initial.len() == cell.state_count())?;
    args.repeats(length(x, time))?;

    let (mut outputs, mut last_states) = (Vec::new(), vec![Vec::new(); initial.len()]);
    for (index, own) in parameters.chunks(each).enumerate() {
        let gates = |at: usize| Gates::split(cell, own[at], has_biases.then(|| own[at + 2]));
        let layer = Recurrence {
            cell,
            on_input: gates(0),
            on_hidden: gates(1),
            projection: own.get(plain).copied(),
            variant: Variant::default(),
        };
        // A state has the shape of one step of `x`.
        let state = initial.iter().map(|all| transpose(all.slice(0, Span::new(index, 1)), 0, time)).collect();
        let (output, state) = layer
            .scan(args.known, x, time, index % directions == 1, state)
            .ok_or_else(|| args.malformed())?;
        last_states.iter_mut().zip(state).for_each(|(all, last)| all.push(transpose(last, 0, time)));
        outputs.push(output);
        if outputs.len() == directions {
            x = joined(&std::mem::take(&mut outputs), 2).unwrap_or(x);
        }
    }
    Ok(std::iter::once(x).chain(last_states.iter().filter_map(|all| joined(all, 0))).collect())
}
