//! Gradients against central differences of the interpreter.

use super::Gradients;
use crate::{Graph, Interpreter, Tensor, ValueMap};

fn waves(count: usize, pace: f32) -> Vec<f32> {
    (0..count).map(|at| (at as f32 * pace + 0.4).sin()).collect()
}

/// The gradient of a weighted sum of the output `y`, by the input `x`.
fn gradient(graph: &Graph, x: &Tensor, weights: &[f32]) -> Vec<f32> {
    let mut values = ValueMap::default();
    let record = |_, value: &mut Tensor| _ = values.push(value.clone());
    Interpreter::new(graph).call(std::slice::from_ref(x), &mut Vec::new(), record).unwrap();
    let (mut gradients, mut found) = (Gradients::zeros(graph), Vec::new());
    gradients.add(graph.outputs[0].value, weights.to_vec());
    gradients.pull_back(graph, &values, |id, gradient| {
        if id == graph.inputs[0].value {
            found = gradient.to_vec();
        }
    });
    found
}

#[test]
fn each_operator_agrees_with_central_differences() {
    const STEP: f32 = 1e-3;
    for layers in [
        "w = constant f32[4,3,2,2] ... / b = constant f32[4] ... / y = convolution x w b groups=2 stride=[2,1] pad=[[1,1],[0,1]]",
        "w = constant f32[4,2,2,1] ... / b = constant f32[4] 0 / y = convolution x w b groups=4 dilation=[2,1]",
        "w = constant f32[5,4] ... / b = constant f32[5] 0 / y = convolution x w b",
        "s = slice x [0:1,0:1,0:3,0:4] / t = permute s [0,1,3,2] / y = mat_mul x t",
        "y = pool x max kernel=[2,2]",
        "y = pool x average kernel=[3,2] pad=[[1,1],[0,0]]",
        "y = resize x linear size=[7,5]",
        "m = reduce x mean [1,2] / t = reduce x max [3] / p = mul x m / y = sub t p",
        "e = exp x / y = div x e",
        "r = clamp x min=0 max=0.9 / y = gelu r",
        "y = softmax x axis=2",
        "y = softmax x axis=3 log=true",
        "y = normalize x [3] centered=true epsilon=0.01",
        "y = normalize x [1,2] centered=false epsilon=0.01",
        "y = scan x sum axis=1",
        "p = pad x [[0,0],[1,0],[0,0],[0,0]] value=7 / r = reverse x axis=2 / c = concat p r axis=1 / y = tile c [1,1,1,2]",
        "i = constant i64[1,1,1,3] [3,0,3] / g = gather x i axis=3 / s = sin g / y = scatter x i s axis=3",
    ] {
        let text = format!("x = input f32[1,4,3,4] / {layers} / output y").replace(" / ", "\n");
        let graph: Graph = text.parse().unwrap_or_else(|error| panic!("{layers}: {error}"));
        let (x, weights) = (
            Tensor::floats(&[1, 4, 3, 4], waves(48, 1.7)),
            waves(graph[graph.outputs[0].value].ty.size(), 0.9),
        );
        let total = |at: usize, step: f32| {
            let y = Interpreter::new(&graph).run(&[x.clone().map_floats(|x| x[at] += step)]).unwrap();
            y[0].values().zip(&weights).map(|(y, &weight)| y * f64::from(weight)).sum::<f64>() as f32
        };
        let found = gradient(&graph, &x, &weights);
        assert_eq!(found.len(), 48, "{layers}");
        for (at, found) in found.into_iter().enumerate() {
            let expected = (total(at, STEP) - total(at, -STEP)) / (2.0 * STEP);
            assert!(
                (found - expected).abs() < 0.02 * (1.0 + expected.abs()),
                "{layers}: {found} for {expected}"
            );
        }
    }
}

#[test]
fn a_jump_counts_for_the_elements_near_it() {
    let graph = "x = input f32[3] \n y = floor x \n output y".parse().unwrap();
    let found = gradient(&graph, &Tensor::floats(&[3], vec![0.999, 1.5, 0.501]), &[1.0; 3]);
    approx::assert_relative_eq!(&found[..], &[64.0, 0.0, 0.0][..], max_relative = 1e-4);
}
