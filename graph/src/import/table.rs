//! The table of PyTorch operators: one row each, with its names and the function that builds it.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::Result;
use super::args::Args;
use super::rows::FAMILIES;
use crate::Val;

type One = for<'a, 'b> fn(&Args<'a, 'b>) -> Result<Val<'b>>;
type Several = for<'a, 'b> fn(&Args<'a, 'b>) -> Result<Vec<Val<'b>>>;

pub struct Row {
    names: &'static str,
    build: Build,
    pub(super) aliasing: Aliasing,
}

enum Build {
    One(One),
    Several(Several),
}

/// Whether a result shares memory with the first tensor argument. If so, the row moves it there step by step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Aliasing {
    Never,
    Always,
    /// Unless PyTorch had to copy, which the recorded types and strides show.
    IfPossible,
}

/// `names` are ATen's, apart by spaces; those of other namespaces have a prefix, as in `prims::sum`. A name
/// stands for its in-place and `_copy` forms, and for each overload that no row names, as in `max.dim`.
pub(super) const fn row(names: &'static str, build: One) -> Row {
    Row { names, build: Build::One(build), aliasing: Aliasing::Never }
}

/// A row with several results. It may leave out the last ones, which are refused if anything needs them.
pub(super) const fn several(names: &'static str, build: Several) -> Row {
    Row { names, build: Build::Several(build), aliasing: Aliasing::Never }
}

impl Row {
    pub(super) const fn view(self) -> Self {
        Self { aliasing: Aliasing::Always, ..self }
    }

    pub(super) const fn view_if_possible(self) -> Self {
        Self { aliasing: Aliasing::IfPossible, ..self }
    }

    /// The first of its names without a namespace, which its fixture has too.
    pub fn name(&self) -> &'static str {
        self.names().next().and_then(|name| name.rsplit("::").next()).unwrap_or_default()
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + Clone + use<> {
        self.names.split_whitespace()
    }

    pub(super) fn build<'b>(&self, args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
        match self.build {
            Build::One(build) => build(args).map(|result| vec![result]),
            Build::Several(build) => build(args),
        }
    }
}

/// Every row, with the title of its family.
pub fn rows() -> impl Iterator<Item = (&'static str, &'static Row)> + Clone {
    FAMILIES.iter().flat_map(|&(family, rows)| rows.iter().map(move |row| (family, row)))
}

/// How a node calls a row.
pub(super) struct Call {
    /// The operator's name as the table would spell it.
    pub(super) name: String,
    pub(super) row: Option<&'static Row>,
    pub(super) in_place: bool,
    /// Whether it copies where its row gives a view, as the `_copy` forms do.
    pub(super) copies: bool,
}

impl Call {
    /// `target` is such as `aten.add_.Tensor`.
    pub(super) fn of(target: &str) -> Self {
        static BY_NAME: LazyLock<HashMap<&str, &Row>> =
            LazyLock::new(|| rows().flat_map(|(_, row)| row.names().map(move |name| (name, row))).collect());
        let mut parts = target.split('.');
        let [namespace, operator, overload] = [(); 3].map(|()| parts.next().unwrap_or_default());

        let augmented = operator.strip_prefix("__i").map(|rest| format!("__{rest}"));
        let suffixed =
            operator.strip_suffix('_').filter(|rest| !rest.ends_with('_') && namespace != "_operator");
        let functional = augmented.as_deref().or(suffixed);
        let name = match (namespace, functional.unwrap_or(operator)) {
            ("aten", name) => name.to_owned(),
            (namespace, name) => format!("{namespace}::{name}"),
        };
        let find =
            |name: &str| BY_NAME.get(&*format!("{name}.{overload}")).or_else(|| BY_NAME.get(name)).copied();
        let own = find(&name);
        let row =
            own.or_else(|| find(name.strip_suffix("_copy")?).filter(|row| row.aliasing != Aliasing::Never));
        Self { name, row, in_place: functional.is_some(), copies: own.is_none() }
    }
}
