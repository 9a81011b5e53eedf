//! An orthogonal matrix that spreads each element of a vector evenly over all places, and is quick to multiply by.
//!
//! It is a Hadamard matrix for the length's power of two, and a Hartley matrix for the odd factor that is left.
//! Pseudo-random signs come first, so that no regular pattern gathers in one place. No step is fused, so the result has
//! the same bits on every machine.

use std::f64::consts::TAU;

/// So many vectors are rotated side by side.
const LANES: usize = 16;
type Lanes = [f32; LANES];

pub struct Rotation {
    /// With the factor that keeps a vector's length.
    signs: Vec<f32>,
    /// Row by row.
    hartley: Vec<f32>,
    /// The unit normal of a final reflection, if there is one.
    mirror: Vec<f32>,
}

impl Rotation {
    pub fn new(length: usize) -> Self {
        let mut seed = 1u32;
        let mut sign = || {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            if seed >> 31 == 0 { 1.0 } else { -1.0 }
        };
        let odd = length >> length.trailing_zeros();
        let angles = (0..odd * odd).map(|at| TAU * (at / odd * (at % odd) % odd) as f64 / odd as f64);
        Self {
            signs: (0..length).map(|_| sign() / (length as f32).sqrt()).collect(),
            hartley: angles.map(|angle| (libm::cos(angle) + libm::sin(angle)) as f32).collect(),
            mirror: Vec::new(),
        }
    }

    /// One that leaves a vector of ones as it is, and so keeps every vector's mean.
    pub fn keeping_means(length: usize) -> Self {
        let (plain, mut moved) = (Self::new(length), vec![1.0; length]);
        plain.apply(&mut moved, 1);
        let distance = moved.iter().map(|x| (x - 1.0) * (x - 1.0)).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
        Self { mirror: moved.iter().map(|x| (x - 1.0) / distance).collect(), ..plain }
    }

    /// Rotates along the middle axis of `values`, which are `[any, length, inner]`.
    pub fn apply(&self, values: &mut [f32], inner: usize) {
        let length = self.signs.len();
        let (count, mut band) = (values.len() / length, vec![[0.0; LANES]; length]);
        for first in (0..count).step_by(LANES) {
            // The last band repeats the last vector.
            let starts: [_; LANES] = std::array::from_fn(|lane| {
                let vector = (first + lane).min(count - 1);
                vector / inner * inner * length + vector % inner
            });
            for (place, (lanes, sign)) in band.iter_mut().zip(&self.signs).enumerate() {
                *lanes = starts.map(|start| values[start + place * inner] * sign);
            }
            self.mix(&mut band);
            for (place, lanes) in band.iter().enumerate() {
                starts.iter().zip(lanes).for_each(|(start, x)| values[start + place * inner] = *x);
            }
        }
    }

    fn mix(&self, band: &mut [Lanes]) {
        let odd = self.hartley.len().isqrt();
        for run in band.chunks_mut(odd) {
            let given = run.to_vec();
            run.iter_mut()
                .zip(self.hartley.chunks(odd))
                .for_each(|(mixed, row)| *mixed = weighted(row, &given));
        }
        for half in (0..band.len().trailing_zeros()).map(|doublings| odd << doublings) {
            for (low, high) in band.chunks_mut(2 * half).map(|pair| pair.split_at_mut(half)) {
                for (a, b) in low.as_flattened_mut().iter_mut().zip(high.as_flattened_mut()) {
                    (*a, *b) = (*a + *b, *a - *b);
                }
            }
        }
        let heights = weighted(&self.mirror, band);
        for (lanes, normal) in band.iter_mut().zip(&self.mirror) {
            lanes.iter_mut().zip(heights).for_each(|(x, height)| *x -= 2.0 * normal * height);
        }
    }
}

fn weighted(weights: &[f32], terms: &[Lanes]) -> Lanes {
    let mut sums = [0.0; LANES];
    for (weight, term) in weights.iter().zip(terms) {
        sums.iter_mut().zip(term).for_each(|(sum, x)| *sum += weight * x);
    }
    sums
}
