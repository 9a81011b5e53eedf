//! What we accept for an NPU, Vela compiles, and it is as accurate there as on plain TOSA.
//!
//! `TOSAIC_RANDOM_MODELS` sets the number of models for each family. A model is fixed by its seed, and a failure
//! prints both. The TOSA files stay in `target/tmp/random-models`.

mod generator;

use std::fs;
use std::path::Path;

use graph::{Graph, Interpreter, Tensor};
use itertools::Itertools;
use passes::{Accelerator, Encoding, Family, IoLayout, Lowered, Target};
use quant::{Quantized, Width};
use rayon::prelude::*;

use self::generator::Model;
use crate::support::arm;

const SAMPLES: usize = 4;

/// A model's text, and what became of it.
struct Outcome {
    title: String,
    accelerator: Accelerator,
    result: Result<Accepted, String>,
}

struct Accepted {
    flatbuffer: Vec<u8>,
    sqnr: f64,
    plain_sqnr: f64,
}

fn lower(graph: &Graph, samples: &Vec<Vec<Tensor>>, width: Width, target: Target) -> Result<Lowered, String> {
    let graph = passes::lay_out(&passes::simplify(graph), IoLayout::Torch);
    let graph = passes::fuse_tables(&passes::expand(&graph));
    let options = quant::Options { activations: width, ..quant::Options::default() };
    let Quantized { graph, plan, .. } = quant::quantize(graph, Some(samples), &options, target.abilities())
        .map_err(|error| error.to_string())?;
    passes::lower(&graph, &plan, &target).map_err(|refusals| refusals.iter().join("\n"))
}

/// Of all samples' results against float, in dB.
fn sqnr(graph: &Graph, samples: &[Vec<Tensor>], lowered: &Lowered) -> f64 {
    let (interpreter, executor) = (Interpreter::new(graph), tosa::Executor::new(&lowered.graph).unwrap());
    let (mut signal, mut noise) = (0.0, 0.0);
    for sample in samples {
        let used = sample.iter().zip(&lowered.inputs).filter_map(|(x, encoding)| Some((x, (*encoding)?)));
        let encode = |((x, encoding), &port): ((&Tensor, _), _)| {
            let codes = x.values().map(|real| match encoding {
                Encoding::Plain => real,
                Encoding::Quantized(quantization) => quantization.code(real).into(),
            });
            tosa::Tensor::from_floats(lowered.graph[port].dtype, x.shape(), codes)
        };
        let got = executor.run(&used.zip(lowered.graph.inputs()).map(encode).collect_vec()).unwrap();
        for (code, exact) in
            got[0].to_floats().into_iter().zip_eq(interpreter.run(sample).unwrap()[0].values())
        {
            let real = match lowered.outputs[0] {
                Encoding::Plain => code,
                Encoding::Quantized(quantization) => quantization.real(code as i32),
            };
            (signal, noise) = (signal + exact * exact, noise + (real - exact).powi(2));
        }
    }
    if noise == 0.0 { f64::INFINITY } else { 10.0 * (signal / noise).log10() }
}

fn attempt(seed: u64, accelerator: Accelerator) -> Outcome {
    let model = Model::new(seed);
    let (width, plain) = match seed % 5 {
        4 => (Width::Int16, "TOSA-1.0+INT+int16"),
        _ => (Width::Int8, "TOSA-1.0+INT"),
    };
    let (graph, samples) = (model.graph(), model.samples(SAMPLES));
    let title = format!("seed {seed}, {accelerator}, {width:?}:\n{model}");
    let judge = || {
        let fitted = lower(&graph, &samples, width, Target::Ethos(accelerator))?;
        assert_eq!(fitted.graph.validate(Target::Ethos(accelerator).tosa()), Ok(()));
        Ok(Accepted {
            flatbuffer: fitted.graph.to_bytes().unwrap(),
            sqnr: sqnr(&graph, &samples, &fitted),
            plain_sqnr: sqnr(&graph, &samples, &lower(&graph, &samples, width, plain.parse().unwrap())?),
        })
    };
    let result =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(judge)).unwrap_or_else(|_| panic!("{title}"));
    Outcome { title, accelerator, result }
}

fn check(family: Family, first_seed: u64) {
    let count = std::env::var("TOSAIC_RANDOM_MODELS").map_or(10, |count| count.parse().unwrap());
    let sizes = Accelerator::all().filter(|accelerator| accelerator.family == family).collect_vec();
    let outcomes: Vec<_> = (0..count)
        .into_par_iter()
        .map(|at| attempt(first_seed + at as u64, sizes[at / 5 % sizes.len()]))
        .collect();

    let work = Path::new(env!("CARGO_TARGET_TMPDIR")).join("random-models");
    fs::create_dir_all(&work).unwrap();
    let (mut jobs, mut titles, mut faults) = (Vec::new(), Vec::new(), Vec::new());
    for (seed, Outcome { title, accelerator, result }) in (first_seed..).zip(outcomes) {
        match result {
            Err(refusal) => println!("refused: {title}\n{refusal}\n"),
            Ok(Accepted { flatbuffer, sqnr, plain_sqnr }) => {
                if sqnr < plain_sqnr - 1.0 && sqnr <= 30.0 {
                    faults.push(format!("{sqnr:.1} dB for {plain_sqnr:.1}: {title}"));
                }
                let path = work.join(format!("{seed}.tosa"));
                fs::write(&path, flatbuffer).unwrap();
                jobs.push((path, accelerator.to_string()));
                titles.push(title);
            }
        }
    }
    let rejections = arm::vela_rejections(&jobs).into_iter().zip(titles);
    faults.extend(rejections.filter_map(|(rejection, title)| Some(format!("Vela: {}: {title}", rejection?))));
    println!("{family}: {} of {count} accepted, {} faults", jobs.len(), faults.len());
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert!(jobs.len() * 10 >= count * 9, "only {} of {count} are accepted", jobs.len());
}

#[test]
fn on_u55() {
    check(Family::U55, 55_000);
}

#[test]
fn on_u65() {
    check(Family::U65, 65_000);
}

#[test]
fn on_u85() {
    check(Family::U85, 85_000);
}
