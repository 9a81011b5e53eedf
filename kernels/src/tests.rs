//! Each kernel, vectorised and portable, against its definition in float64.

use approx::assert_abs_diff_eq;

use crate::dispatch::PORTABLE;
use crate::{
    Feedback, Panels, Patches, Rotation, Rounding, RoundingErrors, Winograd, clamp, fold_extremes, gram,
};

fn in_both_forms(test: impl Fn()) {
    for portable in [false, true] {
        PORTABLE.set(portable);
        test();
    }
}

/// Numbers between -1 and 1, without a pattern that a kernel's mistake could share.
fn noise(count: usize, seed: f64) -> Vec<f32> {
    (0..count).map(|at| ((at as f64 + seed).powi(2) * 0.618).sin() as f32).collect()
}

fn dot(terms: impl Iterator<Item = (f32, f32)>) -> f32 {
    terms.map(|(a, b)| f64::from(a) * f64::from(b)).sum::<f64>() as f32
}

#[test]
fn products_with_ragged_tiles() {
    in_both_forms(|| {
        for (rows, run, columns) in [(1, 1, 1), (7, 3, 17), (101, 43, 32), (5, 0, 3)] {
            let (data, taps) = (noise(rows * 2 + run + 9, 0.0), [0, 9]);
            let starts: Vec<_> = (0..rows).map(|row| row * 2).collect();
            let patches = Patches { data: &data, starts: &starts, taps: &taps, run };
            let (weights, bias) = (noise(columns * 2 * run, 0.3), noise(columns.max(run), 0.7));
            let element = |row: usize, k: usize| data[starts[row] + taps[k / run] + k % run];

            let mut result = vec![0.0; rows * columns];
            patches.multiply(
                &Panels::new(&weights, [2 * run, columns], [1, 2 * run]),
                &bias,
                &mut result,
                columns,
            );
            for (at, &got) in result.iter().enumerate() {
                let (row, column) = (at / columns, at % columns);
                let sum = dot((0..2 * run).map(|k| (element(row, k), weights[column * 2 * run + k])));
                assert_abs_diff_eq!(got, sum + bias[column], epsilon = 1e-4);
            }

            let mut result = vec![0.0; rows * run];
            if run > 0 {
                patches.multiply_channels(&weights, &bias, &mut result);
            }
            for (at, &got) in result.iter().enumerate() {
                let sum =
                    dot([at % run, at % run + run].into_iter().map(|k| (element(at / run, k), weights[k])));
                assert_abs_diff_eq!(got, sum + bias[at % run], epsilon = 1e-5);
            }
        }
    });
}

#[test]
fn winograd_with_tiles_cut_short() {
    in_both_forms(|| {
        let (image, weight, bias) = (noise(10 * 6 * 8, 0.0), noise(16 * 9 * 8, 0.3), noise(16, 0.7));
        let mut result = vec![0.0; 5 * 3 * 16];
        Winograd::new(&weight, 8).convolve(&image, &bias, 3, &mut result);
        for (at, &got) in result.iter().enumerate() {
            let (y, x, output) = (at / 48, at / 16 % 3, at % 16);
            let sum =
                dot((0..72).map(|k| (image[((y + k / 24) * 6 + x) * 8 + k % 24], weight[output * 72 + k])));
            assert_abs_diff_eq!(got, sum + bias[output], epsilon = 1e-3);
        }
    });
}

#[test]
fn nan_survives_a_clamp_and_is_no_extreme() {
    in_both_forms(|| {
        let mut values = [f32::NAN, -9.0, 0.5, 9.0].repeat(9);
        clamp(&mut values, -1.0, 1.0);
        assert!(values.chunks(4).all(|four| four[0].is_nan() && four[1..] == [-1.0, 0.5, 1.0]));
        let (mut low, mut high) = ([7.0; 2], [-7.0; 2]);
        fold_extremes(&values, &mut low, &mut high);
        assert_eq!((low, high), ([0.5, -1.0], [0.5, 1.0]));
    });
}

#[test]
fn gram_matrices() {
    in_both_forms(|| {
        for size in [1, 7, 9, 16, 37] {
            let rows = noise(11 * size, 0.0);
            for (at, &got) in gram(&rows, size).iter().enumerate() {
                let sum = dot(rows.chunks(size).map(|row| (row[at / size], row[at % size])));
                assert_abs_diff_eq!(got, sum, epsilon = 1e-5);
            }
        }
    });
}

#[test]
fn errors_cancel_where_the_inputs_are_alike() {
    const SIZE: usize = 20;
    in_both_forms(|| {
        let (columns, weights): (Vec<_>, _) = ((0..SIZE).rev().collect(), noise(65 * SIZE, 0.0));
        let round = |likeness: f32| {
            let covariance = (0..SIZE * SIZE).map(|at| if at / SIZE == at % SIZE { 1.0 } else { likeness });
            let mut codes = vec![0; weights.len()];
            let rounding = Rounding {
                weights: &weights,
                kept: &weights,
                inverse_scales: &[100.0; 65],
                limit: 127.0,
                shrink: 0.0,
            };
            Feedback::new(covariance.collect(), SIZE).round(rounding, &columns, &mut codes);
            codes
        };
        let nearest: Vec<_> = weights.iter().map(|w| (w * 100.0).round_ties_even() as i8).collect();
        assert_eq!(round(0.0), nearest);
        for (codes, weights) in round(0.999).chunks(SIZE).zip(weights.chunks(SIZE)) {
            let total_error: f32 =
                codes.iter().zip(weights).map(|(&code, w)| f32::from(code) - w * 100.0).sum();
            assert!(total_error.abs() < 0.51, "{total_error}");
        }
    });
}

#[test]
fn a_pruned_weight_gets_zero_and_its_twin_makes_up_for_it() {
    in_both_forms(|| {
        let round = |kept, shrink| {
            let (rounding, mut codes) =
                (Rounding { weights: &[3.0, 1.6], kept, inverse_scales: &[1.0], limit: 7.0, shrink }, [0; 2]);
            Feedback::new(vec![1.0, 0.999, 0.999, 1.0], 2).round(rounding, &[0, 1], &mut codes);
            codes
        };
        assert_eq!(
            [round(&[1.0, 1.0], 0.0), round(&[1.0, 0.0], 0.0), round(&[1.0, 1.0], 0.2)],
            [[3, 2], [5, 0], [3, 1]]
        );
    });
}

#[test]
fn a_rotation_is_orthogonal_and_even_along_either_axis_and_can_keep_means() {
    for length in [1, 7, 24, 64] {
        let matrix = |rotation: Rotation, inner| {
            let mut matrix: Vec<_> =
                (0..length * length).map(|at| f32::from(at % (length + 1) == 0)).collect();
            rotation.apply(&mut matrix, inner);
            matrix
        };
        assert!(matrix(Rotation::new(length), 1).iter().all(|x| x * x * length as f32 <= 2.001));
        let [rows, columns] = [1, length].map(|inner| matrix(Rotation::keeping_means(length), inner));
        for (at, &product) in gram(&rows, length).iter().enumerate() {
            assert_abs_diff_eq!(product, f32::from(at % (length + 1) == 0), epsilon = 1e-5);
            assert_eq!(rows[at], columns[at % length * length + at / length]);
        }
        rows.chunks(length).for_each(|row| assert_abs_diff_eq!(row.iter().sum::<f32>(), 1.0, epsilon = 1e-5));
    }
}

#[test]
fn rounding_errors_are_summed_by_element_by_row_and_by_channel() {
    in_both_forms(|| {
        let rounding = RoundingErrors { step: 1.0, stored: [-2.0, 2.0], counted: [-3.0, 3.0] };
        // The weighed errors are -1 and 1, and then -1 and -1.
        assert_eq!(rounding.weighed(&[0.25, 0.75, 99.0, 1.25], &[4.0, 4.0, 1.0, 4.0], 2), [4.0, 4.0, 4.0]);
        assert_eq!(rounding.weighed(&[0.25; 6], &[4.0; 6], 3), [6.0, 18.0, 12.0]);
    });
}
