//! Graphs of one operator.

use tosaic_tosa::DType::{Int8, Int32};
use tosaic_tosa::{DType, Executor, Graph, Kernel, Op, Rounding, RunError, Tensor, TensorId};

#[derive(Clone, Debug)]
pub(crate) enum Arg {
    /// A graph input that is never given a value.
    Input(DType, Vec<usize>),
    Const(Tensor),
    Shape(Vec<i64>),
    /// A tensor that the graph has already.
    Made(TensorId),
}

impl Arg {
    fn add_to(&self, graph: &mut Graph) -> TensorId {
        match self {
            Self::Input(dtype, shape) => graph.add_input("x", *dtype, shape),
            Self::Const(value) => graph.add_constant("c", value.clone()),
            Self::Shape(values) => graph.add_shape("s", values.iter().copied()),
            Self::Made(id) => *id,
        }
    }
}

pub(crate) fn input(dtype: DType, shape: &[usize]) -> Arg {
    Arg::Input(dtype, shape.to_vec())
}

pub(crate) fn tensor<T: Copy + Into<f64>>(dtype: DType, shape: &[usize], values: &[T]) -> Arg {
    Arg::Const(Tensor::from_floats(dtype, shape, values.iter().map(|&value| value.into())))
}

pub(crate) fn list<T: Copy + Into<f64>>(dtype: DType, values: &[T]) -> Arg {
    tensor(dtype, &[values.len()], values)
}

pub(crate) fn filled(dtype: DType, shape: &[usize], value: i32) -> Arg {
    Arg::Const(Tensor::filled(dtype, shape, value.into()))
}

pub(crate) fn zero(dtype: DType) -> Arg {
    list(dtype, &[0])
}

pub(crate) fn shape(values: &[i64]) -> Arg {
    Arg::Shape(values.to_vec())
}

#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub(crate) op: Op,
    pub(crate) args: Vec<Arg>,
    pub(crate) dtype: DType,
    /// The result's, where it is not to be inferred.
    pub(crate) shape: Option<Vec<usize>>,
}

pub(crate) fn case(op: Op, args: impl Into<Vec<Arg>>, dtype: DType) -> Case {
    Case { op, args: args.into(), dtype, shape: None }
}

pub(crate) fn conv2d(pad: [usize; 4], stride: [usize; 2], dilation: [usize; 2], acc_type: DType) -> Op {
    Op::Conv2d { pad, stride, dilation, acc_type, local_bound: false }
}

/// Scales by `multiplier / 2^shift`, with zero points of zero.
pub(crate) fn rescale(x: Arg, from: DType, multiplier: i32, shift: i32, to: DType) -> Case {
    let op = Op::Rescale {
        scale32: true,
        rounding: Rounding::Single,
        per_channel: false,
        input_unsigned: false,
        output_unsigned: false,
    };
    case(op, [x, list(Int32, &[multiplier]), list(Int8, &[shift]), zero(from), zero(to)], to)
}

/// The case with some of its operator's attributes changed.
macro_rules! set {
    ($case:expr, $variant:ident { $($field:ident: $value:expr),+ }) => {{
        let mut case = $case.clone();
        let Op::$variant { $($field,)+ .. } = &mut case.op else { panic!("not a {}", stringify!($variant)) };
        $(*$field = $value;)+
        case
    }};
}
pub(crate) use set;

impl Case {
    pub(crate) fn with(&self, place: usize, arg: Arg) -> Self {
        let mut case = self.clone();
        case.args[place] = arg;
        case
    }

    pub(crate) fn declared(&self, shape: &[usize]) -> Self {
        Self { shape: Some(shape.to_vec()), ..self.clone() }
    }

    pub(crate) fn add_to(&self, graph: &mut Graph) -> TensorId {
        let inputs: Vec<_> = self.args.iter().map(|arg| arg.add_to(graph)).collect();
        let shape =
            self.shape.clone().or_else(|| graph.infer_shape(&self.op, &inputs).ok()).unwrap_or_default();
        graph.add("y", self.op.clone(), &inputs, self.dtype, &shape)
    }

    pub(crate) fn graph(&self) -> Graph {
        let mut graph = Graph::new();
        let output = self.add_to(&mut graph);
        graph.add_output(output);
        graph
    }

    pub(crate) fn run(&self, kernel: Kernel) -> Result<Tensor, RunError> {
        Ok(Executor::with_kernel(&self.graph(), kernel).unwrap().run(&[])?.remove(0))
    }
}
