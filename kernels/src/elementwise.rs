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
