//! What is refused or warned about, in the words that users see.

use expect_test::{Expect, expect};

use super::*;

fn check(text: &str, target: &str, expected: Expect) {
    let graph = Case::new(text).graph;
    let messages = match lower(&graph, &Plan::float(&graph), &target.parse().unwrap(), &Default::default()) {
        Ok(lowered) => lowered.warnings.iter().map(|warning| format!("warning: {warning}\n")).join(""),
        Err(refusals) => refusals.iter().map(|refusal| format!("error: {refusal}\n")).join(""),
    };
    expected.assert_eq(&messages);
}

#[test]
fn every_layer_that_cannot_be_lowered_is_reported() {
    let text = "x = input f32[1,16000,1] / p = pool x max kernel=[16000] layer=encoder.pool / q = opaque p f32[1] layer=head.fft
        r = reshape q [1,1,1,1,1,1,1] layer=head / output r";
    check(
        text,
        FP,
        expect![[r#"
        error: `encoder.pool` has a kernel 16000 wide
          limit: TOSA level 8K allows at most 8192
          help: pool in two steps with smaller kernels, and export again
        error: `head.fft` is opaque
        error: `head` is an output of rank 7
          limit: TOSA level 8K allows a rank of at most 6
          help: merge some of its axes with reshape or flatten, and export again
    "#]],
    );
}

#[test]
fn a_refused_layer_does_not_hide_what_the_npu_lacks() {
    let text = "x = input i32[90000] / i = input i32[90000] / a = opaque x i32[90000] layer=first
        y = gather a i axis=0 layer=second / output y";
    let graph = Case::new(text).graph;
    let refusals =
        lower(&graph, &Plan::float(&graph), &"ethos-u55-128".parse().unwrap(), &Default::default())
            .unwrap_err();
    assert_eq!(refusals.iter().map(|refusal| refusal.origin.label()).collect_vec(), ["first", "second"]);
}

#[test]
fn integers_that_float32_would_round_need_the_int_profile() {
    check(
        "a = input i32[2] / y = add a a layer=counter / output y",
        FP,
        expect![[r#"
        error: `counter` has integers that may exceed 2^24
          limit: the FP profile alone has to keep integers in float32, which is exact up to 2^24
          help: add the INT profile: --target TOSA-1.0+INT+FP
    "#]],
    );
}

#[test]
fn an_int64_product_that_may_wrap_is_named() {
    check(
        "a = input i64[2] / y = mul a a layer=hash / output y",
        INT,
        expect![[r#"
        warning: `hash` multiplies int64 values, and a product beyond ±2^31 would wrap
          limit: TOSA 1.0 has no int64, so tosaic computes it in int32
          help: if your values stay that small, cast them to int32 in the model
    "#]],
    );
    check(
        "a = input i64[2] / m = constant i64[1] 255 / b = and a m / y = mul b b / output y",
        INT,
        expect![[""]],
    );
    check("a = input i16[2] / b = cast a i64 / y = mul b b / output y", INT, expect![[""]]);
}

#[test]
fn a_constant_beyond_int32_is_refused() {
    check(
        "a = input i64[1] / c = constant i64[1] 5000000000 layer=seed / y = add a c / output y",
        INT,
        expect![[r#"
            error: `seed` has an integer constant as large as 5e9
              limit: TOSA 1.0 has no int64, so tosaic computes it in int32
              help: use a constant that fits int32, and export again
        "#]],
    );
}

#[test]
fn a_type_that_the_target_lacks_is_refused_by_layer() {
    let case = Case::new("x = input f32[4] / y = tanh x layer=gate / output y");
    let refusals =
        lower(&case.graph, &case.plan(Width::Int16), &INT.parse().unwrap(), &Default::default()).unwrap_err();
    expect![[r#"
        `gate` needs a TABLE that TOSA-1.0+INT does not allow
          limit: int16 to int32 needs +int16, which TOSA-1.0+INT lacks
          help: choose a target that allows it, or split the layer into smaller ones and export again"#]]
    .assert_eq(&refusals.iter().join("\n"));
}
