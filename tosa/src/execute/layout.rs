//! Operators that move elements without looking at them.

use itertools::{Itertools, izip};

use super::Outcome;
use crate::Tensor;
use crate::element::{with_element, with_values};
use crate::tensor::element_count;

/// One loop of a strided copy.
#[derive(Clone, Copy)]
struct Walk {
    size: usize,
    stride: isize,
}

/// The loops that visit a tensor of this shape in order.
fn walks(shape: &[usize]) -> Vec<Walk> {
    let walk = |axis: usize| Walk { size: shape[axis], stride: element_count(&shape[axis + 1..]) as isize };
    (0..shape.len()).map(walk).collect()
}

/// The elements that nested loops visit from `start` on, as a tensor of this shape.
fn strided(x: &Tensor, start: usize, walks: impl IntoIterator<Item = Walk>, shape: &[usize]) -> Tensor {
    fn copy<T: Copy>(values: &[T], start: usize, walks: &[Walk], out: &mut Vec<T>) {
        let place = |walk: Walk, step: usize| start.wrapping_add_signed(step as isize * walk.stride);
        match *walks {
            [] => out.push(values[start]),
            [Walk { size, stride: 0 }] => out.extend(std::iter::repeat_n(values[start], size)),
            [Walk { size, stride: 1 }] => out.extend_from_slice(&values[start..][..size]),
            [walk] => out.extend((0..walk.size).map(|step| values[place(walk, step)])),
            [walk, ref inner @ ..] => {
                (0..walk.size).for_each(|step| copy(values, place(walk, step), inner, out))
            }
        }
    }
    let merge = |outer: Walk, inner: Walk| match outer.stride == inner.stride * inner.size as isize {
        true => Ok(Walk { size: outer.size * inner.size, ..inner }),
        false => Err((outer, inner)),
    };
    let walks = walks.into_iter().filter(|walk| walk.size > 1).coalesce(merge).collect_vec();
    if element_count(shape) == x.count() && matches!(walks[..], [] | [Walk { stride: 1, .. }]) {
        return x.reshape(shape);
    }
    with_values!(x.data(), values => {
        let mut out = Vec::with_capacity(element_count(shape));
        copy(values, start, &walks, &mut out);
        Tensor::typed(x.dtype(), shape, out)
    })
}

pub(super) fn transpose(x: &Tensor, perms: &[usize]) -> Tensor {
    let (walks, shape) = (walks(x.shape()), perms.iter().map(|&axis| x.shape()[axis]).collect_vec());
    strided(x, 0, perms.iter().map(|&axis| walks[axis]), &shape)
}

pub(super) fn slice(x: &Tensor, start: &[i64], shape: &[usize]) -> Tensor {
    let walks = walks(x.shape());
    let start = izip!(start, &walks).map(|(&start, walk)| start as usize * walk.stride as usize).sum();
    strided(x, start, izip!(walks, shape).map(|(walk, &size)| Walk { size, ..walk }), shape)
}

pub(super) fn reverse(x: &Tensor, axis: usize) -> Tensor {
    let mut walks = walks(x.shape());
    let start = (walks[axis].size - 1) * walks[axis].stride as usize;
    walks[axis].stride *= -1;
    strided(x, start, walks, x.shape())
}

pub(super) fn tile(x: &Tensor, shape: &[usize]) -> Tensor {
    let repeated = |(walk, size): (Walk, &usize)| [Walk { size: size / walk.size, stride: 0 }, walk];
    strided(x, 0, izip!(walks(x.shape()), shape).flat_map(repeated), shape)
}

pub(super) use tile as broadcast;

pub(super) fn concat(parts: &[Tensor], axis: usize) -> Tensor {
    let (dtype, mut shape) = (parts[0].dtype(), parts[0].shape().to_vec());
    shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
    let rows = element_count(&shape[..axis]);
    with_element!(dtype, T => {
        let mut out = Vec::<T>::with_capacity(element_count(&shape));
        for (row, part) in (0..rows).cartesian_product(parts.iter().map(Tensor::values)) {
            let length = part.len() / rows;
            out.extend_from_slice(&part[row * length..][..length]);
        }
        Tensor::typed(dtype, &shape, out)
    })
}

pub(super) fn pad(x: &Tensor, padding: &[i64], value: &Tensor) -> Tensor {
    let padded_axes = padding.chunks(2).enumerate().filter(|(_, sides)| *sides != [0, 0]);
    padded_axes.fold(x.clone(), |x, (axis, sides)| {
        let [before, after] = [sides[0], sides[1]].map(|size| {
            let mut shape = x.shape().to_vec();
            shape[axis] = size as usize;
            with_values!(value.data(), value => Tensor::typed(x.dtype(), &shape, value.repeat(element_count(&shape))))
        });
        concat(&[before, x, after], axis)
    })
}

/// The chosen rows of `x`, one after another. A row is the last axis.
pub(super) fn pick_rows(x: &Tensor, rows: &[usize], shape: &[usize]) -> Tensor {
    let length = shape[shape.len() - 1];
    with_values!(x.data(), values => {
        let mut out = Vec::with_capacity(element_count(shape));
        rows.iter().for_each(|row| out.extend_from_slice(&values[row * length..][..length]));
        Tensor::typed(x.dtype(), shape, out)
    })
}

/// The rows of `values[N,K,C]` that `indices[N,W]` point at.
fn indexed_rows(values: &Tensor, indices: &Tensor) -> Outcome<Vec<usize>> {
    let (choices, per_batch) = (values.shape()[1], indices.shape()[1]);
    let row = |(place, &index): (usize, &i32)| match usize::try_from(index) {
        Ok(index) if index < choices => Ok(place / per_batch * choices + index),
        _ => Err(format!("index {index} is not from 0 to {}", choices - 1)),
    };
    indices.values().iter().enumerate().map(row).collect()
}

pub(super) fn gather(values: &Tensor, indices: &Tensor, shape: &[usize]) -> Outcome {
    Ok(pick_rows(values, &indexed_rows(values, indices)?, shape))
}

pub(super) fn scatter(values: &Tensor, indices: &Tensor, updates: &Tensor) -> Outcome {
    let (rows, length) = (indexed_rows(values, indices)?, values.shape()[2]);
    if let Some(row) = rows.iter().duplicates().next() {
        return Err(format!("index {} is written twice", row % values.shape()[1]));
    }
    Ok(with_values!(values.data(), old => {
        let mut out = old.clone();
        for (row, update) in izip!(rows, updates.values().chunks(length)) {
            out[row * length..][..length].copy_from_slice(update);
        }
        Tensor::typed(values.dtype(), values.shape(), out)
    }))
}
