//! From a TensorFlow Lite model to the core IR.
//!
//! A quantized tensor becomes a float that is rounded to its grid, so that the rows serve float and quantized files alike.

mod file;
mod flexbuffer;
mod names;
mod rows;
pub mod schema;
mod walk;

use graph::{Builder, Type};
use itertools::Itertools;
use tosa::flat::Reader;

use self::file::{Model, damaged};
use self::names::Names;
pub(crate) use self::rows::TABLE;
use self::walk::{Scope, Walk};
use crate::error::ReadError;
use crate::limits::{Budget, check_graph, check_type};
use crate::{ImportOptions, Imported};

pub(crate) fn import(bytes: &[u8], options: &ImportOptions) -> Result<Imported, ReadError> {
    let reader = Reader::new(bytes, schema::IDENTIFIER).ok_or_else(|| damaged("it lacks its identifier"))?;
    let model = Model::new(bytes, reader.root()?)?;
    let builder = Builder::new(options.revision).with_cpu(options.cpu.clone());
    let mut walk = Walk::new(&builder, &model, Budget::new(bytes.len() as u64));
    let mut scope = Scope::new(model.subgraph(0)?);
    let [inputs, outputs] = [&scope.subgraph.inputs, &scope.subgraph.outputs]
        .map(|side| side.iter().copied().unique().collect_vec());
    if outputs.is_empty() {
        return Err(damaged("it has no output"));
    }

    let stored: Vec<_> = inputs.iter().map(|&index| walk.stored(&scope, index)).try_collect()?;
    let mut names = Names::default();
    let ports = stored.iter().map(|input| names.unique(&input.name)).collect_vec();
    let declared =
        ports.iter().zip(&stored).map(|(name, input)| (&**name, Some(input.lengths()))).collect_vec();
    let mut notes = Vec::new();
    for (index, input, name, shape) in
        itertools::izip!(inputs, &stored, &ports, options.shapes_of(&declared, &mut notes)?)
    {
        let ty = Type::new(input.ty().dtype, shape);
        check_type(name, &ty)?;
        walk.source(&mut scope, index, input, || options.input(&builder, name, ty))?;
        notes.extend(input.element.ok().and_then(|element| element.note()));
    }
    walk.run(&mut scope)?;
    let mut names = Names::default();
    for index in outputs {
        builder.output(&names.unique(&walk.stored(&scope, index)?.name), walk.value(&mut scope, index)?);
    }
    check_graph(&builder)?;

    let states = walk.states();
    let mut graph = builder.finish().map_err(damaged)?;
    graph.states = states;
    let rounds_activations =
        graph.nodes().any(|(id, node)| node.op.grid().is_some() && !graph.holds_constant(id));
    graph.rounds_as_tflite = rounds_activations;
    graph.verify().map_err(damaged)?;
    Ok(Imported { graph: graph.without_unread_state().pruned(), notes, examples: None })
}

/// The names of the operators that a sound file calls.
#[cfg(test)]
pub(crate) fn operators_of(bytes: &[u8]) -> Vec<String> {
    let reader = Reader::new(bytes, schema::IDENTIFIER).unwrap();
    let model = Model::new(bytes, reader.root().unwrap()).unwrap();
    model
        .subgraph(0)
        .unwrap()
        .operators
        .into_iter()
        .map(|table| model.operator(table).unwrap().name)
        .collect()
}
