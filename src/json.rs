//! JSON as tosaic writes it: indented, with each port and layer on one line.

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

/// The members of the outer object, and the entries of its lists, each take a line.
pub(crate) fn pretty(document: &impl Serialize) -> String {
    let member = |(key, value): (String, Value)| match value {
        Value::Array(entries) if !entries.is_empty() => {
            format!("  {}: [\n    {}\n  ]", Value::from(key), entries.iter().format(",\n    "))
        }
        value => format!("  {}: {value}", Value::from(key)),
    };
    match serde_json::to_value(document).expect("tosaic's documents have string keys") {
        Value::Object(members) => format!("{{\n{}\n}}\n", members.into_iter().map(member).format(",\n")),
        other => format!("{other:#}\n"),
    }
}
