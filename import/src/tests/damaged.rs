//! Wrong, damaged and hostile files. `PROPTEST_CASES` makes the fuzz tests longer.

use std::fs;
use std::path::{Path, PathBuf};

use expect_test::expect;
use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::fixture;
use crate::{ImportOptions, Imported, ReadError, import};

fn read(name: &str, bytes: &[u8]) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    import(folder.path().join(name), &ImportOptions::default()).unwrap_err().to_string()
}

fn first_line(error: &str) -> &str {
    error.lines().next().unwrap().trim_end_matches(", not a model that tosaic reads")
}

#[test]
fn other_kinds_of_file_are_named_and_only_a_pt2_hears_of_pytorch() {
    let files: [&[u8]; 6] = [
        b"",
        b"\x3c\0\0\0ET12",
        b"\x48\x01\0\0\0\0\0\0{\"__metadata__\"",
        b"version https://git-lfs.github.com/spec/v1",
        b"\x89HDF\r\n",
        b"<!DOCTYPE html>",
    ];
    let errors = files.map(|file| read("model.pt2", file));
    expect![[r#"
        this is an empty file
        this is an ExecuTorch program (.pte)
        this is a safetensors file of weights
        this is a Git LFS pointer
        this is an HDF5 file, such as a Keras model
        this is a file of an unknown kind"#]]
    .assert_eq(&errors.iter().map(|error| first_line(error)).join("\n"));
    assert!(errors[0].contains("torch.export.save"));
    for (name, file) in ["model.onnx", "model.TFLite"].into_iter().cartesian_product(files) {
        assert!(!read(name, file).to_lowercase().contains("torch."), "{name}");
    }
}

/// A field of a protobuf message that holds bytes or another message.
fn field(tag: u32, parts: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::bytes::encode(tag, &parts.concat(), &mut bytes);
    bytes
}

/// An ONNX model of an operator set, with these fields in its graph and after it.
fn onnx(version: u8, graph: &[u8], rest: &[u8]) -> Vec<u8> {
    [
        &b"\x08\x08"[..],
        &field(7, &[graph, &field(12, &[&field(1, &[b"y"])])]),
        &field(8, &[&[0x10, version]]),
        rest,
    ]
    .concat()
}

#[test]
fn damage_and_excess_are_named() {
    let call = field(4, &[b"Again"]);
    let endless = field(25, &[&field(1, &[b"Again"]), &field(7, &[&call])]);
    let weight = |lengths: &[u8]| field(5, &[&field(1, &[lengths]), b"\x10\x01", &field(8, &[b"y"])]);
    let [whole_onnx, whole_tflite] = [("onnx", "rows/Conv"), ("tflite", "rows/CONV_2D")]
        .map(|(format, name)| fs::read(fixture(format, name)).unwrap());
    let files = [
        whole_onnx[..200].to_vec(),
        whole_tflite[..200].to_vec(),
        onnx(6, &[], &[]),
        onnx(17, &[], &[]),
        onnx(17, &weight(&[3]), &[]),
        onnx(17, &weight(&[100; 5]), &[]),
        onnx(17, &weight(&[100, 100, 100, 100, 10]), &[]),
        onnx(17, &weight(&[1; 17]), &[]),
        onnx(17, &field(1, &[&call]), &endless),
    ];
    let errors =
        files.map(|file| read("model", &file).split("\n  help").next().unwrap().replace("Again/", ""));
    expect![[r#"
        the ONNX file is damaged: it is cut short, or no ONNX model (failed to decode Protobuf message: Model.graph: buffer underflow)
        the TFLite file is damaged: it is cut short, or an offset in it leads nowhere
        the model has ONNX's operator set 6, and tosaic reads those from 7 to 29
        the ONNX file is damaged: nothing makes the value `y` before it is read
        the ONNX file is damaged: the tensor `y` lacks the elements that its shape asks for
        `y` is too large
          limit: a tensor has at most 2^30 elements
        `y` is too large
          limit: a file unpacks to at most 16 times its size, and 512 MiB more
        the rank of `y` is too large
          limit: a tensor has at most 16 axes
        the model at layer `Again` (Again) is too large
          limit: branches and functions nest at most 32 deep"#]].assert_eq(&errors.join("\n"));
}

fn fixtures(format: &str) -> Vec<PathBuf> {
    let folders = ["rows", "models"].map(|folder| fixture(format, folder).with_extension(""));
    let files =
        folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap()).map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|own| own == format)).sorted().collect()
}

/// Places, each with a byte for it. Small numbers are the likeliest to leave a file that still parses.
fn changes() -> impl Strategy<Value = Vec<(Index, u8)>> {
    prop::collection::vec((any::<Index>(), prop_oneof![0u8..8, any::<u8>(), Just(127), Just(255)]), 1..4)
}

/// Either an error or a sound graph, and no panic.
fn survives(
    path: &Path,
    changes: Vec<(Index, u8)>,
    import: fn(Vec<u8>, &Path) -> Result<Imported, ReadError>,
) {
    let mut bytes = fs::read(path).unwrap();
    changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
    if let Ok(imported) = import(bytes, path.parent().unwrap()) {
        assert_eq!(imported.graph.verify(), Ok(()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 20 * ProptestConfig::default().cases,
        ..Default::default()
    })]

    #[test]
    fn damaged_onnx_never_panics(path in select(fixtures("onnx")), changes in changes()) {
        survives(&path, changes, |bytes, folder| crate::onnx::import(bytes, folder, &ImportOptions::default()));
    }

    #[test]
    fn damaged_tflite_never_panics(path in select(fixtures("tflite")), changes in changes()) {
        survives(&path, changes, |bytes, _| crate::tflite::import(&bytes, &ImportOptions::default()));
    }
}
