//! Commands, each with all that the registers said of it. The families' encodings differ; these types do not.

use crate::accelerator::Accelerator;
use crate::arithmetic::{Rounding, Scale, Type};
use crate::fault::Place;
use crate::memory::{Region, Span};
use crate::weights;

pub(crate) struct Stream {
    pub(crate) accelerator: Accelerator,
    pub(crate) commands: Vec<Located>,
}

pub(crate) struct Located {
    pub(crate) place: Place,
    pub(crate) command: Command,
}

pub(crate) enum Command {
    Operation(Box<Operation>),
    Transfer(Box<Transfer>),
    /// Until no more than so many are under way.
    WaitForOperations(usize),
    WaitForTransfers(usize),
    /// To the first command at or after an offset.
    Branch {
        offset: usize,
        only_if_true: bool,
    },
    Stop,
}

/// Height, width and depth.
pub(crate) type Shape = [usize; 3];

/// One pass of the NPU over a feature map.
pub(crate) struct Operation {
    /// Of the results, before any transposition.
    pub(crate) shape: Shape,
    pub(crate) work: Work,
    pub(crate) accumulators: Accumulators,
    /// Without one, the results stay in the accumulators for the next operation.
    pub(crate) output: Option<Output>,
    /// The on-chip memory that it works in.
    pub(crate) buffers: Vec<Span>,
}

pub(crate) enum Work {
    Convolution(Convolution),
    /// Each column of `right` is the weights of one output channel.
    MatMul {
        left: Input,
        right: Input,
    },
    Pool(Pooling, Input, Window),
    Elementwise(Function, Vec<Operand>),
    Resize(Resampling, Input, [Steps; 2]),
    /// The accumulators go to the output as they are.
    Nothing,
}

pub(crate) struct Accumulators {
    pub(crate) ty: Type,
    pub(crate) start: Start,
}

pub(crate) enum Start {
    Empty,
    /// As the last operation left them.
    Kept,
    Loaded(Input),
}

pub(crate) struct Convolution {
    pub(crate) input: Input,
    pub(crate) window: Window,
    pub(crate) layout: weights::Layout,
    pub(crate) streams: Vec<Span>,
}

/// Each pair is for height and width.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub(crate) taps: [usize; 2],
    pub(crate) stride: [usize; 2],
    pub(crate) dilation: [usize; 2],
    pub(crate) pad_before: [usize; 2],
    pub(crate) pad_after: [usize; 2],
    /// Of the input once it is upscaled, without the padding.
    pub(crate) extent: [usize; 2],
    pub(crate) upscale: Option<Upscale>,
}

impl Window {
    pub(crate) fn is_padded(&self) -> bool {
        self.pad_before != [0; 2] || self.pad_after != [0; 2]
    }
}

/// How the input's height and width are doubled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Upscale {
    Nearest,
    Zeros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Pooling {
    Max,
    Min,
    Sum,
    /// Divides by the number of elements that are not padding.
    Average,
    SumOverDepth,
    Argmax,
}

/// The numbers are the hardware's. A U55 or U65 has those up to `ShiftLeft`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::FromRepr)]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum Function {
    Mul = 0,
    Add = 1,
    Sub = 2,
    Min = 3,
    Max = 4,
    LeakyRelu = 5,
    Abs = 6,
    CountLeadingZeros = 7,
    ShiftRight = 8,
    ShiftLeft = 9,
    LogicalShiftRight = 10,
    Div = 11,
    Equal = 16,
    NotEqual = 17,
    GreaterOrEqual = 18,
    Greater = 19,
    And = 33,
    Or = 34,
    Xor = 35,
    Not = 36,
    AndNot = 42,
}

/// A leaky ReLU has its input twice: as it is scaled when positive, and when negative.
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub(crate) input: Input,
    pub(crate) scale: Scale,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Resampling {
    Bilinear,
    Nearest,
}

/// Along one axis, result `i` lies at `(i * step + offset) / unit` of the input.
#[derive(Clone, Copy)]
pub(crate) struct Steps {
    pub(crate) unit: i64,
    pub(crate) step: i64,
    pub(crate) offset: i64,
}

#[derive(Clone, Copy)]
pub(crate) struct Input {
    pub(crate) ty: Type,
    pub(crate) zero_point: i64,
    /// An axis that is broadcast has size 1.
    pub(crate) shape: Shape,
    pub(crate) source: Source,
}

#[derive(Clone, Copy)]
pub(crate) enum Source {
    Stored(Storage),
    Scalar(i64),
}

#[derive(Clone, Copy)]
pub(crate) enum Storage {
    Memory(FeatureMap),
    /// One of a U85's buffers between chained operations.
    Chain(u8),
}

/// Where elements lie. A map has up to four tiles, so that it can wrap around in a rolling buffer.
#[derive(Clone, Copy)]
pub(crate) struct FeatureMap {
    pub(crate) region: Region,
    /// Top left, top right, bottom left, bottom right.
    pub(crate) bases: [i64; 4],
    pub(crate) left_width: usize,
    /// Of the two top tiles.
    pub(crate) top_heights: [usize; 2],
    pub(crate) row_stride: i64,
    pub(crate) format: Format,
}

#[derive(Clone, Copy)]
pub(crate) enum Format {
    /// NHWC.
    Linear { pixel_stride: i64 },
    /// NHCWB16: within a row, each 16 channels of all pixels lie together.
    Bricks { brick_stride: i64 },
}

/// The way from the accumulators to memory: bias, scale, zero point, clamp, table.
pub(crate) struct Output {
    pub(crate) scaling: Scaling,
    pub(crate) zero_point: i64,
    pub(crate) overflow: Overflow,
    pub(crate) table: Option<Table>,
    pub(crate) ty: Type,
    /// Which axis of the results each axis of the stored map is.
    pub(crate) axes: [usize; 3],
    pub(crate) reversed_axis: Option<usize>,
    pub(crate) storage: Storage,
}

impl Output {
    pub(crate) const IN_ORDER: [usize; 3] = [0, 1, 2];
}

pub(crate) enum Scaling {
    Global(Scale),
    /// Records in memory give each channel's bias, multiplier and shift. `template` has the rounding.
    PerChannel {
        template: Scale,
        format: weights::ScaleFormat,
        streams: Vec<Span>,
    },
}

impl Scaling {
    pub(crate) fn rounding(&self) -> Rounding {
        match self {
            Self::Global(scale) | Self::PerChannel { template: scale, .. } => scale.rounding,
        }
    }
}

/// What becomes of a result that is too large.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overflow {
    Clamps {
        least: i64,
        most: i64,
    },
    Wraps,
    /// No source says whether a U55 or U65 saturates or wraps at 32 bits, so the simulator does not guess.
    Unknown,
}

#[derive(Clone, Copy)]
pub(crate) struct Table {
    pub(crate) index: Type,
    pub(crate) entries: Span,
    pub(crate) curve: Option<Curve>,
}

/// What a U85 makes of a table of the sigmoid around its middle. Each has a wider index than other tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Curve {
    Tanh,
    Sigmoid,
}

/// A DMA command: `planes` of `rows` of `len` bytes.
pub(crate) struct Transfer {
    pub(crate) from: Endpoint,
    pub(crate) to: Endpoint,
    pub(crate) len: usize,
    pub(crate) rows: usize,
    pub(crate) planes: usize,
}

pub(crate) struct Endpoint {
    pub(crate) region: Region,
    pub(crate) start: i64,
    pub(crate) row_stride: i64,
    pub(crate) plane_stride: i64,
    /// Which rows, if not the first ones in order: a gather or a scatter.
    pub(crate) indices: Option<Indices>,
}

/// One int32 for each row.
#[derive(Clone, Copy)]
pub(crate) struct Indices {
    pub(crate) region: Region,
    pub(crate) start: i64,
    /// Between one plane's indices and the next's.
    pub(crate) gap: i64,
    pub(crate) most: i64,
}
