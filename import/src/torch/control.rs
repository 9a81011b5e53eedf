//! Nodes that hold subgraphs: `torch.no_grad` and autocast blocks, and `torch.cond`.

use std::collections::HashMap;

use graph::{BinaryOp, DType, Diagnostic, Op, Val, ValueId};
use itertools::Itertools;

use super::value::Value;
use super::walk::{Binding, Importer, Scope};
use super::{Result, origin};
use crate::torch::archive::ReadError;
use crate::torch::archive::schema::{Argument, Node, Subgraph};

impl<'b> Importer<'b> {
    /// Imports `node` if it is one of those, and says whether it was.
    pub(super) fn control<'a>(
        &mut self,
        scope: &mut Scope<'a, 'b>,
        node: &'a Node,
    ) -> Result<bool, ReadError> {
        let Some(operator) = origin::target(node).strip_prefix("higher_order.") else { return Ok(false) };
        let arguments = node.inputs.iter().map(|input| &input.arg).collect_vec();
        let results = match (operator, &arguments[..]) {
            ("wrap_with_set_grad_enabled", [_, Argument::Graph(body), operands @ ..])
            | ("wrap_with_autocast", [_, _, _, _, Argument::Graph(body), operands @ ..]) => {
                self.inline(scope, body, operands)?
            }
            ("cond", [condition, Argument::Graph(if_true), Argument::Graph(if_false), operands @ ..]) => {
                self.cond(scope, condition, [if_true, if_false], operands)?
            }
            _ => match self.unrolled(scope, operator, &arguments)? {
                Some(results) => {
                    let bound = |value| {
                        Some(Binding { view: self.memory.allocate(value), imaginary: None, untyped: None })
                    };
                    results.into_iter().map(bound).collect()
                }
                None => return Ok(false),
            },
        };
        for (name, result) in node.outputs.iter().flat_map(flattened).zip(results) {
            scope.bindings.extend(name.zip(result));
        }
        Ok(true)
    }

    /// A result is `None` where it is no tensor.
    fn inline(
        &mut self,
        outer: &Scope<'_, 'b>,
        body: &Subgraph,
        operands: &[&Argument],
    ) -> Result<Vec<Option<Binding<'b>>>, ReadError> {
        let bound =
            operands.iter().copied().flat_map(flattened).map(|name| outer.bindings.get(name?).cloned());
        self.inline_bound(outer, body, bound.collect())
    }

    pub(super) fn inline_bound(
        &mut self,
        outer: &Scope<'_, 'b>,
        body: &Subgraph,
        operands: Vec<Option<Binding<'b>>>,
    ) -> Result<Vec<Option<Binding<'b>>>, ReadError> {
        let origin = self.builder.origin();
        let passed = body.graph.inputs.iter().flat_map(flattened).zip(operands);
        let bindings = passed.filter_map(|(name, binding)| name.zip(binding)).collect();
        let mut scope =
            Scope { graph: &body.graph, prefix: format!("{}{}.", outer.prefix, body.name), bindings };
        self.run(&mut scope)?;
        self.builder.set_origin(&origin);
        Ok(body
            .graph
            .outputs
            .iter()
            .flat_map(flattened)
            .map(|name| scope.bindings.get(name?).cloned())
            .collect())
    }

    /// Computes both branches and selects their results and their writes, unless the condition is known.
    fn cond(
        &mut self,
        scope: &Scope<'_, 'b>,
        condition: &Argument,
        [if_true, if_false]: [&Subgraph; 2],
        operands: &[&Argument],
    ) -> Result<Vec<Option<Binding<'b>>>, ReadError> {
        let condition = match self.value(scope, condition)? {
            Value::Bool(truth) => {
                return self.inline(scope, if truth { if_true } else { if_false }, operands);
            }
            Value::Tensor(condition) if condition.size() == 1 => condition.cast(DType::Bool).reshape(&[]),
            _ => return Err(ReadError::damaged("a torch.cond has no condition")),
        };
        let (builder, earlier) = (self.builder, self.memory.clone());
        let start = builder.graph().nodes().len();
        let true_results = self.inline(scope, if_true, operands)?;
        let middle = builder.graph().nodes().len();
        let true_memory = self.memory.rewind(&earlier);
        let false_results = self.inline(scope, if_false, operands)?;

        let refuse = |problem| Diagnostic::new(&builder.origin(), problem);
        let made = builder.graph().nodes_from(start).map(|(id, _)| builder.val(id)).collect_vec();
        let mut guarded = HashMap::new();
        if self.options.control_flow {
            let (when_true, when_false) = made.split_at(middle - start);
            self.guard(when_true, condition, &mut guarded);
            self.guard(when_false, !condition, &mut guarded);
        }
        let safe = |value: Val<'b>| guarded.get(&value.id()).copied().unwrap_or(value);
        let hazard = made.into_iter().find(|&step| self.may_fault(step) && safe(step) == step).map(|step| {
            refuse(format!(
                "has a branch that is not safe to compute when it is not taken: {}",
                step.origin()
            ))
            .limit("both branches always run, so neither may index or divide integers by the data")
            .help("clamp the index or the divisor, and choose with torch.where, or lower for a TOSA target with +controlflow")
        });
        let choose = |x: Val<'b>, y, refusal: Option<&Diagnostic>| match refusal.or(hazard.as_ref()) {
            Some(refusal) => builder.add(Op::Opaque(x.ty(), refusal.clone().into()), &[condition, x, y]),
            None => condition.select(safe(x), safe(y)),
        };
        self.memory.merge(&true_memory, |x, y| choose(x, y, None));

        let merge = |(a, b): (Option<Binding<'b>>, Option<Binding<'b>>)| {
            let (a, b) = (a?, b?);
            let [x, y] = [a.view, b.view].map(|view| self.memory.read(view));
            let imaginary =
                a.imaginary.zip(b.imaginary).map(|(a, b)| [a, b].map(|view| self.memory.read(view)));
            let untyped = a.untyped.or(b.untyped).or_else(|| {
                let problem = format!("has branches that give {} and {}", x.ty(), y.ty());
                (x.ty() != y.ty()).then(|| Box::new(refuse(problem).help("give both branches one shape")))
            });
            let mut chosen = |[x, y]: [Val<'b>; 2]| self.memory.allocate(choose(x, y, untyped.as_deref()));
            Some(Binding { view: chosen([x, y]), imaginary: imaginary.map(chosen), untyped })
        };
        Ok(true_results.into_iter().zip(false_results).map(merge).collect())
    }

    /// Builds a branch's `steps` again, with harmless indices and divisors unless it is `taken`. The lowering leaves out
    /// what only the other branch needs, but calibration computes both. `copies` gets what takes each step's place.
    fn guard(&self, steps: &[Val<'b>], taken: Val<'b>, copies: &mut HashMap<ValueId, Val<'b>>) {
        let origin = self.builder.origin();
        for &step in steps {
            self.builder.set_origin(&step.origin());
            let copy = |operand: &Val<'b>| copies.get(&operand.id()).copied().unwrap_or(*operand);
            let mut operands = step.operands().iter().map(copy).collect_vec();
            if self.may_fault(step) {
                let harmless = if matches!(step.op(), Op::Binary(_)) { 1.0 } else { 0.0 };
                operands[1] = taken.select(operands[1], harmless);
            }
            if operands != step.operands() {
                copies.insert(step.id(), self.builder.add(step.op(), &operands));
            }
        }
        self.builder.set_origin(&origin);
    }

    /// Whether some inputs could make the step spoil a whole TOSA run.
    fn may_fault(&self, step: Val<'b>) -> bool {
        use BinaryOp::*;
        let has_risky_operand = match step.op() {
            Op::Gather { .. } | Op::Scatter { .. } => true,
            Op::Binary(FloorDiv | TruncDiv | Remainder | Fmod) => step.dtype().is_integer(),
            _ => false,
        };
        has_risky_operand && !self.known.contains(step.operands()[1])
    }
}

/// One entry for each item of an argument: its name, or `None` for a literal.
fn flattened(argument: &Argument) -> Vec<Option<&str>> {
    match argument {
        Argument::Tensors(_) => argument.names().into_iter().map(Some).collect(),
        Argument::List(items) => items.iter().flat_map(flattened).collect(),
        _ => vec![argument.names().first().copied()],
    }
}
