//! A slice that takes back out what a strided write or a concatenation put in reads it where it was made. So it
//! moves less, and in a quantized model it does not share a scale with the other parts.

use std::collections::BTreeMap;

use graph::{Op, Span, Val};
use itertools::Itertools;

use crate::patterns::Pattern;
use crate::rules::{Candidate, Rule, rules};

pub(super) const RULES: &[Rule] = rules![read_at_source];

/// Each element is followed back by itself.
const MAX_ELEMENTS: usize = 1 << 18;
const MAX_NODES: usize = 256;
const PROBES: usize = 16;
/// A prime, so that it keeps step with no axis.
const PROBE_STRIDE: usize = 104_729;

fn read_at_source<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let (Op::Slice(_), result) = (node.op, node.value.if_current()?) else { return None };
    let mut moves = std::iter::successors(Some(result), |x| is_followed(&x.op()).then(|| x.operand(0)));
    if !(1..=MAX_ELEMENTS).contains(&result.size()) || !moves.any(|x| matches!(x.op(), Op::Concat { .. })) {
        return None;
    }
    // Most slices mix several sources, which a few elements show.
    follow(result, (0..PROBES).map(|probe| probe * PROBE_STRIDE % result.size()), |x, _| Some(x))?;
    Some(follow(result, 0..result.size(), part_at)?.reshape(&result.shape()))
}

/// Follows some elements of `result` back. `found` is asked about each value before a concatenation that holds them
/// all, with their places in it, until it gives an answer.
fn follow<'b>(
    result: Val<'b>,
    places: impl Iterator<Item = usize>,
    found: impl Fn(Val<'b>, &[usize]) -> Option<Val<'b>>,
) -> Option<Val<'b>> {
    // For each value, the elements that it holds, and where.
    let mut holders = BTreeMap::from([(result.id(), places.enumerate().collect_vec())]);
    let mut was_joined = false;
    for _ in 0..MAX_NODES {
        let (id, mut held) = holders.pop_last()?;
        let x = result.builder().val(id);
        if was_joined && holders.is_empty() {
            held.sort_unstable();
            if let answer @ Some(_) = found(x, &held.iter().map(|&(_, place)| place).collect_vec()) {
                return answer;
            }
        }
        let (op, shape, operands) = (Some(x.op()).filter(is_followed)?, x.shape(), x.operands());
        let shapes = operands.iter().map(|operand| operand.shape()).collect_vec();
        was_joined |= matches!(op, Op::Concat { .. });
        for (element, place) in held {
            let (operand, place) = source(&op, &shape, &shapes, place);
            holders.entry(operands[operand].id()).or_default().push((element, place));
        }
    }
    None
}

fn is_followed(op: &Op) -> bool {
    op.is_rearrangement() || matches!(op, Op::Slice(_) | Op::Concat { .. })
}

fn coordinates(mut place: usize, shape: &[usize]) -> Vec<usize> {
    let mut at = vec![0; shape.len()];
    for (at, length) in at.iter_mut().zip(shape).rev() {
        (*at, place) = (place % length, place / length);
    }
    at
}

/// The operand, and the place in it, from which `op` takes the element at `place` of its result.
fn source(op: &Op, shape: &[usize], operands: &[Vec<usize>], place: usize) -> (usize, usize) {
    let (mut operand, mut at) = (0, coordinates(place, shape));
    match op {
        Op::Slice(spans) => {
            at.iter_mut().zip(spans).for_each(|(at, span)| *at = span.start + *at * span.step)
        }
        Op::Permute(order) => at = graph::permuted(&at, &graph::inverse(order)),
        Op::Concat { axis } => {
            while at[*axis] >= operands[operand][*axis] {
                at[*axis] -= operands[operand][*axis];
                operand += 1;
            }
        }
        _ => return (0, place),
    }
    (operand, at.iter().zip(&operands[operand]).fold(0, |place, (at, length)| place * length + at))
}

/// The elements of `x` at `places`, if a slice and a permute give them in that order.
fn part_at<'b>(x: Val<'b>, places: &[usize]) -> Option<Val<'b>> {
    let shape = x.shape();
    let all = places.iter().map(|&place| coordinates(place, &shape)).collect_vec();
    let (first, last) = (all.first()?, all.last()?);
    // How many elements pass before each axis first moves on.
    let moves = |axis: usize| all.iter().position(|at| at[axis] != first[axis]);
    let span = |axis: usize| {
        let step = moves(axis).map_or(Some(1), |moved| all[moved][axis].checked_sub(first[axis]))?;
        Some(Span { start: first[axis], length: last[axis].checked_sub(first[axis])? / step + 1, step })
    };
    let spans: Vec<_> = (0..shape.len()).map(span).collect::<Option<_>>()?;
    let order = (0..shape.len()).sorted_by_cached_key(|&axis| std::cmp::Reverse(moves(axis))).collect_vec();
    let lengths = order.iter().map(|&axis| spans[axis].length).collect_vec();
    let is_there = |(index, at): (usize, &Vec<usize>)| {
        let mut steps = order.iter().zip(coordinates(index, &lengths));
        steps.all(|(&axis, steps)| at[axis] == spans[axis].start + steps * spans[axis].step)
    };
    let is_whole = lengths.iter().product::<usize>() == all.len() && all.iter().enumerate().all(is_there);
    is_whole.then(|| x.apply(Op::Slice(spans)).permute(&order))
}
