//! The operations of an NPU, and what each costs.

use super::Machine;
use crate::Family;
use crate::limits::BRICK;

/// In one cycle the multipliers take this many int8 channels of one tap.
const DEPTH: usize = 8;
/// They always work for this many cycles on the same outputs: through more channels, or through more taps.
const RUN: usize = 4;
/// Each output channel has a bias and a scale of this many bytes.
const SCALE_BYTES: f64 = 10.0;
/// Of the scales, this many bytes are asked for at a time.
const SCALE_BURST: f64 = 256.0;
/// The cycles in which an operation reads its first block and writes its last, with nothing else to do.
const START: f64 = 64.0;

/// A feature map. A batch counts as more rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    pub rows: usize,
    pub columns: usize,
    pub channels: usize,
    /// 8, 16 or 32.
    pub bits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weights {
    /// For each weight, once they are compressed.
    pub bits: f64,
    /// Whether two of each four along the input channels are zero. An Ethos-U85 skips those.
    pub is_sparse: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Convolution {
    pub input: Image,
    pub result: Image,
    pub taps: usize,
    pub is_depthwise: bool,
    pub weights: Weights,
}

/// What the output stage does with each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// One operand at most is scaled: a copy, a maximum, a shift.
    Plain,
    /// Both operands are scaled first.
    Sum,
    Product,
    Quotient,
    Table,
}

/// One operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Convolution(Convolution),
    /// The rows of `result` are the batch, and its columns the rows of each product.
    MatMul {
        depth: usize,
        bits: u32,
        result: Image,
    },
    /// `read` is in bytes from SRAM, and `constants` in bytes from where the weights are.
    Elementwise {
        arithmetic: Arithmetic,
        bits: u32,
        read: usize,
        constants: usize,
        result: Image,
    },
    /// Also a maximum or a minimum along an axis.
    Pool {
        input: Image,
        taps: usize,
        result: Image,
    },
    /// The sum of each pixel's channels.
    Sum(Image),
    /// Moves runs of neighbouring bytes, as a copy, a transpose or a gather does.
    Move {
        runs: usize,
        bytes: usize,
    },
}

/// The cycles for which each part of the NPU is busy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub compute: f64,
    /// Reading weights, scales and other constants.
    pub fetch: f64,
    /// Reading and writing feature maps.
    pub traffic: f64,
}

impl Cost {
    pub fn cycles(self) -> f64 {
        START + self.compute.max(self.fetch).max(self.traffic)
    }

    /// For work that is done in turn, by the same parts.
    fn repeated(self, times: usize) -> Self {
        Self { compute: self.cycles() * times as f64, ..Self::default() }
    }
}

impl Image {
    /// All but the last two axes count as rows.
    pub fn new(shape: &[usize], bits: u32) -> Self {
        let mut axes = shape.iter().rev().copied();
        let [channels, columns] = [(); 2].map(|()| axes.next().unwrap_or(1));
        Self { rows: axes.product(), columns, channels, bits }
    }

    fn pixels(self) -> usize {
        self.rows * self.columns
    }

    /// With the channels that fill up the last brick.
    fn elements(self) -> f64 {
        (self.pixels() * self.channels.next_multiple_of(BRICK)) as f64
    }

    pub(super) fn bytes(self) -> f64 {
        self.elements() * f64::from(self.bits / 8)
    }
}

impl Machine {
    pub fn cost(&self, work: Work) -> Cost {
        match work {
            Work::Convolution(convolution) => self.convolution(convolution),
            Work::MatMul { depth, bits, result } => self.matmul(depth, bits, result),
            Work::Elementwise { arithmetic, bits, read, constants, result } => Cost {
                compute: result.elements() * self.output_cycles(arithmetic, bits, result.bits),
                fetch: if constants > 0 { self.latency + constants as f64 / self.constants } else { 0.0 },
                traffic: (read as f64 + result.bytes()) / self.sram,
            },
            // The adders take a tap in the time in which the multipliers take a run.
            Work::Pool { input, taps, result } => Cost {
                compute: (self.steps(result) * taps.max(RUN) * RUN) as f64 * f64::from(input.bits / 8),
                traffic: (input.bytes() + result.bytes()) / self.sram,
                ..Cost::default()
            },
            Work::Sum(input) => {
                let sums = Image { channels: 1, bits: 32, ..input };
                let depth = input.channels * (input.bits as usize / 8);
                Cost {
                    compute: (self.steps(sums) * depth.div_ceil(DEPTH).next_multiple_of(RUN)) as f64,
                    traffic: (input.bytes() + sums.bytes()) / self.sram,
                    ..Cost::default()
                }
            }
            Work::Move { runs, bytes } => {
                let moved = (runs * bytes.next_multiple_of(BRICK)) as f64;
                Cost {
                    compute: (runs * bytes) as f64 * self.output,
                    traffic: 2.0 * moved / self.sram,
                    ..Cost::default()
                }
            }
        }
    }

    /// How often the multipliers move on to other outputs. Those beyond an edge of the image are computed too.
    fn steps(&self, result: Image) -> usize {
        let [rows, columns, channels] = self.step;
        // A single row has a step of its own shape.
        let [rows, columns] = if result.rows == 1 { [1, rows * columns] } else { [rows, columns] };
        result.rows.div_ceil(rows) * result.columns.div_ceil(columns) * result.channels.div_ceil(channels)
    }

    fn output_cycles(&self, arithmetic: Arithmetic, bits: u32, result_bits: u32) -> f64 {
        // Some of its units do not grow with the NPU.
        match (self.family, arithmetic) {
            (Family::U85, Arithmetic::Quotient) => 33.0,
            (Family::U85, _) if bits == 32 => 2.0 * self.output,
            (Family::U85, _) => self.output.max(f64::from(result_bits) / 256.0),
            (_, Arithmetic::Table) => self.output.max(1.0),
            _ if bits == 32 => 1.0 + self.output / 2.0,
            (_, Arithmetic::Sum) => 3.0 * self.output,
            (_, Arithmetic::Product | Arithmetic::Quotient) => 1.5 * self.output,
            (_, Arithmetic::Plain) => self.output,
        }
    }

    fn convolution(&self, Convolution { input, result, taps, is_depthwise, weights }: Convolution) -> Cost {
        let (bytes, inputs) = (input.bits as usize / 8, if is_depthwise { 1 } else { input.channels });
        let by_channels = taps * (inputs * bytes).div_ceil(DEPTH).next_multiple_of(RUN);
        let by_taps = (taps * bytes).next_multiple_of(RUN) * inputs.div_ceil(DEPTH);
        let cycles = if is_depthwise { taps.next_multiple_of(RUN) * bytes } else { by_channels.min(by_taps) };
        let kept = if weights.is_sparse && self.family == Family::U85 && !is_depthwise { 0.5 } else { 1.0 };
        let multiplying = (self.steps(result) * cycles) as f64 * kept;

        // Sums of int16 products take the room of two.
        let depth = self.block_depth(result, taps, is_depthwise);
        let blocks = result.pixels().div_ceil((self.accumulators / bytes / depth).max(1)) as f64;
        let (count, scales) =
            ((taps * inputs * result.channels) as f64, result.channels as f64 * SCALE_BYTES);
        let stream = count * weights.bits / 8.0;
        // An Ethos-U85 has a faster decoder for weights that are read often.
        let decoding = if self.family == Family::U85 { 0.0 } else { blocks * count / self.decoded };
        let scaling = if bytes == 1 { Arithmetic::Plain } else { Arithmetic::Product };
        let elements = (result.pixels() * result.channels) as f64;
        let output = elements * self.output_cycles(scaling, input.bits, result.bits);
        // Weights wait in SRAM between blocks, but scales stay where they are.
        let waiting = blocks * scales / SCALE_BURST * self.latency;
        let passes = if is_depthwise { 1 } else { result.channels.div_ceil(depth) };
        Cost {
            compute: multiplying.max(decoding).max(output),
            fetch: ((stream + scales) / self.constants).max(waiting),
            traffic: (passes as f64 * input.bytes() + blocks * stream + result.bytes()) / self.sram,
        }
    }

    /// How many output channels a block has. An Ethos-U85 takes many where no pixel is read twice.
    fn block_depth(&self, result: Image, taps: usize, is_depthwise: bool) -> usize {
        let most = match self.family {
            Family::U85 if taps == 1 && !is_depthwise => self.accumulators / BRICK,
            _ if is_depthwise => BRICK,
            _ => 2 * BRICK,
        };
        result.channels.next_multiple_of(BRICK).min(most)
    }

    fn matmul(&self, depth: usize, bits: u32, result: Image) -> Cost {
        let (left, product) =
            (Image { rows: 1, channels: depth, bits, ..result }, Image { rows: 1, ..result });
        if self.family == Family::U85 {
            let cycles = (depth * (bits as usize / 8).pow(2)).div_ceil(DEPTH).next_multiple_of(RUN);
            let right = Image { columns: result.channels, ..left };
            let cost = Cost {
                compute: (self.steps(product) * cycles) as f64,
                traffic: (left.bytes() + 2.0 * right.bytes() + product.bytes()) / self.sram,
                ..Cost::default()
            };
            return cost.repeated(result.rows);
        }
        // The multipliers of these take only constant weights. So each column is a product and a sum.
        let (terms, read) = (Image { bits: 32, ..left }, 2 * left.bytes() as usize);
        let multiply =
            Work::Elementwise { arithmetic: Arithmetic::Product, bits, read, constants: 0, result: terms };
        let column = self.cost(multiply).cycles() + self.cost(Work::Sum(terms)).cycles();
        Cost { compute: column * (result.rows * result.channels) as f64, ..Cost::default() }
    }
}
