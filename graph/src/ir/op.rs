//! The core operators.

use std::sync::Arc;

use super::{Fourier, Graph, Interpolation, Routine, Sampling, Span, Window};
use crate::{BinaryOp, Comparison, DType, Diagnostic, Function, Grid, Tensor, Type};

/// An operator with one result.
///
/// Operands that broadcast have equal ranks, and on each axis equal lengths or length 1. Convolution, pool and
/// resize are channels-last: `[batch.., spatial.., channels]`, with any number of batch axes. Lists of axes
/// are ascending. No operator drops an axis: a reduced one keeps length 1.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Op {
    Input(Type),
    Constant(Tensor),
    /// Stands for a layer that cannot be imported, so that one run can report all such layers.
    Opaque(Type, Box<Diagnostic>),

    /// `(x)`, a float.
    Map(Function),
    /// `(a, b)` of one type, broadcasting.
    Binary(BinaryOp),
    /// `(a, b)` of one type other than bool, broadcasting. Gives bool.
    Compare(Comparison),
    /// `(condition, if_true, if_false)`, broadcasting.
    Select,
    /// `(x)`. From a float to an integer it truncates, and between integers it wraps.
    Cast(DType),
    /// `(x)`: a quantize and dequantize pair of a model that arrived quantized.
    FakeQuant(Grid),

    /// `(x, weight [outputs, kernel.., channels / groups], bias [outputs])`, with zero padding and up to three
    /// spatial axes. With none it is a linear layer.
    Convolution {
        windows: Vec<Window>,
        groups: usize,
    },
    /// `(a [batch.., m, k], b [batch.., k, n])`, floats, with broadcasting batch axes.
    MatMul,
    /// `(x)`, a float. Padding takes no part: it neither wins a maximum nor counts in an average.
    Pool {
        kind: PoolKind,
        windows: Vec<Window>,
    },
    /// `(x)`, a float, with one sampling for each spatial axis.
    Resize {
        interpolation: Interpolation,
        samplings: Vec<Sampling>,
    },
    /// `(x)`. On bools, `Max` is "any" and `Min` is "all".
    Reduce {
        reduction: Reduction,
        axes: Vec<usize>,
    },
    /// `(x)`: the reduction of each element and all before it.
    Scan {
        reduction: Reduction,
        axis: usize,
    },
    /// `(x)`: the first place of the largest element, as int64.
    ArgMax {
        axis: usize,
    },
    /// `(x)` or `(x, mask)`. Where the mask, a bool that broadcasts to `x`, is false, `x` counts as -inf.
    Softmax {
        axis: usize,
        log: bool,
        empty_row: EmptyRow,
    },
    /// `(x)`: `y / sqrt(mean(y²) + epsilon)`, where `y` is `x`, less its mean if `centered`.
    Normalize {
        axes: Vec<usize>,
        centered: bool,
        epsilon: f64,
    },
    /// `(x)`, a float. The first pass makes it linear layers.
    Fourier(Fourier),

    Reshape(Vec<usize>),
    /// `(x)`: the result's axis `i` is the operand's axis `order[i]`.
    Permute(Vec<usize>),
    /// `(x)`, with one span for each axis.
    Slice(Vec<Span>),
    /// `(x, ..)`
    Concat {
        axis: usize,
    },
    /// `(x)`, with the amounts before and after each axis.
    Pad {
        amounts: Vec<[usize; 2]>,
        value: f64,
    },
    /// `(x)`, with the number of copies along each axis.
    Tile(Vec<usize>),
    Reverse {
        axis: usize,
    },
    /// `(x, indices)` of equal rank. On every other axis the indices broadcast to `x`. They are not negative.
    Gather {
        axis: usize,
    },
    /// `(x, indices, updates)`: `x` with the places that `Gather` would read replaced by `updates`, the last
    /// of several winning, or with `updates` added to them.
    Scatter {
        axis: usize,
        accumulate: bool,
    },

    Routine(Routine),
    /// `(carried, ..)`: a loop whose count depends on the data.
    Loop(Loop),
}

impl Op {
    pub fn name(&self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum PoolKind {
    Max,
    Average,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Reduction {
    Sum,
    Mean,
    Product,
    Max,
    Min,
}

/// What softmax gives for a row of nothing but -inf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum EmptyRow {
    /// As plain `softmax`. A quantized graph has no NaN, and may give anything.
    Nan,
    /// As `_safe_softmax`.
    Zeros,
    /// Equal shares, as when the mask was a huge finite number that absorbed the scores.
    Uniform,
}

/// One of the values that a loop carries, once its condition has failed. Each has a node, with the same operands.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The condition and the body. Both take the operands; the first gives one bool, and the second their next values.
    pub regions: Arc<[Graph; 2]>,
    /// Which of the carried values.
    pub result: usize,
}

impl PartialEq for Loop {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.regions, &other.regions) && self.result == other.result
    }
}
