//! What TOSA cannot express, each with what to do instead.

use graph::{Builder, Diagnostic};

use crate::refusal::Refusal;

const CUT: &str = "cut the model there with --inputs or --outputs, and do this step outside it";

/// ONNX's names come before TFLite's.
const REFUSALS: &[Refusal] = &[
    Refusal {
        prefixes: "Random Bernoulli Multinomial RANDOM MULTINOMIAL",
        problem: "draws random numbers, which TOSA has no source of",
        help: "save the model with the noise as an input",
    },
    Refusal {
        prefixes: "NonZero Unique Compress WHERE UNIQUE SEGMENT_SUM",
        problem: "gives a result whose size depends on the data",
        help: CUT,
    },
    Refusal {
        prefixes: "Loop Scan SequenceMap WHILE IF",
        problem: "is control flow, which tosaic does not unroll",
        help: "save the model with its loops unrolled, or for one step with the state as inputs and outputs",
    },
    Refusal {
        prefixes: "DynamicQuantize MatMulInteger ConvInteger com.microsoft.DynamicQuantize com.microsoft.MatMulInteger",
        problem: "belongs to a model that chooses its scales at run time, and TOSA's are constants",
        help: "give tosaic the float model with --quantize, or one that is quantized statically, in QDQ form",
    },
    Refusal {
        prefixes: "com.microsoft.",
        problem: "is an operator of ONNX Runtime's own",
        help: "save the model without ONNX Runtime's graph optimizations, and in QDQ form if it is quantized",
    },
    Refusal {
        prefixes: "Flex",
        problem: "is an operator of TensorFlow itself",
        help: "convert the model again without SELECT_TF_OPS",
    },
];

pub(crate) fn missing_operator(builder: &Builder, name: &str) -> Diagnostic {
    Refusal::find(REFUSALS, name).unwrap_or(&Refusal::lacking(CUT)).at(builder)
}

pub(crate) fn missing_result(builder: &Builder, position: usize) -> Diagnostic {
    Diagnostic::new(&builder.origin(), format!("has a result, number {position}, that tosaic cannot compute"))
}

pub(crate) fn element_type(builder: &Builder, kind: &str) -> Diagnostic {
    Diagnostic::new(&builder.origin(), format!("holds {kind} elements, which tosaic has no type for"))
        .help("save the model with float32, float16 or a signed integer type there")
}

pub(crate) fn training(builder: &Builder) -> Diagnostic {
    Diagnostic::new(&builder.origin(), "is in training mode").help("save the model for inference")
}
