//! Running what Vela made on the simulator, against the TOSA executor.

use itertools::{Itertools, izip};
use rayon::prelude::*;
use tosa::{Executor, Graph, Tensor};

use super::blame;
use super::trial::{Trial, Trials};
use crate::binary::{Binary, Failure, Npu};
use crate::error::{Diagnostic, Error, ErrorKind, Result};
use crate::program::Program;

const MOST_TRIALS: u64 = 8;
/// Trials are added up to this many multiply-accumulates and elements in all. That is a small part of the time that
/// Vela takes to start.
const WORK: u64 = 10_000_000;
/// Beyond this work, a second trial would take a tenth of the build's time, and one already tries millions of values.
const LARGE_MODEL: u64 = 100_000_000;

enum Outcome {
    Same,
    /// How the binary is wrong.
    Differs(String),
    /// Why there is no telling.
    Unknown(String),
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        match failure.is_simulators_limit() {
            true => Self::Unknown(failure.to_string()),
            false => Self::Differs(format!("the simulator stops: {failure}")),
        }
    }
}

/// The first calibration sample, if there is one, and then seeded inputs. Fails if the graph is defined for none.
pub(super) fn trials(program: &Program) -> Result<Vec<Trial>> {
    let (count, mut source) = (trial_count(program), Trials::new(program)?);
    let mut trials = Vec::from_iter(program.calibration_sample().and_then(|it| source.given(&it).ok()));
    while trials.len() < count {
        match source.seeded() {
            Ok(trial) => trials.push(trial),
            Err(cause) if trials.is_empty() => return Err(cause),
            Err(_) => break,
        }
    }
    Ok(trials)
}

fn trial_count(program: &Program) -> usize {
    let graph = program.graph();
    let elements: usize = graph.operators().iter().map(|operator| graph[operator.output].count()).sum();
    let work = graph.summary().macs + elements as u64;
    // Only a second call has state that the model made.
    let fewest = if work > LARGE_MODEL && program.interface.state.is_empty() { 1 } else { 2 };
    (WORK / work.max(1)).clamp(fewest, MOST_TRIALS) as usize
}

/// Fails if `binary` gives other bytes than `program`, and gives a warning if that cannot be told. `compile` does to
/// another graph what made `binary`.
pub(super) fn verify(
    program: &Program,
    binary: &Binary,
    trials: Result<Vec<Trial>>,
    compile: impl Fn(&Graph) -> Option<Binary>,
) -> Result<Option<Diagnostic>> {
    let unverified = |cause: &str| {
        Ok(Some(Diagnostic::new(format!(
            "what Vela made could not be checked: {cause}\n  help: compare its outputs on a board with those \
             that `tosaic run` gives for the .tosa"
        ))))
    };
    let trials = match trials {
        Ok(trials) => trials,
        Err(cause) => {
            return unverified(&format!("no input was found for which the model is defined: {cause}"));
        }
    };
    let [_, outputs] = program.ports_in_file_order();
    let names = outputs.iter().map(|port| format!("output `{}`", port.name)).collect_vec();
    match judge(binary, &trials, &names) {
        Outcome::Same => Ok(None),
        Outcome::Unknown(cause) => unverified(&cause),
        Outcome::Differs(how) => {
            let differs = |start: &Graph| start_differs(program.graph(), start, &trials, &compile);
            Err(miscompiled(program, &how, differs))
        }
    }
}

/// Whether `binary` is seen to give the bytes of `program`.
pub(super) fn is_right(program: &Program, binary: &Binary) -> bool {
    let names = vec![String::new(); binary.outputs.len()];
    trials(program).is_ok_and(|trials| matches!(judge(binary, &trials, &names), Outcome::Same))
}

/// A trial that differs counts, even if the simulator cannot tell what another gives.
fn judge(binary: &Binary, trials: &[Trial], names: &[String]) -> Outcome {
    let npu = match Npu::load(binary) {
        Ok(npu) => npu,
        Err(failure) => return failure.into(),
    };
    let outcome = |trial: &Trial| {
        npu.run(&trial.inputs).map_or_else(Outcome::from, |got| compare(names, got, &trial.outputs))
    };
    let outcomes: Vec<_> = trials.par_iter().map(outcome).collect();
    outcomes.into_iter().fold(Outcome::Same, |worst, next| match (&worst, &next) {
        (Outcome::Same, _) | (Outcome::Unknown(_), Outcome::Differs(_)) => next,
        _ => worst,
    })
}

fn compare(names: &[String], got: Vec<Vec<i64>>, expected: &[Tensor]) -> Outcome {
    let difference = izip!(names, got, expected).find_map(|(name, got, expected)| {
        let (all, pairs) = (got.len(), izip!(got, expected.to_ints()));
        let wrong = pairs.filter(|(got, expected)| got != expected).collect_vec();
        let (got, expected) = wrong.first()?;
        Some(format!(
            "on the simulator, {name} differs in {} of {all} elements; the first is {got}, not {expected}",
            wrong.len()
        ))
    });
    difference.map_or(Outcome::Same, Outcome::Differs)
}

/// Whether a start of the `whole` graph is compiled wrongly; `None` if that cannot be told.
fn start_differs(
    whole: &Graph,
    start: &Graph,
    trials: &[Trial],
    compile: impl Fn(&Graph) -> Option<Binary>,
) -> Option<bool> {
    let (binary, executor) = (compile(start)?, Executor::new(start).ok()?);
    // Vela drops the inputs that the start does not read.
    let place = |name: &str| whole.inputs().iter().position(|&id| whole[id].name == name);
    let places: Vec<_> = binary.inputs.iter().map(|input| place(&input.port.name)).collect::<Option<_>>()?;
    let trial = |Trial { inputs, .. }: &Trial| {
        let outputs = executor.run(inputs).ok()?;
        Some(Trial {
            inputs: places.iter().map(|&place| inputs[place].clone()).collect(),
            outputs,
            wires: Vec::new(),
        })
    };
    let trials: Vec<_> = trials.iter().map(trial).collect::<Option<_>>()?;
    let names = start.outputs().iter().map(|&id| start[id].name.clone()).collect_vec();
    match judge(&binary, &trials, &names) {
        Outcome::Same => Some(false),
        Outcome::Differs(_) => Some(true),
        Outcome::Unknown(_) => None,
    }
}

fn miscompiled(program: &Program, how: &str, differs: impl Fn(&Graph) -> Option<bool>) -> Error {
    const HELP: &str = "write the layer in another way or choose another target, and please report this; \
                        --no-verify writes the file as it is";
    match blame::first_layer(program, differs) {
        Some(origin) => {
            let problem = "is the first that Vela compiles to other numbers than the TOSA graph's";
            Error::about_layers([graph::Diagnostic::new(origin, problem).limit(how).help(HELP)])
                .of_kind(ErrorKind::Tool)
        }
        None => Error::tool(format!("what Vela made is not the TOSA graph: {how}"))
            .help("try the release of Vela that the docs name; --no-verify writes the file as it is"),
    }
}
