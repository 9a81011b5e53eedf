//! The rules that a whole graph keeps:
//!
//! - a node's operands come before it, and obey its operator's rules;
//! - the input nodes and the input ports match one to one;
//! - a state has an input and an output, both of its initial value's type.

use super::{Graph, Op, TypeError, ValueId};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum VerifyError {
    #[error("{0} reads a value that is made later")]
    Order(ValueId),
    #[error("{0}: {1}")]
    Type(ValueId, TypeError),
    #[error("{0} is not both an input node and exactly one input port")]
    Input(ValueId),
    #[error("the state `{0}` lacks an input and an output of its type")]
    State(String),
}

impl Graph {
    pub fn verify(&self) -> Result<(), VerifyError> {
        let mut ports = self.table(0);
        self.inputs.iter().for_each(|port| ports[port.value] += 1);
        for (id, node) in self.nodes() {
            if node.operands.iter().any(|&operand| operand >= id) {
                return Err(VerifyError::Order(id));
            }
            self.result_type(&node.op, &node.operands).map_err(|error| VerifyError::Type(id, error))?;
            if ports[id] != usize::from(matches!(node.op, Op::Input(_))) {
                return Err(VerifyError::Input(id));
            }
        }
        if let Some(state) = self.states.get(self.inputs.len().min(self.outputs.len())) {
            return Err(VerifyError::State(state.name.clone()));
        }
        for (state, input, output) in self.state_values() {
            if [input, output].iter().any(|&id| self[id].ty != state.initial.ty()) {
                return Err(VerifyError::State(state.name.clone()));
            }
        }
        Ok(())
    }
}
