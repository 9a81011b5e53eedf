//! Expansions and masks against the interpreter.

use expect_test::expect;
use graph::{Graph, Tensor};
use proptest::prelude::*;

use crate::tables::fuse_tables;
use crate::testing::{
    assert_alike, assert_alike_on, check, config, expand, graphs, operators, rewritten, simplify,
};

fn expanded(graph: &Graph) -> Graph {
    expand(&simplify(graph))
}

#[test]
fn binary_operators_open_up() {
    let a = Tensor::floats(&[9], vec![2.5, -2.0, -2.0, -1.5, 0.0, 0.0, 0.0, 7.0, 0.3]);
    let b = Tensor::floats(&[9], vec![-1.5, 3.0, 2.0, -3.0, 2.0, 0.0, 0.5, 2.0, 0.0]);
    for op in ["pow", "atan2"] {
        let before: Graph =
            format!("a = input f32[9]\nb = input f32[9]\ny = {op} a b\noutput y").parse().unwrap();
        let after = expanded(&before);
        assert!(operators(&after).split(' ').all(|name| name != op), "{after}");
        assert_alike_on(&before, &after, &[a.clone(), b.clone()]);
    }
}

#[test]
fn products_become_multiplications() {
    let text =
        "x = input f32[3,5]\nall = reduce x product [0,1]\neach = scan x product axis=1\noutput all each";
    assert!(!rewritten(expanded, text).to_string().contains("product"));
}

#[test]
fn only_the_least_distance_takes_a_root() {
    let text = "x = input f32[3,5]\na = abs x\nd = sqrt a\ny = reduce d min [1]\noutput y";
    assert!(operators(&rewritten(expanded, text)).ends_with("reduce sqrt"));
}

/// The softmax that is left of attention, where `body` makes `masked` from the scores `s` and the mask `m`.
fn attention(dtype: &str, body: &str) -> String {
    let numbers =
        [("zero", 0.0), ("one", 1.0), ("huge", f32::MIN), ("large", -1e4), ("hole", f32::NEG_INFINITY)];
    let constants = numbers.map(|(name, number)| format!("{name} = constant f32[1,1] {number:?}\n")).concat();
    let text = format!(
        "s = input f32[3,3]\nm = input {dtype}[3,3]\n{constants}{}
        y = softmax masked axis=1 empty_row=zeros\noutput y",
        body.replace(';', "\n")
    );
    let before: Graph = text.parse().unwrap();
    let after = expanded(&before);
    // Exact beside -1e4, where float32 has few digits left.
    let scores = Tensor::floats(&[3, 3], (0..9).map(|at| at as f32 * 0.25).collect());
    assert_alike_on(&before, &after, &[scores, Tensor::ints(&[3, 3], vec![1, 0, 1, 0, 0, 0, 1, 1, 1])]);
    let softmax = after.to_string().lines().rev().nth(1).unwrap().to_owned();
    assert!(softmax.contains("softmax s "), "{after}");
    softmax.split_once("axis=1").unwrap().1.trim().to_owned()
}

#[test]
fn masks_become_the_operand() {
    let (zeros, uniform) = ("empty_row=zeros", "empty_row=uniform");
    assert_eq!(attention("bool", "masked = select m s hole"), zeros);
    assert_eq!(attention("bool", "masked = select m s huge"), uniform);
    assert_eq!(attention("bool", "bias = select m zero hole; masked = add s bias"), zeros);
    assert_eq!(attention("bool", "bias = select m zero huge; masked = add bias s"), uniform);
    assert_eq!(attention("bool", "bias = select m zero large; masked = add s bias"), zeros);
    for dtype in ["bool", "i64", "f32"] {
        let body = "f = cast m f32; off = sub one f; bias = mul off huge; masked = add s bias";
        assert_eq!(attention(dtype, body), uniform);
    }
    let causal = "causal = constant f32[3,3] [0,-1e30,-1e30,0,0,-1e30,0,0,0]";
    assert_eq!(attention("bool", &format!("{causal}; masked = add s causal")), "");
    assert_eq!(
        attention("bool", &format!("{causal}; bias = select m causal huge; masked = add s bias")),
        uniform
    );
}

#[test]
fn a_bias_beside_a_mask_stays() {
    let text = "
        s = input f32[2,2]
        bias = constant f32[2,2] [0.5,-inf,-2,1]
        masked = add s bias
        y = softmax masked axis=1
        output y";
    check(
        expanded,
        text,
        &expect![[r#"
        s = input f32[2,2]
        v1 = constant bool[2,2] [1,0,1,1]
        v2 = constant f32[2,2] [0.5,0,-2,1]
        v3 = add s v2
        v4 = softmax v3 v1 axis=1
        output v4
    "#]],
    );
}

#[test]
fn a_lone_affine_part_is_a_depthwise_convolution() {
    let text = "
        x = input f32[8,3]
        gain = constant f32[1,3] [1,2,3]
        scaled = mul x gain
        y = sub gain scaled
        output y";
    check(
        expanded,
        text,
        &expect![[r#"
        x = input f32[8,3]
        v1 = constant f32[3] [1,2,3]
        v2 = constant f32[3,1] [-1,-2,-3]
        v3 = convolution x v2 v1 groups=3
        output v3
    "#]],
    );
}

#[test]
fn a_fused_projection_becomes_one_layer_for_each_part() {
    let projection =
        "x = input f32[5,4]\nw = constant f32[4,12] ...\nall = mat_mul x w\nparts = reshape all [5,3,4]";
    let parts = "q = slice parts [:,0:1,:]\nk = slice parts [:,1:2,:]\nv = slice parts [:,2:3,:]";
    let split = rewritten(expanded, &format!("{projection}\n{parts}\noutput q k v"));
    assert_eq!(operators(&split).matches("convolution").count(), 3);
    let steps = "a = slice parts [0:1,:,:]\nb = slice parts [1:5,:,:]";
    let whole = rewritten(expanded, &format!("{projection}\n{steps}\noutput a b"));
    assert_eq!(operators(&whole).matches("convolution").count(), 1);
}

#[test]
fn a_loop_projects_all_its_steps_at_once() {
    let step = |at: usize| {
        format!(
            "row = slice x [:,{at}:{},:]\nflat = reshape row [2,4]\nseen = mat_mul flat w\nsum = add seen h\nh = tanh sum\n",
            at + 1
        )
    };
    let layers = |steps| {
        let body: String = (0..steps).map(step).collect();
        let text =
            format!("x = input f32[2,3,4]\nh = input f32[2,5]\nw = constant f32[4,5] ...\n{body}output h");
        operators(&rewritten(expanded, &text)).matches("convolution").count()
    };
    assert_eq!(layers(3), 1);
    assert_eq!(layers(2), 2, "a step that nothing reads is not worth computing");
}

#[test]
fn a_mask_is_found_behind_any_movement() {
    let body = "bias = select m zero hole; mirrored = reverse bias axis=0; masked = add s mirrored";
    assert_eq!(attention("bool", body), "empty_row=zeros");
}

#[test]
fn padded_bytes_are_still_bytes() {
    let text = "x = input u8[1,4,4,1]\nf = cast x f32\np = pad f [[0,0],[4,0],[0,0],[0,0]]\nk = constant f32[1,1,1,1] 0.5
                scaled = mul p k\nshifted = add scaled k\nw = constant f32[2,3,3,1] ...\nb = constant f32[2] 0
                y = convolution shifted w b pad=[[1,1],[1,1]]\noutput y";
    assert_eq!(operators(&rewritten(expanded, text)), "cast pad pad convolution");
}

#[test]
fn a_low_temperature_is_no_mask() {
    for factor in [-2e4, -1e9] {
        let text = format!(
            "s = input f32[2,4]\nc = constant f32[1,1] {factor}\nsharp = mul s c\ny = softmax sharp axis=1\noutput y"
        );
        assert_eq!(operators(&rewritten(expanded, &text)), "mul softmax");
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn random_graphs_compute_the_same(graph in graphs()) {
        assert_alike(&graph, &fuse_tables(&expanded(&graph)));
    }
}
