//! Why a family of operators has no rows, and what to do instead. Each format has a table of these.

use graph::{Builder, Diagnostic};

pub(crate) struct Refusal {
    /// It is for the operators whose names start with one of these.
    pub(crate) prefixes: &'static str,
    pub(crate) problem: &'static str,
    pub(crate) help: &'static str,
}

impl Refusal {
    /// For an operator that no entry is for.
    pub(crate) const fn lacking(help: &'static str) -> Self {
        Self { prefixes: "", problem: "is an operator that tosaic lacks", help }
    }

    pub(crate) fn find(table: &'static [Self], name: &str) -> Option<&'static Self> {
        table
            .iter()
            .find(|refusal| refusal.prefixes.split_whitespace().any(|prefix| name.starts_with(prefix)))
    }

    pub(crate) fn at(&self, builder: &Builder) -> Diagnostic {
        Diagnostic::new(&builder.origin(), self.problem).help(self.help)
    }
}
