//! The float operators, in float, int8 and int16.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// Half a step, and what a multiplier or a constant's own rounding adds.
const ROUNDED_ONCE: f64 = 0.52;
/// In int16, multipliers of 16 bits and constants of 16 bits are each worth up to a step.
const ROUNDED_ONCE_16: f64 = 2.0;

fn check_all(texts: &[&str], int8_steps: f64, int16_steps: f64) {
    texts.iter().for_each(|text| Case::new(text).check(int8_steps, int16_steps));
}

const ARITHMETIC: &[&str] = &[
    "a = input f32[2,3,40] / b = input f32[2,3,40] / y = add a b / output y",
    "a = input f32[2,1,40] / b = input f32[1,3,1] / y = sub a b / output y",
    "a = input f32[3,40] / b = constant f32[1,1] 0 / y = sub b a / output y",
    "a = input f32[3,40] / b = input f32[3,40] / y = mul a b / output y",
    "a = input f32[3,40] / y = mul a a / output y",
    "a = input f32[3,40] / b = input f32[3,1] / y = max a b / output y",
    "a = input f32[3,40] / b = input f32[3,40] / y = min a b / output y",
    "c = input bool[3,1] / a = input f32[3,40] / b = input f32[1,40] / y = select c a b / output y",
];

#[test]
fn arithmetic_rounds_once() {
    check_all(ARITHMETIC, ROUNDED_ONCE, ROUNDED_ONCE_16);
}

#[test]
fn a_constant_operand_has_16_bits_except_on_an_npu() {
    for (op, values) in [("sub b a", "..."), ("div a b", "... range=[0.5,2]")] {
        let case = Case::new(&format!(
            "a = input f32[3,40] / b = constant f32[1,40] {values} / y = {op} / output y"
        ));
        case.assert_within(ROUNDED_ONCE, &case.plan(Width::Int8), INT);
        case.check(1.0, ROUNDED_ONCE_16);
    }
}

#[test]
fn two_tensors_are_divided() {
    let divisors = (0..40).map(|index| (0.3 + index as f32 / 20.0) * [1.0, -1.0][index % 2]).collect_vec();
    let case = || Case::new("a = input f32[40] / b = input f32[40] / y = div a b / output y");
    for divisors in [divisors.iter().map(|x| x.abs()).collect(), divisors] {
        let case = case().with(1, &divisors);
        case.assert_within(ROUNDED_ONCE, &case.plan(Width::Int8), INT);
        case.check(1.0, 4.0);
    }
}

#[test]
fn whole_quotients_and_remainders_round_once() {
    let divisors = (0..40).map(|index| (0.311 + index as f32 / 23.0) * [1.0, -1.0][index % 2]).collect_vec();
    for op in ["floor_div", "trunc_div", "remainder", "fmod"] {
        let case = Case::new(&format!("a = input f32[40] / b = input f32[40] / y = {op} a b / output y"));
        case.with(1, &divisors).check(ROUNDED_ONCE, ROUNDED_ONCE_16);
    }
}

#[test]
fn comparisons_are_exact_on_the_stored_values() {
    for comparison in ["lt", "le", "gt", "ge"] {
        for other in ["input f32[200]", "constant f32[1] 0", "constant f32[1] 0.377", "constant f32[1] inf"] {
            let text = format!(
                "a = input f32[200] / b = {other} / y = {comparison} a b / z = {comparison} b a / output y z"
            );
            Case::new(&text).check(0.0, 0.0);
        }
    }
    let zeros = Case::new("a = input f32[4] / b = constant f32[1] 0 / y = eq a b / z = ne a b / output y z");
    zeros.with(0, &[0.0, 1.0, -0.5, 0.0]).check(0.0, 0.0);
}

#[test]
fn convolutions_round_once() {
    let convolution = |input, weight: &str, options| {
        let outputs = &weight[..weight.find(',').unwrap()];
        let operands = format!(
            "x = input f32[{input}] / w = constant f32[{weight}] ... / b = constant f32[{outputs}] ..."
        );
        Case::new(&format!("{operands} / y = convolution x w b {options} / output y"))
            .check(0.55, ROUNDED_ONCE_16);
    };
    convolution("2,3,5", "4,5", "");
    convolution("5", "4,5", "");
    convolution("2,11,3", "4,3,3", "stride=[3] dilation=[2] pad=[[1,2]]");
    convolution("1,8,8,3", "4,3,3,3", "stride=[2,2] pad=[[1,1],[1,1]]");
    convolution("2,8,8,3", "4,1,1,3", "stride=[2,2]");
    convolution("1,6,6,3", "6,3,3,1", "groups=3 pad=[[1,1],[0,0]]");
    convolution("1,6,6,4", "6,2,2,2", "groups=2");
    convolution("1,1,1,2", "3,1,1,2", "stride=[9,1] pad=[[2,2],[0,0]]");
    convolution("1,4,5,5,2", "3,2,3,3,2", "stride=[1,2,2] pad=[[1,0],[1,1],[1,1]]");
    convolution("1,4,4,4,2", "2,2,2,2,1", "groups=2");
    convolution("1,2,2,2,2", "3,1,1,1,2", "");
}

#[test]
fn groups_give_int16_on_the_int_profile_alone() {
    let operands = "x = input f32[5,4] / w = constant f32[6,2] ... / b = constant f32[6] 0";
    let case = Case::new(&format!("{operands} / y = convolution x w b groups=2 / output y"));
    let (mut plan, output) = (case.plan(Width::Int8), case.graph.outputs[0].value);
    plan.values[output] = case.plan(Width::Int16).values[output];
    case.assert_within(ROUNDED_ONCE, &plan, INT);
}

#[test]
fn a_weight_may_be_computed() {
    let case = Case::new(
        "x = input f32[1,6,6,3] / w = input f32[4,3,3,3] / b = input f32[4] / y = convolution x w b / output y",
    );
    case.assert_within(1e-5, &Plan::float(&case.graph), FP);
    case.assert_within(ROUNDED_ONCE, &case.plan(Width::Int8), INT);
}

#[test]
fn matrices_broadcast_over_their_batches() {
    for (a, b) in [("4,5", "5,3"), ("2,3,4,5", "2,3,5,6"), ("2,3,4,5", "2,1,5,6"), ("2,1,4,5", "1,3,5,6")] {
        let text = format!("a = input f32[{a}] / b = input f32[{b}] / y = mat_mul a b / output y");
        Case::new(&text).check(ROUNDED_ONCE, ROUNDED_ONCE_16);
    }
}

#[test]
fn pools_round_once() {
    check_all(
        &[
            "x = input f32[1,7,8,3] / y = pool x max kernel=[3,3] stride=[2,2] pad=[[1,1],[1,1]] / output y",
            "x = input f32[2,9,9,3] / y = pool x max kernel=[3,2] stride=[2,1] dilation=[2,3] pad=[[1,1],[1,0]] / output y",
            "x = input f32[2,4,5,6,3] / y = pool x max kernel=[2,2,3] stride=[2,1,2] / output y",
            "x = input f32[2,7,6,6,3] / y = pool x average kernel=[3,2,3] stride=[2,2,3] / output y",
            "x = input f32[2,9,3] / y = pool x average kernel=[4] stride=[2] / output y",
            "x = input f32[1,25,3,3] / y = pool x average kernel=[24,3] stride=[24,3] / output y",
        ],
        ROUNDED_ONCE,
        ROUNDED_ONCE_16,
    );
}

#[test]
fn an_npu_pools_the_rows_of_a_large_mean_first() {
    let case = Case::new("x = input f32[1,7,7,64] / y = reduce x mean [1,2] / output y");
    let plan = case.plan(Width::Int8);
    assert_eq!(case.operators(&plan, "ethos-u85-256"), "AVG_POOL2D DEPTHWISE_CONV2D RESCALE");
    // The input's step is about five of the result's, so one pool alone would be off by 2.5.
    case.assert_within(1.8, &plan, "ethos-u85-256");
}

#[test]
fn padded_average_pools_round_at_the_inputs_scale() {
    check_all(
        &[
            "x = input f32[1,6,6,3] / y = pool x average kernel=[2,2] stride=[2,2] pad=[[1,1],[1,1]] / output y",
            "x = input f32[1,4,4,4,3] / y = pool x average kernel=[2,1,2] pad=[[1,0],[0,0],[0,0]] / output y",
        ],
        // Up to two roundings at a scale twice the result's, and the result's own.
        2.5,
        2.5,
    );
}

#[test]
fn resizes_read_where_pytorch_does() {
    for how in [
        "nearest size=[10,14] align=index",
        "nearest size=[7,4] align=index",
        "nearest size=[3,11] align=edge",
        "nearest size=[8,11] step=[0.588,0.588] align=index",
        "linear size=[10,14] align=edge",
        "linear size=[9,3] step=[0.5,3] align=index",
        "linear size=[8,11] step=[0.588,0.588] align=edge",
        "linear size=[1,7] align=edge",
    ] {
        Case::new(&format!("x = input f32[2,5,7,3] / y = resize x {how} / output y")).check(1.3, 12.0);
    }
    Case::new("x = input f32[1,3,3,3,2] / y = resize x linear size=[6,5,4] / output y").check(0.6, 12.0);
}

#[test]
fn reductions_and_scans_round_once() {
    let hows = [
        "reduce x sum [2]",
        "reduce x mean [2,3]",
        "reduce x mean [0,1]",
        "reduce x mean [0,3]",
        "reduce x max [1,3]",
        "reduce x min [0]",
    ];
    for how in hows.into_iter().chain(["scan x sum axis=2", "scan x max axis=1", "scan x min axis=3"]) {
        Case::new(&format!("x = input f32[2,5,7,3] / y = {how} / output y"))
            .check(ROUNDED_ONCE, ROUNDED_ONCE_16);
    }
    Case::new("x = input f32[3,200] / y = arg_max x axis=1 / output y").check(0.0, 0.0);
}

#[test]
fn softmax_is_within_a_step_of_int8() {
    check_all(
        &[
            "x = input f32[6,50] / y = softmax x axis=1 / output y",
            "x = input f32[2,1000] / y = softmax x axis=1 / output y",
            "x = input f32[3,4,5] / y = softmax x axis=0 / output y",
            "x = input f32[6,50] / y = softmax x axis=1 log=true / output y",
        ],
        1.2,
        8.0,
    );
}

#[test]
fn a_fully_masked_row_gives_zeros_or_equal_shares() {
    let mask = [1.0, 0.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0];
    for empty_row in ["zeros", "uniform"] {
        let text = format!(
            "x = input f32[2,3,4] / m = input bool[1,3,4] / y = softmax x m axis=2 empty_row={empty_row} / output y"
        );
        Case::new(&text).with(1, &mask).check(1.2, 8.0);
    }
    let case = Case::new("x = input f32[2,2] / y = softmax x axis=1 empty_row=zeros / output y");
    let case = case.with(0, &[f32::NEG_INFINITY, f32::NEG_INFINITY, 1.0, f32::NEG_INFINITY]);
    case.assert_within(1e-6, &Plan::float(&case.graph), FP);
}

#[test]
fn norms_are_within_a_step_of_int8() {
    check_all(
        &[
            "x = input f32[5,384] / y = normalize x [1] / output y",
            "x = input f32[2,6,5,4] / y = normalize x [1,2] epsilon=0.3 / output y",
            "x = input f32[5,64] / y = normalize x [1] centered=false / output y",
        ],
        1.2,
        8.0,
    );
}

#[test]
fn functions_are_one_rounding_from_their_value() {
    let hows = [
        "tanh x",
        "clamp x min=0 max=inf",
        "clamp x min=-1 max=0.5",
        "chain x (x; 0.3; mul s0 s1; 0.21; add s2 s3)",
    ];
    for how in hows {
        Case::new(&format!("x = input f32[500] / y = {how} / output y")).check(0.500_1, ROUNDED_ONCE_16);
    }
}

#[test]
fn movement_moves_codes() {
    let hows = [
        "permute x [2,0,1]",
        "slice x [:,1:7:3,2:9:2]",
        "slice x [1:2,5:7:4,:]",
        "pad x [[0,1],[2,0],[1,1]] value=0.5",
        "tile x [2,1,3]",
        "reverse x axis=1",
        "concat x x axis=2",
    ];
    for how in hows {
        Case::new(&format!("x = input f32[2,7,9] / y = {how} / output y")).check(ROUNDED_ONCE, ROUNDED_ONCE);
    }
}

#[test]
fn ranks_above_six_are_lowered_where_the_ports_have_fewer() {
    let hows = [
        "permute v [7,6,5,4,3,2,1,0]",
        "permute v [1,0,3,2,5,4,7,6]",
        "add v v",
        "reverse v axis=3",
        "scan v sum axis=4",
    ];
    for how in hows {
        let text = format!(
            "x = input f32[256] / v = reshape x [2,2,2,2,2,2,2,2] / w = {how} / y = reshape w [256] / output y"
        );
        Case::new(&text).check(ROUNDED_ONCE, ROUNDED_ONCE_16);
    }
}

#[test]
fn indices_may_repeat() {
    let indices = [2.0, 0.0, 2.0, 1.0, 3.0, 3.0];
    for shape in ["1,6,1", "2,3,1", "2,1,3"] {
        let text =
            format!("x = input f32[2,4,3] / i = input i64[{shape}] / y = gather x i axis=1 / output y");
        Case::new(&text).with(1, &indices).check(ROUNDED_ONCE, ROUNDED_ONCE);
    }
    for (shape, count) in [("1,6,1", 6), ("2,3,1", 3), ("2,1,3", 1)] {
        for accumulate in [false, true] {
            let inputs =
                format!("x = input f32[2,4,3] / i = input i64[{shape}] / u = input f32[2,{count},3]");
            let text = format!("{inputs} / y = scatter x i u axis=1 accumulate={accumulate} / output y");
            Case::new(&text).with(1, &indices).check(ROUNDED_ONCE, ROUNDED_ONCE);
        }
    }
}

#[test]
fn float_and_quantized_layers_mix() {
    let case = Case::new("a = input f32[60] / b = tanh a / c = add a b / d = exp c / output d");
    for kept in 0..4 {
        let mut plan = case.plan(Width::Int16);
        let id = plan.values.ids().nth(kept).unwrap();
        plan.values[id] = Repr::Float;
        let limit = if kept == 3 { 2e-4 } else { 6.0 };
        case.assert_within(limit, &plan, "TOSA-1.0+INT+FP+int16");
    }
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// However absurd the result's scale is, it saturates or rounds to zero; the run is never unpredictable.
    #[test]
    fn any_result_scale_gives_the_nearest_code(
        text in prop::sample::select(vec![
            ARITHMETIC[0],
            ARITHMETIC[3],
            "x = input f32[9,30] / y = reduce x sum [1] / output y",
            "a = input f32[4,50] / b = input f32[50,3] / y = mat_mul a b / output y",
            "x = input f32[50] / y = reverse x axis=0 / output y",
        ]),
        width in prop::sample::select(vec![Width::Int8, Width::Int16]),
        exponent in -40..40,
    ) {
        let case = Case::new(text);
        let mut plan = case.plan(width);
        let output = case.graph.outputs[0].value;
        let Repr::Quantized(own) = plan.values[output] else { unreachable!() };
        plan.values[output] = Repr::Quantized(Quantization { scale: own.scale * 2f64.powi(exponent), ..own });
        // Far below the operands' steps, the result shows their rounding; it is then only asked to exist.
        let limit = if exponent < -4 { 65535.0 } else { 2.0 };
        prop_assert!(case.error(&plan, INT16) <= limit);
    }
}
