//! The quantizer's findings and refusals, with their remedies in the command line's words.

use itertools::Itertools;
use quant::{Finding, Precision, Remedy};

use crate::error::{Error, ErrorKind};

pub(crate) fn worded(Finding { diagnostic, remedy }: Finding) -> graph::Diagnostic {
    let ways = diagnostic.help.clone().into_iter().chain(remedy.map(advice));
    graph::Diagnostic { help: ways.reduce(|first, second| format!("{first}, or {second}")), ..diagnostic }
}

pub(super) fn refusal(error: quant::Error) -> Error {
    match error {
        quant::Error::Layers(findings) => Error::about_layers(findings.into_iter().map(worded)),
        quant::Error::Invalid { problem, remedy } => {
            remedy.map(advice).into_iter().fold(Error::new(problem), Error::help)
        }
        quant::Error::Lacking { problem, precision } => {
            Error::unsupported(problem).help(advice(Remedy::TargetWith(precision)))
        }
        quant::Error::Samples(cause) => cause.downcast().map_or_else(Error::new, |error: Box<Error>| *error),
        quant::Error::OutOfReach { wanted, reached, remedies } => Error::new(format!(
            "{wanted} dB cannot be reached: with every layer raised, the SQNR is {reached:.1} dB"
        ))
        .of_kind(ErrorKind::OverBudget)
        .help(["ask for less".to_owned()].into_iter().chain(remedies.into_iter().map(advice)).join(", or ")),
    }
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
