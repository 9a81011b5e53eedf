//! The last step of a single-shot detector, which only a CPU runs.

use graph::Routine;

use crate::node::prelude::*;

pub(super) const ROWS: &[Row] = &[several("TFLite_Detection_PostProcess", detections)];

/// Gives boxes, classes and scores, the best first and padded with zeros, and then their number.
fn detections<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    args.only_default("max_classes_per_detection", 1)?;
    args.ignore(&["_output_quantized", "_support_output_type_float_in_quantized_op"]);
    let (all, classes, most) =
        (args.input(1)?, args.get::<usize>("num_classes")?, args.get::<usize>("max_detections")?);
    let [1, count, columns] = all.shape()[..] else { return Err(args.malformed()) };
    // A first column that is no class is the background's.
    let background = columns.checked_sub(classes).filter(|_| classes > 0).ok_or_else(|| args.malformed())?;
    let (boxes, scores) =
        (decoded(args, count)?, all.reshape(&[count, columns]).slice(1, Span::new(background, classes)));
    let (overlap, threshold) = (args.get("nms_iou_threshold")?, args.get::<f64>("nms_score_threshold")?);
    let kept = |scores: Val<'b>, most: usize| {
        suppress(boxes, scores, Some(scores.compare(Ge, threshold)), overlap, most.min(count))
    };

    let of_each = args.or::<usize>("detections_per_class", 100)?.min(count);
    let (places, labels, found) = if args.or("use_regular_nms", false)? {
        let of_class = |class| kept(scores.slice(1, Span::new(class, 1)).reshape(&[count]), of_each);
        let lists = (0..repeats(args.builder, classes)?).map(of_class).collect_vec();
        let whole = |part: fn(&Padded<'b>) -> Val<'b>| {
            part(&lists[0]).concat(&lists[1..].iter().map(part).collect_vec(), 0)
        };
        let (places, real) = (whole(|list| list.values), whole(|list| list.values.real_rows(0, list.count)));
        let labels = int_table(args.builder, &[places.size()], |at| (at / of_each) as i64)?;
        let own = scores.reshape(&[count * classes]).gather(0, places * classes as f64 + labels);
        let sort = Routine::Sort { count: most.min(places.size()), descending: true };
        let best = squeezed(real.select(own, threshold - 1.0).with_rank(2).apply(Op::Routine(sort)), &[0]);
        let found = real.cast(DType::I64).reduce(Reduction::Sum, &[0]).min(most as f64);
        (places.gather(0, best), labels.gather(0, best), found)
    } else {
        let list = kept(scores.reduce(Reduction::Max, &[1]).reshape(&[count]), most);
        let labels = first_place(scores, 1, Reduction::Max).reshape(&[count]);
        (list.values, labels.gather(0, list.values), list.count.reshape(&[1]))
    };

    let own = scores.reshape(&[count * classes]).gather(0, places * classes as f64 + labels);
    table_size(args.builder, &[most])?;
    let padded = [gathered(boxes, 0, places), labels.cast(DType::F32), own].map(|rows| {
        let real = rows.real_rows(0, found).select(rows, 0.0);
        unsqueezed(real.pad(0, [0, most.saturating_sub(length(real, 0))], 0.0), &[0])
    });
    Ok([&padded[..], &[found.cast(DType::F32)]].concat())
}

/// The corners of each box, from how its centre and its size differ from its anchor's.
fn decoded<'b>(args: &Args<'_, 'b>, count: usize) -> Result<Val<'b>> {
    let halves = |x: Val<'b>| {
        [0, 2].map(|start| x.reshape(&[count, x.size() / count.max(1)]).slice(1, Span::new(start, 2)))
    };
    let scales = |names: [&'static str; 2]| {
        let scales: [f64; 2] = [args.get(names[0])?, args.get(names[1])?];
        table(args.builder, DType::F32, &[2], |at| scales[at])
    };
    let ([shift, growth], [anchor, anchor_size]) = (halves(args.input(0)?), halves(args.input(2)?));
    let centre = shift / scales(["y_scale", "x_scale"])? * anchor_size + anchor;
    let half = (growth / scales(["h_scale", "w_scale"])?).map(Function::Exp) * anchor_size * 0.5;
    Ok((centre - half).concat(&[centre + half], 1))
}
