//! The value of a formula in the dynamic sizes: SymPy's `Mul(Integer(2), Symbol('s0'))`, or a guard in
//! Python such as `L['x'].size()[2] % 2 == 0`.

use std::collections::HashMap;

use graph::{BinaryOp, Comparison};
use itertools::Itertools;

use crate::torch::archive::schema::Recorded;

const MAX_NESTING: usize = 100;

/// Python's infix operators with their precedence, each before any that it begins with.
const INFIX: [(&str, u8, &str); 15] = [
    ("or", 1, "Or"),
    ("and", 2, "And"),
    ("==", 3, "Equality"),
    ("!=", 3, "Unequality"),
    ("<=", 3, "LessThan"),
    (">=", 3, "GreaterThan"),
    ("<", 3, "StrictLessThan"),
    (">", 3, "StrictGreaterThan"),
    ("+", 4, "Add"),
    ("-", 4, "Sub"),
    ("**", 7, "Pow"),
    ("*", 5, "Mul"),
    ("//", 5, "FloorDiv"),
    ("/", 5, "Rational"),
    ("%", 5, "Mod"),
];
const NEGATION: u8 = 6;
/// What may stand before a function's plain name.
const PREFIXES: [&str; 4] = ["math.", "torch.sym_", "torch._sym_", "OpaqueUnaryFn_"];

/// The values of symbols such as `s0`, and of the inputs' sizes as `x.2`. A bool is 0 or 1.
#[derive(Clone, Default)]
pub(super) struct Symbols(HashMap<String, f64>);

impl Symbols {
    pub(super) fn define(&mut self, symbol: &str, value: f64) {
        self.0.insert(symbol.to_owned(), value);
    }

    pub(super) fn get(&self, symbol: &str) -> Option<f64> {
        self.0.get(symbol).copied()
    }

    /// `None` if the formula has a symbol without a value, or cannot be read.
    pub(super) fn evaluate(&self, formula: &str) -> Option<f64> {
        let mut parser = Parser { rest: formula, symbols: self, depth: 0 };
        parser.expression(0).filter(|_| parser.rest.trim().is_empty())
    }

    pub(super) fn value(&self, recorded: &Recorded) -> Option<f64> {
        match recorded {
            Recorded::Int(number) => Some(*number as f64),
            Recorded::Bool(truth) => Some(f64::from(*truth)),
            Recorded::Float(number) => Some(number.0),
            Recorded::Formula { expr_str, .. } => self.evaluate(expr_str),
        }
    }

    pub(super) fn size(&self, recorded: &Recorded) -> Option<usize> {
        self.value(recorded).filter(|&size| size >= 0.0).map(|size| size as usize)
    }

    /// Defines the one unknown symbol of a linear formula, so that the formula has `value`.
    pub(super) fn solve(&mut self, recorded: &Recorded, value: f64) {
        let Recorded::Formula { expr_str: formula, .. } = recorded else { return };
        let symbols = formula.split("Symbol('").skip(1).filter_map(|rest| rest.split('\'').next());
        let Ok(unknown) = symbols.unique().filter(|name| self.get(name).is_none()).exactly_one() else {
            return;
        };
        let mut at = |guess: f64| {
            self.define(unknown, guess);
            self.evaluate(formula).unwrap_or(f64::NAN)
        };
        let (offset, next) = (at(0.0), at(1.0));
        let guess = (value - offset) / (next - offset);
        if at(if formula.contains("integer=True") { guess.round() } else { guess }) != value {
            self.0.remove(unknown);
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
    symbols: &'a Symbols,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    /// Reads on while the operators bind tighter than `precedence`.
    fn expression(&mut self, precedence: u8) -> Option<f64> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= MAX_NESTING)?;
        let mut value = self.operand()?;
        while let Some(&(token, tighter, function)) = INFIX
            .iter()
            .find(|infix| self.rest.trim_start().starts_with(infix.0))
            .filter(|infix| infix.1 > precedence)
        {
            self.eat(token);
            value = call(function, &[value, self.expression(tighter)?])?;
        }
        self.depth -= 1;
        Some(value)
    }

    fn operand(&mut self) -> Option<f64> {
        if self.eat("-") {
            self.expression(NEGATION).map(|value| -value)
        } else if self.eat("(") {
            self.expression(0).filter(|_| self.eat(")"))
        } else if self.eat("'") {
            self.until("'").and_then(|text| text.parse().ok().or_else(|| self.symbols.get(text)))
        } else if self.eat("L[") {
            let path = self.until(".size()[")?.split(|c: char| !c.is_alphanumeric() && c != '_');
            let input = path.filter(|part| !part.is_empty()).join("_").to_lowercase();
            self.symbols.get(&format!("{input}.{}", self.until("]")?))
        } else {
            self.word()
        }
    }

    fn word(&mut self) -> Option<f64> {
        let rest = self.rest.trim_start();
        let word;
        (word, self.rest) = rest
            .split_at(rest.find(|c: char| !c.is_alphanumeric() && !"_.".contains(c)).unwrap_or(rest.len()));
        let word = PREFIXES.iter().find_map(|prefix| word.strip_prefix(prefix)).unwrap_or(word);
        match word {
            "true" | "True" => Some(1.0),
            "false" | "False" => Some(0.0),
            "not" => self.expression(2).and_then(|value| call("Not", &[value])),
            // The value of a keyword argument, which the functions ignore.
            _ if !self.rest.trim_start().starts_with("==") && self.eat("=") => self.expression(0),
            _ if self.eat("(") => {
                let mut arguments = vec![self.expression(0)?];
                while self.eat(",") {
                    arguments.push(self.expression(0)?);
                }
                call(word, &arguments).filter(|_| self.eat(")"))
            }
            _ => word.parse().ok(),
        }
    }
}

fn call(function: &str, arguments: &[f64]) -> Option<f64> {
    let all = arguments.iter().copied();
    let compare = |comparison: Comparison, a: f64, b: f64| f64::from(comparison.holds(a, b));
    Some(match (function, arguments) {
        ("Symbol" | "Integer" | "Float" | "ToFloat" | "float" | "Identity", &[x, ..]) => x,
        ("Add", _) => all.sum(),
        ("Mul", _) => all.product(),
        ("Max" | "max" | "Or", _) => all.reduce(f64::max)?,
        ("Min" | "min" | "And", _) => all.reduce(f64::min)?,
        ("Sub", &[a, b]) => a - b,
        ("Rational" | "IntTrueDiv" | "FloatTrueDiv", &[a, b]) => a / b,
        ("FloorDiv" | "CleanDiv", &[a, b]) => (a / b).floor(),
        ("CeilDiv", &[a, b]) => (a / b).ceil(),
        ("Mod" | "PythonMod", &[a, b]) => BinaryOp::Remainder.value(a, b),
        ("Pow" | "PowByNatural" | "FloatPow", &[a, b]) => BinaryOp::Pow.value(a, b),
        ("floor" | "FloorToInt", &[x]) => x.floor(),
        ("ceiling" | "CeilToInt" | "ceil", &[x]) => x.ceil(),
        ("TruncToInt" | "TruncToFloat" | "trunc", &[x]) => x.trunc(),
        ("RoundToInt" | "round", &[x]) => x.round_ties_even(),
        ("Abs" | "abs", &[x]) => x.abs(),
        ("sqrt", &[x]) => x.sqrt(),
        ("log2", &[x]) => libm::log2(x),
        ("Not", &[x]) => f64::from(x == 0.0),
        ("Equality", &[a, b]) => compare(Comparison::Eq, a, b),
        ("Unequality", &[a, b]) => compare(Comparison::Ne, a, b),
        ("LessThan", &[a, b]) => compare(Comparison::Le, a, b),
        ("GreaterThan", &[a, b]) => compare(Comparison::Ge, a, b),
        ("StrictLessThan", &[a, b]) => compare(Comparison::Lt, a, b),
        ("StrictGreaterThan", &[a, b]) => compare(Comparison::Gt, a, b),
        ("ExprCondPair", &[_, 0.0]) => f64::NAN,
        ("ExprCondPair", &[value, _]) => value,
        ("Piecewise", _) => all.into_iter().find(|value| !value.is_nan())?,
        _ => return None,
    })
}
