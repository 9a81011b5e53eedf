//! Refusals and warnings.

use std::path::Path;
use std::{fmt, io};

use graph::Cause;
use itertools::Itertools;
use serde::Serialize;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why tosaic refused. A model's refusal has one diagnostic for each layer at fault.
#[derive(Clone, Debug)]
pub struct Error {
    diagnostics: Vec<Diagnostic>,
}

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file, the data or an option is wrong.
    BadInput,
    /// The model is sound, but tosaic or the target cannot do it.
    Unsupported,
    /// The model does not fit a budget, or reach an accuracy, that was asked for.
    OverBudget,
    /// One of Arm's tools is missing, has failed, or has made wrong code.
    Tool,
    /// tosaic is at fault.
    Bug,
}

/// One refusal or warning.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The whole text: the problem, then lines for the place, the limit and what to do.
    pub message: String,
    /// Every refusal has one. A warning has one only if it reports a bug.
    pub kind: Option<ErrorKind>,
    /// The things to try, which the message has too.
    pub help: Vec<String>,
    /// The module path of the layer that it is about, or else the node's name.
    pub layer: Option<String>,
    /// That layer's operator, such as `aten.max_pool2d`.
    pub operator: Option<String>,
    /// The Python file that calls it.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
}

/// Begins each line of a message that says what to do, in this crate's errors and in those that it passes on.
const HELP: &str = "\n  help: ";

impl Diagnostic {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self { help: message.split(HELP).skip(1).map(str::to_owned).collect(), message, ..Self::default() }
    }

    /// A warning.
    pub(crate) fn about_layer(diagnostic: graph::Diagnostic) -> Self {
        let origin = &diagnostic.origin;
        Self {
            message: diagnostic.to_string(),
            kind: (diagnostic.cause == Cause::Bug).then_some(ErrorKind::Bug),
            help: diagnostic.help.iter().cloned().collect(),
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

    /// The kind of the first reason.
    pub fn kind(&self) -> ErrorKind {
        self.diagnostics.iter().find_map(|diagnostic| diagnostic.kind).unwrap_or(ErrorKind::Bug)
    }

    /// Of bad input, as most are.
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self::several(ErrorKind::BadInput, [message])
    }

    pub(crate) fn unsupported(message: impl fmt::Display) -> Self {
        Self::several(ErrorKind::Unsupported, [message])
    }

    pub(crate) fn tool(message: impl fmt::Display) -> Self {
        Self::several(ErrorKind::Tool, [message])
    }

    pub(crate) fn bug(message: impl fmt::Display) -> Self {
        Self::several(ErrorKind::Bug, [message]).help("this is a bug in tosaic; please report it")
    }

    pub(crate) fn several(kind: ErrorKind, messages: impl IntoIterator<Item = impl fmt::Display>) -> Self {
        Self { diagnostics: messages.into_iter().map(Diagnostic::new).collect() }.of_kind(kind)
    }

    pub(crate) fn about_layers(diagnostics: impl IntoIterator<Item = graph::Diagnostic>) -> Self {
        let refusal = |diagnostic: graph::Diagnostic| {
            let kind = match diagnostic.cause {
                Cause::Unsupported => ErrorKind::Unsupported,
                Cause::BadInput => ErrorKind::BadInput,
                Cause::Bug => ErrorKind::Bug,
            };
            Diagnostic { kind: Some(kind), ..Diagnostic::about_layer(diagnostic) }
        };
        Self { diagnostics: diagnostics.into_iter().map(refusal).collect() }
    }

    pub(crate) fn of_kind(mut self, kind: ErrorKind) -> Self {
        self.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.kind = Some(kind));
        self
    }

    /// Says where it happened, as in `sample 3`.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        if let Some(first) = self.diagnostics.first_mut() {
            first.message = format!("{place}: {}", first.message);
        }
        self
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
            last.message += &format!("{HELP}{help}");
            last.help.push(help.to_string());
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
