//! What each operator does with its operands' elements. Passes ask here, and list no operators of their own.

use crate::{
    DType, Function, Graph, Grid, Interpolation, Node, Op, PoolKind, Reduction, Step, Tensor, Type, ValueId,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Source,
    /// Each element of the result comes from the operands' elements at the same place.
    Pointwise,
    /// Each element of the one operand appears once, in another shape or order.
    Rearrangement,
    /// Elements of the one operand are dropped, repeated or mirrored, by their places alone.
    Movement,
    /// The result depends on several places, or has elements from several sources.
    Combination,
}

impl Op {
    fn class(&self) -> Class {
        match self {
            Self::Input(_) | Self::Constant(_) | Self::Opaque(..) => Class::Source,
            Self::Map(_)
            | Self::Binary(_)
            | Self::Compare(_)
            | Self::Select
            | Self::Cast(_)
            | Self::FakeQuant(Grid { axis: None, .. }) => Class::Pointwise,
            Self::Reshape(_) | Self::Permute(_) => Class::Rearrangement,
            Self::Slice(_) | Self::Tile(_) | Self::Reverse { .. } => Class::Movement,
            Self::FakeQuant(Grid { axis: Some(_), .. })
            | Self::Convolution { .. }
            | Self::MatMul
            | Self::Pool { .. }
            | Self::Resize { .. }
            | Self::Reduce { .. }
            | Self::Scan { .. }
            | Self::ArgMax { .. }
            | Self::Softmax { .. }
            | Self::Normalize { .. }
            | Self::Fourier(_)
            | Self::Concat { .. }
            | Self::Pad { .. }
            | Self::Gather { .. }
            | Self::Routine(_)
            | Self::Loop(_)
            | Self::Scatter { .. } => Class::Combination,
        }
    }

    /// Whether it treats every place alike and alone, so that it does not matter how the elements lie.
    pub fn is_pointwise(&self) -> bool {
        self.class() == Class::Pointwise
    }

    /// Whether it is a reshape or a permute, whose result has exactly its operand's elements.
    pub fn is_rearrangement(&self) -> bool {
        self.class() == Class::Rearrangement
    }

    /// Whether its result has nothing but elements of its one operand, which it chooses by their places.
    pub fn only_moves(&self) -> bool {
        matches!(self.class(), Class::Rearrangement | Class::Movement)
    }

    /// Whether each element of its result is an operand's, or padding, which it takes without looking at its value.
    pub fn only_copies(&self) -> bool {
        self.only_moves() || matches!(self, Self::Concat { .. } | Self::Pad { .. } | Self::Gather { .. })
    }

    /// Whether it is a convolution with no spatial axes.
    pub fn is_linear_layer(&self) -> bool {
        matches!(self, Self::Convolution { windows, .. } if windows.is_empty())
    }

    /// The grid that a model which arrived quantized rounds the result to.
    pub fn grid(&self) -> Option<&Grid> {
        match self {
            Self::FakeQuant(grid) => Some(grid),
            Self::Map(Function::Chain(chain)) => match chain.steps.last()? {
                Step::FakeQuant(grid, _) => Some(grid),
                _ => None,
            },
            _ => None,
        }
    }
}

impl Node {
    /// The operands whose elements the operator picks from, or clamps, to make its result.
    pub fn carried(&self) -> Vec<ValueId> {
        let first_if = |carries: bool| if carries { &[0][..] } else { &[] };
        let places = match &self.op {
            Op::Reshape(_)
            | Op::Permute(_)
            | Op::Slice(_)
            | Op::Pad { .. }
            | Op::Tile(_)
            | Op::Reverse { .. }
            | Op::Gather { .. }
            | Op::FakeQuant(_) => &[0][..],
            Op::Pool { kind, .. } => first_if(*kind == PoolKind::Max),
            Op::Resize { interpolation, .. } => first_if(*interpolation == Interpolation::Nearest),
            Op::Reduce { reduction, .. } => first_if(matches!(reduction, Reduction::Max | Reduction::Min)),
            Op::Map(function) => first_if(only_clamps(function)),
            Op::Cast(dtype) => first_if(dtype.is_float()),
            Op::Select => &[1, 2],
            Op::Scatter { accumulate: false, .. } => &[0, 2],
            Op::Concat { .. } => return self.operands.clone(),
            Op::Input(_)
            | Op::Constant(_)
            | Op::Opaque(..)
            | Op::Binary(_)
            | Op::Compare(_)
            | Op::Convolution { .. }
            | Op::MatMul
            | Op::Scan { .. }
            | Op::ArgMax { .. }
            | Op::Softmax { .. }
            | Op::Normalize { .. }
            | Op::Routine(_)
            | Op::Fourier(_)
            | Op::Loop(_)
            | Op::Scatter { accumulate: true, .. } => &[],
        };
        places.iter().map(|&place| self.operands[place]).collect()
    }
}

/// Whether a function does nothing but clamp, and perhaps round at the end.
fn only_clamps(function: &Function) -> bool {
    let Function::Chain(chain) = function else { return matches!(function, Function::Clamp { .. }) };
    chain.steps.iter().enumerate().all(|(place, step)| match step {
        Step::Variable | Step::Apply(Function::Clamp { .. }, _) => true,
        Step::FakeQuant(..) => place + 1 == chain.steps.len(),
        _ => false,
    })
}

impl Graph {
    /// Whether the value is a constant, bare or under the `FakeQuant` that a quantized model keeps it in.
    pub fn holds_constant(&self, id: ValueId) -> bool {
        match self[id].op {
            Op::FakeQuant(_) => self.constant(self[id].operands[0]).is_some(),
            _ => self.constant(id).is_some(),
        }
    }

    /// The elements of a value for which [`Self::holds_constant`] is true.
    pub fn held_constant(&self, id: ValueId) -> Option<Tensor> {
        match &self[id].op {
            op @ Op::FakeQuant(_) => op.evaluate(&[self.constant(self[id].operands[0])?]).ok(),
            _ => self.constant(id).cloned(),
        }
    }

    /// Whether the value is a matrix or kernel of bfloat16 or 8-bit floats, which is worth storing in that type even
    /// though its reader widens it.
    pub fn is_compact_weight(&self, id: ValueId) -> bool {
        let Type { dtype, shape } = &self[id].ty;
        let axes = shape.iter().filter(|&&length| length > 1).count();
        self.constant(id).is_some() && (*dtype == DType::BF16 || dtype.is_float8()) && axes > 1
    }

    /// Whether a float is a uint8 that was only moved about, whose 256 values are best kept as they are.
    pub fn holds_bytes(&self, mut id: ValueId) -> bool {
        loop {
            match &self[id].op {
                Op::Cast(_) => return self[self[id].operands[0]].ty.dtype == DType::U8,
                Op::Pad { value: 0.0 | 255.0, .. } => {}
                op if op.is_rearrangement() => {}
                _ => return false,
            }
            id = self[id].operands[0];
        }
    }
}
