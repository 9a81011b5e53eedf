//! What TOSA cannot express, each with what to do instead.

use graph::{Builder, Diagnostic};

use crate::refusal::Refusal;

const REFUSALS: &[Refusal] = &[
    Refusal {
        prefixes: "rand bernoulli normal uniform multinomial poisson exponential geometric cauchy log_normal \
                   binomial _standard_gamma _sample_dirichlet prims::inductor_random",
        problem: "draws random numbers, which TOSA has no source of",
        help: "pass the noise in as an input; if only training needs it, call model.eval() before exporting",
    },
    Refusal {
        prefixes: "unique _unique bincount histogram _pack_padded_sequence torchvision::nms",
        problem: "gives a result whose size depends on the data",
        help: "keep a fixed size with torch.where or torch.topk, or do this step outside the exported model",
    },
    Refusal {
        prefixes: "linalg_ _linalg_ inverse pinverse det logdet slogdet svd cholesky lu_ triangular_solve",
        problem: "solves or factors a matrix, which TOSA has no operator for",
        help: "compute it before exporting if it depends on weights alone, or else outside the exported model",
    },
    Refusal {
        prefixes: "higher_order::while_loop higher_order::scan higher_order::map higher_order::associative_scan",
        problem: "is a loop that tosaic cannot unroll",
        help: "give it a count that does not depend on the data, or write it as a Python loop of a fixed length; \
               a while_loop needs neither on a TOSA target with +controlflow",
    },
    Refusal {
        prefixes: "quantized_decomposed::choose_qparams quantized_decomposed::_choose_qparams torchao::choose_qparams",
        problem: "chooses its scales at run time, and TOSA's are constants",
        help: "quantize statically: with PT2E and calibration data, or with tosaic's --quantize",
    },
    Refusal {
        prefixes: "fused_moving_avg_obs _fused_moving_avg_obs",
        problem: "is an observer of a model that is still being prepared for quantization",
        help: "call convert_pt2e before exporting",
    },
];

/// Those without a row that `run_decompositions()` turns into operators with rows. It leaves most others as they are.
pub(super) const DECOMPOSABLE: [&str; 4] = ["gradient", "linalg_vander", "norm_except_dim", "vander"];

/// Checks that only stop a program, and that the compiled model leaves out.
pub(super) fn is_assertion(name: &str) -> bool {
    [
        "_assert",
        "_functional_assert",
        "sym_constrain_range",
        "_functional_sym_constrain",
        "_print",
        "profiler::",
    ]
    .iter()
    .any(|prefix| name.starts_with(prefix))
}

pub(super) fn missing_operator(builder: &Builder, name: &str) -> Diagnostic {
    match Refusal::find(REFUSALS, name) {
        _ if DECOMPOSABLE.contains(&name) => {
            Refusal::lacking("export again after `program.run_decompositions()`").at(builder)
        }
        Some(refusal) => refusal.at(builder),
        None => Refusal::lacking("write it with those that `tosaic ops` lists").at(builder),
    }
}

pub(super) fn element_type(builder: &Builder, kind: &str) -> Diagnostic {
    let help = match kind {
        "complex32" => "convert them to complex64 before exporting",
        "float8_e4m3fn" => {
            "lower it in float, for a target with their extension, such as TOSA-1.0+FP+fp8e4m3"
        }
        "float8_e5m2" => "lower it in float, for a target with their extension, such as TOSA-1.0+FP+fp8e5m2",
        _ => "convert them to float32, float16 or a signed integer type before exporting",
    };
    let lacking = if kind.starts_with("float8_") { "the target" } else { "tosaic" };
    Diagnostic::new(&builder.origin(), format!("holds {kind} numbers, which {lacking} has no type for"))
        .help(help)
}

pub(super) fn training(builder: &Builder) -> Diagnostic {
    Diagnostic::new(&builder.origin(), "was exported in training mode")
        .help("call model.eval() before exporting")
}

pub(super) fn unsized_result(builder: &Builder) -> Diagnostic {
    Diagnostic::new(&builder.origin(), "gives a result whose size depends on the data")
        .limit("every shape must be known when the model is compiled")
        .help("keep a fixed size with torch.where or torch.topk, or do this step outside the exported model")
}
