//! `tosaic ops`

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::terminal;
use crate::error::{Error, Result};

/// A line for each row of the importer's table: its family, its names, and what each target made of its
/// fixture. The test in `tests/e2e/operators.rs` writes it.
const SUPPORT: &str = include_str!("ops.tsv");

#[derive(clap::Args)]
pub(super) struct Args {
    /// List only the operators with this in their name, such as `pool` or `aten.add_.Tensor`
    name: Option<String>,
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
        let mut lines = SUPPORT.lines().map(|line| line.split('\t').collect_vec());
        let targets = lines.next().unwrap_or_default().split_off(2);
        let entry = |cells: Vec<&'static str>| Entry {
            family: cells[0],
            names: cells[1].split(' ').collect(),
            support: targets.iter().copied().zip(cells[2..].iter().copied()).collect(),
        };
        let wanted = self.name.as_deref().map_or("", operator);
        let entries = lines
            .map(entry)
            .filter(|entry| entry.names.iter().any(|name| name.contains(wanted)))
            .collect_vec();
        if entries.is_empty() {
            return Err(Error::new(format!("no operator has `{wanted}` in its name"))
                .help("`program.run_decompositions()` may turn it into others"));
        }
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
