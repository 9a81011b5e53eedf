//! The modes of the hardware, each of which has a formula that needs its own evidence.

use crate::arithmetic::{Rounding, Scale, Type};
use crate::command::{
    Command, Curve, Format, Function, Input, Operand, Operation, Output, Overflow, Pooling, Resampling,
    Scaling, Source, Start, Storage, Transfer, Upscale, Window, Work,
};
use crate::weights::{Compression, Traversal};

/// One thing that an NPU can be told to do. A type is that of the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    #[strum(to_string = "convolution of {0}")]
    Convolution(Type),
    #[strum(to_string = "depthwise convolution of {0}")]
    Depthwise(Type),
    #[strum(to_string = "matrix product of {0}")]
    MatMul(Type),
    #[strum(to_string = "{0} pool of {1}")]
    Pool(Pooling, Type),
    #[strum(to_string = "{0} of {1}")]
    Elementwise(Function, Type),
    #[strum(to_string = "{0} resize of {1}")]
    Resize(Resampling, Type),

    #[strum(to_string = "depth-first weights")]
    DepthFirstWeights,
    #[strum(to_string = "kernel-first weights")]
    KernelFirstWeights,
    #[strum(to_string = "weights for the fast decoder")]
    FastWeights,
    #[strum(to_string = "2:4 sparse weights")]
    SparseWeights,
    Padding,
    Stride,
    Dilation,
    #[strum(to_string = "upscaling by {0}")]
    Upscale(Upscale),

    Broadcast,
    #[strum(to_string = "scalar operand")]
    Scalar,
    #[strum(to_string = "operand times a whole number")]
    OperandMultiplier,
    #[strum(to_string = "operand scaled with {0} rounding")]
    OperandScale(Rounding),
    #[strum(to_string = "shift with {0} rounding")]
    ShiftRounding(Rounding),

    #[strum(to_string = "accumulators kept")]
    KeptAccumulators,
    #[strum(to_string = "accumulators loaded from {0}")]
    LoadedAccumulators(Type),
    #[strum(to_string = "result scaled with {0} rounding")]
    GlobalScale(Rounding),
    #[strum(to_string = "channels scaled with {0} rounding")]
    ChannelScales(Rounding),
    #[strum(to_string = "result in {0}")]
    Result(Type),
    #[strum(to_string = "result wrapped to {0}")]
    Wrapped(Type),
    #[strum(to_string = "int32 result clamped")]
    ClampedInt32,
    #[strum(to_string = "table from {0} to {1}")]
    Table(Type, Type),
    #[strum(to_string = "{0} from a table")]
    Curve(Curve),
    Transposition,
    Reversal,

    Bricks,
    Tiles,
    Chaining,
    #[strum(to_string = "transfer")]
    Transfer,
    #[strum(to_string = "strided transfer")]
    StridedTransfer,
    Gather,
    Scatter,
    Branch,
}

pub(crate) fn used_by(command: &Command) -> Vec<Mode> {
    let mut modes = Modes(Vec::new());
    match command {
        Command::Operation(operation) => modes.operation(operation),
        Command::Transfer(transfer) => modes.transfer(transfer),
        Command::Branch { .. } => modes.add(Mode::Branch),
        Command::WaitForOperations(_) | Command::WaitForTransfers(_) | Command::Stop => {}
    }
    modes.0
}

struct Modes(Vec<Mode>);

impl Modes {
    fn add(&mut self, mode: Mode) {
        self.0.push(mode);
    }

    fn add_if(&mut self, is_used: bool, mode: Mode) {
        self.0.extend(is_used.then_some(mode));
    }

    fn operation(&mut self, operation: &Operation) {
        match &operation.work {
            Work::Convolution(convolution) => {
                let (layout, ty) = (&convolution.layout, convolution.input.ty);
                self.0.extend_from_slice(&match layout.traversal {
                    Traversal::DepthFirst => vec![Mode::Convolution(ty), Mode::DepthFirstWeights],
                    Traversal::PartKernelFirst => vec![Mode::Convolution(ty), Mode::KernelFirstWeights],
                    Traversal::Depthwise => vec![Mode::Depthwise(ty)],
                });
                self.add_if(layout.compression == Compression::Fast, Mode::FastWeights);
                self.add_if(layout.sparse, Mode::SparseWeights);
                self.window(&convolution.input, &convolution.window);
            }
            Work::MatMul { left, right } => {
                self.add(Mode::MatMul(left.ty));
                self.input(left);
                self.input(right);
            }
            Work::Pool(pooling, input, window) => {
                self.add(Mode::Pool(*pooling, input.ty));
                self.window(input, window);
            }
            Work::Elementwise(function, operands) => self.elementwise(*function, operands, operation),
            Work::Resize(resampling, input, _) => {
                self.add(Mode::Resize(*resampling, input.ty));
                self.input(input);
            }
            Work::Nothing => {}
        }
        match &operation.accumulators.start {
            Start::Empty => {}
            Start::Kept => self.add(Mode::KeptAccumulators),
            Start::Loaded(input) => self.add(Mode::LoadedAccumulators(input.ty)),
        }
        if let Some(output) = &operation.output {
            self.output(output, operation);
        }
    }

    fn elementwise(&mut self, function: Function, operands: &[Operand], operation: &Operation) {
        for Operand { input, scale } in operands {
            self.add(Mode::Elementwise(function, input.ty));
            self.input(input);
            self.add_if(
                matches!(input.source, Source::Stored(_)) && input.shape != operation.shape,
                Mode::Broadcast,
            );
            let scaling =
                if rounds(*scale) { Mode::OperandScale(scale.rounding) } else { Mode::OperandMultiplier };
            self.add_if(!scale.is_unit(), scaling);
        }
        if let (Function::ShiftRight, Some(output)) = (function, &operation.output) {
            self.add(Mode::ShiftRounding(output.scaling.rounding()));
        }
    }

    fn window(&mut self, input: &Input, window: &Window) {
        self.input(input);
        self.add_if(window.is_padded(), Mode::Padding);
        self.add_if(window.stride != [1, 1], Mode::Stride);
        self.add_if(window.dilation != [1, 1], Mode::Dilation);
        self.0.extend(window.upscale.map(Mode::Upscale));
    }

    fn input(&mut self, input: &Input) {
        match &input.source {
            Source::Scalar(_) => self.add(Mode::Scalar),
            Source::Stored(storage) => self.storage(storage, input.shape),
        }
    }

    fn storage(&mut self, storage: &Storage, [height, width, _]: [usize; 3]) {
        match storage {
            Storage::Chain(_) => self.add(Mode::Chaining),
            Storage::Memory(map) => {
                self.add_if(matches!(map.format, Format::Bricks { .. }), Mode::Bricks);
                self.add_if(height > map.top_heights[0] || width > map.left_width, Mode::Tiles);
            }
        }
    }

    fn output(&mut self, output: &Output, operation: &Operation) {
        match output.scaling {
            Scaling::Global(scale) => self.add_if(rounds(scale), Mode::GlobalScale(scale.rounding)),
            Scaling::PerChannel { template, .. } => self.add(Mode::ChannelScales(template.rounding)),
        }
        match (output.table, output.overflow, output.ty.bits) {
            (Some(table), ..) => {
                self.add(table.curve.map_or(Mode::Table(table.index, output.ty), Mode::Curve))
            }
            (None, Overflow::Wraps, ..32) => self.add(Mode::Wrapped(output.ty)),
            (None, Overflow::Clamps { .. }, 32..) => self.add(Mode::ClampedInt32),
            (None, ..) => self.add(Mode::Result(output.ty)),
        }
        self.add_if(output.axes != Output::IN_ORDER, Mode::Transposition);
        self.add_if(output.reversed_axis.is_some(), Mode::Reversal);
        self.storage(&output.storage, output.axes.map(|axis| operation.shape[axis]));
    }

    fn transfer(&mut self, transfer: &Transfer) {
        self.add(match (transfer.from.indices, transfer.to.indices, transfer.rows * transfer.planes) {
            (Some(_), ..) => Mode::Gather,
            (None, Some(_), _) => Mode::Scatter,
            (None, None, 1) => Mode::Transfer,
            (None, None, _) => Mode::StridedTransfer,
        });
    }
}

/// Whether its shift can drop bits that are not zero.
fn rounds(scale: Scale) -> bool {
    scale.multiplier.trailing_zeros() < scale.shift
}
