//! What a slice throws away is not computed: a classifier that reads one token runs its last block on that one.

use graph::{Op, Val};

use crate::patterns::slice_operands;
use crate::rules::{Candidate, Rule, rules};

pub(super) const RULES: &[Rule] = rules![slice_earlier];

fn slice_earlier<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let Op::Slice(spans) = node.op else { return None };
    slice_operands(node.sole(node.operands[0])?, spans)
}
