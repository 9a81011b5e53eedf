//! Which values share a scale, which are fixed, which stay exact, and what ranges they get.

use super::{Case, Chip, INT16, assert_within};
use crate::{Quantization, Repr, Support, Width};

const LAYER: &str =
    "x = input f32[16,4] / w = constant f32[4,4] ... / b = constant f32[4] ... / c = convolution x w b";

#[test]
fn a_relu_and_the_moves_after_it_share_the_scale_of_their_convolution() {
    let text = "r = clamp c min=0 max=inf / p = pool r max kernel=[2] / t = permute p [1,0] / output t";
    let quantized = Case::new(&format!("{LAYER} / {text}")).run();
    assert_eq!(quantized.sharing(), "x c=r=p=t");
    assert_eq!(quantized.stored("c").zero_point, -128);
}

#[test]
fn a_value_with_another_reader_keeps_its_whole_range() {
    let quantized = Case::new(&format!("{LAYER} / r = clamp c min=0 max=0.1 / output r c")).run();
    assert_eq!(quantized.sharing(), "x c r");
    assert!(quantized.range("c").low < -2.0);
}

#[test]
fn the_parts_of_a_concatenation_share_its_scale_unless_others_would_suffer() {
    let text =
        "x = input f32[99] / k = constant f32[1] 50 / big = mul x k / small = sin x / alike = add big x
                j = concat big small x alike axis=0 / output j";
    assert_eq!(Case::new(text).run().sharing(), "x big=small=alike=j");
}

#[test]
fn ranges_end_where_the_readers_saturate() {
    let range = |reader: &str| {
        let text =
            format!("x = input f32[999] / k = constant f32[1] 20 / y = mul x k / z = {reader} / output z");
        Case::new(&text).run().range("y")
    };
    assert_within(range("clamp y min=0 max=6").high, 5.999..6.001);
    assert_within(range("sigmoid y").high, 6.0..8.0);
    assert_within(range("hardswish y").low, -4.5..-2.7);
    assert_within(range("gt y k").high, 20.5..23.0);
    assert!(range("sin y").high > 60.0);
}

#[test]
fn a_range_never_ends_on_a_jump() {
    let case =
        Case::new("x = input f32[2] / y = floor x / output y").edit(|_, x| x.copy_from_slice(&[-2.7, 2.7]));
    let range = case.run().range("x");
    assert_eq!([range.low.floor(), range.high.floor()], [-3.0, 2.0]);
}

#[test]
fn masks_do_not_ruin_the_range_of_scores() {
    for mask in ["-inf", "-3e38", "-1e9", "-10000"] {
        let text = format!(
            "x = input f32[9,4] / m = constant f32[1,4] [0,0,0,{mask}] / y = add x m / p = softmax y axis=1 / output p"
        );
        let range = Case::new(&text).run().range("y");
        assert_within(range.low, -12.0..-7.0);
        assert_within(range.high, 2.0..6.0);
    }
}

#[test]
fn a_lookup_covers_the_rows_that_no_sample_reads() {
    let text =
        "i = input i64[1] / t = constant f32[100] iota / y = gather t i axis=0 / z = sin y / output y z";
    assert!(Case::new(text).run().range("y").high >= 99.0);
}

#[test]
fn integers_and_bools_stay_exact() {
    let text = "i = input i64[9] / k = constant i64[1] 40 / m = gt i k / f = cast i f32
                n = mul i k / g = cast n f32 / x = input f32[9] / y = mul x g / output m f y";
    let quantized = Case::new(text).run();
    assert_eq!([quantized.repr("i"), quantized.repr("m")], [Repr::Exact, Repr::Bool]);
    assert_eq!(quantized.stored("f"), Quantization::new(Width::Int8, 1.0, -128));
    assert_eq!(quantized.stored("g"), Quantization::new(Width::Int16, 1.0, 0));
}

#[test]
fn a_state_has_one_scale_that_covers_its_growth() {
    let text =
        "x = input f32[4] / s = input f32[4] / a = abs x / t = add s a / output a / state s t f32[4] 0";
    let quantized = Case::new(text).run();
    assert_eq!(quantized.stored("s"), quantized.stored("t"));
    assert!(quantized.range("s").high > 25.0);
}

#[test]
fn annotations_pin_their_neighbours_without_data() {
    let text =
        "x = input f32[4,4] / q = fake_quant x scale=0.5 zero_point=3 range=[0,255] / t = permute q [1,0]
                v = constant f32[2,4] [1,2,3,4,-1,-2,-3,-4] / w = fake_quant v scale=0.25 range=[-127,127]
                b = constant f32[2] 0 / c = convolution t w b / r = clamp c min=0 max=inf
                y = fake_quant r scale=2 range=[-127,127] / output y";
    let quantized = Case::without_data(text).run();
    assert_eq!(quantized.stored("x"), Quantization::new(Width::Int8, 0.5, -125));
    assert_eq!(quantized.stored("t"), quantized.stored("x"));
    assert_eq!(quantized.stored("c"), Quantization { min: -127, ..Quantization::new(Width::Int8, 2.0, 0) });
    let weights = &quantized.plan.weights[&quantized.id("c")];
    assert_eq!(
        (&weights.codes[..], &weights.scales[..]),
        (&[4, 8, 12, 16, -4, -8, -12, -16][..], &[0.25; 2][..])
    );
    assert_eq!(quantized.warnings, []);
}

#[test]
fn a_value_between_annotations_gets_sound_bounds_or_stays_float() {
    let text = "x = input f32[4] / q = fake_quant x scale=0.125 / s = mul q q / m = reduce s mean [0]
                y = fake_quant m scale=1 / output y";
    let quantized = Case::without_data(text).run();
    assert_eq!(quantized.stored("s").width, Width::Int16);
    assert_within(quantized.range("s").high, 255.99..256.01);
    let quantized = Case::without_data(text).on(Chip { float: true, ..INT16 }).run();
    assert_eq!(quantized.repr("s"), Repr::Float);
}

#[test]
fn an_unbounded_value_takes_its_range_from_the_example_or_is_refused() {
    let case = Case::without_data(
        "i = input i32[2] / f = cast i f32 / s = sin f / y = fake_quant s scale=0.01 / output y",
    );
    assert!(case.messages().contains("nothing bounds its range"));
    let case = Case { example: Some(vec![graph::Tensor::ints(&[2], vec![-3, 7])]), ..case };
    assert_eq!(case.run().stored("f").scale, 1.0);
    assert!(case.messages().contains("a guess from the example input"));
}

#[test]
fn a_gather_holds_the_elements_that_no_sample_picked() {
    let case = Case::new("x = input f32[20] / i = input i64[4] / y = gather x i axis=0 / output y");
    assert!(case.edit(|_, x| x[15] = 50.0).run().range("y").high > 45.0);
}

#[test]
fn whole_numbers_are_exact_and_a_table_can_tell_them_apart() {
    let stored = |case: Case| {
        let x = case.on(INT16).with(|options| options.activations = Width::Int16).run().stored("x");
        (x.width, x.scale)
    };
    let cast =
        |reader: &str| Case::new(&format!("i = input i64[64] / x = cast i f32 / y = {reader} / output y"));
    assert_eq!(stored(cast("reduce x sum [0]")), (Width::Int16, 1.0));
    assert_eq!(stored(cast("sin x")), (Width::Int8, 1.0));
    // Samples from -3 to 3 that happen to be whole do not rule out fractions.
    let by_chance = Case::new("x = input f32[64] / y = sin x / output y")
        .edit(|_, x| x.iter_mut().for_each(|x| *x = x.round().clamp(-3.0, 3.0)));
    assert_eq!(stored(by_chance), (Width::Int16, 1.0 / 4096.0));
    assert_eq!(stored(cast("normalize x [0]")), (Width::Int16, 1.0 / 1024.0));
}

#[test]
fn a_chain_of_whole_steps_gives_whole_numbers() {
    let scale = |steps: &str| {
        let text = format!("x = input f32[64] / c = chain x ({steps}) / y = cast c i64 / output y");
        Case::new(&text).run().stored("c").scale
    };
    assert_eq!(scale("x; 7; mul s0 s1; round s2; sub s3 s1"), 1.0);
    assert!(scale("x; 7; mul s0 s1; sub s2 s1") < 1.0);
}

#[test]
fn a_mask_before_an_argmax_costs_little_resolution() {
    let text = "x = input f32[8,16] / m = input i64[8,16] / k = constant i64[1,1] 3 / keep = gt m k
                fill = constant f32[1,1] -1e9 / s = select keep x fill / y = arg_max s axis=1 / output y";
    assert_within(Case::new(text).run().range("s").low, -20.0..-2.0);
}

#[test]
fn a_mask_of_zeros_and_infinities_reaches_as_far_as_its_readers_can_tell() {
    let text =
        "x = input f32[64] / z = constant f32[1] 0 / i = constant f32[1] -inf / m = lt x z / b = select m i z
                s = add x b / y = sigmoid s / output y";
    assert!(Case::new(text).run().range("b").low < -7.0);
}

#[test]
fn int16_leaves_out_the_products_that_the_target_is_slow_at() {
    let case = Case::new("x = input f32[4,4] / s = sin x / y = mat_mul s s / output y");
    let case = case.on(Chip { int16_matmul: Support::Lacking, ..INT16 });
    let quantized = case.with(|options| options.activations = Width::Int16).run();
    assert_eq!(
        ["x", "s", "y"].map(|name| quantized.stored(name).width),
        [Width::Int16, Width::Int8, Width::Int16]
    );
}

#[test]
fn the_plan_does_not_depend_on_the_number_of_threads() {
    let mut case = Case::new(&format!(
        "{LAYER} / v = constant f32[4,4] ... / z = constant f32[4] 0 / d = convolution c v z / output d"
    ));
    case.samples = Some(super::noise(&case.graph, 75, 1));
    let plan = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| case.run().plan)
    };
    assert_eq!(plan(1), plan(5));
}
