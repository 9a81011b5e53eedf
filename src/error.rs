//! Refusals and warnings.

use std::fmt;
use std::io;
use std::path::Path;

use itertools::Itertools;
use serde::Serialize;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why tosaic refused. A model's refusal has one diagnostic for each layer at fault.
#[derive(Clone, Debug)]
pub struct Error {
    diagnostics: Vec<Diagnostic>,
}

/// One refusal or warning.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The whole text: the problem, then lines for the place, the limit and what to do.
    pub message: String,
    /// The module path of the layer that it is about, or else the node's name.
    pub layer: Option<String>,
    /// That layer's operator, such as `aten.max_pool2d`.
    pub operator: Option<String>,
    /// The Python file that calls it.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
}

impl Diagnostic {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }

    pub(crate) fn about_layer(diagnostic: graph::Diagnostic) -> Self {
        let origin = &diagnostic.origin;
        Self {
            message: diagnostic.to_string(),
            layer: Some(origin.label().to_owned()),
            operator: Some(origin.operator.clone()).filter(|operator| !operator.is_empty()),
            file: origin.source.as_ref().map(|source| source.file.clone()),
            line: origin.source.as_ref().map(|source| source.line),
        }
    }
}

impl Error {
    /// Every reason; there is at least one.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self::several([message])
    }

    pub(crate) fn several(messages: impl IntoIterator<Item = impl fmt::Display>) -> Self {
        Self { diagnostics: messages.into_iter().map(Diagnostic::new).collect() }
    }

    pub(crate) fn about_layers(diagnostics: impl IntoIterator<Item = graph::Diagnostic>) -> Self {
        Self { diagnostics: diagnostics.into_iter().map(Diagnostic::about_layer).collect() }
    }

    pub(crate) fn reading(path: &Path, cause: impl fmt::Display) -> Self {
        Self::new(format!("cannot read {}: {cause}", path.display()))
    }

    pub(crate) fn writing(path: &Path, cause: io::Error) -> Self {
        Self::new(format!("cannot write {}: {cause}", path.display()))
    }

    /// Adds a line that says what to do.
    pub(crate) fn help(mut self, help: impl fmt::Display) -> Self {
        if let Some(last) = self.diagnostics.last_mut() {
            last.message += &format!("\n  help: {help}");
        }
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.diagnostics.iter().format("\n").fmt(f)
    }
}

impl std::error::Error for Error {}
