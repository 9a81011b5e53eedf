//! Loops that pass over a tensor once.

use crate::dispatch::vectorized;

/// NaN stays NaN.
pub fn clamp(values: &mut [f32], min: f32, max: f32) {
    vectorized!(|_| for x in values {
        let raised = if *x < min { min } else { *x };
        *x = if raised > max { max } else { raised };
    });
}

/// Deals `values` out in turn to a row of cells, which keep their lowest and highest. NaN is left out.
pub fn fold_extremes(values: &[f32], low: &mut [f32], high: &mut [f32]) {
    vectorized!(|_| for row in values.chunks(low.len().max(1)) {
        for ((&x, low), high) in row.iter().zip(&mut *low).zip(&mut *high) {
            *low = low.min(x);
            *high = high.max(x);
        }
    });
}

/// The errors of rounding to multiples of a step.
pub struct RoundingErrors {
    pub step: f32,
    /// The lowest and the highest multiple.
    pub stored: [f32; 2],
    /// A value beyond these ends counts as if it lay on them.
    pub counted: [f32; 2],
}

impl RoundingErrors {
    /// Of the errors times their `weights`: the sum of their squares, of the squares of each row's sum, and of the
    /// squares of each channel's sum.
    pub fn weighed(&self, values: &[f32], weights: &[f32], channels: usize) -> [f64; 3] {
        const LANES: usize = 8;
        let (mut of_channels, mut terms) =
            (vec![0.0f32; channels], vec![0.0f32; channels.next_multiple_of(LANES)]);
        let (inverse, mut of_elements, mut of_rows) = (self.step.recip(), 0.0, 0.0);
        vectorized!(|_| for (values, weights) in values.chunks(channels).zip(weights.chunks(channels)) {
            for (((term, sum), x), weight) in terms.iter_mut().zip(&mut of_channels).zip(values).zip(weights)
            {
                let x = x.max(self.counted[0]).min(self.counted[1]);
                let rounded =
                    (x.max(self.stored[0]).min(self.stored[1]) * inverse).round_ties_even() * self.step;
                *term = (rounded - x) * weight;
                *sum += *term;
            }
            let (mut sums, mut squares) = ([0.0f32; LANES], [0.0f32; LANES]);
            for terms in terms.as_chunks::<LANES>().0 {
                for lane in 0..LANES {
                    sums[lane] += terms[lane];
                    squares[lane] += terms[lane] * terms[lane];
                }
            }
            of_elements += f64::from(squares.iter().sum::<f32>());
            of_rows += f64::from(sums.iter().sum::<f32>()).powi(2);
        });
        [of_elements, of_rows, of_channels.into_iter().map(|sum| f64::from(sum).powi(2)).sum()]
    }
}
