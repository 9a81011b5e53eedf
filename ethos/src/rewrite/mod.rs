//! Rebuilding some operators of a TOSA graph, and copying the rest.

mod matched;

use emit::{Emitted, Emitter, Val};
use tosa::DType;

pub(crate) use self::matched::Match;

/// Follows the layer's name in the names of the tensors that rules add.
const MARK: &str = "#fit";

/// Offers `rule` each operator that there is a `reason` to rebuild. `None` if it rebuilds none.
pub(crate) fn round<R>(
    emitted: &Emitted,
    keeps_bools: bool,
    reason: impl Fn(&tosa::Operator) -> Option<R>,
    rule: impl for<'e> Fn(&Match<'e>, R) -> Option<Val<'e>>,
) -> Option<Emitted> {
    let old = &emitted.graph;
    old.operators().iter().find_map(&reason)?;
    let emitter = Emitter::default();
    let held = |dtype| if dtype == DType::Bool && !keeps_bools { DType::Int8 } else { dtype };
    let mut new: Vec<Option<Val<'_>>> = vec![None; old.tensor_count()];
    for &id in old.inputs() {
        emitter.set_origin(&emitted.origin(&old[id].name));
        new[id.index()] = Some(emitter.input(&old[id].name, held(old[id].dtype), &old[id].shape));
    }
    // Constants go first, since a rule that takes the operators after it along needs theirs.
    let (constants, operators): (Vec<_>, Vec<_>) = old.operators().iter().partition(|it| it.op.is_constant());
    let readers = matched::sole_readers(old);
    let mut changed = false;
    for operator in constants.into_iter().chain(operators) {
        if new[operator.output.index()].is_some() {
            continue;
        }
        let name = &old[operator.output].name;
        emitter.set_origin(&emitted.origin(name));
        let (matched, last) = Match::new(old, operator, &readers, &emitter, &new);
        let rebuilt = reason(operator).and_then(|reason| {
            emitter.set_name(&format!("{}{MARK}", emitted.origin(name).node));
            rule(&matched, reason)
        });
        if let Some(value) = rebuilt {
            changed = true;
            if value.name().contains(MARK) {
                value.rename(&old[last].name);
            }
            // No other operator reads the tensors that the rule took along.
            let taken = std::iter::successors(Some(operator), |it| {
                readers[it.output.index()].filter(|_| it.output != last)
            });
            taken.for_each(|it| new[it.output.index()] = Some(value));
        } else {
            emitter.set_name(name);
            new[operator.output.index()] = Some(matched.with_operands(&matched.inputs, &matched.shape));
        }
    }
    for &id in old.outputs() {
        emitter.set_origin(&emitted.origin(&old[id].name));
        emitter.set_name(&format!("{}{MARK}", old[id].name));
        emitter.output(&old[id].name, new[id.index()]?);
    }
    changed.then(|| emitter.finish())
}
