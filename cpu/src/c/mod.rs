//! A graph as plain C99, which allocates nothing and keeps every tensor in the arena.
//!
//! Each stored value is one nest of loops. A value that is read once, element by element, is not stored: its formula
//! stands in its reader's loops.

mod loops;
mod scalar;
#[cfg(test)]
mod tests;
mod writer;

use std::fmt::Write;

use graph::Graph;
use itertools::Itertools;

use self::writer::Writer;
use crate::{Arena, Buffer, Timeline};

/// A graph's code, which still lacks its buffers' offsets.
pub struct Function {
    name: String,
    definitions: String,
    /// The name and the type of a pointer to each buffer.
    pointers: Vec<(String, &'static str, Buffer)>,
    body: String,
    pub outputs: Vec<Buffer>,
    /// The bytes of its constants.
    pub constant_bytes: usize,
}

/// Adds the graph's steps to `timeline`. It has neither state nor a float type other than float32.
pub fn compile(name: &str, graph: &Graph, inputs: &[Buffer], timeline: &mut Timeline) -> Function {
    let mut writer = Writer::new(name, graph, inputs, timeline);
    graph.nodes().for_each(|(id, _)| loops::store(&mut writer, id));
    let outputs = graph.outputs.iter().map(|port| loops::buffer_of(&mut writer, port.value)).collect();
    let Writer { definitions, pointers, body, constant_bytes, .. } = writer;
    Function { name: name.to_owned(), definitions, pointers, body, outputs, constant_bytes }
}

impl Function {
    /// Defines `static void NAME(void *arena)`, after its constants.
    pub fn source(&self, arena: &Arena) -> String {
        let mut text = format!("{}static void {}(void *arena)\n{{\n", self.definitions, self.name);
        for (pointer, element, buffer) in &self.pointers {
            _ = writeln!(
                text,
                "    {element} *const {pointer} = ({element} *)(void *)((uint8_t *)arena + {});",
                arena[*buffer]
            );
        }
        format!("{text}\n    (void)arena;\n{}}}\n", self.body)
    }
}

/// What must stand before `sources`. If the macro `single_precision` is defined, functions are computed in float.
pub fn prelude(sources: &str, single_precision: &str) -> String {
    let (types, helpers) =
        include_str!("helpers.c.in").split_once("/* Helpers */\n\n").expect("the file has both");
    let mut used = String::new();
    for helper in helpers.split_inclusive("\n}\n").collect_vec().into_iter().rev() {
        let signature = helper.split_once("static ").and_then(|(_, rest)| rest.split_inclusive('(').next());
        let call =
            signature.and_then(|signature| signature.rsplit(' ').next()).expect("a helper is a function");
        if sources.contains(call) || used.contains(call) {
            used.insert_str(0, &format!("{}\n", helper.trim_start()));
        }
    }
    types.replace("@single_precision@", single_precision) + &used
}
