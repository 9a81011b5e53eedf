//! Each core operator, lowered and executed, against the interpreter on the same inputs.

mod distances;
mod exact;
mod forms;
mod jumps;
mod operators;
mod refusals;
mod scales;
mod tables;

use graph::{Graph, Interpreter, Op, Tensor, ValueMap};
use itertools::Itertools;
use quant::{Plan, Quantization, Repr, Weights, Width};

use super::{Encoding, Lowered, lower};
use crate::Target;

const FP: &str = "TOSA-1.0+FP";
const INT: &str = "TOSA-1.0+INT";
const INT16: &str = "TOSA-1.0+INT+int16";
const BOTH: &str = "TOSA-1.0+INT+FP";
const U55: &str = "ethos-u55-128";
const U85: &str = "ethos-u85-256";

/// A graph with one sample of its inputs.
struct Case {
    graph: Graph,
    inputs: Vec<Tensor>,
}

impl Case {
    /// Floats are spread over an interval that differs from input to input, and integers over -9 to 9.
    fn new(text: &str) -> Self {
        let graph: Graph =
            text.replace(" / ", "\n").parse().unwrap_or_else(|error| panic!("{text}: {error}"));
        let mut rng = fastrand::Rng::with_seed(1);
        let inputs = (1..).zip(&graph.inputs).map(|(place, port): (u8, _)| {
            let ty = &graph[port.value].ty;
            let mut draw = || match ty.dtype {
                graph::DType::Bool => f32::from(rng.f32() < 0.6),
                dtype if dtype.is_float() => (rng.f32() * 5.0 - 2.0) / f32::from(place),
                _ => rng.i8(-9..=9).into(),
            };
            Tensor::floats(&ty.shape, (0..ty.size()).map(|_| draw()).collect()).cast(ty.dtype)
        });
        Self { inputs: inputs.collect(), graph }
    }

    fn with(mut self, input: usize, values: &[f32]) -> Self {
        let old = &self.inputs[input];
        self.inputs[input] = Tensor::floats(old.shape(), values.to_vec()).cast(old.dtype());
        self
    }

    /// Gives each float the range that it has on the sample, and each weight a scale for each channel.
    fn plan(&self, width: Width) -> Plan {
        let mut plan = Plan::float(&self.graph);
        let observe = |id, tensor: &mut Tensor| {
            if tensor.dtype().is_float() {
                let (low, high) =
                    tensor.values().filter(|x| x.is_finite()).minmax().into_option().unwrap_or_default();
                plan.values[id] = Repr::Quantized(Quantization::covering(width, low, high));
            }
        };
        Interpreter::new(&self.graph).call(&self.inputs, &mut Vec::new(), observe).unwrap();
        for (id, node) in self.graph.nodes().filter(|(_, node)| matches!(node.op, Op::Convolution { .. })) {
            if let [Some(weight), Some(bias)] = [1, 2].map(|index| self.graph.constant(node.operands[index]))
            {
                let values = weight.values().collect_vec();
                let rows = values.chunks(values.len() / bias.shape()[0]);
                let scales = rows
                    .clone()
                    .map(|row| row.iter().fold(0.0, |top, x| x.abs().max(top)) / 127.0)
                    .collect_vec();
                let codes = rows
                    .zip(&scales)
                    .flat_map(|(row, scale)| row.iter().map(move |x| (x / scale).round() as i8));
                plan.weights.insert(
                    id,
                    Weights {
                        codes: codes.collect(),
                        fine_codes: Vec::new(),
                        scales: scales.clone(),
                        bias: bias.values().collect(),
                    },
                );
            }
        }
        plan
    }

    fn lower(&self, plan: &Plan, target: &str) -> Lowered {
        lower(&self.graph, plan, &target.parse::<Target>().unwrap(), &Default::default())
            .unwrap_or_else(|refusals| panic!("{target}: {}\n{}", refusals.iter().format("\n"), self.graph))
    }

    /// What the interpreter gives once the inputs and weights are rounded as the plan stores them.
    fn expected(&self, plan: &Plan) -> Vec<Tensor> {
        let mut stored: ValueMap<Option<Vec<f32>>> = self.graph.table(None);
        for (&id, weights) in &plan.weights {
            stored[self.graph[id].operands[1]] = Some(weights.reals().map(|real| real as f32).collect());
        }
        let graph = self.graph.rewrite(|builder, id, _| {
            Some(builder.constant(Tensor::floats(&self.graph[id].ty.shape, stored[id].take()?)))
        });
        let inputs =
            self.graph.inputs.iter().zip(&self.inputs).map(|(port, input)| match plan.values[port.value] {
                Repr::Quantized(own) => Tensor::floats(
                    input.shape(),
                    input.values().map(|x| own.real(own.code(x)) as f32).collect(),
                ),
                Repr::Float | Repr::Wide | Repr::Exact | Repr::Bool => input.clone(),
            });
        Interpreter::new(&graph).run(&inputs.collect_vec()).unwrap()
    }

    fn encoded(&self, lowered: &Lowered) -> Vec<tosa::Tensor> {
        let used = self
            .inputs
            .iter()
            .zip(&lowered.inputs)
            .filter_map(|(input, encoding)| Some((input, (*encoding)?)));
        let inputs = used.zip(lowered.graph.inputs()).map(|((input, encoding), &id)| {
            let encode = |x| match encoding {
                Encoding::Plain => x,
                Encoding::Quantized(own) => own.code(x).into(),
            };
            tosa::Tensor::from_floats(lowered.graph[id].dtype, input.shape(), input.values().map(encode))
        });
        inputs.collect()
    }

    fn run(&self, lowered: &Lowered) -> Vec<tosa::Tensor> {
        let outputs = tosa::Executor::new(&lowered.graph).unwrap().run(&self.encoded(lowered));
        outputs.unwrap_or_else(|error| panic!("{error}\n{}", self.graph))
    }

    /// Checks that what Vela makes of it gives the same bytes on the simulator, for each family.
    #[track_caller]
    fn assert_ships(&self, plan: &Plan) {
        for target in [U55, "ethos-u65-256", U85] {
            let (lowered, npu) = (self.lower(plan, target), target.parse::<Target>().unwrap().accelerator());
            if let Err(fault) = rig::agrees(&lowered.graph, npu.unwrap(), &[self.encoded(&lowered)]) {
                panic!("{target}: {fault}\n{}", self.graph);
            }
        }
    }

    /// The largest error of any output: in steps if it is quantized, and otherwise relative to its size.
    fn error(&self, plan: &Plan, target: &str) -> f64 {
        let lowered = self.lower(plan, target);
        let outputs = self.run(&lowered);
        let mut worst = 0.0_f64;
        for (got, wanted, encoding) in itertools::izip!(outputs, self.expected(plan), lowered.outputs) {
            assert_eq!(got.shape(), wanted.shape());
            for (got, wanted) in got.to_floats().into_iter().zip(wanted.values()) {
                let error = match encoding {
                    Encoding::Plain if got == wanted || (got.is_nan() && wanted.is_nan()) => 0.0,
                    Encoding::Plain => (got - wanted).abs() / wanted.abs().max(1.0),
                    Encoding::Quantized(own) => (got
                        - (wanted / own.scale + f64::from(own.zero_point))
                            .clamp(own.min.into(), own.max.into()))
                    .abs(),
                };
                worst = worst.max(if error.is_nan() { f64::INFINITY } else { error });
            }
        }
        worst
    }

    #[track_caller]
    fn assert_within(&self, limit: f64, plan: &Plan, target: &str) {
        let error = self.error(plan, target);
        assert!(error <= limit, "{target}: off by {error}, over {limit}\n{}", self.graph);
    }

    /// Checks the float form, and the int8 and int16 forms to within these many steps.
    #[track_caller]
    fn check(&self, int8_steps: f64, int16_steps: f64) {
        self.assert_within(1e-5, &Plan::float(&self.graph), BOTH);
        for target in [INT, U55, U85] {
            self.assert_within(int8_steps, &self.plan(Width::Int8), target);
        }
        self.assert_within(int16_steps, &self.plan(Width::Int16), INT16);
    }

    fn operators(&self, plan: &Plan, target: &str) -> String {
        let graph = self.lower(plan, target).graph;
        graph
            .operators()
            .iter()
            .filter(|operator| !operator.op.is_constant())
            .map(|operator| operator.op.name())
            .join(" ")
    }
}
