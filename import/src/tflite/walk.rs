//! The walk over a subgraph's operators: what is done once for all rows, and the variables that become state.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use graph::compose::{Known, malformed};
use graph::{Builder, Diagnostic, Op, Origin, State, Tensor, Val};
use itertools::Itertools;

use super::file::{Model, Operator, Stored, Subgraph, damaged};
use super::names::Names;
use super::rows::TABLE;
use crate::element::Element;
use crate::error::ReadError;
use crate::limits::{Budget, check_count, check_graph};
use crate::node::{self, Args, refusals};

type Result<T> = std::result::Result<T, ReadError>;

/// A subgraph, with its values so far, by the index of their tensors.
pub(super) struct Scope<'r, 'a, 'b> {
    pub(super) subgraph: Subgraph<'r, 'a>,
    values: HashMap<i32, Val<'b>>,
    /// The names of the variables that these tensors are, or are handles of.
    variables: HashMap<i32, String>,
    /// Whether it runs once, before the first call, to give the variables their first values.
    initializes: bool,
}

impl<'r, 'a> Scope<'r, 'a, '_> {
    pub(super) fn new(subgraph: Subgraph<'r, 'a>) -> Self {
        Self { subgraph, values: HashMap::new(), variables: HashMap::new(), initializes: false }
    }
}

#[derive(Default)]
struct Variable<'b> {
    initial: Option<Tensor>,
    /// What the last call left, if this one reads it.
    before: Option<Val<'b>>,
    current: Option<Val<'b>>,
}

pub(super) struct Walk<'m, 'r, 'a, 'b> {
    builder: &'b Builder,
    model: &'m Model<'r, 'a>,
    known: Known,
    budget: Budget,
    variables: BTreeMap<String, Variable<'b>>,
    names: Names,
    visited: usize,
}

impl<'m, 'r, 'a, 'b> Walk<'m, 'r, 'a, 'b> {
    pub(super) fn new(builder: &'b Builder, model: &'m Model<'r, 'a>, budget: Budget) -> Self {
        let (known, variables, names) = Default::default();
        Self { builder, model, known, budget, variables, names, visited: 0 }
    }

    pub(super) fn stored(&mut self, scope: &Scope<'r, 'a, 'b>, index: i32) -> Result<Stored<'a>> {
        let stored = self.model.tensor(&scope.subgraph, index)?;
        let scales = stored.grid.as_ref().map_or(0, |grid| grid.scales.len());
        self.budget
            .spend(&stored.name, (size_of::<Stored<'_>>() + stored.name.len() + 12 * scales) as u64)?;
        Ok(stored)
    }

    /// Binds an input or a variable to the value that `make` gives, rounded to its grid.
    pub(super) fn source(
        &self,
        scope: &mut Scope<'r, 'a, 'b>,
        index: i32,
        stored: &Stored<'_>,
        make: impl FnOnce() -> Result<Val<'b>>,
    ) -> Result<Val<'b>> {
        let reader = self.builder.origin();
        self.builder.set_origin(&Arc::new(Origin { node: stored.name.clone(), ..Origin::default() }));
        let value = match stored.element {
            Ok(_) => on_grid(make()?, stored),
            Err(kind) => self
                .builder
                .add(Op::Opaque(stored.ty(), Box::new(refusals::element_type(self.builder, kind))), &[]),
        };
        self.builder.set_origin(&reader);
        scope.values.insert(index, value);
        Ok(value)
    }

    /// What an operator gave a tensor, or else the constant or the variable that it is.
    pub(super) fn value(&mut self, scope: &mut Scope<'r, 'a, 'b>, index: i32) -> Result<Val<'b>> {
        if let Some(&value) = scope.values.get(&index) {
            return Ok(value);
        }
        let (mut stored, builder) = (self.stored(scope, index)?, self.builder);
        if stored.is_variable && stored.element.is_ok() {
            let name = self.names.unique(&stored.name);
            scope.variables.insert(index, name.clone());
            return self.read(scope, &name, index, &stored);
        }
        if stored.data.is_empty() && stored.ty().size() > 0 {
            return Err(damaged(format!("nothing makes the tensor `{}` before it is read", stored.name)));
        }
        self.budget.spend(&stored.name, stored.data.len() as u64)?;
        let values = stored.values();
        // A bias is stored anew at its layer's scale, and a channel of zeros may have no scale at all.
        let is_bias = matches!(stored.element, Ok(Element::Int32 | Element::Int64));
        stored.grid.take_if(|grid| is_bias || grid.scales.contains(&0.0));
        self.source(scope, index, &stored, || Ok(builder.constant(values?)))
    }

    /// Binds a tensor to what a variable holds now.
    fn read(
        &mut self,
        scope: &mut Scope<'r, 'a, 'b>,
        name: &str,
        index: i32,
        stored: &Stored<'_>,
    ) -> Result<Val<'b>> {
        let (mut variable, builder) = (self.variables.remove(name).unwrap_or_default(), self.builder);
        if variable.current.is_none() {
            self.budget.spend(name, 8 * stored.ty().size() as u64)?;
        }
        let current = variable.current;
        let before = || {
            Ok(current.unwrap_or_else(|| *variable.before.insert(builder.add(Op::Input(stored.ty()), &[]))))
        };
        let value = self.source(scope, index, stored, before)?;
        self.variables.insert(name.to_owned(), Variable { current: current.or(Some(value)), ..variable });
        Ok(value)
    }

    pub(super) fn states(self) -> Vec<State> {
        let state = |(name, variable): (String, Variable<'b>)| {
            let (before, after) = (variable.before?, variable.current?);
            let initial =
                variable.initial.unwrap_or_else(|| Tensor::full(before.dtype(), &before.shape(), 0.0));
            Some(State { name, initial, before: before.id(), after: after.id() })
        };
        self.variables.into_iter().filter_map(state).collect()
    }

    pub(super) fn run(&mut self, scope: &mut Scope<'r, 'a, 'b>) -> Result<()> {
        for table in std::mem::take(&mut scope.subgraph.operators) {
            let operator = self.model.operator(table)?;
            let work = operator.name.len() + (operator.inputs.len() + 1) * (operator.outputs.len() + 1) * 4;
            self.budget.spend(&operator.name, work as u64)?;
            let results: Vec<_> =
                operator.outputs.iter().map(|&index| self.stored(scope, index)).try_collect()?;
            // The converter names a result after all the layers that it fused, with semicolons between.
            let name =
                results.first().and_then(|result| result.name.split(';').next()).unwrap_or(&operator.name);
            let origin = Origin {
                node: self.names.unique(name),
                operator: operator.name.clone(),
                ..Origin::default()
            };
            self.builder.set_origin(&Arc::new(origin));
            match &*operator.name {
                "CALL_ONCE" | "VAR_HANDLE" | "READ_VARIABLE" | "ASSIGN_VARIABLE" => {
                    self.resource(scope, operator, &results)?
                }
                _ => self.call(scope, operator, &results)?,
            }
            self.visited += 1;
            check_count(self.builder, self.visited)?;
            check_graph(self.builder)?;
        }
        Ok(())
    }

    fn call(
        &mut self,
        scope: &mut Scope<'r, 'a, 'b>,
        operator: Operator,
        results: &[Stored<'_>],
    ) -> Result<()> {
        let row = TABLE.find(&operator.name);
        if row.is_none()
            && (results.is_empty()
                || operator
                    .inputs
                    .iter()
                    .any(|index| scope.variables.contains_key(index) && !scope.values.contains_key(index)))
        {
            // Nothing would stand for what it does to the variables.
            return Err(ReadError::Operator(Box::new(refusals::missing_operator(
                self.builder,
                &operator.name,
            ))));
        }
        let input = |&index: &i32| (index >= 0).then(|| self.value(scope, index)).transpose();
        let mut inputs: Vec<_> = operator.inputs.iter().map(input).try_collect()?;
        // In a float operator, quantized weights only make the file smaller.
        if inputs.iter().flatten().any(|&input| {
            input.dtype().is_float() && input.op().grid().is_none() && !self.known.contains(input)
        }) {
            let is_weight = |input: &&mut Val<'b>| input.builder().graph().holds_constant(input.id());
            for weight in inputs.iter_mut().flatten().filter(is_weight) {
                *weight = weight.operands().first().copied().unwrap_or(*weight);
            }
        }

        let mut args = Args::new(self.builder, &self.known, &inputs, operator.options);
        args.result_count = results.len();
        args.recorded = results.first().map(|result| (result.ty(), result.grid.is_some()));
        let built = row
            .ok_or_else(|| refusals::missing_operator(self.builder, &operator.name))
            .and_then(|row| row.build(&args));

        // After its own results, a row gives what it leaves in each of its variables.
        let written =
            operator.inputs.iter().copied().filter(|index| scope.variables.contains_key(index)).collect_vec();
        let variables: Vec<_> = written.iter().map(|&index| self.stored(scope, index)).try_collect()?;
        let operands = inputs.into_iter().flatten().collect_vec();
        for (at, (&index, stored)) in
            operator.outputs.iter().chain(&written).zip(results.iter().chain(&variables)).enumerate()
        {
            let result = built
                .as_ref()
                .map_err(Clone::clone)
                .and_then(|built| self.checked(built.get(at).copied(), stored, at));
            let value = result.unwrap_or_else(|refusal| {
                self.builder.add(Op::Opaque(stored.ty(), Box::new(refusal)), &operands)
            });
            scope.values.insert(index, value);
            if let Some(variable) = scope.variables.get(&index).and_then(|name| self.variables.get_mut(name))
            {
                variable.current = Some(value);
            }
        }
        Ok(())
    }

    /// A row's result on its grid, if it has the recorded type. Rows count places and sizes in int64.
    fn checked(&self, result: Option<Val<'b>>, stored: &Stored<'_>, at: usize) -> node::Result<Val<'b>> {
        let result = result.ok_or_else(|| refusals::missing_result(self.builder, at))?;
        stored.element.map_err(|kind| refusals::element_type(self.builder, kind))?;
        let ty = stored.ty();
        let agrees = |(axis, (own, recorded))| own == recorded || stored.is_open(axis);
        let lengths_agree =
            result.rank() == ty.rank() && result.shape().iter().zip(&ty.shape).enumerate().all(agrees);
        // A file records no axes for a result whose rank its converter did not know.
        if result.dtype().is_float() != ty.dtype.is_float() || !(lengths_agree || ty.shape.is_empty()) {
            return Err(Diagnostic::new(
                &self.builder.origin(),
                format!("would give {}, where the file records {ty}", result.ty()),
            ));
        }
        let rounded = on_grid(result.cast(ty.dtype), stored);
        self.builder.take_error().map_or(Ok(rounded), |_| Err(malformed(self.builder)))
    }

    /// The operators on variables that go by a handle.
    fn resource(
        &mut self,
        scope: &mut Scope<'r, 'a, 'b>,
        operator: Operator,
        results: &[Stored<'_>],
    ) -> Result<()> {
        let unfit = || damaged(format!("a {} has arguments that do not fit together", operator.name));
        let args = Args::new(self.builder, &self.known, &[], operator.options);
        let handle = operator.inputs.first().and_then(|index| scope.variables.get(index)).cloned();
        match (&*operator.name, handle, &operator.inputs[..], &operator.outputs[..]) {
            ("CALL_ONCE", ..) if !scope.initializes => {
                let index = args.or::<i64>("init_subgraph_index", 0).map_err(|_| unfit())?;
                self.run(&mut Scope { initializes: true, ..Scope::new(self.model.subgraph(index as i32)?) })?;
            }
            ("VAR_HANDLE", _, [], &[index]) => {
                let parts =
                    ["container", "shared_name"].map(|part| args.or(part, String::new()).unwrap_or_default());
                scope.variables.insert(index, parts.iter().filter(|part| !part.is_empty()).join("/"));
            }
            ("READ_VARIABLE", Some(name), [_], &[index]) if !scope.initializes => {
                self.read(scope, &name, index, &results[0])?;
            }
            ("ASSIGN_VARIABLE", Some(name), &[_, index], []) => {
                let value = self.value(scope, index)?;
                let variable = self.variables.entry(name).or_default();
                match scope.initializes {
                    true => variable.initial = Some(self.known.tensor(value).ok_or_else(unfit)?),
                    false => variable.current = Some(value),
                }
            }
            _ => return Err(unfit()),
        }
        Ok(())
    }
}

fn on_grid<'b>(value: Val<'b>, stored: &Stored<'_>) -> Val<'b> {
    match &stored.grid {
        Some(grid) if value.op().grid() != Some(grid) => value.apply(Op::FakeQuant(grid.clone())),
        _ => value,
    }
}
