//! Applies local rewrite rules until none fits, merging equal nodes on the way.
//!
//! A rule looks at one node and what it reads, and drafts a replacement with the builder's handles. Each node
//! of the draft goes through the rules in turn, so a rule takes one small step and leaves the rest to others.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use graph::{Builder, Graph, Op, Origin, Tensor, Val, ValueId, ValueMap};

/// Real models settle in a few sweeps. Rules that go on for this many undo each other.
const MAX_SWEEPS: usize = 64;
/// How many rules may apply in a row before the rest is left to the next sweep, which bounds the stack.
const MAX_DEPTH: usize = 40;

#[derive(Clone, Copy)]
pub(crate) struct Rule {
    pub name: &'static str,
    pub draft: for<'b> fn(&Candidate<'_, 'b>) -> Option<Val<'b>>,
}

/// A list of rules, each named after its function.
macro_rules! rules {
    ($($rule:ident),* $(,)?) => {
        &[$($crate::rules::Rule { name: stringify!($rule), draft: $rule }),*]
    };
}
pub(crate) use rules;

/// The rule that still applied in the last sweep, and where.
pub(crate) struct Unsettled {
    pub rule: &'static str,
    pub origin: Arc<Origin>,
}

/// The node that a rule is asked about.
pub(crate) struct Candidate<'s, 'b> {
    pub value: Val<'b>,
    pub op: &'s Op,
    pub operands: &'s [Val<'b>],
    sweep: &'s Sweep<'s>,
}

impl<'b> Candidate<'_, 'b> {
    /// `x`, unless something outside the pattern reads it too, so that replacing it would do its work twice.
    pub(crate) fn sole(&self, x: Val<'b>) -> Option<Val<'b>> {
        (self.sweep.uses[x.id().index()] == 1).then_some(x)
    }

    /// Whether `x` is no output, and each of its readers was accepted when this sweep began.
    pub(crate) fn only_read_by(&self, x: Val<'b>, accept: impl Fn(&Op) -> bool) -> bool {
        let Sweep { old, readers, old_ids, .. } = self.sweep;
        let all_accepted = |ids: &Vec<ValueId>| {
            ids.iter().all(|&id| !old.is_output(id) && readers[id].iter().all(|&by| accept(&old[by].op)))
        };
        old_ids.get(&x.id()).is_some_and(all_accepted)
    }

    /// This node's operator on other operands.
    pub(crate) fn with(&self, operands: &[Val<'b>]) -> Val<'b> {
        self.value.builder().add(self.op.clone(), operands)
    }
}

/// The first rule that fits a node wins. The graph computes the same even if the rules do not settle.
pub(crate) fn apply(graph: &Graph, rules: &[&[Rule]]) -> (Graph, Option<Unsettled>) {
    let rules = rules.concat();
    let (mut graph, mut last_change) = (graph.clone().pruned(), None);
    for _ in 0..MAX_SWEEPS {
        let mut sweep = Sweep::new(&graph, &rules);
        let swept = graph.rewrite(|builder, id, operands| Some(sweep.visit(builder, id, operands)));
        last_change = sweep.last_change;
        if last_change.is_none() {
            break;
        }
        graph = swept;
    }
    (graph, last_change)
}

struct Sweep<'s> {
    old: &'s Graph,
    readers: ValueMap<Vec<ValueId>>,
    rules: &'s [Rule],
    /// For each new value, the old ones that it stands for.
    old_ids: HashMap<ValueId, Vec<ValueId>>,
    /// For each new value, its live readers, counting those that the sweep has yet to reach.
    uses: Vec<usize>,
    /// By fingerprint, each node that was met and the value that took its place.
    met: HashMap<u64, Vec<(ValueId, ValueId)>>,
    last_change: Option<Unsettled>,
}

impl<'s> Sweep<'s> {
    fn new(old: &'s Graph, rules: &'s [Rule]) -> Self {
        let (old_ids, met) = (HashMap::new(), HashMap::new());
        Self { old, readers: old.readers(), rules, old_ids, uses: Vec::new(), met, last_change: None }
    }

    fn visit<'b>(&mut self, builder: &'b Builder, id: ValueId, operands: &[Val<'b>]) -> Val<'b> {
        let uses = self.readers[id].len() + usize::from(self.old.is_output(id));
        let value = self.place(builder, &self.old[id].op, operands, uses, MAX_DEPTH);
        self.old_ids.entry(value.id()).or_default().push(id);
        value
    }

    /// Takes over one use of each operand, and returns a value with `uses` more.
    fn place<'b>(
        &mut self,
        builder: &'b Builder,
        op: &Op,
        operands: &[Val<'b>],
        uses: usize,
        depth: usize,
    ) -> Val<'b> {
        let value = builder.add(op.clone(), operands);
        self.uses.resize(builder.graph().nodes().len(), 0);
        self.uses[value.id().index()] = uses;
        if let Op::Input(_) | Op::Opaque(..) = op {
            return value;
        }
        let key = fingerprint(op, operands);
        if let Some(twin) = self.twin(key, value) {
            self.replace("merge_twins", value, twin, uses);
            return twin;
        }
        let node = Candidate { value, op, operands, sweep: self };
        let origin = value.origin();
        let attempt = |rule: &Rule| {
            builder.set_origin(&origin);
            Some((rule.name, (rule.draft)(&node).filter(|&draft| draft != value)?))
        };
        let result = match self.rules.iter().filter(|_| depth > 0).find_map(attempt) {
            Some((rule, draft)) => {
                self.replace(rule, value, draft, uses);
                self.place_draft(value, draft, depth - 1)
            }
            None => value,
        };
        self.met.entry(key).or_default().push((value.id(), result.id()));
        result
    }

    /// Places anew the live nodes that were added after `replaced`.
    fn place_draft<'b>(&mut self, replaced: Val<'b>, draft: Val<'b>, depth: usize) -> Val<'b> {
        let builder = replaced.builder();
        let mut drafted: Vec<_> =
            builder.graph().nodes().rev().map(|(id, _)| id).take_while(|&id| id > replaced.id()).collect();
        drafted.retain(|id| self.uses[id.index()] > 0);
        let mut placed = HashMap::new();
        let find = |placed: &HashMap<_, _>, x: Val<'b>| placed.get(&x.id()).copied().unwrap_or(x);
        for node in drafted.into_iter().rev().map(|id| builder.val(id)) {
            let operands: Vec<_> = node.operands().into_iter().map(|x| find(&placed, x)).collect();
            let uses = std::mem::take(&mut self.uses[node.id().index()]);
            builder.set_origin(&node.origin());
            placed.insert(node.id(), self.place(builder, &node.op(), &operands, uses, depth));
        }
        find(&placed, draft)
    }

    /// What became of an earlier node that equals `value`.
    fn twin<'b>(&self, key: u64, value: Val<'b>) -> Option<Val<'b>> {
        let graph = value.builder().graph();
        let node = &graph[value.id()];
        let equal = |&&(id, _): &&(ValueId, ValueId)| match (&graph[id].op, &node.op) {
            (Op::Constant(a), Op::Constant(b)) => identical(a, b),
            (a, b) => a == b && graph[id].operands == node.operands,
        };
        self.met.get(&key)?.iter().find(equal).map(|&(_, result)| value.builder().val(result))
    }

    /// Hands the uses of `old` to `new`. What comes alive uses its operands, and what dies lets go of them.
    fn replace(&mut self, rule: &'static str, old: Val<'_>, new: Val<'_>, uses: usize) {
        assert_eq!(old.ty(), new.ty(), "the rule `{rule}` changed the type of {}", old.origin());
        let graph = old.builder().graph();
        self.last_change = Some(Unsettled { rule, origin: old.origin() });
        self.uses.resize(graph.nodes().len(), 0);
        for (root, sign) in [(new, 1), (old, -1)] {
            let mut pending = vec![(root.id(), sign * uses as isize)];
            while let Some((id, change)) = pending.pop() {
                let before = self.uses[id.index()];
                let after = before.saturating_add_signed(change);
                self.uses[id.index()] = after;
                if (before == 0) != (after == 0) {
                    pending.extend(graph[id].operands.iter().map(|&operand| (operand, sign)));
                }
            }
        }
    }
}

/// Equal for equal nodes, and cheap even for a large constant.
fn fingerprint(op: &Op, operands: &[Val<'_>]) -> u64 {
    let mut hasher = DefaultHasher::new();
    op.name().hash(&mut hasher);
    operands.iter().for_each(|x| x.id().hash(&mut hasher));
    match op {
        Op::Constant(tensor) => {
            tensor.shape().hash(&mut hasher);
            tensor.values().take(64).for_each(|x| x.to_bits().hash(&mut hasher));
        }
        Op::Slice(spans) => spans.hash(&mut hasher),
        _ => {}
    }
    hasher.finish()
}

/// Unlike `==`, tells the two zeros apart and finds NaN equal to itself.
fn identical(a: &Tensor, b: &Tensor) -> bool {
    let bits = |tensor| Tensor::as_floats(tensor).unwrap_or_default().iter().map(|x| x.to_bits());
    a.ty() == b.ty() && a.as_ints() == b.as_ints() && bits(a).eq(bits(b))
}

#[cfg(test)]
mod tests {
    use graph::BinaryOp;

    use super::*;

    #[test]
    fn rules_that_undo_each_other_are_named() {
        fn exchange<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
            let (Op::Binary(BinaryOp::Add), &[a, b]) = (node.op, node.operands) else { return None };
            Some(b + (a * 1.0))
        }
        fn times_one<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
            (*node.op == Op::Binary(BinaryOp::Mul)).then(|| node.operands[0])
        }
        let graph = "a = input f32[2]\nb = input f32[2]\ny = add a b\noutput y".parse().unwrap();
        assert!(apply(&graph, &[rules![times_one]]).1.is_none());
        let Unsettled { rule, origin } = apply(&graph, &[rules![exchange, times_one]]).1.unwrap();
        assert_eq!((["exchange", "times_one", "merge_twins"].contains(&rule), &*origin.node), (true, "y"));
    }
}
