//! From a graph to text.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::{INT8, parameters};
use crate::{
    Alignment, EmptyRow, Fourier, Function, Graph, Grid, Loop, Op, Routine, Span, Step, Tensor, Window,
};

/// The most elements of a constant that are written out, unless the format is `{:#}`.
const MAX_LISTED: usize = 16;

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut names: crate::ValueMap<_> = self.nodes().map(|(id, _)| id.to_string()).collect();
        for (name, id) in self.entering().filter(|(name, _)| is_free_name(name)) {
            name.clone_into(&mut names[id]);
        }
        for (id, node) in self.nodes() {
            let shape = node.operands.first().map_or(&[][..], |&x| &self[x].ty.shape);
            let operands = node.operands.iter().map(|&operand| names[operand].clone());
            match &node.op {
                Op::Constant(values) if f.alternate() => {
                    writeln!(f, "{} = constant {}", names[id], tensor(values, usize::MAX))
                }
                op => writeln!(f, "{} = {}", names[id], statement(op, operands, shape)),
            }?;
        }
        writeln!(f, "output {}", self.outputs.iter().map(|port| &names[port.value]).format(" "))?;
        self.states.iter().try_for_each(|state| {
            writeln!(
                f,
                "state {} {} {}",
                names[state.before],
                names[state.after],
                tensor(&state.initial, MAX_LISTED)
            )
        })
    }
}

/// Whether `name` is one word, and no other value's name.
fn is_free_name(name: &str) -> bool {
    let numbered = name.trim_start_matches('v').chars().all(|c| c.is_ascii_digit());
    !numbered && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// `shape` is the first operand's.
fn statement(op: &Op, operands: impl Iterator<Item = String>, shape: &[usize]) -> String {
    let mnemonic = match op {
        Op::Map(function) => <&str>::from(function).to_owned(),
        Op::Routine(routine) => <&str>::from(routine).to_owned(),
        Op::Binary(op) => op.to_string(),
        Op::Compare(comparison) => comparison.to_string(),
        _ => op.name().to_owned(),
    };
    [mnemonic]
        .into_iter()
        .chain(operands)
        .chain(attributes(op, shape))
        .filter(|word| !word.is_empty())
        .join(" ")
}

fn attributes(op: &Op, shape: &[usize]) -> Vec<String> {
    let on = |axis: &usize| format!("axis={axis}");
    match op {
        Op::Binary(_) | Op::Compare(_) | Op::Select | Op::MatMul => vec![],
        Op::Input(ty) | Op::Opaque(ty, _) => vec![ty.to_string()],
        Op::Constant(values) => vec![tensor(values, MAX_LISTED)],
        Op::Map(Function::Chain(chain)) => vec![format!("({})", chain.steps.iter().map(step).format("; "))],
        Op::Map(function) => {
            let mut function = function.clone();
            parameters(&mut function)
                .iter()
                .map(|(name, value)| format!("{name}={}", number(**value)))
                .collect()
        }
        Op::Cast(dtype) => vec![dtype.to_string()],
        Op::FakeQuant(points) => grid(points),
        Op::Convolution { windows, groups } => [sliding(windows), vec![unless("groups", groups, 1)]].concat(),
        Op::Pool { kind, windows } => {
            let kernel = format!("{kind} kernel={}", list(windows.iter().map(|window| window.kernel)));
            [vec![kernel], sliding(windows)].concat()
        }
        Op::Resize { interpolation, samplings } => {
            let alignments = samplings.iter().map(|sampling| sampling.alignment);
            let shared = alignments.clone().all_equal_value();
            vec![
                format!("{interpolation} size={}", list(samplings.iter().map(|sampling| sampling.length))),
                format!("step={}", list(samplings.iter().map(|sampling| sampling.step))),
                unless(
                    "align",
                    shared.map_or_else(|_| list(alignments), |all| all.to_string()),
                    Alignment::Index,
                ),
            ]
        }
        Op::Reduce { reduction, axes } => vec![reduction.to_string(), list(axes)],
        Op::Scan { reduction, axis } => vec![reduction.to_string(), on(axis)],
        Op::ArgMax { axis } | Op::Concat { axis } | Op::Reverse { axis } | Op::Gather { axis } => {
            vec![on(axis)]
        }
        Op::Softmax { axis, log, empty_row } => {
            vec![on(axis), unless("log", log, false), unless("empty_row", empty_row, EmptyRow::Nan)]
        }
        Op::Normalize { axes, centered, epsilon } => {
            vec![list(axes), unless("centered", centered, false), unless("epsilon", number(*epsilon), 0)]
        }
        Op::Fourier(Fourier { length, inverse, parts, bins }) => {
            vec![format!("{length} parts={parts} bins={bins}"), unless("inverse", inverse, false)]
        }
        Op::Reshape(numbers) | Op::Permute(numbers) | Op::Tile(numbers) => vec![list(numbers)],
        Op::Slice(spans) => vec![list(spans.iter().zip(shape).map(|(&part, &length)| span(part, length)))],
        Op::Pad { amounts, value } => {
            vec![list(amounts.iter().map(list)), unless("value", number(*value), 0)]
        }
        // For people to read: the parser takes no regions.
        Op::Loop(Loop { regions, result }) => {
            let nested =
                regions.iter().map(|region| format!("{{ {} }}", region.to_string().lines().format("; ")));
            [format!("result={result}")].into_iter().chain(nested).collect()
        }
        Op::Routine(Routine::TruePlaces | Routine::Solve) => vec![],
        Op::Routine(Routine::Sort { count, descending }) => {
            vec![format!("count={count}"), unless("descending", descending, false)]
        }
        Op::Routine(Routine::Suppress { overlap, count }) => vec![format!("overlap={overlap} count={count}")],
        Op::Routine(Routine::RoiAlign { size, scale, samples, aligned }) => {
            vec![
                format!("size={} scale={scale} samples={samples}", list(size)),
                unless("aligned", aligned, false),
            ]
        }
        Op::Scatter { axis, accumulate } => vec![on(axis), unless("accumulate", accumulate, false)],
    }
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", items.into_iter().format(","))
}

/// `key=value`, or nothing for the default.
fn unless(key: &str, value: impl Display, default: impl Display) -> String {
    if value.to_string() == default.to_string() { String::new() } else { format!("{key}={value}") }
}

/// As short as a float32 where it is one, and with an exponent where that is shorter.
fn number(value: f64) -> String {
    let single = value as f32;
    let text = if f64::from(single) == value { format!("{single:?}") } else { format!("{value:?}") };
    text.trim_end_matches(".0").to_owned()
}

fn tensor(tensor: &Tensor, most_listed: usize) -> String {
    let element = |value: f64| if tensor.dtype().is_float() { number(value) } else { value.to_string() };
    let values = match tensor.uniform() {
        Some(value) => element(value),
        None if tensor.ty().size() <= most_listed => list(tensor.values().map(element)),
        None => "...".to_owned(),
    };
    format!("{} {values}", tensor.ty())
}

fn step(step: &Step) -> String {
    match (step, step.operator()) {
        (_, Some((op, operands))) => statement(&op, operands.iter().map(|at| format!("s{at}")), &[]),
        (Step::Constant(value), None) => number(*value),
        (_, None) => "x".to_owned(),
    }
}

fn grid(grid: &Grid) -> Vec<String> {
    let each = |items: Vec<String>| if grid.axis.is_some() { list(items) } else { items.concat() };
    let zero_points = each(grid.zero_points.iter().map(i64::to_string).collect());
    vec![
        format!("scale={}", each(grid.scales.iter().map(|&scale| number(scale.into())).collect())),
        unless("zero_point", zero_points, each(vec!["0".to_owned(); grid.scales.len()])),
        unless("range", list([grid.min, grid.max]), list(INT8)),
        grid.axis.map(|axis| format!("axis={axis}")).unwrap_or_default(),
    ]
}

fn sliding(windows: &[Window]) -> Vec<String> {
    let each = |key, part: fn(&Window) -> String| {
        unless(key, list(windows.iter().map(part)), list(windows.iter().map(|_| part(&Window::POINT))))
    };
    vec![
        each("stride", |window| window.stride.to_string()),
        each("dilation", |window| window.dilation.to_string()),
        each("pad", |window| list([window.before, window.after])),
    ]
}

fn span(span: Span, axis_length: usize) -> String {
    let Span { start, length, step } = span;
    match step {
        _ if span == Span::new(0, axis_length) => ":".to_owned(),
        _ if length == 0 => "0:0".to_owned(),
        1 => format!("{start}:{}", start + length),
        _ => format!("{start}:{}:{step}", start + (length - 1) * step + 1),
    }
}
