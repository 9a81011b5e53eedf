//! The rules that a whole graph keeps:
//!
//! - a node's operands come before it, and obey its operator's rules;
//! - each input node is exactly one input port or state;
//! - a state is read and written in the type of its initial value.

use super::{Graph, Op, State, TypeError, ValueId};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum VerifyError {
    #[error("{0} reads a value that is made later")]
    Order(ValueId),
    #[error("{0}: {1}")]
    Type(ValueId, TypeError),
    #[error("{0} is not both an input node and exactly one input port")]
    Input(ValueId),
    #[error("the state `{0}` is read or written in another type than its own")]
    State(String),
}

impl Graph {
    pub fn verify(&self) -> Result<(), VerifyError> {
        let mut ports = self.table(0);
        self.entering().for_each(|(_, id)| ports[id] += 1);
        for (id, node) in self.nodes() {
            if node.operands.iter().any(|&operand| operand >= id) {
                return Err(VerifyError::Order(id));
            }
            self.result_type(&node.op, &node.operands).map_err(|error| VerifyError::Type(id, error))?;
            if ports[id] != usize::from(matches!(node.op, Op::Input(_))) {
                return Err(VerifyError::Input(id));
            }
        }
        let is_mistyped =
            |state: &&State| [state.before, state.after].iter().any(|&id| self[id].ty != state.initial.ty());
        self.states
            .iter()
            .find(is_mistyped)
            .map_or(Ok(()), |state| Err(VerifyError::State(state.name.clone())))
    }
}
