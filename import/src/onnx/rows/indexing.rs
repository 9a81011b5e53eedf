//! Reading and writing elements by index.

use crate::node::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("Gather", |a| along_axis(a).map(|(x, axis, indices)| gathered(x, axis, indices))),
    row("GatherElements", |a| {
        along_axis(a).map(|(x, axis, indices)| sliced(x, &reach(x, axis, indices)).gather(axis, indices))
    }),
    row("GatherND", |a| Ok(by_tuples(a, a.input(0)?, a.input(1)?, a.or("batch_dims", 0)?)?.read())),
    row("ScatterElements", scatter_elements),
    row("Scatter", scatter_elements),
    row("ScatterND", |a| {
        let (selection, updates) = (by_tuples(a, a.input(0)?, a.input(1)?, 0)?, a.input(2)?);
        combination(a)?.map_or_else(
            || Ok(selection.write(updates, false)),
            |reduction| selection.combine(updates, reduction),
        )
    }),
    row("OneHot", |a| {
        let (depth, values) = (a.get::<f64>(1)? as usize, a.input(2)?);
        let [off, on] = [0, 1].map(|at| values.slice(0, Span::new(at, 1)).reshape(&[]));
        Ok(is_hot(a, wrapped(a.input(0)?, depth), depth, -1)?.select(on, off))
    }),
];

/// The data, the axis, and indices along it that are not negative.
fn along_axis<'b>(args: &Args<'_, 'b>) -> Result<(Val<'b>, usize, Val<'b>)> {
    let x = args.input(0)?;
    let axis = args.axis("axis", 0, x.rank())?;
    Ok((x, axis, normalized(args.known, args.input(1)?, length(x, axis))?))
}

/// How an element is combined with those written to it; `None` if they replace it.
fn combination(args: &Args<'_, '_>) -> Result<Option<Reduction>> {
    Ok(Some(match &*args.or("reduction", "none".to_owned())? {
        "none" => return Ok(None),
        "add" => Reduction::Sum,
        "mul" => Reduction::Product,
        "max" => Reduction::Max,
        "min" => Reduction::Min,
        "mean" if args.input(0)?.dtype().is_float() => Reduction::Mean,
        other => {
            return Err(
                args.refuse(format!("has the reduction `{other}`, which tosaic does not support here"))
            );
        }
    }))
}

fn scatter_elements<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let ((x, axis, indices), updates) = (along_axis(args)?, args.input(2)?);
    let spans = reach(x, axis, indices);
    let written = match combination(args)? {
        Some(reduction) => scatter_reduce(sliced(x, &spans), axis, indices, updates, reduction, true)?,
        None => scatter(sliced(x, &spans), axis, indices, updates, false),
    };
    Ok(update_slice(x, &spans, written))
}
