//! The text of one function, and the formula for any element of a value.

use std::collections::HashMap;
use std::fmt::Write;

use graph::{Graph, Op, Tensor, Type, ValueId, ValueMap};
use itertools::{Itertools, izip};

use super::scalar::{self, element, float, integer};
use crate::{Buffer, Timeline};

/// How many operators one formula may join. C99 promises only so many nested brackets.
const MOST_DEPTH: usize = 8;

/// An array with a value's elements.
#[derive(Clone)]
pub(super) struct Home {
    pub(super) array: String,
    /// `None` for a constant.
    pub(super) buffer: Option<Buffer>,
}

pub(super) struct Writer<'w> {
    name: &'w str,
    pub(super) graph: &'w Graph,
    pub(super) timeline: &'w mut Timeline,
    pub(super) homes: ValueMap<Option<Home>>,
    pub(super) is_inlined: ValueMap<bool>,
    /// The name of each small function, by its body.
    functions: HashMap<String, String>,
    tables: usize,
    depth: usize,
    pub(super) definitions: String,
    pub(super) pointers: Vec<(String, &'static str, Buffer)>,
    pub(super) body: String,
    pub(super) constant_bytes: usize,
}

impl<'w> Writer<'w> {
    pub(super) fn new(
        name: &'w str,
        graph: &'w Graph,
        inputs: &[Buffer],
        timeline: &'w mut Timeline,
    ) -> Self {
        let mut writer = Self {
            name,
            graph,
            timeline,
            homes: graph.table(None),
            is_inlined: inlined(graph),
            functions: HashMap::new(),
            tables: 0,
            depth: 1,
            definitions: String::new(),
            pointers: Vec::new(),
            body: String::new(),
            constant_bytes: 0,
        };
        for (port, &buffer) in izip!(&graph.inputs, inputs) {
            writer.homes[port.value] = Some(Home { array: port.value.to_string(), buffer: Some(buffer) });
        }
        writer
    }

    pub(super) fn line(&mut self, text: impl AsRef<str>) {
        _ = writeln!(self.body, "{}{}", "    ".repeat(self.depth), text.as_ref());
    }

    /// `inside` gets an index for each axis, named after `letter`.
    pub(super) fn for_each(
        &mut self,
        letter: char,
        shape: &[usize],
        inside: impl FnOnce(&mut Self, &[String]),
    ) {
        let index = |(axis, &length): (usize, &usize)| {
            if length == 1 { "0".to_owned() } else { format!("{letter}{axis}") }
        };
        let at = shape.iter().enumerate().map(index).collect_vec();
        let loops = izip!(&at, shape)
            .filter(|(_, length)| **length != 1)
            .map(|(i, length)| format!("for (int {i} = 0; {i} < {length}; {i}++) "));
        self.line(loops.chain(["{".to_owned()]).join(""));
        self.depth += 1;
        inside(self, &at);
        self.depth -= 1;
        self.line("}");
    }

    pub(super) fn temporary(&mut self, array: String, ty: &Type) -> Home {
        Home { array, buffer: Some(self.timeline.buffer(ty.size() * element(ty.dtype).1)) }
    }

    /// The array's name, for the present step to use.
    pub(super) fn using(&mut self, home: &Home, ty: &Type) -> String {
        if let Some(buffer) = home.buffer {
            self.timeline.touch(buffer);
            if self.pointers.iter().all(|(array, ..)| *array != home.array) {
                self.pointers.push((home.array.clone(), element(ty.dtype).0, buffer));
            }
        }
        home.array.clone()
    }

    /// The array of a value that is stored, or of a constant.
    pub(super) fn array(&mut self, id: ValueId) -> String {
        if let (None, Some(tensor)) = (&self.homes[id], self.graph.constant(id)) {
            self.homes[id] = Some(Home { array: self.table(tensor), buffer: None });
        }
        let home = self.homes[id].clone().expect("a value is stored before it is read");
        self.using(&home, &self.graph[id].ty)
    }

    /// Defines a constant array, and gives its name.
    pub(super) fn table(&mut self, tensor: &Tensor) -> String {
        let (name, (ty, bytes)) = (format!("{}_table_{}", self.name, self.tables), element(tensor.dtype()));
        let items = literals(tensor)
            .map(|item| item.trim_matches(['(', ')']).to_owned())
            .pad_using(1, |_| "0".into())
            .collect_vec();
        let lines = items.chunks(8).map(|line| line.join(", ")).join(",\n    ");
        _ = writeln!(self.definitions, "static const {ty} {name}[] = {{\n    {lines}\n}};\n");
        (self.tables, self.constant_bytes) = (self.tables + 1, self.constant_bytes + bytes * items.len());
        name
    }

    /// The element at these indices, which broadcast.
    pub(super) fn read(&mut self, id: ValueId, at: &[String]) -> String {
        let ty = &self.graph[id].ty;
        if let Some(literal) =
            self.graph.constant(id).and_then(|tensor| literals(tensor).all_equal_value().ok())
        {
            return literal;
        }
        let at = izip!(at, &ty.shape)
            .map(|(index, &length)| if length == 1 { "0".to_owned() } else { index.clone() })
            .collect_vec();
        if self.is_inlined[id] {
            self.formula(id, &at)
        } else {
            format!("{}[{}]", self.array(id), flat(&ty.shape, &at))
        }
    }

    /// For an operator that `has_formula`.
    pub(super) fn formula(&mut self, id: ValueId, at: &[String]) -> String {
        let (graph, node) = (self.graph, &self.graph[id]);
        let (x, from) = (node.operands[0], &graph[node.operands[0]].ty);
        let mut source = at.to_vec();
        match &node.op {
            Op::Permute(order) => izip!(order, at).for_each(|(&axis, index)| source[axis].clone_from(index)),
            Op::Slice(spans) => {
                for (index, span) in izip!(&mut source, spans) {
                    *index = match (span.start, span.step) {
                        (start, _) if span.length == 1 => start.to_string(),
                        (0, 1) => continue,
                        (start, step) => format!("({start} + {index} * {step})"),
                    };
                }
            }
            Op::Tile(_) => izip!(&mut source, &from.shape)
                .for_each(|(index, length)| *index = format!("({index} % {length})")),
            Op::Reverse { axis } => source[*axis] = format!("({} - {})", from.shape[*axis] - 1, at[*axis]),
            Op::Gather { axis } => {
                source[*axis] =
                    format!("cpu_place({}, {})", self.read(node.operands[1], at), from.shape[*axis])
            }
            Op::Pad { amounts, value } => {
                let mut inside = vec!["1".to_owned()];
                for (index, [before, _], length) in
                    izip!(&mut source, amounts, &from.shape).filter(|it| *it.1 != [0, 0])
                {
                    *index = format!("({index} - {before})");
                    inside.push(format!("(unsigned){index} < {length}u"));
                }
                let filler = literals(&Tensor::full(from.dtype, &[], *value)).join("");
                return format!(
                    "({})({} ? {} : {filler})",
                    element(from.dtype).0,
                    inside.join(" && "),
                    self.read(x, &source)
                );
            }
            op => {
                let operands = node.operands.iter().map(|&operand| self.read(operand, at)).collect_vec();
                return self.pointwise(op, from, at, &operands, &node.ty);
            }
        }
        self.read(x, &source)
    }

    fn pointwise(&mut self, op: &Op, from: &Type, at: &[String], operands: &[String], to: &Type) -> String {
        match (op, operands) {
            (Op::Map(function), [x]) => format!(
                "{}({x})",
                self.define(function.into(), "float", "float given", scalar::function_body(function))
            ),
            (Op::Binary(op), [a, b]) => scalar::binary(*op, from.dtype, a, b),
            (Op::Compare(comparison), [a, b]) if from.dtype.is_float() => scalar::compare(*comparison, a, b),
            // A compiler warns of a comparison that the operands' types decide.
            (Op::Compare(comparison), [a, b]) => {
                scalar::compare(*comparison, &format!("cpu_order_int({a}, {b})"), "0")
            }
            (Op::Select, [condition, a, b]) => {
                format!("({})({condition} != 0 ? {a} : {b})", element(to.dtype).0)
            }
            (Op::Cast(dtype), [x]) => scalar::cast(x, from.dtype, *dtype),
            (Op::FakeQuant(grid), [x]) => {
                let zero_points = grid.zero_points.iter().map(|&zero| zero as f32).collect();
                let [scale, zero_point] = [grid.scales.clone(), zero_points].map(|values| match grid.axis {
                    Some(axis) => {
                        format!("{}[{}]", self.table(&Tensor::floats(&[values.len()], values)), at[axis])
                    }
                    None => float(values[0]),
                });
                scalar::fake_quant(grid, x, &scale, &zero_point)
            }
            _ => unreachable!("`{}` has no formula", op.name()),
        }
    }

    /// Defines a function unless one has the same body, and gives its name.
    pub(super) fn define(&mut self, stem: &str, result: &str, parameters: &str, body: String) -> String {
        let fresh = format!("{}_{stem}_{}", self.name, self.functions.len());
        let define = |body: &String| {
            _ = writeln!(self.definitions, "static {result} {fresh}({parameters})\n{{\n{body}}}\n");
            fresh
        };
        self.functions.entry(body).or_insert_with_key(define).clone()
    }
}

fn literals(tensor: &Tensor) -> impl Iterator<Item = String> {
    let floats = tensor.as_floats().unwrap_or_default().iter().map(|&x| float(x));
    floats.chain(tensor.as_ints().unwrap_or_default().iter().map(|&x| integer(x)))
}

/// The row-major place of these indices.
pub(super) fn flat(shape: &[usize], at: &[String]) -> String {
    let term = |(axis, index): (usize, &String)| match shape[axis + 1..].iter().product::<usize>() {
        1 => index.clone(),
        stride => format!("{index} * {stride}"),
    };
    at.iter()
        .enumerate()
        .filter(|(_, index)| *index != "0")
        .map(term)
        .pad_using(1, |_| "0".to_owned())
        .join(" + ")
}

/// Whether each element of the result is one expression.
fn has_formula(op: &Op) -> bool {
    op.is_pointwise()
        || matches!(
            op,
            Op::FakeQuant(_)
                | Op::Permute(_)
                | Op::Slice(_)
                | Op::Tile(_)
                | Op::Reverse { .. }
                | Op::Gather { .. }
                | Op::Pad { .. }
        )
}

/// The values whose one reader takes each element at most once.
fn inlined(graph: &Graph) -> ValueMap<bool> {
    let (readers, mut depths) = (graph.readers(), graph.table(0));
    for (id, node) in graph.nodes().filter(|&(id, node)| has_formula(&node.op) && !graph.is_output(id)) {
        let &[reader] = &readers[id][..] else { continue };
        let reads_once = match &graph[reader].op {
            Op::Reshape(_) | Op::Concat { .. } | Op::Pad { .. } | Op::Reduce { .. } | Op::Scan { .. } => true,
            Op::Gather { .. } if graph[reader].operands[0] == id => false,
            op => has_formula(op) && graph[reader].ty.size() <= node.ty.size(),
        };
        let depth = 1 + node.operands.iter().map(|&operand| depths[operand]).max().unwrap_or(0);
        if reads_once && depth < MOST_DEPTH {
            depths[id] = depth;
        }
    }
    depths.iter().map(|(_, &depth)| depth > 0).collect()
}
