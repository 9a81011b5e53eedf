//! A graph as text, for people to read.

use std::fmt;

use itertools::Itertools;

use crate::{Graph, Op, TensorId, TensorInfo};

/// The most elements of a constant that stands in its readers' lines.
const MOST_INLINE: usize = 12;

/// Prints as `name: int8[1, 4]`.
impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}{:?}", self.name.escape_debug(), self.dtype, self.shape)
    }
}

/// One line for each input, operator and output. Short constants stand where they are used, and a region
/// below its operator.
impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for &id in self.inputs() {
            writeln!(f, "input {}", self[id])?;
        }
        for variable in self.variables() {
            writeln!(f, "variable {}", self[variable.tensor])?;
        }
        for operator in self.operators().iter().filter(|operator| self.inline(operator.output).is_none()) {
            write!(f, "{} = {}", operator.outputs().map(|id| &self[id]).format(", "), operator.op.name())?;
            if !operator.op.is_constant() {
                let operands = operator.inputs.iter().map(|&id| self.operand(id)).join(", ");
                write!(f, "({operands}){}", attributes(&operator.op))?;
            }
            writeln!(f)?;
            for region in &operator.regions {
                writeln!(f, "  region")?;
                region.to_string().lines().try_for_each(|line| writeln!(f, "    {line}"))?;
            }
        }
        self.outputs().iter().try_for_each(|&id| writeln!(f, "output {}", self.operand(id)))
    }
}

impl Graph {
    fn operand(&self, id: TensorId) -> String {
        self.inline(id).unwrap_or_else(|| self[id].name.escape_debug().to_string())
    }

    fn inline(&self, id: TensorId) -> Option<String> {
        if let Some(values) = self.shape_constant(id) {
            return Some(format!("{values:?}"));
        }
        let value = self.constant(id).filter(|value| value.count() <= MOST_INLINE)?;
        let values = match value.dtype().is_float() {
            true => value.to_floats().iter().map(|&v| format!("{:?}", v as f32)).join(", "),
            false => value.to_ints().iter().join(", "),
        };
        // Only a plain list goes without its shape.
        Some(match value.shape() {
            [_] => format!("[{values}]"),
            shape => format!("[{values}] as {shape:?}"),
        })
    }
}

/// The braces of the operator's derived `Debug` form.
fn attributes(op: &Op) -> String {
    let text = format!("{op:?}");
    text.find(" {").map(|start| text[start..].to_owned()).unwrap_or_default()
}
