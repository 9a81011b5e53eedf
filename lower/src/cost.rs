//! What one node costs an NPU, in each of the forms that the quantizer can give it.

use ethos::cost::{Convolution, Image, Machine, Memory, Weights, Work};
use graph::{Graph, Op, Port, Trace, ValueId, Window};
use itertools::Itertools;
use quant::{Form, Plan, Quantization, Repr, Width};

use crate::{Target, lower};

/// What stands for the cycles of a form that the target refuses.
const REFUSED: f64 = 1e12;
/// Made up for every value. An activation takes more tables over a wide range, so this is not a narrow one.
const RANGE: f64 = 16.0;

impl Target {
    /// The cycles of a node by tosaic's [own estimate](ethos::cost). They are 0 if the target is no NPU, or refuses
    /// the node in int8 too.
    ///
    /// A convolution by constant weights takes one formula. Any other node is lowered alone, which takes far longer.
    pub fn cycles(self, graph: &Graph, id: ValueId, form: &Form<'_>, memory: Memory) -> u64 {
        let Some(npu) = self.accelerator() else { return 0 };
        let (machine, node) = (Machine::new(npu, memory), &graph[id]);
        let cycles = match &node.op {
            Op::Input(_) | Op::Constant(_) | Op::Reshape(_) | Op::Slice(_) => 0.0,
            Op::Convolution { windows, groups } if graph.holds_constant(node.operands[1]) => {
                let (work, times) = convolution(graph, id, windows, *groups, form);
                machine.cost(Work::Convolution(work)).cycles() * times as f64
            }
            _ => match self.alone(graph, id, form) {
                Some(tosa) => machine.cycles(&tosa) - fused(machine, graph, id, form, &tosa),
                None => {
                    let plainest = Form {
                        operands: &vec![Width::Int8; form.operands.len()],
                        result: Width::Int8,
                        ..*form
                    };
                    self.alone(graph, id, &plainest).map_or(0.0, |_| REFUSED)
                }
            },
        };
        cycles.round() as u64
    }

    /// The node as a model of its own.
    fn alone(self, graph: &Graph, id: ValueId, form: &Form<'_>) -> Option<tosa::Graph> {
        let node = &graph[id];
        let (mut alone, mut widths) = (graph.empty_like(), Vec::new());
        let mut operands = Vec::new();
        for (place, (&operand, &width)) in node.operands.iter().zip_eq(form.operands).enumerate() {
            let constant = graph.held_constant(operand);
            let is_input = constant.is_none();
            let op = constant.map_or_else(|| Op::Input(graph[operand].ty.clone()), Op::Constant);
            let value = alone.add(op, &[], node.origin.clone()).ok()?;
            alone.inputs.extend(is_input.then(|| Port { name: format!("x{place}"), value }));
            operands.push(value);
            widths.push(width);
        }
        let value = alone.add(node.op.clone(), &operands, node.origin.clone()).ok()?;
        alone.outputs.push(Port { name: "y".to_owned(), value });
        widths.push(form.result);

        let mut plan = Plan::float(&alone);
        for ((value, _), width) in alone.nodes().zip(widths) {
            if plan.values[value] == Repr::Float {
                plan.values[value] = Repr::Quantized(Quantization::covering(width, -RANGE, RANGE));
            }
        }
        lower(&alone, &plan, &self, &Trace::default()).ok().map(|lowered| lowered.graph)
    }
}

/// The cycles that a function of one tensor saves where the operation before it does its work: that of one table or clamp.
fn fused(machine: Machine, graph: &Graph, id: ValueId, form: &Form<'_>, alone: &tosa::Graph) -> f64 {
    let node = &graph[id];
    let follows = matches!(graph[node.operands[0]].op, Op::Convolution { .. } | Op::Binary(_));
    let is_stage = |it: &&tosa::Operator| matches!(it.op, tosa::Op::Table | tosa::Op::Clamp { .. });
    let is_single = alone.operators().iter().filter(is_stage).count() == 1;
    match matches!(node.op, Op::Map(_)) && follows && is_single && form.operands == [form.result] {
        true => machine.cost(Work::Copy(Image::new(&node.ty.shape, form.result.bits()))).cycles(),
        false => 0.0,
    }
}

/// One operation, and how many there are: one for each group, and for each image that the windows slide over.
fn convolution(
    graph: &Graph,
    id: ValueId,
    windows: &[Window],
    groups: usize,
    form: &Form<'_>,
) -> (Convolution, usize) {
    let shapes = [graph[id].operands[0], id].map(|value| &graph[value].ty.shape[..]);
    let is_depthwise = groups > 1 && shapes[0].last() == Some(&groups);
    let groups = if is_depthwise { 1 } else { groups };
    let taps = windows.iter().map(|window| window.kernel).product();
    let batch = shapes[1].len() - windows.len() - 1;
    let images = if taps > 1 && windows.len() > 1 { shapes[1][..batch].iter().product() } else { 1 };
    let [input, result] = [(shapes[0], form.operands[0]), (shapes[1], form.result)].map(|(shape, width)| {
        let all = Image::new(shape, width.bits());
        Image { rows: all.rows / images, channels: all.channels / groups, ..all }
    });
    let weights = Weights { bits: form.weight_bits, is_sparse: form.is_sparse };
    (Convolution { input, result, taps, is_depthwise, weights, ends_in_table: false }, groups * images)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cycles(target: &str, text: &str, width: Width) -> u64 {
        let graph: Graph = text.replace(';', "\n").parse().unwrap();
        let id = graph.outputs[0].value;
        let operands = &vec![width; graph[id].operands.len()];
        let form = Form { operands, result: width, weight_bits: 8.0, is_sparse: false };
        target.parse::<Target>().unwrap().cycles(&graph, id, &form, Memory::External)
    }

    #[test]
    fn a_node_costs_what_its_recipe_emits() {
        let unary = |op| format!("x = input f32[1,64,64]; y = {op}; output y");
        let [table, softmax] =
            ["tanh x", "softmax x axis=2"].map(|op| cycles("ethos-u55-128", &unary(op), Width::Int8));
        assert!((64 * 64..2 * 64 * 64).contains(&table) && softmax > 4 * table, "{table} {softmax}");
        assert_eq!(cycles("TOSA-1.0+INT", &unary("tanh x"), Width::Int8), 0);
    }

    #[test]
    fn an_ethos_u55_multiplies_two_activations_without_its_multipliers() {
        let product = "a = input f32[64,64]; b = input f32[64,64]; y = mat_mul a b; output y";
        let [slow, fast] = ["ethos-u55-256", "ethos-u85-256"].map(|npu| cycles(npu, product, Width::Int8));
        assert!(slow > 20 * fast && cycles("ethos-u85-256", product, Width::Int16) > fast, "{slow} {fast}");
    }
}
