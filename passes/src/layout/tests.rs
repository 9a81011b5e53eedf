//! How many permutes are left, and that the results stay.

use expect_test::expect;
use graph::{Graph, Interpreter, Op};
use proptest::prelude::*;

use super::IoLayout;
use crate::testing::{
    assert_alike, check, config, graphs, is_close, lay_out, noise, operators, rewritten, simplify,
};

fn laid_out(graph: &Graph) -> Graph {
    lay_out(&simplify(graph), IoLayout::Torch)
}

/// `to = conv2d(from)` with four channels, as the importer writes it.
fn conv(from: &str, to: &str) -> String {
    format!(
        "last = permute {from} [0,2,3,1]\nw = constant f32[4,3,3,4] ...\nb = constant f32[4] ...
        conv = convolution last w b pad=[[1,1],[1,1]]\n{to} = permute conv [0,3,1,2]"
    )
}

fn classifier() -> String {
    let (first, second) = (conv("x", "a"), conv("gated", "c"));
    format!(
        "x = input f32[1,4,6,5]\n{first}
        mean = reduce a mean [2,3]
        gate = sigmoid mean
        gated = mul a gate\n{second}
        sum = add x c
        both = concat sum a axis=1
        flat = reshape both [1,240]
        active = tanh flat
        w = constant f32[240,3] ...
        y = mat_mul active w
        output y"
    )
}

#[test]
fn a_classifier_has_one_permute() {
    check(
        laid_out,
        &classifier(),
        &expect![[r#"
        x = input f32[1,4,6,5]
        v1 = constant f32[4,3,3,4] ...
        v2 = constant f32[4] [0.33294427,0.65213907,-0.7195902,-0.06723845]
        v3 = permute x [0,2,3,1]
        v4 = convolution v3 v1 v2 pad=[[1,1],[1,1]]
        v5 = reduce v4 mean [1,2]
        v6 = sigmoid v5
        v7 = mul v4 v6
        v8 = constant f32[4,3,3,4] ...
        v9 = constant f32[4] [-0.42265046,0.9880446,0.646132,0.17026496]
        v10 = convolution v7 v8 v9 pad=[[1,1],[1,1]]
        v11 = add v3 v10
        v12 = concat v11 v4 axis=3
        v13 = tanh v12
        v14 = constant f32[3] 0
        v15 = constant f32[3,240] ...
        v16 = reshape v13 [1,240]
        v17 = convolution v16 v15 v14
        output v17
    "#]],
    );
}

#[test]
fn channels_last_ports_need_no_permute() {
    for text in [classifier(), format!("x = input f32[1,4,6,5]\n{}\ny = add a x\noutput y x", conv("x", "a"))]
    {
        let before: Graph = text.parse().unwrap();
        let after = lay_out(&simplify(&before), IoLayout::Nhwc);
        assert!(!operators(&after).contains("permute"), "{after}");

        let ported =
            |x: &graph::Tensor| Op::Permute(IoLayout::Nhwc.order(x.shape().len())).evaluate(&[x]).unwrap();
        let x = noise(&before[before.inputs[0].value].ty, 0);
        let got = Interpreter::new(&after).run(&[ported(&x)]).unwrap();
        let expected = Interpreter::new(&before).run(&[x]).unwrap();
        assert!(expected.iter().zip(&got).all(|(expected, got)| is_close(&ported(expected), got)));
    }
}

#[test]
fn an_empty_port_changes_its_layout_too() {
    let after = lay_out(&"x = input f32[1,3,0,4]\noutput x".parse().unwrap(), IoLayout::Nhwc);
    assert_eq!(after[after.outputs[0].value].ty.shape, [1, 0, 4, 3]);
}

#[test]
fn state_keeps_its_layout() {
    let text = "cell = input f32[1,2,3,4]\nnext = exp cell\noutput next\nstate cell next f32[1,2,3,4] 0";
    expect![[r#"
        cell = input f32[1,2,3,4]
        v1 = exp cell
        v2 = permute v1 [0,2,3,1]
        output v2
        state cell v1 f32[1,2,3,4] 0
    "#]]
    .assert_eq(&lay_out(&text.parse().unwrap(), IoLayout::Nhwc).to_string());
}

#[test]
fn a_pixel_shuffle_between_convolutions_is_one_permute() {
    let text = "
        x = input f32[1,3,5,16]
        first = permute x [0,3,1,2]
        split = reshape first [1,4,2,2,3,5]
        mixed = permute split [0,1,4,2,5,3]
        large = reshape mixed [1,4,6,10]
        active = tanh large
        y = permute active [0,2,3,1]
        output y";
    check(
        laid_out,
        text,
        &expect![[r#"
        x = input f32[1,3,5,16]
        v1 = tanh x
        v2 = reshape v1 [3,5,4,2,2]
        v3 = permute v2 [0,3,1,4,2]
        v4 = reshape v3 [1,6,10,4]
        output v4
    "#]],
    );
}

#[test]
fn a_linear_layer_takes_its_rows_as_they_lie() {
    let text = "
        x = input f32[2,3,4]
        swapped = permute x [1,0,2]
        w = constant f32[4,5] ...
        row = reshape w [1,4,5]
        product = mat_mul swapped row
        normal = normalize product [2] epsilon=0.1
        y = permute normal [1,0,2]
        output y";
    assert_eq!(operators(&rewritten(laid_out, text)), "convolution normalize");
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn random_graphs_compute_the_same(graph in graphs()) {
        assert_alike(&graph, &laid_out(&graph));
    }
}
