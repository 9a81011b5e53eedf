//! `while_loop`, `scan` and `map`, unrolled. Where the target can loop, a `while_loop` that cannot be unrolled stays one.

use std::collections::HashMap;
use std::sync::Arc;

use graph::compose::{joined, length, repeats};
use graph::{Builder, DType, Graph, Loop, Op, Span, Tensor, Val};
use itertools::Itertools;

use super::value::Value;
use super::walk::{Binding, Importer, Scope};
use crate::torch::archive::ReadError;
use crate::torch::archive::schema::{Argument, Subgraph};

impl<'b> Importer<'b> {
    /// The results of a loop; `None` if `operator` is none, or if its count is not known or is too large.
    pub(super) fn unrolled(
        &mut self,
        scope: &Scope<'_, 'b>,
        operator: &str,
        arguments: &[&Argument],
    ) -> Result<Option<Vec<Val<'b>>>, ReadError> {
        let lists = arguments.iter().filter(|argument| !matches!(argument, Argument::Graph(_)));
        let lists: Vec<_> = lists.map(|list| self.value(scope, list)).try_collect()?;
        let lists: Option<Vec<_>> = lists.iter().map(|list| self.tensors(list)).collect();
        match (operator, arguments, lists.as_deref()) {
            (
                "while_loop",
                [Argument::Graph(condition), Argument::Graph(body), ..],
                Some([carried, fixed]),
            ) => match self.repeat_while(scope, [condition, body], carried.clone(), fixed)? {
                None if self.options.control_flow => self.keep_loop(scope, [condition, body], carried, fixed),
                results => Ok(results),
            },
            ("scan", [Argument::Graph(body), ..], Some([carried, sequences, fixed])) => {
                self.scan(scope, body, carried.clone(), sequences, fixed)
            }
            ("map_impl", [Argument::Graph(body), ..], Some([sequences, fixed])) => {
                self.scan(scope, body, Vec::new(), sequences, fixed)
            }
            _ => Ok(None),
        }
    }

    /// With each number as a tensor of rank 0.
    fn tensors(&self, value: &Value<'b>) -> Option<Vec<Val<'b>>> {
        Some(match value {
            Value::Tensor(tensor) => vec![*tensor],
            Value::Bool(truth) => vec![self.builder.scalar(DType::Bool, f64::from(*truth))],
            Value::Int(number) => vec![self.builder.scalar(DType::I64, *number as f64)],
            Value::List(items) => {
                items.iter().map(|item| self.tensors(item)).collect::<Option<Vec<_>>>()?.concat()
            }
            _ => return None,
        })
    }

    fn repeat_while(
        &mut self,
        scope: &Scope<'_, 'b>,
        [condition, body]: [&Subgraph; 2],
        mut carried: Vec<Val<'b>>,
        fixed: &[Val<'b>],
    ) -> Result<Option<Vec<Val<'b>>>, ReadError> {
        let builder = self.builder;
        for _ in (0..).take_while(|&steps| repeats(builder, steps).is_ok()) {
            let operands = [&carried, fixed].concat();
            let holds = self
                .step(scope, condition, &operands)?
                .and_then(|results| self.known.tensor(*results.first()?));
            match holds.and_then(|holds| holds.uniform()) {
                Some(0.0) => return Ok(Some(carried)),
                Some(_) if let Some(next) = self.step(scope, body, &operands)? => carried = next,
                _ => break,
            }
        }
        Ok(None)
    }

    /// The loop carries each of its operands but the known ones, which its regions hold as constants.
    fn keep_loop(
        &self,
        scope: &Scope<'_, 'b>,
        [condition, body]: [&Subgraph; 2],
        carried: &[Val<'b>],
        fixed: &[Val<'b>],
    ) -> Result<Option<Vec<Val<'b>>>, ReadError> {
        let passed = carried.iter().map(|&value| (value, None));
        let passed = passed.chain(fixed.iter().map(|&value| (value, self.known.tensor(value)))).collect_vec();
        let condition = self.region(scope, condition, &passed, |results, _| {
            results.into_iter().map(|truth| truth.cast(DType::Bool).reshape(&[])).collect()
        })?;
        let body = self.region(scope, body, &passed, |results, inputs| {
            let unchanged = inputs.iter().copied().skip(results.len());
            results.into_iter().map(carriable).chain(unchanged).collect()
        })?;
        let Some(regions) = condition.zip(body).map(|both| Arc::new(both.into())) else { return Ok(None) };
        let operands = passed
            .iter()
            .filter(|(_, known)| known.is_none())
            .map(|&(value, _)| carriable(value))
            .collect_vec();
        let result = |(result, first): (usize, &Val<'b>)| {
            self.builder
                .add(Op::Loop(Loop { regions: Arc::clone(&regions), result }), &operands)
                .cast(first.dtype())
        };
        let results = carried.iter().enumerate().map(result).collect();
        Ok(self.builder.take_error().is_none().then_some(results))
    }

    /// `subgraph` as a graph of its own. `outputs` gets its results, and the graph's inputs.
    fn region(
        &self,
        scope: &Scope<'_, 'b>,
        subgraph: &Subgraph,
        passed: &[(Val<'b>, Option<Tensor>)],
        outputs: impl for<'r> FnOnce(Vec<Val<'r>>, &[Val<'r>]) -> Vec<Val<'r>>,
    ) -> Result<Option<Graph>, ReadError> {
        let builder = Builder::new(self.builder.revision());
        builder.set_origin(&self.builder.origin());
        let (mut inputs, mut operands) = (Vec::new(), Vec::new());
        for (value, known) in passed {
            operands.push(known.clone().map_or_else(
                || {
                    let input = builder.input(&format!("carried_{}", inputs.len()), carriable(*value).ty());
                    inputs.push(input);
                    input.cast(value.dtype())
                },
                |tensor| builder.constant(tensor),
            ));
        }
        let mut importer = Importer::new(&builder, self.symbols.clone(), self.options);
        let outer = Scope { graph: scope.graph, prefix: scope.prefix.clone(), bindings: HashMap::new() };
        let Some(results) = importer.step(&outer, subgraph, &operands)? else { return Ok(None) };
        for (place, output) in outputs(results, &inputs).into_iter().enumerate() {
            builder.output(&format!("next_{place}"), output);
        }
        drop(importer);
        Ok(builder.finish().ok().map(Graph::pruned))
    }

    /// Gives the last carried values, and then each other result of the body, stacked.
    fn scan(
        &mut self,
        scope: &Scope<'_, 'b>,
        body: &Subgraph,
        mut carried: Vec<Val<'b>>,
        sequences: &[Val<'b>],
        fixed: &[Val<'b>],
    ) -> Result<Option<Vec<Val<'b>>>, ReadError> {
        let count = sequences.iter().map(|&sequence| length(sequence, 0)).all_equal_value().ok();
        let Some(count) = count.filter(|&count| count > 0 && repeats(self.builder, count).is_ok()) else {
            return Ok(None);
        };
        let mut steps = Vec::new();
        for at in 0..count {
            let row =
                |x: &Val<'b>| x.slice(0, Span::new(at, 1)).reshape(x.shape().get(1..).unwrap_or_default());
            let operands = [&carried, &sequences.iter().map(row).collect_vec(), fixed].concat();
            let results = self.step(scope, body, &operands)?.filter(|results| results.len() >= carried.len());
            let Some(mut results) = results else { return Ok(None) };
            steps.push(results.split_off(carried.len()));
            carried = results;
        }
        let stacked = |result: usize| {
            joined(&steps.iter().map(|step| step[result].with_rank(step[result].rank() + 1)).collect_vec(), 0)
        };
        Ok(Some(carried.into_iter().chain((0..steps[0].len()).filter_map(stacked)).collect()))
    }

    /// `None` unless every result is a real tensor of a known type.
    fn step(
        &mut self,
        scope: &Scope<'_, 'b>,
        body: &Subgraph,
        operands: &[Val<'b>],
    ) -> Result<Option<Vec<Val<'b>>>, ReadError> {
        // What a symbol stands for in this step, it need not in the next.
        let symbols = self.symbols.clone();
        let bound = operands.iter().map(|&value| {
            Some(Binding { view: self.memory.allocate(value), imaginary: None, untyped: None })
        });
        let bound = bound.collect();
        let results = self.inline_bound(scope, body, bound)?;
        self.symbols = symbols;
        let read = |result: Option<Binding<'b>>| {
            result
                .filter(|it| it.untyped.is_none() && it.imaginary.is_none())
                .map(|it| self.memory.read(it.view))
        };
        Ok(results.into_iter().map(read).collect())
    }
}

/// TOSA computes with narrow integers in int32, so a loop carries them in that.
fn carriable(value: Val<'_>) -> Val<'_> {
    if matches!(value.dtype(), DType::U8 | DType::I8 | DType::I16) { value.cast(DType::I32) } else { value }
}
