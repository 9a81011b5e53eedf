//! The validator. Each operator passes three layers:
//!
//! 1. [`Layer::Rule`]: what holds on every target. Its operands' number, ranks and types fit its
//!    signature (`signature`), their constant values are legal (`values`), and its result has the
//!    shape that they imply (`shapes`).
//! 2. [`Layer::Type`]: the type table has a row for its types, and the target has that row (`types`).
//! 3. [`Layer::Level`]: nothing exceeds the 8K level (`level`).
//!
//! COND_IF and WHILE_LOOP have rules of their own (`regions`).

/// Returns a [`Violation`] of this layer unless the condition holds.
macro_rules! ensure {
    ($layer:ident, $condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Violation::new($crate::Layer::$layer, format!($($message)+)));
        }
    }};
}

mod level;
mod regions;
mod shapes;
mod signature;
mod types;
mod values;

use std::fmt;

pub use level::Level;

use crate::type_table::Need;
use crate::{Feature, Graph, Op, OpKind, Operator, Target, TensorId, TensorInfo, Variable};

/// Which part of the specification a graph breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layer {
    /// A rule of the operator, which holds on every target.
    Rule,
    /// The type table of the target's profiles and extensions.
    Type,
    /// A limit of the 8K level.
    Level,
}

/// What is wrong with an operator.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Violation {
    /// The part of the specification.
    pub layer: Layer,
    /// What was found, and what is allowed.
    pub message: String,
}

impl Violation {
    fn new(layer: Layer, message: String) -> Self {
        Self { layer, message }
    }
}

/// A violation, and where it is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ValidationError {
    /// The operator; `None` if the fault is in a graph input. A variable's own fault counts as VARIABLE_READ's.
    pub op: Option<OpKind>,
    /// The name of the operator's result, or of the input.
    pub tensor: String,
    /// What is wrong.
    pub violation: Violation,
}

impl fmt::Display for ValidationError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`: {}", self.op.map_or("input", Into::into), self.tensor, self.violation)
    }
}

impl std::error::Error for ValidationError {}

type Checked<T = ()> = Result<T, Violation>;

/// An operator's operands, by their place. Ranks and constants can be relied on after `signature::check`.
#[derive(Clone, Copy)]
struct Operands<'g> {
    graph: &'g Graph,
    ids: &'g [TensorId],
}

impl<'g> Operands<'g> {
    fn info(self, place: usize) -> &'g TensorInfo {
        &self.graph[self.ids[place]]
    }

    fn shape(self, place: usize) -> &'g [usize] {
        &self.info(place).shape
    }

    fn shape_values(self, place: usize) -> &'g [i64] {
        self.graph.shape_constant(self.ids[place]).expect("the signature demands a CONST_SHAPE")
    }

    fn constant(self, place: usize) -> Vec<f64> {
        self.graph.constant(self.ids[place]).expect("the signature demands a CONST").to_floats()
    }
}

impl Graph {
    /// Checks the graph against the specification, for a target, and gives the first fault.
    pub fn validate(&self, target: Target) -> Result<(), ValidationError> {
        self.check(target, 0).try_for_each(|needs| needs.map(drop))
    }

    /// Like [`Graph::validate`], with the first fault of every input and operator that has one.
    pub fn violations(&self, target: Target) -> Vec<ValidationError> {
        self.check(target, 0).filter_map(Result::err).collect()
    }

    /// The target with the fewest features on which the graph is valid. Where either profile would
    /// do, that is the integer one.
    pub fn least_target(&self) -> Result<Target, ValidationError> {
        let mut least = Target::NONE;
        for needs in self.check(Target::EXTENDED.with(Feature::InexactRound), 0) {
            for feature in needs?.features() {
                least = least.with(feature).with(feature.profile().unwrap_or(feature));
            }
        }
        Ok(if least.lacks(Target::FP).is_some() { least.union(Target::INT) } else { least })
    }

    /// The shape of an operator's result on these operands, if they suit it. A transform's two results share it.
    pub fn infer_shape(&self, op: &Op, inputs: &[TensorId]) -> Result<Vec<usize>, Violation> {
        let operands = Operands { graph: self, ids: inputs };
        signature::check(op, operands)?;
        shapes::infer(op, operands)
    }

    /// What each input, variable and operator needs, those of regions included. This graph lies `depth` regions deep.
    fn check(
        &self,
        target: Target,
        depth: usize,
    ) -> Box<dyn Iterator<Item = Result<Need, ValidationError>> + '_> {
        let at = move |op, id: TensorId, need: Checked<Need>| {
            need.map_err(|violation| ValidationError { op, tensor: self[id].name.clone(), violation })
        };
        let inputs = self
            .inputs()
            .iter()
            .map(move |&id| at(None, id, check_held(OpKind::Identity, &self[id], target)));
        let variables = self.variables().iter().map(move |variable| {
            at(Some(OpKind::VariableRead), variable.tensor, self.check_variable(variable, target))
        });
        let operators = self.operators().iter().flat_map(move |operator| {
            let own =
                at(Some(operator.op.kind()), operator.output, self.check_operator(operator, target, depth));
            let regions = if own.is_ok() { &operator.regions[..] } else { &[] };
            std::iter::once(own).chain(regions.iter().flat_map(move |region| region.check(target, depth + 1)))
        });
        Box::new(inputs.chain(variables).chain(operators))
    }

    fn check_variable(&self, Variable { tensor, initial, .. }: &Variable, target: Target) -> Checked<Need> {
        let info = &self[*tensor];
        if let Some((dtype, shape)) = initial.as_ref().map(|value| (value.dtype(), value.shape())) {
            let fits = (dtype, shape) == (info.dtype, &info.shape);
            ensure!(
                Rule,
                fits,
                "the variable is {}{:?}, and starts as {dtype}{shape:?}",
                info.dtype,
                info.shape
            );
        }
        ensure!(Rule, !self.outputs().contains(tensor), "the variable is an output, and must be read first");
        check_held(OpKind::VariableRead, info, target)
    }

    fn check_operator(&self, operator: &Operator, target: Target, depth: usize) -> Checked<Need> {
        let (op, result) = (&operator.op, &self[operator.output]);
        let is_variable = |id: TensorId| self.variable(id).is_some();
        let (reads, writes) = (*op == Op::VariableRead, *op == Op::VariableWrite);
        let uses_variables_rightly = operator.inputs.iter().all(|&id| is_variable(id) == reads)
            && is_variable(operator.output) == writes;
        ensure!(
            Rule,
            uses_variables_rightly,
            "variables are for VARIABLE_READ to take and VARIABLE_WRITE to give"
        );
        if matches!(op, Op::CondIf | Op::WhileLoop) {
            return regions::check(self, operator, target, depth);
        }
        ensure!(Rule, operator.regions.is_empty(), "it takes no regions");
        let (count, expected) = (operator.outputs().count(), result_count(op));
        ensure!(Rule, count == expected, "it has {count} results, and must have {expected}");

        let operands = Operands { graph: self, ids: &operator.inputs };
        let shape = self.infer_shape(op, &operator.inputs)?;
        for declared in operator.outputs().map(|id| &self[id]) {
            ensure!(
                Rule,
                declared.shape == shape,
                "its result is {shape:?}, and is declared as {:?}",
                declared.shape
            );
            ensure!(
                Rule,
                declared.dtype == result.dtype,
                "its results are {} and {}",
                result.dtype,
                declared.dtype
            );
        }
        signature::check_types(op, operands, result.dtype)?;
        values::check(op, operands, result)?;
        let need = types::check(op, operands, result.dtype, target)?;
        level::check_operator(op, operands)?;
        level::check_tensor(result)?;
        Ok(need)
    }
}

fn result_count(op: &Op) -> usize {
    if matches!(op, Op::Fft2d { .. } | Op::Rfft2d { .. }) { 2 } else { 1 }
}

/// For a tensor that no operator computes. It may have the types that `kind` passes on.
fn check_held(kind: OpKind, info: &TensorInfo, target: Target) -> Checked<Need> {
    shapes::check_not_empty(&info.shape)?;
    let need = types::check_held(kind, info.dtype, target)?;
    level::check_tensor(info)?;
    Ok(need)
}
