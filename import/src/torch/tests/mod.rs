//! The importer against PyTorch's answers, which `fixtures/export.py` stores beside each model.

mod archives;
mod cpu;
mod models;

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};

use graph::{DType, Interpreter, Tensor, npz};
use itertools::Itertools;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::table::Call;
use super::{origin, rows};
use crate::torch::archive::Archive;
use crate::{ImportOptions, Imported, import};

type Members = BTreeMap<String, Vec<u8>>;

fn fixture(name: &str, extension: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../fixtures/{name}.{extension}"))
}

fn imported(name: &str) -> Imported {
    let options = ImportOptions { narrow_floats: vec![DType::F8E4M3], ..ImportOptions::default() };
    let imported = import(fixture(name, "pt2"), &options);
    imported.unwrap_or_else(|error| panic!("the fixture {name}: {error}"))
}

/// The stored `in` or `out` tensors of one call.
fn stored(name: &str, kind: &str, call: usize) -> Vec<Tensor> {
    let arrays = npz::read(fixture(name, "npz")).unwrap().into_iter();
    arrays.filter(|(key, _)| key.starts_with(&format!("{kind}_{call}_"))).map(|(_, array)| array).collect()
}

fn members(zip: &[u8]) -> Members {
    let mut zip = ZipArchive::new(Cursor::new(zip)).unwrap();
    let member = |at| {
        let (mut member, mut bytes) = (zip.by_index(at).ok()?, Vec::new());
        member.read_to_end(&mut bytes).unwrap();
        Some((member.name().unwrap().into_owned(), bytes))
    };
    (0..).map_while(member).collect()
}

fn zipped(members: &Members) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))
            .unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[track_caller]
fn assert_close(name: &str, got: &[Tensor], expected: &[Tensor]) {
    assert_eq!(
        got.iter().map(Tensor::ty).collect_vec(),
        expected.iter().map(Tensor::ty).collect_vec(),
        "{name}"
    );
    for (output, (got, expected)) in got.iter().zip(expected).enumerate() {
        let tolerance = match got.dtype() {
            DType::F32 => 2e-5,
            DType::F16 => 2e-3,
            _ => 0.0,
        };
        let is_close = |(a, b): (f64, f64)| {
            a == b
                || a.is_nan() && b.is_nan()
                || b.is_finite() && (a - b).abs() <= tolerance * (b.abs() + 0.1)
        };
        assert!(
            got.values().zip(expected.values()).all(is_close),
            "{name}, output {output}: {got:?} for {expected:?}"
        );
    }
}

#[track_caller]
fn assert_agrees(name: &str, Imported { graph, examples, .. }: &Imported) {
    assert_eq!(graph.verify(), Ok(()), "{name}");
    let got = Interpreter::new(graph)
        .run(examples.as_ref().unwrap())
        .unwrap_or_else(|error| panic!("{name}: {error}"));
    assert_close(name, &got, &stored(name, "out", 0));
}

#[test]
fn every_row_gives_pytorchs_answers() {
    for (_, row) in rows() {
        let name = format!("rows/{}", row.name());
        assert_agrees(&name, &imported(&name));
    }
}

#[test]
fn every_name_is_called_by_its_rows_fixture() {
    let mut uncalled = Vec::new();
    for (_, row) in rows() {
        let file = fs::File::open(fixture(&format!("rows/{}", row.name()), "pt2")).unwrap();
        let nodes = Archive::read(file).unwrap().program.graph_module.graph.nodes;
        let calls = nodes.iter().map(|node| Call::of(origin::target(node)));
        let called = calls.filter(|call| call.row.is_some_and(|own| own.name() == row.name())).collect_vec();
        let is_called = |name: &str| {
            let operator = name.split('.').next();
            called
                .iter()
                .any(|call| Some(&*call.name) == operator || call.name.strip_suffix("_copy") == operator)
        };
        uncalled.extend(row.names().filter(|name| !is_called(name)));
    }
    assert_eq!(uncalled, [""; 0]);
}

#[test]
fn names_and_fixtures_belong_to_one_row_each() {
    assert_eq!(rows().flat_map(|(_, row)| row.names()).duplicates().collect_vec(), [""; 0]);
    let files = fs::read_dir(fixture("rows/add", "pt2").parent().unwrap()).unwrap();
    let names = files.map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned());
    let orphans = names.filter(|name| rows().all(|(_, row)| row.name() != name));
    assert_eq!(orphans.collect_vec(), [""; 0]);
}
