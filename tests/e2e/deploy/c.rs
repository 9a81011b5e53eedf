//! The C output, built for the host, with the simulator behind the driver's call.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use graph::{DType, Tensor};
use itertools::Itertools;
use simulator::Simulator;

use super::{U55, U65, U85, lower, raw, streaming};
use crate::support::{Project, repository, succeed};

/// What the driver is given.
struct Call {
    commands: Vec<u8>,
    weights: Vec<u8>,
    arena: Vec<u8>,
    cache: usize,
}

impl Call {
    /// `None` once the firmware has ended.
    fn receive(pipe: &mut impl Read) -> Option<Self> {
        fn size(pipe: &mut impl Read) -> Option<usize> {
            let mut word = [0; 4];
            pipe.read_exact(&mut word).ok().map(|()| u32::from_ne_bytes(word) as usize)
        }
        let mut parts = (0..size(pipe)?).map(|_| {
            let mut part = vec![0; size(pipe).unwrap()];
            pipe.read_exact(&mut part).unwrap();
            part
        });
        let [commands, weights, arena] = parts.next_array().unwrap();
        Some(Self { commands, weights, arena, cache: parts.next().map_or(0, |cache| cache.len()) })
    }

    /// The arena afterwards.
    fn simulate(&self) -> Vec<u8> {
        let npu = Simulator::load(&self.commands, &self.weights).unwrap();
        let mut memory = npu.memory(self.arena.len(), self.cache);
        memory.write(0, &self.arena).unwrap();
        npu.run(&mut memory).unwrap();
        // A byte that the NPU filled with junk has no value to give.
        (0..self.arena.len()).map(|at| memory.read(at, 1).map_or(0x5a, |byte| byte[0])).collect()
    }
}

/// Builds `model.c` as C++ and as C99. The model has one input and one output.
fn build(project: &Project) {
    let interface = project.json("model.io.json");
    let macros = [("IN", "input"), ("OUT", "output")].map(|(end, side)| {
        let port = format!("model_{side}_{}", interface[format!("{side}s")][0]["name"].as_str().unwrap());
        [format!("-DPORT_{end}={port}"), format!("-DBYTES_{end}={}_COUNT", port.to_uppercase())]
    });
    for (compiler, language) in [("c++", ["-xc++", "-std=c++11"]), ("cc", ["-xc", "-std=c99"])] {
        let mut build = Command::new(compiler);
        build.args(language).args(macros.as_flattened());
        build.args(["-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror", "-I.", "-I"]);
        build.arg(repository("tests/e2e/deploy")).arg(repository("tests/e2e/deploy/firmware.c"));
        succeed(build.args(["model.c", "-lm", "-o", "firmware"]).current_dir(project.path("")));
    }
}

/// Runs the firmware, and gives its report. `npu` gives the arena after each call, or `None` for a failure.
fn boot(project: &Project, mut npu: impl FnMut(&Call) -> Option<Vec<u8>>) -> String {
    let mut command = Command::new(project.path("firmware"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut firmware = command.current_dir(project.path("")).spawn().unwrap();
    while let Some(call) = Call::receive(firmware.stdout.as_mut().unwrap()) {
        match npu(&call) {
            Some(arena) => firmware.stdin.as_mut().unwrap().write_all(&arena).unwrap(),
            None => firmware.stdin = None,
        }
    }
    let ended = firmware.wait_with_output().unwrap();
    assert!(ended.status.success(), "{ended:?}");
    String::from_utf8(ended.stderr).unwrap()
}

/// Gives the firmware seeded codes of this shape, and gives the codes that `model.tosa` makes of them.
fn feed(project: &Project, shape: &[usize]) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let codes = (0..shape.iter().product()).map(|_: usize| random.i8(..)).collect_vec();
    project.write("inputs", codes.iter().map(|code| code.cast_unsigned()).collect_vec());
    let codes = Tensor::ints(shape, codes.into_iter().map(i64::from).collect()).cast(DType::I8);
    project.save_arrays("codes.npz", &[("codes", &codes)]);
    project.run("run model.tosa codes.npz -o expected.npz");
    let port = &project.json("model.io.json")["outputs"][0];
    let [scale, zero_point] = ["scale", "zero_point"].map(|key| port[key].as_f64().unwrap());
    let code = |real: f64| ((real / scale + zero_point).round() as i8).cast_unsigned();
    project.arrays("expected.npz")[0].values().map(code).collect()
}

#[test]
fn the_firmware_computes_what_the_tosa_graph_does_and_its_self_test_tells_right_from_wrong() {
    for board in [U55, U65] {
        let project = Project::digits();
        lower(&project, "model.tosa", board[0], "");
        lower(&project, "model.c", board[0], "");
        build(&project);
        let (vela, expected) =
            (raw::compile(&project.path("model.tosa"), board), feed(&project, &[3, 1, 8, 8]));

        let report = boot(&project, |call| {
            assert_eq!((&call.commands, &call.weights), (&vela.cmd_data, &vela.weight_data));
            let whole_lines = [vela.scratch_size, vela.scratch_fast_size].map(|it| it.next_multiple_of(32));
            assert_eq!([call.arena.len(), call.cache], whole_lines);
            assert_eq!(call.cache > 0, board == U65);
            Some(call.simulate())
        });
        assert_eq!(report, "self-test 0, misaligned 1, runs 0");
        assert_eq!(project.read("outputs"), expected);

        let one_wrong_bit = |call: &Call| {
            let mut arena = call.simulate();
            arena[vela.output_offset[0] + 9] ^= 1;
            Some(arena)
        };
        assert_eq!(boot(&project, one_wrong_bit), "self-test 3, misaligned 1, runs 0");
        assert_eq!(boot(&project, |_| None), "self-test 2, misaligned 1, runs 2");

        let (header, interface) =
            (String::from_utf8(project.read("model.h")).unwrap(), project.json("model.io.json"));
        let defined = |fact: &str| {
            let value = header.lines().find_map(|line| line.strip_prefix(&format!("#define MODEL_{fact} ")));
            value.unwrap().trim_matches(['(', ')', 'f'])
        };
        assert_eq!(defined("ALIGNMENT"), "32");
        for (key, name) in [("system_config", board[1]), ("memory_mode", board[2])] {
            assert_eq!(defined(&key.to_uppercase()), format!("\"{name}\""));
            assert_eq!(interface[key], name);
        }
        let port = &interface["inputs"][0];
        assert_eq!(defined("INPUT_IMAGE_OFFSET"), vela.input_offset[0].to_string());
        assert_eq!(defined("INPUT_IMAGE_SHAPE"), "{1, 1, 8, 8}");
        assert_eq!(defined("INPUT_IMAGE_SCALE").parse(), Ok(port["scale"].as_f64().unwrap() as f32));
        assert_eq!(defined("INPUT_IMAGE_ZERO_POINT"), port["zero_point"].to_string());
    }
}

#[test]
fn state_starts_at_its_first_value_and_is_carried_to_the_next_run() {
    let project = streaming();
    lower(&project, "model.tosa", U85[0], "");
    lower(&project, "model.c", U85[0], "");
    build(&project);
    let expected = feed(&project, &[8, 1, 3]);
    assert_eq!(boot(&project, |call| Some(call.simulate())), "self-test 0, misaligned 1, runs 0");
    assert_eq!(project.read("outputs"), expected);
}

#[test]
fn a_key_value_cache_is_not_copied() {
    let project = streaming();
    project.copy_in("fixtures/models/attending.pt2", "model.pt2");
    for [target, ..] in [U55, U85] {
        lower(&project, "model.tosa", target, "");
        lower(&project, "model.c", target, "");
        build(&project);
        let expected = feed(&project, &[8, 1, 3]);
        assert_eq!(boot(&project, |call| Some(call.simulate())), "self-test 0, misaligned 1, runs 0");
        assert_eq!(project.read("outputs"), expected);

        let source = String::from_utf8(project.read("model.c")).unwrap();
        let (starts, copies): (Vec<_>, Vec<_>) = source
            .lines()
            .filter(|line| line.ends_with(", 256);"))
            .partition(|line| line.contains("initial_state"));
        assert_eq!((starts.len(), copies), (2, vec![]), "{target}");
    }
}

#[test]
fn cpu_parts_run_between_the_calls_of_the_npu() {
    let project = super::parts::sorted();
    lower(&project, "model.tosa", U55[0], "--cpu auto");
    lower(&project, "model.c", U55[0], "--cpu auto");
    build(&project);
    let expected = feed(&project, &[5, 2, 6, 6]);
    assert_eq!(boot(&project, |call| Some(call.simulate())), "self-test 0, misaligned 1, runs 0");
    assert_eq!(project.read("outputs"), expected);
    assert!(String::from_utf8(project.read("model.h")).unwrap().contains("#define MODEL_STATE_LAST_OFFSET "));
}
