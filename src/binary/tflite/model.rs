//! A `.tflite` under construction. Every tensor has its place in the arena, since the NPU's ports need theirs.

use cpu::{Arena, Buffer, Timeline};
use graph::Grid;
use import::tflite_schema::OPERATORS;
use indexmap::IndexSet;
use itertools::Itertools;
use tosa::flat::Field::{Absent, Byte, Int};
use tosa::flat::{Field, Writer};

use super::{IDENTIFIER, MEMORY_PLAN, NPU_OPERATOR};
use crate::array::ElementType;

pub(super) type TensorId = usize;

#[derive(Clone)]
pub(super) enum Home {
    Constant(Vec<u8>),
    Planned(Buffer),
    /// At this offset of the arena.
    Fixed(usize),
}

#[derive(Clone)]
pub(super) struct Tensor {
    pub(super) name: String,
    pub(super) dtype: ElementType,
    pub(super) shape: Vec<usize>,
    pub(super) grid: Option<Grid>,
    pub(super) home: Home,
}

pub(super) struct Operator {
    /// The schema's name for it, or that of the NPU's custom operator.
    pub(super) name: &'static str,
    pub(super) inputs: Vec<TensorId>,
    pub(super) outputs: Vec<TensorId>,
    /// The schema's number for the table of options, and its fields.
    pub(super) options: Option<(u8, Vec<Field>)>,
}

#[derive(Default)]
pub(super) struct Model {
    pub(super) tensors: Vec<Tensor>,
    pub(super) operators: Vec<Operator>,
    pub(super) timeline: Timeline,
}

impl Model {
    pub(super) fn add(&mut self, dtype: ElementType, shape: &[usize], home: Home) -> TensorId {
        self.tensors.push(Tensor {
            name: format!("t{}", self.tensors.len()),
            dtype,
            shape: shape.to_vec(),
            grid: None,
            home,
        });
        self.tensors.len() - 1
    }

    pub(super) fn planned(&mut self, dtype: ElementType, shape: &[usize]) -> TensorId {
        let buffer = self.timeline.buffer(dtype.bytes() * shape.iter().product::<usize>());
        self.add(dtype, shape, Home::Planned(buffer))
    }

    pub(super) fn buffer(&self, tensor: TensorId) -> Option<Buffer> {
        if let Home::Planned(buffer) = self.tensors[tensor].home { Some(buffer) } else { None }
    }

    pub(super) fn ints(&mut self, shape: &[usize], values: &[usize]) -> TensorId {
        self.add(
            ElementType::Int32,
            shape,
            Home::Constant(values.iter().flat_map(|&value| (value as i32).to_le_bytes()).collect()),
        )
    }

    pub(super) fn list(&mut self, values: &[usize]) -> TensorId {
        self.ints(&[values.len()], values)
    }

    /// Adds an operator, as a step of its own.
    pub(super) fn call(
        &mut self,
        name: &'static str,
        inputs: &[TensorId],
        output: TensorId,
        options: Option<(u8, Vec<Field>)>,
    ) -> TensorId {
        self.timeline.step();
        for buffer in inputs.iter().chain([&output]).filter_map(|&tensor| self.buffer(tensor)).collect_vec() {
            self.timeline.touch(buffer);
        }
        self.operators.push(Operator { name, inputs: inputs.to_vec(), outputs: vec![output], options });
        output
    }

    /// A RESHAPE copies unless its two tensors have one place.
    pub(super) fn copy(&mut self, from: TensorId, to: TensorId) -> TensorId {
        let shape = self.list(&self.tensors[to].shape.clone());
        self.call("RESHAPE", &[from, shape], to, None)
    }

    /// The same memory in another shape.
    pub(super) fn view(&mut self, tensor: TensorId, shape: &[usize]) -> TensorId {
        let Tensor { dtype, home, shape: own, .. } = self.tensors[tensor].clone();
        match home {
            _ if own == shape => tensor,
            Home::Constant(_) => self.add(dtype, shape, home),
            _ => {
                let view = self.add(dtype, shape, home);
                self.copy(tensor, view)
            }
        }
    }

    pub(super) fn finish(
        &self,
        [inputs, outputs]: [&[TensorId]; 2],
        arena: &Arena,
        description: &str,
    ) -> Vec<u8> {
        const SCHEMA_VERSION: i32 = 3;
        /// A FlexBuffer of the number 1, by which the kernel knows its operator.
        const NPU_OPTIONS: [u8; 3] = [1, 4, 1];
        let mut out = Writer::with_capacity(0);
        let ints = |out: &mut Writer, values: &[usize]| {
            Field::from(out.vector(&values.iter().map(|&value| value as i32).collect_vec()))
        };
        let mut buffers = vec![out.table(&[])];
        let mut store = |out: &mut Writer, bytes: &[u8]| {
            let data = out.bytes(bytes, Writer::MAX_ALIGNMENT);
            buffers.push(out.table(&[data.into()]));
            Int(buffers.len() as i32 - 1)
        };
        let (mut plan, mut tensors) = (vec![0, 1, self.tensors.len() as i32], Vec::new());
        for Tensor { name, dtype, shape, grid, home } in &self.tensors {
            let (offset, buffer) = match home {
                Home::Constant(bytes) => (-1, store(&mut out, bytes)),
                Home::Planned(buffer) => (arena[*buffer] as i32, Absent),
                Home::Fixed(offset) => (*offset as i32, Absent),
            };
            plan.push(offset);
            let quantization = grid.as_ref().map_or(Absent, |grid| {
                let fields =
                    [Absent, Absent, out.vector(&grid.scales).into(), out.vector(&grid.zero_points).into()];
                out.table(&fields).into()
            });
            let fields = [
                ints(&mut out, shape),
                Byte(type_number(*dtype)),
                buffer,
                out.string(name).into(),
                quantization,
            ];
            tensors.push(out.table(&fields));
        }
        let (mut names, mut operators) = (IndexSet::new(), Vec::new());
        for Operator { name, inputs, outputs, options } in &self.operators {
            let (kind, table) = options
                .as_ref()
                .map_or((Absent, Absent), |(kind, fields)| (Byte(*kind), out.table(fields).into()));
            let custom = if *name == NPU_OPERATOR { out.vector(&NPU_OPTIONS).into() } else { Absent };
            let fields = [
                Int(names.insert_full(*name).0 as i32),
                ints(&mut out, inputs),
                ints(&mut out, outputs),
                kind,
                table,
                custom,
            ];
            operators.push(out.table(&fields));
        }
        let code = |name: &str| {
            let (builtin, custom) =
                if name == NPU_OPERATOR { ("CUSTOM", out.string(name).into()) } else { (name, Absent) };
            let number =
                OPERATORS.split_whitespace().position(|known| known == builtin).expect("the schema has it");
            out.table(&[Byte(number.min(i8::MAX as usize) as u8), custom, Int(1), Int(number as i32)])
        };
        let codes = names.into_iter().map(code).collect_vec();
        let fields = [
            out.vector(&tensors).into(),
            ints(&mut out, inputs),
            ints(&mut out, outputs),
            out.vector(&operators).into(),
        ];
        let subgraph = out.table(&fields);
        let fields = [
            out.string(MEMORY_PLAN).into(),
            store(&mut out, &plan.into_iter().flat_map(i32::to_le_bytes).collect_vec()),
        ];
        let metadata = out.table(&fields);
        let [codes, subgraphs, buffers, metadata] =
            [&codes[..], &[subgraph], &buffers, &[metadata]].map(|tables| out.vector(tables).into());
        let fields = [
            Int(SCHEMA_VERSION),
            codes,
            subgraphs,
            out.string(description).into(),
            buffers,
            Absent,
            metadata,
        ];
        let root = out.table(&fields);
        out.finish(root, IDENTIFIER)
    }
}

pub(super) fn type_number(dtype: ElementType) -> u8 {
    match dtype {
        ElementType::Int32 => 2,
        ElementType::Uint8 => 3,
        ElementType::Bool => 6,
        ElementType::Int16 => 7,
        ElementType::Int8 => 9,
        _ => 0,
    }
}
