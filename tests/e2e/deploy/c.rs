//! The C output, built for the host against a test double of the driver.

use std::process::Command;

use graph::{DType, Tensor};
use itertools::izip;
use tosa::Graph;

use super::{U55, U65, U85, lower, raw};
use crate::support::{Project, arm, repository, succeed};

/// Builds `model.c` as C99 and as C++, and gives a function that runs the firmware.
fn firmware(project: &Project) -> impl Fn() -> String {
    for (compiler, language) in [("c++", ["-xc++", "-std=c++11"]), ("cc", ["-xc", "-std=c99"])] {
        let mut build = Command::new(compiler);
        build.args(language).args(["-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror", "-I.", "-I"]);
        build.arg(repository("tests/e2e/deploy")).arg(repository("tests/e2e/deploy/firmware.c"));
        succeed(build.args(["model.c", "-o", "firmware"]).current_dir(project.path("")));
    }
    || succeed(Command::new(project.path("firmware")).current_dir(project.path("")))
}

/// The arena as an NPU would leave it, by Arm's reference model and Vela's offsets. Every port is int8.
fn infer(project: &Project, vela: &raw::Raw, arena: &[u8]) -> Vec<u8> {
    let graph = Graph::from_bytes(&project.read("model.tosa")).unwrap();
    let input = |(&id, &offset): (&tosa::TensorId, &usize)| {
        let codes = arena[offset..][..graph[id].count()].iter().map(|&byte| i64::from(byte as i8));
        Tensor::ints(&graph[id].shape, codes.collect()).cast(DType::I8)
    };
    let inputs = Vec::from_iter(izip!(graph.inputs(), &vela.input_offset).map(input));
    let mut results = vec![0; vela.scratch_size];
    for (output, &offset) in
        izip!(arm::reference_model(&project.path("model.tosa"), &inputs), &vela.output_offset)
    {
        izip!(&mut results[offset..], output.values()).for_each(|(byte, code)| *byte = code as i8 as u8);
    }
    results
}

#[test]
fn the_driver_gets_what_vela_made_and_the_self_test_tells_right_from_wrong() {
    for board in [U55, U65] {
        let project = Project::digits();
        lower(&project, "model.tosa", board[0], "");
        lower(&project, "model.c", board[0], "");
        let (vela, run) = (raw::compile(&project.path("model.tosa"), board), firmware(&project));

        assert_eq!(run(), "self-test 2, runs 2 2, misaligned 1");
        assert_eq!(project.read("0.commands"), vela.cmd_data);
        assert_eq!(project.read("0.region0"), vela.weight_data);
        assert_eq!(project.read("0.region1").len(), vela.scratch_size.next_multiple_of(16));
        let cache = project.path("0.region2").metadata().map_or(0, |file| file.len() as usize);
        assert_eq!((cache, cache > 0), (vela.scratch_fast_size, board == U65));

        let mut results = infer(&project, &vela, &project.read("0.region1"));
        project.write("results", &results);
        assert_eq!(run(), "self-test 0, runs 0 0, misaligned 1");
        results[vela.output_offset[0] + 9] ^= 1;
        project.write("results", &results);
        assert_eq!(run(), "self-test 3, runs 0 0, misaligned 1");

        let (header, port) = (
            String::from_utf8(project.read("model.h")).unwrap(),
            &project.json("model.io.json")["inputs"][0],
        );
        let defined = |fact: &str| {
            let value = header
                .lines()
                .find_map(|line| line.strip_prefix(&format!("#define MODEL_INPUT_IMAGE_{fact} ")));
            value.unwrap().trim_matches(['(', ')', 'f'])
        };
        assert_eq!(defined("OFFSET"), vela.input_offset[0].to_string());
        assert_eq!(defined("SHAPE"), "{1, 1, 8, 8}");
        assert_eq!(defined("SCALE").parse(), Ok(port["scale"].as_f64().unwrap() as f32));
        assert_eq!(defined("ZERO_POINT"), port["zero_point"].to_string());
    }
}

#[test]
fn state_starts_at_its_first_value_and_is_carried_to_the_next_run() {
    let project = Project::empty();
    project.copy_in("fixtures/models/streaming.pt2", "model.pt2");
    let steps = Tensor::floats(&[4, 1, 3], (0..12).map(|step| step as f32 / 6.0 - 1.0).collect());
    project.save_arrays("calibration.npz", &[("x", &steps)]);
    lower(&project, "model.tosa", U85[0], "");
    let program = tosaic::Program::open(project.path("model.tosa")).unwrap();
    lower(&project, "model.c", U85[0], "");
    let vela = raw::compile(&project.path("model.tosa"), U85);
    let results = Vec::from_iter((0..vela.scratch_size).map(|at| (at % 251) as u8));
    project.write("results", &results);
    firmware(&project)();

    // Call 0 is the self-test's.
    let (first, second) = (project.read("1.region1"), project.read("2.region1"));
    assert!(program.interface().state.len() > 1);
    for state in &program.interface().state {
        let port = &program.graph()[program.graph().inputs()[state.input]];
        let part = |arena: &[u8], offset: usize| arena[offset..][..port.bytes()].to_vec();
        let (input, output) = (vela.input_offset[state.input], vela.output_offset[state.output]);
        assert_eq!(
            part(&first, input),
            *tosa::Tensor::from_floats(port.dtype, &port.shape, state.initial()).to_bytes()
        );
        assert_eq!(part(&second, input), part(&results, output));
    }
}
