//! Finding the user's module and source line in a node's metadata.

use graph::{Origin, Source};
use itertools::Itertools;

use crate::torch::archive::schema::Node;

/// The operator with its overload, such as `aten.add.Tensor`.
pub(super) fn target(node: &Node) -> &str {
    node.target.strip_prefix("torch.ops.").unwrap_or(&node.target)
}

/// `prefix` keeps the names in a subgraph apart from those outside it.
pub(super) fn of_node(node: &Node, prefix: &str) -> Origin {
    let name = node.name.as_deref().or_else(|| node.outputs.first()?.names().first().copied());
    Origin {
        node: format!("{prefix}{}", name.unwrap_or_default()),
        layer: layer(&node.metadata.nn_module_stack),
        operator: target(node).split('.').take(2).join("."),
        source: source(&node.metadata.stack_trace),
    }
}

/// The stack is `key,path,class` for each enclosing module, joined by semicolons.
fn layer(stack: &str) -> String {
    let innermost = stack.rsplit(';').next().unwrap_or_default();
    let path =
        innermost.split_once(',').and_then(|(_, rest)| rest.rsplit_once(',')).map_or("", |(path, _)| path);
    if let Some((_, below_root)) = path.split_once("L['").and_then(|(_, rest)| rest.split_once(']')) {
        // Torch 2.7 can write the path as Python: `getattr(L['self'].blocks, '3')`.
        below_root.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|part| !part.is_empty()).join(".")
    } else if path.starts_with("_empty_nn_module_stack") {
        String::new()
    } else {
        path.to_owned()
    }
}

/// The innermost frame outside PyTorch itself.
fn source(trace: &str) -> Option<Source> {
    let frames = trace.rsplit("File \"").filter_map(|frame| {
        let (file, rest) = frame.split_once("\", line ")?;
        let line = rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
        Some((file, line, rest.lines().nth(1).unwrap_or_default().trim()))
    });
    let in_torch = |file: &str| {
        let folders = file.split(['/', '\\']).collect_vec();
        folders[0] == "torch"
            || folders.windows(2).any(|pair| pair[0].ends_with("-packages") && pair[1] == "torch")
    };
    let (file, line, text) =
        frames.into_iter().find(|frame| !in_torch(frame.0) && !frame.0.starts_with("<eval_with_key>"))?;
    Some(Source { file: file.to_owned(), line, text: text.to_owned() })
}
