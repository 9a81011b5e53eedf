//! Reverse-mode differentiation, for finding out how far a small error in any value moves the outputs.
//!
//! Derivatives are secants over about one step of int8, so that a jump counts for the elements that lie near it.

mod linear;
mod pointwise;
#[cfg(test)]
mod tests;

use itertools::izip;

use super::element::Element;
use super::movement::{permute, places, reverse};
use super::strides::{copy_strided, for_each_run, strides};
use crate::{Graph, Op, Reduction, Tensor, ValueId, ValueMap, inverse};

/// For each value, the derivatives of one number by its elements. `None` stands for zeros.
pub struct Gradients(ValueMap<Option<Vec<f32>>>);

impl Gradients {
    pub fn zeros(graph: &Graph) -> Self {
        Self(graph.table(None))
    }

    /// Terms that are not finite are left out.
    pub fn add(&mut self, id: ValueId, mut terms: Vec<f32>) {
        terms.iter_mut().for_each(|term| *term = if term.is_finite() { *term } else { 0.0 });
        match &mut self.0[id] {
            Some(sums) => izip!(sums, terms).for_each(|(sum, term)| *sum += term),
            none => *none = Some(terms),
        }
    }

    /// Carries the gradients back through one call, in which the graph had these `values`. `visit` gets each value's
    /// gradient once it is whole. Constants get none, and nor do indices or a convolution's weights.
    pub fn pull_back(
        mut self,
        graph: &Graph,
        values: &ValueMap<Tensor>,
        mut visit: impl FnMut(ValueId, &[f32]),
    ) {
        for (id, node) in graph.nodes().rev().filter(|(_, node)| node.ty.size() > 0) {
            let Some(gradient) = self.0[id].take() else { continue };
            visit(id, &gradient);
            let operands = node.operands.iter().map(|&operand| &values[operand]).collect();
            let step = Step { op: &node.op, operands, result: &values[id], gradient: &gradient };
            for (place, &operand) in node.operands.iter().enumerate() {
                let is_computed = !graph.holds_constant(operand) && graph[operand].ty.size() > 0;
                if let Some(terms) = is_computed.then(|| step.pull_back(place)).flatten() {
                    self.add(operand, terms);
                }
            }
        }
    }
}

/// One operator as it ran, and the gradient of its result.
struct Step<'a> {
    op: &'a Op,
    operands: Vec<&'a Tensor>,
    result: &'a Tensor,
    gradient: &'a [f32],
}

impl Step<'_> {
    /// The gradient of the operand at `place`.
    fn pull_back(&self, place: usize) -> Option<Vec<f32>> {
        let (x, gradient, shape) = (self.operands[place], self.gradient, self.result.shape());
        Some(match self.op {
            Op::Input(_) | Op::Constant(_) | Op::Opaque(..) => return None,
            Op::ArgMax { .. } | Op::Fourier(_) | Op::Routine(_) | Op::Loop(_) => return None,
            Op::Cast(_) | Op::FakeQuant(_) | Op::Reshape(_) => gradient.to_vec(),
            Op::Map(function) => self.map(function)?,
            Op::Binary(op) => self.binary(*op, place)?,
            Op::Compare(comparison) => self.secants(place, |a, b| comparison.holds(a, b).into())?,
            Op::Select => self.select(place),
            Op::Convolution { windows, groups } => {
                (place == 0).then(|| self.convolution(windows, *groups))?
            }
            Op::MatMul => self.matmul(place),
            Op::Pool { kind, windows } => self.pool(*kind, windows),
            Op::Resize { interpolation, samplings } => self.resize(*interpolation, samplings),
            Op::Reduce { reduction, .. } => self.reduce(*reduction)?,
            Op::Scan { axis, .. } => {
                let reversed = Tensor::floats(shape, reverse(gradient, shape, *axis));
                let sums = Op::Scan { reduction: Reduction::Sum, axis: *axis }.evaluate(&[&reversed]).ok()?;
                reverse(f32::data(&sums), shape, *axis)
            }
            Op::Softmax { axis, log, .. } => (place == 0).then(|| self.softmax(*axis, *log))?,
            Op::Normalize { axes, centered, epsilon } => self.normalize(axes, *centered, *epsilon as f32),
            Op::Permute(order) => permute(gradient, shape, &inverse(order)),
            Op::Slice(_) | Op::Concat { .. } | Op::Pad { .. } | Op::Tile(_) | Op::Reverse { .. } => {
                let numbered = |(at, operand): (usize, &&Tensor)| {
                    let numbers =
                        (1..=operand.ty().size() as i64).map(|number| number * i64::from(at == place));
                    Tensor::ints(operand.shape(), numbers.collect())
                };
                let moved =
                    self.op.move_labels(&self.operands.iter().enumerate().map(numbered).collect::<Vec<_>>());
                scattered(
                    i64::data(&moved).iter().map(|&number| number as usize),
                    gradient,
                    x.ty().size() + 1,
                )
                .split_off(1)
            }
            Op::Gather { axis } => {
                let places = places(x.shape(), self.operands[1], *axis).ok().filter(|_| place == 0)?;
                scattered(places.into_iter(), gradient, x.ty().size())
            }
            Op::Scatter { axis, accumulate } => {
                let (places, mut kept) = (places(shape, self.operands[1], *axis).ok()?, gradient.to_vec());
                let mut updated = vec![0.0; places.len()];
                // Of several updates to one place, the last wins.
                for (update, &at) in izip!(&mut updated, &places).rev() {
                    *update = if *accumulate { kept[at] } else { std::mem::take(&mut kept[at]) };
                }
                [Some(kept), None, Some(updated)].into_iter().nth(place)??
            }
        })
    }

    fn reduce(&self, reduction: Reduction) -> Option<Vec<f32>> {
        let (x, reduced) = (self.operands[0], self.result.shape());
        let spread = |values| broadcast(values, reduced, x.shape());
        let share = self.gradient.len() as f32 / x.ty().size() as f32;
        let terms = izip!(spread(self.gradient), x.as_floats()?, spread(self.result.as_floats()?));
        let term = |(gradient, &x, y): (f32, &f32, f32)| match reduction {
            Reduction::Sum => gradient,
            Reduction::Mean => gradient * share,
            Reduction::Product => gradient * y / x,
            Reduction::Max | Reduction::Min => gradient * f32::from(x == y),
        };
        Some(terms.map(term).collect())
    }

    fn softmax(&self, axis: usize, log: bool) -> Vec<f32> {
        let (y, gradient) = (f32::data(self.result), self.gradient);
        if log {
            let sums = self.row_sums(gradient, &[axis]);
            return izip!(gradient, y, sums).map(|(gradient, y, sum)| gradient - y.exp() * sum).collect();
        }
        let sums = self.row_sums(&products(gradient, y), &[axis]);
        izip!(gradient, y, sums).map(|(gradient, y, sum)| y * (gradient - sum)).collect()
    }

    fn normalize(&self, axes: &[usize], centered: bool, epsilon: f32) -> Vec<f32> {
        let (x, y) = (f32::data(self.operands[0]), f32::data(self.result));
        let count: f32 = axes.iter().map(|&axis| self.result.shape()[axis] as f32).product();
        let center = |values: &[f32]| -> Vec<_> {
            let share = f32::from(centered) / count;
            izip!(values, self.row_sums(values, axes)).map(|(value, sum)| value - sum * share).collect()
        };
        let deviations = center(x);
        let squares = self.row_sums(&products(&deviations, &deviations), axes);
        let along = self.row_sums(&products(self.gradient, y), axes);
        let terms = izip!(center(self.gradient), y, along, squares);
        terms
            .map(|(gradient, y, along, squares)| {
                (gradient - y * along / count) / (squares / count + epsilon).sqrt()
            })
            .collect()
    }

    /// For each element of the result, the sum of `values` over its row along `axes`.
    fn row_sums(&self, values: &[f32], axes: &[usize]) -> Vec<f32> {
        let shape = self.result.shape();
        let mut rows = shape.to_vec();
        axes.iter().for_each(|&axis| rows[axis] = 1);
        broadcast(&summed(values, shape, &rows), &rows, shape)
    }
}

impl Op {
    /// For an operator that only copies, where it takes whole numbers that stand for its operands' elements. Padding
    /// is 0.
    pub fn move_labels(&self, labels: &[Tensor]) -> Tensor {
        let op = match self {
            Self::Pad { amounts, .. } => &Self::Pad { amounts: amounts.clone(), value: 0.0 },
            op => op,
        };
        op.evaluate(&labels.iter().collect::<Vec<_>>()).expect("whatever moves floats moves integers")
    }
}

fn products(a: &[f32], b: &[f32]) -> Vec<f32> {
    izip!(a, b).map(|(a, b)| a * b).collect()
}

fn scattered(places: impl Iterator<Item = usize>, terms: &[f32], size: usize) -> Vec<f32> {
    let mut sums = vec![0.0; size];
    places.zip(terms).for_each(|(place, term)| sums[place] += term);
    sums
}

fn broadcast(values: &[f32], from: &[usize], to: &[usize]) -> Vec<f32> {
    copy_strided(values, to, &strides(from))
}

/// Sums over the axes along which `to` broadcasts to `from`.
fn summed(values: &[f32], from: &[usize], to: &[usize]) -> Vec<f32> {
    let mut sums = vec![0.0; to.iter().product()];
    for_each_run(from, [&strides(from), &strides(to)], |run| {
        let (terms, sums) = (&values[run.starts[0]..][..run.length], &mut sums[run.starts[1]..]);
        match run.steps[1] {
            0 => sums[0] += ndarray::aview1(terms).sum(),
            _ => izip!(sums, terms).for_each(|(sum, term)| *sum += term),
        }
    });
    sums
}
