//! The operators that only a CPU runs. The generated C takes the same steps in the same order.

use std::cmp::Ordering;

use itertools::{Itertools, iproduct, izip};

use super::element::Element;
use super::error::EvalError;
use crate::{Routine, Tensor, Type};

pub(super) fn run(routine: Routine, x: &Tensor, rest: &[Tensor], ty: &Type) -> Result<Tensor, EvalError> {
    let padded = |mut places: Vec<i64>| {
        places.resize(ty.size(), -1);
        i64::tensor(ty, places)
    };
    Ok(match routine {
        Routine::Sort { count, descending } => padded(match x.as_floats() {
            Some(floats) => sort(floats, x.shape()[1], count, descending),
            None => sort(i64::data(x), x.shape()[1], count, descending),
        }),
        Routine::TruePlaces => {
            padded(i64::data(x).iter().positions(|&flag| flag != 0).map(|at| at as i64).collect())
        }
        Routine::Suppress { overlap, count } => {
            padded(suppress(f32::data(x).as_chunks().0, i64::data(&rest[0]), overlap, count))
        }
        Routine::Solve => {
            let (mut solutions, [n, k]) = (f32::data(&rest[0]).to_vec(), [ty.shape[1], ty.shape[2]]);
            for (a, b) in izip!(f32::data(x).chunks(n * n), solutions.chunks_mut(n * k)) {
                solve(&mut a.to_vec(), b, n, k);
            }
            f32::tensor(ty, solutions)
        }
        Routine::RoiAlign { size, scale, samples, aligned } => {
            f32::tensor(ty, roi_align(x, f32::data(&rest[0]).as_chunks().0, size, scale, samples, aligned)?)
        }
    })
}

fn sort<T: Element>(data: &[T], width: usize, count: usize, descending: bool) -> Vec<i64> {
    let is_nan = |x: &T| x.partial_cmp(x).is_none();
    let ascending = |a: &T, b: &T| a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)));
    let order = |a: &T, b: &T| -> Ordering { if descending { ascending(b, a) } else { ascending(a, b) } };
    let places = |row: &[T]| (0..width).sorted_by(|&a, &b| order(&row[a], &row[b])).take(count);
    data.chunks(width).flat_map(places).map(|place| place as i64).collect()
}

fn suppress(boxes: &[[f32; 4]], order: &[i64], overlap: f64, count: usize) -> Vec<i64> {
    let area = |b: &[f32; 4]| (b[2] - b[0]) * (b[3] - b[1]);
    let overlaps = |a: &[f32; 4], b: &[f32; 4]| {
        let side = |low: usize| (a[low + 2].min(b[low + 2]) - a[low].max(b[low])).max(0.0);
        let shared = side(0) * side(1);
        f64::from(shared / (area(a) + area(b) - shared)) > overlap
    };
    let mut kept: Vec<usize> = Vec::new();
    for place in order.iter().filter_map(|&place| usize::try_from(place).ok().filter(|&at| at < boxes.len()))
    {
        if kept.len() < count && !kept.iter().any(|&other| overlaps(&boxes[other], &boxes[place])) {
            kept.push(place);
        }
    }
    kept.into_iter().map(|place| place as i64).collect()
}

/// Gaussian elimination with partial pivoting, which leaves the solution in `b`. A singular `a` gives infinities or NaN.
fn solve(a: &mut [f32], b: &mut [f32], n: usize, k: usize) {
    for step in 0..n {
        let larger = |best: usize, row: usize| {
            if a[row * n + step].abs() > a[best * n + step].abs() { row } else { best }
        };
        let pivot = (step..n).fold(step, larger);
        (0..n).for_each(|at| a.swap(step * n + at, pivot * n + at));
        (0..k).for_each(|at| b.swap(step * k + at, pivot * k + at));
        for row in step + 1..n {
            let factor = a[row * n + step] / a[step * n + step];
            (step..n).for_each(|at| a[row * n + at] -= factor * a[step * n + at]);
            (0..k).for_each(|at| b[row * k + at] -= factor * b[step * k + at]);
        }
    }
    for (row, at) in iproduct!((0..n).rev(), 0..k) {
        let rest =
            (row + 1..n).fold(b[row * k + at], |rest, later| rest - a[row * n + later] * b[later * k + at]);
        b[row * k + at] = rest / a[row * n + row];
    }
}

fn roi_align(
    x: &Tensor,
    regions: &[[f32; 5]],
    size: [usize; 2],
    scale: f32,
    samples: usize,
    aligned: bool,
) -> Result<Vec<f32>, EvalError> {
    let &[images, channels, height, width] = x.shape() else {
        unreachable!("the typing rules ask for rank 4")
    };
    let mut result = Vec::new();
    for region in regions {
        let index = region[0] as i64;
        let image = usize::try_from(index).ok().filter(|&image| image < images);
        let image = image.ok_or(EvalError::IndexOutOfRange { index, length: images })?;
        let side = |low: f32, high: f32, cells: usize| {
            let [low, high] = [low, high].map(|end| end * scale - if aligned { 0.5 } else { 0.0 });
            let cell = if aligned { high - low } else { (high - low).max(1.0) } / cells as f32;
            let count = if samples > 0 { samples } else { (cell.ceil() as usize).min(Routine::MOST_SAMPLES) };
            let at = move |index: usize, sample: usize| {
                low + index as f32 * cell + (sample as f32 + 0.5) * cell / count as f32
            };
            (count, at)
        };
        let ((down, y), (across, x_at)) =
            (side(region[2], region[4], size[0]), side(region[1], region[3], size[1]));
        for (channel, row, column) in iproduct!(0..channels, 0..size[0], 0..size[1]) {
            let plane = &f32::data(x)[(image * channels + channel) * height * width..];
            let points = iproduct!(0..down, 0..across)
                .map(|(i, j)| (taps(y(row, i), height), taps(x_at(column, j), width)));
            let total = points.fold(0.0, |total, point| {
                let (Some(rows), Some(columns)) = point else { return total };
                iproduct!(rows, columns)
                    .fold(total, |total, ((y, a), (x, b))| total + a * b * plane[y * width + x])
            });
            result.push(total / (down * across).max(1) as f32);
        }
    }
    Ok(result)
}

/// The two pixels around a position, with their weights; `None` if it lies more than a pixel outside.
fn taps(at: f32, length: usize) -> Option<[(usize, f32); 2]> {
    let at = (-1.0..=length as f32).contains(&at).then(|| at.clamp(0.0, (length - 1) as f32))?;
    let low = at as usize;
    Some([(low, 1.0 - at.fract()), ((low + 1).min(length - 1), at.fract())])
}
