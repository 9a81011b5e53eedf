//! Reading a graph from bytes that nothing is known about.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use itertools::Itertools;

use super::attributes::{self, constant, sizes};
use super::error::{Fault, ReadError};
use super::schema::{Coded, IDENTIFIER, MAIN, operator_code, operator_kind};
use crate::flat::{Reader, Table};
use crate::{DType, Graph, OpKind, TensorId};

impl Graph {
    /// Reads a `.tosa` file of version 1.0.x, from any tool. The graph may still fail [`Graph::validate`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ReadError> {
        let reader = Reader::new(bytes, IDENTIFIER).ok_or(ReadError::NotTosa)?;
        main_block(&reader).and_then(read_block).map_err(|fault| fault.0)
    }
}

fn main_block<'r, 'a>(reader: &'r Reader<'a>) -> Result<Table<'r, 'a>, Fault> {
    let root = reader.root()?;
    let version = root.table(0)?.ok_or("the file gives no TOSA version".to_owned())?;
    let version = [version.scalar(0, -1)?, version.scalar(1, -1)?, version.scalar(2, -1)?];
    if version[..2] != [1, 0] {
        return Err(Fault(ReadError::Version(version)));
    }
    let main_of = |parent: Table<'r, 'a>, what: &str| -> Result<_, Fault> {
        let children = parent.tables(1)?.into_iter();
        let main = children.find_or_first(|child| child.string(0) == Ok(MAIN));
        Ok(main.ok_or_else(|| format!("the file has no {what}"))?)
    };
    main_of(main_of(root, "region")?, "block")
}

/// A tensor or a shape, as the block lists it.
struct Declaration<'a> {
    dtype: DType,
    shape: Vec<usize>,
    data: &'a [u8],
}

/// An operator whose operands are still names.
struct Pending<'r, 'a> {
    kind: OpKind,
    attributes: Option<Table<'r, 'a>>,
    inputs: Vec<&'a str>,
    output: &'a str,
}

fn read_block(block: Table<'_, '_>) -> Result<Graph, Fault> {
    let operators: Vec<_> = block.tables(1)?.into_iter().map(read_operator).try_collect()?;
    let declarations = read_declarations(block)?;
    let declaration = |name| declarations.get(name).ok_or_else(|| format!("tensor `{name}` is not declared"));

    let mut graph = Graph::new();
    let mut ids = HashMap::new();
    let define = |ids: &mut HashMap<_, TensorId>, name, id| match ids.insert(name, id) {
        Some(_) => Err(format!("tensor `{name}` is given a value twice")),
        None => Ok(()),
    };
    let look_up = |ids: &HashMap<_, TensorId>, name| {
        ids.get(name).copied().ok_or_else(|| format!("tensor `{name}` is used, but nothing gives it a value"))
    };
    for name in block.strings(3)? {
        let Declaration { dtype, shape, .. } = declaration(name)?;
        define(&mut ids, name, graph.add_input(name, *dtype, shape))?;
    }
    for Pending { kind, attributes, inputs, output } in in_running_order(&operators)? {
        let Declaration { dtype, shape, data } = declaration(output)?;
        let op = attributes::read(*kind, *attributes, *dtype, || constant(*dtype, shape, data))
            .map_err(|fault| fault.of(kind.into(), output))?;
        let inputs: Vec<_> = inputs.iter().map(|name| look_up(&ids, *name)).try_collect()?;
        define(&mut ids, output, graph.add(output, op, &inputs, *dtype, shape))?;
    }
    for name in block.strings(4)? {
        graph.add_output(look_up(&ids, name)?);
    }
    Ok(graph)
}

fn read_operator<'r, 'a>(table: Table<'r, 'a>) -> Result<Pending<'r, 'a>, Fault> {
    let kind = operator_kind(table.scalar(0, 0)?)?;
    let has_own_attributes = table.scalar(1, 0u8)? == operator_code(kind);
    let attributes = table.table(2)?.filter(|_| has_own_attributes);
    match table.strings(4)?[..] {
        [output] => Ok(Pending { kind, attributes, inputs: table.strings(3)?, output }),
        ref outputs => Err(format!("{kind} has one result, and the file lists {outputs:?}").into()),
    }
}

fn read_declarations<'a>(block: Table<'_, 'a>) -> Result<HashMap<&'a str, Declaration<'a>>, Fault> {
    let tensors = block.tables(2)?.into_iter().map(|table| (table, read_tensor(table)));
    let shapes = block.tables(5)?.into_iter().map(|table| (table, read_shape(table)));
    let mut declarations = HashMap::new();
    for (table, declaration) in tensors.chain(shapes) {
        let name = table.string(0)?;
        if declarations.insert(name, declaration.map_err(|fault| fault.of("tensor", name))?).is_some() {
            return Err(format!("tensor `{name}` is declared twice").into());
        }
    }
    Ok(declarations)
}

fn read_tensor<'a>(table: Table<'_, 'a>) -> Result<Declaration<'a>, Fault> {
    if table.flag(5)? {
        return Err("its rank is unknown, and only static shapes are supported".to_owned().into());
    }
    let shape = sizes("shape", &table.numbers(1)?)?;
    Ok(Declaration { dtype: DType::from_code(table.scalar(2, 0)?)?, shape, data: table.bytes(3)? })
}

fn read_shape<'a>(table: Table<'_, 'a>) -> Result<Declaration<'a>, Fault> {
    Ok(Declaration {
        dtype: DType::Shape,
        shape: vec![table.scalar(1, 0u32)? as usize],
        data: table.bytes(2)?,
    })
}

/// The format lets operators come in any order. A file that is already sorted keeps its order.
fn in_running_order<'p, 'r, 'a>(operators: &'p [Pending<'r, 'a>]) -> Result<Vec<&'p Pending<'r, 'a>>, Fault> {
    let producers: HashMap<_, _> =
        operators.iter().enumerate().map(|(index, op)| (op.output, index)).collect();
    let mut readers = vec![Vec::new(); operators.len()];
    let mut waits = vec![0; operators.len()];
    for (reader, operator) in operators.iter().enumerate() {
        for &producer in operator.inputs.iter().filter_map(|name| producers.get(name)) {
            readers[producer].push(reader);
            waits[reader] += 1;
        }
    }
    let mut ready: BinaryHeap<_> = waits.iter().positions(|&count| count == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(operators.len());
    while let Some(Reverse(index)) = ready.pop() {
        order.push(&operators[index]);
        for &reader in &readers[index] {
            waits[reader] -= 1;
            if waits[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    match waits.iter().position(|&count| count > 0) {
        Some(stuck) => {
            Err(format!("tensor `{}` depends on a cycle of operators", operators[stuck].output).into())
        }
        None => Ok(order),
    }
}
