//! From quantized graphs to a program: each NPU part is lowered, and each CPU part gets the conversions at its ends.

use std::collections::HashMap;
use std::sync::Arc;

use cpu::{Crossing, Side};
use graph::{Builder, DType, Function, Graph, Op, Type, Val, ValueMap};
use itertools::{Itertools, izip};
use lower::{Encoding, Lowered};
use quant::{Quantization, Quantized, Width};

use crate::engine::{Body, Code};
use crate::error::{Diagnostic, Result};
use crate::interface::{Interface, Part, Port, entering_ports, leaving_ports, probes};
use crate::program::Program;
use crate::split::Split;
use crate::{ElementType, Options};

/// `quantized` is all that the NPU runs, and `lower` lowers a part of that.
pub(crate) fn program(
    split: Option<&Split>,
    quantized: &Quantized,
    lower: impl Fn(&Quantized) -> Result<Lowered>,
    options: &Options,
    notes: Vec<String>,
) -> Result<Program> {
    let mut program = match split {
        None => whole(quantized, lower(quantized)?, options, notes),
        Some(split) => in_parts(split, quantized, lower, options, notes)?,
    };
    program.interface.restructuring = quantized.transforms.restructuring.clone();
    Ok(program)
}

/// A program that the NPU runs alone.
pub(crate) fn whole(
    quantized: &Quantized,
    lowered: Lowered,
    options: &Options,
    notes: Vec<String>,
) -> Program {
    let graph = &lowered.without_variables(&quantized.graph);
    let entering = entering_ports(graph, &lowered);
    let read = entering.iter().map(Option::is_some).collect_vec();
    let ports = [entering.into_iter().flatten().collect(), leaving_ports(graph, &lowered)];
    let mut interface = Interface::describe(graph, &read, ports.clone(), options, notes);
    interface.probes = probes(quantized, &lowered, 0);
    let code = Code::whole(Body::Tosa(lowered.graph.into(), lowered.origins.into()), ports);
    Program {
        warnings: lowered.warnings.into_iter().map(Diagnostic::about_layer).collect(),
        ..Program::new(code, interface)
    }
}

fn in_parts(
    split: &Split,
    quantized: &Quantized,
    lower: impl Fn(&Quantized) -> Result<Lowered>,
    options: &Options,
    notes: Vec<String>,
) -> Result<Program> {
    // The lowering decides the form of what the NPU takes and gives.
    let (mut forms, mut bodies) = (HashMap::<Crossing, Port>::new(), Vec::new());
    let (mut all_probes, mut warnings) = (Vec::new(), Vec::new());
    for stage in split.stages.iter().filter(|stage| stage.side == Side::Npu) {
        let [inputs, outputs] =
            [&stage.inputs, &stage.outputs].map(|all| split.ports(all.iter().copied(), Side::Npu));
        let part = quantized.part(&inputs, &outputs);
        let lowered = lower(&part)?;
        let entering = izip!(stage.inputs.iter().copied(), entering_ports(&part.graph, &lowered));
        let entering = entering.filter_map(|(crossing, port)| Some((crossing, port?))).collect_vec();
        let reads = entering.iter().map(|&(crossing, _)| crossing).collect_vec();
        forms.extend(
            entering
                .into_iter()
                .chain(izip!(stage.outputs.iter().copied(), leaving_ports(&part.graph, &lowered))),
        );
        all_probes.extend(probes(&part, &lowered, bodies.len()));
        warnings.extend(lowered.warnings.into_iter().map(Diagnostic::about_layer));
        bodies.push((reads, Body::Tosa(lowered.graph.into(), lowered.origins.into())));
    }
    let whole = &split.whole;
    let form = |crossing: &Crossing| {
        let own = || plain(&split.ports([*crossing], Side::Cpu)[0].name, &whole[crossing.value].ty);
        forms.get(crossing).cloned().unwrap_or_else(own)
    };

    let results = split.placement.results(whole);
    let is_read = |crossing: &Crossing| {
        results.contains(crossing) || split.stages.iter().any(|stage| stage.inputs.contains(crossing))
    };
    let entering = whole.entering().map(|(_, value)| split.placement.own(value)).collect_vec();
    let read = entering.iter().map(is_read).collect_vec();
    let mut wires = entering.into_iter().filter(is_read).collect_vec();
    let wire = |wires: &[Crossing], crossing: &Crossing| {
        wires.iter().position(|wire| wire == crossing).expect("stages are in order")
    };
    let (inputs, mut parts, mut bodies) = (wires.iter().map(form).collect(), Vec::new(), bodies.into_iter());
    for stage in &split.stages {
        let outputs = stage.outputs.iter().map(form).collect_vec();
        let (reads, body) = match stage.side {
            Side::Npu => bodies.next().expect("each NPU stage was lowered"),
            Side::Cpu => {
                let [given, taken] =
                    [&stage.inputs, &stage.outputs].map(|all| split.ports(all.iter().copied(), Side::Cpu));
                let graph = between(
                    &whole.part(&given, &taken).0,
                    &stage.inputs.iter().map(form).collect_vec(),
                    &outputs,
                );
                (stage.inputs.iter().copied().collect(), Body::Cpu(Arc::new(graph)))
            }
        };
        parts.push(Part { reads: reads.iter().map(|read| wire(&wires, read)).collect(), outputs, body });
        wires.extend(&stage.outputs);
    }
    let code = Code { inputs, parts, results: results.iter().map(|result| wire(&wires, result)).collect() };
    let mut interface = Interface::describe(whole, &read, code.ports(), options, notes)
        .with_parts(code.stored(), split.cpu_layers());
    interface.probes = all_probes;
    Ok(Program { warnings, ..Program::new(code, interface) })
}

/// The CPU's own form of a value. Integers travel as they do in TOSA.
fn plain(name: &str, ty: &Type) -> Port {
    let (dtype, encoding) = match ty.dtype {
        DType::U8 => (DType::I8, Encoding::Quantized(Quantization::new(Width::Int8, 1.0, i8::MIN.into()))),
        DType::I64 => (DType::I32, Encoding::Plain),
        dtype => (widened(dtype), Encoding::Plain),
    };
    Port::of(name, ty, ElementType::of_core(dtype), encoding)
}

/// The CPU has one float type.
fn widened(dtype: DType) -> DType {
    if dtype.is_float() { DType::F32 } else { dtype }
}

/// `graph` in float32, taking and giving what these ports hold.
fn between(graph: &Graph, inputs: &[Port], outputs: &[Port]) -> Graph {
    let builder = Builder::new(graph.revision);
    let mut given = HashMap::new();
    for (number, (core, port)) in izip!(&graph.inputs, inputs).enumerate() {
        builder.set_origin(&graph[core.value].origin);
        let stored = builder.input(&format!("in{number}"), Type::new(port.dtype.core(), &*port.shape));
        let real = port.grid().map_or(stored, |grid| {
            shifted(stored.cast(DType::F32), -grid.zero_points[0]) * f64::from(grid.scales[0])
        });
        given.insert(core.value, real.cast(widened(graph[core.value].ty.dtype)));
    }
    let mut moved = ValueMap::<Val<'_>>::default();
    for (id, node) in graph.nodes() {
        builder.set_origin(&node.origin);
        let operands = node.operands.iter().map(|&operand| moved[operand]).collect_vec();
        moved.push(match &node.op {
            Op::Input(_) => given[&id],
            Op::Constant(tensor) => builder.constant(tensor.cast(widened(tensor.dtype()))),
            Op::Cast(dtype) => operands[0].cast(widened(*dtype)),
            op => builder.add(op.clone(), &operands),
        });
    }
    for (core, port) in izip!(&graph.outputs, outputs) {
        builder.set_origin(&graph[core.value].origin);
        let stored = port.grid().map_or(moved[core.value], |grid| {
            let steps =
                (moved[core.value].cast(DType::F32) * f64::from(grid.scales[0].recip())).map(Function::Round);
            shifted(steps, grid.zero_points[0])
                .map(Function::Clamp { min: grid.min as f64, max: grid.max as f64 })
        });
        builder.output(&port.name, stored.cast(port.dtype.core()));
    }
    builder.finish().expect("conversions keep each node well-typed").pruned()
}

fn shifted(x: Val<'_>, by: i64) -> Val<'_> {
    if by == 0 { x } else { x + by as f64 }
}
