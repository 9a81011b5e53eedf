//! The flatbuffer of a program whose one method is `forward`. Fields stand in the schema's order.

use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::{Value, json};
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
    values: Vec<Offset>,
    instructions: Vec<Offset>,
    operators: IndexSet<&'static str>,
    /// The bytes that the tensors take so far.
    memory: usize,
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
            memory: 0,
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

    /// A contiguous tensor with memory of its own.
    pub(super) fn tensor(&mut self, dtype: ElementType, shape: &[usize]) -> ValueId {
        let offset = self.memory as u64;
        self.memory += (shape.iter().product::<usize>() * dtype.bytes()).next_multiple_of(ALIGNMENT);
        let allocation = self.out.table(&[Int(MEMORY_ID), Int(offset as i32), Int((offset >> 32) as i32)]);
        let sizes = self.out.vector(&shape.iter().map(|&size| size as i32).collect_vec());
        let dim_order = self.out.vector(&(0..shape.len() as u8).collect_vec());
        let fields = [
            Byte(scalar_type(dtype)),
            Absent,
            sizes.into(),
            dim_order.into(),
            Absent,
            Absent,
            allocation.into(),
        ];
        self.value(Kind::Tensor, &fields)
    }

    fn instruction(&mut self, call: Call, callee: usize, arguments: &[ValueId]) {
        let arguments = self.out.vector(arguments);
        let instruction = self.union(call as u8, &[Int(callee as i32), arguments.into()]);
        self.instructions.push(instruction);
    }

    /// Calls an operator's `out` overload, which takes its result as an argument and also returns it.
    pub(super) fn call(&mut self, operator: &'static str, arguments: &[ValueId], result: ValueId) {
        let (callee, _) = self.operators.insert_full(operator);
        self.instruction(Call::Kernel, callee, &[arguments, &[result, result]].concat());
    }

    pub(super) fn call_delegate(&mut self, inputs_then_outputs: &[ValueId]) {
        self.instruction(Call::Delegate, 0, inputs_then_outputs);
    }

    pub(super) fn finish(mut self, backend: &str, specs: &[(&str, String)], payload: &[u8]) -> Vec<u8> {
        let plan = self.plan(backend, specs);
        let out = &mut self.out;
        let payload = out.bytes(payload, ALIGNMENT);
        let payload = out.table(&[payload.into()]);
        // There are no constants, but the runtime looks for their segment and for its placeholder offset.
        let (segment, offsets) = (out.table(&[]), out.vector(&[0u64]));
        let constants = out.table(&[Int(0), offsets.into()]);
        let lists: [&[Offset]; 4] = [&[plan], &[], &[payload], &[segment]];
        let [plans, buffers, payloads, segments] = lists.map(|tables| out.vector(tables).into());
        let version = Int(0);
        let program = out.table(&[version, plans, buffers, payloads, segments, constants.into()]);
        self.out.finish(program, super::IDENTIFIER)
    }

    fn plan(&mut self, backend: &str, specs: &[(&str, String)]) -> Offset {
        let out = &mut self.out;
        let mut pair = |first: &str, second: &str| {
            let fields = [out.string(first).into(), out.string(second).into()];
            out.table(&fields)
        };
        let operators = self.operators.iter().map(|name| pair(name, "out")).collect_vec();
        // A string is a vector of bytes, as a specification's value must be.
        let specs = specs.iter().map(|(key, value)| pair(key, value)).collect_vec();
        let [arguments, results] = call_structure(self.inputs.len(), self.outputs.len());
        let structure = pair(&arguments, &results);

        let first_inline_payload = out.table(&[]);
        let delegate = [out.string(backend), first_inline_payload, out.vector(&specs)];
        let delegate = out.table(&delegate.map(Field::Offset));
        let (none, instructions) = (out.vector::<ValueId>(&[]), out.vector(&self.instructions));
        let chain = out.table(&[none, none, instructions].map(Field::Offset));
        let fields = [
            out.string("forward"),
            structure,
            out.vector(&self.values),
            out.vector(&self.inputs),
            out.vector(&self.outputs),
            out.vector(&[chain]),
            out.vector(&operators),
            out.vector(&[delegate]),
            out.vector(&[0, self.memory as i64]),
        ];
        out.table(&fields.map(Field::Offset))
    }
}

/// The arguments and the results as PyTorch's serialised pytrees: flat, and without keywords.
fn call_structure(inputs: usize, outputs: usize) -> [String; 2] {
    let node = |kind: Value, context: Value, children: Vec<Value>| json!({ "type": kind, "context": context, "children_spec": children });
    let leaf = node(Value::Null, Value::Null, vec![]);
    let tuple = |children| node("builtins.tuple".into(), "null".into(), children);
    let keywords = node("builtins.dict".into(), "[]".into(), vec![]);
    let arguments = tuple(vec![tuple(vec![leaf.clone(); inputs]), keywords]);
    let results = if outputs == 1 { leaf } else { tuple(vec![leaf; outputs]) };
    [arguments, results].map(|tree| json!([1, tree]).to_string())
}
