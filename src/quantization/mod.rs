//! Handing the user's options and data to the quantizer.

mod advice;
mod calibration;

pub(crate) use advice::{described, refusal, worded};
pub(crate) use calibration::{Calibration, Lead};
use graph::{DType, Graph, Op, Tensor};
use quant::{Figure, Goal, Quantized, Quantizer, Restructuring, Width};
use tosa::Feature;

use crate::error::{Error, Result};
use crate::{Effort, NarrowFloat, Objective, Options, Plan, Precision};

const HOW: &str = "--quantize int8 --calibration DATA.npz, with some tens of typical inputs in DATA.npz";

const FEW_SAMPLES: usize = 8;

/// Whether the graph is to be lowered in integers. Fails if the options and the target cannot agree.
pub(crate) fn is_wanted(graph: &Graph, options: &Options) -> Result<bool> {
    let target = options.target;
    let [has_int, has_fp] = [Feature::Int, Feature::Fp].map(|profile| target.0.has(profile));
    let asked = options.quantize.is_some() || options.plan.is_some();
    if let Some(narrow) = options.narrow {
        return check_narrowing(graph, narrow, options).map(|()| false);
    }
    if !has_int && asked {
        let error = Error::new(format!("{target} cannot run a quantized model"));
        Err(error.help("choose a target with the INT profile, such as TOSA-1.0+INT, or leave out --quantize"))
    } else if asked || arrives_quantized(graph) {
        Ok(has_int)
    } else if !has_fp && has_floats(graph) {
        Err(Error::new(format!("the model computes in float, and {target} has only integers"))
            .help(format!("add {HOW}")))
    } else if let Some(given) = first_choice(options) {
        Err(Error::new(format!("{given} was given, but nothing is to be quantized"))
            .help("add --quantize int8"))
    } else {
        Ok(!has_fp)
    }
}

fn check_narrowing(graph: &Graph, narrow: NarrowFloat, options: &Options) -> Result<()> {
    let target = options.target;
    let quantizing = [("--quantize", options.quantize.is_some()), ("--plan", options.plan.is_some())];
    let quantizing = quantizing.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag));
    if !target.0.has(Feature::Fp) {
        Err(Error::new(format!("--narrow was given, and {target} has only integers"))
            .help(format!("choose a target with floats, such as vgf, or replace it with {HOW}")))
    } else if let Some(flag) = quantizing.or(first_choice(options)) {
        Err(Error::new(format!("--narrow keeps the model in float, and {flag} is for quantizing it"))
            .help("leave out one of them"))
    } else if narrow == NarrowFloat::Bfloat16 && !target.0.has(Feature::Bf16) {
        Err(Error::new(format!("{target} has no bfloat16"))
            .help(format!("pass --target {target}+bf16, or --narrow float16")))
    } else if arrives_quantized(graph) {
        Err(Error::new("--narrow is for a float model, and this one is quantized").help("leave out --narrow"))
    } else {
        Ok(())
    }
}

/// The plan for a model that stays in float.
pub(crate) fn in_float(
    graph: Graph,
    example: Option<Vec<Tensor>>,
    lead: Lead<'_>,
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<Quantized> {
    let imported = !graph.nodes().any(|(_, node)| matches!(node.op, Op::Opaque(..)));
    let dtype = match options.narrow.filter(|_| imported) {
        Some(NarrowFloat::Float16) => DType::F16,
        Some(NarrowFloat::Bfloat16) => DType::BF16,
        None => {
            let plan = quant::Plan::float(&graph);
            return Ok(Quantized::plain(graph, plan));
        }
    };
    let calibration =
        options.calibration.as_ref().map(|data| Calibration::new(data, &graph, lead, options)).transpose()?;
    notes.extend(calibration.iter().flat_map(|calibration| calibration.notes.clone()));
    let example = example.map(|inputs| vec![inputs]);
    let (samples, seen): (Option<&dyn quant::Samples>, _) = match (&calibration, &example) {
        (Some(calibration), _) => (Some(calibration), None),
        (None, Some(example)) => (Some(example), Some("only the model's example")),
        (None, None) => (None, Some("no input")),
    };
    if let Some(seen) = seen.filter(|_| dtype == DType::F16) {
        notes.push(format!("{seen} was checked for values that overflow float16; --calibration DATA.npz checks typical inputs"));
    }
    let (plan, warnings) = quant::narrow(&graph, dtype, samples).map_err(refusal)?;
    Ok(Quantized {
        warnings: warnings.into_iter().map(Into::into).collect(),
        ..Quantized::plain(graph, plan)
    })
}

/// The flag of an option that is set, and that steers the making of a plan.
fn first_choice(options: &Options) -> Option<&'static str> {
    let given = [
        ("--calibration", options.calibration.is_some() && options.narrow.is_none()),
        ("--weight-bits", options.weight_bits.is_some()),
        ("--effort", options.effort != Effort::default()),
        ("--settings", options.settings.is_some()),
        ("--min-sqnr", options.min_sqnr.is_some()),
        ("--optimize", options.optimize.is_some() && options.plan.is_none()),
        ("--input-type", options.input_type.is_some()),
        ("--output-type", options.output_type.is_some()),
    ];
    given.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
}

fn arrives_quantized(graph: &Graph) -> bool {
    graph.nodes().any(|(_, node)| match &node.op {
        Op::Map(graph::Function::Chain(chain)) => {
            chain.steps.iter().any(|step| matches!(step, graph::Step::FakeQuant(..)))
        }
        op => matches!(op, Op::FakeQuant(_)),
    })
}

/// The end of a sentence of help, with the option that can still make an output more accurate.
pub(crate) fn remedy_for_accuracy(graph: &Graph, is_float: bool, options: &Options) -> &'static str {
    let has_wider = [Feature::Int16, Feature::Fp].into_iter().any(|feature| options.target.0.has(feature));
    if options.narrow.is_some() {
        ", and without --narrow they keep it"
    } else if arrives_quantized(graph) || options.min_sqnr.is_some() {
        ""
    } else if options.weight_bits.is_some_and(|bits| bits < 8) {
        ", and more --weight-bits may win it back"
    } else if !has_wider {
        ", and a target with int16 can give them more bits"
    } else if is_float {
        ", and --min-sqnr gives them more bits"
    } else {
        // The search goes by SQNR, which says little about integers.
        ", and --settings can give them more bits"
    }
}

fn has_floats(graph: &Graph) -> bool {
    graph.nodes().any(|(_, node)| node.ty.dtype.is_float())
}

/// Changes the whole model before any part of it is quantized, and says how.
pub(crate) fn restructure(graph: Graph, lead: Lead<'_>, options: &Options) -> Result<(Graph, Restructuring)> {
    match (&options.plan, &options.calibration) {
        (Some(Plan(saved)), _) => {
            saved.restructuring.apply(graph).map(|graph| (graph, saved.restructuring.clone()))
        }
        (None, Some(data)) if quantizer(options).may_restructure(&graph) => {
            let samples = Calibration::new(data, &graph, lead, options)?;
            quantizer(options).restructure(graph, &samples)
        }
        (None, _) => Ok((graph, Restructuring::default())),
    }
    .map_err(refusal)
}

pub(crate) fn quantize(
    quantizer: &Quantizer<'_>,
    graph: Graph,
    example: Option<Vec<Tensor>>,
    lead: Lead<'_>,
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<Quantized> {
    if let Some(Plan(saved)) = &options.plan {
        if let Some(flag) = first_choice(options) {
            let error =
                Error::new(format!("{flag} was given with --plan, but a plan leaves nothing to decide"));
            return Err(error.help("leave out one of them; a plan can be edited"));
        }
        return quantizer.replay(graph, saved).map_err(refusal);
    }
    if options.calibration.is_none() && has_floats(&graph) && !arrives_quantized(&graph) {
        return Err(Error::new("quantizing a float model needs calibration data").help(format!("pass {HOW}")));
    }
    let calibration =
        options.calibration.as_ref().map(|data| Calibration::new(data, &graph, lead, options)).transpose()?;
    notes.extend(calibration.iter().flat_map(|calibration| calibration.notes.clone()));
    if let Some(count @ ..FEW_SAMPLES) = calibration.as_ref().map(quant::Samples::count) {
        notes.push(format!("the calibration data has only {count} of the tens of samples that ranges need, so other inputs may be clipped"));
    }
    let data = match (&calibration, &example) {
        (Some(calibration), _) => quant::Data::Calibration(calibration),
        (None, Some(example)) => quant::Data::Example(example),
        (None, None) => quant::Data::Absent,
    };
    let quantized = quantizer.quantize(graph, data).map_err(refusal)?;
    notes.extend(advice::notes(&quantized.decisions));
    Ok(quantized)
}

/// A plan for a dry run: the real one if it can be had without data, else one with made-up ranges.
pub(crate) fn dry_run(graph: &Graph, example: Option<Vec<Tensor>>, options: &Options) -> Result<Quantized> {
    let imported = !graph.nodes().any(|(_, node)| matches!(node.op, Op::Opaque(..)));
    if imported && (options.plan.is_some() || options.calibration.is_none() && arrives_quantized(graph)) {
        return quantize(
            &quantizer(options),
            graph.clone(),
            example,
            Lead::default(),
            options,
            &mut Vec::new(),
        );
    }
    made_up(graph, options)
}

pub(crate) fn made_up(graph: &Graph, options: &Options) -> Result<Quantized> {
    let plan = quantizer(options).dry_run(graph).map_err(refusal)?;
    Ok(Quantized::plain(graph.clone(), plan))
}

pub(crate) fn quantizer(options: &Options) -> Quantizer<'_> {
    let width = |precision| match precision {
        Precision::Int8 => Width::Int8,
        Precision::Int16 => Width::Int16,
    };
    let activations = options.quantize.map_or(Width::Int8, width);
    let [input_width, output_width] = [options.input_type, options.output_type].map(|it| it.map(width));
    let effort = match options.effort {
        Effort::Low => quant::Effort::Low,
        Effort::Normal => quant::Effort::Normal,
        Effort::High => quant::Effort::High,
    };
    let goal = |objective| {
        let crate::Deployment { max_cycles, max_flash, max_sram, .. } = options.board;
        let figure = match objective {
            Objective::Accuracy => Figure::Noise,
            Objective::Cycles => Figure::Cycles,
            Objective::Flash => Figure::Flash,
        };
        Goal { figure, max_cycles, max_flash, max_sram }
    };
    let weight_bits = options.weight_bits.unwrap_or(quant::Options::default().weight_bits);
    Quantizer {
        options: quant::Options {
            activations,
            weight_bits,
            effort,
            input_width,
            output_width,
            min_sqnr: options.min_sqnr,
            goal: options.optimize.map(goal),
        },
        settings: options.settings.clone().unwrap_or_default().0,
        target: &options.target.0,
        judge: None,
        trace: options.trace.clone(),
    }
}
