//! Telling a model's format, and naming the files that people mistake for a model.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::ReadError;

const FROM_MODULE: &str = "export the PyTorch module that it was made from:";
const FROM_WEIGHTS: &str = "build the model in Python, load these weights into it, and export it:";
const FROM_SCRATCH: &str =
    "give tosaic an .onnx or a .tflite file, or make a .pt2 file from your PyTorch module:";
const FROM_TORCHSCRIPT: &str =
    "export the module that it was made from with torch.export, or convert this file to ONNX:
    model = torch.jit.load(\"model.pt\").eval()
    torch.onnx.export(model, (example_input,), \"model.onnx\", dynamo=False)";
const FROM_KERAS: &str = "convert the Keras model to TFLite:
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    open(\"model.tflite\", \"wb\").write(converter.convert())";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// What `torch.export.save` writes.
    Torch,
    Onnx,
    Tflite,
}

impl Format {
    /// By the file's first bytes. Only ONNX, which has no mark of its own, may go by the file's name.
    pub fn of(path: &Path) -> Result<Self, ReadError> {
        let mut head = Vec::new();
        File::open(path)?.take(64).read_to_end(&mut head)?;
        let is_named = |name: &str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(name));
        let other = |kind, advice| match is_named("onnx") || is_named("tflite") {
            true => plain(kind, "save or download the model again"),
            false => wrong_kind(kind, advice),
        };
        Err(match head[..] {
            [b'P', b'K', ..] if is_named("onnx") || is_named("tflite") => {
                plain("a zip", "unzip it, or give it its true name")
            }
            [b'P', b'K', ..] => return Ok(Self::Torch),
            [_, _, _, _, b'T', b'F', b'L', b'3', ..] => return Ok(Self::Tflite),
            [] => other("an empty file", FROM_SCRATCH),
            [_, _, _, _, b'E', b'T', b'0'..=b'9', ..] => other("an ExecuTorch program (.pte)", FROM_MODULE),
            [_, _, _, _, b'T', b'O', b'S', b'A', ..] => plain(
                "a TOSA graph",
                "`tosaic run` and `tosaic inspect` take it; `lower` needs the model that it was made from",
            ),
            [_, _, _, _, b'O', b'R', b'T', b'M', ..] => plain(
                "a model in ONNX Runtime's own format (.ort)",
                "use the .onnx file that it was made from",
            ),
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => other("a safetensors file of weights", FROM_WEIGHTS),
            // The version of the IR, and then the tag of another field.
            [0x08, 1..=20, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..] if !is_named("pb") => {
                return Ok(Self::Onnx);
            }
            [0x80, 2..=5, ..] => other("a Python pickle, such as an old torch.save file", FROM_WEIGHTS),
            [0x89, b'H', b'D', b'F', ..] => plain("an HDF5 file, such as a Keras model", FROM_KERAS),
            [b'G', b'G', b'U', b'F', ..] => other("a GGUF file of weights", FROM_MODULE),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => other("a NumPy array (.npy)", FROM_SCRATCH),
            _ if head.starts_with(b"version https://git-lfs") => {
                plain("a Git LFS pointer", "fetch the file that it stands for, with `git lfs pull`")
            }
            _ if is_named("onnx") => return Ok(Self::Onnx),
            _ if is_named("pb") => plain(
                "a .pb file, such as a TensorFlow graph",
                "convert it with tf.lite.TFLiteConverter; if it is an ONNX model, name it .onnx",
            ),
            _ => other("a file of an unknown kind", FROM_SCRATCH),
        })
    }
}

fn plain(kind: &'static str, help: &str) -> ReadError {
    ReadError::WrongKind { kind, help: help.to_owned() }
}

/// With the Python that makes a `.pt2` file.
fn wrong_kind(kind: &'static str, advice: &str) -> ReadError {
    let python = [
        "program = torch.export.export(model.eval(), (example_input,))",
        "torch.export.save(program, \"model.pt2\")",
    ];
    plain(kind, &format!("{advice}\n    {}", python.join("\n    ")))
}

/// What a zip without an exported program is.
pub(crate) fn other_zip<'n>(names: impl Iterator<Item = &'n str> + Clone) -> ReadError {
    let has = |ending: &str| names.clone().any(|name| name.ends_with(ending));
    if has("constants.pkl") {
        plain("a TorchScript file", FROM_TORCHSCRIPT)
    } else if has("data.pkl") {
        wrong_kind("a torch.save file, such as a state dict or a checkpoint", FROM_WEIGHTS)
    } else if has("model.weights.h5") {
        plain("a Keras model", FROM_KERAS)
    } else if names.clone().any(|name| name.contains("data/aotinductor/")) {
        wrong_kind("a package compiled by AOTInductor", FROM_MODULE)
    } else if has(".pt2") || has(".onnx") || has(".tflite") {
        plain("a zip with a model inside", "unzip it once")
    } else if has("archive_format") {
        wrong_kind("a PT2 package with no program named `model`", "save one program alone:")
    } else if has(".npy") {
        wrong_kind("a set of NumPy arrays (.npz)", FROM_SCRATCH)
    } else {
        wrong_kind("a zip of other files", FROM_SCRATCH)
    }
}
