//! Measured harms, and the widths that follow from them.

use graph::Trace;

use super::{Case, Chip, INT16, assert_within, noise};
use crate::analysis::Groups;
use crate::choice::Choice;
use crate::figures::decibels;
use crate::observe::{Evidence, observe};
use crate::problem::Problem;
use crate::{Support, Width, harm};

const DEEP: &str = "x = input f32[32,16] / u = constant f32[24,16] ... / a = constant f32[24] ... / h = convolution x u a
                    g = gelu h / n = normalize g [1] centered=true / w = constant f32[8,24] ... / b = constant f32[8] 0
                    y = convolution n w b / output y";

/// What the probes predict for the rounding of `name` and of its weights, and what a run with only those gives, in dB.
fn predicted_and_found(text: &str, name: &str) -> [f64; 2] {
    let case = Case::new(text);
    let (graph, samples) = (&case.graph, case.samples.as_ref().unwrap());
    let (groups, overrides) = (&Groups::new(graph), &graph.table(Default::default()));
    let evidence = &Evidence::Calibration(observe(graph, groups, samples, &graph.table(64)).unwrap());
    let problem = Problem {
        graph,
        groups,
        evidence,
        overrides,
        options: &case.options,
        target: &INT16,
        trace: &Trace::default(),
    };
    let draft = Choice::first(problem).draft(problem, None).unwrap();
    let harms = harm::measure(problem, &draft.choice.precisions, &draft.plan.weights, (samples, 32)).unwrap();
    let quantized = crate::Quantized::plain(graph.clone(), draft.plan);
    let id = quantized.id(name);
    [decibels(harms[id].int8 + harms[id].weights), quantized.sqnr(samples, |other| other == id)]
}

#[test]
fn a_harm_is_the_noise_that_one_rounding_gives_the_output() {
    for name in ["x", "g", "n", "y"] {
        let [predicted, found] = predicted_and_found(DEEP, name);
        assert_within(predicted - found, -1.5..1.5);
    }
}

#[test]
fn a_harm_counts_the_calls_that_a_state_carries_it_into() {
    let text = "x = input f32[64] / s = input f32[64] / k = constant f32[1] 0.7 / f = mul s k / t = add f x / y = neg s
                output y / state s t f32[64] 0";
    let [predicted, found] = predicted_and_found(text, "x");
    assert_within(predicted - found, -1.5..2.0);
}

/// The first channel is huge, and the layer hardly reads it.
const OUTLIER: &str = "x = input f32[8,4] / k = constant f32[1,4] [GAIN,1,1,1] / s = mul x k
                       w = constant f32[1,4] [0,1,1,1] / b = constant f32[1] 0 / y = convolution s w b / output y";

#[test]
fn a_value_is_int16_where_its_rounding_costs_the_output_much_and_the_target_can() {
    let width =
        |gain: &str, target| Case::new(&OUTLIER.replace("GAIN", gain)).on(target).run().stored("s").width;
    assert_eq!(
        [width("1", INT16), width("100", INT16), width("100", super::INT)],
        [Width::Int8, Width::Int16, Width::Int8]
    );
    assert_eq!(width("100", Chip { int16: Support::OnRequest, ..INT16 }), Width::Int8);
}

#[test]
fn outliers_that_the_output_is_made_of_need_no_int16() {
    let text = OUTLIER.replace("GAIN", "100").replace("[0,1,1,1]", "1");
    assert_eq!(Case::new(&text).on(INT16).run().stored("s").width, Width::Int8);
}

#[test]
fn only_a_least_sqnr_widens_a_port() {
    let case = || {
        let text = "x = input f32[16,3] / k = constant f32[1,1] 1013 / y = sub x k / output y";
        Case::new(text).on(INT16).edit(|_, x| x.iter_mut().for_each(|x| *x += 1013.0))
    };
    assert_eq!(case().run().stored("x").width, Width::Int8);
    assert_eq!(case().with(|options| options.min_sqnr = Some(20.0)).run().stored("x").width, Width::Int16);
}

#[test]
fn attention_gets_int16_for_wide_scores_and_for_long_rows() {
    let attention = |keys: usize, gain: f32| {
        let case = Case::new(&format!(
            "q = input f32[4,8] / k = input f32[8,{keys}] / v = input f32[{keys},2] / m = mat_mul q k
             scores = reshape m [1,4,{keys}] / weights = softmax scores axis=2 / p = reshape weights [4,{keys}]
             y = mat_mul p v / output y"
        ));
        case.edit(|_, q| q.iter_mut().for_each(|q| *q *= gain))
    };
    assert_eq!(attention(16, 10.0).on(INT16).run().stored("scores").width, Width::Int16);
    assert_eq!(attention(1000, 0.5).on(INT16).run().stored("weights").width, Width::Int16);
    let slow = attention(1000, 0.5).on(Chip { int16_matmul: Support::Lacking, ..INT16 });
    assert!(slow.messages().contains("most of their attention weights round to zero"));
}

#[test]
fn logits_are_judged_by_their_softmax() {
    // An offset gives the logits a fine ratio, and means nothing to a softmax.
    let width = |classes: usize| {
        let text = format!(
            "x = input f32[1,8,4] / k = constant f32[1,1,4] [30,1,1,1] / s = mul x k / w = constant f32[{classes},4] ... range=[-2,2]
             b = constant f32[{classes}] 5000 / y = convolution s w b / output y"
        );
        let case =
            Case::new(&text).on(INT16).edit(|_, x| x.iter_mut().skip(4).step_by(4).for_each(|x| *x = 0.0));
        case.with(|options| options.output_width = Some(Width::Int16)).run().stored("s").width
    };
    assert_eq!([width(255), width(256)], [Width::Int8, Width::Int16]);
}

#[test]
fn a_layer_that_cannot_bear_narrow_weights_keeps_8_bits() {
    // The small layer gives nearly all of the output.
    let text = "x = input f32[8,64] / u = constant f32[8,64] ... / a = constant f32[8] 0 / small = convolution x u a
                z = input f32[8,512] / w = constant f32[8,512] ... range=[-0.001,0.001] / large = convolution z w a
                y = add small large / output y";
    let case = Case::new(text).with(|options| options.weight_bits = 4);
    let quantized = case.run();
    let largest =
        |name| quantized.plan.weights[&quantized.id(name)].codes.iter().map(|code| code.abs()).max();
    assert_eq!(
        (&quantized.decisions.spared[..], [largest("small"), largest("large")]),
        (&["small".to_owned()][..], [Some(127), Some(7)])
    );
    assert!(quantized.sqnr(&noise(&case.graph, 8, 2), |_| true) > 30.0);
    assert!(case.settings("[[rule]]\nlayer = 'small'\nweight_bits = 4").run().decisions.spared.is_empty());
}
