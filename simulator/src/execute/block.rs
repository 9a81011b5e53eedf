//! Feature maps as the operations compute with them.

use crate::command::Shape;

/// Elements in the order height, width, depth.
#[derive(Clone)]
pub(super) struct Block {
    pub(super) shape: Shape,
    pub(super) values: Vec<i64>,
}

impl Block {
    pub(super) fn filled(shape: Shape, value: i64) -> Self {
        Self { shape, values: vec![value; shape.iter().product()] }
    }

    pub(super) fn pixel(&self, y: usize, x: usize) -> &[i64] {
        let [_, width, depth] = self.shape;
        &self.values[(y * width + x) * depth..][..depth]
    }

    /// With the row and the column of each.
    pub(super) fn pixels_mut(&mut self) -> impl Iterator<Item = ([usize; 2], &mut [i64])> {
        let [_, width, depth] = self.shape;
        self.values
            .chunks_exact_mut(depth)
            .enumerate()
            .map(move |(at, pixel)| ([at / width, at % width], pixel))
    }

    /// A block of `shape`, each element of which is the one of this block that `source` names.
    pub(super) fn rearranged(&self, shape: Shape, source: impl Fn([usize; 3]) -> [usize; 3]) -> Self {
        let mut result = Self::filled(shape, 0);
        for ([y, x], pixel) in result.pixels_mut() {
            for (channel, value) in pixel.iter_mut().enumerate() {
                let [y, x, channel] = source([y, x, channel]);
                *value = self.pixel(y, x)[channel];
            }
        }
        result
    }
}
