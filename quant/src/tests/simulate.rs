//! A stand-in for the lowering, which rounds values and weights during a float run.

use graph::{Graph, Interpreter, Tensor, ValueId};

use crate::weights::bits_of;
use crate::{Error, Figures, Judge, Plan, Repr};

/// The outputs when only the values that are `chosen` are computed and stored as the plan says.
pub(super) fn simulate(
    graph: &Graph,
    plan: &Plan,
    chosen: impl Fn(ValueId) -> bool,
    samples: &[Vec<Tensor>],
) -> Vec<Vec<Tensor>> {
    let interpreter = Interpreter::new(graph);
    let mut state = interpreter.initial_state();
    let mut call = |inputs: &Vec<Tensor>| {
        let mut values = graph.table(None::<Tensor>);
        interpreter.call(inputs, &mut state, |id, value| {
            if let Some(weights) = plan.weights.get(&id).filter(|_| chosen(id)) {
                let [x, weight, bias] =
                    [0, 1, 2].map(|place| values[graph[id].operands[place]].clone().unwrap());
                let weight =
                    Tensor::floats(weight.shape(), weights.reals().map(|real| real as f32).collect());
                let bias =
                    Tensor::floats(bias.shape(), weights.bias.iter().map(|&real| real as f32).collect());
                *value = graph[id].op.evaluate(&[&x, &weight, &bias]).unwrap();
            }
            if let (Repr::Quantized(stored), true) =
                (plan.values[id], chosen(id) && !graph.holds_constant(id))
            {
                let round = |x: &mut f32| *x = stored.real(stored.code(f64::from(*x))) as f32;
                *value = value.clone().map_floats(|values| values.iter_mut().for_each(round));
            }
            values[id] = Some(value.clone());
        })
    };
    samples.iter().map(|inputs| call(inputs).unwrap()).collect()
}

/// Its board takes a cycle for each byte of weights.
pub(super) struct Simulator;

impl Judge for Simulator {
    fn run(&self, graph: &Graph, plan: &Plan, samples: &[Vec<Tensor>]) -> Result<Vec<Vec<Tensor>>, Error> {
        Ok(simulate(graph, plan, |_| true, samples))
    }

    fn cost(&self, _: &Graph, plan: &Plan) -> Result<Figures, Error> {
        let bytes: f64 =
            plan.weights.values().map(|it| bits_of(&it.codes) * it.codes.len() as f64 / 8.0).sum();
        Ok(Figures { noise: 0.0, cycles: bytes, flash: bytes + 1000.0, sram: 100.0 })
    }
}
