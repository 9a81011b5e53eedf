//! Every row's fixture, lowered and run on every profile. The support lists are what comes of it.

use std::path::PathBuf;

use expect_test::{expect, expect_file};
use graph::{DType, Tensor, npz};
use import::{Format, ImportOptions, Listed};
use itertools::Itertools;
use rayon::prelude::*;
use tosaic::{Array, Data, NarrowFloat, Options, Precision, Program};

use crate::support::{Project, repository, sqnr};

/// Each column of the lists, with its target and whether the fixture is quantized for it.
const COLUMNS: [(&str, &str, bool); 3] =
    [("FP", "TOSA-1.0+FP", false), ("INT", "TOSA-1.0+INT", true), ("U55", "ethos-u55-128", true)];

/// The columns for the narrow floats, which follow those.
const NARROW_COLUMNS: [&str; 3] = ["FP16", "BF16", "FP8"];
const NARROW_TARGET: &str = "TOSA-1.0+INT+FP+bf16+fp8e4m3+fp8e5m2";

/// The least signal-to-noise ratios, in dB. A wrong operator gives about 0.
const FLOAT: f64 = 90.0;
const HALF: f64 = 55.0;
const INT8: f64 = 20.0;
const NARROWED: [(NarrowFloat, f64); 2] = [(NarrowFloat::Float16, 45.0), (NarrowFloat::Bfloat16, 27.0)];

pub struct Fixture {
    model: PathBuf,
    data: Data,
    /// Each output, over all calls.
    answers: Vec<Tensor>,
}

impl Fixture {
    pub fn open(name: &str) -> Self {
        Self::at(repository(&format!("fixtures/{name}.pt2")))
    }

    fn at(model: PathBuf) -> Self {
        let arrays = npz::read(model.with_extension("npz")).unwrap();
        let stored = |kind: &str| {
            let own = arrays.iter().filter(|(key, _)| key.starts_with(kind));
            own.map(|(_, tensor)| tensor.clone()).collect_vec()
        };
        // Where several calls are stored, the model has one input and one output.
        let (samples, answers) = match (stored("in"), stored("out")) {
            (inputs, answers) if inputs.is_empty() => {
                (vec![import::import(&model, &ImportOptions::default()).unwrap().examples.unwrap()], answers)
            }
            (inputs, answers) if arrays.iter().all(|(key, _)| !key.starts_with("in_1")) => {
                (vec![inputs], answers)
            }
            (inputs, answers) => {
                let all =
                    answers.iter().flat_map(|answer| answer.as_floats().unwrap()).copied().collect_vec();
                (
                    inputs.into_iter().map(|input| vec![input]).collect(),
                    vec![Tensor::floats(&[all.len()], all)],
                )
            }
        };
        let data = Data::from_samples(samples.iter().map(|inputs| inputs.iter().map(array).collect()));
        Self { model, data, answers }
    }

    pub fn lower(&self, target: &str, precision: Option<Precision>) -> Option<Program> {
        let mut options = Options::new(target.parse().unwrap());
        options.calibration = precision.is_some().then(|| self.data.clone());
        options.quantize = precision;
        tosaic::lower(&self.model, &options).ok()
    }

    /// Whether the target takes the model. The error says how it took it and went wrong.
    fn lowers(&self, target: &str, quantized: bool) -> Result<bool, String> {
        let Some(program) = self.lower(target, quantized.then_some(Precision::Int8)) else {
            return Ok(false);
        };
        let results = program.run(&self.data).map_err(|error| format!("{target}: {error}"))?;
        for (output, (got, expected)) in results.iter().zip_eq(&self.answers).enumerate() {
            let agrees = match got.as_floats() {
                Some(floats) => {
                    let float = if expected.dtype() == DType::F16 { HALF } else { FLOAT };
                    is_close(floats, expected, if quantized { INT8 } else { float })
                }
                None => got.as_ints() == expected.as_ints(),
            };
            if !agrees {
                let (got, expected) = (
                    got.as_floats()
                        .map_or_else(|| format!("{:?}", got.as_ints()), |floats| format!("{floats:?}")),
                    expected.values().collect_vec(),
                );
                return Err(format!("{target}, output {output}: {got} for {expected:?}"));
            }
        }
        Ok(true)
    }

    /// A result that jumps, as a rounding or a comparison does, may land on the other side once its operand is narrowed.
    fn narrowed_support(&self, (narrow, least): (NarrowFloat, f64)) -> Result<&'static str, String> {
        let mut options = Options::new(NARROW_TARGET.parse().unwrap());
        options.narrow = Some(narrow);
        let Ok(program) = tosaic::lower(&self.model, &options) else { return Ok("no") };
        let results = program.run(&self.data).map_err(|error| format!("{narrow:?}: {error}"))?;
        let agrees = |(got, expected): (&Array, &Tensor)| match got.as_floats() {
            Some(floats) => is_close(floats, expected, least),
            None => got.as_ints() == expected.as_ints(),
        };
        Ok(if results.iter().zip_eq(&self.answers).all(agrees) { "yes" } else { "coarse" })
    }

    /// With every float32 value of the model stored in 8 bits.
    fn float8_support(&self) -> &'static str {
        let options = ImportOptions { narrow_floats: vec![DType::F8E4M3], ..ImportOptions::default() };
        let graph = import::import(&self.model, &options).unwrap().graph;
        let graph = passes::Pipeline::default().run(graph, |_| false).unwrap().graph;
        let floats = graph.nodes().filter(|(_, node)| node.ty.dtype == DType::F32);
        let plan = quant::Plan {
            narrowed: floats.map(|(id, _)| (id, DType::F8E4M3)).collect(),
            ..quant::Plan::float(&graph)
        };
        match lower::lower(&graph, &plan, &NARROW_TARGET.parse().unwrap(), &graph::Trace::default()) {
            Ok(lowered) if lowered.graph.tensors().any(|(_, info)| info.dtype == tosa::DType::Fp32) => {
                "widened"
            }
            Ok(_) => "yes",
            Err(_) => "no",
        }
    }

    fn support(&self, target: &str, quantized: bool) -> Result<&'static str, String> {
        Ok(if self.lowers(target, quantized)? {
            "yes"
        } else if !quantized && self.lowers("TOSA-1.0+INT+FP", false)? {
            "with INT"
        } else {
            "no"
        })
    }
}

fn array(tensor: &Tensor) -> Array {
    match tensor.as_floats() {
        Some(floats) => Array::from_floats(tensor.shape(), floats.to_vec()).unwrap(),
        None => Array::from_ints(tensor.shape(), tensor.as_ints().unwrap().to_vec()).unwrap(),
    }
}

/// Infinities and NaN must match, and the rest must be within `least` dB.
fn is_close(got: &[f32], expected: &Tensor, least: f64) -> bool {
    let pairs = got.iter().copied().zip_eq(expected.as_floats().unwrap().iter().copied());
    let (finite, special): (Vec<_>, Vec<_>) = pairs.partition(|(_, expected)| expected.is_finite());
    let (got, expected): (Vec<_>, Vec<_>) = finite.into_iter().unzip();
    let flat = |values: &[f32]| Tensor::floats(&[values.len()], values.to_vec());
    special.iter().all(|(a, b)| a == b || a.is_nan() && b.is_nan())
        && (got == expected || sqnr(&flat(&got), &flat(&expected)) >= least)
}

#[test]
fn the_support_lists_say_what_lowers_and_agrees_with_pytorch() {
    check_list(Format::Torch, |name| format!("rows/{name}.pt2"), "ops", "operators");
}

#[test]
fn the_support_lists_say_what_lowers_and_agrees_with_onnx_runtime() {
    check_list(
        Format::Onnx,
        |name| format!("formats/onnx-files/rows/{name}.onnx"),
        "ops-onnx",
        "importing-onnx",
    );
}

#[test]
fn the_support_lists_say_what_lowers_and_agrees_with_tflite() {
    check_list(
        Format::Tflite,
        |name| format!("formats/tflite-files/rows/{name}.tflite"),
        "ops-tflite",
        "importing-tflite",
    );
}

/// Lowers the fixture of each row, and compares what comes of it with a list of `tosaic ops` and a page of the docs.
fn check_list(format: Format, fixture: fn(&str) -> String, list: &str, page: &str) {
    let [list_path, page_path] =
        [format!("src/cli/{list}.tsv"), format!("docs/{page}.md")].map(|it| repository(&it));
    let measure = |row: &Listed| {
        let fixture = Fixture::at(repository(&format!("fixtures/{}", fixture(row.name))));
        let cells = COLUMNS.iter().map(|&(_, target, quantized)| fixture.support(target, quantized));
        let cells = cells
            .chain(NARROWED.map(|narrow| fixture.narrowed_support(narrow)))
            .chain([Ok(fixture.float8_support())]);
        let cells: Vec<_> = cells.try_collect().map_err(|fault| format!("{} on {fault}", row.name))?;
        Ok((row.family, row.names.clone(), cells))
    };
    let results: Vec<Result<_, String>> = import::operators(format).par_iter().map(measure).collect();
    let (rows, faults): (Vec<_>, Vec<_>) = results.into_iter().partition_result();
    assert!(faults.is_empty(), "{}", faults.join("\n"));

    let titles = [COLUMNS.map(|(title, ..)| title), NARROW_COLUMNS].concat();
    let mut list = format!("family\tnames\t{}\n", titles.join("\t"));
    let page = std::fs::read_to_string(&page_path).unwrap();
    let mut page = page.split_inclusive("-->\n").next().unwrap().to_owned();
    for family in rows.chunk_by(|a, b| a.0 == b.0) {
        page += &format!(
            "\n## {}\n\n| Operators | {} |\n|---|{}\n",
            family[0].0,
            titles.join(" | "),
            "---|".repeat(titles.len())
        );
        for (family, names, cells) in family {
            list += &format!("{family}\t{}\t{}\n", names.join(" "), cells.join("\t"));
            page += &format!("| `{}` | {} |\n", names.join("`, `"), cells.join(" | "));
        }
    }
    expect_file![list_path].assert_eq(&list);
    expect_file![page_path].assert_eq(&page);
}

#[test]
fn the_quirks_of_export_lower_and_agree_with_pytorch() {
    let in_float = ["promotions", "special_values", "complex_arithmetic"].map(|name| (name, false));
    let both = "integers writes_through_views empty_and_lone ports blocks weights transformer transformer_decomposed \
                streaming streaming_decomposed complex_writes spectral_decomposed";
    let cases = both.split_whitespace().cartesian_product([false, true]).chain(in_float);
    let faults = cases.filter_map(|(name, quantized)| {
        let target = if quantized { "TOSA-1.0+INT" } else { "TOSA-1.0+INT+FP" };
        let outcome = Fixture::open(&format!("models/{name}")).lowers(target, quantized);
        (outcome != Ok(true)).then(|| format!("{name} on {target}: {outcome:?}"))
    });
    assert_eq!(faults.collect_vec().join("\n"), "");
}

#[test]
fn ops_finds_an_operator_by_the_name_in_a_message() {
    let project = Project::empty();
    expect![[r#"
        FP        INT       U55       FP16      BF16      FP8       Comparisons and logic
        yes       yes       yes       yes       yes       yes       logical_not
    "#]]
    .assert_eq(&project.run("ops aten.logical_not_.default"));
    let listed: serde_json::Value = serde_json::from_str(&project.run("ops --json")).unwrap();
    assert_eq!(listed.as_array().unwrap().len(), import::rows().count());
    assert!(project.fail(1, "ops linalg_inv").contains("tosaic check"));
}
