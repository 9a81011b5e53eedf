//! Choosing among the forms of an operator, by what each costs.

use emit::Val;

use crate::Accelerator;
use crate::cost::{Machine, Memory};
use crate::rewrite::Match;

/// Another way to the finished result of an operator. `None` if it has no such way.
pub(super) type Form = for<'e> fn(&Match<'e>, Accelerator) -> Option<Val<'e>>;

/// The cheapest of `forms`, unless the operator is as cheap as it is. Nothing reads the others, so they are dropped.
pub(super) fn if_cheaper<'e>(
    matched: &Match<'e>,
    accelerator: Accelerator,
    forms: &[Form],
) -> Option<Val<'e>> {
    if_below(1.0, matched, accelerator, forms)
}

/// For forms whose saving rests on a guess at the blocks that Vela will choose.
pub(super) fn if_far_cheaper<'e>(
    matched: &Match<'e>,
    accelerator: Accelerator,
    forms: &[Form],
) -> Option<Val<'e>> {
    if_below(0.8, matched, accelerator, forms)
}

fn if_below<'e>(
    share: f64,
    matched: &Match<'e>,
    accelerator: Accelerator,
    forms: &[Form],
) -> Option<Val<'e>> {
    let machine = Machine::new(accelerator, Memory::default());
    let cycles = |result| machine.cycles_between(&matched.inputs, result);
    let priced =
        forms.iter().filter_map(|form| form(matched, accelerator)).map(|result| (result, cycles(result)));
    let (cheapest, least) = priced.min_by(|a, b| a.1.total_cmp(&b.1))?;
    let plain = matched.finish(matched.with_operands(&matched.inputs, &matched.shape));
    (least < share * cycles(plain)).then_some(cheapest)
}
