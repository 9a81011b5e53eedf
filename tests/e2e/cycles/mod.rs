//! The cycle benchmark: what Vela estimates for small models. A change of half a percent shows here.
//!
//! `cargo test --test e2e cycles -- --nocapture` prints the table, and `UPDATE_EXPECT=1` records it.

use std::fs;

use expect_test::expect_file;
use graph::{Graph, Tensor};
use itertools::{Itertools, iproduct};
use lower::Target;
use passes::Pipeline;
use quant::{Data, Quantized, Quantizer};
use rayon::prelude::*;

use crate::support::repository;

const MODELS: [&str; 6] = ["keywords", "inverted", "residual", "attention", "encoder", "masking"];
const NPUS: [&str; 2] = ["ethos-u55-128", "ethos-u85-256"];

fn lowered(model: &str, target: Target) -> tosa::Graph {
    let text = fs::read_to_string(repository(&format!("tests/e2e/cycles/{model}.txt"))).unwrap();
    let graph = Pipeline::default().run(text.parse::<Graph>().unwrap(), |_| true).unwrap().graph;
    let ty = &graph[graph.inputs[0].value].ty;
    let sample =
        Tensor::floats(&ty.shape, (0..ty.size()).map(|at| (at * at % 251) as f32 / 64.0 - 2.0).collect());
    let Quantized { graph, plan, .. } =
        Quantizer::new(&target).quantize(graph, Data::Calibration(&vec![vec![sample]])).unwrap();
    lower::lower(&graph, &plan, &target, &Default::default()).unwrap().graph
}

/// Cycles, and KiB of SRAM and of flash.
fn estimate(model: &str, npu: &str) -> [f64; 3] {
    let target: Target = npu.parse().unwrap();
    let report = rig::compile(&lowered(model, target), target.accelerator().unwrap()).unwrap().report;
    // Constants lie in whichever memory the board has outside the chip.
    [
        report.cycles_total,
        report.sram_memory_used,
        report.off_chip_flash_memory_used + report.dram_memory_used,
    ]
}

/// Calibration's last bits differ between processors, and move the weights' compression a little.
fn is_near(recorded: &str, table: &str) -> bool {
    let same = |(a, b): (&str, &str)| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(a), Ok(b)) => (a - b).abs() <= (0.005 * a).max(1.0),
        _ => a == b,
    };
    recorded.lines().count() == table.lines().count()
        && recorded.split_whitespace().zip(table.split_whitespace()).all(same)
}

#[test]
fn estimates_stay_as_recorded() {
    let row = |(model, npu): (&str, &str)| {
        let [cycles, sram, flash] = estimate(model, npu);
        format!("| {model} | {npu} | {cycles:.0} | {sram:.0} | {flash:.0} |\n")
    };
    let rows: String = iproduct!(MODELS, NPUS).collect_vec().into_par_iter().map(row).collect();
    let table = format!("| Model | NPU | Cycles | SRAM, KiB | Flash, KiB |\n|---|---|--:|--:|--:|\n{rows}");
    println!("{table}");
    let recorded = expect_file!["estimates.md"];
    if !is_near(&recorded.data(), &table) {
        recorded.assert_eq(&table);
    }
}
