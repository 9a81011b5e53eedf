//! Which pixels of the input a result's window covers.

use super::block::Block;
use crate::command::{Upscale, Window};

impl Window {
    /// Calls `visit` with the number of each tap that is not padding, counted row by row, and its row and column.
    #[inline]
    pub(super) fn each_tap(&self, result: [usize; 2], mut visit: impl FnMut(usize, [usize; 2])) {
        let along = |axis: usize| {
            (0..self.taps[axis]).filter_map(move |tap| {
                let padded = result[axis] * self.stride[axis] + tap * self.dilation[axis];
                Some((tap, padded.checked_sub(self.pad_before[axis]).filter(|&at| at < self.extent[axis])?))
            })
        };
        for (row, y) in along(0) {
            for (column, x) in along(1) {
                visit(row * self.taps[1] + column, [y, x]);
            }
        }
    }

    pub(super) fn upscaled(&self, input: Block) -> Block {
        let Some(upscale) = self.upscale else { return input };
        let mut result = Block::filled([self.extent[0], self.extent[1], input.shape[2]], 0);
        for ([y, x], pixel) in result.pixels_mut() {
            if upscale == Upscale::Nearest || (y % 2, x % 2) == (0, 0) {
                pixel.copy_from_slice(input.pixel(y / 2, x / 2));
            }
        }
        result
    }
}
