//! The limit on models that tosaic has to run itself.

use graph::{Diagnostic, Graph, Node, Op};
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::units;

/// A GiB of float32, for each thread. A file of a few KiB can ask for much more, by padding or expanding.
const MOST_ELEMENTS: usize = 1 << 28;

/// Fails at the first layer whose result, with the earlier ones that are still needed, is too large to calibrate.
pub(crate) fn check_runnable(graph: &Graph) -> Result<()> {
    // Weights are in the file, and so already in memory.
    let size = |node: &Node| if let Op::Constant(_) = node.op { 0 } else { node.ty.size() };
    let (readers, mut held) = (graph.readers(), 0);
    for (id, node) in graph.nodes() {
        held += size(node);
        if held > MOST_ELEMENTS {
            let [held, most] = [held, MOST_ELEMENTS].map(|count| units::count(count as u64));
            let refusal = Diagnostic::new(&node.origin, format!("needs {held} elements in memory at once"))
                .limit(format!(
                    "a model that tosaic quantizes or narrows holds at most {most} (2^28) at once"
                ))
                .help("export the model for a smaller input, such as one tile of an image");
            return Err(Error::about_layers([refusal]));
        }
        let is_spent = |&&operand: &&_| readers[operand].last() == Some(&id) && !graph.is_output(operand);
        held -= node
            .operands
            .iter()
            .unique()
            .filter(is_spent)
            .map(|&operand| size(&graph[operand]))
            .sum::<usize>();
    }
    Ok(())
}

#[test]
fn only_the_values_that_are_still_needed_count() {
    let check = |last: &str| {
        let start = "x = input f32[1,1]\na = tile x [1024,131072]\nb = exp a\nc = exp b\n";
        check_runnable(&format!("{start}{last}\noutput d").parse().unwrap())
    };
    assert!(check("d = add c c").is_ok());
    assert!(check("d = add c b").unwrap_err().to_string().contains("needs 402,653,184 elements"));
}
