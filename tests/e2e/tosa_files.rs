//! `check`, `run` and `inspect` on a `.tosa` that another tool could have written.

use std::process::Stdio;

use expect_test::expect;
use graph::{DType, Tensor};

use crate::support::{Project, arm};

/// `sum = a + b`, on int32 tensors of shape [1, 3].
fn adder() -> Project {
    let mut graph = tosa::Graph::new();
    let [a, b] = ["a", "b"].map(|name| graph.add_input(name, tosa::DType::Int32, &[1, 3]));
    let sum = graph.add("sum", tosa::Op::Add, &[a, b], tosa::DType::Int32, &[1, 3]);
    graph.add_output(sum);
    let project = Project::empty();
    project.write("add.tosa", graph.to_bytes().unwrap());
    project
}

fn int32(shape: &[usize], values: &[i64]) -> Tensor {
    Tensor::ints(shape, values.to_vec()).cast(DType::I32)
}

#[test]
fn run_agrees_with_the_reference_model() {
    let (project, a, b) = (adder(), int32(&[1, 3], &[1, -2, 3]), int32(&[1, 3], &[10, 20, -30]));
    project.save_arrays("in.npz", &[("a", &a), ("b", &b)]);
    project.run("run add.tosa in.npz -o out.npz");
    assert_eq!(project.arrays("out.npz"), arm::reference_model(&project.path("add.tosa"), &[a, b]));
}

#[test]
fn run_takes_a_data_set() {
    let (project, rows) = (adder(), int32(&[2, 3], &[1, 2, 3, 4, 5, 6]));
    project.save_arrays("in.npz", &[("a", &rows), ("b", &rows)]);
    project.run("run add.tosa in.npz -o out.npy");
    assert_eq!(project.arrays("out.npy"), [int32(&[2, 3], &[2, 4, 6, 8, 10, 12])]);
}

#[test]
fn run_names_the_port_and_both_shapes() {
    let project = adder();
    project.save_arrays("in.npz", &[("a", &int32(&[1, 3], &[0; 3])), ("b", &int32(&[1, 4], &[0; 4]))]);
    expect![[r#"
        error: input `b` (int32 [1, 3]) cannot take `b` (int32 [1, 4]) of in.npz
          help: give the input's shape, or one more axis in front, or a batch axis of any length
    "#]]
    .assert_eq(&project.fail(1, "run add.tosa in.npz -o out.npz"));
}

#[test]
fn an_overflow_is_an_error_and_not_a_wrapped_value() {
    let (project, rows) = (adder(), int32(&[2, 3], &[0, 0, 0, 0, 1 << 30, 0]));
    project.save_arrays("in.npz", &[("a", &rows), ("b", &rows)]);
    expect![[r#"
        error: sample 1: ADD `sum` has no defined result: for 1073741824 and 1073741824, the result overflows int32
    "#]].assert_eq(&project.fail(1, "run add.tosa in.npz -o out.npz"));
}

#[test]
fn check_prints_the_least_target_and_refuses_a_cut_file() {
    let project = adder();
    assert_eq!(project.run("check add.tosa"), "add.tosa is valid; it needs TOSA-1.0+INT\n");
    let whole = project.read("add.tosa");
    project.write("cut.tosa", &whole[..whole.len() / 2]);
    assert!(project.fail(1, "check cut.tosa").contains("damaged or cut short"));
}

#[test]
fn inspect_gives_a_summary_as_text_or_json() {
    let project = adder();
    expect![[r#"
        input a: int32[1, 3]
        input b: int32[1, 3]
        output sum: int32[1, 3]
        operators: 1
              1 ADD
        weight bytes: 0
        multiply-accumulates: 0
    "#]]
    .assert_eq(&project.run("inspect add.tosa"));
    expect![[r#"
        {
          "inputs": [
            {"name":"a","shape":[1,3],"dtype":"int32"},
            {"name":"b","shape":[1,3],"dtype":"int32"}
          ],
          "outputs": [
            {"name":"sum","shape":[1,3],"dtype":"int32"}
          ],
          "state": [],
          "cpu_layers": [],
          "operators": {"ADD":1},
          "weight_bytes": 0,
          "macs": 0
        }
    "#]]
    .assert_eq(&project.run("inspect add.tosa --json"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (project, (reader, writer)) = (adder(), std::io::pipe().unwrap());
    drop(reader);
    let output =
        project.command("inspect add.tosa --graph").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]));
}

#[test]
fn wrong_usage_has_its_own_status() {
    assert!(adder().fail(2, "check add.tosa --target ethos-u99").contains("ethos-u55-128"));
}
