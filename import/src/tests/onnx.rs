//! What ONNX files have beyond their operators.

use std::fs;

use expect_test::expect;
use itertools::Itertools;

use super::{FLOAT, assert_within, error, fixture, imported, refusals};
use crate::{ImportOptions, import};

fn options(shape: &[usize], fixed: &[(&str, f64)]) -> ImportOptions {
    ImportOptions {
        shapes: Vec::from_iter((!shape.is_empty()).then(|| ("x".to_owned(), shape.to_vec()))),
        fixed: fixed.iter().map(|&(name, value)| (name.to_owned(), value)).collect(),
        ..ImportOptions::default()
    }
}

/// Imports the fixture with the first `old` among its bytes replaced, beside a copy of the weights' file.
fn edited(name: &str, old: &str, new: &str) -> String {
    let (mut bytes, outer) = (fs::read(fixture("onnx", name)).unwrap(), tempfile::tempdir().unwrap());
    let at = bytes.windows(old.len()).position(|word| word == old.as_bytes()).unwrap();
    bytes[at..][..old.len()].copy_from_slice(new.as_bytes());
    let (folder, weights) =
        (outer.path().join("model"), fixture("onnx", "models/beside").with_extension("data"));
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("model.onnx"), bytes).unwrap();
    fs::write(folder.join("beside.data"), fs::read(&weights).unwrap()).unwrap();
    fs::write(folder.join("shortd.data"), [0; 8]).unwrap();
    fs::copy(&weights, outer.path().join("out.data")).unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink("../out.data", folder.join("linked.data")).unwrap();
    let outcome = import(folder.join("model.onnx"), &ImportOptions::default());
    outcome.map_or_else(|error| error.to_string(), |imported| refusals(&imported.graph))
}

#[test]
fn older_operator_sets_places_of_maxima_and_kept_boxes_agree() {
    for name in ["older", "places", "chosen_rows"] {
        assert_within(FLOAT, &fixture("onnx", &format!("models/{name}")));
    }
}

#[test]
fn a_shape_and_a_fixed_input_fold_a_branch_that_calls_a_function() {
    let path = fixture("onnx", "models/branching");
    let imported = import(&path, &options(&[3, 4], &[("sr", 16000.0)])).unwrap();
    assert_eq!(imported.graph.inputs.iter().map(|port| &port.name).join(" "), "x gain");
    assert!(error(&path, &imported.graph).unwrap() < FLOAT);
    let other = import(&path, &options(&[3, 4], &[("sr", 8000.0)])).unwrap();
    assert!(error(&path, &other.graph).unwrap() > 0.5);
    expect!["the input `gain` has open sizes, and is fixed at 3x1; choose others with --shape gain=3x1"]
        .assert_eq(&imported.notes.join("\n"));
}

#[test]
fn what_the_inputs_leave_open_is_explained() {
    let choices = [
        options(&[], &[]),
        options(&[3], &[]),
        options(&[3, 4], &[]),
        options(&[3, 4], &[("sr", 0.5)]),
        options(&[3, 4], &[("rate", 1.0)]),
    ];
    let outcome = |options| {
        import(fixture("onnx", "models/branching"), options)
            .map_or_else(|error| error.to_string(), |it| refusals(&it.graph))
    };
    expect![[r#"
        the input `x` has open sizes: its shape is [batch, width]
          help: give all its lengths with --shape, as in --shape x=1x96
        the input `x` cannot take that shape: the file gives it as [batch, width]
        layer `choice` (If) has a condition that is computed from the model's inputs
          limit: it must be known when the model is compiled
          help: give the value of the input that decides it with --fix NAME=VALUE, as in --fix sr=16000
        the input `sr` cannot be fixed to that value: it is i64[], which cannot hold 0.5
        the input `rate` cannot be fixed to that value: the model has no such input; it has `x`, `sr`, `gain`"#]].assert_eq(&choices.iter().map(outcome).join("\n"));
}

#[test]
fn every_refused_node_is_named() {
    let unread = edited("rows/LeakyRelu", "alpha", "gamma");
    let on_padding = edited("models/chosen_rows", "axis\x18\x01", "axis\x18\0");
    expect![[r#"
        layer `ranker` (Det) is an operator that tosaic lacks
          help: cut the model there with --inputs or --outputs, and do this step outside it
        layer `finder` (NonZero) gives a result whose size depends on the data
          help: cut the model there with --inputs or --outputs, and do this step outside it
        layer `y0_0` (LeakyRelu) has the attribute `gamma`, which tosaic does not support
        layer `y1_0` (Gather) depends on the number of boxes that a suppression keeps
          limit: such a result may only be indexed with, and computed on row by row
          help: cut the model before this node with --outputs"#]]
    .assert_eq(&[refusals(&imported(&fixture("onnx", "models/awkward"))), unread, on_padding].join("\n"));
}

#[test]
fn weights_may_lie_beside_the_model_and_nowhere_else() {
    let graph = imported(&fixture("onnx", "models/beside"));
    assert!(error(&fixture("onnx", "rows/Conv"), &graph).unwrap() < FLOAT);
    let problem = |location| {
        edited("models/beside", "beside.data", location).lines().next().unwrap_or_default().to_owned()
    };
    assert_eq!(problem("beside.data"), "");
    expect![[r#"
        the model keeps its weights in `../out.data`, which is not a file within the model's folder
        the model keeps its weights in `/a/out.data`, which is not a file within the model's folder
        the model keeps its weights in `shortd.data`, which is cut short"#]]
    .assert_eq(&["../out.data", "/a/out.data", "shortd.data"].map(problem).join("\n"));
    assert!(problem("absent.data").contains("cannot be read"));
    assert!(!cfg!(unix) || problem("linked.data").ends_with("not a file within the model's folder"));
}
