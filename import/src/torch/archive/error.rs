//! Why a file cannot be read as a model at all. A layer that cannot be imported is a `Diagnostic` instead.

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("this is {kind}, not a model saved by torch.export\n  help: {help}")]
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
}

impl ReadError {
    /// Whether the file is sound, but beyond tosaic.
    pub fn is_unsupported(&self) -> bool {
        matches!(self, Self::Schema(_) | Self::Unsupported(_) | Self::Limit { .. })
    }

    pub(crate) fn damaged(reason: impl ToString) -> Self {
        Self::Damaged(reason.to_string())
    }
}
