//! Reading a graph from bytes that nothing is known about.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::attributes::{self, constant};
use super::block::{Block, Declaration, Pending};
use super::error::{Fault, ReadError};
use super::schema::{IDENTIFIER, MAIN};
use crate::flat::{Reader, Table};
use crate::{Graph, Level, Op, TensorId};

/// Each use of a region is a copy of it, so without a limit a small file could stand for a vast graph.
const MAX_USES: usize = 64;

impl Graph {
    /// Reads a `.tosa` file of version 1.0.x, from any tool. The graph may still fail [`Graph::validate`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ReadError> {
        let reader = Reader::new(bytes, IDENTIFIER).ok_or(ReadError::NotTosa)?;
        read_main(&reader).map_err(|fault| fault.0)
    }
}

fn read_main(reader: &Reader<'_>) -> Result<Graph, Fault> {
    let root = reader.root()?;
    let version = root.table(0)?.ok_or("the file gives no TOSA version".to_owned())?;
    let version = [version.scalar(0, -1)?, version.scalar(1, -1)?, version.scalar(2, -1)?];
    if version[..2] != [1, 0] {
        return Err(Fault(ReadError::Version(version)));
    }
    let main = main_of(main_of(root, "region")?, "block")?;
    Regions::of(root)?.read(main, 0)
}

fn main_of<'r, 'a>(parent: Table<'r, 'a>, what: &str) -> Result<Table<'r, 'a>, Fault> {
    let main = parent.tables(1)?.into_iter().find_or_first(|child| child.string(0) == Ok(MAIN));
    Ok(main.ok_or_else(|| format!("the file has no {what}"))?)
}

/// The blocks that an operator can name, each with the number of its uses so far.
struct Regions<'r, 'a>(HashMap<&'a str, (Table<'r, 'a>, usize)>);

impl<'r, 'a> Regions<'r, 'a> {
    /// A name is a region's, or else a block's, as earlier tools wrote them.
    fn of(root: Table<'r, 'a>) -> Result<Self, Fault> {
        let mut named = HashMap::new();
        for region in root.tables(1)? {
            let blocks = region.tables(1)?;
            for &block in &blocks {
                named.entry(block.string(0)?).or_insert((block, 0));
            }
            if let Some(&first) = blocks.first() {
                named.insert(region.string(0)?, (first, 0));
            }
        }
        Ok(Self(named))
    }

    fn read_named(&mut self, name: &str, depth: usize) -> Result<Arc<Graph>, Fault> {
        let (block, uses) = self.0.get_mut(name).ok_or_else(|| format!("the file has no region `{name}`"))?;
        let (block, most) = (*block, Level::EIGHT_K.max_nesting);
        *uses += 1;
        if depth > most {
            return Err(format!(
                "region `{name}` lies {depth} deep, and TOSA level 8K allows at most {most}"
            )
            .into());
        } else if *uses > MAX_USES {
            return Err(format!("region `{name}` is used more than {MAX_USES} times").into());
        }
        self.read(block, depth).map(Arc::new)
    }

    fn read(&mut self, table: Table<'r, 'a>, depth: usize) -> Result<Graph, Fault> {
        let block = Block::read(table)?;
        let mut scope = Scope::default();
        for &name in &block.inputs {
            let Declaration { dtype, shape, .. } = block.declaration(name)?;
            let id = scope.graph.add_input(name, *dtype, shape);
            scope.define(name, id)?;
        }
        for (tensor, name) in &block.variables {
            let Declaration { dtype, shape, data } = block.declaration(tensor)?;
            let initial = (!data.is_empty()).then(|| constant(*dtype, shape, data)).transpose();
            let initial = initial.map_err(|fault| fault.of("variable", name))?;
            let id = scope.graph.add_variable(name, *dtype, shape, initial);
            scope
                .ids
                .insert(tensor, id)
                .map_or(Ok(()), |_| Err(format!("variable `{name}` is also an input")))?;
        }
        for operator in block.in_running_order()? {
            let Pending { kind, attributes, outputs, .. } = operator;
            let Declaration { dtype, shape, data } = block.declaration(outputs[0])?;
            let at_fault = |fault: Fault| fault.of(kind.into(), outputs[0]);
            let op = attributes::read(*kind, *attributes, *dtype, || constant(*dtype, shape, data))
                .map_err(at_fault)?;
            let names = attributes::regions(*kind, *attributes).map_err(at_fault)?;
            let regions = names.into_iter().map(|name| self.read_named(name, depth + 1)).try_collect()?;
            scope.add(&block, operator, op, regions)?;
        }
        for &name in &block.outputs {
            let id = scope.value(name)?;
            scope.graph.add_output(id);
        }
        Ok(scope.graph)
    }
}

/// A block's graph so far, and its tensors by their names in the file.
///
/// In a file any operator may take or give a variable. In a graph, a read or a write stands between the two.
#[derive(Default)]
struct Scope<'a> {
    graph: Graph,
    ids: HashMap<&'a str, TensorId>,
}

impl<'a> Scope<'a> {
    fn variable(&self, name: &str) -> Option<TensorId> {
        self.ids.get(name).copied().filter(|&id| self.graph.variable(id).is_some())
    }

    fn value(&mut self, name: &str) -> Result<TensorId, String> {
        match self.variable(name) {
            Some(variable) => Ok(self.graph.add_read(name, variable)),
            None => self
                .ids
                .get(name)
                .copied()
                .ok_or_else(|| format!("tensor `{name}` is used, but nothing gives it a value")),
        }
    }

    fn define(&mut self, name: &'a str, id: TensorId) -> Result<(), String> {
        if let Some(variable) = self.variable(name) {
            self.graph.add_write(variable, id);
        } else if self.ids.insert(name, id).is_some() {
            return Err(format!("tensor `{name}` is given a value twice"));
        }
        Ok(())
    }

    fn add(
        &mut self,
        block: &Block<'_, 'a>,
        operator: &Pending<'_, 'a>,
        op: Op,
        regions: Vec<Arc<Graph>>,
    ) -> Result<(), String> {
        let result =
            |&name| block.declaration(name).map(|declared| (name, declared.dtype, &declared.shape[..]));
        let results: Vec<_> = operator.outputs.iter().map(result).try_collect()?;
        if let (Op::Identity | Op::VariableRead | Op::VariableWrite, &[source], &[result]) =
            (&op, &operator.inputs[..], &operator.outputs[..])
        {
            if self.variable(result).is_some() {
                let value = self.value(source)?;
                return self.define(result, value);
            } else if let Some(variable) = self.variable(source) {
                let read = self.graph.add_several(Op::VariableRead, &[variable], regions, &results);
                return self.define(result, read[0]);
            }
        }
        let inputs: Vec<_> = operator.inputs.iter().map(|name| self.value(name)).try_collect()?;
        let ids = self.graph.add_several(op, &inputs, regions, &results);
        operator.outputs.iter().zip(ids).try_for_each(|(name, id)| self.define(name, id))
    }
}
