//! The quantizer's findings and refusals, with their remedies in the command line's words.

use itertools::Itertools;
use quant::{Decisions, Figure, Figures, Finding, Fitted, Precision, Remedy};

use crate::error::{Error, ErrorKind};
use crate::units;

pub(crate) fn worded(Finding { diagnostic, remedy }: Finding) -> graph::Diagnostic {
    let ways = diagnostic.help.clone().into_iter().chain(remedy.map(advice));
    graph::Diagnostic { help: ways.reduce(|first, second| format!("{first}, or {second}")), ..diagnostic }
}

pub(crate) fn refusal(error: quant::Error) -> Error {
    match error {
        quant::Error::Layers(findings) => Error::about_layers(findings.into_iter().map(worded)),
        quant::Error::Invalid { problem, remedy } => {
            remedy.map(advice).into_iter().fold(Error::new(problem), Error::help)
        }
        quant::Error::Lacking { problem, precision } => {
            Error::unsupported(problem).help(advice(Remedy::TargetWith(precision)))
        }
        quant::Error::Caller(cause) => cause.downcast().map_or_else(Error::new, |error: Box<Error>| *error),
        quant::Error::OutOfReach { wanted, reached, remedies } => Error::new(format!(
            "{wanted} dB cannot be reached: with every layer raised, the SQNR is {reached:.1} dB"
        ))
        .of_kind(ErrorKind::OverBudget)
        .help(["ask for less".to_owned()].into_iter().chain(remedies.into_iter().map(advice)).join(", or ")),
        quant::Error::NothingFits { nearest, binding } => {
            let limit = |figure: &Figure| match figure {
                Figure::Noise => ("--min-sqnr", format!("{:.1}", (nearest.sqnr_db() * 10.0).floor() / 10.0)),
                Figure::Cycles => ("--max-cycles", nearest.cycles.to_string()),
                Figure::Flash => ("--max-flash", format!("{}KiB", (nearest.flash / 1024.0).ceil())),
                Figure::Sram => ("--max-sram", format!("{}KiB", (nearest.sram / 1024.0).ceil())),
            };
            let limits = binding.iter().map(limit).collect_vec();
            let flags = limits.iter().map(|(flag, _)| flag).join(" and ");
            Error::new(format!(
                "no model was found that meets {flags}; the nearest has {}",
                described(nearest)
            ))
            .of_kind(ErrorKind::OverBudget)
            .help(format!(
                "{} gives that model",
                limits.iter().map(|(flag, value)| format!("{flag} {value}")).join(" ")
            ))
        }
    }
}

/// Such as `31.2 dB, 83,183 cycles, 22.50 KiB of flash and 8.00 KiB of SRAM`.
pub(crate) fn described(figures: Figures) -> String {
    let (cycles, [flash, sram]) = (
        units::count(figures.cycles as u64),
        [figures.flash, figures.sram].map(|it| units::bytes(it as u64)),
    );
    format!("{:.1} dB, {cycles} cycles, {flash} of flash and {sram} of SRAM", figures.sqnr_db())
}

/// What the quantizer decided that the user did not ask for in so many words.
pub(super) fn notes(Decisions { spared, raised, fitted }: &Decisions) -> impl Iterator<Item = String> {
    let spared = (!spared.is_empty()).then(|| {
        let layers = spared.iter().unique().join(", ");
        format!(
            "these layers keep 8-bit weights, since fewer would cost far more there than elsewhere: {layers}"
        )
    });
    let fitted = fitted.as_ref().map(|Fitted { before, after, held_back, layers, wide_values }| {
        let rows = layers.iter().map(|(layer, bits, is_pruned)| {
            format!("\n  {bits:.1} bits a weight  {layer}{}", if *is_pruned { ", pruned 2:4" } else { "" })
        });
        let default = match before == after {
            true => "it has the default's types and weights".to_owned(),
            false => format!("the default's types and weights give {}", described(*before)),
        };
        let judged = match held_back {
            0 => "there were too few samples to hold any back, so check it on others".to_owned(),
            count => format!("{count} samples were held back to judge it"),
        };
        let wide =
            if *wide_values > 0 { format!("\n  values in int16: {wide_values}") } else { String::new() };
        format!(
            "the search chose a model with {}\n  {default}\n  {judged}{wide}{}",
            described(*after),
            rows.format("")
        )
    });
    spared.into_iter().chain(raised.as_ref().map(ToString::to_string)).chain(fitted)
}

fn advice(remedy: Remedy) -> String {
    match remedy {
        Remedy::Calibrate => "give sample inputs with --calibration",
        Remedy::CalibrateAgain => "calibrate again, and save a new plan",
        Remedy::WidenLayer => "make this layer int16 with --settings",
        Remedy::MoreWeightBits => "give the weights more bits",
        Remedy::MoreEffort => "try --effort high",
        Remedy::TargetWith(Precision::Int8 | Precision::Int32) => {
            "choose a target with the INT profile, such as TOSA-1.0+INT"
        }
        Remedy::TargetWith(Precision::Int16) => "choose a target with int16, such as TOSA-1.0+INT+int16",
        Remedy::TargetWith(Precision::Float) => "choose a target with floats: vgf or TOSA-1.0+INT+FP",
        Remedy::Spell(name) => return format!("the nearest name is `{name}`"),
    }
    .to_owned()
}
