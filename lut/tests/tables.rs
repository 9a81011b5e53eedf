//! Tables against the functions that they stand for.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tosaic_lut::{Codes, Table, int8, int16};

type Function = fn(f64) -> f64;

fn narrow(scale: f64, zero_point: i32) -> Codes {
    Codes { scale, zero_point, min: -128, max: 127 }
}

/// All 65,536 codes, spread from `low` to `high`.
fn spread(low: f64, high: f64) -> Codes {
    let scale = (high - low) / 65535.0;
    Codes { scale, zero_point: -32768 - (low / scale).round() as i32, min: -32768, max: 32767 }
}

fn symmetric(bound: f64) -> Codes {
    Codes { scale: bound / 32767.0, zero_point: 0, min: -32768, max: 32767 }
}

fn at(table: &Table<i8>, code: i32) -> i32 {
    table.entries[(code + 128) as usize].into()
}

fn exact_code(f: Function, code: i32, input: Codes, output: Codes) -> f64 {
    let y = f(f64::from(code - input.zero_point) * input.scale);
    (y / output.scale + f64::from(output.zero_point)).clamp(output.min.into(), output.max.into())
}

/// The worst error of `entries`, in the integer arithmetic of TABLE and a rounding shift.
fn measure(entries: &[i16], f: Function, input: Codes, output: Codes) -> f64 {
    let error = |code: i16| {
        let index = (i32::from(code) + 32768) as usize >> 7;
        let (base, next) = (i32::from(entries[index]), i32::from(entries[index + 1]));
        assert!(i16::try_from(next - base).is_ok(), "knots {base} and {next} are too far apart");
        let got = (base * 128 + (next - base) * i32::from(code & 127) + 64) >> 7;
        (f64::from(got) - exact_code(f, code.into(), input, output)).abs()
    };
    (i16::MIN..=i16::MAX).map(error).fold(0.0, f64::max)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

    #[test]
    fn int8_is_within_half_a_step(
        scales in [0.001..0.2, 0.001..0.2],
        zero_points in [-128..128, -128..128],
        f in prop::sample::select(vec![f64::tanh as Function, f64::exp, f64::sin, f64::floor]),
    ) {
        let (input, output) = (narrow(scales[0], zero_points[0]), narrow(scales[1], zero_points[1]));
        let table = int8(f, input, output);
        let error = |code| (f64::from(at(&table, code)) - exact_code(f, code, input, output)).abs();
        let worst = (-128..128).map(error).fold(0.0, f64::max);
        prop_assert!(worst <= 0.5 && (worst - table.worst_error).abs() < 1e-9);
    }
}

#[test]
fn codes_outside_the_domain_saturate_the_way_the_function_tends() {
    let (input, output) = (narrow(0.03, 0), narrow(0.05, 3));
    assert_eq!(at(&int8(f64::ln_1p, input, output), -34), -128);
    assert_eq!(at(&int8(f64::sqrt, input, output), -100), 3);
    let atanh = int8(f64::atanh, input, output);
    assert_eq!([at(&atanh, -34), at(&atanh, 34)], [-128, 127]);
    let asin = int8(f64::asin, input, output);
    assert_eq!([at(&asin, -128), at(&asin, 127)], [3 - 31, 3 + 31]);
    assert_eq!(at(&int8(|x| x.sin() / x, input, output), 0), 3 + 20);
    assert_eq!(int8(|_| f64::NAN, input, output).entries, [3; 256]);
}

#[test]
fn narrow_ranges_clamp_both_sides() {
    let input = Codes { min: -127, max: 100, ..narrow(1.0, 0) };
    let table = int8(|x| -x, input, Codes { min: -120, ..narrow(1.0, 0) });
    assert_eq!([-128, -127, 5, 100, 127].map(|code| at(&table, code)), [127, 127, -5, -100, -100]);
    assert_eq!(at(&int8(|x| x, narrow(1.0, 0), input), -128), -127);
}

#[test]
fn fitting_halves_the_error_of_sampling() {
    let cases: [(Function, _, _); 3] = [
        (f64::ln_1p, spread(-0.9, 8.0), symmetric(2.31)),
        (|x| x.sqrt().recip(), spread(0.1, 10.0), symmetric(3.17)),
        (f64::recip, spread(0.1, 10.0), symmetric(10.01)),
    ];
    for (f, input, output) in cases {
        let knot = |index: i32| exact_code(f, index * 128 - 32768, input, output).round() as i16;
        let sampled = measure(&(0..=512).map(knot).collect::<Vec<_>>(), f, input, output);
        let table = int16(f, input, output);
        assert!((measure(&table.entries, f, input, output) - table.worst_error).abs() < 1e-6);
        assert!(table.worst_error < sampled / 2.0 + 1.0, "{} against {sampled}", table.worst_error);
    }
}

#[test]
fn a_gentle_function_is_within_a_step() {
    assert!(int16(f64::tanh, symmetric(2.0), symmetric(1.0)).worst_error < 1.05);
}

#[test]
fn a_jump_over_the_whole_range_keeps_its_knots_within_reach() {
    let (f, codes) = (|x: f64| (x - 0.1).signum(), symmetric(1.0));
    let table = int16(f, codes, codes);
    assert!(measure(&table.entries, f, codes, codes) < 49152.0);
    let inexact = table.entries.iter().filter(|entry| entry.unsigned_abs() != 32767).count();
    assert!(inexact <= 2, "{inexact} knots are disturbed");
}

#[test]
fn zero_is_right_beside_a_jump_or_a_pole() {
    let step = int16(|x| f64::from(x > 0.0), symmetric(4.0), symmetric(1.0));
    assert_eq!(step.entries[256], 0);
    assert!(int16(f64::ln_1p, symmetric(1000.0), symmetric(7.0)).entries[256].abs() <= 1);
}
