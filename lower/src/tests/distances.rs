//! Distances by way of a matrix product, where its terms cancel.

use super::*;

/// From each of `x` to each of `y`: the distances if their squares are wide, and otherwise those squares.
fn nearest(y: &str, is_wide: bool, width: Width) -> (Case, Plan) {
    let result = if is_wide { "d = sqrt s / output d" } else { "output s" };
    let case = Case::new(&format!(
        "x = input f32[24,1,16] / y = {y} / g = sub x y / q = power g exponent=2 / s = reduce q sum [2] / {result}"
    ));
    // The first vector of `x` is one of `y`.
    let other =
        case.graph.nodes().find_map(|(id, _)| case.graph.constant(id)).unwrap_or(case.inputs.last().unwrap());
    let x = other.values().take(16).chain(case.inputs[0].values().skip(16)).map(|x| x as f32).collect_vec();
    let case = case.with(0, &x);
    let mut plan = case.plan(width);
    for (id, _) in case.graph.nodes().skip(3).take(if is_wide { 2 } else { 0 }) {
        plan.values[id] = Repr::Wide;
    }
    (case, plan)
}

#[test]
fn distances_to_constants_are_a_convolution() {
    for (is_wide, width, steps) in
        [(true, Width::Int8, 1.5), (false, Width::Int8, 1.5), (true, Width::Int16, 6.0)]
    {
        let (case, plan) = nearest("constant f32[1,40,16] ...", is_wide, width);
        for target in [U55, U85] {
            assert!(case.operators(&plan, target).contains("CONV2D"));
            case.assert_within(steps, &plan, target);
        }
        case.assert_ships(&plan);
    }
}

#[test]
fn distances_between_activations_are_a_matrix_product() {
    for (width, steps, target) in [(Width::Int8, 1.0, U55), (Width::Int16, 6.0, U85)] {
        let (case, plan) = nearest("input f32[1,40,16]", true, width);
        assert!(case.operators(&plan, target).contains("MATMUL"));
        case.assert_within(steps, &plan, target);
        case.assert_ships(&plan);
    }
}
