//! The shape of each operator's result, and the rules that its operands' shapes and its attributes obey.
//!
//! Sizes are computed in `i128`, where no sum of a damaged file's numbers overflows.

use itertools::{Itertools, izip};

use super::{Checked, Operands, signature};
use crate::Op;
use crate::tensor::element_count;

type Sizes = Vec<i128>;

fn wide(sizes: &[usize]) -> Sizes {
    sizes.iter().map(|&size| size as i128).collect()
}

pub(super) fn check_not_empty(shape: &[usize]) -> Checked {
    ensure!(Rule, !shape.contains(&0), "the shape {shape:?} has no elements");
    Ok(())
}

pub(super) fn infer(op: &Op, operands: Operands<'_>) -> Checked<Vec<usize>> {
    if let Op::ConstShape(values) = op {
        return Ok(vec![values.len()]);
    }
    let sizes = result_sizes(op, operands)?;
    let shape: Vec<_> =
        sizes.iter().map_while(|&size| size.try_into().ok().filter(|&size| size > 0)).collect();
    ensure!(Rule, shape.len() == sizes.len(), "its result would have the shape {sizes:?}");
    Ok(shape)
}

fn result_sizes(op: &Op, operands: Operands<'_>) -> Checked<Sizes> {
    let input = match op {
        Op::Const(value) => value.shape(),
        _ => operands.shape(0),
    };
    let rank = input.len();
    let shape_operand = |place, length| {
        let (values, name) = (operands.shape_values(place), signature::name(op, place));
        ensure!(Rule, values.len() == length, "{name} {values:?} must have {length} numbers");
        Ok(values.iter().map(|&value| i128::from(value)).collect::<Sizes>())
    };
    let mut sizes = wide(input);
    match op {
        Op::Conv2d { pad, stride, dilation, .. } | Op::DepthwiseConv2d { pad, stride, dilation, .. } => {
            convolution(op, operands, &mut sizes, |image, kernel| {
                slide(image, kernel, pad, stride, dilation)
            })?;
        }
        Op::Conv3d { pad, stride, dilation, .. } => {
            convolution(op, operands, &mut sizes, |image, kernel| {
                slide(image, kernel, pad, stride, dilation)
            })?;
        }
        Op::TransposeConv2d { out_pad, stride, .. } => {
            convolution(op, operands, &mut sizes, |image, kernel| spread(image, kernel, out_pad, stride))?;
        }
        Op::AvgPool2d { kernel, stride, pad, .. } | Op::MaxPool2d { kernel, stride, pad, .. } => {
            ensure!(Rule, !kernel.contains(&0), "kernel {kernel:?} must be at least 1");
            let inside = (0..4).all(|side| pad[side] < kernel[side / 2]);
            ensure!(Rule, inside, "pad {pad:?} must be less than the kernel {kernel:?}");
            slide(&mut sizes[1..3], kernel, pad, stride, &[1, 1])?;
        }
        Op::MatMul => {
            let b = operands.shape(1);
            ensure!(
                Rule,
                [input[0], input[2]] == b[..2],
                "A {input:?} and B {b:?} must be [N,H,C] and [N,C,W]"
            );
            sizes[2] = b[2] as i128;
        }
        Op::Fft2d { .. } | Op::Rfft2d { .. } => {
            let lengths = &input[1..];
            ensure!(
                Rule,
                lengths.iter().all(|length| length.is_power_of_two()),
                "the lengths {lengths:?} must be powers of two"
            );
            if let Op::Rfft2d { .. } = op {
                sizes[2] = sizes[2] / 2 + 1;
            } else {
                ensure!(
                    Rule,
                    input == operands.shape(1),
                    "its parts {input:?} and {:?} differ",
                    operands.shape(1)
                );
            }
        }
        Op::CondIf | Op::WhileLoop => ensure!(Rule, false, "its regions give the shapes of its results"),
        Op::ArgMax { axis, .. } => _ = sizes.remove(checked_axis(*axis, rank)?),
        Op::ReduceAll { axis }
        | Op::ReduceAny { axis }
        | Op::ReduceMax { axis, .. }
        | Op::ReduceMin { axis, .. }
        | Op::ReduceProduct { axis }
        | Op::ReduceSum { axis } => sizes[checked_axis(*axis, rank)?] = 1,
        Op::Reverse { axis } => _ = checked_axis(*axis, rank)?,
        Op::Concat { axis } => {
            checked_axis(*axis, rank)?;
            for other in (1..operands.ids.len()).map(|place| operands.shape(place)) {
                let fits = other.len() == rank && (0..rank).all(|at| at == *axis || other[at] == input[at]);
                ensure!(Rule, fits, "{input:?} and {other:?} must differ on axis {axis} alone");
                sizes[*axis] += other[*axis] as i128;
            }
        }
        Op::Pad => {
            let padding = shape_operand(1, 2 * rank)?;
            ensure!(Rule, padding.iter().all(|&pad| pad >= 0), "padding {padding:?} has a negative number");
            izip!(&mut sizes, padding.chunks(2)).for_each(|(size, pads)| *size += pads[0] + pads[1]);
        }
        Op::Reshape => {
            let values = operands.shape_values(1);
            let shape: Vec<_> = values.iter().map(|&size| size.try_into().unwrap_or(0)).collect();
            ensure!(
                Rule,
                element_count(&shape) == element_count(input),
                "{input:?} cannot become {values:?}"
            );
            sizes = wide(&shape);
        }
        Op::Slice => {
            let (start, size) = (shape_operand(1, rank)?, shape_operand(2, rank)?);
            let inside = izip!(&start, &size, &sizes)
                .all(|(start, size, whole)| *start >= 0 && start + size <= *whole);
            ensure!(Rule, inside, "start {start:?} and size {size:?} reach outside {input:?}");
            sizes = size;
        }
        Op::Tile => izip!(&mut sizes, shape_operand(1, rank)?).for_each(|(size, times)| *size *= times),
        Op::Transpose { perms } => {
            let permutes = perms.iter().copied().sorted().eq(0..rank);
            ensure!(Rule, permutes, "perms {perms:?} must name each of the {rank} axes once");
            sizes = perms.iter().map(|&axis| sizes[axis]).collect();
        }
        Op::Gather | Op::Scatter => {
            let indices = operands.shape(1);
            ensure!(
                Rule,
                indices[0] == input[0],
                "values {input:?} and indices {indices:?} differ in batch size"
            );
            let picked = [input[0], indices[1], input[2]];
            if *op == Op::Gather {
                sizes = wide(&picked);
            } else {
                ensure!(
                    Rule,
                    operands.shape(2) == picked,
                    "input {:?} must be {picked:?}",
                    operands.shape(2)
                );
            }
        }
        Op::Resize { .. } => {
            let (scale, offset, border) = (shape_operand(1, 4)?, shape_operand(2, 2)?, shape_operand(3, 2)?);
            for (size, scale, offset, border) in izip!(&mut sizes[1..3], scale.chunks(2), offset, border) {
                *size = resize(*size, scale[0], scale[1], offset, border)?;
            }
        }
        _ => {
            for other in (1..signature::broadcast_operands(op)).map(|place| operands.shape(place)) {
                broadcast(&mut sizes, &wide(other))?;
            }
        }
    }
    Ok(sizes)
}

fn checked_axis(axis: usize, rank: usize) -> Checked<usize> {
    ensure!(Rule, axis < rank, "axis {axis} must be less than the rank, {rank}");
    Ok(axis)
}

fn broadcast(sizes: &mut Sizes, other: &Sizes) -> Checked {
    ensure!(Rule, sizes.len() == other.len(), "{sizes:?} and {other:?} must have the same rank");
    let fits = izip!(&*sizes, other).all(|(&a, &b)| a == b || a == 1 || b == 1);
    ensure!(Rule, fits, "{sizes:?} and {other:?} do not broadcast");
    izip!(sizes, other).for_each(|(size, other)| *size = (*size).max(*other));
    Ok(())
}

/// Settles the channels, and has `spatial` turn the image's sizes into the result's, given the kernel's.
fn convolution(
    op: &Op,
    operands: Operands<'_>,
    sizes: &mut Sizes,
    spatial: impl FnOnce(&mut [i128], &[usize]) -> Checked,
) -> Checked {
    let (input, weight, bias) = (operands.shape(0), operands.shape(1), operands.shape(2)[0]);
    let last = input.len() - 1;
    let (kernel, taken, given) = match op {
        Op::DepthwiseConv2d { .. } => (&weight[..2], weight[2], element_count(&weight[2..])),
        _ => (&weight[1..last], weight[last], weight[0]),
    };
    ensure!(
        Rule,
        taken == input[last],
        "weight {weight:?} takes {taken} channels, and the input has {}",
        input[last]
    );
    ensure!(Rule, bias == given || bias == 1, "bias has {bias} values for {given} channels");
    sizes[last] = given as i128;
    spatial(&mut sizes[1..last], kernel)
}

fn slide(
    image: &mut [i128],
    kernel: &[usize],
    pad: &[usize],
    stride: &[usize],
    dilation: &[usize],
) -> Checked {
    ensure!(Rule, !stride.contains(&0), "stride {stride:?} must be at least 1");
    ensure!(Rule, !dilation.contains(&0), "dilation {dilation:?} must be at least 1");
    for (size, kernel, pad, stride, dilation) in
        izip!(image, wide(kernel), wide(pad).chunks(2), wide(stride), wide(dilation))
    {
        let (padded, span) =
            (*size + pad[0] + pad[1], (kernel - 1).saturating_mul(dilation).saturating_add(1));
        ensure!(Rule, span <= padded, "the kernel spans {span}, and the padded input only {padded}");
        let exact = (padded - span) % stride == 0;
        ensure!(
            Rule,
            exact,
            "a kernel of {span} at stride {stride} does not end with the padded input of {padded}"
        );
        *size = (padded - span) / stride + 1;
    }
    Ok(())
}

fn spread(image: &mut [i128], kernel: &[usize], out_pad: &[isize], stride: &[usize]) -> Checked {
    ensure!(Rule, !stride.contains(&0), "stride {stride:?} must be at least 1");
    for (size, kernel, pad, stride) in izip!(image, wide(kernel), out_pad.chunks(2), wide(stride)) {
        let (before, after) = (pad[0] as i128, pad[1] as i128);
        ensure!(Rule, before.min(after) > -kernel, "out_pad {out_pad:?} cuts off a whole kernel of {kernel}");
        *size = (*size - 1).saturating_mul(stride).saturating_add(before + after + kernel);
    }
    Ok(())
}

fn resize(size: i128, numerator: i128, denominator: i128, offset: i128, border: i128) -> Checked<i128> {
    const MAX_SIZE: i128 = 16383;
    const MAX_NUMERATOR: i128 = 2048;
    const MAX_SHRINK: i128 = 16;
    let (scale, reach) = (format!("scale {numerator}/{denominator}"), MAX_SHRINK * numerator);
    ensure!(Rule, numerator > 0 && denominator > 0, "{scale} must be of positive numbers");
    ensure!(Rule, numerator <= MAX_NUMERATOR, "{scale} has a numerator over {MAX_NUMERATOR}");
    ensure!(Rule, denominator < reach, "{scale} must be more than 1/{MAX_SHRINK}");
    ensure!(
        Rule,
        (-numerator..reach).contains(&offset),
        "offset {offset} must be in {:?}",
        -numerator..reach
    );
    ensure!(
        Rule,
        (-reach..numerator).contains(&border),
        "border {border} must be in {:?}",
        -reach..numerator
    );
    let extent = (size - 1) * numerator - offset + border;
    ensure!(Rule, extent % denominator == 0, "{scale} does not give a whole size from {size}");
    let result = extent / denominator + 1;
    ensure!(Rule, size.max(result) <= MAX_SIZE, "sizes {size} and {result} must be at most {MAX_SIZE}");
    Ok(result)
}
