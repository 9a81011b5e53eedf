//! Which operators are emitted, where that decides the cycles.

use expect_test::expect;

use super::*;

/// The int8 plan in which each of `sharers` takes the output's quantization.
fn sharing(case: &Case, sharers: &[usize]) -> Plan {
    let mut plan = case.plan(Width::Int8);
    let ids = plan.values.ids().collect_vec();
    sharers.iter().for_each(|&index| plan.values[ids[index]] = plan.values[case.graph.outputs[0].value]);
    plan
}

const LINEAR: &str =
    "x = input f32[2,6,5] / w = constant f32[4,5] ... / b = constant f32[4] ... / c = convolution x w b";

#[test]
fn relu_is_the_saturation_of_its_convolutions_rescale() {
    let case = Case::new(&format!("{LINEAR} / y = clamp c min=0 max=inf / output y"));
    expect!["RESHAPE CONV2D RESCALE RESHAPE"].assert_eq(&case.operators(&sharing(&case, &[3]), INT));
}

#[test]
fn no_reshape_parts_a_table_from_its_convolution() {
    let case = Case::new(&format!("{LINEAR} / y = gelu c / output y"));
    expect!["RESHAPE CONV2D RESCALE TABLE RESHAPE"].assert_eq(&case.operators(&sharing(&case, &[]), INT));
}

#[test]
fn a_clamp_or_a_rescale_takes_the_place_of_a_table() {
    let case = Case::new("x = input f32[200] / y = clamp x min=-1 max=1 / output y");
    let mut plan = case.plan(Width::Int8);
    let tenths = Repr::Quantized(Quantization::new(Width::Int8, 0.1, 3));
    plan.values.ids().for_each(|id| plan.values[id] = tenths);
    assert_eq!(case.operators(&plan, INT), "CLAMP");

    let case = Case::new("x = input f32[200] / y = clamp x min=0 max=inf / output y");
    assert_eq!(case.operators(&case.plan(Width::Int8), INT), "RESCALE");
}

#[test]
fn a_sum_has_one_rescale_for_each_operand_and_one_for_the_result() {
    let case = Case::new("a = input f32[8] / b = input f32[8] / y = add a b / output y");
    assert_eq!(case.operators(&case.plan(Width::Int8), INT), "RESCALE RESCALE ADD RESCALE");
}

#[test]
fn an_ethos_u85_scales_and_shifts_int16_without_a_convolution() {
    let case = Case::new(
        "x = input f32[9,4] / w = constant f32[4,1] [1,-0.5,3,0.01] / b = constant f32[4] [0,2,-1,0.3]
         y = convolution x w b groups=4 / output y",
    );
    let plan = case.plan(Width::Int16);
    assert_eq!(case.operators(&plan, U85), "RESCALE RESCALE MUL RESCALE RESCALE RESCALE ADD RESCALE");
    case.assert_within(2.0, &plan, U85);
}

#[test]
fn safe_softmax_adds_work_for_each_row_alone() {
    let case = Case::new("x = input f32[4,8] / y = softmax x axis=1 empty_row=zeros / output y");
    let operators = case.operators(&Plan::float(&case.graph), FP);
    expect!["REDUCE_MAX MAXIMUM SUB EXP REDUCE_SUM MAXIMUM RECIPROCAL MUL"].assert_eq(&operators);
}

#[test]
fn an_unused_input_is_left_out_and_each_output_is_a_result_of_its_own() {
    let case = Case::new("a = input f32[2] / b = input f32[2] / c = exp b / output b c c");
    let lowered = case.lower(&Plan::float(&case.graph), FP);
    assert_eq!(lowered.inputs, [None, Some(Encoding::Plain)]);
    assert_eq!(case.operators(&Plan::float(&case.graph), FP), "EXP IDENTITY IDENTITY");
}

#[test]
fn the_left_operand_of_any_product_can_be_int16_on_the_int_profile() {
    let case = Case::new(
        "a = input f32[4,4] / b = input f32[4,4] / q = fake_quant a scale=0.02 / k = fake_quant b scale=0.01
        s = mul q q / p = mat_mul s k / y = fake_quant p scale=0.1 / output y",
    );
    let target: Target = INT.parse().unwrap();
    let plan = quant::Quantizer::new(&target).quantize(case.graph.clone(), quant::Data::Absent).unwrap().plan;
    let (square, _) = case.graph.nodes().find(|(_, node)| node.origin.node == "s").unwrap();
    assert!(matches!(plan.values[square], Repr::Quantized(Quantization { width: Width::Int16, .. })));
    case.assert_within(1.0, &plan, INT);
}

#[test]
fn a_rebuilt_tensor_leads_back_to_its_layer() {
    let case = Case::new("a = input i32[4] / b = input i32[4] / s = add a b / bits = xor s b / output bits");
    let lowered = case.lower(&Plan::float(&case.graph), U55);
    let rebuilt = lowered.graph.tensors().filter(|(_, tensor)| tensor.name.contains("#fit")).collect_vec();
    assert!(!rebuilt.is_empty());
    for (_, tensor) in rebuilt {
        assert!(
            tensor.name.starts_with("bits#") && lowered.origins[&tensor.name].node == "bits",
            "{}",
            tensor.name
        );
    }
}
