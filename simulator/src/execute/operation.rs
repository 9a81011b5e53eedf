//! One operation, from its inputs through the accumulators to its output.

use std::collections::HashMap;

use itertools::Itertools;

use super::block::Block;
use super::hazards::Accesses;
use super::weight_cache::WeightCache;
use super::{elementwise, maps, pool, products, resize};
use crate::accelerator::Accelerator;
use crate::arithmetic::Rounding;
use crate::command::{Input, Operation, Output, Shape, Source, Start, Storage, Work};
use crate::fault::Problem;
use crate::memory::Memory;
use crate::weights::Traversal;

/// What the NPU holds from one operation to the next, outside any memory.
pub(super) struct Core<'w> {
    accelerator: Accelerator,
    weights: &'w WeightCache,
    accumulators: Option<Block>,
    chain_buffers: HashMap<u8, Vec<i64>>,
    last_result: Option<i64>,
    /// Of the operation that is running.
    accesses: Accesses,
}

impl<'w> Core<'w> {
    pub(super) fn new(accelerator: Accelerator, weights: &'w WeightCache) -> Self {
        let (chain_buffers, accesses) = Default::default();
        Self { accelerator, weights, accumulators: None, chain_buffers, last_result: None, accesses }
    }

    /// What a branch tests. Vela computes a condition last thing before the branch.
    pub(super) fn condition(&self) -> Result<bool, Problem> {
        self.last_result
            .map(|result| result != 0)
            .ok_or_else(|| Problem::malformed("nothing set its condition"))
    }

    pub(super) fn run(&mut self, operation: &Operation, memory: &mut Memory) -> Result<Accesses, Problem> {
        check_size(operation.shape, memory)?;
        for &buffer in &operation.buffers {
            memory.spoil(buffer)?;
            self.accesses.writes.push(buffer);
        }
        let mut results = self.work(operation, memory)?;
        let accumulator = operation.accumulators.ty;
        results.values.iter_mut().for_each(|sum| *sum = accumulator.wrap(*sum));
        match &operation.output {
            Some(output) => self.store(output, results, memory)?,
            None => self.accumulators = Some(results),
        }
        Ok(std::mem::take(&mut self.accesses))
    }

    fn work(&mut self, operation: &Operation, memory: &Memory) -> Result<Block, Problem> {
        let shape = operation.shape;
        match &operation.work {
            Work::Convolution(convolution) => {
                let (mut sums, window) = (self.start(operation, 0, memory)?, &convolution.window);
                let input = window.upscaled(self.load(&convolution.input, memory)?);
                let weights = self.weights.get(convolution, self.accelerator, memory)?;
                self.accesses.reads.extend(&convolution.streams);
                let add = match convolution.layout.traversal {
                    Traversal::DepthFirst | Traversal::PartKernelFirst => products::convolution,
                    Traversal::Depthwise => products::depthwise,
                };
                add(&mut sums, &input, window, &weights).map(|()| sums)
            }
            Work::MatMul { left, right } => {
                let mut sums = self.start(operation, 0, memory)?;
                products::matmul(&mut sums, &self.load(left, memory)?, &self.load(right, memory)?)
                    .map(|()| sums)
            }
            Work::Pool(pooling, input, window) => {
                let mut sums = self.start(operation, pool::neutral(*pooling), memory)?;
                pool::run(&mut sums, &window.upscaled(self.load(input, memory)?), window, *pooling);
                Ok(sums)
            }
            Work::Elementwise(function, operands) => {
                let inputs =
                    operands.iter().map(|operand| self.load(&operand.input, memory)).try_collect()?;
                let rounding =
                    operation.output.as_ref().map_or(Rounding::Natural, |output| output.scaling.rounding());
                elementwise::run(*function, operands, inputs, shape, rounding)
            }
            Work::Resize(resampling, input, steps) => {
                Ok(resize::run(&self.load(input, memory)?, shape, *resampling, *steps))
            }
            Work::Nothing => self.start(operation, 0, memory),
        }
    }

    /// The accumulators before the work.
    fn start(&mut self, operation: &Operation, empty: i64, memory: &Memory) -> Result<Block, Problem> {
        let kept = self.accumulators.take().filter(|kept| kept.shape == operation.shape);
        match &operation.accumulators.start {
            Start::Empty => Ok(Block::filled(operation.shape, empty)),
            Start::Loaded(input) => self.load(input, memory),
            Start::Kept => {
                kept.ok_or_else(|| Problem::Access("it keeps sums that nothing left for it".to_owned()))
            }
        }
    }

    /// An input, less its zero point.
    fn load(&mut self, input: &Input, memory: &Memory) -> Result<Block, Problem> {
        let &Input { ty, zero_point, shape, ref source } = input;
        check_size(shape, memory)?;
        let mut block = match source {
            Source::Scalar(value) => Block::filled(shape, *value),
            Source::Stored(Storage::Memory(map)) => {
                let (block, footprint) = maps::load(memory, map, ty, shape)?;
                self.accesses.reads.extend(footprint.into_iter().flatten());
                block
            }
            Source::Stored(Storage::Chain(buffer)) => match self.chain_buffers.get(buffer) {
                Some(values) if values.len() == shape.iter().product() => {
                    Block { shape, values: values.iter().map(|&value| ty.wrap(value)).collect() }
                }
                _ => {
                    return Err(Problem::Access(format!(
                        "chaining buffer {buffer} holds no {shape:?} results"
                    )));
                }
            },
        };
        block.values.iter_mut().for_each(|value| *value = value.wrapping_sub(zero_point));
        Ok(block)
    }

    fn store(&mut self, output: &Output, results: Block, memory: &mut Memory) -> Result<(), Problem> {
        let results = output.apply(results, self.accelerator, memory)?;
        self.accesses.reads.extend(output.reads());
        self.last_result = results.values.last().copied();
        match &output.storage {
            Storage::Chain(buffer) => _ = self.chain_buffers.insert(*buffer, results.values),
            Storage::Memory(map) => {
                self.accesses
                    .writes
                    .extend(maps::store(memory, map, output.ty, &results)?.into_iter().flatten());
                self.chain_buffers.clear();
            }
        }
        Ok(())
    }
}

/// Strides of zero would let a damaged stream ask for any number of elements.
fn check_size(shape: Shape, memory: &Memory) -> Result<(), Problem> {
    match shape.iter().product::<usize>() <= memory.size() {
        true => Ok(()),
        false => Err(Problem::Access(format!("a feature map of {shape:?} is larger than all memory"))),
    }
}
