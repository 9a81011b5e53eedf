//! Fixed-point recipes at the scales and sizes where they come nearest to losing their digits or overflowing.

use super::*;

impl Case {
    /// The plan of `width`, but with an int16 first input.
    fn plan_reading_int16(&self, width: Width) -> Plan {
        let (mut plan, input) = (self.plan(width), self.graph.inputs[0].value);
        plan.values[input] = self.plan(Width::Int16).values[input];
        plan
    }

    /// Multiplies the first input's rows, one for each gain.
    fn with_gains(self, gains: &[f32]) -> Self {
        let values = self.inputs[0].as_floats().unwrap();
        let rows = values.chunks(values.len() / gains.len()).zip(gains);
        let values = rows.flat_map(|(row, gain)| row.iter().map(move |x| x * gain)).collect_vec();
        self.with(0, &values)
    }
}

#[test]
fn a_threshold_near_zero_is_not_zero() {
    for how in ["lt a tiny", "ge a tiny", "gt tiny a"] {
        let case =
            Case::new(&format!("a = input f32[3] / tiny = constant f32[1] 1e-8 / y = {how} / output y"));
        case.with(0, &[0.0, 1.0, -1.0]).check(0.0, 0.0);
    }
}

#[test]
fn whole_constants_divide_exactly() {
    let case = Case::new("a = input f32[3] / b = constant f32[3] [2,3,7] / y = floor_div a b / output y");
    let case = case.with(0, &[4.0, 9.0, 21.0]);
    let mut plan = case.plan(Width::Int8);
    plan.values
        .ids()
        .for_each(|id| plan.values[id] = Repr::Quantized(Quantization::new(Width::Int8, 1.0, 0)));
    for target in [INT, U55, U85] {
        case.assert_within(0.0, &plan, target);
    }
}

#[test]
fn a_norm_of_int16_keeps_loud_and_quiet_rows() {
    for (centered, target) in [false, true].into_iter().cartesian_product([INT, U55, U85]) {
        let text = format!("x = input f32[3,64] / y = normalize x [1] centered={centered} / output y");
        let case = Case::new(&text).with_gains(&[100.0, 10.0, 1.0]);
        case.assert_within(1.2, &case.plan_reading_int16(Width::Int8), target);
    }
}

#[test]
fn a_norm_keeps_a_row_of_a_few_steps_beside_a_huge_one() {
    for centered in [false, true] {
        let text = format!("x = input f32[5,576] / y = normalize x [1] centered={centered} / output y");
        let case = Case::new(&text).with_gains(&[9000.0, 700.0, 60.0, 8.0, 1.0]);
        // The quietest row has a few steps, and is right to half a percent.
        for (width, steps) in [(Width::Int8, 1.2), (Width::Int16, 160.0)] {
            let plan = case.plan_reading_int16(width);
            [INT16, U55, U85].into_iter().for_each(|target| case.assert_within(steps, &plan, target));
            case.assert_ships(&plan);
        }
    }
}

#[test]
fn a_norm_of_int16_takes_any_row_and_any_epsilon() {
    let rows: [fn(usize) -> f32; 5] = [
        |_| 0.0,
        |_| -1.0,
        |at| if at % 2 == 0 { 1.0 } else { -1.0 },
        |at| if at == 0 { 1.0 } else { -1.0 },
        |at| 0.9 + (at % 7) as f32 / 1000.0,
    ];
    let options = itertools::iproduct!([3, 100, 4096], [false, true], [1e-12, 1e-5, 0.5, 1e4]);
    for (length, centered, epsilon) in options {
        let norm = format!("normalize x [1] centered={centered} epsilon={epsilon}");
        let values = rows.iter().flat_map(|&row| (0..length).map(row)).collect_vec();
        let case = Case::new(&format!("x = input f32[5,{length}] / y = {norm} / output y")).with(0, &values);
        case.assert_within(1.0, &case.plan_reading_int16(Width::Int8), INT);
    }
}

#[test]
fn a_padded_average_over_three_axes_rounds_once() {
    let pool = "pool x average kernel=[3,3,3] stride=[3,2,3] pad=[[0,1],[1,1],[0,1]]";
    let case = Case::new(&format!("x = input f32[2,8,7,8,4] / y = {pool} / output y"));
    case.assert_within(0.55, &case.plan(Width::Int8), INT);
    case.assert_ships(&case.plan(Width::Int8));
}

#[test]
fn a_norm_over_many_elements_keeps_a_quiet_row() {
    for (shape, axes) in [("2,256,256", "1,2"), ("2,65537", "1")] {
        let case = Case::new(&format!("x = input f32[{shape}] / y = normalize x [{axes}] / output y"));
        let case = case.with_gains(&[50.0, 1.0]);
        case.assert_within(1.2, &case.plan(Width::Int8), INT);
        case.assert_within(1.2, &case.plan_reading_int16(Width::Int8), U55);
    }
}

#[test]
fn a_mean_that_is_small_beside_its_terms_takes_no_shortcut() {
    let case = Case::new("x = input f32[1,8,8,16] / y = reduce x mean [1,2] / output y");
    let mut plan = case.plan(Width::Int8);
    plan.values[case.graph.inputs[0].value] = Repr::Quantized(Quantization::new(Width::Int8, 0.5, 0));
    case.assert_within(0.6, &plan, U85);
}

#[test]
fn an_int16_matrix_keeps_its_small_elements_without_the_int16_extension() {
    let case = Case::new("a = input f32[2,300] / b = input f32[300,3] / y = mat_mul a b / output y");
    let mut plan = case.plan(Width::Int8);
    plan.values[case.graph.inputs[0].value] =
        Repr::Quantized(Quantization::covering(Width::Int16, 0.0, 400.0));
    case.assert_within(0.8, &plan, INT);
}

#[test]
fn softmax_of_coarse_scores_picks_the_largest() {
    for (gain, target) in [1e5, 1e6].into_iter().cartesian_product([INT, U55, U85]) {
        let case = Case::new("x = input f32[2,300] / y = softmax x axis=1 / output y").with_gains(&[gain]);
        case.assert_within(1.2, &case.plan_reading_int16(Width::Int8), target);
    }
}

#[test]
fn a_short_softmax_takes_no_table_and_is_little_more_than_rounded() {
    for (shape, gain, target) in
        itertools::iproduct!(["1,2", "1,12", "1,32", "4,5"], [0.5, 3.0, 20.0, 100.0], [U55, U85])
    {
        let case = Case::new(&format!("x = input f32[{shape}] / y = softmax x axis=1 / output y"))
            .with_gains(&[gain]);
        let mut plan = case.plan(Width::Int8);
        plan.values[case.graph.outputs[0].value] =
            quant::Repr::Quantized(quant::Quantization::new(Width::Int8, 1.0 / 255.0, -128));
        assert!(!case.operators(&plan, target).contains("TABLE"));
        case.assert_within(0.65, &plan, target);
    }
}

#[test]
fn a_fully_masked_row_has_the_logarithm_of_equal_shares() {
    let text = "x = input f32[2,3] / m = input bool[2,3] / y = softmax x m axis=1 log=true empty_row=uniform / output y";
    Case::new(text).with(1, &[1.0, 1.0, 1.0, 0.0, 0.0, 0.0]).check(1.2, 8.0);
}

#[test]
fn a_large_average_does_not_overflow() {
    let pool = |pad| {
        let text =
            format!("x = input f32[1,260,260,1] / y = pool x average kernel=[260,260] {pad} / output y");
        Case::new(&text).with(0, &[1.0; 260 * 260])
    };
    let whole = pool("");
    whole.assert_within(2.0, &whole.plan(Width::Int16), INT16);
    let padded = pool("pad=[[1,0],[0,0]]");
    let refusals =
        lower(&padded.graph, &padded.plan(Width::Int16), &INT16.parse().unwrap(), &Default::default())
            .unwrap_err();
    assert_eq!(refusals[0].problem, "adds up terms that can reach 2.22e9 steps");
}

#[test]
fn an_int16_matmul_saturates_on_an_npu_that_lacks_it() {
    let case = Case::new("a = input f32[1,2] / b = input f32[2,1] / y = mat_mul a b / output y");
    let case = case.with(0, &[1.0; 2]).with(1, &[1.0; 2]);
    let (mut plan, output) = (case.plan(Width::Int16), case.graph.outputs[0].value);
    for exponent in 26..34 {
        plan.values[output] = Repr::Quantized(Quantization::new(Width::Int16, 0.5f64.powi(exponent), 0));
        case.assert_within(0.0, &plan, U55);
    }
}

#[test]
fn what_a_decision_depends_on_is_the_same_on_every_target() {
    let layers = ["add x c", "mul x c", "reduce x mean [1,2]", "softmax x axis=3", "normalize x [3]"];
    for (layer, decision) in layers.into_iter().cartesian_product(["gt y x", "arg_max y axis=3"]) {
        let operands = "x = input f32[2,6,6,20] / c = constant f32[1,6,6,20] ...";
        let case = Case::new(&format!("{operands} / y = {layer} / z = {decision} / output y z"));
        for plan in [case.plan(Width::Int8), case.plan_reading_int16(Width::Int8)] {
            let codes = |target| case.run(&case.lower(&plan, target))[0].to_ints();
            for target in [INT, U55, U85] {
                assert!(codes(target) == codes(INT16), "{layer} differs on {target}");
            }
        }
    }
}
