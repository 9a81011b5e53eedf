//! What each family of NPUs has, and the sizes that one operation takes.

use tosa::{DType, OpKind};

use crate::{Accelerator, Family};

pub(crate) struct Limits {
    /// Whether a tensor may be bool. Without, there are no comparisons and no SELECT either.
    pub(crate) bools: bool,
    /// Operators, and the types of their first operand, that are missing.
    pub(super) missing: &'static [(OpKind, &'static [DType])],
    pub(super) variable_weights: bool,
    /// Whether a result can drop bits: the low ones in a right shift, or the high ones in a CAST. If not, it is
    /// always rounded and saturated.
    pub(super) truncates: bool,
    /// Whether an ADD or a SUB scales each operand as it likes. If not, see [`hazards::fixed_gain`].
    pub(super) any_gain: bool,
    /// Of the sums that TOSA keeps in int48, where that is fewer. They cannot leave the NPU then.
    pub(super) accumulator_bits: Option<u32>,
    pub(super) convolution: Kernel,
    /// Whether sums carry over from one operation to the next, so that Vela can split any stride.
    pub(super) keeps_sums: bool,
    /// Whether a MATMUL, a RESCALE from or to int32 and a copy of int32 are operations of their own. If not, Vela builds
    /// them from others.
    pub(super) whole_int32: bool,
    /// Whether both operands can broadcast, at any rank.
    pub(super) any_broadcast: bool,
    /// Whether RESIZE does more than repeat each pixel by one of [`RESIZE_FACTORS`].
    pub(super) any_resize: bool,
    /// The length of the last axis, where ARGMAX takes only that one, and only int8.
    pub(super) argmax: Option<usize>,
    /// Whether REVERSE takes the last axis. The largest NPUs could, but Vela fails on it after a convolution.
    pub(super) reversed_channels: bool,
    /// Whether pointwise operations hand their results on without storing them.
    pub(super) chains: bool,
    /// Whether tables have memory of their own. If not, Vela forgets to set some aside in a TRANSPOSE.
    pub(super) table_memory: bool,
    /// Vela compiles int16 tables for every NPU, but users have reported wrong results from some chips.
    pub(crate) trusted_int16_tables: bool,
    /// The longest axis of a TRANSPOSE in int8 or int16, and in int32.
    pub(crate) transposed_axis: [usize; 2],
}

/// The longest stride of a convolution or a pool that any NPU takes in one operation.
pub(crate) const STRIDE: usize = 3;
/// The longest dilation that any NPU takes in one operation.
pub(crate) const DILATION: usize = 2;
/// The longest side of an average pool with padding. Vela builds larger ones for an Ethos-U85, but misplaces their sums.
pub(super) const PADDED_AVERAGE: usize = 8;
/// The channels of one brick, the unit in which an NPU stores feature maps.
pub(crate) const BRICK: usize = 16;
/// The most axes of one operation.
pub(super) const RANK: usize = 4;
/// The longest axis that any NPU takes in one operation.
pub(crate) const AXIS: usize = 1 << 16;
/// Vela runs a long stride without padding as one operation for each output pixel. Up to here that is no loss.
pub(super) const UNROLLED_PIXELS: usize = 16;

/// The largest kernels of one operation.
pub(crate) const CONVOLUTION: Kernel = Kernel { height: 64, area: 1 << 12 };
pub(crate) const POOL: Kernel = Kernel { height: 256, area: AXIS };
/// The largest sum of the magnitudes of one output's weights, in one operation.
pub(super) const WEIGHT: usize = 127 * AXIS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kernel {
    pub(crate) height: usize,
    pub(crate) area: usize,
}

impl Kernel {
    pub(crate) fn holds(self, [height, width]: [usize; 2]) -> bool {
        height <= self.height && height * width <= self.area
    }
}

pub(crate) const RESIZE_FACTORS: [usize; 3] = [2, 4, 8];

const INTEGERS: &[DType] = &[DType::Int8, DType::Int16, DType::Int32];
const NARROW: &[DType] = &[DType::Int8, DType::Int16];

const U55: Limits = Limits {
    bools: false,
    missing: &[
        (OpKind::BitwiseAnd, INTEGERS),
        (OpKind::BitwiseOr, INTEGERS),
        (OpKind::BitwiseXor, INTEGERS),
        (OpKind::BitwiseNot, INTEGERS),
        (OpKind::ArithmeticRightShift, NARROW),
        (OpKind::LogicalLeftShift, NARROW),
        (OpKind::LogicalRightShift, INTEGERS),
        (OpKind::IntDiv, INTEGERS),
        (OpKind::Gather, INTEGERS),
        (OpKind::Scatter, INTEGERS),
        (OpKind::Reverse, &[DType::Int32]),
        (OpKind::ReduceMax, &[DType::Int32]),
        // Vela has a form for int8 and int16, but crashes on it if a RESHAPE follows.
        (OpKind::ReduceMin, INTEGERS),
        (OpKind::MatMul, &[DType::Int16]),
        (OpKind::Conv3d, INTEGERS),
        // Vela takes a few strides, but the lowering builds every transposed convolution from CONV2D.
        (OpKind::TransposeConv2d, INTEGERS),
    ],
    variable_weights: false,
    truncates: false,
    any_gain: false,
    accumulator_bits: Some(40),
    convolution: CONVOLUTION,
    keeps_sums: false,
    whole_int32: false,
    any_broadcast: false,
    any_resize: false,
    argmax: Some(127),
    reversed_channels: false,
    chains: false,
    table_memory: true,
    trusted_int16_tables: false,
    transposed_axis: [AXIS, AXIS / 4],
};

const U85: Limits = Limits {
    bools: true,
    missing: &[],
    variable_weights: true,
    truncates: true,
    any_gain: true,
    accumulator_bits: None,
    convolution: Kernel { height: AXIS, area: AXIS },
    keeps_sums: true,
    whole_int32: true,
    any_broadcast: true,
    any_resize: true,
    argmax: None,
    reversed_channels: true,
    chains: true,
    table_memory: true,
    trusted_int16_tables: true,
    transposed_axis: [usize::MAX; 2],
};

impl Limits {
    pub(crate) fn of(accelerator: Accelerator) -> &'static Self {
        match (accelerator.family, accelerator.macs) {
            (Family::U55, ..=64) => &Self { table_memory: false, ..U55 },
            (Family::U55, _) => &U55,
            (Family::U65, _) => &Self { trusted_int16_tables: true, ..U55 },
            (Family::U85, 1024..) => &Self { reversed_channels: false, ..U85 },
            (Family::U85, _) => &U85,
        }
    }

    pub(crate) fn lacks(&self, kind: OpKind, dtype: DType) -> bool {
        self.missing.iter().any(|(missing, types)| *missing == kind && types.contains(&dtype))
    }
}

/// Each slice is a command of its own for the NPU, so a rule makes no more than these.
pub(crate) const MOST_SLICES: usize = 1024;
