//! Matrix products whose left operand is read in place, which makes them convolutions too.

use crate::dispatch::{Isa, vectorized};

/// A tile of the result fills twelve of AVX2's sixteen registers.
const ROWS: usize = 6;
const COLUMNS: usize = 16;
/// So many rows share each pass over the right operand, and stay in the cache meanwhile.
const BLOCK: usize = 16 * ROWS;

/// A matrix that is never built: row `i` is, for each tap, the `run` elements from `starts[i] + tap` on.
#[derive(Clone, Copy)]
pub struct Patches<'a> {
    pub data: &'a [f32],
    pub starts: &'a [usize],
    pub taps: &'a [usize],
    pub run: usize,
}

/// The right operand of a product, in strips of columns that are each contiguous.
pub struct Panels {
    depth: usize,
    columns: usize,
    strips: Vec<Line>,
}

/// One row of a strip, in one cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([f32; COLUMNS]);

impl Panels {
    /// The matrix whose element in row `k` and column `c` is `data[k * strides[0] + c * strides[1]]`.
    pub fn new(data: &[f32], [depth, columns]: [usize; 2], strides: [usize; 2]) -> Self {
        let mut strips = Vec::with_capacity(depth * columns.div_ceil(COLUMNS));
        for first in (0..columns).step_by(COLUMNS) {
            // The last strip repeats the last column, and its results are dropped.
            let starts: [_; COLUMNS] =
                std::array::from_fn(|lane| (first + lane).min(columns - 1) * strides[1]);
            for k in 0..depth {
                let mut line = [0.0; COLUMNS];
                line.iter_mut().zip(&starts).for_each(|(x, start)| *x = data[start + k * strides[0]]);
                strips.push(Line(line));
            }
        }
        Self { depth, columns, strips }
    }
}

impl Patches<'_> {
    /// Writes `bias + self × panels`, with each row of the result `stride` elements after the one before.
    pub fn multiply(self, panels: &Panels, bias: &[f32], result: &mut [f32], stride: usize) {
        vectorized!(|isa| for (block, starts) in self.starts.chunks(BLOCK).enumerate() {
            for (strip, bias) in bias[..panels.columns].chunks(COLUMNS).enumerate() {
                let lines = &panels.strips[strip * panels.depth..][..panels.depth];
                let mut initial = [0.0; COLUMNS];
                initial[..bias.len()].copy_from_slice(bias);
                for (tile, starts) in starts.chunks(ROWS).enumerate() {
                    let sums = self.tile(isa, starts, lines, initial);
                    let corner = (block * BLOCK + tile * ROWS) * stride + strip * COLUMNS;
                    for (row, sums) in sums[..starts.len()].iter().enumerate() {
                        let place = &mut result[corner + row * stride..][..bias.len()];
                        match <&mut [f32; COLUMNS]>::try_from(&mut *place) {
                            Ok(whole) => *whole = *sums,
                            Err(_) => place.copy_from_slice(&sums[..bias.len()]),
                        }
                    }
                }
            }
        });
    }

    /// As [`Self::multiply`], for a matrix as [`Panels::new`] takes it, which is never copied whole.
    pub fn multiply_once(
        self,
        data: &[f32],
        depth: usize,
        strides: [usize; 2],
        bias: &[f32],
        result: &mut [f32],
        stride: usize,
    ) {
        const AT_A_TIME: usize = 4 * COLUMNS;
        for (first, bias) in (0..).step_by(AT_A_TIME).zip(bias.chunks(AT_A_TIME)) {
            let panels = Panels::new(&data[first * strides[1]..], [depth, bias.len()], strides);
            self.multiply(&panels, bias, &mut result[first..], stride);
        }
    }

    #[inline(always)]
    fn tile(
        self,
        isa: Isa,
        starts: &[usize],
        lines: &[Line],
        initial: [f32; COLUMNS],
    ) -> [[f32; COLUMNS]; ROWS] {
        let [mut s0, mut s1, mut s2, mut s3, mut s4, mut s5] = [initial; ROWS];
        // A short tile repeats its last row.
        let starts: [_; ROWS] = std::array::from_fn(|row| starts[row.min(starts.len() - 1)]);
        for (index, tap) in self.taps.iter().enumerate() {
            let lines = &lines[index * self.run..][..self.run];
            let row = |row: usize| &self.data[starts[row] + tap..][..self.run];
            let (r0, r1, r2, r3, r4, r5) = (row(0), row(1), row(2), row(3), row(4), row(5));
            for k in 0..self.run {
                let line = &lines[k].0;
                isa.accumulate(&mut s0, r0[k], line);
                isa.accumulate(&mut s1, r1[k], line);
                isa.accumulate(&mut s2, r2[k], line);
                isa.accumulate(&mut s3, r3[k], line);
                isa.accumulate(&mut s4, r4[k], line);
                isa.accumulate(&mut s5, r5[k], line);
            }
        }
        [s0, s1, s2, s3, s4, s5]
    }

    /// A depthwise convolution: each run is one pixel's channels, and `weights` has a run for each tap.
    pub fn multiply_channels(self, weights: &[f32], bias: &[f32], result: &mut [f32]) {
        vectorized!(|isa| for (&start, pixel) in self.starts.iter().zip(result.chunks_mut(self.run)) {
            let done = self.channels::<32>(isa, start, 0, weights, bias, pixel);
            let done = self.channels::<8>(isa, start, done, weights, bias, pixel);
            self.channels::<1>(isa, start, done, weights, bias, pixel);
        });
    }

    /// Computes a pixel's channels from `first` on, `N` at a time, and returns the first that is left over.
    #[inline(always)]
    fn channels<const N: usize>(
        self,
        isa: Isa,
        start: usize,
        mut first: usize,
        weights: &[f32],
        bias: &[f32],
        pixel: &mut [f32],
    ) -> usize {
        while first + N <= self.run {
            let mut sums = *lanes::<N>(bias, first);
            for (index, tap) in self.taps.iter().enumerate() {
                let x = lanes::<N>(self.data, start + tap + first);
                let w = lanes::<N>(weights, index * self.run + first);
                for lane in 0..N {
                    sums[lane] = isa.mul_add(x[lane], w[lane], sums[lane]);
                }
            }
            pixel[first..][..N].copy_from_slice(&sums);
            first += N;
        }
        first
    }
}

#[inline(always)]
pub(crate) fn lanes<const N: usize>(data: &[f32], first: usize) -> &[f32; N] {
    data[first..first + N].try_into().expect("a slice of that length")
}
