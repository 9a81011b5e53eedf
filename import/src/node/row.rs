//! One operator, with the function that builds it, and a format's table of them.

use graph::Val;

use super::Result;
use super::args::Args;
use crate::limits::MAX_RANK;

/// A known integer result of up to this many elements is computed at once, as the arithmetic on shapes is.
const MAX_FOLDED: usize = 64;

type One = for<'a, 'b> fn(&Args<'a, 'b>) -> Result<Val<'b>>;

type Several = for<'a, 'b> fn(&Args<'a, 'b>) -> Result<Vec<Val<'b>>>;

pub(crate) struct Row {
    pub(crate) name: &'static str,
    build: Build,
}

enum Build {
    One(One),
    Several(Several),
}

pub(crate) const fn row(name: &'static str, build: One) -> Row {
    Row { name, build: Build::One(build) }
}

/// A row with several results. It may leave out the last ones, which are refused if anything needs them.
pub(crate) const fn several(name: &'static str, build: Several) -> Row {
    Row { name, build: Build::Several(build) }
}

impl Row {
    pub(crate) fn build<'b>(&self, args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
        let results = match self.build {
            Build::One(build) => build(args).map(|result| vec![result]),
            Build::Several(build) => build(args),
        };
        let broken_rule = args.builder.take_error();
        let results = results?;
        if let Some(rule) = broken_rule {
            return Err(args.refuse("has operands that tosaic cannot take").limit(rule.to_string()));
        }
        if let Some(argument) = args.unread() {
            return Err(args.refuse(format!("has {argument}, which tosaic does not support")));
        }
        if results.iter().any(|result| result.rank() > MAX_RANK) {
            return Err(args.refuse("gives too many axes").limit(format!("a tensor has at most {MAX_RANK}")));
        }
        let folded = |result: Val<'b>| {
            let is_small = !result.dtype().is_float() && result.size() <= MAX_FOLDED;
            let known = (is_small && result.as_constant().is_none()).then(|| args.known.tensor(result));
            known.flatten().map_or(result, |tensor| args.builder.constant(tensor))
        };
        Ok(results.into_iter().map(folded).collect())
    }
}

/// The rows of each family, under its title.
pub(crate) struct Table(pub(crate) &'static [(&'static str, &'static [Row])]);

impl Table {
    pub(crate) fn rows(&self) -> impl Iterator<Item = (&'static str, &'static Row)> + Clone + use<> {
        self.0.iter().flat_map(|&(family, rows)| rows.iter().map(move |row| (family, row)))
    }

    pub(crate) fn find(&self, name: &str) -> Option<&'static Row> {
        self.rows().map(|(_, row)| row).find(|row| row.name == name)
    }
}
