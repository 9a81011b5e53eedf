//! A result that is made piece by piece, on all cores.

use rayon::prelude::*;

/// The recipe for `count` elements. RESCALE can take each block while it is still in the cache, and then
/// a convolution's 32-bit sums never exist as a whole.
pub(super) struct Blocks<'a, T> {
    pub(super) count: usize,
    /// The elements of each block but the last; a whole number of pixels.
    pub(super) length: usize,
    pub(super) fill: Fill<'a, T>,
}

/// Is given where a block starts in the result, and the block, all zeros.
type Fill<'a, T> = Box<dyn Fn(usize, &mut [T]) + Sync + 'a>;

impl<T: Copy + Default + Send> Blocks<'_, T> {
    pub(super) fn collect(&self) -> Vec<T> {
        let mut whole = vec![T::default(); self.count];
        let blocks = whole.par_chunks_mut(self.length).enumerate();
        blocks.for_each(|(number, block)| (self.fill)(number * self.length, block));
        whole
    }

    /// `convert` turns each block into its part of the result, or returns false to give up.
    pub(super) fn convert<O: Copy + Default + Send>(
        &self,
        convert: impl Fn(&mut [T], &mut [O]) -> bool + Sync,
    ) -> Option<Vec<O>> {
        let mut whole = vec![O::default(); self.count];
        let converted = whole.par_chunks_mut(self.length).enumerate().all(|(number, part)| {
            let mut block = vec![T::default(); part.len()];
            (self.fill)(number * self.length, &mut block);
            convert(&mut block, part)
        });
        converted.then_some(whole)
    }
}
