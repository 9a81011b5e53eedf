//! Models lowered with TOSA's extensions, or narrowed: MLIR validates each, and Arm's reference model runs it.

use expect_test::expect;
use graph::{DType, Tensor, npz};
use import::ImportOptions;
use itertools::Itertools;
use tosa::OpKind;

use crate::support::{Project, arm, repository, sqnr};

struct Case {
    project: Project,
    /// The inputs of each call, and PyTorch's answers.
    calls: Vec<[Vec<Tensor>; 2]>,
}

impl Case {
    fn open(name: &str) -> Self {
        let project = Project::empty();
        project.copy_in(&format!("fixtures/{name}.pt2"), "model.pt2");
        let arrays = npz::read(repository(&format!("fixtures/{name}.npz"))).unwrap();
        let stored = |prefix: String| {
            arrays
                .iter()
                .filter(|(key, _)| key.starts_with(&prefix))
                .map(|(_, array)| array.clone())
                .collect_vec()
        };
        let calls = (0..).map(|call| ["in", "out"].map(|kind| stored(format!("{kind}_{call}_"))));
        let mut calls = calls.take_while(|[_, answers]| !answers.is_empty()).collect_vec();
        if calls[0][0].is_empty() {
            calls[0][0] = import::import(project.path("model.pt2"), &ImportOptions::default())
                .unwrap()
                .examples
                .unwrap();
        }
        for (call, [inputs, _]) in calls.iter().enumerate() {
            std::fs::create_dir_all(project.path("data")).unwrap();
            let keys = (0..inputs.len()).map(|place| format!("arr_{place}")).collect_vec();
            project.save_arrays(
                &format!("data/{call}.npz"),
                &keys.iter().map(String::as_str).zip(inputs).collect_vec(),
            );
        }
        Self { project, calls }
    }

    /// Lowers the model, and holds the results of both executors to at least `least` dB of PyTorch's.
    #[track_caller]
    fn lower(&self, target: &str, flags: &str, least: f64) -> tosa::Graph {
        let (project, path) = (&self.project, self.project.path("model.tosa"));
        project.run(&format!("lower model.pt2 -o model.tosa --target {target} {flags}"));
        arm::validate(&path, target.parse().unwrap());
        let graph = tosa::Graph::from_bytes(&project.read("model.tosa")).unwrap();
        let check = |got: &Tensor, expected: &Tensor| {
            let (got, expected) = (got.reshape(expected.shape()), expected);
            assert!(
                got.values().eq(expected.values()) || sqnr(&got, expected) >= least,
                "{got:?} for {expected:?}"
            );
        };

        project.run("run model.tosa data -o got.npz");
        let got = project.arrays("got.npz");
        for (call, [_, answers]) in self.calls.iter().enumerate() {
            got.iter().zip_eq(answers).for_each(|(all, answer)| {
                check(&all.part(call * answer.ty().size(), answer.shape()), answer)
            });
        }

        let interface = project.json("model.io.json");
        let ports = |kind: &str| interface[kind].as_array().unwrap().clone();
        let grid = |port: &serde_json::Value| {
            (port["scale"].as_f64().unwrap_or(1.0), port["zero_point"].as_f64().unwrap_or(0.0))
        };
        let mapped = |tensor: &Tensor, change: &dyn Fn(f64) -> f64| {
            Tensor::floats(tensor.shape(), tensor.values().map(|x| change(x) as f32).collect())
        };
        let encode = |(port, input): (&serde_json::Value, &Tensor)| match (
            port["dtype"].as_str().unwrap(),
            grid(port),
        ) {
            ("int8", (scale, zero)) => {
                mapped(input, &|x| ((x / scale).round() + zero).clamp(-128.0, 127.0)).cast(DType::I8)
            }
            ("int32", _) => input.cast(DType::I32),
            ("float16", _) => input.cast(DType::F16),
            ("bfloat16", _) => input.cast(DType::BF16),
            _ => input.clone(),
        };
        // State of a type that no variable can hold. Here that is an integer, which starts at zero.
        let zeros = |id: &tosa::TensorId| Tensor::full(DType::I32, &graph[*id].shape, 0.0);
        let mut state = graph.inputs()[ports("inputs").iter().filter(|port| !port.is_null()).count()..]
            .iter()
            .map(zeros)
            .collect_vec();
        let mut variables = Vec::new();
        for [inputs, answers] in &self.calls {
            let inputs = ports("inputs")
                .iter()
                .zip_eq(inputs)
                .filter(|(port, _)| !port.is_null())
                .map(encode)
                .chain(state)
                .collect_vec();
            let mut outputs = arm::reference_call(&path, &inputs, &mut variables);
            state = outputs.split_off(answers.len());
            for (got, answer, port) in itertools::izip!(outputs, answers, ports("outputs")) {
                let (scale, zero) = grid(&port);
                check(&mapped(&got, &|code| (code - zero) * scale), answer);
            }
        }
        graph
    }
}

fn count(graph: &tosa::Graph, kind: OpKind) -> usize {
    graph.summary().operators.get(&kind).copied().unwrap_or(0)
}

/// The types of the constants that are matrices or kernels.
fn weight_types(graph: &tosa::Graph) -> Vec<String> {
    let constants = graph.tensors().filter_map(|(id, _)| graph.constant(id));
    let weights = constants.filter(|value| value.shape().iter().filter(|&&length| length > 1).count() > 1);
    weights.map(|value| value.dtype().to_string()).sorted().dedup().collect()
}

#[test]
fn bfloat16_tensors_keep_their_type_where_the_target_has_it() {
    let case = Case::open("models/brain");
    let graph = case.lower("TOSA-1.0+FP+bf16", "", 35.0);
    assert_eq!(weight_types(&graph), ["bf16"]);
    assert_eq!(case.project.arrays("got.npz")[0].dtype(), DType::BF16);
    assert_eq!(weight_types(&case.lower("TOSA-1.0+FP", "", 35.0)), ["fp32"]);
}

#[test]
fn float8_tensors_keep_their_types_and_saturate_as_in_pytorch() {
    let case = Case::open("models/eight_bits");
    let graph = case.lower("TOSA-1.0+FP+fp8e4m3+fp8e5m2", "", 120.0);
    assert_eq!(weight_types(&graph), ["fp8e4m3", "fp8e5m2"]);
    let refusal = case.project.fail(1, "lower model.pt2 -o x.tosa --target TOSA-1.0+FP+fp8e4m3");
    assert!(refusal.contains("TOSA-1.0+FP+fp8e5m2"), "{refusal}");
    assert_eq!(
        weight_types(&Case::open("rows/_scaled_mm").lower("TOSA-1.0+FP+fp8e4m3", "", 120.0)),
        ["fp8e4m3"]
    );
}

#[test]
fn a_narrowed_model_is_compared_layer_by_layer() {
    let case = Case::open("models/transformer");
    for (narrow, stored, least) in [("float16", "fp16", 50.0), ("bfloat16", "bf16", 32.0)] {
        let graph = case.lower("TOSA-1.0+INT+FP+bf16", &format!("--narrow {narrow}"), least);
        assert_eq!(weight_types(&graph), [stored]);
        let report: serde_json::Value =
            serde_json::from_str(&case.project.run("compare model.pt2 model.tosa data --json")).unwrap();
        assert!((least..least + 25.0).contains(&report["outputs"][0]["sqnr_db"].as_f64().unwrap()));
        assert_eq!(report["layers"][0]["dtype"], narrow);
    }
}

#[test]
fn what_would_overflow_float16_is_warned_of_and_stays_float32() {
    let case = Case::open("models/outgrowing");
    case.lower("TOSA-1.0+FP", "--narrow float16", 50.0);
    let said = case.project.command("check model.pt2 --narrow float16 --calibration data").output().unwrap();
    expect![[r#"
        warning: layer `square` (aten.square) has values as large as 4.27e6, which would overflow float16, so they stay float32
          at case.py:47: return self.function(*x, *self.buffers())
          limit: float16 ends at 65504
          help: bfloat16 has the range of float32, on a target with +bf16
        warning: layer `mul_1` (aten.mul) has values as large as 3.40e38, which would overflow float16, so they stay float32
          at case.py:47: return self.function(*x, *self.buffers())
          limit: float16 ends at 65504
          help: bfloat16 has the range of float32, on a target with +bf16
    "#]].assert_eq(&String::from_utf8(said.stderr).unwrap());
}

#[test]
fn narrowing_needs_a_float_model_and_a_target_with_the_type() {
    let project = Project::digits();
    let lines = [
        "vgf --narrow bfloat16",
        "ethos-u55-128 --narrow float16",
        "vgf --narrow float16 -q int8 -c calibration.npz",
    ];
    let refusals = lines.map(|line| project.fail(1, &format!("lower model.pt2 -o x.tosa --target {line}")));
    expect![[r#"
        error: vgf has no bfloat16
          help: pass --target vgf+bf16, or --narrow float16
        error: --narrow was given, and ethos-u55-128 has only integers
          help: choose a target with floats, such as vgf, or replace it with --quantize int8 --calibration DATA.npz, with some tens of typical inputs in DATA.npz
        error: --narrow keeps the model in float, and --quantize is for quantizing it
          help: leave out one of them
    "#]].assert_eq(&refusals.concat());
    project.run("lower model.pt2 -o x.tosa --target vgf+bf16 --narrow bfloat16");
    assert!(!arm::vgf(&project.path("x.tosa")).is_empty());
}

#[test]
fn a_cond_computes_only_the_branch_that_it_takes() {
    let case = Case::open("models/choosing");
    let targets =
        [("TOSA-1.0+FP+controlflow", "", 100.0), ("TOSA-1.0+INT+controlflow", "-q int8 -c data", 20.0)];
    for (target, flags, least) in targets {
        let graph = case.lower(target, flags, least);
        assert_eq!(count(&graph, OpKind::CondIf), 2);
        let outside = graph.operators().iter().map(|operator| operator.op.kind()).collect_vec();
        assert!(!outside.contains(&OpKind::Conv2d) && !outside.contains(&OpKind::Gather), "{graph}");
    }
    assert!(case.project.fail(1, "lower model.pt2 -o x.tosa --target TOSA-1.0+FP").contains("+controlflow"));
}

#[test]
fn a_loop_whose_count_the_data_decides_is_a_while_loop() {
    let case = Case::open("models/settling");
    assert!(case.calls.iter().map(|[_, answers]| answers[0].as_ints()).unique().count() > 1);
    assert_eq!(count(&case.lower("TOSA-1.0+INT+FP+controlflow", "", 100.0), OpKind::WhileLoop), 1);
    assert!(case.project.run("compare model.pt2 model.tosa data").contains("output_1"));
    assert!(
        case.project.fail(1, "lower model.pt2 -o x.tosa --target TOSA-1.0+INT+FP").contains("+controlflow")
    );
    let refusal =
        case.project.fail(1, "lower model.pt2 -o x.tosa --target TOSA-1.0+INT+controlflow -q int8 -c data");
    assert!(refusal.contains("is a loop over floats"), "{refusal}");
}

#[test]
fn state_lives_in_variables() {
    let case = Case::open("models/streaming");
    let targets =
        [("TOSA-1.0+INT+FP+variable", "", 100.0), ("TOSA-1.0+INT+variable", "-q int8 -c data", 20.0)];
    for (target, flags, least) in targets {
        let graph = case.lower(target, flags, least);
        let names = graph.variables().iter().map(|variable| &variable.name).collect_vec();
        assert_eq!(names, ["hidden", "history", "cache"]);
        assert_eq!(case.project.json("model.io.json")["state"][0]["name"], "position");
    }
    let graph = Case::open("models/branching").lower("TOSA-1.0+FP+variable+controlflow", "", 100.0);
    assert_eq!([OpKind::CondIf, OpKind::VariableWrite].map(|kind| count(&graph, kind)), [2, 1]);
}

#[test]
fn a_transform_of_a_power_of_two_is_tosas_own() {
    let graph = Case::open("models/spectra").lower("TOSA-1.0+FP+fft", "", 100.0);
    assert_eq!([OpKind::Rfft2d, OpKind::Fft2d].map(|kind| count(&graph, kind)), [2, 5]);
}
