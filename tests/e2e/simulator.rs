//! Every row's fixture, through Vela and on the simulator. The manual's list of unproven modes is what comes of it.
//!
//! `TOSAIC_ROWS=sort,topk` runs only those rows, and leaves the list alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use expect_test::expect_file;
use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use simulator::{Accelerator, Family, Mode};
use tosa::{DType, Executor, Graph, Tensor};
use tosaic::Precision;

use crate::operators::Fixture;
use crate::support::repository;

/// A U65 is given nearly the same graphs as a U55, and has the same modes.
const ACCELERATORS: [Accelerator; 2] =
    [Accelerator { family: Family::U55, macs: 128 }, Accelerator { family: Family::U85, macs: 256 }];

/// Seeded inputs that the graph takes. An int32 one may be an index or a divisor, so the ranges narrow.
fn samples(graph: &Graph) -> Vec<Vec<Tensor>> {
    let (executor, mut random) = (Executor::new(graph).unwrap(), fastrand::Rng::with_seed(1));
    let mut draw = |dtype, shape: &[usize], wide| {
        let range = match dtype {
            DType::Bool => 0..=1,
            DType::Int8 => -128..=127,
            DType::Int16 => -32768..=32767,
            _ => wide,
        };
        Tensor::from_ints(dtype, shape, (0..shape.iter().product()).map(|_: usize| random.i64(range.clone())))
    };
    let samples = [-1000..=1000, 1..=7, 0..=1].map(|wide| {
        graph
            .inputs()
            .iter()
            .map(|&port| draw(graph[port].dtype, &graph[port].shape, wide.clone()))
            .collect_vec()
    });
    samples.into_iter().filter(|inputs| executor.run(inputs).is_ok()).collect()
}

/// None where the accelerator does not take the fixture.
fn modes(
    fixture: &Fixture,
    accelerator: Accelerator,
    precision: Precision,
) -> Result<BTreeSet<Mode>, String> {
    let Some(program) = fixture.lower(&accelerator.to_string(), Some(precision)) else {
        return Ok(BTreeSet::new());
    };
    let samples = samples(program.graph());
    if samples.is_empty() {
        return Err("it takes none of the samples".to_owned());
    }
    Ok(rig::verified(program.graph(), accelerator, &samples)?.modes())
}

fn proven() -> BTreeSet<(String, Family)> {
    let table = fs::read_to_string(repository("simulator/tests/tflite_micro/proven.tsv")).unwrap();
    let mut proven = BTreeSet::new();
    for (mode, cases) in table.lines().skip(1).map(|line| line.split_once('\t').unwrap()) {
        let reached = cases.split('\t').zip_eq([Family::U55, Family::U65, Family::U85]);
        proven.extend(reached.filter(|&(case, _)| case != "-").map(|(_, family)| (mode.to_owned(), family)));
    }
    proven
}

#[test]
fn every_row_gives_the_executors_bytes_and_its_unproven_modes_are_listed() {
    let run = |&name: &&'static str| {
        let fixture = Fixture::open(&format!("rows/{name}"));
        let builds = iproduct!(ACCELERATORS, [Precision::Int8, Precision::Int16]);
        let outcomes = builds.map(|(accelerator, precision)| match modes(&fixture, accelerator, precision) {
            Ok(modes) => Ok((name, accelerator.family, modes)),
            Err(fault) => Err(format!("{name} in {precision:?} on {accelerator}: {fault}")),
        });
        outcomes.collect_vec()
    };
    let chosen = std::env::var("TOSAIC_ROWS").ok();
    let is_chosen = |name: &&str| chosen.as_ref().is_none_or(|chosen| chosen.split(',').contains(name));
    let names = import::rows().map(|(_, row)| row.name()).filter(is_chosen).collect_vec();
    let outcomes: Vec<_> = names.par_iter().flat_map(run).collect();
    let (builds, faults): (Vec<_>, Vec<_>) = outcomes.into_iter().partition_result();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    if chosen.is_some() {
        return;
    }

    let (proven, mut users) = (proven(), BTreeMap::<_, BTreeMap<_, BTreeSet<_>>>::new());
    for (name, family, modes) in builds {
        for mode in modes.into_iter().filter(|mode| !proven.contains(&(mode.to_string(), family))) {
            users.entry(mode).or_default().entry(family).or_default().insert(name);
        }
    }
    let page = fs::read_to_string(repository("docs/simulator.md")).unwrap();
    let mut page = page.split_inclusive("-->\n").next().unwrap().to_owned();
    page += "\n| Mode | NPU | Operators |\n|---|---|---|\n";
    for (mode, by_family) in users {
        for (names, alike) in &by_family.iter().chunk_by(|&(_, names)| names) {
            let families = alike.map(|(family, _)| family.to_string().to_uppercase()).join(", ");
            page += &format!("| {mode} | {families} | `{}` |\n", names.iter().format("`, `"));
        }
    }
    expect_file![repository("docs/simulator.md")].assert_eq(&page);
}
