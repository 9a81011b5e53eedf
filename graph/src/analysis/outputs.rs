//! What a model's outputs mean.

use crate::{Graph, Op, Port};

/// In a model that reads no tokens, a shorter row of a linear layer may as well be a regression's.
const SMALLEST_VOCABULARY: usize = 256;

/// What an output is, as far as the graph tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputKind {
    Integers,
    /// A linear layer's rows along a sequence. They are surely logits if the model reads tokens, or if they are long.
    Logits {
        is_certain: bool,
    },
    /// What a function gives, such as a sigmoid or a softmax.
    Activations,
    Other,
}

impl OutputKind {
    pub fn of_outputs(graph: &Graph) -> Vec<Self> {
        let reads_tokens = graph.nodes().any(|(_, node)| matches!(node.op, Op::Gather { .. }))
            && graph.inputs.iter().any(|port| !graph[port.value].ty.dtype.is_float());
        let kind = |port: &Port| {
            let (ty, mut maker) = (&graph[port.value].ty, &graph[port.value]);
            while matches!(maker.op, Op::Reshape(_) | Op::FakeQuant(_) | Op::Cast(_)) {
                maker = &graph[maker.operands[0]];
            }
            let gives_logits = match &maker.op {
                Op::Convolution { windows, groups } => windows.is_empty() && *groups == 1,
                op => matches!(op, Op::Softmax { log: true, .. }),
            };
            match ty.shape[..] {
                _ if !ty.dtype.is_float() => Self::Integers,
                [_, _, classes @ (2..)] if gives_logits => {
                    Self::Logits { is_certain: reads_tokens || classes >= SMALLEST_VOCABULARY }
                }
                [_, (2..)] if gives_logits && reads_tokens => Self::Logits { is_certain: true },
                _ if matches!(maker.op, Op::Map(_) | Op::Softmax { .. }) => Self::Activations,
                _ => Self::Other,
            }
        };
        graph.outputs.iter().map(kind).collect()
    }
}

#[test]
fn the_last_layer_tells_what_an_output_is() {
    let text = "x = input f32[1,4,8] \n w = constant f32[256,8] ... \n b = constant f32[256] 0
                    y = convolution x w b \n s = sigmoid x \n output y \n output s \n output x";
    let kinds = OutputKind::of_outputs(&text.parse().unwrap());
    assert_eq!(kinds, [OutputKind::Logits { is_certain: true }, OutputKind::Activations, OutputKind::Other]);
}
