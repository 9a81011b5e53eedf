//! Each operator's rules for its operands, and the type of its result.

use itertools::Itertools;

use super::{Fourier, Graph, Loop, Op, Port, Reduction, Routine, Span, Window};
use crate::{DType, Function, Grid, Type, nonzero_size, product};

/// The most elements that one value may have: 4 GiB of float32, twice what TOSA's 8K level allows.
const MAX_SIZE: usize = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{operator} of ({operands}) needs {rule}")]
pub struct TypeError {
    operator: &'static str,
    operands: String,
    rule: &'static str,
}

/// The error is the rule that was broken.
type Checked<T> = Result<T, &'static str>;

fn require(holds: bool, rule: &'static str) -> Checked<()> {
    if holds { Ok(()) } else { Err(rule) }
}

impl Op {
    pub fn result_type(&self, operands: &[&Type]) -> Result<Type, TypeError> {
        let bounded = |ty: Type| {
            require(nonzero_size(&ty.shape) <= MAX_SIZE, "a result of at most 2^30 elements").map(|()| ty)
        };
        self.check(operands).and_then(bounded).map_err(|rule| TypeError {
            operator: self.name(),
            operands: operands.iter().join(", "),
            rule,
        })
    }

    fn check(&self, operands: &[&Type]) -> Checked<Type> {
        let shape = match self {
            Self::Input(ty) => return take(operands).map(|[]| ty.clone()),
            Self::Constant(tensor) => return take(operands).map(|[]| tensor.ty()),
            Self::Opaque(ty, _) => return Ok(ty.clone()),
            Self::Loop(Loop { regions, result }) => {
                let [condition, body] = &**regions;
                let are_operands = |region: &Graph, ports: &[Port]| {
                    ports.iter().map(|port| &region[port.value].ty).eq(operands.iter().copied())
                };
                let fit = [(condition, &condition.inputs), (body, &body.inputs), (body, &body.outputs)];
                require(
                    fit.iter().all(|(region, ports)| are_operands(region, ports)),
                    "regions that carry its operands",
                )?;
                let truth = condition.outputs.iter().map(|port| &condition[port.value].ty);
                require(truth.eq([&Type::new(DType::Bool, [])]), "a condition of one bool")?;
                return operands.get(*result).map(|&ty| ty.clone()).ok_or("an operand for its result");
            }
            Self::Map(function) => {
                let [x] = floats(operands)?;
                if let Function::Clamp { min, max } = function {
                    require(min <= max, "ordered bounds")?;
                }
                x.shape.clone()
            }
            Self::Binary(op) => {
                let [a, b] = alike(operands)?;
                require(op.accepts(a.dtype), "another element type")?;
                broadcast(&a.shape, &b.shape)?
            }
            Self::Compare(_) => {
                let [a, b] = alike(operands)?;
                require(a.dtype != DType::Bool, "numbers")?;
                return Ok(Type::new(DType::Bool, broadcast(&a.shape, &b.shape)?));
            }
            Self::Select => {
                let [condition, a, b] = take(operands)?;
                require(condition.dtype == DType::Bool, "a bool condition")?;
                alike::<2>(&[a, b])?;
                return Ok(Type::new(a.dtype, broadcast(&condition.shape, &broadcast(&a.shape, &b.shape)?)?));
            }
            Self::Cast(dtype) => return take(operands).map(|[x]| Type::new(*dtype, &*x.shape)),
            Self::FakeQuant(grid) => fake_quant(floats(operands)?, grid)?,
            Self::Convolution { windows, groups } => convolution(floats(operands)?, windows, *groups)?,
            Self::MatMul => matmul(floats(operands)?)?,
            Self::Pool { windows, .. } => {
                let [x] = floats(operands)?;
                respace(x, windows, |window, length| window.count(length))?
            }
            Self::Resize { samplings, .. } => {
                let [x] = floats(operands)?;
                require(samplings.iter().all(|sampling| sampling.step.is_finite()), "finite steps")?;
                respace(x, samplings, |sampling, length| (length > 0).then_some(sampling.length))?
            }
            Self::Reduce { reduction, axes } => reduced(reducible(operands, *reduction)?, axes)?,
            Self::Scan { reduction, axis } => {
                require(*reduction != Reduction::Mean, "another reduction")?;
                along(reducible(operands, *reduction)?, &[*axis])?
            }
            Self::ArgMax { axis } => {
                let [x] = take(operands)?;
                let shape = reduced(x, &[*axis])?;
                require(x.dtype != DType::Bool && x.shape[*axis] > 0, "a row of numbers")?;
                return Ok(Type::new(DType::I64, shape));
            }
            Self::Softmax { axis, .. } => along(masked(operands)?, &[*axis])?,
            Self::Normalize { axes, epsilon, .. } => {
                require(epsilon.is_finite(), "a finite epsilon")?;
                floats(operands).and_then(|[x]| along(x, axes))?
            }
            &Self::Fourier(Fourier { length, parts, bins, .. }) => {
                let [x] = floats(operands)?;
                let [ref rows @ .., 1..=2, count] = x.shape[..] else { return Err("one or two parts") };
                let fits = [count, bins].iter().all(|size| (1..=length).contains(size)) && length <= MAX_SIZE;
                require(fits && (1..=2).contains(&parts), "rows and bins within its length")?;
                [rows, &[parts, bins]].concat()
            }
            Self::Reshape(shape) => {
                let [x] = take(operands)?;
                require(product(shape) == x.size(), "as many elements as before")?;
                shape.clone()
            }
            Self::Permute(order) => {
                let [x] = take(operands)?;
                require(order.iter().copied().sorted().eq(0..x.rank()), "each axis once")?;
                order.iter().map(|&axis| x.shape[axis]).collect()
            }
            Self::Slice(spans) => per_axis(operands, spans, sliced)?,
            Self::Concat { axis } => concat(operands, *axis)?,
            Self::Pad { amounts, .. } => per_axis(operands, amounts, |&[before, after], length| {
                length.checked_add(before)?.checked_add(after)
            })?,
            Self::Tile(copies) => per_axis(operands, copies, |&copies, length| length.checked_mul(copies))?,
            Self::Reverse { axis } => take(operands).and_then(|[x]| along(x, &[*axis]))?,
            Self::Routine(routine) => return routine.result_type(operands),
            Self::Gather { axis } => take(operands).and_then(|[x, indices]| gathered(x, indices, *axis))?,
            Self::Scatter { axis, accumulate } => {
                let [x, indices, updates] = take(operands)?;
                alike::<2>(&[x, updates])?;
                require(!(*accumulate && x.dtype == DType::Bool), "numbers to add")?;
                require(gathered(x, indices, *axis)? == updates.shape, "one update for each place")?;
                x.shape.clone()
            }
        };
        Ok(Type::new(operands[0].dtype, shape))
    }
}

impl Routine {
    fn result_type(self, operands: &[&Type]) -> Checked<Type> {
        let shapes = operands.iter().map(|ty| &ty.shape[..]).collect_vec();
        let places = |shape: &[usize]| Type::new(DType::I64, shape);
        let of_floats = |shape: &[usize]| floats(operands).map(|[x, _]| Type::new(x.dtype, shape));
        match (self, &shapes[..]) {
            (Self::Sort { count, .. }, &[&[rows, width]]) if count <= width => Ok(places(&[rows, count])),
            (Self::TruePlaces, &[&[count]]) if operands[0].dtype == DType::Bool => Ok(places(&[count])),
            (Self::Suppress { overlap, count }, &[&[_, 4], &[_]]) => {
                let is_typed = operands[0].dtype.is_float() && operands[1].dtype == DType::I64;
                require(is_typed && overlap.is_finite(), "float boxes and int64 places")
                    .map(|()| places(&[count]))
            }
            (Self::Solve, &[&[batch, rows, columns], b @ &[_, _, _]])
                if rows == columns && b[..2] == [batch, rows] =>
            {
                of_floats(b)
            }
            (Self::RoiAlign { size, scale, samples, .. }, &[image @ &[_, channels, _, _], &[regions, 5]])
                if !image.contains(&0) && scale.is_finite() && samples <= Self::MOST_SAMPLES =>
            {
                of_floats(&[regions, channels, size[0], size[1]])
            }
            _ => Err("operands of other shapes"),
        }
    }
}

fn take<'t, const N: usize>(operands: &[&'t Type]) -> Checked<[&'t Type; N]> {
    operands.try_into().map_err(|_| "another number of operands")
}

fn alike<'t, const N: usize>(operands: &[&'t Type]) -> Checked<[&'t Type; N]> {
    require(operands.iter().map(|ty| ty.dtype).all_equal(), "one element type")?;
    take(operands)
}

fn floats<'t, const N: usize>(operands: &[&'t Type]) -> Checked<[&'t Type; N]> {
    require(operands.iter().all(|ty| ty.dtype.is_float()), "floats")?;
    alike(operands)
}

fn broadcast(a: &[usize], b: &[usize]) -> Checked<Vec<usize>> {
    require(a.len() == b.len(), "equal ranks")?;
    let length = |(&a, &b)| match (a, b) {
        (1, length) | (length, 1) => Ok(length),
        _ => require(a == b, "shapes that broadcast").map(|()| a),
    };
    a.iter().zip(b).map(length).collect()
}

/// The shape of `x`, once `axes` are known to be its own.
fn along(x: &Type, axes: &[usize]) -> Checked<Vec<usize>> {
    let valid = axes.is_sorted_by(|a, b| a < b) && axes.iter().all(|&axis| axis < x.rank());
    require(valid, "ascending axes within the rank").map(|()| x.shape.clone())
}

fn reduced(x: &Type, axes: &[usize]) -> Checked<Vec<usize>> {
    let mut shape = along(x, axes)?;
    axes.iter().for_each(|&axis| shape[axis] = 1);
    Ok(shape)
}

fn reducible<'t>(operands: &[&'t Type], reduction: Reduction) -> Checked<&'t Type> {
    let [x] = take(operands)?;
    let accepted = match reduction {
        Reduction::Mean => x.dtype.is_float(),
        Reduction::Sum | Reduction::Product => x.dtype != DType::Bool,
        Reduction::Max | Reduction::Min => true,
    };
    require(accepted, "another element type").map(|()| x)
}

fn masked<'t>(operands: &[&'t Type]) -> Checked<&'t Type> {
    let [x] = match operands {
        [x, mask] => {
            require(mask.dtype == DType::Bool, "a bool mask")?;
            require(broadcast(&x.shape, &mask.shape)? == x.shape, "a mask that broadcasts to the scores")?;
            floats(&[x])?
        }
        _ => floats(operands)?,
    };
    Ok(x)
}

fn fake_quant([x]: [&Type; 1], grid: &Grid) -> Checked<Vec<usize>> {
    let channels = grid.axis.map_or(Some(1), |axis| x.shape.get(axis).copied());
    let counts = [grid.scales.len(), grid.zero_points.len()];
    require(
        counts.iter().all(|&count| Some(count) == channels),
        "a scale and a zero point for each channel",
    )?;
    require(grid.scales.iter().all(|&scale| scale.is_finite() && scale > 0.0), "positive scales")?;
    require(grid.min < grid.max, "ordered bounds").map(|()| x.shape.clone())
}

/// The shape of a channels-last `x` with a new length on each spatial axis.
fn respace<T>(x: &Type, rules: &[T], apply: impl Fn(&T, usize) -> Option<usize>) -> Checked<Vec<usize>> {
    require(rules.len() <= 3, "at most three spatial axes")?;
    let first = x.rank().checked_sub(rules.len() + 1).ok_or("an axis of channels after the spatial ones")?;
    let mut shape = x.shape.clone();
    for (length, rule) in shape[first..].iter_mut().zip(rules) {
        *length = apply(rule, *length).ok_or("an input at least as large as its window")?;
    }
    Ok(shape)
}

fn convolution([x, weight, bias]: [&Type; 3], windows: &[Window], groups: usize) -> Checked<Vec<usize>> {
    let mut shape = respace(x, windows, |window, length| window.count(length))?;
    let [outputs, ref kernel @ .., group_channels] = weight.shape[..] else {
        return Err("a weight of at least two axes");
    };
    require(windows.iter().map(|window| &window.kernel).eq(kernel), "a weight of the windows' size")?;
    require(bias.shape == [outputs], "one bias for each output channel")?;
    let channels = std::mem::replace(&mut shape[x.rank() - 1], outputs);
    let divides = groups > 0 && outputs % groups == 0 && group_channels.checked_mul(groups) == Some(channels);
    require(divides, "channels that match the weight and the groups").map(|()| shape)
}

fn matmul([a, b]: [&Type; 2]) -> Checked<Vec<usize>> {
    let ([a_batch @ .., rows, a_depth], [b_batch @ .., b_depth, columns]) = (&a.shape[..], &b.shape[..])
    else {
        return Err("matrices");
    };
    require(a_depth == b_depth, "equal inner lengths")?;
    Ok([broadcast(a_batch, b_batch)?, vec![*rows, *columns]].concat())
}

fn per_axis<T>(
    operands: &[&Type],
    rules: &[T],
    apply: impl Fn(&T, usize) -> Option<usize>,
) -> Checked<Vec<usize>> {
    let [x] = take(operands)?;
    require(rules.len() == x.rank(), "one entry for each axis")?;
    rules
        .iter()
        .zip(&x.shape)
        .map(|(rule, &length)| apply(rule, length).ok_or("positions within range"))
        .collect()
}

fn sliced(span: &Span, length: usize) -> Option<usize> {
    let Some(steps) = span.length.checked_sub(1) else { return Some(0) };
    let last = steps.checked_mul(span.step)?.checked_add(span.start)?;
    (span.step > 0 && last < length).then_some(span.length)
}

fn concat(operands: &[&Type], axis: usize) -> Checked<Vec<usize>> {
    let first = operands.first().ok_or("an operand")?;
    let mut shape = reduced(first, &[axis])?;
    for part in operands {
        let matches = part.dtype == first.dtype && reduced(part, &[axis])? == shape;
        require(matches, "types that differ only along the axis")?;
    }
    shape[axis] = operands.iter().map(|part| part.shape[axis]).sum();
    Ok(shape)
}

fn gathered(x: &Type, indices: &Type, axis: usize) -> Checked<Vec<usize>> {
    require(indices.dtype.is_integer(), "integer indices")?;
    let mut shape = reduced(x, &[axis])?;
    require(broadcast(&shape, &reduced(indices, &[axis])?)? == shape, "indices that broadcast to the data")?;
    shape[axis] = indices.shape[axis];
    Ok(shape)
}
