//! The walk over a graph's nodes: what is done once for all rows, and the branches and functions that are inlined.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use graph::compose::{Known, malformed};
use graph::{Builder, DType, Diagnostic, Op, Origin, Type, Val};
use itertools::Itertools;
use prost::bytes::Bytes;

use super::lengths::{self, Lengths, Varying};
use super::proto::{self, Function, Graph, Model, Node, ValueInfo, damaged, decode};
use super::rows::{CODE_RANGE, TABLE};
use super::tensors::{Tensors, element};
use crate::element::Element;
use crate::error::ReadError;
use crate::inputs::Length;
use crate::limits::{check_count, check_graph, check_type, too_large};
use crate::node::{Args, Attribute, refusals};

const MAX_NESTING: usize = 32;
/// More than any operator has, or any function that an exporter writes.
const MAX_ATTRIBUTES: usize = 256;

/// ONNX Runtime's operators that are the standard ones, for more element types or an older operator set.
const AS_STANDARD: [&str; 3] = ["QuantizeLinear", "DequantizeLinear", "Gelu"];

/// What a name stands for.
#[derive(Clone)]
pub(super) enum Binding<'b> {
    Tensor(Val<'b>),
    /// Of a type that only quantized tensors may have.
    Codes(Val<'b>, Element),
    /// A row sees its items as that many inputs.
    Sequence(Vec<Val<'b>>),
    /// A result that was refused, and whose type the file does not tell. Whatever reads it is refused alike.
    Untyped(Val<'b>, Box<Diagnostic>),
}

impl<'b> Binding<'b> {
    fn of(value: Val<'b>, element: Option<Element>) -> Self {
        element.filter(|it| it.is_only_for_codes()).map_or(Self::Tensor(value), |it| Self::Codes(value, it))
    }

    pub(super) fn stand_in(builder: &'b Builder, refusal: Diagnostic, operands: &[Val<'b>]) -> Val<'b> {
        builder.add(Op::Opaque(Type::new(DType::F32, []), Box::new(refusal)), operands)
    }

    pub(super) fn refused(builder: &'b Builder, refusal: Diagnostic, operands: &[Val<'b>]) -> Self {
        Self::Untyped(Self::stand_in(builder, refusal.clone(), operands), Box::new(refusal))
    }

    fn values(&self) -> &[Val<'b>] {
        match self {
            Self::Tensor(value) | Self::Codes(value, _) | Self::Untyped(value, _) => {
                std::slice::from_ref(value)
            }
            Self::Sequence(items) => items,
        }
    }
}

/// A graph, a branch or a function, with its values so far.
#[derive(Default)]
pub(super) struct Scope<'s, 'b> {
    bindings: HashMap<String, Binding<'b>>,
    /// The static types that the file records.
    types: HashMap<String, Type>,
    /// A branch sees the values around it.
    outer: Option<&'s Scope<'s, 'b>>,
    /// The attributes that the enclosing function was called with.
    attributes: Rc<HashMap<String, proto::Attribute>>,
    /// Keeps the names within a function apart from those of its other calls.
    prefix: String,
    depth: usize,
}

impl<'b> Scope<'_, 'b> {
    pub(super) fn get(&self, name: &str) -> Result<&Binding<'b>, ReadError> {
        let found =
            std::iter::successors(Some(self), |scope| scope.outer).find_map(|scope| scope.bindings.get(name));
        found.ok_or_else(|| damaged(format!("nothing makes the value `{name}` before it is read")))
    }

    pub(super) fn bind(&mut self, name: &str, binding: Binding<'b>) {
        self.bindings.insert(name.to_owned(), binding);
    }

    /// `None` for an input that is left out: by an empty name, or by the call of the enclosing function.
    fn input(&self, name: &str) -> Result<Option<&Binding<'b>>, ReadError> {
        let binding = (!name.is_empty()).then(|| self.get(name)).transpose()?;
        Ok(binding.filter(|binding| !binding.values().is_empty()))
    }
}

/// A node's results, or why it has none.
type Built<'b> = Result<Vec<Binding<'b>>, Diagnostic>;

pub(super) struct Walk<'b> {
    builder: &'b Builder,
    known: Known,
    version: i64,
    pub(super) tensors: Tensors,
    pub(super) lengths: Lengths<'b>,
    functions: HashMap<[String; 3], Rc<Function>>,
    /// Calls of functions can multiply the nodes of a file without adding to the graph.
    visited: usize,
}

impl<'b> Walk<'b> {
    pub(super) fn new(
        builder: &'b Builder,
        version: i64,
        tensors: Tensors,
        model: &Model,
    ) -> Result<Self, ReadError> {
        let keyed = |it: Function| ([it.domain.clone(), it.name.clone(), it.overload.clone()], Rc::new(it));
        let functions = model.functions.iter().map(decode).map_ok(keyed).try_collect()?;
        Ok(Self {
            builder,
            known: Known::default(),
            version,
            tensors,
            lengths: Lengths::default(),
            functions,
            visited: 0,
        })
    }

    pub(super) fn bind_weights(&mut self, graph: &Graph, scope: &mut Scope<'_, 'b>) -> Result<(), ReadError> {
        if !graph.sparse_initializer.is_empty() {
            return Err(ReadError::Sparse);
        }
        for bytes in &graph.initializer {
            let stored: proto::Tensor = decode(bytes)?;
            self.builder.set_origin(&Arc::new(Origin { node: stored.name.clone(), ..Origin::default() }));
            let binding = match element(stored.data_type.into()) {
                Ok(element) => {
                    Binding::of(self.builder.constant(self.tensors.read(&stored, element)?), Some(element))
                }
                Err(kind) => Binding::refused(self.builder, refusals::element_type(self.builder, kind), &[]),
            };
            scope.bind(&stored.name, binding);
            check_graph(self.builder)?;
        }
        Ok(())
    }

    /// The graph's outputs, with their names.
    pub(super) fn run_graph(
        &mut self,
        graph: &Graph,
        scope: &mut Scope<'_, 'b>,
    ) -> Result<Vec<(String, Binding<'b>)>, ReadError> {
        for info in graph.value_info.iter().chain(&graph.output) {
            let info: ValueInfo = decode(info)?;
            scope.types.extend(static_type(&info).map(|ty| (info.name, ty)));
        }
        self.run(&graph.node, scope)?;
        let output = |bytes| {
            decode(bytes).and_then(|info: ValueInfo| Ok((info.name.clone(), scope.get(&info.name)?.clone())))
        };
        graph.output.iter().map(output).collect()
    }

    fn run(&mut self, nodes: &[Bytes], scope: &mut Scope<'_, 'b>) -> Result<(), ReadError> {
        if scope.depth > MAX_NESTING {
            return Err(too_large(
                self.builder,
                format!("branches and functions nest at most {MAX_NESTING} deep"),
            ));
        }
        for bytes in nodes {
            let node: Node = decode(bytes)?;
            let name = [&node.name].into_iter().chain(&node.output).find(|name| !name.is_empty());
            let name = format!("{}{}", scope.prefix, name.unwrap_or(&node.op_type));
            self.tensors.budget.spend(&name, (bytes.len() + name.len()) as u64)?;
            let origin = Arc::new(Origin { node: name, operator: operator(&node), ..Origin::default() });
            self.builder.set_origin(&origin);
            self.visited += 1;
            check_count(self.builder, self.visited)?;

            let inputs: Vec<_> = node.input.iter().map(|name| scope.input(name)).try_collect()?;
            let operands = inputs.iter().flatten().flat_map(|input| input.values()).copied().collect_vec();
            self.tensors.budget.spend(&origin.node, (operands.len() * node.output.len()) as u64)?;
            let built = self.call(&node, &inputs, scope)?;
            self.builder.set_origin(&origin);
            for (at, name) in node.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
                let result = built.as_ref().map_err(Clone::clone).and_then(|results| {
                    results.get(at).cloned().ok_or_else(|| refusals::missing_result(self.builder, at))
                });
                let binding = result.unwrap_or_else(|refusal| match scope.types.get(name) {
                    Some(ty) => Binding::Tensor(
                        self.builder.add(Op::Opaque(ty.clone(), Box::new(refusal)), &operands),
                    ),
                    None => Binding::refused(self.builder, refusal, &operands),
                });
                scope.bind(name, binding);
            }
            check_graph(self.builder)?;
        }
        Ok(())
    }

    fn call(
        &mut self,
        node: &Node,
        inputs: &[Option<&Binding<'b>>],
        scope: &Scope<'_, 'b>,
    ) -> Result<Built<'b>, ReadError> {
        let attributes = self.attributes(&node.attribute, scope)?;
        let key = [&node.domain, &node.op_type, &node.overload].map(String::clone);
        if let Some(function) = self.functions.get(&key).cloned() {
            return self.inline(&function, inputs, attributes, scope).map(Ok);
        }
        let name = operator(node);
        let row = TABLE.find(&name);
        if row.is_none() && name != "If" {
            return Ok(Err(refusals::missing_operator(self.builder, &name)));
        }
        let (mut values, mut read) = (Vec::new(), Vec::new());
        for input in inputs {
            match input {
                Some(Binding::Untyped(_, refusal)) => return Ok(Err(*refusal.clone())),
                Some(Binding::Sequence(_)) if !name.contains("Sequence") => {
                    return Ok(Err(malformed(self.builder)));
                }
                Some(Binding::Codes(_, element)) if !name.ends_with("uantizeLinear") => {
                    return Ok(Err(refusals::element_type(self.builder, &element.to_string())));
                }
                Some(Binding::Codes(_, element)) if read.is_empty() => {
                    let ends = element.range().map(|range| vec![*range.start(), *range.end()]);
                    read.extend(ends.map(|ends| (CODE_RANGE.to_owned(), Attribute::ints(ends))));
                }
                _ => {}
            }
            values
                .extend(input.map_or(vec![None], |input| input.values().iter().copied().map(Some).collect()));
        }
        let Some(row) = row else {
            return self.branch(values.first().copied().flatten(), &attributes, scope);
        };

        let mut stored_as = None;
        for attribute in attributes {
            let name = attribute.name.clone();
            let (value, element) = self.tensors.attribute(attribute)?;
            stored_as = stored_as.or(element);
            read.push((name, value));
        }
        let mut args = Args::new(self.builder, &self.known, &values, read);
        args.version = self.version;
        args.result_count = node.output.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let first_added = self.builder.graph().nodes().len();
        Ok(row.build(&args).and_then(|results| {
            if values.iter().flatten().any(|&value| self.lengths.of(value).is_some()) {
                if matches!(&*name, "Shape" | "Size") {
                    return Err(lengths::refusal(self.builder));
                }
                self.lengths.follow(self.builder, first_added)?;
            }
            Ok(match (&*name, &results[..]) {
                ("SplitToSequence" | "SequenceConstruct", _) => vec![Binding::Sequence(results)],
                ("NonMaxSuppression", &[rows, count]) => {
                    self.lengths.insert(rows, Varying { axis: 0, count });
                    vec![Binding::Tensor(rows)]
                }
                _ => results.into_iter().map(|result| Binding::of(result, stored_as)).collect(),
            })
        }))
    }

    /// Within a function, an attribute may stand for one of the call's, and is left out if that is.
    fn attributes(
        &self,
        stored: &[Bytes],
        scope: &Scope<'_, 'b>,
    ) -> Result<Vec<proto::Attribute>, ReadError> {
        if stored.len() > MAX_ATTRIBUTES {
            return Err(too_large(self.builder, format!("a node has at most {MAX_ATTRIBUTES} attributes")));
        }
        let resolved = |own: proto::Attribute| match &*own.ref_attr_name {
            "" => Some(own),
            name => Some(proto::Attribute { name: own.name.clone(), ..scope.attributes.get(name)?.clone() }),
        };
        stored.iter().map(decode).filter_map_ok(resolved).collect()
    }

    fn inline(
        &mut self,
        function: &Function,
        inputs: &[Option<&Binding<'b>>],
        given: Vec<proto::Attribute>,
        scope: &Scope<'_, 'b>,
    ) -> Result<Vec<Binding<'b>>, ReadError> {
        self.tensors.budget.spend(&function.name, prost::Message::encoded_len(function) as u64)?;
        let attributes = self.attributes(&function.attribute_proto, scope)?.into_iter().chain(given);
        let mut inner = Scope {
            attributes: Rc::new(attributes.map(|attribute| (attribute.name.clone(), attribute)).collect()),
            prefix: format!("{}/", self.builder.origin().node),
            depth: scope.depth + 1,
            ..Scope::default()
        };
        for (at, name) in function.input.iter().enumerate() {
            let given = inputs.get(at).copied().flatten().cloned();
            inner.bind(name, given.unwrap_or(Binding::Sequence(Vec::new())));
        }
        self.run(&function.node, &mut inner)?;
        function.output.iter().map(|name| inner.get(name).cloned()).collect()
    }

    /// The results of the branch of an `If` that its condition picks.
    fn branch(
        &mut self,
        condition: Option<Val<'b>>,
        attributes: &[proto::Attribute],
        scope: &Scope<'_, 'b>,
    ) -> Result<Built<'b>, ReadError> {
        let Some(truth) = condition.and_then(|condition| self.known.tensor(condition)?.uniform()) else {
            let refusal = Diagnostic::new(
                &self.builder.origin(),
                "has a condition that is computed from the model's inputs",
            );
            return Ok(Err(refusal.limit("it must be known when the model is compiled").help(
                "give the value of the input that decides it with --fix NAME=VALUE, as in --fix sr=16000",
            )));
        };
        let name = if truth == 0.0 { "else_branch" } else { "then_branch" };
        let branch = attributes.iter().find(|attribute| attribute.name == name);
        let bytes = &branch.ok_or_else(|| damaged(format!("an If has no {name}")))?.g;
        let graph: Graph = decode(bytes)?;
        let mut inner = Scope {
            outer: Some(scope),
            attributes: scope.attributes.clone(),
            prefix: scope.prefix.clone(),
            depth: scope.depth + 1,
            ..Scope::default()
        };
        self.bind_weights(&graph, &mut inner)?;
        Ok(Ok(self.run_graph(&graph, &mut inner)?.into_iter().map(|(_, binding)| binding).collect()))
    }
}

/// The operator's name, after its domain unless that is the standard one.
fn operator(node: &Node) -> String {
    match &*node.domain {
        "" | "ai.onnx" => node.op_type.clone(),
        "com.microsoft" if AS_STANDARD.contains(&&*node.op_type) => node.op_type.clone(),
        domain => format!("{domain}.{}", node.op_type),
    }
}

fn static_type(info: &ValueInfo) -> Option<Type> {
    let fixed = |length| if let Length::Fixed(length) = length { Some(length) } else { None };
    let shape: Vec<_> = info.lengths()?.into_iter().map(fixed).collect::<Option<_>>()?;
    Some(Type::new(element(info.element_type()).ok()?.dtype(), shape)).filter(|ty| check_type("", ty).is_ok())
}
