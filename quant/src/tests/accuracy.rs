//! Each technique gains what it should, on samples that calibration has not seen.

use graph::Interpreter;

use super::{Case, Chip, INT16, assert_within, noise};
use crate::{Effort, Error, Precision, Repr, Width};

#[test]
fn rare_outliers_of_a_large_value_are_clipped() {
    let case = Case::new("x = input f32[4000,4] / output x")
        .edit(|sample, x| x[0] = if sample == 7 { 12.0 } else { x[0] });
    assert_within(case.run().range("x").high, 4.0..11.0);
}

#[test]
fn a_small_value_gets_room_for_unseen_samples() {
    let case = Case::new("x = input f32[4] / output x");
    let seen = case.samples.iter().flatten().flat_map(|sample| sample[0].values()).fold(0.0, f64::max);
    assert_within(case.run().range("x").high, 1.2 * seen..3.0 * seen);
}

/// The second layer's 32 inputs are mixtures of only four, about a mean that is not zero.
pub(super) const REDUNDANT: &str = "x = input f32[16,4] / u = constant f32[32,4] ... / a = constant f32[32] 2 / h = convolution x u a
                         w = constant f32[16,32] ... / b = constant f32[16] 0 / y = convolution h w b / output y";

#[test]
fn fitted_weights_beat_the_nearest_ones() {
    let sqnr = |effort| {
        let case = Case::new(REDUNDANT).with(|options| (options.effort, options.weight_bits) = (effort, 5));
        let quantized = case.run();
        let y = quantized.id("y");
        assert!(quantized.plan.weights[&y].codes.iter().all(|code| code.abs() <= 15));
        quantized.sqnr(&noise(&case.graph, 8, 2), |id| id == y)
    };
    assert!(sqnr(Effort::Normal) > sqnr(Effort::Low) + 3.0);
}

#[test]
fn the_bias_makes_up_for_the_mean_rounding_error() {
    let text = "x = input f32[9,2] / w = constant f32[1,2] [127,0.4] / b = constant f32[1] 0 / y = convolution x w b / output y";
    let quantized = Case::new(text).edit(|_, x| x.fill(10.0)).run();
    let weights = &quantized.plan.weights[&quantized.id("y")];
    assert_eq!(weights.codes, [127, 0]);
    assert_within(weights.bias[0], 3.999..4.001);
}

#[test]
fn equalisation_rescues_a_quiet_channel_and_keeps_the_function() {
    let text = "x = input f32[64,1] / u = constant f32[2,1] [1,0.1] / a = constant f32[2] [1,0.1] / h = convolution x u a
                r = clamp h min=0 max=3 / w = constant f32[2,1,1] [0.1,1] / b = constant f32[2] 0
                y = convolution r w b groups=2 / output y";
    let case = Case::new(text);
    let (quantized, plain) = (case.run(), Case::new(text).with(|options| options.effort = Effort::Low).run());
    let unseen = noise(&case.graph, 8, 2);
    assert!(quantized.sqnr(&unseen, |_| true) > plain.sqnr(&unseen, |_| true) + 6.0);
    for sample in case.samples.iter().flatten() {
        let [before, after] =
            [&case.graph, &quantized.graph].map(|graph| Interpreter::new(graph).run(sample).unwrap());
        approx::assert_relative_eq!(
            before[0].as_floats().unwrap(),
            after[0].as_floats().unwrap(),
            epsilon = 1e-6
        );
    }
}

#[test]
fn no_channel_is_raised_against_a_one_sided_bound() {
    let text = "x = input f32[64,1] / u = constant f32[2,1] [1,1] / a = constant f32[2] [-50,0] / h = convolution x u a
                r = clamp h min=-inf max=1 / w = constant f32[2,1] 1 / b = constant f32[2] 0
                y = convolution r w b groups=2 / output y";
    assert!(Case::new(text).run().transforms.gains.is_empty());
    assert!(!Case::new(&text.replace("max=1", "max=inf")).run().transforms.gains.is_empty());
}

#[test]
fn zero_and_tiny_channels_keep_their_bias_within_the_accumulator() {
    let text =
        "x = input f32[9,2] / w = constant f32[4,2] [1,1,0,0,1e-12,0,0,0] / b = constant f32[4] [0,3,3,0]
                y = convolution x w b / output y";
    let quantized = Case::new(text).run();
    let weights = &quantized.plan.weights[&quantized.id("y")];
    for (scale, bias) in weights.scales.iter().zip(&weights.bias) {
        let step = scale * quantized.stored("x").scale;
        assert!((bias / step).abs() < 1.1e9 && step / quantized.stored("y").scale > 2f64.powi(-31));
    }
    assert_within(weights.bias[2], 2.999..3.001);
}

/// Only `loud` matters: its large offset takes most of its codes, and is then taken away.
const OFFSET: &str =
    "x = input f32[64] / k = constant f32[1] 100 / s = sin x / loud = add s k / y = sub loud k / output y";

#[test]
fn only_the_harmful_layer_is_raised() {
    // With a smaller offset, the default sees no need.
    let case = Case::new(&OFFSET.replace("100", "12")).on(INT16);
    assert_eq!(case.run().stored("loud").width, Width::Int8);
    let quantized = case.with(|options| options.min_sqnr = Some(38.0)).run();
    let raised = quantized.decisions.raised.as_ref().unwrap();
    assert_eq!(raised.layers, [("loud".to_owned(), crate::Refinement::Precision(Precision::Int16))]);
    assert!(raised.before < 35.0 && raised.after >= 38.0);
    assert_eq!(quantized.stored("s").width, Width::Int8);
}

#[test]
fn what_int16_cannot_reach_takes_float_or_is_refused() {
    let case = Case::new(OFFSET).on(INT16).with(|options| options.min_sqnr = Some(70.0));
    assert!(matches!(case.try_run(), Err(Error::OutOfReach { wanted: 70.0, .. })));
    let quantized = case.on(Chip { float: true, ..INT16 }).run();
    assert_eq!(quantized.repr("loud"), Repr::Float);
    assert_eq!(quantized.stored("y").width, Width::Int16);
}

#[test]
fn no_bias_is_corrected_where_a_window_holds_only_padding() {
    let is_corrected = |pad: usize| {
        let layer = format!(
            "w = constant f32[4,3,2] ... / b = constant f32[4] 0 / y = convolution x w b pad=[[{pad},0]]"
        );
        let case = Case::new(&format!("x = input f32[1,16,2] / {layer} / output y"));
        let quantized = case.edit(|_, x| x.iter_mut().for_each(|x| *x += 3.0)).run();
        quantized.plan.weights[&quantized.id("y")].bias.iter().any(|&bias| bias != 0.0)
    };
    assert_eq!([is_corrected(2), is_corrected(3)], [true, false]);
}
