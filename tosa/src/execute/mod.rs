//! The executor. Every operator has one plain implementation, which follows the specification and
//! checks its REQUIREs. `fast` has quicker ones for the cases where none of those can break.

mod convolution;
mod elementwise;
mod fast;
mod layout;
mod pool;
mod reduce;
mod rescale;
mod resize;
mod window;

pub use fast::Kernel;
use rayon::prelude::*;

use self::rescale::Rescale;
use self::window::Window;
use crate::{DType, Graph, Op, OpKind, Operator, Tensor, TensorId, TensorInfo, ValidationError};

/// Why a run gave no outputs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// Too many inputs were given, or too few.
    #[error("the graph takes {expected} inputs, and was given {found}")]
    InputCount {
        /// How many the graph takes.
        expected: usize,
        /// How many were given.
        found: usize,
    },
    /// An input has another type or shape than its port.
    #[error("input `{}` is {}{:?}, and was given {dtype}{shape:?}", port.name, port.dtype, port.shape)]
    Input {
        /// What the graph declares.
        port: TensorInfo,
        /// The type that was given.
        dtype: DType,
        /// The shape that was given.
        shape: Vec<usize>,
    },
    /// The data broke one of the specification's REQUIREs, so a device may compute anything.
    #[error("{op} `{tensor}` has no defined result: {reason}")]
    Unpredictable {
        /// The operator.
        op: OpKind,
        /// The name of its result.
        tensor: String,
        /// The values at fault, and what they break.
        reason: String,
    },
}

/// An operator's result, or the REQUIRE that its operands break.
type Outcome<T = Tensor> = Result<T, String>;

/// A validated graph with its weights laid out for this CPU: make it once, and run it often.
/// A run uses all cores, and its results do not depend on their number.
#[derive(Debug)]
pub struct Executor {
    graph: Graph,
    kernel: Kernel,
    /// One for each operator.
    steps: Vec<Step>,
}

#[derive(Debug)]
struct Step {
    panels: Option<fast::Panels>,
    /// The tensors that nothing after this step reads.
    last_uses: Vec<TensorId>,
}

impl Executor {
    /// Prepares a graph that is valid on some target.
    pub fn new(graph: &Graph) -> Result<Self, ValidationError> {
        Self::with_kernel(graph, Kernel::best())
    }

    /// Like [`Executor::new`], with a chosen kernel. Integer results are the same with each.
    pub fn with_kernel(graph: &Graph, kernel: Kernel) -> Result<Self, ValidationError> {
        graph.least_target()?;
        let mut uses = graph.use_counts();
        let panels =
            graph.operators().par_iter().map(|operator| convolution::prepare(graph, operator, kernel));
        let panels: Vec<_> = panels.collect();
        let steps = graph.operators().iter().zip(panels).map(|(operator, panels)| {
            let is_last = |id: &TensorId| {
                uses[id.index()] -= 1;
                uses[id.index()] == 0
            };
            Step { panels, last_uses: operator.inputs.iter().copied().filter(is_last).collect() }
        });
        Ok(Self { graph: graph.clone(), kernel, steps: steps.collect() })
    }

    /// The graph that it runs.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Computes the outputs from the inputs, both in the graph's order.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>, RunError> {
        self.run_observed(inputs, |_, _| {})
    }

    /// Like [`Executor::run`], and shows `observe` each input and each result but the constants, in turn.
    pub fn run_observed(
        &self,
        inputs: &[Tensor],
        mut observe: impl FnMut(TensorId, &Tensor),
    ) -> Result<Vec<Tensor>, RunError> {
        self.check_inputs(inputs)?;
        let mut live = vec![None; self.graph.tensor_count()];
        for (&id, input) in self.graph.inputs().iter().zip(inputs) {
            observe(id, input);
            live[id.index()] = Some(input.clone());
        }
        for (operator, step) in self.graph.operators().iter().zip(&self.steps) {
            let operands = fetch(&live, &operator.inputs);
            step.last_uses.iter().for_each(|id| live[id.index()] = None);
            let result =
                self.evaluate(operator, step, &operands).map_err(|reason| RunError::Unpredictable {
                    op: operator.op.kind(),
                    tensor: self.graph[operator.output].name.clone(),
                    reason,
                })?;
            if !operator.op.is_constant() {
                observe(operator.output, &result);
            }
            live[operator.output.index()] = Some(result);
        }
        Ok(fetch(&live, self.graph.outputs()))
    }

    fn check_inputs(&self, inputs: &[Tensor]) -> Result<(), RunError> {
        let ports = self.graph.inputs();
        if ports.len() != inputs.len() {
            return Err(RunError::InputCount { expected: ports.len(), found: inputs.len() });
        }
        for (port, input) in ports.iter().map(|&id| &self.graph[id]).zip(inputs) {
            if (port.dtype, &port.shape[..]) != (input.dtype(), input.shape()) {
                let (dtype, shape) = (input.dtype(), input.shape().to_vec());
                return Err(RunError::Input { port: port.clone(), dtype, shape });
            }
        }
        Ok(())
    }

    fn evaluate(&self, operator: &Operator, step: &Step, operands: &[Tensor]) -> Outcome {
        let (op, result) = (&operator.op, &self.graph[operator.output]);
        let shape = &result.shape[..];
        let window = |kernel| Window::new(op, operands[0].shape(), shape, kernel);
        Ok(match op {
            Op::Const(value) => value.clone(),
            Op::ConstShape(values) => Tensor::typed(DType::Shape, shape, values.clone()),
            Op::Identity | Op::Reshape => operands[0].reshape(shape),
            Op::Conv2d { .. }
            | Op::Conv3d { .. }
            | Op::DepthwiseConv2d { .. }
            | Op::TransposeConv2d { .. } => {
                convolution::convolve(op, operands, shape, self.kernel, step.panels.as_ref())?
            }
            Op::MatMul => convolution::matmul(operands, result.dtype, self.kernel)?,
            Op::AvgPool2d { kernel, .. } => pool::average(operands, &window(kernel), shape)?,
            Op::MaxPool2d { kernel, nan_mode, .. } => {
                pool::largest(&operands[0], &window(kernel), shape, *nan_mode)
            }
            Op::ArgMax { axis, nan_mode } => reduce::argmax(&operands[0], shape, *axis, *nan_mode),
            Op::ReduceAll { axis }
            | Op::ReduceAny { axis }
            | Op::ReduceMax { axis, .. }
            | Op::ReduceMin { axis, .. }
            | Op::ReduceProduct { axis }
            | Op::ReduceSum { axis } => reduce::reduce(op, &operands[0], shape, *axis)?,
            Op::Concat { axis } => layout::concat(operands, *axis),
            Op::Pad => layout::pad(&operands[0], operands[1].values(), &operands[2]),
            Op::Reverse { axis } => layout::reverse(&operands[0], *axis),
            Op::Slice => layout::slice(&operands[0], operands[1].values(), shape),
            Op::Tile => layout::tile(&operands[0], shape),
            Op::Transpose { perms } => layout::transpose(&operands[0], perms),
            Op::Gather => layout::gather(&operands[0], &operands[1], shape)?,
            Op::Scatter => layout::scatter(&operands[0], &operands[1], &operands[2])?,
            Op::Resize { mode } => resize::resize(*mode, operands, result),
            &Op::Rescale { rounding, input_unsigned, output_unsigned, .. } => {
                Rescale::new(operands, rounding, input_unsigned, output_unsigned)
                    .apply(&operands[0], self.kernel)?
            }
            _ => elementwise::evaluate(op, operands, result)?,
        })
    }
}

fn fetch(live: &[Option<Tensor>], ids: &[TensorId]) -> Vec<Tensor> {
    ids.iter().map(|id| live[id.index()].clone().expect("a tensor lives until its last use")).collect()
}

/// The value of an integer zero point or shift; zero for a float's zero point.
fn single(tensor: &Tensor) -> i64 {
    tensor.to_ints()[0]
}
