//! Sorting, by comparing elements and counting. Equal elements keep their order. A layer for the CPU gets a real sort.

use super::limits::{Result, repeats, require, table_size};
use super::movement::Rows;
use super::shapes::{length, replacing};
use super::tables::{band, int_table, places_along, table};
use crate::Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
use crate::Reduction::{Max, Min, Sum};
use crate::{Builder, DType, Op, Reduction, Routine, Span, Val};

/// The first place of the largest or the smallest element along `axis`.
pub fn first_place(x: Val<'_>, axis: usize, extreme: Reduction) -> Val<'_> {
    let x = if x.dtype().is_float() || x.dtype() == DType::I64 { x } else { x.cast(DType::I32) };
    let keys = match extreme {
        Max => x,
        _ if x.dtype().is_float() => -x,
        // The least integer has no negative.
        _ => -1.0 - x,
    };
    keys.apply(Op::ArgMax { axis })
}

/// Numbers in the order of `x`, with NaN last.
pub fn sort_keys(x: Val<'_>) -> Val<'_> {
    match x.dtype() {
        DType::F32 | DType::F16 | DType::BF16 | DType::F8E4M3 | DType::F8E5M2 => {
            x.compare(Eq, x).select(x, f64::INFINITY)
        }
        DType::Bool => x.cast(DType::I32),
        _ => x,
    }
}

/// How many of `flags` are set along their last axis, which is dropped.
pub fn count_set(flags: Val<'_>) -> Val<'_> {
    let last = flags.rank().saturating_sub(1);
    flags.cast(DType::I32).reduce(Sum, &[last]).reshape(&replacing(flags, last, &[]))
}

/// Each element of the rows beside each of its own row: `[rows, width, 1]` and `[rows, 1, width]`.
pub fn row_pairs<'b>(rows: &Rows<'b>) -> Result<[Val<'b>; 2]> {
    let ([count, width], keys) = (rows.size(), sort_keys(rows.values));
    table_size(rows.values.builder(), &[count, width, width])?;
    Ok([keys.reshape(&[count, width, 1]), keys.reshape(&[count, 1, width])])
}

/// The places of the elements that sorting each row would put at `wanted`, an int32 `[rows or 1, k]`.
pub fn ranked<'b>(rows: &Rows<'b>, wanted: Val<'b>, descending: bool) -> Result<Val<'b>> {
    if rows.values.builder().is_for_cpu() {
        return Ok(rows
            .values
            .apply(Op::Routine(Routine::Sort { count: rows.size()[1], descending }))
            .gather(1, wanted));
    }
    let ([own, other], [height, width]) = (row_pairs(rows)?, rows.size());
    let (strictly, or_equal) = if descending { (Gt, Ge) } else { (Lt, Le) };
    let precedes = band(rows.values.builder(), [width; 2], Lt, 0)?
        .select(other.compare(or_equal, own), other.compare(strictly, own));
    let ranks = count_set(precedes).reshape(&[height, 1, width]);
    let matches = ranks.compare(Eq, wanted.reshape(&[wanted.shape(), vec![1]].concat()));
    Ok(first_place(matches, 2, Max).reshape(&[height, length(wanted, 1)]))
}

/// The places of each row's first `count` elements in sorted order, found one at a time.
fn leading<'b>(rows: &Rows<'b>, count: usize, descending: bool) -> Result<Val<'b>> {
    let (best, worst) = if descending { (Max, Min) } else { (Min, Max) };
    let keys = sort_keys(rows.values);
    let (loser, places) = (keys.reduce(worst, &[1]), places_along(keys, 1)?);
    let mut winners = vec![first_place(keys, 1, best)];
    let mut open = places.compare(Ne, winners[0]);
    for _ in 1..repeats(rows.values.builder(), count)? {
        let winner =
            first_place(open & keys.compare(Eq, open.select(keys, loser).reduce(best, &[1])), 1, Max);
        open = open & places.compare(Ne, winner);
        winners.push(winner);
    }
    Ok(winners[0].concat(&winners[1..], 1))
}

/// Whether finding `picks` elements one at a time is less work than ranking all. This shapes the core graph, which saved
/// plans rely on, so it counts elements and asks no target.
fn picks_pay(builder: &Builder, picks: usize, [count, width]: [usize; 2]) -> bool {
    /// The passes over the rows for each pick, and over all pairs for the ranks.
    const PASSES: [usize; 2] = [12, 5];
    /// What it takes to start an operator, counted in elements.
    const START: usize = 256;
    /// Each pick adds operators to the model.
    const MOST_PICKS: usize = 128;
    let work = |passes: usize, elements: usize| passes.saturating_mul(elements.saturating_add(START));
    let (elements, later_picks) = (count.saturating_mul(width), picks - 1);
    match builder.revision().is_current() {
        true => {
            picks <= MOST_PICKS
                && work(PASSES[0] * later_picks, elements) < work(PASSES[1], elements.saturating_mul(width))
        }
        false => picks <= 8.min(width / 4),
    }
}

/// The values and the places, in the input's layout, of the elements at `places` of each row.
pub fn with_values<'b>(rows: &Rows<'b>, places: Val<'b>) -> Vec<Val<'b>> {
    vec![rows.restore(rows.values.gather(1, places)), rows.restore(places)]
}

/// The values and the places of the elements that sorting each row would put at `wanted`.
pub fn in_order<'b>(
    rows: Rows<'b>,
    wanted: std::ops::Range<usize>,
    descending: bool,
) -> Result<Vec<Val<'b>>> {
    let (builder, [count, width]) = (rows.values.builder(), rows.size());
    require(builder, wanted.end <= width)?;
    let too_wide = table_size(builder, &[count, width, width]).is_err();
    let places = if wanted.is_empty() {
        int_table(builder, &[count, 0], |_| 0)?
    } else if builder.is_for_cpu() {
        let sort = Op::Routine(Routine::Sort { count: wanted.end, descending });
        rows.values.apply(sort).slice(1, Span::new(wanted.start, wanted.len()))
    } else if picks_pay(builder, wanted.end, [count, width]) || too_wide && wanted.end < width {
        leading(&rows, wanted.end, descending)?.slice(1, Span::new(wanted.start, wanted.len()))
    } else {
        ranked(
            &rows,
            table(builder, DType::I32, &[1, wanted.len()], |at| (wanted.start + at) as f64)?,
            descending,
        )?
    };
    Ok(with_values(&rows, places))
}

#[test]
fn a_few_of_many_are_picked_in_turn_and_equals_keep_their_order() {
    use itertools::Itertools;

    use crate::{Interpreter, Revision, Tensor, Type};

    let values = (0..300).map(|at| (at * 37 % 50) as f32).collect_vec();
    let expected =
        (0..300).sorted_by_key(|&at| -(values[at] as i32)).take(20).map(|at| at as f64).collect_vec();
    let largest_tensor = |revision| {
        let builder = Builder::new(revision);
        let rows = Rows::along(builder.input("x", Type::new(DType::F32, [300].as_slice())), 0);
        builder.output("places", in_order(rows, 0..20, true).unwrap()[1]);
        let graph = builder.finish().unwrap();
        let places = Interpreter::new(&graph).run(&[Tensor::floats(&[300], values.clone())]).unwrap();
        assert_eq!(places[0].values().collect_vec(), expected);
        graph.nodes().map(|(_, node)| node.ty.size()).max().unwrap()
    };
    assert_eq!([Revision::Current, Revision::First].map(largest_tensor), [300, 300 * 300]);
}
