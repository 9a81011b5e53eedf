//! The walk over an exported graph's nodes: what is done once for all rows.

use std::collections::HashMap;
use std::sync::Arc;

use graph::compose::{Complex, Known};
use graph::{Builder, DType, Diagnostic, Op, Val};
use itertools::Itertools;

use super::args::{Args, Expected, Layout};
use super::formula::Symbols;
use super::lengths::Lengths;
use super::memory::{Memory, View};
use super::table::Call;
use super::value::Value;
use super::{Result, complex, origin, refusals};
use crate::ImportOptions;
use crate::limits::{check_graph, check_type};
use crate::torch::archive::ReadError;
use crate::torch::archive::schema::{self, Argument, NamedArgument, Node, Recorded};

pub(super) struct Importer<'b> {
    pub(super) builder: &'b Builder,
    pub(super) memory: Memory<'b>,
    pub(super) known: Known,
    pub(super) lengths: Lengths<'b>,
    pub(super) symbols: Symbols,
    pub(super) options: &'b ImportOptions,
}

#[derive(Clone)]
pub(super) struct Binding<'b> {
    pub(super) view: View<'b>,
    /// For a complex tensor, whose `view` is its real part.
    pub(super) imaginary: Option<View<'b>>,
    /// Why the core IR has no type for the tensor. Whatever reads it is refused for the same reason.
    pub(super) untyped: Option<Box<Diagnostic>>,
}

impl<'b> Binding<'b> {
    pub(super) fn views(&self) -> impl Iterator<Item = View<'b>> {
        std::iter::once(self.view).chain(self.imaginary)
    }

    /// What the tensor holds now.
    pub(super) fn read(&self, memory: &Memory<'b>) -> Complex<'b> {
        Complex { re: memory.read(self.view), im: self.imaginary.map(|view| memory.read(view)) }
    }
}

/// A graph or a subgraph, with its tensors so far. A number computed from the data is a tensor of rank 0.
pub(super) struct Scope<'a, 'b> {
    pub(super) graph: &'a schema::Graph,
    pub(super) prefix: String,
    pub(super) bindings: HashMap<&'a str, Binding<'b>>,
}

impl<'a, 'b> Scope<'a, 'b> {
    pub(super) fn binding(&self, name: &str) -> Result<&Binding<'b>, ReadError> {
        self.bindings.get(name).ok_or_else(|| ReadError::Damaged(format!("nothing makes the value `{name}`")))
    }

    fn bindings_in(
        &self,
        inputs: impl IntoIterator<Item = &'a NamedArgument>,
    ) -> impl Iterator<Item = &Binding<'b>> {
        inputs.into_iter().flat_map(|input| input.arg.names()).filter_map(|name| self.bindings.get(name))
    }

    fn number(&self, name: &str) -> Option<(DType, &'a Recorded)> {
        let schema::Graph { sym_int_values, sym_bool_values, sym_float_values, .. } = self.graph;
        let kinds =
            [(DType::I64, sym_int_values), (DType::Bool, sym_bool_values), (DType::F32, sym_float_values)];
        kinds.into_iter().find_map(|(dtype, numbers)| Some((dtype, numbers.get(name)?)))
    }
}

impl<'b> Importer<'b> {
    pub(super) fn new(builder: &'b Builder, symbols: Symbols, options: &'b ImportOptions) -> Self {
        Self {
            builder,
            memory: Default::default(),
            known: Default::default(),
            lengths: Default::default(),
            symbols,
            options,
        }
    }

    pub(super) fn run<'a>(&mut self, scope: &mut Scope<'a, 'b>) -> Result<(), ReadError> {
        for node in &scope.graph.nodes {
            self.builder.set_origin(&Arc::new(origin::of_node(node, &scope.prefix)));
            if !self.control(scope, node)? && !self.varying(scope, node)? {
                self.call(scope, node)?;
            }
            check_graph(self.builder)?;
        }
        Ok(())
    }

    /// A number that the sizes decide.
    fn number(&self, scope: &Scope<'_, 'b>, name: &str) -> Option<Value<'b>> {
        let (dtype, recorded) = scope.number(name)?;
        self.symbols.value(recorded).map(|number| match dtype {
            DType::I64 => Value::Int(number as i64),
            DType::Bool => Value::Bool(number != 0.0),
            _ => Value::Float(number),
        })
    }

    pub(super) fn value(&self, scope: &Scope<'_, 'b>, argument: &Argument) -> Result<Value<'b>, ReadError> {
        let tensor = |name: &str| {
            scope.binding(name).map(|binding| match binding.read(&self.memory) {
                Complex { re, im: None } => Value::Tensor(re),
                Complex { re, im: Some(im) } => Value::Complex(Box::new([re, im].map(Value::Tensor))),
            })
        };
        Ok(match argument {
            Argument::None(_) => Value::None,
            Argument::Tensor(named) => tensor(&named.name)?,
            Argument::Tensors(all) => Value::List(all.iter().map(|named| tensor(&named.name)).try_collect()?),
            Argument::Bool(truth) => Value::Bool(*truth),
            Argument::Bools(all) => Value::List(all.iter().copied().map(Value::Bool).collect()),
            Argument::Int(number) => Value::Int(*number),
            Argument::Ints(all) => Value::List(all.iter().copied().map(Value::Int).collect()),
            Argument::Float(number) => Value::Float(number.0),
            Argument::Floats(all) => Value::List(all.iter().map(|number| Value::Float(number.0)).collect()),
            Argument::Complex { real, imag } => Value::Complex(Box::new([real.0, imag.0].map(Value::Float))),
            Argument::Text(text) => Value::Text(text.clone()),
            Argument::Symbolic(name) => self.number(scope, name).map_or_else(|| tensor(name), Ok)?,
            Argument::Either(inner) => self.value(scope, inner)?,
            Argument::List(all) => Value::List(all.iter().map(|item| self.value(scope, item)).try_collect()?),
            Argument::Graph(_) | Argument::Other(_) => Value::Other,
        })
    }

    /// The recorded type of a value.
    pub(super) fn expected(&self, scope: &Scope<'_, 'b>, name: &str) -> Result<Expected, ReadError> {
        let Some(meta) = scope.graph.tensor_values.get(name) else {
            let (dtype, _) =
                scope.number(name).ok_or_else(|| ReadError::Damaged(format!("`{name}` has no type")))?;
            return Ok(Expected { dtype, shape: Vec::new(), is_complex: false, untyped: None });
        };
        let shape = meta
            .sizes
            .iter()
            .map(|size| self.symbols.size(size).or_else(|| self.lengths.capacity(size)))
            .collect();
        let dtype = meta.dtype.among(&self.options.narrow_floats);
        let untyped = dtype.err().map(|kind| refusals::element_type(self.builder, kind));
        let expected = Expected {
            dtype: dtype.unwrap_or(DType::F32),
            shape,
            is_complex: meta.dtype.part().is_some(),
            untyped,
        };
        check_type(name, &expected.stand_in())?;
        Ok(expected)
    }

    pub(super) fn call<'a>(&mut self, scope: &mut Scope<'a, 'b>, node: &'a Node) -> Result<(), ReadError> {
        let call = Call::of(origin::target(node)).or_for_cpu(self.builder);
        let outputs = node.outputs.iter().flat_map(Argument::names).collect_vec();
        let is_arithmetic_on_sizes =
            !outputs.is_empty() && outputs.iter().all(|name| self.number(scope, name).is_some());
        if is_arithmetic_on_sizes || refusals::is_assertion(&call.name) {
            return Ok(());
        }
        let expected: Vec<_> = outputs.iter().map(|name| self.expected(scope, name)).try_collect()?;
        let value =
            |input: &'a NamedArgument| self.value(scope, &input.arg).map(|value| (&*input.name, value));
        let values: Vec<_> = node.inputs.iter().map(value).try_collect()?;
        let operands = values.iter().flat_map(|(_, value)| value.tensors()).collect_vec();

        let inherited =
            scope.bindings_in(&node.inputs).find_map(|binding| binding.untyped.as_deref().cloned());
        let untyped = inherited.or_else(|| expected.iter().find_map(|result| result.untyped.clone()));
        let layout = self.layout(scope, node);
        let args = Args::new(self.builder, &self.known, &layout, values, &expected);
        let built = untyped.map_or_else(|| build(&call, &args), Err);
        let (spoiled, call) = (args.spoiled(), Call { copies: call.copies || args.copies(), ..call });

        let builder = self.builder;
        let opaque = |ty, refusal| builder.add(Op::Opaque(ty, Box::new(refusal)), &operands);
        for (at, (&name, expected)) in outputs.iter().zip(&expected).enumerate() {
            let mut part = |is_imaginary| {
                let pick = |z: &Complex<'b>| if is_imaginary { z.imaginary() } else { z.re };
                let result = built.as_ref().map_err(Clone::clone);
                let result = result.and_then(|results| self.checked(results.get(at).map(pick), expected, at));
                if let Ok(value) = result {
                    self.learn(scope, name, value);
                }
                let refusal = result.clone().err();
                let value = result.unwrap_or_else(|refusal| opaque(expected.stand_in(), refusal));
                (self.place(scope, node, &call, (at, name, is_imaginary), value, refusal.is_some()), refusal)
            };
            let ((view, refusal), imaginary) = (part(false), expected.is_complex.then(|| part(true).0));
            let lacks_type = expected.untyped.is_some() || expected.shape.contains(&None);
            let untyped = refusal.filter(|_| lacks_type).map(Box::new);
            scope.bindings.insert(name, Binding { view, imaginary, untyped });
        }

        // Nothing says which of its arguments a custom operator, or one without a result, writes to. ATen's take
        // the tensors for their results as keywords.
        let is_custom =
            call.row.is_none() && node.target.starts_with("torch.ops.") && call.name.contains("::");
        let may_write = |input: &NamedArgument| outputs.is_empty() || is_custom || input.is_keyword();
        let written = node
            .inputs
            .iter()
            .filter(|input| built.is_err() && may_write(input) || spoiled.contains(&&*input.name));
        for view in scope.bindings_in(written).flat_map(Binding::views) {
            let refusal = built.as_ref().err().cloned().unwrap_or_else(|| refusals::training(builder));
            self.memory.write(view, opaque(view.ty(), refusal));
        }
        Ok(())
    }

    fn layout(&self, scope: &Scope<'_, 'b>, node: &Node) -> Layout {
        let first = node.inputs.first().and_then(|input| input.arg.names().first().copied());
        let Some(meta) = first.and_then(|name| scope.graph.tensor_values.get(name)) else {
            return Layout::default();
        };
        let size = |recorded| self.symbols.size(recorded).unwrap_or_default();
        Layout { strides: meta.strides.iter().map(size).collect(), offset: size(&meta.storage_offset) }
    }

    /// A row's result, if it has the recorded type. A row may compute float16 in float32.
    fn checked(&self, result: Option<Val<'b>>, expected: &Expected, at: usize) -> Result<Val<'b>> {
        let refuse = |problem| Diagnostic::new(&self.builder.origin(), problem);
        let result =
            result.ok_or_else(|| refuse(format!("has a result, number {at}, that tosaic cannot compute")))?;
        let result = if result.dtype().is_float() && expected.dtype.is_float() {
            result.cast(expected.dtype)
        } else {
            result
        };
        let lengths_agree =
            result.shape().iter().zip(&expected.shape).all(|(&is, was)| was.is_none_or(|was| is == was));
        if result.dtype() == expected.dtype && result.rank() == expected.shape.len() && lengths_agree {
            Ok(result)
        } else if expected.shape.contains(&None) {
            Err(refusals::unsized_result(self.builder))
        } else {
            Err(refuse(format!("would give {}, where PyTorch gave {}", result.ty(), expected.stand_in())))
        }
    }

    /// PyTorch has symbols for the sizes and numbers that depend on any tensor's data, even a constant's.
    fn learn(&mut self, scope: &Scope<'_, 'b>, name: &str, value: Val<'b>) {
        if let Some(meta) = scope.graph.tensor_values.get(name) {
            meta.sizes
                .iter()
                .zip(value.shape())
                .for_each(|(size, length)| self.symbols.solve(size, length as f64));
        } else if let Some((_, recorded)) = scope.number(name)
            && let Some(number) = self.known.tensor(value).and_then(|tensor| tensor.uniform())
        {
            self.symbols.solve(recorded, number);
        }
    }
}

fn build<'b>(call: &Call, args: &Args<'_, 'b>) -> Result<Vec<Complex<'b>>> {
    let row = call.row.filter(|_| args.result_count() > 0);
    let row = row.ok_or_else(|| refusals::missing_operator(args.builder, &call.name))?;
    if row.takes_complex() || args.complex_count() == 0 && !args.gives_complex() {
        return completed(row.build(args), args);
    }
    let real = |args: &Args<'_, 'b>| Ok(completed(row.build(args), args)?.iter().map(|z| z.re).collect());
    completed(complex::build(row.name(), &call.name, args, real), args)
}

/// A row's results, unless it broke a rule of the core IR or left an argument unread.
fn completed<'b>(results: Result<Vec<Complex<'b>>>, args: &Args<'_, 'b>) -> Result<Vec<Complex<'b>>> {
    let broken_rule = args.builder.take_error();
    let mut results = results?;
    if let Some(rule) = broken_rule {
        return Err(args.refuse("has operands that tosaic cannot take").limit(rule.to_string()));
    }
    if let Some(name) = args.unread() {
        return Err(args
            .refuse(format!("has the argument `{name}`, which tosaic does not support"))
            .help("leave it at its default, and export again"));
    }
    if let Some(first) = results.first_mut().filter(|first| first.re.dtype() == args.dtype()) {
        *first = first.each(|part| part.cast(args.result_dtype()));
    }
    Ok(results)
}
