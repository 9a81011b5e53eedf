//! Where functions begin and end.

use expect_test::expect;

use super::fuse_tables;
use crate::testing::{check, operators, rewritten};

#[test]
fn a_function_of_one_tensor_is_one_operator() {
    let text = "
        x = input f32[16]
        one = constant f32[1] 1
        above = gt x one
        curve = tanh x
        square = mul x x
        piece = select above curve square
        step = cast above f32
        y = add piece step
        output y";
    check(
        fuse_tables,
        text,
        &expect![[r#"
        x = input f32[16]
        v1 = chain x (x; 1; gt s0 s1; tanh s0; mul s0 s0; select s2 s3 s4; add s5 s2)
        output v1
    "#]],
    );
}

#[test]
fn inner_roundings_are_steps_and_outer_ones_stay() {
    let text = "
        x = input f32[16]
        q = fake_quant x scale=0.05
        c = constant f32[1] 1.702
        qc = fake_quant c scale=0.25
        m = mul q qc
        qm = fake_quant m scale=0.1
        s = sigmoid qm
        p = mul q s
        y = fake_quant p scale=0.03
        output y";
    check(
        fuse_tables,
        text,
        &expect![[r#"
        x = input f32[16]
        v1 = fake_quant x scale=0.05
        v2 = chain v1 (x; 1.75; mul s0 s1; fake_quant s2 scale=0.1; sigmoid s3; mul s0 s4)
        v3 = fake_quant v2 scale=0.03
        output v3
    "#]],
    );
}

#[test]
fn an_activation_before_the_first_rounding_stays_with_its_layer() {
    let text = "
        x = input f32[4,4]
        layer = mat_mul x x
        active = clamp layer min=0 max=inf
        q = fake_quant active scale=0.1
        s = sigmoid q
        y = fake_quant s scale=0.01
        output y";
    assert_eq!(operators(&rewritten(fuse_tables, text)), "mat_mul clamp fake_quant sigmoid fake_quant");
}

#[test]
fn a_function_starts_at_the_nearest_tensor_that_exists_anyway() {
    let text = "
        x = input f32[8]
        other = input f32[8]
        active = clamp x min=0 max=inf
        e = exp active
        y = log1p e
        z = add active other
        output y z";
    check(
        fuse_tables,
        text,
        &expect![[r#"
        x = input f32[8]
        other = input f32[8]
        v2 = clamp x min=0 max=inf
        v3 = chain v2 (x; exp s0; log1p s1)
        v4 = add v2 other
        output v3 v4
    "#]],
    );
}

#[test]
fn bools_and_tensors_of_constants_end_a_function() {
    let text = "
        x = input f32[4]
        gains = constant f32[4] ...
        s = sin x
        a = abs s
        zero = constant f32[1] 0.5
        flag = gt a zero
        scaled = mul a gains
        output flag scaled";
    assert_eq!(operators(&rewritten(fuse_tables, text)), "chain gt mul");
}

#[test]
fn a_function_of_float16_may_outgrow_it() {
    let text = "x = input f16[8]\nwide = cast x f32\nc = constant f32[1] 1e6\ny = mul wide c\noutput y";
    assert_eq!(operators(&rewritten(fuse_tables, text)), "cast chain");
}
