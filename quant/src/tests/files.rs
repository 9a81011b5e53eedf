//! Settings and saved plans.

use expect_test::expect;

use super::{Case, INT, INT16, assert_within, messages};
use crate::{Quantization, Quantizer, SavedPlan, Settings, Width};

const NET: &str = "x = input f32[16,4] / u = constant f32[4,4] ... / a = constant f32[4] ...
                   h = convolution x u a layer=body.0.conv / r = clamp h min=0 max=inf layer=body.0.relu
                   w = constant f32[4,4] ... / b = constant f32[4] ... / c = convolution r w b layer=head
                   y = softmax c axis=1 / output y";

#[test]
fn rules_apply_by_path_wildcard_and_operator_and_the_last_wins() {
    let settings = "\u{feff}format = 1\r
        [[rule]]\nlayer = 'body.*.conv'\nactivations = 'int16'
        [[rule]]\noperator = 'convolution'\nweight_bits = 4
        [[rule]]\nlayer = 'body'\nweight_bits = 6
        [[rule]]\nlayer = 'head'\nrange = [-1, 50]";
    let quantized = Case::new(NET).on(INT16).settings(settings).run();
    assert_eq!(
        ["h", "r", "c"].map(|name| quantized.stored(name).width),
        [Width::Int16, Width::Int16, Width::Int8]
    );
    let largest =
        |name| quantized.plan.weights[&quantized.id(name)].codes.iter().map(|code| code.abs()).max();
    assert_eq!([largest("h"), largest("c")], [Some(31), Some(7)]);
    assert_within(quantized.range("c").high, 49.9..50.1);
}

#[test]
fn a_rule_that_cannot_apply_is_refused() {
    let message = |rule: &str| Case::new(NET).settings(&format!("[[rule]]\n{rule}")).messages();
    expect![[r#"
        rule 1 of the settings has `layer = "body.0.cnov"`, which matches no layer
          remedy: Spell("body.0.conv")"#]]
    .assert_eq(&message("layer = 'body.0.cnov'\nweight_bits = 4"));
    assert!(message("layer = 'head'\nactivations = 'float'").contains("which the target lacks"));
}

#[test]
fn a_malformed_rule_is_named() {
    for (rule, words) in [
        ("weight_bits = 4", "rule 1 needs a `layer`"),
        ("layer = 'a'", "sets none"),
        ("layer = 'a'\nweight_bits = 9", "from 4 to 8"),
        ("layer = 'a'\nrange = [1, nan]", "two finite numbers"),
        ("layer = 'a'\nbits = 4", "line 3"),
    ] {
        let error = format!("[[rule]]\n{rule}").parse::<Settings>().unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_saved_plan_gives_the_same_plan_without_data() {
    let case = Case::new(NET).with(|options| options.weight_bits = 6);
    let first = case.run();
    let again = Quantizer::new(&INT).replay(case.graph, &first.save().to_string().parse().unwrap()).unwrap();
    assert!(!first.transforms.gains.is_empty());
    assert_eq!(
        (again.plan, again.transforms.gains, again.warnings),
        (first.plan, first.transforms.gains, Vec::new())
    );
}

/// As the first release wrote it, less the gains and the weights, which may be left out.
const PLAN: &str = "format = 1
    [[value]]\nname = 'x'\ntype = 'int8'\nscale = 0.5\nzero_point = 1
    [[value]]\nname = 'h'\nlayer = 'body.0.conv'\ntype = 'int8'\nscale = 0.25\nzero_point = -128
    [[value]]\nname = 'c'\ntype = 'int16'\nscale = 0.001
    [[value]]\nname = 'y'\ntype = 'int8'\nscale = 0.004\nzero_point = -128";

#[test]
fn an_edited_plan_is_obeyed_or_refused() {
    let replayed = |text: &str| Quantizer::new(&INT).replay(Case::new(NET).graph, &text.parse().unwrap());
    assert_eq!(replayed(PLAN).unwrap().stored("r"), Quantization::new(Width::Int8, 0.25, -128));
    for (old, new, words) in [
        ("'h'", "'hh'", "Spell(\"h\")"),
        ("'c'", "'r'", "target lacks"),
        ("'y'", "'r'", "given twice"),
        ("0.25", "-1", "positive scale"),
        ("zero_point = 1", "zero_point = 200", "from -128 to 127"),
    ] {
        let error = messages(replayed(&PLAN.replace(old, new)));
        assert!(error.contains(words), "{error}");
    }
    assert!("format = 3\nnews = 1".parse::<SavedPlan>().unwrap_err().contains("format 3"));
}

#[test]
fn a_plan_never_brings_back_old_weights() {
    let saved = Case::new(NET).run().save();
    let retrained = Case::new(&NET.replace("w = constant f32[4,4] ...", "w = constant f32[4,4] 1"));
    let quantized = Quantizer::new(&INT).replay(retrained.graph, &saved).unwrap();
    assert!(quantized.plan.weights[&quantized.id("c")].codes.iter().all(|&code| code > 0));
    assert!(quantized.warnings[0].diagnostic.problem.contains("has other weights"));
}

#[test]
fn a_plan_outlives_a_change_to_the_passes() {
    let keyed = |text: &str| Case::new(text).graph.with_keys();
    let graph = keyed("x = input f32[8] / n = neg x / m = neg n / s = sin m / y = add s x / output y");
    let first = Case { graph: graph.clone(), ..Case::new("x = input f32[8] / output x") }.run();
    // A later release learns that two negations cancel.
    let later = graph.rewrite(|_, id, operands| (id == first.id("m")).then(|| operands[0].operands()[0]));
    let again = Quantizer::new(&INT).replay(later, &first.save()).unwrap();
    assert_eq!(
        ["x", "s", "y"].map(|name| again.stored(name)),
        ["x", "s", "y"].map(|name| first.stored(name))
    );
    assert_eq!(again.warnings, []);
}
