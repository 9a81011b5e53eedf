//! Where a value comes from in the user's model, and messages about that place.

use std::fmt;
use std::sync::Arc;

/// The node of the exported graph that a value was made for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The node's name in the exported graph, such as `conv2d_3`.
    pub node: String,
    /// The module path, such as `encoder.pool`; empty for the model's own `forward`.
    pub layer: String,
    /// The operator, such as `aten.max_pool2d`; empty for an input or a weight.
    pub operator: String,
    pub source: Option<Source>,
}

/// A line of the user's Python.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub file: String,
    pub line: u32,
    pub text: String,
}

impl Origin {
    /// Whether the layer computes one of two branches. Its selects choose between their results.
    pub fn is_branching(&self) -> bool {
        self.operator == "higher_order.cond"
    }

    /// Whether `name` is the node's, or the path of a module that holds it.
    pub fn is_named(&self, name: &str) -> bool {
        let within =
            self.layer.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        !name.is_empty() && (within || self.node == name)
    }

    /// The name that the user knows best: the module path, or else the node's name.
    pub fn label(&self) -> &str {
        if self.layer.is_empty() { &self.node } else { &self.layer }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.operator.as_str() {
            "" => write!(f, "`{}`", self.label()),
            operator => write!(f, "layer `{}` ({operator})", self.label()),
        }
    }
}

/// Whose fault a refusal is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The model is sound, but beyond tosaic or the target.
    Unsupported,
    /// The user's data or files.
    BadInput,
    /// tosaic's own.
    Bug,
}

/// A refusal or a warning about one layer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub origin: Arc<Origin>,
    pub cause: Cause,
    /// Continues the sentence that the layer's name begins: "has a kernel 16000 wide".
    pub problem: String,
    pub limit: Option<String>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn new(origin: &Arc<Origin>, problem: impl Into<String>) -> Self {
        Self {
            origin: origin.clone(),
            cause: Cause::Unsupported,
            problem: problem.into(),
            limit: None,
            help: None,
        }
    }

    #[must_use]
    pub fn caused_by(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    #[must_use]
    pub fn limit(self, limit: impl Into<String>) -> Self {
        Self { limit: Some(limit.into()), ..self }
    }

    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.origin, self.problem)?;
        if let Some(Source { file, line, text }) = &self.origin.source {
            write!(f, "\n  at {file}:{line}: {text}")?;
        }
        if let Some(limit) = &self.limit {
            write!(f, "\n  limit: {limit}")?;
        }
        if let Some(help) = &self.help {
            write!(f, "\n  help: {help}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Diagnostic {}
