//! Reducing and scanning along axes, in any type.

use emit::Val;
use graph::Reduction;
use tosa::{DType, NanMode, Op};

/// Reduces each of `axes` to length 1. A mean is left as a sum.
pub(crate) fn fold_axes<'e>(x: Val<'e>, reduction: Reduction, axes: &[usize]) -> Val<'e> {
    let nan_mode = NanMode::Propagate;
    let reduce = |x: Val<'e>, axis: usize| {
        let op = match (reduction, x.dtype()) {
            (Reduction::Sum | Reduction::Mean, _) => Op::ReduceSum { axis },
            (Reduction::Max, DType::Bool) => Op::ReduceAny { axis },
            (Reduction::Min, DType::Bool) => Op::ReduceAll { axis },
            (Reduction::Max, _) => Op::ReduceMax { axis, nan_mode },
            (Reduction::Min, _) => Op::ReduceMin { axis, nan_mode },
            (Reduction::Product, DType::Int32) => {
                return running(x, reduction, axis).slice(axis, x.shape()[axis] - 1, 1);
            }
            (Reduction::Product, _) => Op::ReduceProduct { axis },
        };
        x.reduce(op, axis)
    };
    axes.iter().rev().fold(x, |x, &axis| x.along(axis, 0, reduce))
}

/// A scan in doubling steps: each element takes in the one 1, 2, 4, .. places before it.
pub(crate) fn running(x: Val<'_>, reduction: Reduction, axis: usize) -> Val<'_> {
    if matches!(x.dtype(), DType::Int8 | DType::Int16) {
        return running(x.cast(DType::Int32), reduction, axis).cast(x.dtype());
    }
    let bounds = x.dtype().range().map(|range| (*range.start() as f64, *range.end() as f64));
    let (lowest, highest) = bounds.unwrap_or((f64::NEG_INFINITY, f64::INFINITY));
    x.along(axis, 0, |x, axis| {
        let length = x.shape()[axis];
        let distances = (0..).map(|step| 1 << step).take_while(|&distance| distance < length);
        distances.fold(x, |x, distance| {
            let earlier =
                |neutral| x.slice(axis, 0, length - distance).pad_axis(axis, [distance, 0], neutral);
            match (reduction, x.dtype()) {
                (Reduction::Sum | Reduction::Mean, _) => x + earlier(0.0),
                (Reduction::Product, _) => x * earlier(1.0),
                (Reduction::Max, DType::Bool) => x | earlier(lowest),
                (Reduction::Min, DType::Bool) => x & earlier(highest),
                (Reduction::Max, _) => x.max(earlier(lowest)),
                (Reduction::Min, _) => x.min(earlier(highest)),
            }
        })
    })
}
