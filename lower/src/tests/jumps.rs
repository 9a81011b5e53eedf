//! Numbers that lie on a jump fall to PyTorch's side of it.

use passes::Pipeline;
use quant::{Data, Options, Quantizer};

use super::*;

const SHARE_OF_PEAK: &str = "x = input f32[64,6] / a = abs x / peak = reduce a max [1] / share = div a peak";

/// The share of the elements that are wrong, of those which should be `wanted`.
fn missed(text: &str, activations: Width, wanted: f64) -> f64 {
    let mut case = Case::new(text);
    let expected = Interpreter::new(&case.graph).run(&case.inputs).unwrap().remove(0);
    let graph = Pipeline::default().run(case.graph, |_| true).unwrap().graph;
    let target: Target = INT16.parse().unwrap();
    let quantizer =
        Quantizer { options: Options { activations, ..Options::default() }, ..Quantizer::new(&target) };
    let quantized = quantizer.quantize(graph, Data::Calibration(&vec![case.inputs.clone()])).unwrap();
    case.graph = quantized.graph;
    let lowered = case.lower(&quantized.plan, INT16);
    let got = case.run(&lowered)[0].to_ints().into_iter().map(|code| match lowered.outputs[0] {
        Encoding::Plain => code as f64,
        Encoding::Quantized(own) => own.real(code as i32).round(),
    });
    let right = got
        .zip(expected.values())
        .filter(|&(_, it)| it == wanted)
        .map(|(got, _)| got == wanted)
        .collect_vec();
    right.iter().filter(|&&right| !right).count() as f64 / right.len() as f64
}

#[test]
fn a_fill_or_a_bound_has_an_exact_code() {
    let x = "x = input f32[64,6]";
    let cases = [
        (
            format!(
                "{x} / p = pad x [[0,0],[2,2]] value=-1 / c = constant f32[1,1] -1 / e = eq p c / y = cast e f32"
            ),
            1.0,
        ),
        (format!("{x} / p = pad x [[0,0],[2,2]] value=0.7 / c = constant f32[1,1] 0.7 / y = ge p c"), 1.0),
        (
            format!("{x} / m = input bool[64,6] / c = constant f32[1,1] 2 / s = select m c x / y = floor s"),
            2.0,
        ),
        (
            format!(
                "{x} / b = clamp x min=-0.5 max=1.5 / c = constant f32[1,1] 2 / m = mul b c / y = cast m i32"
            ),
            3.0,
        ),
        (format!("{SHARE_OF_PEAK} / c = constant f32[1,1] 1 / e = ge share c / y = cast e f32"), 1.0),
        (format!("{SHARE_OF_PEAK} / c = constant f32[1,1] 255 / m = mul share c / y = floor m"), 255.0),
    ];
    for ((body, wanted), width) in cases.into_iter().cartesian_product([Width::Int8, Width::Int16]) {
        let missed = missed(&format!("{body} / output y"), width, wanted);
        assert!(missed < 0.02, "{missed} in {width:?}: {body}");
    }
}

#[test]
fn a_float_quotient_is_exact_before_a_jump() {
    for jump in ["y = ge share one", "k = constant f32[1,1] 255 / m = mul share k / y = floor m"] {
        let case = Case::new(&format!("{SHARE_OF_PEAK} / one = constant f32[1,1] 1 / {jump} / output y"));
        case.assert_within(0.0, &Plan::float(&case.graph), FP);
    }
    let case = Case::new("a = input f32[4] / b = input f32[4] / y = div a b / output y");
    assert_eq!(case.operators(&Plan::float(&case.graph), FP), "RECIPROCAL MUL");
}
