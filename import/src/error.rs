//! Why a file cannot be read as a model at all. A layer that cannot be imported is a `Diagnostic` instead.

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("this is {kind}, not a model that tosaic reads\n  help: {help}")]
    WrongKind { kind: &'static str, help: String },
    #[error("the archive is damaged: {0}\n  help: copy it again, or save it again with torch.export.save")]
    Damaged(String),
    #[error(
        "the archive has version {0} of PyTorch's export schema, and tosaic reads version 8\n  \
         help: export the model again with torch 2.7 or later"
    )]
    Schema(u32),
    #[error("the archive holds {0}")]
    Unsupported(String),
    #[error("{what} is too large\n  limit: {limit}")]
    Limit { what: String, limit: String },
    #[error("the input `{input}` cannot take that shape: {reason}")]
    Shape { input: String, reason: String },
    #[error(
        "the input `{input}` has open sizes: its shape is {lengths}\n  \
         help: give all its lengths with --shape, as in --shape {input}={example}"
    )]
    OpenShape { input: String, lengths: String, example: String },
    #[error("the input `{input}` cannot be fixed to that value: {reason}")]
    Fixed { input: String, reason: String },
    #[error("the {format} file is damaged: {reason}\n  help: copy it again, or save it again")]
    Corrupt { format: &'static str, reason: String },
    #[error(
        "the model has ONNX's operator set {version}, and tosaic reads those from {} to {}\n  \
         help: convert it with onnx.version_converter.convert_version", known.start(), known.end()
    )]
    Opset { version: i64, known: std::ops::RangeInclusive<i64> },
    #[error(
        "the model keeps its weights in `{file}`, {reason}\n  \
         help: put that file itself, and no link to it, into the model's folder"
    )]
    Weights { file: String, reason: String },
    #[error(
        "the model's weights have shapes but no values, as on the meta device\n  \
         help: load real weights, as with `model.load_state_dict(weights, assign=True)`, and export again"
    )]
    NoValues,
    #[error("the model has sparse tensors, which tosaic does not read\n  help: save it with dense ones")]
    Sparse,
    #[error(
        "Vela has already compiled this model\n  \
         help: `tosaic run` executes it as it is; `lower` needs the .tflite that Vela was given"
    )]
    Compiled,
    /// An operator with no result that could stand for its refusal.
    #[error(transparent)]
    Operator(Box<graph::Diagnostic>),
}

impl ReadError {
    /// Whether the file is sound, but beyond tosaic.
    pub fn is_unsupported(&self) -> bool {
        matches!(
            self,
            Self::Schema(_)
                | Self::Unsupported(_)
                | Self::Limit { .. }
                | Self::Opset { .. }
                | Self::Sparse
                | Self::Operator(_)
        )
    }

    pub(crate) fn damaged(reason: impl ToString) -> Self {
        Self::Damaged(reason.to_string())
    }
}
