//! LSTM, GRU and plain recurrent layers.

use crate::node::prelude::*;

pub(super) const ROWS: &[Row] = &[
    several("LSTM", |a| layer(a, Cell::Lstm, &[0, 2, 3, 1])),
    several("GRU", |a| layer(a, Cell::Gru, &[1, 0, 2])),
    several("RNN", |a| layer(a, Cell::Tanh, &[0])),
];

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
enum Direction {
    Forward,
    Reverse,
    Bidirectional,
}

/// `order` says where the file has each of the cell's gates.
fn layer<'b>(args: &Args<'_, 'b>, cell: Cell, order: &[usize]) -> Result<Vec<Val<'b>>> {
    args.ignore(&["hidden_size", "activation_alpha", "activation_beta"]);
    args.only_default("input_forget", 0)?;
    let (x, time) = (args.input(0)?, usize::from(args.or("layout", false)?));
    let (steps, width) = (repeats(args.builder, length(x, time))?, length(args.input(2)?, 2));
    if args.or::<Vec<usize>>(4, Vec::new())?.iter().any(|&own| own != steps) {
        return Err(args
            .refuse("has sequences of different lengths")
            .help("save the model for one sequence at a time"));
    }
    let backwards: &[bool] = match args.choice("direction", Direction::Forward)? {
        Direction::Forward => &[false],
        Direction::Reverse => &[true],
        Direction::Bidirectional => &[false, true],
    };

    let mut directions = Vec::new();
    for (index, &backwards) in backwards.iter().enumerate() {
        let own = |all: Val<'b>| squeezed(all.slice(0, Span::new(index, 1)), &[0]);
        let gates = |position: usize| {
            let all = order.len() * width;
            let bias = args
                .optional_input(3)
                .map(|biases| own(biases).slice(0, Span::new((position - 1) * all, all)));
            Ok(Gates(graph::permuted(&Gates::split(cell, own(args.input(position)?), bias).0, order)))
        };
        let peepholes = (cell == Cell::Lstm).then(|| args.optional_input(7).map(own)).flatten();
        let variant = Variant {
            functions: functions(args, cell, index)?,
            gate_limit: args.optional("clip")?.filter(|&limit: &f64| limit > 0.0),
            peepholes: [0, 2, 1].map(|gate| Some(peepholes?.slice(0, Span::new(gate * width, width)))),
            resets_first: cell == Cell::Gru && !args.or("linear_before_reset", false)?,
            ..Variant::default()
        };
        // A state has the shape of one step of `x`.
        let initial = |state: usize| match args.optional_input(5 + state) {
            Some(all) => all.slice(time, Span::new(index, 1)),
            None => filled(x, &replacing(x.slice(time, Span::new(0, 1)), 2, &[width]), 0.0),
        };
        let layer = Recurrence { cell, on_input: gates(1)?, on_hidden: gates(2)?, projection: None, variant };
        let scanned =
            layer.scan(args.known, x, time, backwards, (0..cell.state_count()).map(initial).collect());
        let (output, state) = scanned.ok_or_else(|| args.malformed())?;
        directions.push([vec![unsqueezed(output, &[time + 1])], state].concat());
    }
    let result =
        |at: usize| joined(&directions.iter().map(|own| own[at]).collect_vec(), time + usize::from(at == 0));
    Ok((0..=cell.state_count()).filter_map(result).collect())
}

/// What the attribute `activations` names for one direction.
fn functions(args: &Args<'_, '_>, cell: Cell, direction: usize) -> Result<[Option<Function>; 3]> {
    let places = match cell {
        Cell::Lstm => 0..3,
        Cell::Gru => 0..2,
        Cell::Tanh | Cell::Relu => 1..2,
    };
    let mut functions = [None, None, None];
    let names = args.or::<Vec<String>>("activations", Vec::new())?;
    for (name, place) in names.iter().skip(direction * places.len()).zip(places) {
        functions[place] = Some(match &*name.to_lowercase() {
            "sigmoid" => Function::Sigmoid,
            "tanh" => Function::Tanh,
            "relu" => Function::RELU,
            _ => {
                return Err(args
                    .refuse(format!("has the activation `{name}`"))
                    .limit("Sigmoid, Tanh or Relu"));
            }
        });
    }
    Ok(functions)
}
