//! What only a CPU runs.

use crate::node::prelude::*;

pub(super) const ROWS: &[Row] = &[several("NonMaxSuppression", suppression)];

/// Gives the image, the class and the place of each kept box, padded, and then their number.
fn suppression<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    let (boxes, scores) = (args.input(0)?, args.input(1)?);
    let [images, classes, count] = scores.shape()[..] else { return Err(args.malformed()) };
    let most = args.or::<i64>(2, 0)?.clamp(0, count as i64) as usize;
    let (overlap, threshold) = (args.or(3, 0.0)?, args.optional::<f64>(4)?);
    let [first, second] = [0, 2].map(|start| boxes.slice(2, Span::new(start, 2)));
    let corners = match args.or("center_point_box", false)? {
        true => (first - second * 0.5).concat(&[first + second * 0.5], 2),
        false => first.min(second).concat(&[first.max(second)], 2),
    };

    let kept = |list: usize| {
        let own = scores.reshape(&[images * classes, count]).slice(0, Span::new(list, 1)).reshape(&[count]);
        let boxes = corners.slice(0, Span::new(list / classes, 1)).reshape(&[count, 4]);
        suppress(boxes, own, threshold.map(|least| own.compare(Gt, least)), overlap, most)
    };
    let lists = (0..repeats(args.builder, images * classes)?).map(kept).collect_vec();
    let rows = lists.len() * most;
    let labels = int_table(args.builder, &[rows, 2], |at| {
        let list = at / 2 / most;
        [list / classes, list % classes][at % 2] as i64
    })?;
    let whole = |part: fn(&Padded<'b>) -> Val<'b>| {
        joined(&lists.iter().map(part).collect_vec(), 0).ok_or_else(|| args.malformed())
    };
    let triples = labels.concat(&[whole(|list| list.values)?.reshape(&[rows, 1])], 1);
    let real = true_places(whole(|list| list.values.real_rows(0, list.count))?);
    Ok(vec![gathered(triples, 0, real.values), real.count])
}
