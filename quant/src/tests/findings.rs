//! What the checker reports, and what the quantizer refuses.

use expect_test::{Expect, expect};

use super::Case;

fn check(case: Case, expected: Expect) {
    expected.assert_eq(&case.messages());
}

/// An annotated layer, with `weight` and `bias` as the rest of their `fake_quant` lines.
fn layer(weight: &str, bias: &str) -> Case {
    Case::without_data(&format!(
        "x = input f32[1,2] / q = fake_quant x scale=0.5 / v = constant f32[1,2] 0.25 / w = fake_quant v {weight}
         a = constant f32[1] 1 / b = fake_quant a {bias} range=[-2147483647,2147483647]
         c = convolution q w b layer=fc / y = fake_quant c scale=0.5 / output y"
    ))
}

#[test]
fn a_sound_layer_has_no_finding() {
    check(layer("scale=0.25", "scale=0.125"), expect![""]);
}

#[test]
fn a_bias_on_the_wrong_scale() {
    check(
        layer("scale=0.25", "scale=0.01"),
        expect![[r#"
        `fc` has a bias of scale 0.01 in channel 0, where input times weight is 0.125, so it is rounded again
          help: derive the bias's quantization from the input's and the weight's"#]],
    );
}

#[test]
fn a_bias_that_would_overflow() {
    check(
        layer("scale=1e-9", "scale=5e-10"),
        expect![
            "`fc` has a bias in channel 0 that would overflow, so that channel's weights were given a coarser scale"
        ],
    );
}

#[test]
fn asymmetric_weights() {
    check(
        layer("scale=0.25 zero_point=5", "scale=0.125"),
        expect![[r#"
        `fc` has weights in a form that the target lacks, so they were rounded here
          limit: weights are symmetric, at most 8 bits wide, with one scale or one for each output channel
          help: quantize the model with a configuration for this target"#]],
    );
}

#[test]
fn a_grid_that_the_target_lacks() {
    check(
        Case::without_data("x = input f32[2] / y = fake_quant x scale=1 range=[-32767,32767] / output y"),
        expect![[r#"
            `y` is quantized to codes -32767 to 32767 with zero point 0, which the target lacks, so it is rounded again, to int8
              limit: an activation has one scale, and is int8, or int16 with zero point 0 where the target has int16
              help: quantize the model with a configuration for this target"#]],
    );
}

#[test]
fn a_missing_annotation() {
    check(
        Case::without_data("x = input f32[2] / q = fake_quant x scale=1 / y = add q q / output y"),
        expect![[r#"
            `y` has a value with no quantization annotation, so its range allows for the worst case
              remedy: Calibrate"#]],
    );
}

#[test]
fn a_missing_annotation_that_nothing_bounds() {
    let text = "x = input f32[2] / q = fake_quant x scale=1 / z = input f32[2] / y = mul q z / output y";
    check(
        Case::without_data(text),
        expect![[r#"
        `z` has no quantization annotation, and nothing bounds its range
          help: annotate this layer before the export
          remedy: Calibrate"#]],
    );
}

#[test]
fn parts_that_do_not_share_a_scale() {
    let text = "x = input f32[2] / a = fake_quant x scale=1 / z = input f32[2] / b = fake_quant z scale=0.5
                j = concat a b axis=0 / y = fake_quant j scale=1 / output y";
    check(
        Case::without_data(text),
        expect![[r#"
        `j` only moves elements, but is annotated with both scale 1 at zero point 0 and scale 0.5 at zero point 0, which costs a rescale and a second rounding
          help: give its inputs and its output one shared quantization spec"#]],
    );
}

#[test]
fn boxes_beside_scores() {
    let text =
        "x = input f32[64] / k = constant f32[1] 640 / scores = sigmoid x / s = sin x / boxes = mul s k
                y = concat boxes scores axis=0 / output y";
    check(
        Case::new(text),
        expect![[r#"
        `y` has a result that ranges from -637 to 642, so an input that ranges from 0.0347 to 0.953 gets only 0.2 steps
          help: return the parts as separate outputs, or scale them to like ranges
          remedy: WidenLayer"#]],
    );
}

#[test]
fn faults_in_the_data() {
    let case = || Case::new("x = input f32[4] / y = sqrt x / output y");
    check(
        case().edit(|sample, x| x[1] = if sample >= 3 { f32::NAN } else { 1.0 }),
        expect![[r#"
        `x` holds NaN in calibration sample 3
          help: mend that sample, or leave it out"#]],
    );
    check(
        case().edit(|_, x| x[1] = -1.0),
        expect![[r#"
        `y` gives NaN in calibration sample 0
          limit: a quantized value cannot be NaN, and will be some number instead"#]],
    );
    check(
        case().edit(|_, x| x.fill(0.0)),
        expect![[r#"
            `x` is zero in every calibration sample, so its range is a guess
              help: calibrate with inputs like those that the model will meet
            `y` is zero in every calibration sample, so its range is a guess
              help: calibrate with inputs like those that the model will meet"#]],
    );
}

#[test]
fn a_wild_or_infinite_element_is_blamed_on_its_input_and_sample() {
    let text = "x = input f32[4,16] / w = constant f32[4,16] ... / b = constant f32[4] 0 / y = convolution x w b / output y";
    let with = |element: f32| {
        let messages =
            Case::new(text).edit(|sample, x| x[5] = if sample == 7 { element } else { x[5] }).messages();
        messages
            .lines()
            .filter(|line| !line.starts_with(' '))
            .map(str::to_owned)
            .collect::<Vec<_>>()
            .join("\n")
    };
    assert_eq!(with(5.0), "");
    assert!(with(-1000.0).starts_with("`x` reaches a magnitude of 1000 in calibration sample 7, and only"));
    assert_eq!(with(f32::INFINITY), "`x` is infinite in calibration sample 7");
}

#[test]
fn bursts_and_masks_are_no_faults() {
    let bursts = Case::new("x = input f32[64] / y = neg x / output y");
    let quiet =
        |sample: usize, x: &mut [f32]| x.iter_mut().filter(|_| sample < 26).for_each(|x| *x /= 1000.0);
    assert_eq!(bursts.edit(quiet).messages(), "");
    let masked = Case::new("x = input f32[64] / y = sigmoid x / output y");
    assert_eq!(masked.edit(|_, x| x[0] = f32::NEG_INFINITY).messages(), "");
}

#[test]
fn data_that_never_changes() {
    let with = |value: f32| {
        Case::new("x = input f32[2,8] / r = clamp x min=0 max=6 / y = sigmoid r / output y")
            .edit(|_, x| x.fill(value))
            .messages()
    };
    assert!(with(0.0).starts_with("`x` is zero in every calibration sample"), "{}", with(0.0));
    assert!(with(0.5).starts_with("`x` is the same in every calibration sample"), "{}", with(0.5));
}

#[test]
fn an_infinity_that_reaches_an_output() {
    let case = Case::new("x = input f32[64] / y = log x layer=head / output y");
    let messages = case.edit(|_, x| x.iter_mut().for_each(|x| *x = x.max(0.0))).messages();
    assert!(messages.starts_with("`head` is infinite in places on the calibration data"), "{messages}");
}

#[test]
fn a_fill_that_leaves_the_other_values_no_steps() {
    let case =
        Case::new("x = input f32[64] / s = sin x / y = pad s [[0,1]] value=-1e9 layer=head / output y");
    assert!(case.messages().contains("fill with -inf"), "{}", case.messages());
}

#[test]
fn a_state_that_still_grows() {
    let messages = |decay: f64| {
        let text = format!(
            "x = input f32[64] / h = input f32[64] / k = constant f32[1] {decay} / kept = mul h k / a = abs x
             next = add kept a / output next / state h next f32[64] 0"
        );
        Case::new(&text).messages()
    };
    assert!(messages(0.99).contains("still grows"));
    assert_eq!(messages(0.5), "");
}
