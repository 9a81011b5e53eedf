//! A program's ends: its inputs, weights and outputs, and the buffers that are state between calls.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use graph::compose::Complex;
use graph::{Builder, DType, Diagnostic, Graph, Op, Origin, State, Tensor, Type, Val};
use itertools::Itertools;

use super::formula::Symbols;
use super::memory::View;
use super::value::Value;
use super::walk::{Binding, Importer, Scope};
use crate::ImportOptions;
use crate::limits::check_graph;
use crate::torch::archive::schema::{Argument, InputSpec, Module, OutputSpec, Tree};
use crate::torch::archive::{Archive, ReadError};

pub(super) fn import(
    archive: &Archive,
    symbols: &Symbols,
    options: &ImportOptions,
    notes: &mut Vec<String>,
) -> Result<Graph, ReadError> {
    // Which weights are written to shows only in a walk, and the next one makes those inputs. That one may see
    // more writes, in a branch that their first values ruled out.
    let mut states = BTreeSet::new();
    let walk = loop {
        let walk = Walk::new(archive, symbols, options, &states)?;
        if walk.written_weights.is_subset(&states) {
            break walk;
        }
        states.extend(walk.written_weights);
    };
    expect_unshared(archive, &states)?;
    for input in &walk.written_inputs {
        notes.push(format!(
            "the model writes to its input `{input}`; return the new value if the caller needs it"
        ));
    }
    Ok(walk.graph.without_unread_state().pruned())
}

/// A write to one weight must not reach another that the graph uses. A module that is a model's twice has each
/// weight under two paths, of which the graph uses one.
fn expect_unshared(archive: &Archive, written: &BTreeSet<&str>) -> Result<(), ReadError> {
    let Module { graph, signature, .. } = &archive.program.graph_module;
    let arguments = graph.nodes.iter().flat_map(|node| &node.inputs).map(|input| &input.arg);
    let names: HashSet<_> = arguments.chain(&graph.outputs).flat_map(Argument::names).collect();
    let used = signature.input_specs.iter().filter_map(|spec| match spec {
        InputSpec::Weight { arg, path } if names.contains(&*arg.name) => Some(path.as_str()),
        _ => None,
    });
    let storage = |path: &str| archive.weights.get(path).map(|weight| &weight.storage);
    match written
        .iter()
        .cartesian_product(used)
        .find(|&(&own, other)| own != other && storage(own) == storage(other))
    {
        Some((own, other)) => Err(ReadError::Unsupported(format!(
            "the buffers `{own}` and `{other}`, which share memory that the model writes to\n  \
             help: give each a clone of its own"
        ))),
        None => Ok(()),
    }
}

struct Walk<'a> {
    graph: Graph,
    written_weights: BTreeSet<&'a str>,
    written_inputs: Vec<&'a str>,
}

impl<'a> Walk<'a> {
    fn new(
        archive: &'a Archive,
        symbols: &Symbols,
        options: &ImportOptions,
        states: &BTreeSet<&str>,
    ) -> Result<Self, ReadError> {
        let module = &archive.program.graph_module;
        let builder = Builder::new(options.revision).with_cpu(options.cpu.clone());
        let mut importer = Importer::new(&builder, symbols.clone(), options);
        let mut scope = Scope { graph: &module.graph, prefix: String::new(), bindings: HashMap::new() };

        let (mut inputs, mut weights, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        for spec in &module.signature.input_specs {
            if let InputSpec::User { arg } = spec {
                for name in
                    arg.names().into_iter().filter(|name| module.graph.tensor_values.contains_key(*name))
                {
                    inputs.push((
                        name,
                        importer.source(&mut scope, name, "", |ty| options.input(&builder, name, ty))?,
                    ));
                }
            }
        }
        for spec in &module.signature.input_specs {
            if let InputSpec::Weight { arg, path } = spec {
                let view =
                    importer.source(&mut scope, &arg.name, path, |ty| match archive.weights.get(path) {
                        Some(weight) if options.held(&weight.tensor).ty() != ty => {
                            Err(ReadError::Damaged(format!(
                                "the weight `{path}` is {}, where the graph needs {ty}",
                                weight.tensor.ty()
                            )))
                        }
                        Some(_) if states.contains(path.as_str()) => Ok(builder.add(Op::Input(ty), &[])),
                        Some(weight) => Ok(builder.constant(options.held(&weight.tensor))),
                        None => Ok(builder.add(Op::Opaque(ty, Box::new(unreadable_weight(&builder))), &[])),
                    })?;
                weights.extend(archive.weights.contains_key(path).then_some((path.as_str(), view)));
                kept.extend(
                    states.contains(path.as_str()).then(|| (path, view, importer.memory.read(view).id())),
                );
            }
        }

        importer.run(&mut scope)?;
        importer.outputs(&scope, module, &[&inputs[..], &weights].concat())?;
        let state = |(path, view, before): (&String, _, _)| State {
            name: path.clone(),
            initial: options.held(&archive.weights[path].tensor),
            before,
            after: importer.memory.read(view).id(),
        };
        let kept = kept.into_iter().map(state).collect();
        check_graph(&builder)?;

        let written = |all: Vec<(&'a str, _)>| {
            all.into_iter()
                .filter(|&(_, view)| importer.memory.is_stale(view))
                .map(|(name, _)| name)
                .collect_vec()
        };
        let (written_weights, written_inputs) = (written(weights).into_iter().collect(), written(inputs));
        let mut graph = builder.finish().map_err(ReadError::damaged)?;
        graph.states = kept;
        // A damaged signature can give a state another type.
        graph.verify().map_err(ReadError::damaged)?;
        Ok(Self { graph, written_weights, written_inputs })
    }
}

fn unreadable_weight(builder: &Builder) -> Diagnostic {
    Diagnostic::new(&builder.origin(), "is a weight that the archive does not hold as a plain tensor")
        .help("export with ordinary tensors as weights; quantize with PT2E or with tosaic, not with tensor subclasses")
}

impl<'b> Importer<'b> {
    /// Binds an input or a weight to the value that `make` gives for its type.
    fn source<'a>(
        &mut self,
        scope: &mut Scope<'a, 'b>,
        name: &'a str,
        path: &str,
        make: impl FnOnce(Type) -> Result<Val<'b>, ReadError>,
    ) -> Result<View<'b>, ReadError> {
        self.builder.set_origin(&Arc::new(Origin {
            node: name.to_owned(),
            layer: path.to_owned(),
            ..Origin::default()
        }));
        let expected = self.expected(scope, name)?;
        let untyped = expected.untyped.clone().map(Box::new);
        let mut ty = expected.stand_in();
        ty.shape.extend(expected.is_complex.then_some(2));
        let value = match &untyped {
            Some(refusal) => self.builder.add(Op::Opaque(ty, refusal.clone()), &[]),
            None => make(ty)?,
        };
        let whole = self.memory.allocate(value);
        let parts =
            if expected.is_complex { Complex::unstacked(value, expected.shape.len()) } else { value.into() };
        let mut view = |part| self.memory.view(whole, part);
        scope.bindings.insert(name, Binding { view: view(parts.re), imaginary: parts.im.map(view), untyped });
        Ok(whole)
    }

    /// Adds the user's outputs, and makes the writes that a functional graph returns as outputs.
    fn outputs(
        &mut self,
        scope: &Scope<'_, 'b>,
        module: &Module,
        targets: &[(&str, View<'b>)],
    ) -> Result<(), ReadError> {
        let (mut results, mut writes) = (Vec::new(), Vec::new());
        for spec in &module.signature.output_specs {
            match spec {
                OutputSpec::User { arg } => results.push(match self.value(scope, arg)? {
                    Value::Tensor(tensor) => Some(tensor),
                    complex @ Value::Complex(_) => complex
                        .tensors()
                        .into_iter()
                        .collect_tuple()
                        .map(|(re, im)| Complex::new(re, im).pairs()),
                    Value::Bool(truth) => Some(self.builder.scalar(DType::Bool, truth.into())),
                    Value::Int(number) => Some(self.builder.constant(Tensor::ints(&[], vec![number]))),
                    Value::Float(number) => Some(self.builder.scalar(DType::F32, number)),
                    _ => None,
                }),
                OutputSpec::Mutation { arg, target } => {
                    let value = scope.binding(&arg.name)?.read(&self.memory);
                    let value = if value.im.is_some() { value.pairs() } else { value.re };
                    writes.extend(
                        targets.iter().find(|(name, _)| name == target).map(|&(_, view)| (view, value)),
                    );
                }
                OutputSpec::Gradient(_) => {
                    return Err(ReadError::Unsupported(
                        "a backward pass\n  help: export the forward pass alone".into(),
                    ));
                }
                OutputSpec::Token(_) => {}
            }
        }
        for (view, value) in writes {
            let ty = view.ty();
            self.memory.write(view, value.cast(ty.dtype).broadcast_to(&ty.shape));
        }
        if results.iter().all(Option::is_none) {
            return Err(ReadError::Unsupported(
                "a model without outputs\n  help: return a tensor from `forward`".into(),
            ));
        }
        for (name, result) in output_names(module, results.len()).iter().zip(results) {
            result.inspect(|&value| self.lengths.output(name, value));
        }
        Ok(())
    }
}

/// The keys that lead to each result, such as `logits` or `boxes_0`; without any, `output` or `output_1`.
fn output_names(module: &Module, count: usize) -> Vec<String> {
    fn leaves(tree: &Tree, path: String) -> Vec<String> {
        if tree.container.is_none() {
            return vec![if path.is_empty() { "output".to_owned() } else { path }];
        }
        let keys: Vec<String> =
            tree.context.as_str().and_then(|keys| serde_json::from_str(keys).ok()).unwrap_or_default();
        let child_path = |at: usize| match (keys.get(at), path.as_str()) {
            (Some(key), "") => key.clone(),
            (Some(key), path) => format!("{path}_{key}"),
            (None, "") => format!("output_{at}"),
            (None, path) => format!("{path}_{at}"),
        };
        tree.children_spec.iter().enumerate().flat_map(|(at, child)| leaves(child, child_path(at))).collect()
    }

    let signature = module.module_call_graph.first().and_then(|call| call.signature.as_ref());
    let tree = signature.and_then(|signature| serde_json::from_str::<(u32, Tree)>(&signature.out_spec).ok());
    let names = tree.map(|(_, tree)| leaves(&tree, String::new()));
    let names = names.filter(|names| names.len() == count && names.iter().all_unique());
    names.unwrap_or_else(|| (0..count).map(|at| format!("output_{at}")).collect())
}
