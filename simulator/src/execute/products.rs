//! Convolutions and matrix products. Each adds to the accumulators.

use super::block::Block;
use crate::command::Window;
use crate::fault::Problem;

/// `weights` are in the order output channel, row, column, input channel.
pub(super) fn convolution(
    sums: &mut Block,
    input: &Block,
    window: &Window,
    weights: &[i16],
) -> Result<(), Problem> {
    let (values, [_, width, depth]) = (narrowed(input)?, input.shape);
    let terms = terms_in_32_bits(&values, weights);
    let mut patch = vec![0; window.taps[0] * window.taps[1] * depth];
    for (result, sums) in sums.pixels_mut() {
        patch.fill(0);
        window.each_tap(result, |tap, [y, x]| {
            patch[tap * depth..][..depth].copy_from_slice(&values[(y * width + x) * depth..][..depth]);
        });
        add_products(sums, &patch, weights, terms);
    }
    Ok(())
}

/// `weights` are in the order channel, row, column.
pub(super) fn depthwise(
    sums: &mut Block,
    input: &Block,
    window: &Window,
    weights: &[i16],
) -> Result<(), Problem> {
    let (values, [_, width, depth]) = (narrowed(input)?, input.shape);
    let taps = window.taps[0] * window.taps[1];
    let by_tap: Vec<_> = (0..taps).flat_map(|tap| weights.iter().skip(tap).step_by(taps).copied()).collect();
    for (result, sums) in sums.pixels_mut() {
        window.each_tap(result, |tap, [y, x]| {
            let (pixel, weights) =
                (&values[(y * width + x) * depth..][..depth], &by_tap[tap * depth..][..depth]);
            for ((sum, &value), &weight) in sums.iter_mut().zip(pixel).zip(weights) {
                *sum = sum.wrapping_add(product(value, weight).into());
            }
        });
    }
    Ok(())
}

pub(super) fn matmul(sums: &mut Block, left: &Block, right: &Block) -> Result<(), Problem> {
    let (rows, columns) = (narrowed(left)?, narrowed(right)?);
    let terms = terms_in_32_bits(&rows, &columns);
    for ((_, sums), row) in sums.pixels_mut().zip(rows.chunks_exact(left.shape[2])) {
        add_products(sums, row, &columns, terms);
    }
    Ok(())
}

/// Products of 16-bit numbers are what the compiler vectorises best.
fn narrowed(block: &Block) -> Result<Vec<i16>, Problem> {
    match block.values.iter().all(|&value| i16::try_from(value).is_ok()) {
        true => Ok(block.values.iter().map(|&value| value as i16).collect()),
        false => Err(Problem::unknown("products of inputs that pass 16 bits")),
    }
}

/// How many products of an `a` and a `b` can be summed in an `i32`. One always can.
fn terms_in_32_bits(a: &[i16], b: &[i16]) -> usize {
    let largest =
        |values: &[i16]| values.iter().fold(1, |most, value| value.unsigned_abs().max(most)) as usize;
    i32::MAX as usize / (largest(a) * largest(b))
}

fn add_products(sums: &mut [i64], values: &[i16], weights: &[i16], terms: usize) {
    for (index, part) in values.chunks(terms).enumerate() {
        for (sum, weights) in sums.iter_mut().zip(weights.chunks_exact(values.len())) {
            *sum = sum.wrapping_add(dot(part, &weights[index * terms..][..part.len()]));
        }
    }
}

/// Runs of a fixed length become whole vector instructions, which halves the time.
#[inline]
fn dot(mut a: &[i16], mut b: &[i16]) -> i64 {
    take_runs::<32>(&mut a, &mut b) + take_runs::<8>(&mut a, &mut b) + take_runs::<1>(&mut a, &mut b)
}

/// Sums the products of all whole runs of `N`, and leaves the rest.
#[inline]
fn take_runs<const N: usize>(a: &mut &[i16], b: &mut &[i16]) -> i64 {
    let (a_runs, b_runs);
    ((a_runs, *a), (b_runs, *b)) = (a.as_chunks::<N>(), b.as_chunks::<N>());
    let run = |(a, b): (&[i16; N], &[i16; N])| {
        a.iter().zip(b).fold(0_i32, |sum, (&a, &b)| sum.wrapping_add(product(a, b)))
    };
    a_runs.iter().zip(b_runs).map(run).fold(0, |sum, run| sum.wrapping_add(run.into()))
}

#[inline]
fn product(a: i16, b: i16) -> i32 {
    i32::from(a).wrapping_mul(b.into())
}
