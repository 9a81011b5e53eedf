//! The ONNX and TFLite importers against the answers of ONNX Runtime and TFLite Micro, which the scripts in
//! `fixtures/formats/` store beside each model.

mod damaged;
mod onnx;
mod tflite;

use std::fs;
use std::path::{Path, PathBuf};

use graph::{Graph, Interpreter, Op, Tensor, npz};
use itertools::Itertools;

use crate::{Format, ImportOptions, import, operators};

const FORMATS: [(Format, &str); 2] = [(Format::Onnx, "onnx"), (Format::Tflite, "tflite")];

fn fixture(format: &str, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../fixtures/formats/{format}-files/{name}.{format}"))
}

fn imported(path: &Path) -> Graph {
    import(path, &ImportOptions::default())
        .unwrap_or_else(|error| panic!("{}: {error}", path.display()))
        .graph
}

fn refusals(graph: &Graph) -> String {
    let opaque = graph.nodes().filter_map(|(_, node)| match &node.op {
        Op::Opaque(_, refusal) => Some(refusal.to_string()),
        _ => None,
    });
    opaque.unique().join("\n")
}

/// What the codes at a quantized port stand for. A float is itself.
fn real(graph: &Graph, port: graph::ValueId, stored: &Tensor) -> Tensor {
    let rounded =
        graph.nodes().find(|&(id, node)| node.op.grid().is_some() && (id == port || node.operands == [port]));
    match (rounded.and_then(|(_, node)| node.op.grid()), stored.as_ints()) {
        (Some(grid), Some(codes)) => graph::compose::real_values(codes, stored.shape(), grid),
        _ => stored.clone(),
    }
}

/// The worst difference from the stored answers, over all calls: in steps for codes, and else as a share of each
/// value. Only the real rows of a padded output count.
fn error(path: &Path, graph: &Graph) -> Result<f64, String> {
    let arrays = npz::read(path.with_extension("npz")).unwrap();
    let stored = |prefix: String| {
        arrays.iter().filter(move |(key, _)| key.starts_with(&prefix)).map(|(_, it)| it).collect_vec()
    };
    let (interpreter, mut worst) = (Interpreter::new(graph), 0.0f64);
    let mut state = interpreter.initial_state();
    for call in (0..).take_while(|&call| call == 0 || !stored(format!("out_{call}_")).is_empty()) {
        let inputs = graph
            .inputs
            .iter()
            .zip_eq(stored(format!("in_{call}_")))
            .map(|(port, it)| real(graph, port.value, it));
        let mut outputs =
            interpreter.call(&inputs.collect_vec(), &mut state, |_, _| {}).map_err(|it| it.to_string())?;
        for length in graph.lengths.iter().rev() {
            let (count, rows) =
                (outputs.remove(length.count).values().sum::<f64>() as usize, &outputs[length.output]);
            outputs[length.output] = rows.part(0, &[&[count], &rows.shape()[1..]].concat());
        }
        for ((got, stored), port) in outputs.iter().zip_eq(stored(format!("out_{call}_"))).zip(&graph.outputs)
        {
            let expected = real(graph, port.value, stored);
            if got.ty() != expected.ty() {
                return Err(format!("{} for {}", got.ty(), expected.ty()));
            }
            let step = graph[port.value]
                .op
                .grid()
                .filter(|_| stored.as_ints().is_some())
                .map(|grid| grid.scales[0].into());
            let each =
                |(got, expected): (f64, f64)| (got - expected).abs() / step.unwrap_or(expected.abs() + 0.1);
            worst =
                got.values().zip(expected.values()).map(each).chain([worst]).max_by(f64::total_cmp).unwrap();
        }
    }
    Ok(worst)
}

const FLOAT: f64 = 2e-5;

#[track_caller]
fn assert_within(limit: f64, path: &Path) {
    let error = error(path, &imported(path));
    assert!(error.as_ref().is_ok_and(|&error| error <= limit), "{}: {error:?}", path.display());
}

#[test]
fn every_row_is_called_by_its_fixture_and_gives_the_stored_answers() {
    let mut faults = Vec::new();
    for (format, folder) in FORMATS {
        for name in operators(format).iter().map(|row| row.name) {
            let path = fixture(folder, &format!("rows/{name}"));
            let (bytes, error) = (fs::read(&path).unwrap(), error(&path, &imported(&path)));
            let is_called = match format {
                Format::Tflite => crate::tflite::operators_of(&bytes).contains(&name.to_owned()),
                _ => bytes.windows(name.len()).any(|word| word == name.as_bytes()),
            };
            if !is_called || !error.as_ref().is_ok_and(|&error| error <= FLOAT) {
                faults.push(format!("{name}: {error:?}"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn each_fixture_has_one_row() {
    for (format, folder) in FORMATS {
        let files = fs::read_dir(fixture(folder, "rows/any").parent().unwrap()).unwrap();
        let names = files.map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned());
        let rows = operators(format).into_iter().map(|row| row.name);
        assert_eq!(names.sorted().dedup().collect_vec(), rows.sorted().collect_vec());
    }
}
