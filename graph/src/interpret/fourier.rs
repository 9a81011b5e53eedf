//! The Fourier transform, by its definition. A model runs it as convolutions, so this need not be fast.

use itertools::{Itertools, iproduct};

use crate::{Fourier, Tensor};

pub(super) fn transform(fourier: Fourier, x: &Tensor) -> Vec<f32> {
    let &[.., parts, count] = x.shape() else { unreachable!("the operand has parts") };
    let weights = [0, 1].map(|from| {
        [0, 1].map(|to| (0..fourier.length).map(|turns| fourier.weight(turns, from, to)).collect_vec())
    });
    let rows = x.as_floats().unwrap_or_default().chunks(parts * count);
    let result = |(row, to, bin): (&[f32], usize, usize)| {
        let terms = iproduct!(0..parts, 0..count).zip(row);
        terms.map(|((from, at), &x)| weights[from][to][at * bin % fourier.length] * f64::from(x)).sum::<f64>()
    };
    iproduct!(rows, 0..fourier.parts, 0..fourier.bins).map(|place| result(place) as f32).collect()
}
