//! The table of PyTorch operators: which row a call leads to.

use std::collections::HashMap;
use std::sync::LazyLock;

use graph::Builder;

use super::row::{Aliasing, Row};
use super::rows::{FAMILIES, FOR_CPU};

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
    /// With a row that only a CPU can run, if there is no other and the layer may run there.
    pub(super) fn or_for_cpu(self, builder: &Builder) -> Self {
        let for_cpu =
            || FOR_CPU.iter().find(|row| builder.is_for_cpu() && row.names().any(|name| name == self.name));
        Self { row: self.row.or_else(for_cpu), ..self }
    }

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
