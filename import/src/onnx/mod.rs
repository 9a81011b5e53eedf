//! From an ONNX model to the core IR.

mod lengths;
mod proto;
mod rows;
mod tensors;
mod walk;

use std::path::Path;
use std::sync::Arc;

use graph::{Builder, Op, Origin, Type};
use itertools::Itertools;

use self::proto::{Model, ValueInfo, damaged, decode};
pub(crate) use self::rows::TABLE;
use self::tensors::{Tensors, element};
use self::walk::{Binding, Scope, Walk};
use crate::error::ReadError;
use crate::limits::{check_graph, check_type};
use crate::node::refusals;
use crate::{ImportOptions, Imported};

/// The operator sets that the rows know. A later one might give an operator another meaning.
const VERSIONS: std::ops::RangeInclusive<i64> = 7..=29;

/// `folder` is where the model's file lies.
pub(crate) fn import(bytes: Vec<u8>, folder: &Path, options: &ImportOptions) -> Result<Imported, ReadError> {
    let tensors = Tensors::new(folder, bytes.len());
    let model: Model = decode(&bytes.into())?;
    let source = model.graph.as_ref().ok_or_else(|| damaged("it has no graph"))?;
    let standard = model.opset_import.iter().find(|set| matches!(&*set.domain, "" | "ai.onnx"));
    let version = standard.map_or(*VERSIONS.end(), |set| set.version);
    if model.opset_import.is_empty() {
        return Err(damaged("it names no operator set"));
    } else if !VERSIONS.contains(&version) {
        return Err(ReadError::Opset { version, known: VERSIONS });
    } else if source.output.is_empty() {
        return Err(damaged("it has no output"));
    }

    let builder = Builder::new(options.revision).with_cpu(options.cpu.clone());
    let mut walk = Walk::new(&builder, version, tensors, &model)?;
    let mut scope = Scope::default();
    walk.bind_weights(source, &mut scope)?;
    let mut notes = Vec::new();
    // Old files list their weights as inputs too.
    let inputs: Vec<ValueInfo> = source.input.iter().map(decode).try_collect()?;
    let inputs = inputs.iter().filter(|input| scope.get(&input.name).is_err()).collect_vec();
    let declared = inputs.iter().map(|input| (&*input.name, input.lengths())).collect_vec();
    for (input, shape) in inputs.iter().zip(options.shapes_of(&declared, &mut notes)?) {
        builder.set_origin(&Arc::new(Origin { node: input.name.clone(), ..Origin::default() }));
        let binding = match element(input.element_type()) {
            Ok(element) if element.is_only_for_codes() => {
                Binding::refused(&builder, refusals::element_type(&builder, &element.to_string()), &[])
            }
            Ok(element) => {
                let ty = Type::new(element.dtype(), shape);
                check_type(&input.name, &ty)?;
                notes.extend(element.note());
                Binding::Tensor(options.input(&builder, &input.name, ty)?)
            }
            Err(kind) => Binding::refused(&builder, refusals::element_type(&builder, kind), &[]),
        };
        scope.bind(&input.name, binding);
    }

    for (name, binding) in walk.run_graph(source, &mut scope)?.into_iter().unique_by(|(name, _)| name.clone())
    {
        builder.set_origin(&Arc::new(Origin { node: name.clone(), ..Origin::default() }));
        let value = match binding {
            Binding::Tensor(value) | Binding::Untyped(value, _) => value,
            Binding::Codes(value, element) => builder.add(
                Op::Opaque(value.ty(), Box::new(refusals::element_type(&builder, &element.to_string()))),
                &[],
            ),
            Binding::Sequence(items) => {
                Binding::stand_in(&builder, refusals::element_type(&builder, "sequence"), &items)
            }
        };
        match walk.lengths.of(value) {
            Some(varying) => builder.varying_output(&name, value, varying.axis, varying.count),
            None => builder.output(&name, value),
        }
    }
    check_graph(&builder)?;
    notes.extend(walk.tensors.notes);
    let graph = builder.finish().map_err(damaged)?;
    graph.verify().map_err(damaged)?;
    Ok(Imported { graph: graph.pruned(), notes: notes.into_iter().unique().collect(), examples: None })
}
