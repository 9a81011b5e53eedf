//! `tosaic lut`

use std::sync::Arc;

use graph::{Chain, Function, Graph, Op, ParseError, Step};
use itertools::Itertools;
use lut::{Base, Lines, Pieces};
use quant::{Quantization, Width};
use serde_json::{Value, json};
use strum::VariantNames;

use super::terminal;
use crate::error::{Error, Result};

const ENTRIES_PER_LINE: usize = 16;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A function, such as `log1p` or "leaky_relu slope=0.1". Several apply in order, and give one table
    #[arg(required = true, value_parser = function)]
    functions: Vec<Function>,
    /// The type of the input and the output
    #[arg(long, default_value = "int8", ignore_case = true)]
    dtype: Type,
    /// The inputs that the table covers
    #[arg(long, value_name = "LOW,HIGH", default_value = "-8,8", value_parser = range, allow_hyphen_values = true)]
    input_range: [f64; 2],
    /// The input's scale, in place of its range
    #[arg(long, value_name = "SCALE", value_parser = scale, conflicts_with = "input_range")]
    input_scale: Option<f64>,
    /// The input's zero point [default: 0]
    #[arg(long, value_name = "CODE", requires = "input_scale", allow_negative_numbers = true)]
    input_zero_point: Option<i8>,
    /// The results that the table covers [default: all finite ones]
    #[arg(long, value_name = "LOW,HIGH", value_parser = range, allow_hyphen_values = true)]
    output_range: Option<[f64; 2]>,
    /// The output's scale, in place of its range
    #[arg(long, value_name = "SCALE", value_parser = scale, conflicts_with = "output_range")]
    output_scale: Option<f64>,
    /// The output's zero point [default: 0]
    #[arg(long, value_name = "CODE", requires = "output_scale", allow_negative_numbers = true)]
    output_zero_point: Option<i8>,
    /// Print the table as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Type {
    /// 256 entries
    Int8,
    /// 513 knots, with interpolation between them, or several such tables
    Int16,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let applied = self.functions.iter().enumerate().map(|(at, step)| Step::Apply(step.clone(), at));
        let steps = std::iter::once(Step::Variable).chain(applied).collect();
        let function = Function::Chain(Arc::new(Chain { steps }));
        let f = |x: f64| function.stored_value(x);
        let input = self.quantization(self.input_scale, self.input_zero_point, self.input_range)?;
        let results = (input.min..=input.max).map(|code| f(input.real(code))).filter(|y| y.is_finite());
        let reached = results.minmax().into_option().ok_or_else(|| {
            Error::new("the function has no finite value on these inputs")
                .help("choose another --input-range")
        })?;
        let range = self.output_range.unwrap_or(reached.into());
        let output = self.quantization(self.output_scale, self.output_zero_point, range)?;

        let [from, to] = [input, output].map(|Quantization { scale, zero_point, min, max, .. }| lut::Codes {
            scale,
            zero_point,
            min,
            max,
        });
        let lut::Table { entries, worst_error } = match self.dtype {
            Type::Int8 => {
                let table = lut::int8(f, from, to);
                lut::Table {
                    entries: table.entries.into_iter().map(i16::from).collect(),
                    worst_error: table.worst_error,
                }
            }
            Type::Int16 => lut::int16(f, from, to),
        };
        let pieces = matches!(self.dtype, Type::Int16)
            .then(|| lower::fit_pieces(&function, input, output, lut::TOLERANCE))
            .filter(|pieces| !(matches!(pieces.base, Base::Table(_)) && pieces.patches.is_empty()));
        if self.json {
            let side = |side: Quantization| json!({"scale": side.scale, "zero_point": side.zero_point});
            let mut all = json!({"input": side(input), "output": side(output), "worst_error": worst_error, "entries": entries});
            if let Some(pieces) = &pieces {
                all["pieces"] = Piece::all(pieces, input).into_iter().map(Piece::json).collect();
                all["worst_error_in_pieces"] = pieces.worst_error.into();
            }
            return terminal::print_json(&all);
        }
        let side = |side: Quantization| {
            let [scale, low, high] = [side.scale, side.real(side.min), side.real(side.max)].map(|x| x as f32);
            format!("scale {scale:?}, zero point {}, from {low:?} to {high:?}", side.zero_point)
        };
        let column = input.min.to_string().len();
        let body = match &pieces {
            None => format!("worst error: {worst_error:.2} steps\n{}", rows(&entries, column)),
            Some(pieces) => format!(
                "worst error: {:.2} steps\nwith one table: {worst_error:.2} steps\n{}",
                pieces.worst_error,
                (1..).zip(Piece::all(pieces, input)).map(|(number, it)| it.text(number, column)).format("\n")
            ),
        };
        terminal::print(format!("input: {}\noutput: {}\n{body}\n", side(input), side(output)))
    }

    fn quantization(
        &self,
        scale: Option<f64>,
        zero_point: Option<i8>,
        [low, high]: [f64; 2],
    ) -> Result<Quantization> {
        let (width, zero_point) = match (self.dtype, zero_point.unwrap_or(0)) {
            (Type::Int8, zero_point) => (Width::Int8, zero_point.into()),
            (Type::Int16, 0) => (Width::Int16, 0),
            (Type::Int16, _) => return Err(Error::new("TOSA allows no zero point but 0 in int16")),
        };
        match scale {
            Some(scale) => Ok(Quantization::new(width, scale, zero_point)),
            None if (high.max(-low) as f32).is_finite() => Ok(Quantization::covering(width, low, high)),
            None => Err(Error::new(format!("the range from {low:e} to {high:e} is beyond float32"))
                .help("choose a smaller --input-range or --output-range")),
        }
    }
}

fn rows(entries: &[i16], column: usize) -> String {
    let row = |row: &[i16]| row.iter().map(|entry| format!("{entry:column$},")).join(" ");
    entries.chunks(ENTRIES_PER_LINE).map(row).join("\n")
}

/// One term of a function that takes more than one table.
struct Piece<'p> {
    description: String,
    /// Its kind and its numbers.
    facts: Value,
    tables: Vec<(&'static str, &'p [i16])>,
}

impl<'p> Piece<'p> {
    fn all(pieces: &'p Pieces, input: Quantization) -> Vec<Self> {
        let real = |code: i16| input.real(code.into()) as f32;
        let base = match &pieces.base {
            Base::Table(knots) => Self {
                description: "a table over all inputs".to_owned(),
                facts: json!({"kind": "table"}),
                tables: vec![("knots", knots)],
            },
            Base::Halved(knots) => Self {
                description: "twice a table over all inputs".to_owned(),
                facts: json!({"kind": "halved"}),
                tables: vec![("knots", knots)],
            },
            Base::Lines(Lines { borders, values, slopes }) => Self {
                description: "a line for each knot, up to the jump or kink beside it".to_owned(),
                facts: json!({"kind": "lines"}),
                tables: [("borders", &borders[..]), ("values", values)]
                    .into_iter()
                    .chain(slopes.as_deref().map(|slopes| ("slopes", slopes)))
                    .collect(),
            },
            Base::Periodic(periodic) => {
                let [period, rise] =
                    [periodic.length() * input.scale, periodic.steps_per_period()].map(|x| x as f32);
                Self {
                    description: format!("whole periods of {period:?}, each {rise:?} steps above the last"),
                    facts: json!({"kind": "periods", "period": period, "rise": rise}),
                    tables: periodic.knots.as_deref().map(|knots| ("knots", knots)).into_iter().collect(),
                }
            }
        };
        let patches = pieces.patches.iter().map(|patch| {
            let (low, high) = (real(*patch.codes().start()), real(*patch.codes().end()));
            Self {
                description: format!("plus a table from {low:?} to {high:?}, {} times as fine", patch.zoom),
                facts: json!({"kind": "patch", "centre": patch.centre, "zoom": patch.zoom}),
                tables: vec![("knots", &patch.knots)],
            }
        });
        std::iter::once(base).chain(patches).collect()
    }

    fn json(mut self) -> Value {
        self.tables.iter().for_each(|&(name, entries)| self.facts[name] = entries.into());
        self.facts
    }

    fn text(self, number: usize, column: usize) -> String {
        let tables =
            self.tables.iter().map(|(name, entries)| format!("\n{name}:\n{}", rows(entries, column)));
        format!("piece {number}: {}{}", self.description, tables.format(""))
    }
}

/// In the words of the core IR's text form.
fn function(text: &str) -> Result<Function, String> {
    let text = text.trim().to_lowercase();
    let (name, parameters) = text.split_once(char::is_whitespace).unwrap_or((&text, ""));
    let mut names = Function::VARIANTS.iter().filter(|&&name| name != "chain");
    if !names.clone().contains(&name) {
        return Err(format!("choose one of {}", names.join(", ")));
    }
    let parsed = format!("x = input f32[1]\ny = {name} x {parameters}\noutput y").parse::<Graph>();
    let graph = parsed.map_err(|error| match error {
        ParseError::Syntax { expected, .. } => format!("expected {expected}, as in \"leaky_relu slope=0.1\""),
        ParseError::Graph(error) => error.to_string(),
    })?;
    let function = |(_, node): (_, &graph::Node)| {
        if let Op::Map(function) = &node.op { Some(function.clone()) } else { None }
    };
    graph.nodes().find_map(function).ok_or_else(|| "expected a function".to_owned())
}

fn scale(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&scale: &f64| scale > 0.0 && scale.is_finite())
        .ok_or("expected a positive number")
}

fn range(text: &str) -> Result<[f64; 2], &'static str> {
    let bounds = text.split(',').map(|bound| bound.trim().parse::<f64>().ok()).collect_array();
    match bounds {
        Some([Some(low), Some(high)]) if low < high => Ok([low, high]),
        _ => Err("expected two rising numbers, as in -4,4"),
    }
}
