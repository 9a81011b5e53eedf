//! Tensors, targets, graph editing and the text forms.

use expect_test::expect;
use tosaic_tosa::DType::{Bool, Fp16, Fp32, Int4, Int8, Int16, Int32, Int48};
use tosaic_tosa::{Feature, Graph, Op, OpKind, Target, Tensor};

use crate::case::{case, conv2d, filled, input, list, zero};

#[test]
fn narrow_and_wide_integers_are_packed() {
    let packed = [
        (Tensor::from_ints(Int4, &[3], [1, -2, -7]), vec![0xe1, 0x09]),
        (Tensor::from_ints(Int48, &[1], [-2]), vec![0xfe, 0xff, 0xff, 0xff, 0xff, 0xff]),
        (Tensor::new(&[2], vec![true, false]), vec![1, 0]),
        (Tensor::filled(Fp16, &[], 1.0), vec![0x00, 0x3c]),
    ];
    for (tensor, bytes) in packed {
        assert_eq!(tensor.to_bytes(), bytes);
        assert_eq!(Tensor::from_bytes(tensor.dtype(), tensor.shape(), &bytes[1..]), None);
        assert_eq!(Tensor::from_bytes(tensor.dtype(), tensor.shape(), &bytes), Some(tensor));
    }
}

#[test]
fn floats_are_rounded_once() {
    let (tie, least) = (1.0 + 2f64.powi(-11), 2f64.powi(-24));
    let halves = Tensor::from_floats(Fp16, &[4], [tie, tie + 1e-12, least * 0.500_000_001, 65520.0]);
    assert_eq!(halves.to_floats(), [1.0, 1.0 + 2f64.powi(-10), least, f64::INFINITY]);
    assert_eq!(Tensor::from_floats(Int4, &[3], [2.5, 3.5, -100.0]).to_ints(), [2, 4, -7]);
}

#[test]
fn targets_are_read_in_any_case_and_order() {
    let target: Target = "tosa-1.0+INT16+fp+Int".parse().unwrap();
    assert_eq!(target, Target::INT.with(Feature::Fp).with(Feature::Int16));
    assert_eq!(target.to_string(), "TOSA-1.0+INT+FP+int16");

    let texts = ["TOSA-0.80+BI", "TOSA-1.0", "TOSA-1.0+INT+int17", "TOSA-1.0+FP+int4"];
    let refusals = texts.map(|text| format!("{}\n", text.parse::<Target>().unwrap_err()));
    expect![[r#"
        `TOSA-0.80` is not TOSA-1.0; a target looks like TOSA-1.0+INT+int16
        a target needs a profile: add +INT, +FP or both
        TOSA-1.0 has no profile or extension `int17`; it has INT, FP, int16, int4, doubleround, inexactround, bf16, fp8e4m3, fp8e5m2, fft, variable, controlflow, dynamic
        the int4 extension needs the INT profile: add +INT
    "#]].assert_eq(&refusals.concat());
}

#[test]
fn a_target_tells_what_it_allows() {
    assert!(Target::FP.allows(OpKind::Add, Int32, Int32));
    assert!(!Target::FP.allows(OpKind::Greater, Int32, Bool));
    assert!(!Target::INT.allows(OpKind::Table, Int16, Int32));
    assert!(Target::FULL.allows(OpKind::Table, Int16, Int32));
}

#[test]
fn pruning_keeps_inputs_and_names() {
    let mut graph = Graph::new();
    let x = graph.add_input("x", Fp32, &[2]);
    graph.add_input("unused", Fp32, &[]);
    graph.add("y", Op::Exp, &[x], Fp32, &[2]);
    let half = graph.add_constant("half", Tensor::filled(Fp32, &[1], 0.5));
    let y = graph.add("y", Op::Pow, &[x, half], Fp32, &[2]);
    graph.add_output(y);
    expect![[r#"
        input x: fp32[2]
        input unused: fp32[]
        y#4: fp32[2] = POW(x, [0.5])
        output y#4
    "#]]
    .assert_eq(&graph.pruned().to_string());
}

#[test]
fn a_graph_prints_in_full_and_in_short() {
    let operands = [
        input(Int8, &[1, 5, 5, 2]),
        filled(Int8, &[4, 3, 3, 2], 1),
        zero(Int32),
        list(Int8, &[-128]),
        zero(Int8),
    ];
    let graph = case(conv2d([0; 4], [2, 2], [1, 1], Int32), operands, Int32).graph();
    expect![[r#"
        input x: int8[1, 5, 5, 2]
        c: int8[4, 3, 3, 2] = CONST
        y: int32[1, 2, 2, 4] = CONV2D(x, c, [0], [-128], [0]) { pad: [0, 0, 0, 0], stride: [2, 2], dilation: [1, 1], acc_type: Int32, local_bound: false }
        output y

        input x: int8[1, 5, 5, 2]
        output y: int32[1, 2, 2, 4]
        operators: 1
              1 CONV2D
        weight bytes: 78
        multiply-accumulates: 288
    "#]].assert_eq(&format!("{graph}\n{}", graph.summary()));
}
