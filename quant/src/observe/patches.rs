//! A bounded sample of patches: the elements that a convolution multiplies its weights by for one result.

use graph::{Op, Tensor};

/// Appends the patches that one of `samples` contributes to a convolution's `quota`, each tap by tap.
pub(super) fn sample_patches(
    op: &Op,
    x: &Tensor,
    quota: usize,
    (index, samples): (usize, usize),
    kept: &mut Vec<f32>,
) {
    let (Op::Convolution { windows, .. }, Some(data), [leading @ .., channels]) =
        (op, x.as_floats(), x.shape())
    else {
        return;
    };
    let (images, lengths) = leading.split_at(leading.len() - windows.len());
    let counts: Vec<_> =
        windows.iter().zip(lengths).map(|(window, &length)| window.count(length).unwrap_or(0)).collect();
    let per_image: usize = counts.iter().product();
    let places = images.iter().product::<usize>() * per_image;
    let turns = index * quota / samples..(index + 1) * quota / samples;
    let taken = turns.len().min(places);
    let taps: usize = windows.iter().map(|window| window.kernel).product();
    kept.reserve(taken * taps * channels);
    for (rank, turn) in turns.take(taken).enumerate() {
        // One place in each stretch, at an offset that the golden ratio keeps from repeating.
        let offset = (turn as f64 * 0.618_033_988_749_895).fract();
        let place = ((rank as f64 + offset) * places as f64 / taken as f64) as usize;
        for tap in 0..taps {
            let (mut place_rest, mut tap_rest) = (place, tap);
            let (mut pixel, mut stride) = (Some(0), 1);
            for (window, &length, &count) in itertools::izip!(windows, lengths, &counts).rev() {
                let at = window.position(place_rest % count, tap_rest % window.kernel, length);
                pixel = pixel.zip(at).map(|(pixel, at)| pixel + at * stride);
                (place_rest, tap_rest, stride) =
                    (place_rest / count, tap_rest / window.kernel, stride * length);
            }
            match pixel {
                Some(pixel) => {
                    kept.extend_from_slice(&data[(place_rest * stride + pixel) * channels..][..*channels])
                }
                None => kept.resize(kept.len() + channels, 0.0),
            }
        }
    }
}
