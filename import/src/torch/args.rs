//! A node's arguments, as a row reads them. One that the row leaves unread is refused, not ignored.

use std::cell::Cell;

use graph::compose::{Complex, Known, malformed};
use graph::{Builder, DType, Diagnostic, Tensor, Type, Val};

use super::value::{FromValue, Value, promote, tensor_priority};
use super::{Result, refusals};

/// What every row may leave unread: where the result lives, and its type, which the archive records.
const ALWAYS_IGNORED: [&str; 8] =
    ["dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "dim_order", "out"];

/// A result as the archive records it. A length is `None` where it depends on the data.
#[derive(Clone)]
pub(super) struct Expected {
    pub(super) dtype: DType,
    pub(super) shape: Vec<Option<usize>>,
    /// Whether it has two parts, each of this type.
    pub(super) is_complex: bool,
    /// The refusal, if the core IR lacks its real element type.
    pub(super) untyped: Option<Diagnostic>,
}

impl Expected {
    /// The type, with 1 for each length that depends on the data.
    pub(super) fn stand_in(&self) -> Type {
        Type::new(self.dtype, self.shape.iter().map(|length| length.unwrap_or(1)).collect::<Vec<_>>())
    }
}

/// Where a tensor's elements lie in its storage.
#[derive(Default)]
pub(super) struct Layout {
    pub(super) strides: Vec<usize>,
    pub(super) offset: usize,
}

pub(super) struct Args<'a, 'b> {
    pub(super) builder: &'b Builder,
    pub(super) known: &'a Known,
    /// The first argument's.
    pub(super) layout: &'a Layout,
    values: Vec<(&'a str, Value<'b>, Cell<bool>)>,
    /// The arguments that PyTorch would write to, and the row does not.
    spoiled: Cell<&'static [&'static str]>,
    copies: Cell<bool>,
    /// Not empty, once a row sees them.
    results: &'a [Expected],
}

impl<'a, 'b> Args<'a, 'b> {
    pub(super) fn new(
        builder: &'b Builder,
        known: &'a Known,
        layout: &'a Layout,
        values: Vec<(&'a str, Value<'b>)>,
        results: &'a [Expected],
    ) -> Self {
        let values = values.into_iter().map(|(name, value)| (name, value, Cell::new(false))).collect();
        Self { builder, known, layout, values, spoiled: Cell::default(), copies: Cell::default(), results }
    }

    /// The same call with other values, none of which has been read.
    pub(super) fn with_values(&self, change: impl Fn(&str, &Value<'b>) -> Value<'b>) -> Self {
        let values = self.values.iter().map(|(name, value, _)| (*name, change(name, value))).collect();
        Self::new(self.builder, self.known, self.layout, values, self.results)
    }

    /// How many complex tensors and numbers are among the arguments.
    pub(super) fn complex_count(&self) -> usize {
        self.values.iter().map(|entry| entry.1.complex_count()).sum()
    }

    pub(super) fn gives_complex(&self) -> bool {
        self.results.iter().any(|result| result.is_complex)
    }

    pub(super) fn refuse(&self, problem: impl Into<String>) -> Diagnostic {
        Diagnostic::new(&self.builder.origin(), problem)
    }

    /// For what PyTorch itself would have rejected.
    pub(super) fn require(&self, holds: bool) -> Result<()> {
        if holds { Ok(()) } else { Err(self.malformed()) }
    }

    pub(super) fn malformed(&self) -> Diagnostic {
        malformed(self.builder)
    }

    /// The argument, unless it is left out or None. `self` stands for the first, whatever its name.
    pub(super) fn optional<T: FromValue<'b>>(&self, name: &str) -> Result<Option<T>> {
        let named = self.values.iter().find(|entry| entry.0 == name);
        let Some((name, value, read)) = named.or(self.values.first().filter(|_| name == "self")) else {
            return Ok(None);
        };
        read.set(true);
        Option::from_value(value, self.known).ok_or_else(|| {
            if value.tensors().iter().all(|&tensor| self.known.contains(tensor)) {
                let refusal = self.refuse(format!("has a value for `{name}` that tosaic cannot take"));
                return crate::limits::naming_excess(refusal, Vec::from_value(value, self.known));
            }
            self.refuse(format!("has a `{name}` that is computed from the model's inputs"))
                .limit("it must be known when the model is compiled")
                .help("make it a constant, or express the step with torch.where or torch.gather")
        })
    }

    pub(super) fn get<T: FromValue<'b>>(&self, name: &str) -> Result<T> {
        self.optional(name)?
            .ok_or_else(|| self.refuse(format!("is an overload without `{name}`, which tosaic lacks")))
    }

    pub(super) fn or<T: FromValue<'b>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.values.iter().any(|entry| entry.0 == name && !matches!(entry.1, Value::None))
    }

    pub(super) fn is_tensor(&self, name: &str) -> bool {
        self.values.iter().any(|entry| entry.0 == name && matches!(entry.1, Value::Tensor(_)))
    }

    /// Whether the argument is a tensor or a number that the model's inputs decide.
    pub(super) fn is_computed(&self, name: &str) -> bool {
        let mut tensors =
            self.values.iter().filter(|entry| entry.0 == name).flat_map(|entry| entry.1.tensors());
        tensors.any(|tensor| !self.known.contains(tensor))
    }

    /// The first of `names` that is given, for overloads that name one argument differently.
    pub(super) fn either<'n>(&self, names: &[&'n str]) -> &'n str {
        names.iter().find(|name| self.has(name)).unwrap_or(&names[0])
    }

    /// Marks arguments that make no difference in inference, or that the result's shape already tells.
    pub(super) fn ignore(&self, names: &[&str]) {
        self.values.iter().filter(|entry| names.contains(&entry.0)).for_each(|entry| entry.2.set(true));
    }

    /// For a call that others, from [`Self::with_values`], have carried out.
    pub(super) fn ignore_all(&self) {
        self.values.iter().for_each(|entry| entry.2.set(true));
    }

    /// Marks arguments whose new contents the row does not compute, so that reading them later is refused.
    pub(super) fn spoil(&self, names: &'static [&'static str]) {
        self.ignore(names);
        self.spoiled.set(names);
    }

    pub(super) fn spoiled(&self) -> &'static [&'static str] {
        self.spoiled.get()
    }

    /// For a row of views: tells whether this call gives a copy instead.
    pub(super) fn set_copies(&self, copies: bool) {
        self.copies.set(copies);
    }

    pub(super) fn copies(&self) -> bool {
        self.copies.get()
    }

    pub(super) fn unread(&self) -> Option<&str> {
        let mut unread = self.values.iter().filter(|entry| !entry.2.get()).map(|entry| entry.0);
        unread.find(|name| self.has(name) && !ALWAYS_IGNORED.contains(name))
    }

    /// The first argument, in its own type.
    pub(super) fn input(&self) -> Result<Val<'b>> {
        self.get("self")
    }

    pub(super) fn result_dtype(&self) -> DType {
        self.results[0].dtype
    }

    pub(super) fn result_count(&self) -> usize {
        self.results.len()
    }

    pub(super) fn result_shape(&self, result: usize) -> Result<Vec<usize>> {
        let shape = &self.results.get(result).ok_or_else(|| self.malformed())?.shape;
        shape.iter().copied().collect::<Option<_>>().ok_or_else(|| refusals::unsized_result(self.builder))
    }

    /// The first result's shape.
    pub(super) fn shape(&self) -> Result<Vec<usize>> {
        self.result_shape(0)
    }

    /// The type to compute in: the result's, unless that cannot hold an operand.
    pub(super) fn dtype(&self) -> DType {
        let values = self.values.iter().filter(|entry| entry.0 != "eps").map(|entry| &entry.1);
        match self.result_dtype() {
            DType::F16 if values.clone().any(Value::exceeds_half) => DType::F32,
            DType::BF16 if values.clone().any(Value::exceeds_bfloat16) => DType::F32,
            DType::F8E4M3 | DType::F8E5M2 => DType::F32,
            // An in-place form narrows its result only at the end.
            dtype if dtype.is_integer() => {
                let priority = tensor_priority(self.results[0].shape.len());
                let integers = values.filter_map(Value::promotion).filter(|operand| operand.1.is_integer());
                integers.fold(dtype, |dtype, operand| promote((priority, dtype), operand))
            }
            dtype => dtype,
        }
    }

    /// A tensor or a number, as a value of `dtype`.
    pub(super) fn cast(&self, name: &str, dtype: DType) -> Result<Val<'b>> {
        Ok(match self.get(name)? {
            Value::Tensor(tensor) => tensor.cast(dtype),
            Value::Int(number) => self.builder.constant(Tensor::ints(&[], vec![number]).cast(dtype)),
            _ => self.builder.scalar(dtype, self.get(name)?),
        })
    }

    /// A tensor or a number, promoted to the type to compute in.
    pub(super) fn operand(&self, name: &str) -> Result<Val<'b>> {
        self.cast(name, self.dtype())
    }

    pub(super) fn optional_operand(&self, name: &str) -> Result<Option<Val<'b>>> {
        self.has(name).then(|| self.operand(name)).transpose()
    }

    /// As `operand`, but float16 is widened: for rows of several steps, which PyTorch takes in float32.
    pub(super) fn wide(&self, name: &str) -> Result<Val<'b>> {
        self.cast(name, if self.dtype().is_float() { DType::F32 } else { self.dtype() })
    }

    /// A real or complex tensor or number, in float32.
    pub(super) fn complex(&self, name: &str) -> Result<Complex<'b>> {
        let part = |part: fn(&Value<'b>) -> Value<'b>| {
            self.with_values(|_, value| part(value)).cast(name, DType::F32)
        };
        let is_complex = matches!(self.get(name)?, Value::Complex(_));
        Ok(Complex {
            re: part(Value::real_part)?,
            im: is_complex.then(|| part(Value::imaginary_part)).transpose()?,
        })
    }

    /// Two operands in the type that PyTorch promotes them to, for a row whose result has another.
    pub(super) fn common(&self, names: [&str; 2]) -> Result<[Val<'b>; 2]> {
        let promotion = |name| self.get::<Value<'b>>(name)?.promotion().ok_or_else(|| self.malformed());
        let dtype = promote(promotion(names[0])?, promotion(names[1])?);
        Ok([self.cast(names[0], dtype)?, self.cast(names[1], dtype)?])
    }

    /// An axis of a tensor of `rank`, counted from either end. Rank 0 has the axis 0, as in PyTorch.
    pub(super) fn wrap(&self, dim: i64, rank: usize) -> Result<usize> {
        let rank = rank.max(1) as i64;
        self.require((-rank..rank).contains(&dim)).map(|()| dim.rem_euclid(rank) as usize)
    }

    pub(super) fn axis(&self, name: &str, default: i64, rank: usize) -> Result<usize> {
        self.wrap(self.or(name, default)?, rank)
    }

    /// Empty if the argument is left out.
    pub(super) fn axes(&self, name: &str, rank: usize) -> Result<Vec<usize>> {
        self.or(name, Vec::new())?.into_iter().map(|dim| self.wrap(dim, rank)).collect()
    }

    /// A size for each of `count` axes, of which one may stand for all.
    pub(super) fn sizes(&self, name: &str, count: usize, default: &[usize]) -> Result<Vec<usize>> {
        let given = self.or(name, Vec::new())?;
        match if given.is_empty() { default } else { &given } {
            &[size] => Ok(vec![size; count]),
            sizes => self.require(sizes.len() == count).map(|()| sizes.to_vec()),
        }
    }
}
