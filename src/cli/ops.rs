//! `tosaic ops`

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::terminal;
use crate::error::{Error, Result};

/// For each format, a line for each row of its table: its family, its names, and what each target made of its
/// fixture. The test in `tests/e2e/operators.rs` writes them.
const SUPPORT: [(&str, &str); 3] = [
    ("pytorch", include_str!("ops.tsv")),
    ("onnx", include_str!("ops-onnx.tsv")),
    ("tflite", include_str!("ops-tflite.tsv")),
];

#[derive(clap::Args)]
pub(super) struct Args {
    /// List only the operators with this in their name, such as `pool`, `aten.add_.Tensor` or `CONV_2D`
    name: Option<String>,
    /// Whose operators to list [default: the first that has the name]
    #[arg(long, value_parser = SUPPORT.map(|(format, _)| format), ignore_case = true)]
    format: Option<String>,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Entry {
    family: &'static str,
    names: Vec<&'static str>,
    support: BTreeMap<&'static str, &'static str>,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let wanted = self.name.as_deref().map_or("", operator);
        // Case tells the formats' names apart, so it counts unless one is chosen.
        let has_wanted = |name: &&str| match self.format {
            Some(_) => name.to_lowercase().contains(&wanted.to_lowercase()),
            None => name.contains(wanted),
        };
        let is_chosen =
            |format: &str| self.format.as_ref().is_none_or(|chosen| chosen.eq_ignore_ascii_case(format));
        let lists = SUPPORT.into_iter().filter(|(format, _)| is_chosen(format)).map(|(_, list)| parse(list));
        let mut matching =
            lists.update(|(_, entries)| entries.retain(|entry| entry.names.iter().any(has_wanted)));
        let Some((targets, entries)) = matching.find(|(_, entries)| !entries.is_empty()) else {
            return Err(Error::new(format!("no operator has `{wanted}` in its name")).help(
                "a layer may be exported as other operators, and `tosaic check` tells whether a model lowers",
            ));
        };
        if self.json {
            return terminal::print_json(&entries);
        }
        let line = |cells: Vec<&str>, last: &str| format!("{:10}{last}\n", cells.iter().format(""));
        let mut text = String::new();
        for family in entries.chunk_by(|a, b| a.family == b.family) {
            text += if text.is_empty() { "" } else { "\n" };
            text += &line(targets.clone(), family[0].family);
            for entry in family {
                text += &line(
                    targets.iter().map(|target| entry.support[target]).collect(),
                    &entry.names.join(", "),
                );
            }
        }
        terminal::print(text)
    }
}

/// Without what a message or an exported graph adds to a row's name.
fn operator(name: &str) -> &str {
    let name = name.trim_start_matches("torch.ops.").trim_start_matches("aten.");
    name.split('.').next().unwrap_or(name).trim_end_matches('_')
}

/// A list's targets and its rows.
fn parse(list: &'static str) -> (Vec<&'static str>, Vec<Entry>) {
    let mut lines = list.lines().map(|line| line.split('\t').collect_vec());
    let targets = lines.next().unwrap_or_default().split_off(2);
    let entry = |cells: Vec<&'static str>| Entry {
        family: cells[0],
        names: cells[1].split(' ').collect(),
        support: targets.iter().copied().zip(cells[2..].iter().copied()).collect(),
    };
    let entries = lines.map(entry).collect();
    (targets, entries)
}
