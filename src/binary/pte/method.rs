//! The flatbuffer of a program whose one method is `forward`. Fields stand in the schema's order.

use cpu::{Buffer, Timeline};
use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::{Value as Json, json};
use tosa::flat::Field::{Absent, Byte, Int, Long};
use tosa::flat::{Field, Offset, Writer};

use crate::array::ElementType;

/// The runtime wants this of a delegate's bytes, and its own planner gives it to tensors.
const ALIGNMENT: usize = 16;
/// Buffer 0 is reserved; every tensor lives in the next.
const MEMORY_ID: i32 = 1;

/// A place in the method's list of values.
pub(super) type ValueId = i32;

/// The members of the schema's union of values.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    None = 1,
    Int,
    Bool,
    Double,
    Tensor,
    String,
    IntList,
    TensorList = 10,
}

/// The members of the schema's union of instructions.
#[derive(Clone, Copy)]
pub(super) enum Call {
    Kernel = 1,
    Delegate,
}

pub(super) struct Method {
    pub(super) inputs: Vec<ValueId>,
    pub(super) outputs: Vec<ValueId>,
    out: Writer,
    values: Vec<Value>,
    instructions: Vec<Offset>,
    operators: IndexSet<&'static str>,
    delegates: Vec<Offset>,
    payloads: Vec<Offset>,
    timeline: Timeline,
    /// The tensors that live from one call to the next.
    kept: Vec<Buffer>,
    /// The constants and the first values of state, and where each starts. The runtime passes over the first.
    data: Vec<u8>,
    starts: Vec<u64>,
}

enum Value {
    Written(Offset),
    /// It is written once its place in memory is known. `data` is its place among the `starts`, or 0.
    Tensor {
        scalar_type: u8,
        shape: Vec<usize>,
        buffer: Option<Buffer>,
        data: usize,
    },
}

impl Default for Method {
    fn default() -> Self {
        Self {
            inputs: Vec::new(),
            outputs: Vec::new(),
            out: Writer::with_capacity(0),
            values: Vec::new(),
            instructions: Vec::new(),
            operators: IndexSet::new(),
            delegates: Vec::new(),
            payloads: Vec::new(),
            timeline: Timeline::default(),
            kept: Vec::new(),
            data: Vec::new(),
            starts: vec![0],
        }
    }
}

/// The schema's number for each type.
const SCALAR_TYPES: [(ElementType, u8); 11] = [
    (ElementType::Uint8, 0),
    (ElementType::Int8, 1),
    (ElementType::Int16, 2),
    (ElementType::Int32, 3),
    (ElementType::Int64, 4),
    (ElementType::Float16, 5),
    (ElementType::Float32, 6),
    (ElementType::Bool, 11),
    (ElementType::Bfloat16, 15),
    (ElementType::Float8E5M2, 23),
    (ElementType::Float8E4M3, 24),
];

fn scalar_type(dtype: ElementType) -> u8 {
    SCALAR_TYPES.iter().find(|pair| pair.0 == dtype).expect("every type is listed").1
}

pub(super) fn element_type(scalar_type: u8) -> Option<ElementType> {
    SCALAR_TYPES.iter().find(|pair| pair.1 == scalar_type).map(|pair| pair.0)
}

impl Method {
    fn union(&mut self, member: u8, fields: &[Field]) -> Offset {
        let table = self.out.table(fields);
        self.out.table(&[Byte(member), table.into()])
    }

    fn value(&mut self, kind: Kind, fields: &[Field]) -> ValueId {
        let value = self.union(kind as u8, fields);
        self.push(Value::Written(value))
    }

    fn push(&mut self, value: Value) -> ValueId {
        self.values.push(value);
        self.values.len() as ValueId - 1
    }

    pub(super) fn none(&mut self) -> ValueId {
        self.value(Kind::None, &[])
    }

    pub(super) fn int(&mut self, value: i64) -> ValueId {
        self.value(Kind::Int, &[Long(value)])
    }

    pub(super) fn bool(&mut self, value: bool) -> ValueId {
        self.value(Kind::Bool, &[value.into()])
    }

    pub(super) fn double(&mut self, value: f64) -> ValueId {
        self.value(Kind::Double, &[Long(value.to_bits() as i64)])
    }

    pub(super) fn scalar_type(&mut self, dtype: ElementType) -> ValueId {
        self.int(scalar_type(dtype).into())
    }

    pub(super) fn string(&mut self, text: &str) -> ValueId {
        let text = self.out.string(text);
        self.value(Kind::String, &[text.into()])
    }

    pub(super) fn ints(&mut self, values: &[usize]) -> ValueId {
        let items = values.iter().map(|&value| i64::from(self.int(value as i64))).collect_vec();
        let items = self.out.vector(&items);
        self.value(Kind::IntList, &[items.into()])
    }

    /// For the next call.
    pub(super) fn tensors(&mut self, tensors: &[ValueId]) -> ValueId {
        self.touch(tensors);
        let items = self.out.vector(tensors);
        self.value(Kind::TensorList, &[items.into()])
    }

    /// A contiguous tensor in the method's memory.
    pub(super) fn tensor(&mut self, dtype: ElementType, shape: &[usize]) -> ValueId {
        self.planned(scalar_type(dtype), dtype.bytes(), shape, 0)
    }

    pub(super) fn doubles(&mut self, shape: &[usize]) -> ValueId {
        const DOUBLE: u8 = 7;
        self.planned(DOUBLE, size_of::<f64>(), shape, 0)
    }

    pub(super) fn constant(&mut self, dtype: ElementType, shape: &[usize], bytes: &[u8]) -> ValueId {
        let data = self.store(bytes);
        self.push(Value::Tensor {
            scalar_type: scalar_type(dtype),
            shape: shape.to_vec(),
            buffer: None,
            data,
        })
    }

    /// A tensor that starts with these bytes when the method is loaded, and keeps what each call leaves in it.
    pub(super) fn state(&mut self, dtype: ElementType, shape: &[usize], bytes: &[u8]) -> ValueId {
        let data = self.store(bytes);
        let state = self.planned(scalar_type(dtype), dtype.bytes(), shape, data);
        self.kept.extend(self.buffers(&[state]));
        state
    }

    fn planned(&mut self, scalar_type: u8, width: usize, shape: &[usize], data: usize) -> ValueId {
        let buffer = Some(self.timeline.buffer(shape.iter().product::<usize>() * width));
        self.push(Value::Tensor { scalar_type, shape: shape.to_vec(), buffer, data })
    }

    fn store(&mut self, bytes: &[u8]) -> usize {
        self.data.resize(self.data.len().next_multiple_of(ALIGNMENT), 0);
        self.starts.push(self.data.len() as u64);
        self.data.extend(bytes);
        self.starts.len() - 1
    }

    fn buffers(&self, values: &[ValueId]) -> Vec<Buffer> {
        let buffer = |&value: &ValueId| {
            if let Value::Tensor { buffer, .. } = self.values[value as usize] { buffer } else { None }
        };
        values.iter().filter_map(buffer).collect()
    }

    fn touch(&mut self, values: &[ValueId]) {
        self.buffers(values).into_iter().for_each(|buffer| self.timeline.touch(buffer));
    }

    fn instruction(&mut self, call: Call, callee: usize, arguments: &[ValueId]) {
        self.touch(arguments);
        self.timeline.step();
        let arguments = self.out.vector(arguments);
        let instruction = self.union(call as u8, &[Int(callee as i32), arguments.into()]);
        self.instructions.push(instruction);
    }

    /// Calls an overload that takes its result as an argument and also returns it. That is `out` unless the name says.
    pub(super) fn call(&mut self, operator: &'static str, arguments: &[ValueId], result: ValueId) {
        self.call_returning(operator, &[arguments, &[result]].concat(), result);
    }

    pub(super) fn cast(&mut self, from: ValueId, to: ValueId) {
        let (non_blocking, dim_order) = (self.bool(false), self.none());
        self.call(super::CAST, &[from, non_blocking, dim_order], to);
    }

    pub(super) fn call_returning(
        &mut self,
        operator: &'static str,
        arguments: &[ValueId],
        returned: ValueId,
    ) {
        let (callee, _) = self.operators.insert_full(operator);
        self.instruction(Call::Kernel, callee, &[arguments, &[returned]].concat());
    }

    pub(super) fn call_delegate(
        &mut self,
        backend: &str,
        specs: &[(&str, String)],
        payload: &[u8],
        inputs_then_outputs: &[ValueId],
    ) {
        let (out, number) = (&mut self.out, self.delegates.len());
        let payload = out.bytes(payload, ALIGNMENT);
        self.payloads.push(out.table(&[payload.into()]));
        // A string is a vector of bytes, as a specification's value must be.
        let specs = specs.iter().map(|(key, value)| pair(out, key, value)).collect_vec();
        let delegate = [out.string(backend), out.table(&[Absent, Int(number as i32)]), out.vector(&specs)];
        self.delegates.push(out.table(&delegate.map(Field::Offset)));
        self.instruction(Call::Delegate, number, inputs_then_outputs);
    }

    /// The file, and the bytes that its tensors take.
    pub(super) fn finish(mut self) -> (Vec<u8>, usize) {
        let (plan, memory) = self.plan();
        let out = &mut self.out;
        // The runtime looks for the constants' segment even if there are none.
        let (segment, offsets) =
            (out.table(&[Long(0), Long(self.data.len() as i64)]), out.vector(&self.starts));
        let constants = out.table(&[Int(0), offsets.into()]);
        let lists: [&[Offset]; 5] = [&[plan], &[], &self.payloads, &[segment], &[constants]];
        let [plans, buffers, payloads, segments, first_values] =
            lists.map(|tables| out.vector(tables).into());
        let (version, first_values) = (Int(0), if self.kept.is_empty() { Absent } else { first_values });
        let program =
            out.table(&[version, plans, buffers, payloads, segments, constants.into(), first_values]);
        (with_segment(self.out.finish(program, super::IDENTIFIER), &self.data), memory)
    }

    fn plan(&mut self) -> (Offset, usize) {
        self.buffers(&self.inputs)
            .into_iter()
            .chain(self.kept.clone())
            .for_each(|buffer| self.timeline.given(buffer));
        let arena = std::mem::take(&mut self.timeline)
            .finish(&[self.buffers(&self.outputs), self.kept.clone()].concat());
        let write = |value| match value {
            Value::Written(value) => value,
            Value::Tensor { scalar_type, shape, buffer, data } => {
                let offset = buffer.map(|buffer| arena[buffer] as u64);
                let allocation = offset.map_or(Absent, |at| {
                    self.out.table(&[Int(MEMORY_ID), Int(at as i32), Int((at >> 32) as i32)]).into()
                });
                let sizes = self.out.vector(&shape.iter().map(|&size| size as i32).collect_vec());
                let dim_order = self.out.vector(&(0..shape.len() as u8).collect_vec());
                let fields = [
                    Byte(scalar_type),
                    Absent,
                    sizes.into(),
                    dim_order.into(),
                    Absent,
                    Int(data as i32),
                    allocation,
                ];
                let tensor = self.out.table(&fields);
                self.out.table(&[Byte(Kind::Tensor as u8), tensor.into()])
            }
        };
        let values = std::mem::take(&mut self.values).into_iter().map(write).collect_vec();
        let (out, memory) = (&mut self.out, arena.size.next_multiple_of(ALIGNMENT));
        let operators = self.operators.iter().map(|name| name.split_once('.').unwrap_or((name, "out")));
        let operators = operators.map(|(name, overload)| pair(out, name, overload)).collect_vec();
        let [arguments, results] = call_structure(self.inputs.len(), self.outputs.len());
        let (none, instructions) = (out.vector::<ValueId>(&[]), out.vector(&self.instructions));
        let chain = out.table(&[none, none, instructions].map(Field::Offset));
        let fields = [
            out.string("forward"),
            pair(out, &arguments, &results),
            out.vector(&values),
            out.vector(&self.inputs),
            out.vector(&self.outputs),
            out.vector(&[chain]),
            out.vector(&operators),
            out.vector(&self.delegates),
            out.vector(&[0, memory as i64]),
        ];
        (out.table(&fields.map(Field::Offset)), memory)
    }
}

fn pair(out: &mut Writer, first: &str, second: &str) -> Offset {
    let fields = [out.string(first).into(), out.string(second).into()];
    out.table(&fields)
}

/// A segment follows the flatbuffer, and a header after the identifier says where.
fn with_segment(mut file: Vec<u8>, data: &[u8]) -> Vec<u8> {
    const HEADER_BYTES: u32 = 32;
    if !data.is_empty() {
        let root = u32::from_le_bytes(*file.first_chunk().expect("a flatbuffer starts with its root"))
            + HEADER_BYTES;
        let end = file.len() as u64 + u64::from(HEADER_BYTES);
        let sizes = [end, end, data.len() as u64].map(u64::to_le_bytes);
        let header = [
            &root.to_le_bytes(),
            super::IDENTIFIER.as_bytes(),
            b"eh00",
            &HEADER_BYTES.to_le_bytes(),
            sizes.as_flattened(),
        ];
        file.splice(..8, header.concat());
        file.extend(data);
    }
    file
}

/// The arguments and the results as PyTorch's serialised pytrees: flat, and without keywords.
fn call_structure(inputs: usize, outputs: usize) -> [String; 2] {
    let node = |kind: Json, context: Json, children: Vec<Json>| json!({ "type": kind, "context": context, "children_spec": children });
    let leaf = node(Json::Null, Json::Null, vec![]);
    let tuple = |children| node("builtins.tuple".into(), "null".into(), children);
    let keywords = node("builtins.dict".into(), "[]".into(), vec![]);
    let arguments = tuple(vec![tuple(vec![leaf.clone(); inputs]), keywords]);
    let results = if outputs == 1 { leaf } else { tuple(vec![leaf; outputs]) };
    [arguments, results].map(|tree| json!([1, tree]).to_string())
}
