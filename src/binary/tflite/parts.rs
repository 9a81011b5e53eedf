//! A `.tflite` with CPU parts: an `ethos-u` operator for each NPU part, and TensorFlow Lite Micro's own between them.

use itertools::{Itertools, izip};

use super::model::{Home, Model, Operator, TensorId};
use super::{BEFORE_SOURCE, NPU_OPERATOR, operators};
use crate::array::ElementType;
use crate::binary::{Binary, Placed, Unit};
use crate::error::Result;
use crate::interface::{Port, Wiring};

/// The file, and the size of the arena that its tensors take.
pub(crate) fn in_parts(units: &Wiring<Unit<'_, &Binary>>, source: &str) -> Result<(Vec<u8>, usize)> {
    let mut model = Model::default();
    let inputs = units.inputs.iter().map(|port| model.planned(port.dtype, &port.shape)).collect_vec();
    buffers(&model, &inputs).into_iter().for_each(|buffer| model.timeline.given(buffer));
    let (mut wires, mut calls) = (inputs.clone(), Vec::new());
    for part in &units.parts {
        let read = part.reads.iter().map(|&wire| wires[wire]).collect_vec();
        wires.extend(match part.body {
            Unit::Cpu(graph) => operators::add(&mut model, graph, &read)?,
            Unit::Npu(binary) => {
                let made =
                    part.outputs.iter().map(|port| model.planned(port.dtype, &port.shape)).collect_vec();
                let offsets = binary.inputs.iter().chain(&binary.outputs).map(|placed| placed.offset);
                let ports = buffers(&model, &[&read[..], &made].concat());
                model.timeline.call_npu(binary.arena.max(binary.cache.unwrap_or(0)), izip!(ports, offsets));
                model.operators.push(Operator {
                    name: NPU_OPERATOR,
                    inputs: read,
                    outputs: made.clone(),
                    options: None,
                });
                calls.push(*binary);
                made
            }
        });
    }
    for (&tensor, port @ Port { name, .. }) in izip!(&wires, units.wires()) {
        (model.tensors[tensor].name, model.tensors[tensor].grid) = (name.clone(), port.grid());
    }
    let outputs = units.results.iter().map(|&wire| wires[wire]).collect_vec();
    let arena = std::mem::take(&mut model.timeline).finish(&buffers(&model, &outputs));

    // Only now is it known which ports of the NPU need a copy.
    let mut calls = calls.into_iter();
    for operator in std::mem::take(&mut model.operators) {
        let Some(binary) = (operator.name == NPU_OPERATOR).then(|| calls.next()).flatten() else {
            model.operators.push(operator);
            continue;
        };
        let mut at_port = |(&wire, port): (&TensorId, &Placed)| {
            let tensor = model.tensors[wire].clone();
            match model.buffer(wire).map(|buffer| arena[buffer]) == Some(port.offset) {
                true => wire,
                false => model.add(tensor.dtype, &tensor.shape, Home::Fixed(port.offset)),
            }
        };
        let given = izip!(&operator.inputs, &binary.inputs).map(&mut at_port).collect_vec();
        let made = izip!(&operator.outputs, &binary.outputs).map(&mut at_port).collect_vec();
        copy_each(&mut model, &operator.inputs, &given);
        let inputs = [regions(&mut model, binary), given].concat();
        model.operators.push(Operator { name: NPU_OPERATOR, inputs, outputs: made.clone(), options: None });
        copy_each(&mut model, &made, &operator.outputs);
    }
    Ok((
        model.finish([&inputs, &outputs], &arena, &format!("Vela and the CPU{BEFORE_SOURCE}{source}")),
        arena.size,
    ))
}

fn buffers(model: &Model, tensors: &[TensorId]) -> Vec<cpu::Buffer> {
    tensors.iter().map(|&tensor| model.buffer(tensor).expect("a wire is in the arena")).collect()
}

fn copy_each(model: &mut Model, from: &[TensorId], to: &[TensorId]) {
    for (&from, &to) in izip!(from, to).filter(|(from, to)| from != to) {
        let shape = model.list(&model.tensors[to].shape.clone());
        model.operators.push(Operator {
            name: "RESHAPE",
            inputs: vec![from, shape],
            outputs: vec![to],
            options: None,
        });
    }
}

/// The commands, the weights, the arena and the cache, as Vela gives them to the operator.
fn regions(model: &mut Model, binary: &Binary) -> Vec<TensorId> {
    let mut region = |bytes: usize, home| model.add(ElementType::Uint8, &[bytes], home);
    let [commands, weights] =
        [&binary.commands, &binary.weights].map(|data| region(data.len(), Home::Constant(data.clone())));
    let arena = region(binary.arena, Home::Fixed(0));
    vec![
        commands,
        weights,
        arena,
        binary.cache.filter(|&bytes| bytes > 0).map_or(arena, |bytes| region(bytes, Home::Fixed(0))),
    ]
}
