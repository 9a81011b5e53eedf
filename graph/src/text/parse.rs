//! From text to a graph.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use itertools::izip;

use super::term::{Parsed, Term, Terms};
use super::{INT8, parameters};
use crate::{
    Alignment, Chain, DType, Diagnostic, EmptyRow, Fourier, Function, Graph, Grid, Op, Origin, Port, Routine,
    Sampling, Span, State, Step, Tensor, Type, ValueId, VerifyError, Window, nonzero_size,
};

/// Keeps a short line from asking for all memory.
const MAX_CONSTANT: usize = 1 << 24;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("line {line}: expected {expected}")]
    Syntax { line: usize, expected: String },
    #[error(transparent)]
    Graph(#[from] VerifyError),
}

impl FromStr for Graph {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut parser = Parser::default();
        for (line, text) in (1..).zip(text.lines()) {
            let code = text.split('#').next().unwrap_or_default().trim();
            parser.line(code).map_err(|expected| ParseError::Syntax { line, expected })?;
        }
        parser.graph.verify()?;
        Ok(parser.graph)
    }
}

#[derive(Default)]
struct Parser<'t> {
    graph: Graph,
    names: HashMap<&'t str, ValueId>,
}

impl<'t> Parser<'t> {
    fn line(&mut self, code: &'t str) -> Parsed<()> {
        let (first, rest) = code.split_once(char::is_whitespace).unwrap_or((code, ""));
        if let Some(definition) = rest.trim_start().strip_prefix('=') {
            return self.node(first, Terms::of(definition)?);
        }
        let mut terms = Terms::of(rest)?;
        match first {
            "" => {}
            "output" => {
                for value in self.operands(&mut terms) {
                    let name = format!("output_{}", self.graph.outputs.len());
                    self.graph.outputs.push(Port { name, value });
                }
            }
            "state" => {
                let operands = self.operands(&mut terms);
                let [before, after] = operands[..] else { return Err("an input and its next value".into()) };
                let port =
                    self.graph.inputs.iter().position(|port| port.value == before).ok_or("an input")?;
                let (name, initial) = (self.graph.inputs.remove(port).name, self.tensor(&mut terms)?);
                self.graph.states.push(State { name, initial, before, after });
            }
            _ => return Err("`NAME = ..`, `output` or `state`".into()),
        }
        terms.finish()
    }

    fn operands(&self, terms: &mut Terms<'_>) -> Vec<ValueId> {
        terms.take_known(|name| self.names.get(name).copied())
    }

    fn node(&mut self, name: &'t str, mut terms: Terms<'_>) -> Parsed<()> {
        let mnemonic = terms.take()?.word()?;
        let layer = terms.value_or("layer", String::new())?;
        let origin = Arc::new(Origin { node: name.to_owned(), layer, ..Origin::default() });
        let operands = self.operands(&mut terms);
        let shapes: Vec<_> = operands.iter().map(|&id| &self.graph[id].ty.shape[..]).collect();
        let op = match mnemonic {
            "input" => Op::Input(ty(&mut terms)?),
            "constant" => Op::Constant(self.tensor(&mut terms)?),
            "opaque" => Op::Opaque(ty(&mut terms)?, Diagnostic::new(&origin, "is opaque").into()),
            _ => operator(mnemonic, &shapes, &mut terms)?,
        };
        terms.finish()?;
        let value =
            self.graph.add(op, &operands, origin).map_err(|error| format!("other operands: {error}"))?;
        if mnemonic == "input" {
            self.graph.inputs.push(Port { name: name.to_owned(), value });
        }
        self.names.insert(name, value);
        Ok(())
    }

    fn tensor(&self, terms: &mut Terms<'_>) -> Parsed<Tensor> {
        let Type { dtype, shape } = ty(terms)?;
        if nonzero_size(&shape) > MAX_CONSTANT {
            return Err("a smaller constant".into());
        }
        let size = shape.iter().product();
        let values: Vec<f64> = match terms.take()? {
            Term::Word("iota") => (0..size).map(|index| index as f64).collect(),
            Term::Word("...") => {
                let default = if dtype.is_float() { [-1.0, 1.0] } else { [0.0, 2.0] };
                let [low, high] = terms.key("range").map_or(Ok(default), |range| range.pair())?;
                let seed = (self.graph.nodes().len() as u64) << 32;
                (seed..).take(size).map(|index| low + (high - low) * noise(index)).collect()
            }
            all @ Term::Word(_) => vec![all.value()?; size],
            each => each.values()?,
        };
        if values.len() != size {
            return Err(format!("{size} values"));
        }
        Ok(if dtype.is_float() {
            Tensor::floats(&shape, values.iter().map(|&x| x as f32).collect()).cast(dtype)
        } else {
            Tensor::ints(&shape, values.iter().map(|&x| x.floor() as i64).collect()).cast(dtype)
        })
    }
}

/// A number from 0 up to 1 that looks unrelated to its neighbours'.
fn noise(index: u64) -> f64 {
    let stir = |x: u64| (x ^ (x >> 31)).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (stir(stir(stir(index))) >> 40) as f64 / f64::from(1 << 24)
}

fn ty(terms: &mut Terms<'_>) -> Parsed<Type> {
    Ok(Type::new(terms.take()?.value::<DType>()?, terms.take()?.values()?))
}

fn operator(mnemonic: &str, shapes: &[&[usize]], terms: &mut Terms<'_>) -> Parsed<Op> {
    let shape = |operand: usize| shapes.get(operand).copied().ok_or("operands that are defined");
    let axis = |terms: &mut Terms<'_>| terms.required("axis")?.value();
    Ok(match mnemonic {
        "select" => Op::Select,
        "cast" => Op::Cast(terms.take()?.value()?),
        "fake_quant" => Op::FakeQuant(grid(terms)?),
        "convolution" => {
            let [_, kernel @ .., _] = shape(1)? else { return Err("a weight of at least two axes".into()) };
            Op::Convolution { windows: windows(kernel, terms)?, groups: terms.value_or("groups", 1)? }
        }
        "mat_mul" => Op::MatMul,
        "pool" => {
            let kernel = terms.required("kernel")?.values()?;
            Op::Pool { kind: terms.take()?.value()?, windows: windows(&kernel, terms)? }
        }
        "resize" => {
            Op::Resize { interpolation: terms.take()?.value()?, samplings: samplings(shape(0)?, terms)? }
        }
        "reduce" => Op::Reduce { reduction: terms.take()?.value()?, axes: terms.take()?.values()? },
        "scan" => Op::Scan { reduction: terms.take()?.value()?, axis: axis(terms)? },
        "arg_max" => Op::ArgMax { axis: axis(terms)? },
        "softmax" => Op::Softmax {
            axis: axis(terms)?,
            log: terms.value_or("log", false)?,
            empty_row: terms.value_or("empty_row", EmptyRow::Nan)?,
        },
        "normalize" => Op::Normalize {
            axes: terms.take()?.values()?,
            centered: terms.value_or("centered", false)?,
            epsilon: terms.value_or("epsilon", 0.0)?,
        },
        "fourier" => {
            let length = terms.take()?.value()?;
            let (parts, bins) = (terms.value_or("parts", 2)?, terms.value_or("bins", length)?);
            Op::Fourier(Fourier { length, parts, bins, inverse: terms.value_or("inverse", false)? })
        }
        "reshape" => Op::Reshape(terms.take()?.values()?),
        "permute" => Op::Permute(terms.take()?.values()?),
        "slice" => {
            let (spans, lengths) = (terms.take()?, shape(0)?.iter().chain(std::iter::repeat(&0)));
            let spans = spans.items().iter().zip(lengths).map(|(term, &length)| span(term.word()?, length));
            Op::Slice(spans.collect::<Parsed<_>>()?)
        }
        "concat" => Op::Concat { axis: axis(terms)? },
        "pad" => Op::Pad { amounts: terms.take()?.pairs()?, value: terms.value_or("value", 0.0)? },
        "tile" => Op::Tile(terms.take()?.values()?),
        "reverse" => Op::Reverse { axis: axis(terms)? },
        "gather" => Op::Gather { axis: axis(terms)? },
        "scatter" => Op::Scatter { axis: axis(terms)?, accumulate: terms.value_or("accumulate", false)? },
        "sort" => Op::Routine(Routine::Sort {
            count: terms.required("count")?.value()?,
            descending: terms.value_or("descending", false)?,
        }),
        "true_places" => Op::Routine(Routine::TruePlaces),
        "suppress" => Op::Routine(Routine::Suppress {
            overlap: terms.required("overlap")?.value()?,
            count: terms.required("count")?.value()?,
        }),
        "solve" => Op::Routine(Routine::Solve),
        "roi_align" => Op::Routine(Routine::RoiAlign {
            size: terms.required("size")?.pair()?,
            scale: terms.required("scale")?.value()?,
            samples: terms.required("samples")?.value()?,
            aligned: terms.value_or("aligned", false)?,
        }),
        "chain" => Op::Map(Function::Chain(chain(terms.take()?)?.into())),
        _ => match mnemonic.parse().map(Op::Binary).or_else(|_| mnemonic.parse().map(Op::Compare)) {
            Ok(op) => op,
            Err(_) => Op::Map(function(mnemonic, terms)?),
        },
    })
}

fn function(mnemonic: &str, terms: &mut Terms<'_>) -> Parsed<Function> {
    let mut function = mnemonic.parse().map_err(|_| format!("an operator, not `{mnemonic}`"))?;
    for (name, parameter) in parameters(&mut function) {
        *parameter = terms.required(name)?.value()?;
    }
    match function {
        Function::Clamp { min, max } if min > max || min.is_nan() || max.is_nan() => {
            Err("ordered bounds".into())
        }
        _ => Ok(function),
    }
}

fn chain(group: Term<'_>) -> Parsed<Chain> {
    let Term::Group(statements) = group else { return Err("steps in parentheses".into()) };
    let step = |(index, mut terms): (usize, Terms<'_>)| {
        let head = terms.take()?.word()?;
        let operands = terms.take_known(|name| name.strip_prefix('s')?.parse().ok().filter(|&at| at < index));
        let step = match (head, head.parse()) {
            ("x", _) => Step::Variable,
            (_, Ok(number)) => Step::Constant(number),
            _ => Step::of(&operator(head, &[], &mut terms)?, &operands).ok_or("a pointwise step")?,
        };
        terms.finish().map(|()| step)
    };
    Ok(Chain { steps: statements.into_iter().enumerate().map(step).collect::<Parsed<_>>()? })
}

fn grid(terms: &mut Terms<'_>) -> Parsed<Grid> {
    let scales = terms.required("scale")?.values()?;
    let zero_points = terms.values_or("zero_point", vec![0; scales.len()])?;
    let [min, max] = terms.key("range").map_or(Ok(INT8), |range| range.pair())?;
    let axis = terms.key("axis").map(|axis| axis.value()).transpose()?;
    if scales.is_empty() || min >= max {
        return Err("a grid with points".into());
    }
    Ok(Grid { axis, scales, zero_points, min, max })
}

fn windows(kernel: &[usize], terms: &mut Terms<'_>) -> Parsed<Vec<Window>> {
    let strides = terms.values_or("stride", vec![1; kernel.len()])?;
    let dilations = terms.values_or("dilation", vec![1; kernel.len()])?;
    let pads = terms.key("pad").map_or(Ok(vec![[0, 0]; kernel.len()]), |pads| pads.pairs())?;
    if pads.len() != kernel.len() {
        return Err("padding for each spatial axis".into());
    }
    let window = |(&kernel, stride, dilation, [before, after]): (&usize, _, _, [usize; 2])| Window {
        kernel,
        stride,
        dilation,
        before,
        after,
    };
    Ok(izip!(kernel, strides, dilations, pads).map(window).collect())
}

fn samplings(shape: &[usize], terms: &mut Terms<'_>) -> Parsed<Vec<Sampling>> {
    let lengths: Vec<usize> = terms.required("size")?.values()?;
    let spatial = &shape[shape.len().saturating_sub(lengths.len() + 1)..];
    let ratios = lengths.iter().zip(spatial).map(|(&to, &from)| from as f32 / to as f32).collect();
    let steps = terms.values_or("step", ratios)?;
    let alignments = match terms.key("align") {
        Some(all @ Term::Word(_)) => vec![all.value()?; lengths.len()],
        Some(each) => each.values()?,
        None => vec![Alignment::Index; lengths.len()],
    };
    let sampling = |(length, step, alignment)| Sampling { length, step, alignment };
    Ok(izip!(lengths, steps, alignments).map(sampling).collect())
}

/// `start:end:step`, as in Python.
fn span(word: &str, length: usize) -> Parsed<Span> {
    let mut parts = word.splitn(3, ':');
    let mut part = |default| match parts.next() {
        None | Some("") => Ok(default),
        Some(number) => number.parse().map_err(|_| format!("`start:end:step`, not `{word}`")),
    };
    let (start, end, step): (_, usize, _) = (part(0)?, part(length)?, part(1)?);
    Ok(Span { start, length: end.saturating_sub(start).div_ceil(step.max(1)), step })
}
