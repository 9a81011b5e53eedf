//! Float recipes on Arm's reference model, whose transcendental operators are not those of our executor.

use graph::{Function, Graph, Op, Tensor};
use itertools::Itertools;
use strum::VariantNames;

use crate::support::{Project, arm};

fn parameters(name: &str) -> &'static str {
    match name {
        "hardshrink" => "lambda=0.5",
        "leaky_relu" => "slope=0.01",
        "softplus" => "beta=1 threshold=20",
        "elu" => "alpha=1.67 scale=1.05 input_scale=1",
        "clamp" => "min=0 max=6",
        "power" => "exponent=7",
        _ => "",
    }
}

#[test]
fn every_function_is_within_8_ulp_on_the_reference_model() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut draw = || [(rng.f32() * 250.0 - 125.0).exp2(), rng.f32(), rng.f32() * 10.0, rng.f32() * 100.0];
    let sizes = (0..750).flat_map(|_| draw()).chain([0.0, 1.0, f32::INFINITY, f32::NAN]);
    let x = sizes.flat_map(|x| [x, -x]).collect_vec();

    let names = Function::VARIANTS.iter().filter(|&&name| name != "chain").collect_vec();
    let lines = names.iter().map(|name| format!("y_{name} = {name} x {}", parameters(name))).join("\n");
    let outputs = names.iter().map(|name| format!("y_{name}")).join(" ");
    let graph: Graph = format!("x = input f32[{}]\n{lines}\noutput {outputs}", x.len()).parse().unwrap();
    let lowered = lower::lower(
        &graph,
        &quant::Plan::float(&graph),
        &"TOSA-1.0+FP".parse().unwrap(),
        &Default::default(),
    )
    .unwrap();
    let project = Project::empty();
    project.write("all.tosa", lowered.graph.to_bytes().unwrap());
    let results = arm::reference_model(&project.path("all.tosa"), &[Tensor::floats(&[x.len()], x.clone())]);

    for (port, result) in graph.outputs.iter().zip_eq(results) {
        let Op::Map(function) = &graph[port.value].op else { unreachable!("each output is a function") };
        let ulps = |(&x, got): (&f32, f64)| {
            let exact = function.value(x.into());
            // Smaller results pass through subnormal numbers, which may be flushed.
            let is_tiny = [got, exact].iter().all(|y| y.abs().log2() < -116.0);
            let is_same = got == f64::from(exact as f32) || got.is_nan() && exact.is_nan();
            let unit = (exact.abs().log2().floor() - 23.0).exp2();
            if is_same || is_tiny { 0.0 } else { ((got - exact).abs() / unit).min(f64::INFINITY) }
        };
        let worst = x.iter().zip(result.values()).map(ulps).fold(0.0, f64::max);
        println!("{function:?}: {worst:.1} ULP");
        assert!(worst <= if *function == Function::Log1p { 2.0 } else { 8.0 });
    }
}
