//! The files for firmware and apps, the budgets, and Arm's tools when they are missing or refuse.
//! `tests/runtimes` gives the same files to ExecuTorch, LiteRT and the cross compiler.

#[cfg(target_os = "linux")]
mod c;
mod foreign;
mod parts;
mod raw;
mod search;
mod shipped;
#[cfg(unix)]
mod tools;
#[cfg(unix)]
mod verify;

use expect_test::expect;
use graph::Tensor;
use itertools::Itertools;
use serde_json::Value;
use tosa::flat::Reader;

use crate::support::{Project, arm, succeed};

const U55: [&str; 3] = ["ethos-u55-128", "Ethos_U55_High_End_Embedded", "Shared_Sram"];
const U65: [&str; 3] = ["ethos-u65-256", "Ethos_U65_High_End", "Dedicated_Sram_384KB"];
const U85: [&str; 3] = ["ethos-u85-256", "Ethos_U85_SYS_DRAM_Mid", "Shared_Sram"];

fn line(output: &str, target: &str, flags: &str) -> String {
    format!(
        "lower model.pt2 -o {output} --target {target} --quantize int8 --calibration calibration.npz {flags}"
    )
}

/// With Arm's tools on `PATH`.
fn lower(project: &Project, output: &str, target: &str, flags: &str) -> String {
    succeed(project.command(&line(output, target, flags)).env("PATH", arm::programs()))
}

fn estimate(project: &Project, output: &str, flags: &str) -> Value {
    let summary = lower(project, output, U55[0], &format!("--json {flags}"));
    serde_json::from_str::<Value>(&summary).unwrap()["estimate"].take()
}

/// The message of a build for the U55 that must fail, and leave no file.
fn refusal(project: &Project, output: &str, flags: &str) -> String {
    project.refusal(1, project.command(&line(output, U55[0], flags)).env("PATH", arm::programs()))
}

/// With a model that has state as `model.pt2`, and eight steps of its input as `calibration.npz`.
fn streaming() -> Project {
    let project = Project::empty();
    project.copy_in("fixtures/models/streaming.pt2", "model.pt2");
    let steps = Tensor::floats(&[8, 1, 3], (0..24).map(|at| (at * 7 % 24) as f32 / 12.0 - 1.0).collect());
    project.save_arrays("calibration.npz", &[("x", &steps)]);
    project
}

/// The last lookup table of a `.tosa`. Vela stores a table as it is, so a test can find and spoil it.
fn table(project: &Project, model: &str) -> Vec<u8> {
    let graph = tosa::Graph::from_bytes(&project.read(model)).unwrap();
    let lookup = graph.operators().iter().rfind(|operator| matches!(operator.op, tosa::Op::Table)).unwrap();
    graph.constant(lookup.inputs[1]).unwrap().to_bytes().to_vec()
}

fn find(file: &[u8], part: &[u8]) -> usize {
    file.windows(part.len()).position(|window| window == part).expect("the file holds the part")
}

#[test]
fn a_tflite_has_velas_bytes_and_the_ports_quantization() {
    let project = Project::digits();
    lower(&project, "model.tosa", U55[0], "");
    let vela = raw::compile(&project.path("model.tosa"), U55);
    let estimate = estimate(&project, "model.tflite", "");
    let (file, interface) = (project.read("model.tflite"), project.json("model.io.json"));
    assert_eq!([find(&file, &vela.cmd_data) % 16, find(&file, &vela.weight_data) % 16], [0, 0]);
    assert_eq!(interface["tools"]["vela"], "5.2.0");

    let reader = Reader::new(&file, "TFL3").unwrap();
    let subgraph = reader.root().unwrap().tables(2).unwrap()[0];
    for (field, port) in [(1, &interface["inputs"][0]), (2, &interface["outputs"][0])] {
        let tensor = subgraph.tables(0).unwrap()[subgraph.numbers::<i32>(field).unwrap()[0] as usize];
        let quantization = tensor.table(4).unwrap().unwrap();
        assert_eq!(Value::from(tensor.numbers::<i32>(0).unwrap()), port["shape"]);
        assert_eq!(quantization.numbers::<f32>(2).unwrap(), [port["scale"].as_f64().unwrap() as f32]);
        assert_eq!(quantization.numbers::<i64>(3).unwrap(), [port["zero_point"].as_i64().unwrap()]);
    }

    assert_eq!(estimate["cycles"], vela.cycles as u64);
    assert_eq!(estimate["sram"], (vela.sram_kib * 1024.0) as u64);
    assert_eq!(estimate["flash"], file.len());
}

#[test]
fn a_dedicated_sram_mode_prints_the_arena_that_each_runtime_needs() {
    let project = Project::digits();
    lower(&project, "model.tosa", U65[0], "");
    let vela = raw::compile(&project.path("model.tosa"), U65);
    let (arena, cache) = (vela.scratch_size, vela.scratch_fast_size);
    assert!(arena < cache);
    // TensorFlow Lite Micro keeps room for the cache in its arena, even if the driver has other memory for it.
    for (output, sizes) in [("model.tflite", [cache, cache]), ("model.pte", [cache, arena])] {
        let summary: Value = serde_json::from_str(&lower(&project, output, U65[0], "--json")).unwrap();
        assert_eq!(["sram", "dram"].map(|key| summary["estimate"][key].clone()), sizes, "{output}");
    }
}

#[test]
fn an_ethos_u_pte_has_the_blocks_that_its_runtime_reads() {
    let project = Project::digits();
    lower(&project, "model.tosa", U55[0], "");
    lower(&project, "model.pte", U55[0], "");
    let (vela, file) = (raw::compile(&project.path("model.tosa"), U55), project.read("model.pte"));
    let words = |words: &[usize]| words.iter().flat_map(|&word| (word as u32).to_le_bytes()).collect_vec();
    // The count; then six sizes, the element's bytes, the offset and the region.
    let one_port = |shape: &[usize], offset| words(&[&[1], shape, &[1, offset, 1]].concat());
    let blocks = [
        ("vela_bin_stream", vec![]),
        ("cmd_data", vela.cmd_data),
        ("weight_data", vela.weight_data),
        ("scratch_size", words(&[vela.scratch_size])),
        ("inputs", one_port(&vela.input_shape[0], vela.input_offset[0])),
        ("outputs", one_port(&vela.output_shape[0], vela.output_offset[0])),
        ("vela_end_stream", vec![]),
    ];
    let mut at = find(&file, b"vela_bin_stream");
    assert_eq!(at % 16, 0);
    for (name, bytes) in blocks {
        assert_eq!(String::from_utf8_lossy(&file[at..at + 16]).trim_end_matches('\0'), name);
        assert_eq!(file[at + 16..at + 32], words(&[bytes.len(), 0, 0, 0]), "{name}");
        assert_eq!(file[at + 32..][..bytes.len()], bytes, "{name}");
        at += 32 + bytes.len().next_multiple_of(16);
    }
}

#[test]
fn a_vgf_is_the_converters_own_and_a_pte_holds_it() {
    let project = Project::digits();
    for output in ["model.tosa", "model.vgf", "model.pte"] {
        lower(&project, output, "vgf", "");
    }
    let vgf = arm::vgf(&project.path("model.tosa"));
    assert_eq!(project.read("model.vgf"), vgf);
    assert_eq!(find(&project.read("model.pte"), &vgf) % 16, 0);
    assert_eq!(project.json("model.io.json")["tools"]["model-converter"], "0.11.0");
}

#[test]
fn the_layers_cycles_add_up_and_go_to_the_convolutions() {
    let project = Project::digits();
    let estimate = estimate(&project, "model.tosa", "--layer-cycles");
    let layers = estimate["layers"].as_array().unwrap();
    let cycles = |layer: &Value| layer["cycles"].as_u64().unwrap();
    assert_eq!(layers.iter().map(cycles).sum::<u64>(), estimate["cycles"]);
    for name in ["stem.0", "block.expand.0", "block.depthwise.0", "block.project.0", "pool", "classifier"] {
        assert!(layers.iter().any(|layer| layer["name"] == name && cycles(layer) > 0), "{name}: {layers:?}");
    }
    let flags = "--layer-cycles --system-config Ethos_U55_Deep_Embedded --memory-mode Sram_Only";
    let text = lower(&project, "model.tosa", U55[0], flags);
    for part in
        ["(Ethos_U55_Deep_Embedded, Sram_Only)", "ms at 200 MHz (Vela's estimate)", "  block.expand.0\n"]
    {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn the_users_own_board_is_passed_on() {
    let project = Project::digits();
    let board = "\u{feff}[System_Config.Mine]\r\n; at 25 °C\r\ncore_clock=123e6\naxi0_port=Sram\naxi1_port=OffChipFlash\n\
                 Sram_clock_scale=1.0\nOffChipFlash_clock_scale=0.25\n\
                 [Memory_Mode.Shared_Sram]\nconst_mem_area=Axi1\narena_mem_area=Axi0\ncache_mem_area=Axi0\n";
    std::fs::create_dir(project.path("boards")).unwrap();
    project.write("boards/mine.ini", board);
    let estimate = estimate(&project, "model.tflite", "--vela-config boards/mine.ini --system-config Mine");
    assert_eq!(estimate["clock_hz"], 123_000_000);
    expect![[r#"
        error: vela failed: Incorrect argument to CLI option --system-config=Ethos_U55_High_End_Embedded: Section System_Config.Ethos_U55_High_End_Embedded not found in Vela config file
          help: your model is not the cause: check the board's options, and the installation
    "#]].assert_eq(&refusal(&project, "other.tflite", "--vela-config boards/mine.ini"));
}

#[test]
fn a_budget_that_is_too_small_names_the_layers_and_leaves_no_file() {
    let project = Project::digits();
    let message = refusal(&project, "model.c", "--max-sram 1KiB --max-flash 1000 --max-cycles 2k");
    let lines = message.lines().collect_vec();
    assert!(lines[0].ends_with("of SRAM, and the budget is 1024 bytes (1.00 KiB)"), "{message}");
    assert!(lines[1].starts_with("  at the peak: `block."), "{message}");
    assert!(lines[3].starts_with("  help: or add --optimize accuracy"), "{message}");
    assert!(lines[4].ends_with("of flash, and the budget is 1000 bytes (1000 B)"), "{message}");
    assert!(lines[5].starts_with("  most weights, before compression: `classifier`"), "{message}");
    assert!(lines[8].ends_with(" cycles, and the budget is 2,000"), "{message}");
}

#[test]
fn a_search_with_nothing_to_hold_to_is_refused() {
    let project = Project::digits();
    let said = |goal| refusal(&project, "model.tflite", &format!("--optimize {goal}"));
    assert!(said("accuracy").contains("needs a budget") && said("cycles").contains("add --min-sqnr"));
}

#[test]
fn vela_gives_up_speed_to_meet_a_budget() {
    let project = Project::digits();
    let fastest = estimate(&project, "model.tflite", "");
    let (sram, flash) = (fastest["sram"].as_u64().unwrap(), &fastest["flash"]);
    assert_eq!(
        estimate(&project, "model.tflite", &format!("--max-sram {sram} --max-flash {flash}")),
        fastest
    );
    let smaller = estimate(&project, "model.tflite", &format!("--max-sram {}", sram - 1));
    assert!(smaller["sram"].as_u64().unwrap() < sram);
}

#[test]
fn a_file_that_does_not_suit_the_target_is_refused_before_the_model_is_read() {
    let requests = [
        "-o m.tflite -t vgf",
        "-o m.c -t TOSA-1.0+INT",
        "-o m.pte -t TOSA-1.0+FP",
        "-o m.vgf -t ethos-u85-256",
        "-o m.vgf -t vgf --max-flash 1MiB",
        "-o m.c -t ethos-u55-32 --vela missing/vela",
        "-o m.vgf -t vgf --model-converter missing",
    ];
    assert!(
        Project::empty()
            .fail(2, "lower absent.pt2 -o m.onnx -t vgf")
            .contains(".tosa, .tflite, .pte, .vgf, .c")
    );
    let messages = requests.map(|request| Project::empty().fail(1, &format!("lower absent.pt2 {request}")));
    expect![[r#"
        error: a .tflite file is not for the target vgf
          help: choose an NPU, as in --target ethos-u55-128
        error: a .c file is not for the target TOSA-1.0+INT
          help: choose an NPU, as in --target ethos-u55-128
        error: a .pte file is not for the target TOSA-1.0+FP
          help: choose --target vgf, or an NPU, as in --target ethos-u55-128
        error: a .vgf file is not for the target ethos-u85-256
          help: choose --target vgf
        error: a board option, a budget or --layer-cycles is not for the target vgf
          help: choose an NPU, as in --target ethos-u55-128
        error: `missing/vela` is needed for this file, and was not found
          help: run `pip install --upgrade "ethos-u-vela>=5.2.0"`, or give its path with --vela
        error: `missing` is needed for this file, and was not found
          help: run `pip install --upgrade "ai-ml-sdk-model-converter>=0.11.0"`, or give its path with --model-converter
    "#]].assert_eq(&messages.concat());
}
