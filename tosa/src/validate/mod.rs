//! The validator. Each operator passes three layers:
//!
//! 1. [`Layer::Rule`]: what holds on every target. Its operands' number, ranks and types fit its
//!    signature (`signature`), their constant values are legal (`values`), and its result has the
//!    shape that they imply (`shapes`).
//! 2. [`Layer::Type`]: the type table has a row for its types, and the target has that row (`types`).
//! 3. [`Layer::Level`]: nothing exceeds the 8K level (`level`).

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
mod shapes;
mod signature;
mod types;
mod values;

use std::fmt;

pub use level::Level;

use crate::type_table::Need;
use crate::{Feature, Graph, Op, OpKind, Operator, Target, TensorId, TensorInfo};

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
    /// The operator; `None` if the fault is in a graph input.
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
        self.check(target).try_for_each(|needs| needs.map(drop))
    }

    /// Like [`Graph::validate`], with the first fault of every input and operator that has one.
    pub fn violations(&self, target: Target) -> Vec<ValidationError> {
        self.check(target).filter_map(Result::err).collect()
    }

    /// The target with the fewest features on which the graph is valid. Where either profile would
    /// do, that is the integer one.
    pub fn least_target(&self) -> Result<Target, ValidationError> {
        let mut least = Target::NONE;
        for needs in self.check(Target::FULL.with(Feature::InexactRound)) {
            for feature in needs?.into_iter().filter_map(Need::feature) {
                least = least.with(feature).with(feature.profile().unwrap_or(feature));
            }
        }
        Ok(if least == Target::NONE { Target::INT } else { least })
    }

    /// The shape of an operator's result on these operands, if they suit it.
    pub fn infer_shape(&self, op: &Op, inputs: &[TensorId]) -> Result<Vec<usize>, Violation> {
        let operands = Operands { graph: self, ids: inputs };
        signature::check(op, operands)?;
        shapes::infer(op, operands)
    }

    fn check(&self, target: Target) -> impl Iterator<Item = Result<[Need; 2], ValidationError>> {
        let inputs = self.inputs().iter().map(move |&id| (None, id, check_input(&self[id], target)));
        let operators = self.operators().iter().map(move |operator| {
            (Some(operator.op.kind()), operator.output, self.check_operator(operator, target))
        });
        inputs.chain(operators).map(|(op, id, needs)| {
            needs.map_err(|violation| ValidationError { op, tensor: self[id].name.clone(), violation })
        })
    }

    fn check_operator(&self, operator: &Operator, target: Target) -> Checked<[Need; 2]> {
        let (op, result) = (&operator.op, &self[operator.output]);
        let operands = Operands { graph: self, ids: &operator.inputs };
        let shape = self.infer_shape(op, &operator.inputs)?;
        ensure!(
            Rule,
            result.shape == shape,
            "its result is {shape:?}, and is declared as {:?}",
            result.shape
        );
        signature::check_types(op, operands, result.dtype)?;
        values::check(op, operands, result)?;
        let needs = types::check(op, operands, result.dtype, target)?;
        level::check_operator(op, operands)?;
        level::check_tensor(result)?;
        Ok(needs)
    }
}

fn check_input(info: &TensorInfo, target: Target) -> Checked<[Need; 2]> {
    shapes::check_not_empty(&info.shape)?;
    let need = types::check_input(info.dtype, target)?;
    level::check_tensor(info)?;
    Ok([need, Need::AnyProfile])
}
