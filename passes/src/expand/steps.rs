//! A linear layer that a loop applies to each step of a sequence runs on all steps at once, so that its weights
//! are read once and not once for each step.

use std::collections::HashMap;

use graph::{Graph, Op, Span, ValueId, ValueMap};

/// A linear layer on some rows of a larger tensor.
struct Step<'g> {
    /// The whole tensor, the weight and the bias.
    layer: [ValueId; 3],
    spans: &'g [Span],
}

impl<'g> Step<'g> {
    fn of(graph: &'g Graph, id: ValueId) -> Option<Self> {
        let (Op::Convolution { windows, .. }, &[x, weight, bias]) = (&graph[id].op, &graph[id].operands[..])
        else {
            return None;
        };
        let rows = if let Op::Reshape(_) = graph[x].op { &graph[graph[x].operands[0]] } else { &graph[x] };
        let (Op::Slice(spans), &[whole]) = (&rows.op, &rows.operands[..]) else { return None };
        let channels = graph[x].ty.shape.last();
        let whole_rows = rows.ty.shape.last() == channels && graph[whole].ty.shape.last() == channels;
        (windows.is_empty() && whole_rows).then_some(Self { layer: [whole, weight, bias], spans })
    }
}

pub(crate) fn all_at_once(graph: &Graph) -> Graph {
    let mut covered = HashMap::<_, usize>::new();
    for (id, node) in graph.nodes() {
        if let Some(step) = Step::of(graph, id) {
            *covered.entry(step.layer).or_default() += graph[node.operands[0]].ty.size();
        }
    }
    let (mut moved, mut results) = (ValueMap::default(), HashMap::new());
    graph.rewrite(|builder, id, operands| {
        let node = &graph[id];
        let step = Step::of(graph, id).filter(|step| covered[&step.layer] >= graph[step.layer[0]].ty.size());
        let value = match step {
            Some(Step { layer, spans }) => {
                let whole =
                    || builder.add(node.op.clone(), &layer.map(|operand| builder.val(moved[operand]))).id();
                let all = builder.val(*results.entry(layer).or_insert_with(whole));
                let mut spans = spans.to_vec();
                spans[all.rank() - 1] = Span::new(0, all.shape()[all.rank() - 1]);
                all.apply(Op::Slice(spans)).reshape(&node.ty.shape)
            }
            None => builder.add(node.op.clone(), operands),
        };
        moved.push(value.id());
        Some(value)
    })
}
