//! A 3×3 convolution of stride 1 with a quarter of the multiplications: Winograd's F(4×4, 3×3).
//!
//! Each 6×6 tile of the input, and each kernel, is transformed so that the convolution becomes 36 matrix products.
//! The results differ from the direct ones by about 10⁻⁵ of the tile's magnitude.

use crate::dispatch::{Isa, vectorized};
use crate::product::lanes;
use crate::{Panels, Patches};

const LANES: usize = 8;
type Vector = [f32; LANES];

const POINTS: usize = 36;
/// So many tiles are transformed at a time, to stay in the cache.
const BLOCK: usize = 54;

const INPUT: [[f32; 6]; 6] = [
    [4.0, 0.0, -5.0, 0.0, 1.0, 0.0],
    [0.0, -4.0, -4.0, 1.0, 1.0, 0.0],
    [0.0, 4.0, -4.0, -1.0, 1.0, 0.0],
    [0.0, -2.0, -1.0, 2.0, 1.0, 0.0],
    [0.0, 2.0, -1.0, -2.0, 1.0, 0.0],
    [0.0, 4.0, 0.0, -5.0, 0.0, 1.0],
];
const KERNEL: [[f32; 3]; 6] = [
    [1.0 / 4.0, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
];
const OUTPUT: [[f32; 6]; 4] = [
    [1.0, 1.0, 1.0, 1.0, 1.0, 0.0],
    [0.0, 1.0, -1.0, 2.0, -2.0, 0.0],
    [0.0, 1.0, 1.0, 4.0, 4.0, 0.0],
    [0.0, 1.0, -1.0, 8.0, -8.0, 1.0],
];

/// A transformed weight.
pub struct Winograd {
    channels: usize,
    panels: Vec<Panels>,
}

impl Winograd {
    /// The side of a tile of the result.
    pub const TILE: usize = 4;

    /// Whether this beats the direct convolution: the transforms must be spread over enough channels, and the
    /// weight, which grows fourfold, over enough pixels.
    pub fn pays(channels: usize, outputs: usize, [height, width]: [usize; 2]) -> bool {
        let enough = [channels, outputs].iter().all(|&count| count >= 32 && count.is_multiple_of(LANES));
        enough && height.min(width) >= 3 * Self::TILE
    }

    /// From a weight `[outputs, 3, 3, channels]` for which this pays.
    pub fn new(weight: &[f32], channels: usize) -> Self {
        let mut points = vec![0.0; weight.len() / 9 * POINTS];
        vectorized!(|isa| for (kernel, points) in
            weight.chunks(9 * channels).zip(points.chunks_mut(POINTS * channels))
        {
            for first in (0..channels).step_by(LANES) {
                let transformed = transform(isa, &KERNEL, &kernel[first..], 3 * channels, channels);
                store(transformed.as_flattened(), &mut points[first..], channels);
            }
        });
        let shape = [channels, weight.len() / 9 / channels];
        let panels = |point| Panels::new(&points[point * channels..], shape, [1, POINTS * channels]);
        Self { channels, panels: (0..POINTS).map(panels).collect() }
    }

    /// Convolves one image, which is padded to give whole tiles, into a `result` that is `width` pixels wide.
    pub fn convolve(&self, image: &[f32], bias: &[f32], width: usize, result: &mut [f32]) {
        let (channels, outputs) = (self.channels, bias.len());
        let height = result.len() / outputs / width;
        let line = (width.next_multiple_of(Self::TILE) + 2) * channels;
        let corners = |length| (0..length).step_by(Self::TILE);
        let tiles: Vec<_> = corners(height).flat_map(|y| corners(width).map(move |x| (y, x))).collect();
        let [mut before, mut after] =
            [channels, outputs].map(|count| vec![0.0; tiles.len().min(BLOCK) * POINTS * count]);
        let no_bias = vec![0.0; outputs];
        for tiles in tiles.chunks(BLOCK) {
            vectorized!(
                |isa| for (&(y, x), points) in tiles.iter().zip(before.chunks_mut(POINTS * channels)) {
                    for first in (0..channels).step_by(LANES) {
                        let transformed =
                            transform(isa, &INPUT, &image[y * line + x * channels + first..], line, channels);
                        store(transformed.as_flattened(), &mut points[first..], channels);
                    }
                }
            );
            let starts: Vec<_> = (0..tiles.len()).map(|tile| tile * POINTS * channels).collect();
            for (point, panels) in self.panels.iter().enumerate() {
                let patches =
                    Patches { data: &before, starts: &starts, taps: &[point * channels], run: channels };
                patches.multiply(panels, &no_bias, &mut after[point * outputs..], POINTS * outputs);
            }
            vectorized!(|isa| for (&(y, x), points) in tiles.iter().zip(after.chunks(POINTS * outputs)) {
                for first in (0..outputs).step_by(LANES) {
                    let tile = transform(isa, &OUTPUT, &points[first..], 6 * outputs, outputs);
                    for (y, mut row) in (y..height).zip(tile) {
                        row.iter_mut().for_each(|pixel| isa.accumulate(pixel, 1.0, lanes(bias, first)));
                        let within = &row[..Self::TILE.min(width - x)];
                        store(within, &mut result[(y * width + x) * outputs + first..], outputs);
                    }
                }
            });
        }
    }
}

/// `M X Mᵀ`, where `X` is a square of vectors in `data`, whose rows and columns are so many elements apart.
#[inline(always)]
fn transform<const R: usize, const N: usize>(
    isa: Isa,
    matrix: &[[f32; N]; R],
    data: &[f32],
    row_step: usize,
    column_step: usize,
) -> [[Vector; R]; R] {
    let mut half = [[[0.0; LANES]; N]; R];
    for row in 0..N {
        let mut vectors = [[0.0; LANES]; N];
        for (column, vector) in vectors.iter_mut().enumerate() {
            *vector = *lanes(data, row * row_step + column * column_step);
        }
        half.iter_mut().zip(times(isa, matrix, &vectors)).for_each(|(half, product)| half[row] = product);
    }
    let mut whole = [[[0.0; LANES]; R]; R];
    for (column, vectors) in half.iter().enumerate() {
        whole
            .iter_mut()
            .zip(times(isa, matrix, vectors))
            .for_each(|(whole, product)| whole[column] = product);
    }
    whole
}

#[inline(always)]
fn times<const R: usize, const N: usize>(
    isa: Isa,
    matrix: &[[f32; N]; R],
    vectors: &[Vector; N],
) -> [Vector; R] {
    let mut products = [[0.0; LANES]; R];
    for row in 0..R {
        for column in 0..N {
            if matrix[row][column] != 0.0 {
                isa.accumulate(&mut products[row], matrix[row][column], &vectors[column]);
            }
        }
    }
    products
}

#[inline(always)]
fn store(vectors: &[Vector], data: &mut [f32], step: usize) {
    for (index, vector) in vectors.iter().enumerate() {
        data[index * step..][..LANES].copy_from_slice(vector);
    }
}
