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
/// The cycles until an operation has the first of its input.
const START: f64 = 128.0;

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
    pub ends_in_table: bool,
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
    /// Also a RESCALE or a CLAMP on its own. These go through the NPU as a pool of one tap.
    Copy(Image),
    /// Loading a table of so many bytes, for the operation that follows.
    Load(usize),
    Transpose {
        input: Image,
        result: Image,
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
        (START + self.compute).max(self.fetch).max(self.traffic)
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
            // The adders take a tap in the time in which the multipliers take a run. An Ethos-U85's take whole bricks.
            Work::Pool { input, taps, result } => {
                let lanes = if self.family == Family::U85 { BRICK } else { 1 };
                let steps = self.steps(Image { channels: result.channels.next_multiple_of(lanes), ..result });
                Cost {
                    compute: (steps * taps.max(RUN) * RUN) as f64 * f64::from(input.bits / 8),
                    traffic: (input.bytes() + result.bytes()) / self.sram,
                    ..Cost::default()
                }
            }
            Work::Sum(input) => {
                let sums = Image { channels: 1, bits: 32, ..input };
                Cost {
                    compute: (self.steps(sums) * input.channels.div_ceil(DEPTH).next_multiple_of(RUN)) as f64,
                    traffic: (input.bytes() + sums.bytes()) / self.sram,
                    ..Cost::default()
                }
            }
            // The others load it while the operation before is at work.
            Work::Load(bytes) if self.family == Family::U85 => {
                Cost { fetch: self.latency + bytes as f64 / self.constants, ..Cost::default() }
            }
            Work::Load(_) => Cost::default(),
            Work::Copy(image) => self.cost(Work::Pool { input: image, taps: 1, result: image }),
            Work::Transpose { input, result } => match self.family {
                Family::U85 => {
                    self.cost(Work::Copy(if input.bytes() > result.bytes() { input } else { result }))
                }
                // These write each element apart, as a pixel of one channel.
                Family::U55 | Family::U65 => {
                    let bytes = (input.pixels() * input.channels) as f64 * f64::from(input.bits / 8);
                    Cost { traffic: 3.0 * bytes / self.sram, ..Cost::default() }
                }
            },
        }
    }

    /// The cycles of a part of an operation, which has this share of the whole one's and reads all of its weights.
    pub(crate) fn part(&self, share: f64, weight_bytes: usize) -> f64 {
        Cost { compute: share, fetch: weight_bytes as f64 / self.constants, traffic: 0.0 }.cycles()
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

    fn convolution(&self, convolution: Convolution) -> Cost {
        let Convolution { input, result, taps, is_depthwise, weights, ends_in_table } = convolution;
        let (bytes, inputs) = (input.bits as usize / 8, if is_depthwise { 1 } else { input.channels });
        let by_channels = taps * (inputs * bytes).div_ceil(DEPTH).next_multiple_of(RUN);
        let by_taps = (taps * bytes).next_multiple_of(RUN) * inputs.div_ceil(DEPTH);
        let cycles = if is_depthwise { taps.next_multiple_of(RUN) * bytes } else { by_channels.min(by_taps) };
        let kept = if weights.is_sparse && self.family == Family::U85 && !is_depthwise { 0.5 } else { 1.0 };
        let multiplying = (self.steps(result) * cycles) as f64 * kept;

        // Sums of int16 products take the room of two.
        let block = self.block / bytes;
        // A block about as deep as it has pixels reads the least, of the input and the weights together. But input that
        // stays in the NPU, or that no other channel needs, is read only once anyway.
        let is_read_once = is_depthwise || input.bytes() < self.buffer;
        let depth = if is_read_once { BRICK } else { block.isqrt().next_multiple_of(BRICK) };
        let depth = depth.min(result.channels.next_multiple_of(BRICK));
        let blocks = result.pixels().div_ceil(block / depth) as f64;
        let passes = if is_read_once { 1 } else { result.channels.div_ceil(depth) };

        let (count, scales) =
            ((taps * inputs * result.channels) as f64, result.channels as f64 * SCALE_BYTES);
        let stream = count * weights.bits / 8.0;
        // An Ethos-U85 has a faster decoder for weights that are read often, but takes them far longer in int16.
        let decoded = if self.family == Family::U85 { (2 * bytes - 1) as f64 } else { blocks };
        let decoding = decoded * count / self.decoded;
        let scaling = match (ends_in_table, bytes) {
            (true, _) => Arithmetic::Table,
            (false, 1) => Arithmetic::Plain,
            (false, _) => Arithmetic::Product,
        };
        let output = |elements: usize| elements as f64 * self.output_cycles(scaling, input.bits, result.bits);
        let elements = result.pixels() * result.channels;
        // So shallow an image lies pixel by pixel, and is read in bursts that fill a quarter of the bus.
        let read = if input.channels < DEPTH {
            (4 * input.pixels() * input.channels * bytes) as f64
        } else {
            input.bytes()
        };
        Cost {
            // Nothing overlaps the output of the last block.
            compute: multiplying.max(decoding).max(output(elements)) + output(block.min(elements)),
            // Weights wait in SRAM between blocks, but scales stay where they are.
            fetch: ((stream + scales) / self.constants).max(blocks * scales / self.scales),
            traffic: (passes as f64 * read + blocks * stream + result.bytes()) / self.sram,
        }
    }

    fn matmul(&self, depth: usize, bits: u32, result: Image) -> Cost {
        let left = Image { rows: 1, channels: depth, bits, ..result };
        let product = Image { rows: 1, ..result };
        let each = if self.family == Family::U85 {
            let cycles = (depth * (bits as usize / 8).pow(2)).div_ceil(DEPTH).next_multiple_of(RUN);
            let right = Image { columns: result.channels, ..left };
            let traffic = (left.bytes() + 2.0 * right.bytes() + product.bytes()) / self.sram;
            Cost { compute: (self.steps(product) * cycles) as f64, traffic, ..Cost::default() }.cycles()
        } else {
            // The multipliers of these take only constant weights. So each column is a product and a sum.
            let (terms, read) = (Image { bits: 32, ..left }, 2 * left.bytes() as usize);
            let multiply = Work::Elementwise {
                arithmetic: Arithmetic::Product,
                bits,
                read,
                constants: 0,
                result: terms,
            };
            (self.cost(multiply).cycles() + self.cost(Work::Sum(terms)).compute) * result.channels as f64
        };
        Cost { compute: each * result.rows as f64, ..Cost::default() }
    }
}
