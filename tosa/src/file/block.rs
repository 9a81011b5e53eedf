//! One block of a file, whose tensors are still names.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use itertools::Itertools;

use super::attributes::sizes;
use super::error::Fault;
use super::schema::{Coded, VARIABLE, operator_code, operator_kind};
use crate::flat::Table;
use crate::{DType, OpKind};

pub(super) struct Block<'r, 'a> {
    operators: Vec<Pending<'r, 'a>>,
    declarations: HashMap<&'a str, Declaration<'a>>,
    pub(super) inputs: Vec<&'a str>,
    pub(super) outputs: Vec<&'a str>,
    /// The name of each one's tensor, and its own.
    pub(super) variables: Vec<(&'a str, &'a str)>,
}

/// A tensor or a shape, as the block lists it.
pub(super) struct Declaration<'a> {
    pub(super) dtype: DType,
    pub(super) shape: Vec<usize>,
    pub(super) data: &'a [u8],
}

pub(super) struct Pending<'r, 'a> {
    pub(super) kind: OpKind,
    pub(super) attributes: Option<Table<'r, 'a>>,
    pub(super) inputs: Vec<&'a str>,
    /// At least one.
    pub(super) outputs: Vec<&'a str>,
}

impl<'r, 'a> Block<'r, 'a> {
    pub(super) fn read(block: Table<'r, 'a>) -> Result<Self, Fault> {
        let operators = block.tables(1)?.into_iter().filter(|table| table.scalar(0, 0) != Ok(VARIABLE));
        let operators = operators.map(read_operator).try_collect()?;
        let mut variables = Vec::new();
        for tensor in block.tables(2)? {
            if tensor.flag(4)? {
                let (name, own) = (tensor.string(0)?, tensor.string(6)?);
                variables.push((name, if own.is_empty() { name } else { own }));
            }
        }
        let declarations = read_declarations(block)?;
        Ok(Self { operators, declarations, inputs: block.strings(3)?, outputs: block.strings(4)?, variables })
    }

    pub(super) fn declaration(&self, name: &str) -> Result<&Declaration<'a>, String> {
        self.declarations.get(name).ok_or_else(|| format!("tensor `{name}` is not declared"))
    }

    /// The format lets operators come in any order. A file that is already sorted keeps its order.
    pub(super) fn in_running_order(&self) -> Result<Vec<&Pending<'r, 'a>>, Fault> {
        let operators = &self.operators;
        let mut followers = vec![Vec::new(); operators.len()];
        let mut waits = vec![0; operators.len()];
        for (first, then) in self.dependencies() {
            followers[first].push(then);
            waits[then] += 1;
        }
        let mut ready: BinaryHeap<_> = waits.iter().positions(|&count| count == 0).map(Reverse).collect();
        let mut order = Vec::with_capacity(operators.len());
        while let Some(Reverse(index)) = ready.pop() {
            order.push(&operators[index]);
            for &follower in &followers[index] {
                waits[follower] -= 1;
                if waits[follower] == 0 {
                    ready.push(Reverse(follower));
                }
            }
        }
        match waits.iter().position(|&count| count > 0) {
            Some(stuck) => {
                Err(format!("tensor `{}` depends on a cycle of operators", operators[stuck].outputs[0])
                    .into())
            }
            None => Ok(order),
        }
    }

    /// The pairs of operators that must run in order: one that reads another's result, and those that may touch
    /// variables, as the file lists them.
    fn dependencies(&self) -> Vec<(usize, usize)> {
        let variables: HashSet<_> = self.variables.iter().map(|&(tensor, _)| tensor).collect();
        let numbered = || self.operators.iter().enumerate();
        let results =
            numbered().flat_map(|(index, operator)| operator.outputs.iter().map(move |name| (name, index)));
        let producers: HashMap<_, _> = results.filter(|(name, _)| !variables.contains(*name)).collect();
        let operands =
            numbered().flat_map(|(index, operator)| operator.inputs.iter().map(move |name| (name, index)));
        let flows = operands.filter_map(|(name, reader)| Some((*producers.get(name)?, reader)));
        let touches_variables = |operator: &Pending<'_, '_>| match operator.kind {
            OpKind::CondIf | OpKind::WhileLoop => !variables.is_empty(),
            _ => operator.inputs.iter().chain(&operator.outputs).any(|name| variables.contains(name)),
        };
        flows.chain(self.operators.iter().positions(touches_variables).tuple_windows()).collect()
    }
}

fn read_operator<'r, 'a>(table: Table<'r, 'a>) -> Result<Pending<'r, 'a>, Fault> {
    let kind = operator_kind(table.scalar(0, 0)?)?;
    let has_own_attributes = table.scalar(1, 0u8)? == operator_code(kind);
    let attributes = table.table(2)?.filter(|_| has_own_attributes);
    let (inputs, outputs) = (table.strings(3)?, table.strings(4)?);
    if outputs.is_empty() {
        return Err(format!("{kind} has no result in the file").into());
    }
    Ok(Pending { kind, attributes, inputs, outputs })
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
