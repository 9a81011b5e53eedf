//! The walk over an exported graph's nodes: what is done once for all rows.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::args::{Args, Expected, Layout, Value, unsized_result};
use super::formula::Symbols;
use super::known::Known;
use super::memory::{Memory, View};
use super::rows::refusals;
use super::table::{Aliasing, Call};
use super::{Result, origin};
use crate::pt2::ReadError;
use crate::pt2::schema::{self, Argument, Node, Recorded, TensorMeta};
use crate::{Builder, DType, Diagnostic, Op, Type, Val};

const MAX_RANK: usize = 16;
const MAX_NODES: usize = 1 << 21;

pub(super) struct Importer<'b> {
    pub(super) builder: &'b Builder,
    pub(super) memory: Memory<'b>,
    pub(super) known: Known,
    pub(super) symbols: Symbols,
}

#[derive(Clone)]
pub(super) struct Binding<'b> {
    pub(super) view: View<'b>,
    /// Why the core IR has no type for the tensor. Whatever reads it is refused for the same reason.
    pub(super) untyped: Option<Box<Diagnostic>>,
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

    fn number(&self, name: &str) -> Option<(DType, &'a Recorded)> {
        let schema::Graph { sym_int_values, sym_bool_values, sym_float_values, .. } = self.graph;
        let kinds =
            [(DType::I64, sym_int_values), (DType::Bool, sym_bool_values), (DType::F32, sym_float_values)];
        kinds.into_iter().find_map(|(dtype, numbers)| Some((dtype, numbers.get(name)?)))
    }
}

impl<'b> Importer<'b> {
    pub(super) fn run<'a>(&mut self, scope: &mut Scope<'a, 'b>) -> Result<(), ReadError> {
        for node in &scope.graph.nodes {
            self.builder.set_origin(&Arc::new(origin::of_node(node, &scope.prefix)));
            if !self.control(scope, node)? {
                self.call(scope, node)?;
            }
            self.check_limits()?;
        }
        Ok(())
    }

    /// Rows' errors are taken at once, so one that is left comes from a size in the archive.
    pub(super) fn check_limits(&self) -> Result<(), ReadError> {
        let limit = match self.builder.take_error() {
            Some(error) => error.to_string(),
            None if self.builder.graph().nodes().len() > MAX_NODES => {
                format!("at most {MAX_NODES} operators")
            }
            None => return Ok(()),
        };
        Err(ReadError::Limit { what: format!("the model at {}", self.builder.origin()), limit })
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
        let tensor =
            |name: &str| scope.binding(name).map(|binding| Value::Tensor(self.memory.read(binding.view)));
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
            Argument::Text(text) => Value::Text(text.clone()),
            Argument::Symbolic(name) => self.number(scope, name).map_or_else(|| tensor(name), Ok)?,
            Argument::Either(inner) => self.value(scope, inner)?,
            Argument::List(all) => Value::List(all.iter().map(|item| self.value(scope, item)).try_collect()?),
            Argument::Graph(_) | Argument::Other(_) => Value::Other,
        })
    }

    /// The recorded type of a value, and the refusal if the core IR lacks its element type.
    pub(super) fn expected(
        &self,
        scope: &Scope<'_, 'b>,
        name: &str,
    ) -> Result<(Expected, Option<Diagnostic>), ReadError> {
        let Some(meta) = scope.graph.tensor_values.get(name) else {
            let (dtype, _) =
                scope.number(name).ok_or_else(|| ReadError::Damaged(format!("`{name}` has no type")))?;
            return Ok((Expected { dtype, shape: Vec::new() }, None));
        };
        if meta.sizes.len() > MAX_RANK {
            let what = format!("the rank of `{name}`");
            return Err(ReadError::Limit { what, limit: format!("a tensor has at most {MAX_RANK} axes") });
        }
        let shape = meta.sizes.iter().map(|size| self.symbols.size(size)).collect();
        let expected = Expected { dtype: meta.dtype.imported().unwrap_or(DType::F32), shape };
        Op::Input(expected.stand_in()).result_type(&[]).map_err(|_| ReadError::Limit {
            what: format!("`{name}`"),
            limit: "a tensor has at most 2^30 elements".into(),
        })?;
        Ok((expected, meta.dtype.imported().err().map(|kind| refusals::element_type(self.builder, kind))))
    }

    fn call<'a>(&mut self, scope: &mut Scope<'a, 'b>, node: &'a Node) -> Result<(), ReadError> {
        let call = Call::of(origin::target(node));
        let outputs = node.outputs.iter().flat_map(Argument::names).collect_vec();
        let is_arithmetic_on_sizes =
            !outputs.is_empty() && outputs.iter().all(|name| self.number(scope, name).is_some());
        if is_arithmetic_on_sizes || refusals::is_assertion(&call.name) {
            return Ok(());
        }
        let (expected, refusals): (Vec<_>, Vec<_>) =
            itertools::process_results(outputs.iter().map(|name| self.expected(scope, name)), |all| {
                all.unzip()
            })?;
        let values: Vec<_> = node
            .inputs
            .iter()
            .map(|input| Ok::<_, ReadError>((&*input.name, self.value(scope, &input.arg)?)))
            .try_collect()?;
        let operands = values.iter().flat_map(|(_, value)| value.tensors()).collect_vec();
        let read = node
            .inputs
            .iter()
            .flat_map(|input| input.arg.names())
            .filter_map(|name| scope.bindings.get(name));
        let untyped = read
            .filter_map(|binding| binding.untyped.as_deref().cloned())
            .chain(refusals.iter().flatten().cloned())
            .next();

        let built = match untyped {
            Some(refusal) => Err(refusal),
            None => self.build(&call, &self.layout(scope, node), values, &expected),
        };
        let builder = self.builder;
        let opaque = |ty, refusal| builder.add(Op::Opaque(ty, Box::new(refusal)), &operands);
        for (at, (&name, expected)) in outputs.iter().zip(&expected).enumerate() {
            let result = built
                .as_ref()
                .map_err(Clone::clone)
                .and_then(|results| self.checked(results.get(at).copied(), expected, at));
            let lacks_type = refusals[at].is_some() || expected.shape.contains(&None);
            let untyped = result.clone().err().filter(|_| lacks_type).map(Box::new);
            if let Ok(value) = result {
                self.learn(scope, name, value);
            }
            let refused = result.is_err();
            let value = result.unwrap_or_else(|refusal| opaque(expected.stand_in(), refusal));
            let view = self.place(scope, node, &call, (at, name), value, refused);
            scope.bindings.insert(name, Binding { view, untyped });
        }

        // Nothing says which of its arguments a custom operator, or one without a result, writes to.
        if let Err(refusal) = built
            && (outputs.is_empty() || call.row.is_none() && call.name.contains("::"))
        {
            for name in node.inputs.iter().flat_map(|input| input.arg.names()) {
                if let Some(&Binding { view, .. }) = scope.bindings.get(name) {
                    let ty = self.memory.read(view).ty();
                    self.memory.write(view, opaque(ty, refusal.clone()));
                }
            }
        }
        Ok(())
    }

    fn layout(&self, scope: &Scope<'_, 'b>, node: &Node) -> Layout {
        let first = node.inputs.first().and_then(|input| input.arg.names().first().copied());
        let layout = |meta: &'_ TensorMeta| Layout {
            strides: meta
                .strides
                .iter()
                .map(|stride| self.symbols.size(stride).unwrap_or_default())
                .collect(),
            offset: self.symbols.size(&meta.storage_offset).unwrap_or_default(),
        };
        first.and_then(|name| scope.graph.tensor_values.get(name)).map(layout).unwrap_or_default()
    }

    fn build(
        &self,
        call: &Call,
        layout: &Layout,
        values: Vec<(&str, Value<'b>)>,
        expected: &[Expected],
    ) -> Result<Vec<Val<'b>>> {
        let row = call.row.filter(|_| !expected.is_empty());
        let row = row.ok_or_else(|| refusals::missing_operator(self.builder, &call.name))?;
        let args = Args::new(self.builder, &self.known, layout, values, expected);
        let results = row.build(&args);
        let broken_rule = self.builder.take_error();
        let results = results?;
        if let Some(rule) = broken_rule {
            return Err(args.refuse("has operands that tosaic cannot take").limit(rule.to_string()));
        }
        match args.unread() {
            Some(name) => Err(args
                .refuse(format!("has the argument `{name}`, which tosaic does not support"))
                .help("leave it at its default, and export again")),
            None => Ok(results),
        }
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
            Err(unsized_result(self.builder))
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

    /// Puts a node's result, given by its position and name, in the memory that PyTorch would put it in.
    fn place(
        &mut self,
        scope: &Scope<'_, 'b>,
        node: &Node,
        call: &Call,
        (at, name): (usize, &str),
        value: Val<'b>,
        refused: bool,
    ) -> View<'b> {
        let out = node.inputs.iter().find(|input| input.name == "out");
        let sources = out.or(node.inputs.first()).map(|input| input.arg.names()).unwrap_or_default();
        let source = sources.get(at).or(sources.first()).copied();
        let Some((source, view)) = source.and_then(|name| Some((name, scope.bindings.get(name)?.view)))
        else {
            return self.memory.allocate(value);
        };
        let aliasing = call.row.filter(|_| !call.copies).map_or(Aliasing::Never, |row| row.aliasing);

        if (call.in_place || out.is_some()) && aliasing == Aliasing::Never {
            let ty = self.memory.read(view).ty();
            if ty == value.ty() {
                self.memory.write(view, value);
                return view;
            }
        }
        let is_view = match aliasing {
            // A write to a refused result may be meant for its operand.
            _ if refused => true,
            Aliasing::Never => false,
            Aliasing::Always => true,
            Aliasing::IfPossible => {
                let copies = node
                    .inputs
                    .iter()
                    .any(|input| input.name == "copy" && matches!(input.arg, Argument::Bool(true)));
                let [before, after] = [source, name].map(|name| {
                    scope.graph.tensor_values.get(name).map(|meta| (meta.dtype, self.runs(meta)))
                });
                !copies && before == after
            }
        };
        if is_view { self.memory.view(view, value) } else { self.memory.allocate(value) }
    }

    /// The order in which a tensor's elements lie in memory, as the fewest pairs of a length and a stride.
    fn runs(&self, meta: &TensorMeta) -> Vec<(usize, usize)> {
        let size = |recorded| self.symbols.size(recorded).unwrap_or_default();
        let axes = meta.sizes.iter().map(size).zip(meta.strides.iter().map(size)).filter(|axis| axis.0 != 1);
        axes.coalesce(|outer, inner| {
            let adjoin = inner.0.checked_mul(inner.1) == Some(outer.1);
            if adjoin { Ok((outer.0.saturating_mul(inner.0), inner.1)) } else { Err((outer, inner)) }
        })
        .collect()
    }
}

impl Expected {
    /// The type, with 1 for each length that depends on the data.
    pub(super) fn stand_in(&self) -> Type {
        Type::new(self.dtype, self.shape.iter().map(|length| length.unwrap_or(1)).collect_vec())
    }
}
