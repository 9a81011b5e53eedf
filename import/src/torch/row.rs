//! One PyTorch operator: its names, and the function that builds it.

use graph::Val;
use graph::compose::Complex;

use super::Result;
use super::args::Args;

type One = for<'a, 'b> fn(&Args<'a, 'b>) -> Result<Val<'b>>;

type Several = for<'a, 'b> fn(&Args<'a, 'b>) -> Result<Vec<Val<'b>>>;

type OneComplex = for<'a, 'b> fn(&Args<'a, 'b>) -> Result<Complex<'b>>;

pub struct Row {
    names: &'static str,
    build: Build,
    pub(super) aliasing: Aliasing,
}

enum Build {
    One(One),
    Several(Several),
    Complex(OneComplex),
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

/// A row that takes or gives complex numbers. `complex.rs` says what the other rows do with those.
pub(super) const fn complex(names: &'static str, build: OneComplex) -> Row {
    Row { names, build: Build::Complex(build), aliasing: Aliasing::Never }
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

    pub(super) fn takes_complex(&self) -> bool {
        matches!(self.build, Build::Complex(_))
    }

    pub(super) fn build<'b>(&self, args: &Args<'_, 'b>) -> Result<Vec<Complex<'b>>> {
        match self.build {
            Build::One(build) => build(args).map(|result| vec![result.into()]),
            Build::Several(build) => Ok(build(args)?.into_iter().map(Complex::from).collect()),
            Build::Complex(build) => build(args).map(|result| vec![result]),
        }
    }
}
