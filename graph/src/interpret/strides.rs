//! Walking strided tensors in row-major order, one long run at a time.

/// The strides of a row-major tensor. An axis of length 1 has stride 0, so that it broadcasts.
pub(super) fn strides(shape: &[usize]) -> Vec<usize> {
    let stride = |axis: usize| if shape[axis] == 1 { 0 } else { shape[axis + 1..].iter().product() };
    (0..shape.len()).map(stride).collect()
}

/// Consecutive positions of a shape, and where they lie in each of `N` tensors.
#[derive(Clone, Copy)]
pub(super) struct Run<const N: usize> {
    pub starts: [usize; N],
    pub steps: [usize; N],
    pub length: usize,
}

impl<const N: usize> Run<N> {
    pub(super) fn places(self) -> impl Iterator<Item = [usize; N]> {
        (0..self.length).map(move |at| std::array::from_fn(|i| self.starts[i] + at * self.steps[i]))
    }
}

/// Visits every position of `shape`, in order, in as few runs as the strides allow.
pub(super) fn for_each_run<const N: usize>(
    shape: &[usize],
    strides: [&[usize]; N],
    mut visit: impl FnMut(Run<N>),
) {
    if shape.contains(&0) {
        return;
    }
    // Innermost first, with neighbours merged wherever they are contiguous in every tensor.
    let mut axes: Vec<(usize, [usize; N])> = Vec::new();
    for (axis, &length) in shape.iter().enumerate().rev().filter(|&(_, &length)| length > 1) {
        let steps = strides.map(|strides| strides[axis]);
        match axes.last_mut() {
            Some((inner, inner_steps)) if inner_steps.map(|step| step * *inner) == steps => *inner *= length,
            _ => axes.push((length, steps)),
        }
    }
    let (&(length, steps), outer) = axes.split_first().unwrap_or((&const { (1, [0; N]) }, &[]));
    let mut run = Run { starts: [0; N], steps, length };
    let mut position = vec![0; outer.len()];
    'runs: loop {
        visit(run);
        for (at, (length, steps)) in position.iter_mut().zip(outer) {
            *at += 1;
            if *at < *length {
                (0..N).for_each(|i| run.starts[i] += steps[i]);
                continue 'runs;
            }
            *at = 0;
            (0..N).for_each(|i| run.starts[i] -= steps[i] * (length - 1));
        }
        return;
    }
}

/// A row-major copy of the tensor that `shape` and `strides` pick out of `data`.
pub(super) fn copy_strided<T: Copy>(data: &[T], shape: &[usize], strides: &[usize]) -> Vec<T> {
    let mut copy = Vec::with_capacity(shape.iter().product());
    for_each_run(shape, [strides], |run| match run.steps {
        [1] => copy.extend_from_slice(&data[run.starts[0]..][..run.length]),
        _ => copy.extend(run.places().map(|[at]| data[at])),
    });
    copy
}
