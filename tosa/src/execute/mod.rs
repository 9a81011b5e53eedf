//! The executor. Every operator has one plain implementation, which follows the specification and
//! checks its REQUIREs. `fast` has quicker ones for the cases where none of those can break.

mod convolution;
mod dispatch;
mod elementwise;
mod fast;
mod fourier;
mod layout;
mod pool;
mod reduce;
mod rescale;
mod resize;
mod variables;
mod window;

use std::sync::atomic::{AtomicBool, Ordering};

pub use fast::Kernel;
pub use variables::Variables;

use self::convolution::Convolution;
use self::rescale::Rescale;
use self::window::Window;
use crate::{DType, Graph, Op, OpKind, Operator, Tensor, TensorId, TensorInfo, ValidationError};

/// Why a run gave no outputs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// Too many inputs were given, or too few.
    #[error("the graph takes {expected} inputs, and was given {found}")]
    #[non_exhaustive]
    InputCount {
        /// How many the graph takes.
        expected: usize,
        /// How many were given.
        found: usize,
    },
    /// An input has another type or shape than its port.
    #[error("input `{}` is {}{:?}, and was given {dtype}{shape:?}", port.name, port.dtype, port.shape)]
    #[non_exhaustive]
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
    #[non_exhaustive]
    Unpredictable {
        /// The operator.
        op: OpKind,
        /// The name of its result.
        tensor: String,
        /// The values at fault, and what they break.
        reason: String,
    },
    /// The run's loops reached [`Executor::MAX_ITERATIONS`].
    #[error(
        "WHILE_LOOP `{tensor}` has not ended, and a run stops after {} iterations",
        Executor::MAX_ITERATIONS
    )]
    #[non_exhaustive]
    Endless {
        /// The name of the first result of the loop that was running.
        tensor: String,
    },
}

/// An operator's result, or the REQUIRE that its operands break.
type Outcome<T = Tensor> = Result<T, String>;

/// A validated graph, ready to run: make it once, and run it often, from any thread.
/// A run uses all cores, and its results do not depend on their number.
#[derive(Debug)]
pub struct Executor {
    graph: Graph,
    kernel: Kernel,
    /// One for each operator.
    steps: Vec<Step>,
    /// A single run is quicker if each layer's laid-out weights reuse the last one's memory, so they
    /// are kept only from the second run on.
    has_run: AtomicBool,
}

#[derive(Debug)]
struct Step {
    /// The tensors that nothing after this step reads.
    last_uses: Vec<TensorId>,
    /// For a convolution with constant weights.
    cache: Option<fast::Cache>,
    /// For RESCALE.
    rescale: Option<Rescale>,
    /// The step that alone reads this one's result.
    only_reader: Option<usize>,
    regions: Vec<Executor>,
}

/// What a graph and its regions share during one run.
struct Run<'v> {
    variables: &'v mut Variables,
    iterations: usize,
}

type Observer<'a> = &'a mut dyn FnMut(TensorId, &Tensor);

impl Executor {
    /// The most iterations that all the loops of one run make together.
    pub const MAX_ITERATIONS: usize = 1_000_000;

    /// Prepares a graph that is valid on some target.
    pub fn new(graph: &Graph) -> Result<Self, ValidationError> {
        Self::with_kernel(graph, Kernel::best())
    }

    /// Like [`Executor::new`], with a chosen kernel. Integer results are the same with each.
    #[doc(hidden)]
    pub fn with_kernel(graph: &Graph, kernel: Kernel) -> Result<Self, ValidationError> {
        graph.least_target()?;
        Ok(Self::prepare(graph, kernel))
    }

    fn prepare(graph: &Graph, kernel: Kernel) -> Self {
        let (operators, uses) = (graph.operators(), graph.use_counts());
        let mut last_readers = vec![None; graph.tensor_count()];
        for (index, operator) in operators.iter().enumerate() {
            operator.inputs.iter().for_each(|id| last_readers[id.index()] = Some(index));
        }
        graph.outputs().iter().for_each(|id| last_readers[id.index()] = None);
        let step = |(index, operator): (usize, &Operator)| {
            let has_constant_weights =
                is_convolution(&operator.op) && graph.constant(operator.inputs[1]).is_some();
            let result = operator.output.index();
            Step {
                last_uses: operator
                    .inputs
                    .iter()
                    .copied()
                    .filter(|id| last_readers[id.index()] == Some(index))
                    .collect(),
                cache: has_constant_weights.then(fast::Cache::new),
                rescale: Rescale::new(graph, operator),
                only_reader: last_readers[result].filter(|_| uses[result] == 1),
                regions: operator.regions.iter().map(|region| Self::prepare(region, kernel)).collect(),
            }
        };
        let steps = operators.iter().enumerate().map(step).collect();
        Self { graph: graph.clone(), kernel, steps, has_run: AtomicBool::new(false) }
    }

    /// The graph that it runs.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Computes the outputs from the inputs, both in the graph's order. Variables start from their initial values.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>, RunError> {
        self.resume(&mut Variables::default(), inputs)
    }

    /// Like [`Executor::run`], with the variables that an earlier run left, which it updates.
    pub fn resume(&self, variables: &mut Variables, inputs: &[Tensor]) -> Result<Vec<Tensor>, RunError> {
        // A thread of the pool shares out each layer's work itself. Another would have to wake one, and sleep.
        rayon::scope(|_| self.execute(inputs, &mut Run { variables, iterations: 0 }, None))
    }

    /// Like [`Executor::run`], and shows `observe` each input and each result but the constants, in turn. It is shown
    /// nothing inside a region.
    pub fn run_observed(
        &self,
        inputs: &[Tensor],
        observe: impl FnMut(TensorId, &Tensor),
    ) -> Result<Vec<Tensor>, RunError> {
        self.resume_observed(&mut Variables::default(), inputs, observe)
    }

    /// [`Executor::resume`] and [`Executor::run_observed`] in one.
    pub fn resume_observed(
        &self,
        variables: &mut Variables,
        inputs: &[Tensor],
        mut observe: impl FnMut(TensorId, &Tensor),
    ) -> Result<Vec<Tensor>, RunError> {
        self.execute(inputs, &mut Run { variables, iterations: 0 }, Some(&mut observe))
    }

    fn execute(
        &self,
        inputs: &[Tensor],
        run: &mut Run<'_>,
        mut observer: Option<Observer<'_>>,
    ) -> Result<Vec<Tensor>, RunError> {
        self.check_inputs(inputs)?;
        run.variables.declare(&self.graph);
        let keeps_weights = self.has_run.swap(true, Ordering::Relaxed);
        let mut live = vec![None; self.graph.tensor_count()];
        for (&id, input) in self.graph.inputs().iter().zip(inputs) {
            observer.iter_mut().for_each(|observe| observe(id, input));
            live[id.index()] = Some(input.clone());
        }
        for (operator, step) in self.graph.operators().iter().zip(&self.steps) {
            if live[operator.output.index()].is_some() {
                // It ran together with the convolution before it.
                continue;
            }
            let undefined = |reason| RunError::Unpredictable {
                op: operator.op.kind(),
                tensor: self.graph[operator.output].name.clone(),
                reason,
            };
            let mut operands = match operator.op {
                Op::VariableRead => {
                    vec![run.variables.read(&self.graph, operator.inputs[0]).map_err(undefined)?]
                }
                _ => fetch(&live, &operator.inputs),
            };
            let cache = step.cache.as_ref().filter(|_| keeps_weights);
            step.last_uses.iter().for_each(|id| live[id.index()] = None);
            if observer.is_none()
                && let Some((id, result)) = self.convolve_and_rescale(operator, step, &operands, cache)
            {
                live[id.index()] = Some(result);
                continue;
            }
            let shape = &self.graph[operator.output].shape;
            let results = match operator.op {
                Op::VariableRead => operands,
                Op::VariableWrite => {
                    run.variables.write(&self.graph, operator.output, operands.remove(0));
                    continue;
                }
                Op::CondIf => {
                    step.regions[usize::from(!holds(&operands))].execute(&operands[1..], run, None)?
                }
                Op::WhileLoop => self.repeat(operator, step, operands, run)?,
                Op::Fft2d { inverse, .. } => fourier::transform(&operands, inverse, shape),
                Op::Rfft2d { .. } => fourier::transform(&operands, false, shape),
                _ => vec![self.evaluate(operator, step, &operands, cache).map_err(undefined)?],
            };
            for (id, result) in operator.outputs().zip(results) {
                if !operator.op.is_constant() {
                    observer.iter_mut().for_each(|observe| observe(id, &result));
                }
                live[id.index()] = Some(result);
            }
        }
        Ok(fetch(&live, self.graph.outputs()))
    }

    fn repeat(
        &self,
        operator: &Operator,
        step: &Step,
        mut carried: Vec<Tensor>,
        run: &mut Run<'_>,
    ) -> Result<Vec<Tensor>, RunError> {
        let [condition, body] = &step.regions[..] else { unreachable!("WHILE_LOOP has two regions") };
        while holds(&condition.execute(&carried, run, None)?) {
            if run.iterations == Self::MAX_ITERATIONS {
                return Err(RunError::Endless { tensor: self.graph[operator.output].name.clone() });
            }
            run.iterations += 1;
            carried = body.execute(&carried, run, None)?;
        }
        Ok(carried)
    }

    /// The result of the RESCALE that alone reads this convolution, if the two can run as one.
    fn convolve_and_rescale(
        &self,
        operator: &Operator,
        step: &Step,
        operands: &[Tensor],
        cache: Option<&fast::Cache>,
    ) -> Option<(TensorId, Tensor)> {
        let reader = step.only_reader.filter(|_| is_convolution(&operator.op))?;
        let rescale = self.steps[reader].rescale.as_ref()?;
        let convolution = Convolution::new(&operator.op, operands, &self.graph[operator.output].shape);
        let result = fast::convolve_and_rescale(&convolution, rescale, cache, self.kernel)?;
        Some((self.graph.operators()[reader].output, result))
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

    fn evaluate(
        &self,
        operator: &Operator,
        step: &Step,
        operands: &[Tensor],
        cache: Option<&fast::Cache>,
    ) -> Outcome {
        let (op, result) = (&operator.op, &self.graph[operator.output]);
        let shape = &result.shape[..];
        let window = |kernel| Window::new(op, operands[0].shape(), shape, kernel);
        if let Some(rescale) = &step.rescale {
            return dispatch::rescale(rescale, &operands[0], self.kernel);
        }
        Ok(match op {
            Op::Const(value) => value.clone(),
            Op::ConstShape(values) => Tensor::typed(DType::Shape, shape, values.clone()),
            Op::Identity | Op::Reshape => operands[0].reshape(shape),
            _ if is_convolution(op) => {
                dispatch::convolve(&Convolution::new(op, operands, shape), cache, self.kernel)?
            }
            Op::MatMul => dispatch::matmul(operands, result.dtype, self.kernel)?,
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
            _ => elementwise::evaluate(op, operands, result)?,
        })
    }
}

fn is_convolution(op: &Op) -> bool {
    matches!(
        op,
        Op::Conv2d { .. } | Op::Conv3d { .. } | Op::DepthwiseConv2d { .. } | Op::TransposeConv2d { .. }
    )
}

/// The truth of a condition, which is the first of `tensors`.
fn holds(tensors: &[Tensor]) -> bool {
    tensors[0].values()[0]
}

fn fetch(live: &[Option<Tensor>], ids: &[TensorId]) -> Vec<Tensor> {
    ids.iter().map(|id| live[id.index()].clone().expect("a tensor lives until its last use")).collect()
}

/// The value of an integer zero point or shift; zero for a float's zero point.
fn single(tensor: &Tensor) -> i64 {
    tensor.to_ints()[0]
}
