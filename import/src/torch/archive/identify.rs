//! Naming the files that people mistake for an exported model, with the Python that makes the right one.

use std::io::{Read, Seek};

use super::ReadError;

const FROM_MODULE: &str = "export the PyTorch module that it was made from:";
const FROM_WEIGHTS: &str = "build the model in Python, load these weights into it, and export it:";
const FROM_SCRATCH: &str = "make a .pt2 file from your PyTorch module:";

fn wrong_kind(kind: &'static str, advice: &str) -> ReadError {
    let python = [
        "program = torch.export.export(model.eval(), (example_input,))",
        "torch.export.save(program, \"model.pt2\")",
    ];
    ReadError::WrongKind { kind, help: format!("{advice}\n    {}", python.join("\n    ")) }
}

pub(super) fn expect_zip(file: &mut (impl Read + Seek)) -> Result<(), ReadError> {
    let mut head = Vec::new();
    file.take(64).read_to_end(&mut head)?;
    file.rewind()?;
    Err(match head[..] {
        [b'P', b'K', ..] => return Ok(()),
        [] => wrong_kind("an empty file", FROM_SCRATCH),
        [_, _, _, _, b'E', b'T', b'0'..=b'9', ..] => wrong_kind("an ExecuTorch program (.pte)", FROM_MODULE),
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => wrong_kind("a TFLite model", FROM_SCRATCH),
        [_, _, _, _, b'T', b'O', b'S', b'A', ..] => wrong_kind("a TOSA graph", FROM_MODULE),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => wrong_kind("a safetensors file of weights", FROM_WEIGHTS),
        [0x08, 1..=20, 0x12 | 0x1a | 0x3a, ..] => wrong_kind("an ONNX model", FROM_MODULE),
        [0x80, 2..=5, ..] => wrong_kind("a Python pickle, such as an old torch.save file", FROM_WEIGHTS),
        [0x89, b'H', b'D', b'F', ..] => wrong_kind("an HDF5 file, such as a Keras model", FROM_SCRATCH),
        [b'G', b'G', b'U', b'F', ..] => wrong_kind("a GGUF file of weights", FROM_MODULE),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => wrong_kind("a NumPy array (.npy)", FROM_SCRATCH),
        _ if head.starts_with(b"version https://git-lfs") => ReadError::WrongKind {
            kind: "a Git LFS pointer",
            help: "fetch the file that it stands for, with `git lfs pull`".to_owned(),
        },
        _ => wrong_kind("a file of an unknown kind", FROM_SCRATCH),
    })
}

/// What a zip without an exported program is.
pub(super) fn other_zip<'n>(names: impl Iterator<Item = &'n str> + Clone) -> ReadError {
    let has = |ending: &str| names.clone().any(|name| name.ends_with(ending));
    if has("constants.pkl") {
        wrong_kind("a TorchScript file", FROM_MODULE)
    } else if has("data.pkl") {
        wrong_kind("a torch.save file, such as a state dict or a checkpoint", FROM_WEIGHTS)
    } else if names.clone().any(|name| name.contains("data/aotinductor/")) {
        wrong_kind("a package compiled by AOTInductor", FROM_MODULE)
    } else if has(".pt2") {
        ReadError::WrongKind { kind: "a zip with a .pt2 file inside", help: "unzip it once".to_owned() }
    } else if has("archive_format") {
        wrong_kind("a PT2 package with no program named `model`", "save one program alone:")
    } else if has(".npy") {
        wrong_kind("a set of NumPy arrays (.npz)", FROM_SCRATCH)
    } else {
        wrong_kind("a zip of other files", FROM_SCRATCH)
    }
}
