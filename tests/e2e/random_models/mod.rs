//! What we accept for an NPU gives the TOSA executor's bytes there, and is as accurate as on plain TOSA.
//!
//! `TOSAIC_RANDOM_MODELS` gives the seeds, as in `0..3000`. A seed fixes a model, its NPU and its width, and a failure
//! prints them all, with the TOSA operators at fault.

mod generator;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ethos::Accelerator;
use graph::{Graph, Interpreter, Tensor};
use itertools::{Itertools, izip};
use lower::{Encoding, Lowered, Target};
use passes::Pipeline;
use quant::{Data, Quantized, Quantizer, Width};
use rayon::prelude::*;

use self::generator::Model;

const SAMPLES: usize = 4;
/// Five for each of the eleven NPUs, of which one is in int16.
const SEEDS: Range<u64> = 0..55;

enum Failure {
    Refused(String),
    Wrong(String),
}

fn lower(graph: &Graph, samples: &Vec<Vec<Tensor>>, width: Width, target: Target) -> Result<Lowered, String> {
    let graph = Pipeline::default().run(graph.clone(), |_| true).unwrap().graph;
    let options = quant::Options { activations: width, ..quant::Options::default() };
    let Quantized { graph, plan, .. } = Quantizer { options, ..Quantizer::new(&target) }
        .quantize(graph, Data::Calibration(samples))
        .map_err(|error| format!("{error:?}"))?;
    lower::lower(&graph, &plan, &target, &Default::default()).map_err(|refusals| refusals.iter().join("\n"))
}

/// A sample, as the lowered graph takes it.
fn encode(sample: &[Tensor], lowered: &Lowered) -> Vec<tosa::Tensor> {
    let used = sample.iter().zip(&lowered.inputs).filter_map(|(x, encoding)| Some((x, (*encoding)?)));
    let encode = |((x, encoding), &port): ((&Tensor, _), _)| {
        let codes = x.values().map(|real| match encoding {
            Encoding::Plain => real,
            Encoding::Quantized(quantization) => quantization.code(real).into(),
        });
        tosa::Tensor::from_floats(lowered.graph[port].dtype, x.shape(), codes)
    };
    used.zip(lowered.graph.inputs()).map(encode).collect()
}

/// Of all samples' results against the interpreter's, in dB.
fn sqnr(graph: &Graph, samples: &[Vec<Tensor>], lowered: &Lowered) -> Result<f64, String> {
    let (interpreter, executor) = (Interpreter::new(graph), tosa::Executor::new(&lowered.graph).unwrap());
    let (mut signal, mut noise) = (0.0, 0.0);
    for sample in samples {
        let outputs = executor.run(&encode(sample, lowered)).map_err(|error| error.to_string())?;
        for (got, exact, encoding) in izip!(outputs, interpreter.run(sample).unwrap(), &lowered.outputs) {
            for (code, exact) in
                got.to_floats().into_iter().zip_eq(exact.values()).filter(|(_, exact)| exact.is_finite())
            {
                let real = match encoding {
                    Encoding::Plain => code,
                    Encoding::Quantized(quantization) => quantization.real(code as i32),
                };
                (signal, noise) = (signal + exact * exact, noise + (real - exact).powi(2));
            }
        }
    }
    Ok(if noise == 0.0 { f64::INFINITY } else { 10.0 * (signal / noise).log10() })
}

/// The few operators that the NPU gets wrong, although no limit rules them out.
fn culprits(graph: &tosa::Graph, accelerator: Accelerator, samples: &[Vec<tosa::Tensor>]) -> tosa::Graph {
    let fails = |graph: &tosa::Graph, inputs: &[tosa::Tensor]| {
        ethos::misfits(graph, accelerator).is_empty()
            && rig::agrees(graph, accelerator, &[inputs.to_vec()]).is_err()
    };
    rig::shrink(graph, samples.iter().find(|inputs| fails(graph, inputs)).unwrap_or(&samples[0]), fails)
}

fn judge(model: &Model, accelerator: Accelerator, width: Width) -> Result<(), Failure> {
    let (graph, samples) = (model.graph(), model.samples(SAMPLES));
    let plain = if width == Width::Int16 { "TOSA-1.0+INT+int16" } else { "TOSA-1.0+INT" };
    let plain = lower(&graph, &samples, width, plain.parse().unwrap()).map_err(Failure::Refused)?;
    // The executor refuses a model whose int32 sums overflow.
    let plain_sqnr = sqnr(&graph, &samples, &plain).map_err(Failure::Refused)?;
    let fitted = lower(&graph, &samples, width, Target::Ethos(accelerator)).map_err(Failure::Refused)?;
    assert_eq!(fitted.graph.validate(Target::Ethos(accelerator).tosa()), Ok(()));

    let sqnr = sqnr(&graph, &samples, &fitted).map_err(Failure::Wrong)?;
    let codes = samples.iter().map(|sample| encode(sample, &fitted)).collect_vec();
    rig::agrees(&fitted.graph, accelerator, &codes).map_err(|fault| {
        Failure::Wrong(format!("{fault}\n{}", culprits(&fitted.graph, accelerator, &codes)))
    })?;
    let is_exact = graph.nodes().all(|(_, node)| !node.ty.dtype.is_float());
    let is_near = sqnr >= plain_sqnr - 1.0 || sqnr > 30.0;
    if is_exact && sqnr.is_finite() || !is_near {
        return Err(Failure::Wrong(format!("{sqnr:.1} dB for {plain_sqnr:.1}")));
    }
    Ok(())
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("TOSAIC_RANDOM_MODELS") else { return SEEDS };
    let (start, end) = text.split_once("..").expect("TOSAIC_RANDOM_MODELS is a range, as in 0..3000");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_npu_gives_the_executors_bytes() {
    let accelerators = Accelerator::all().collect_vec();
    let attempt = |seed: u64| {
        let (model, accelerator) = (Model::new(seed), accelerators[seed as usize % accelerators.len()]);
        let width = if seed % 5 == 4 { Width::Int16 } else { Width::Int8 };
        let outcome = catch_unwind(AssertUnwindSafe(|| judge(&model, accelerator, width)));
        let failure = outcome.unwrap_or_else(|_| Err(Failure::Wrong("a panic".to_owned()))).err()?;
        let (Failure::Refused(why) | Failure::Wrong(why)) = &failure;
        println!("seed {seed}, {accelerator}, {width:?}: {why}\n{model}\n");
        Some(failure)
    };
    let failures: Vec<_> = seeds().into_par_iter().filter_map(attempt).collect();
    let refused = failures.iter().filter(|failure| matches!(failure, Failure::Refused(_))).count();
    let (drawn, wrong) = (seeds().count(), failures.len() - refused);
    println!("{drawn} drawn, {refused} refused, {wrong} wrong");
    assert!(wrong == 0 && refused * 10 <= drawn);
}
