//! Losses, as in a model that scores how far its input is from a reconstruction or a label.

use std::f64::consts::TAU;

use graph::EmptyRow;
use graph::Function::{Clamp, Exp, Log, Log1p, LogSigmoid, Rsqrt};

use super::distance::paired;
use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("mse_loss", |a| reduced(a, square(error(a)?))),
    row("l1_loss", |a| reduced(a, abs(error(a)?))),
    row("huber_loss", |a| reduced(a, huber(error(a)?, a.or("delta", 1.0)?))),
    row("smooth_l1_loss", smooth_l1),
    row("soft_margin_loss", |a| reduced(a, -(a.wide("self")? * a.wide("target")?).map(LogSigmoid))),
    row("hinge_embedding_loss", hinge_embedding),
    row("margin_ranking_loss", margin_ranking),
    row("cosine_embedding_loss", cosine_embedding),
    row("triplet_margin_loss", triplet_margin),
    row("multi_margin_loss", multi_margin),
    row("multilabel_margin_loss multilabel_margin_loss_forward", multilabel_margin),
    row("poisson_nll_loss", poisson),
    row("kl_div", kl_divergence),
    row("binary_cross_entropy", binary_cross_entropy),
    row("binary_cross_entropy_with_logits", binary_cross_entropy_with_logits),
    row("nll_loss_nd nll_loss nll_loss_forward nll_loss2d nll_loss2d_forward", |a| {
        of_classes(a, a.wide("self")?)
    }),
    row("cross_entropy_loss", cross_entropy),
];

fn error<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    Ok(args.wide("self")? - args.wide("target")?)
}

fn over_all(x: Val<'_>, reduction: Reduction) -> Val<'_> {
    x.reshape(&[x.size()]).reduce(reduction, &[0]).reshape(&[])
}

/// What the argument `reduction` asks for; `None` for each element's own loss.
fn reduction(args: &Args<'_, '_>) -> Result<Option<Reduction>> {
    let choices = [None, Some(Reduction::Mean), Some(Reduction::Sum)];
    choices.get(args.or::<usize>("reduction", 1)?).copied().ok_or_else(|| args.malformed())
}

fn reduced<'b>(args: &Args<'_, 'b>, losses: Val<'b>) -> Result<Val<'b>> {
    Ok(reduction(args)?.map_or(losses, |reduction| over_all(losses, reduction)))
}

fn weighted<'b>(args: &Args<'_, 'b>, losses: Val<'b>, name: &str) -> Result<Val<'b>> {
    Ok(if args.has(name) { losses * args.wide(name)? } else { losses })
}

fn huber(error: Val<'_>, delta: f64) -> Val<'_> {
    let inner = abs(error).map(Clamp { min: 0.0, max: delta });
    inner * (abs(error) - inner * 0.5)
}

fn smooth_l1<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (error, beta) = (error(args)?, args.or("beta", 1.0)?);
    reduced(args, if beta == 0.0 { abs(error) } else { huber(error, beta) / beta })
}

fn hinge_embedding<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, target) = (args.wide("self")?, args.wide("target")?);
    let shortfall = (args.or("margin", 1.0)? - x).map(Function::RELU);
    reduced(args, target.compare(Ne, 1.0).select(shortfall, 0.0) + target.compare(Ne, -1.0).select(x, 0.0))
}

fn margin_ranking<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let lead = (args.wide("input1")? - args.wide("input2")?) * args.wide("target")?;
    reduced(args, (args.or("margin", 0.0)? - lead).map(Function::RELU))
}

fn cosine_embedding<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, y, target) = (args.wide("input1")?, args.wide("input2")?, args.wide("target")?);
    let axis = class_axis(x);
    let sum = |terms: Val<'b>| terms.reduce(Reduction::Sum, &[axis]).reshape(&replacing(terms, axis, &[]));
    let cosine = sum(x * y) * ((sum(square(x)) + 1e-12) * (sum(square(y)) + 1e-12)).map(Rsqrt);
    let excess = (cosine - args.or("margin", 0.0)?).map(Function::RELU);
    reduced(args, target.compare(Eq, 1.0).select(1.0 - cosine, target.compare(Eq, -1.0).select(excess, 0.0)))
}

fn triplet_margin<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (anchor, positive, negative) = (args.wide("anchor")?, args.wide("positive")?, args.wide("negative")?);
    let (near, mut far) = (paired(args, anchor, positive)?, paired(args, anchor, negative)?);
    if args.or("swap", false)? {
        far = far.min(paired(args, positive, negative)?);
    }
    reduced(args, (near - far + args.or("margin", 1.0)?).map(Function::RELU))
}

/// The input as `[samples, classes]`.
fn scores<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.wide("self").map(|x| x.with_rank(2))
}

/// From terms of `[samples, classes]`, of which each sample's loss is the mean.
fn over_classes<'b>(args: &Args<'_, 'b>, terms: Val<'b>) -> Result<Val<'b>> {
    Ok(reduced(args, terms.reduce(Reduction::Mean, &[1]))?.reshape(&args.shape()?))
}

fn multi_margin<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = scores(args)?;
    let target = args.cast("target", DType::I64)?.reshape(&[length(x, 0), 1]);
    let shortfall = (x - x.gather(1, target) + args.or("margin", 1.0)?).map(Function::RELU);
    let mut terms = args.places(x, 1)?.compare(Ne, target).select(power(shortfall, args.or("p", 1.0)?), 0.0);
    if args.has("weight") {
        terms = terms * args.wide("weight")?.reshape(&[length(x, 1), 1]).gather(0, target);
    }
    over_classes(args, terms)
}

/// Each sample's target lists its classes, up to the first negative number.
fn multilabel_margin<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = scores(args)?;
    let target = args.cast("target", DType::I64)?.reshape(&x.shape());
    let is_listed = target.compare(Ge, 0.0).apply(Op::Scan { reduction: Reduction::Min, axis: 1 });
    // The classes are along axis 1, and the list along axis 2.
    let [classes, list] = [[length(x, 1), 1], [1, length(x, 1)]]
        .map(|lengths| move |part: Val<'b>| part.reshape(&replacing(part, 1, &lengths)));
    let hits = list(is_listed) & list(target).compare(Eq, classes(args.places(x, 1)?));
    let shortfalls =
        (classes(x) - list(x.gather(1, is_listed.select(target, 0.0))) + 1.0).map(Function::RELU);
    let counts = list(is_listed) & !hits.reduce(Reduction::Max, &[2]);
    over_classes(args, counts.select(shortfalls, 0.0).reduce(Reduction::Sum, &[2]))
}

fn poisson<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, target, epsilon) = (args.wide("input")?, args.wide("target")?, args.get::<f64>("eps")?);
    let mut losses =
        if args.get("log_input")? { x.map(Exp) - target * x } else { x - target * (x + epsilon).map(Log) };
    if args.get("full")? {
        let stirling = target * target.map(Log) - target + (target * TAU).map(Log) * 0.5;
        losses = losses + target.compare(Gt, 1.0).select(stirling, 0.0);
    }
    reduced(args, losses)
}

fn kl_divergence<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, target) = (args.wide("self")?, args.wide("target")?);
    if args.or("log_target", false)? {
        return reduced(args, target.map(Exp) * (target - x));
    }
    reduced(args, target.compare(Ne, 0.0).select(target * target.map(Log), 0.0) - target * x)
}

fn binary_cross_entropy<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, target) = (args.wide("self")?, args.wide("target")?);
    let [yes, no] =
        [x.map(Log), (-x).map(Log1p)].map(|log| log.map(Clamp { min: -100.0, max: f64::INFINITY }));
    reduced(args, weighted(args, (target - 1.0) * no - target * yes, "weight")?)
}

fn binary_cross_entropy_with_logits<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, target) = (args.wide("self")?, args.wide("target")?);
    let losses =
        (target - 1.0) * (-x).map(LogSigmoid) - weighted(args, target, "pos_weight")? * x.map(LogSigmoid);
    reduced(args, weighted(args, losses, "weight")?)
}

fn class_axis(scores: Val<'_>) -> usize {
    usize::from(scores.rank() > 1)
}

/// The argument `weight`, or ones, laid along the classes.
fn class_weights<'b>(args: &Args<'_, 'b>, scores: Val<'b>) -> Result<Val<'b>> {
    let shape = along(class_axis(scores), length(scores, class_axis(scores)), scores.rank());
    Ok(if args.has("weight") { args.wide("weight")?.reshape(&shape) } else { filled(scores, &shape, 1.0) })
}

fn cross_entropy<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.wide("self")?;
    let axis = class_axis(x);
    let logs = x.apply(Op::Softmax { axis, log: true, empty_row: EmptyRow::Nan });
    if !args.get::<Val<'b>>("target")?.dtype().is_float() {
        return of_classes(args, logs);
    }
    args.ignore(&["ignore_index"]);
    let smoothing = args.or("label_smoothing", 0.0)?;
    let shares = args.wide("target")? * (1.0 - smoothing) + smoothing / length(x, axis) as f64;
    let losses = -(logs * shares * class_weights(args, x)?).reduce(Reduction::Sum, &[axis]);
    reduced(args, losses.reshape(&replacing(x, axis, &[])))
}

/// The loss of log-probabilities, for a target that numbers the classes.
fn of_classes<'b>(args: &Args<'_, 'b>, logs: Val<'b>) -> Result<Val<'b>> {
    let (axis, weights) = (class_axis(logs), class_weights(args, logs)?);
    let target = args.cast("target", DType::I64)?.reshape(&replacing(logs, axis, &[1]));
    let counts = target.compare(Ne, args.or("ignore_index", -100.0)?);
    let of_target = |x: Val<'b>| x.broadcast_to(&logs.shape()).gather(axis, counts.select(target, 0.0));
    let terms = if args.has("weight") { -logs * weights } else { -logs };
    let losses = match args.or("label_smoothing", 0.0)? {
        0.0 => of_target(terms),
        smoothing => {
            of_target(terms) * (1.0 - smoothing) + terms.reduce(Reduction::Mean, &[axis]) * smoothing
        }
    };
    let losses = counts.select(losses, 0.0).reshape(&replacing(logs, axis, &[]));
    Ok(match reduction(args)? {
        Some(Reduction::Mean) => {
            over_all(losses, Reduction::Sum)
                / over_all(counts.select(of_target(weights), 0.0), Reduction::Sum)
        }
        _ => reduced(args, losses)?,
    })
}
