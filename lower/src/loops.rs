//! A loop as WHILE_LOOP.

use std::collections::HashMap;

use emit::Val;
use graph::{Graph, Port};
use itertools::Itertools;
use quant::Repr;
use tosa::{DType, Op};

use crate::ops::Encoding;
use crate::value::{Storage, Value};

/// The values that the loop carries at its end. Each of the lowered `regions` comes with what became of its inputs.
pub(crate) fn while_loop<'e>(
    body: &Graph,
    regions: [(tosa::Graph, Vec<Option<Encoding>>); 2],
    operands: &[Value<'e>],
) -> Vec<Value<'e>> {
    let context = operands[0].context;
    let storage = |port: &Port| {
        context.storage(Repr::unquantized(body[port.value].ty.dtype), body[port.value].ty.dtype)
    };
    // As at any port, an integer is int32 even where the profile computes with it in float.
    let carried = |(port, operand): (&Port, &Value<'e>)| match body[port.value].ty.dtype.is_integer() {
        true => operand.stored_as(Storage::Int32),
        false => operand.stored_as(storage(port)),
    };
    let carried = body.inputs.iter().zip(operands).map(carried).collect_vec();
    let types = carried.iter().map(|value| (value.dtype(), value.shape())).collect_vec();
    let regions = regions.map(|(region, inputs)| with_every_input(&region, &inputs, &types));
    let results = context.emitter.add_several(Op::WhileLoop, &carried, regions.into(), &types);
    let value = |(port, result): (&Port, Val<'e>)| {
        context.computed(result.cast(storage(port).dtype()), storage(port))
    };
    body.inputs.iter().zip(results).map(value).collect()
}

/// The lowering leaves out the inputs that nothing reads, and a region must take them all.
fn with_every_input(
    region: &tosa::Graph,
    kept: &[Option<Encoding>],
    types: &[(DType, Vec<usize>)],
) -> tosa::Graph {
    let (mut whole, mut moved, mut own) = (tosa::Graph::new(), HashMap::new(), region.inputs().iter());
    for (kept, (dtype, shape)) in kept.iter().zip(types) {
        let old = kept.and_then(|_| own.next());
        let new = whole.add_input(old.map_or("unread", |&id| &region[id].name), *dtype, shape);
        moved.extend(old.map(|&old| (old, new)));
    }
    region.operators().iter().for_each(|operator| whole.copy_operator(region, operator, &mut moved));
    region.outputs().iter().for_each(|id| whole.add_output(moved[id]));
    whole
}
