//! Arm's tools as judges: the reference model, Vela and the VGF converter.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use graph::{Tensor, npz};
use itertools::Itertools;
use serde_json::json;

use super::succeed;
pub use rig::programs;

/// A file of an installed package.
fn packaged(path: &str) -> PathBuf {
    static PACKAGES: LazyLock<PathBuf> = LazyLock::new(|| {
        let ask = "import sysconfig; print(sysconfig.get_path('platlib'))";
        succeed(Command::new(programs().join("python")).args(["-c", ask])).trim().into()
    });
    PACKAGES.join(path)
}

/// What the reference model computes. Inputs and outputs are in the file's own order and types.
pub fn reference_model(model: &Path, inputs: &[Tensor]) -> Vec<Tensor> {
    reference_call(model, inputs, &mut Vec::new())
}

/// One of several calls. `variables` is what the last one left in them, or nothing before the first.
pub fn reference_call(model: &Path, inputs: &[Tensor], variables: &mut Vec<Tensor>) -> Vec<Tensor> {
    let work = tempfile::tempdir().unwrap();
    let graph = tosa::Graph::from_bytes(&fs::read(model).unwrap()).unwrap();
    let names = |ids: &[tosa::TensorId]| ids.iter().map(|&id| graph[id].name.clone()).collect_vec();
    let files = |stem, count| (0..count).map(|index| format!("{stem}{index}.npy")).collect_vec();
    let (given, results) = (files("input", inputs.len()), files("output", graph.outputs().len()));
    let kept = graph.variables().iter().map(|variable| variable.tensor).collect_vec();
    let stores = files("variable", kept.len());
    for (file, input) in given.iter().zip(inputs).chain(stores.iter().zip(&*variables)) {
        npz::write_npy(File::create(work.path().join(file)).unwrap(), input).unwrap();
    }
    fs::copy(model, work.path().join("model.tosa")).unwrap();
    let job = json!({
        "tosa_file": "model.tosa",
        "ifm_name": names(graph.inputs()),
        "ifm_file": given,
        "ofm_name": names(graph.outputs()),
        "ofm_file": results,
        "variable_name": names(&kept),
        "variable_file": stores,
    });
    fs::write(work.path().join("job.json"), job.to_string()).unwrap();
    let mut command = Command::new(packaged("tosa_tools/bin/tosa_reference_model"));
    command.arg("--test_desc").arg(work.path().join("job.json"));
    command.arg("--operator_fbs").arg(packaged("tosa_tools/bin/tosa.fbs"));
    command.arg("--initialize_variable_tensor_from_numpy").arg(u8::from(!variables.is_empty()).to_string());
    // When it fails it looks for a debugger, and would wait in it.
    succeed(command.args(["--tosa_level", "EIGHTK"]).env("PATH", ""));
    let read = |file: &String| npz::read(work.path().join(file)).unwrap().remove(0).1;
    *variables = stores.iter().map(read).collect();
    results.iter().map(read).collect()
}

/// Has MLIR's validator, which knows the profiles and extensions, hold the model to a target.
pub fn validate(model: &Path, target: tosa::Target) {
    let work = tempfile::tempdir().unwrap();
    let text = work.path().join("model.mlir");
    succeed(
        Command::new(packaged("tosa_tools/bin/tosa-translate"))
            .arg("--deserialize")
            .arg(model)
            .arg("-o")
            .arg(&text),
    );
    let (profiles, extensions): (Vec<_>, Vec<_>) =
        target.features().partition(|feature| matches!(feature, tosa::Feature::Int | tosa::Feature::Fp));
    let profiles = profiles.iter().map(|profile| format!("pro_{profile}").to_lowercase()).join(",");
    let mut target = format!("--tosa-attach-target=specification_version=1.0 level=8k profiles={profiles}");
    if !extensions.is_empty() {
        target += &format!(" extensions={}", extensions.iter().format(","));
    }
    succeed(
        Command::new(packaged("tosa_tools/bin/tosa-opt"))
            .arg(text)
            .args([&target, "--tosa-validate=strict-op-spec-alignment"]),
    );
}

/// Compiles with Vela, and gives its estimate of the cycles.
pub fn vela(model: &Path, accelerator: &str) -> f64 {
    let work = tempfile::tempdir().unwrap();
    let mut command = Command::new(programs().join("vela"));
    command.arg(model).args(["--accelerator-config", accelerator, "--output-format", "raw", "--output-dir"]);
    succeed(command.arg(work.path()));
    let mut files = fs::read_dir(&work).unwrap().map(|entry| entry.unwrap().path());
    let summary = files.find(|path| path.extension().is_some_and(|extension| extension == "csv")).unwrap();
    let summary = fs::read_to_string(summary).unwrap();
    let (titles, cells) = summary.lines().map(|line| line.split(',')).next_tuple().unwrap();
    titles.zip(cells).find(|&(title, _)| title == "cycles_total").unwrap().1.parse().unwrap()
}

/// Converts to VGF, and gives the file's bytes.
pub fn vgf(model: &Path) -> Vec<u8> {
    let work = tempfile::tempdir().unwrap();
    let output = work.path().join("model.vgf");
    succeed(Command::new(programs().join("model-converter")).arg("-i").arg(model).arg("-o").arg(&output));
    fs::read(output).unwrap()
}
