//! The outside evidence: Vela's streams for TFLite models must give the bytes of TFLite Micro's kernels.
//!
//! `cases.py` has the models. `proven.tsv` has the modes that their streams use, each with its first case.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use expect_test::expect_file;
use itertools::Itertools;
use serde::Deserialize;
use tosaic_simulator::{Accelerator, Family, Fault, Mode, Simulator};

static JOBS: LazyLock<Vec<Job>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tflite_micro/prepare.py");
    let lines =
        rig::succeed(Command::new(rig::programs().join("python")).arg("-B").arg(script).arg(folder.path()));
    lines.lines().map(|line| Job::open(serde_json::from_str(line).unwrap(), folder.path())).collect()
});

/// A line that `prepare.py` prints.
#[derive(Clone, Deserialize)]
struct Listing {
    case: String,
    stem: String,
    samples: usize,
    arena: usize,
    cache: usize,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
}

#[derive(Clone, Deserialize)]
struct Port {
    offset: usize,
    bytes: usize,
}

/// One case, compiled for one NPU. The inputs and the answers are those of all samples, end to end.
#[derive(Clone)]
struct Job {
    listing: Listing,
    commands: Vec<u8>,
    constants: Vec<u8>,
    inputs: Vec<u8>,
    answers: Vec<u8>,
}

impl Job {
    fn open(listing: Listing, folder: &Path) -> Self {
        let read = |stem: &str, kind: &str| fs::read(folder.join(format!("{stem}.{kind}"))).unwrap();
        Self {
            commands: read(&listing.stem, "commands"),
            constants: read(&listing.stem, "constants"),
            inputs: read(&listing.case, "inputs"),
            answers: read(&listing.case, "outputs"),
            listing,
        }
    }

    fn load(&self) -> Result<Simulator, Fault> {
        Simulator::load(&self.commands, &self.constants)
    }

    fn wrong_bytes(&self) -> Result<usize, Fault> {
        let (simulator, listing) = (self.load()?, &self.listing);
        let (mut inputs, mut results) = (&self.inputs[..], Vec::<u8>::new());
        for _ in 0..listing.samples {
            let mut memory = simulator.memory(listing.arena, listing.cache);
            for port in &listing.inputs {
                memory.write(port.offset, inputs.split_off(..port.bytes).unwrap())?;
            }
            simulator.run(&mut memory)?;
            for port in &listing.outputs {
                results.extend(memory.read(port.offset, port.bytes)?);
            }
        }
        Ok(results.iter().zip_eq(&self.answers).filter(|(result, answer)| result != answer).count())
    }
}

#[test]
fn every_case_gives_tflite_micros_bytes() {
    let mut faults = JOBS.iter().filter_map(|job| match job.wrong_bytes() {
        Ok(0) => None,
        Ok(wrong) => Some(format!("{}: {wrong} of {} bytes differ", job.listing.stem, job.answers.len())),
        Err(fault) => Some(format!("{}: {fault}", job.listing.stem)),
    });
    let faults = faults.join("\n");
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn the_cases_reach_every_npu_and_the_modes_that_are_listed() {
    let mut accelerators = BTreeSet::new();
    let mut proofs = BTreeMap::<Mode, BTreeMap<Family, &str>>::new();
    for job in JOBS.iter() {
        let simulator = job.load().unwrap();
        accelerators.insert(simulator.accelerator().to_string());
        for mode in simulator.modes() {
            proofs
                .entry(mode)
                .or_default()
                .entry(simulator.accelerator().family)
                .or_insert(&job.listing.case);
        }
    }
    assert_eq!(accelerators, Accelerator::all().map(|accelerator| accelerator.to_string()).collect());

    let families = [Family::U55, Family::U65, Family::U85];
    let rows = proofs.iter().map(|(mode, cases)| {
        format!("{mode}\t{}\n", families.iter().map(|family| cases.get(family).unwrap_or(&"-")).format("\t"))
    });
    expect_file!["proven.tsv"].assert_eq(&format!(
        "mode\t{}\n{}",
        families.iter().format("\t"),
        rows.format("")
    ));
}

#[test]
fn damage_to_a_real_stream_or_its_weights_ends_without_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut right, mut wrong, mut refused) = (0, 0, 0);
    for job in JOBS.iter().cycle().take(5000) {
        let mut job = job.clone();
        job.listing.samples = 1;
        job.answers.truncate(job.listing.outputs.iter().map(|port| port.bytes).sum());
        let in_weights = !job.constants.is_empty() && random.u8(..3) == 0;
        let bytes = if in_weights { &mut job.constants } else { &mut job.commands };
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = if random.bool() { bytes[at] ^ 1 << random.u8(..8) } else { random.u8(..) };
        }
        if random.u8(..20) == 0 {
            bytes.truncate(random.usize(..bytes.len()));
        }
        *match job.wrong_bytes() {
            Ok(0) => &mut right,
            Ok(_) => &mut wrong,
            Err(_) => &mut refused,
        } += 1;
    }
    assert!(right.min(wrong).min(refused) > 250, "{right} right, {wrong} wrong and {refused} refused");
}
