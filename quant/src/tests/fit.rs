//! The search for the best plan within budgets.

use super::{Case, INT16, assert_within, noise};
use crate::weights::bits_of;
use crate::{Error, Figure, Goal, Quantized};

/// Two layers of one size, of which `loud` matters thirty times as much.
const UNEVEN: &str = "x = input f32[2,64] / a = constant f32[32] 0 / u = constant f32[32,64] ... / loud = convolution x u a
                      w = constant f32[32,64] ... range=[-0.005,0.005] / quiet = convolution x w a / y = add loud quiet / output y";
const NO_BUDGET: Goal = Goal { figure: Figure::Noise, max_cycles: None, max_flash: None, max_sram: None };

fn searched(goal: Goal, min_sqnr: Option<f64>) -> Result<Quantized, Error> {
    Case::new(UNEVEN)
        .on(INT16)
        .with(|options| (options.goal, options.min_sqnr) = (Some(goal), min_sqnr))
        .try_run()
}

fn unseen_sqnr(quantized: &Quantized) -> f64 {
    quantized.sqnr(&noise(&quantized.graph, 32, 2), |_| true)
}

#[test]
fn a_budget_is_used_up_and_spent_where_it_matters() {
    // Four bits for each weight, and the board's own thousand bytes.
    let quantized = searched(Goal { max_flash: Some(3048), ..NO_BUDGET }, None).unwrap();
    let fitted = quantized.decisions.fitted.as_ref().unwrap();
    assert_within(fitted.after.flash, 2950.0..3048.1);
    assert_eq!(fitted.held_back, 8);
    let [loud, quiet] =
        ["loud", "quiet"].map(|name| bits_of(&quantized.plan.weights[&quantized.id(name)].codes));
    assert!(loud > quiet + 3.0, "{loud} {quiet}");
    let uniform = Case::new(UNEVEN).settings("[[rule]]\noperator = 'convolution'\nweight_bits = 4").run();
    assert!(unseen_sqnr(&quantized) > unseen_sqnr(&uniform) + 6.0);
}

#[test]
fn the_cheapest_plan_just_keeps_the_least_sqnr() {
    for figure in [Figure::Cycles, Figure::Flash] {
        let quantized = searched(Goal { figure, ..NO_BUDGET }, Some(25.0)).unwrap();
        let fitted = quantized.decisions.fitted.as_ref().unwrap();
        assert!(
            fitted.after.sqnr_db() >= 25.0 && fitted.after[figure] < 0.6 * fitted.before[figure],
            "{fitted:?}"
        );
        assert_within(unseen_sqnr(&quantized), 24.0..27.0);
    }
}

#[test]
fn a_budget_that_binds_is_named_with_the_nearest_that_does_not() {
    let refusal = |goal, min_sqnr| match searched(goal, min_sqnr) {
        Err(Error::NothingFits { nearest, binding }) => (nearest, binding),
        other => panic!("{other:?}"),
    };
    let (nearest, binding) = refusal(Goal { max_flash: Some(1001), ..NO_BUDGET }, None);
    assert_eq!(binding, [Figure::Flash]);
    assert!(searched(Goal { max_flash: Some(nearest.flash.ceil() as u64), ..NO_BUDGET }, None).is_ok());
    assert_eq!(refusal(Goal { max_sram: Some(99), ..NO_BUDGET }, None).1, [Figure::Sram]);

    let small = Goal { figure: Figure::Cycles, max_flash: Some(2500), ..NO_BUDGET };
    let (nearest, binding) = refusal(small, Some(35.0));
    assert_eq!(binding, [Figure::Noise]);
    assert!(searched(small, Some((nearest.sqnr_db() * 10.0).floor() / 10.0)).is_ok());
}

#[test]
fn a_pruned_layer_keeps_its_zeros_at_every_effort() {
    use crate::Effort::*;
    for effort in [Low, Normal, High] {
        let mut case = Case::new(super::accuracy::REDUNDANT)
            .with(|options| (options.effort, options.weight_bits) = (effort, 5));
        let weight = case.graph[case.graph.outputs[0].value].operands[1];
        case.graph
            .change_constant(weight, |weights| weights.chunks_mut(4).for_each(|four| four[1..3].fill(0.0)));
        let quantized = case.run();
        assert!(quantized.plan.weights[&quantized.id("y")].codes.chunks(4).all(|four| four[1..3] == [0, 0]));
    }
}
