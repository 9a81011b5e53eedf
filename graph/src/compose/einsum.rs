//! Sums of products over labelled axes.

use itertools::Itertools;

use super::limits::{Result, malformed, require};
use super::matrix::matmul;
use super::movement::diagonal;
use super::shapes::length;
use crate::{Builder, DType, Reduction, Val, product};

pub type Label = usize;

/// A tensor, with the label of each axis.
pub type Labelled<'b> = (Val<'b>, Vec<Label>);

/// A tensor with a label for each axis. It has no axis of length 1, so that nothing needs to broadcast.
struct Term<'b> {
    value: Val<'b>,
    labels: Vec<Label>,
}

impl<'b> Term<'b> {
    fn new(value: Val<'b>, dtype: DType, labels: Vec<Label>) -> Result<Self> {
        require(value.builder(), labels.len() == value.rank())?;
        let (mut labels, shape): (Vec<_>, Vec<_>) =
            labels.into_iter().zip(value.shape()).filter(|axis| axis.1 != 1).unzip();
        let mut value = value.cast(dtype).reshape(&shape);
        while let Some(label) = labels.iter().copied().duplicates().next() {
            let (first, second) =
                labels.iter().positions(|&other| other == label).next_tuple().unwrap_or_default();
            value = diagonal(value, 0, [first, second]);
            labels.remove(second);
            labels.remove(first);
            labels.push(label);
        }
        Ok(Self { value, labels })
    }

    fn axes(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }

    fn lengths(&self, labels: &[Label]) -> Vec<usize> {
        self.axes(labels).into_iter().map(|axis| length(self.value, axis)).collect()
    }

    /// Summed over the axes that are not `needed`.
    fn keeping(self, needed: &[Label]) -> Self {
        let (labels, summed): (Vec<_>, Vec<_>) = self.labels.iter().partition(|label| needed.contains(label));
        let sum = if summed.is_empty() {
            self.value
        } else {
            self.value.reduce(Reduction::Sum, &self.axes(&summed))
        };
        Self { value: sum.reshape(&self.lengths(&labels)), labels }
    }

    fn as_matrices(&self, batch: &[Label], rows: &[Label], columns: &[Label]) -> Val<'b> {
        let matrix = [rows, columns].map(|labels| product(&self.lengths(labels)));
        self.value
            .permute(&self.axes(&[batch, rows, columns].concat()))
            .reshape(&[&self.lengths(batch)[..], &matrix].concat())
    }

    fn times(self, other: Self, needed: &[Label]) -> Self {
        let x = self.keeping(&[needed, &other.labels].concat());
        let y = other.keeping(&[needed, &x.labels].concat());
        let (shared, rows): (Vec<_>, Vec<_>) = x.labels.iter().partition(|label| y.labels.contains(label));
        let columns = y.labels.iter().copied().filter(|label| !shared.contains(label)).collect_vec();
        let (batch, summed): (Vec<_>, Vec<_>) = shared.iter().partition(|label| needed.contains(label));
        let (left, right) = (x.as_matrices(&batch, &rows, &summed), y.as_matrices(&batch, &summed, &columns));
        let value = if summed.is_empty() { left * right } else { matmul(left, right) };
        let shape = [x.lengths(&batch), x.lengths(&rows), y.lengths(&columns)].concat();
        Self { value: value.reshape(&shape), labels: [batch, rows, columns].concat() }
    }
}

/// The product of the operands from left to right, in `dtype`, summed over each label that `result` lacks.
pub fn contract<'b>(
    builder: &'b Builder,
    dtype: DType,
    operands: Vec<Labelled<'b>>,
    result: &[Label],
) -> Result<Val<'b>> {
    let axes = operands
        .iter()
        .flat_map(|(value, labels)| labels.iter().copied().zip(value.shape()))
        .into_grouping_map();
    let lengths = axes.reduce(|a, _, b| if a == 1 { b } else { a });
    let shape: Option<Vec<_>> = result.iter().map(|label| lengths.get(label).copied()).collect();
    let shape = shape.ok_or_else(|| malformed(builder))?;

    let mut terms: Vec<_> =
        operands.into_iter().rev().map(|(value, labels)| Term::new(value, dtype, labels)).try_collect()?;
    let mut total = terms.pop().ok_or_else(|| malformed(builder))?;
    while let Some(next) = terms.pop() {
        total = total
            .times(next, &terms.iter().flat_map(|term| &term.labels).chain(result).copied().collect_vec());
    }
    let total = total.keeping(result);
    Ok(total.value.permute(&total.axes(result)).reshape(&shape))
}

/// The labels that an equation such as `ij,jk->ik` gives to the tensors, and to the result.
pub fn einsum_labels<'b>(
    builder: &Builder,
    equation: &str,
    tensors: &[Val<'b>],
) -> Result<(Vec<Labelled<'b>>, Vec<Label>)> {
    let equation = equation.replace("...", ".").replace(' ', "");
    let (inputs, output) =
        equation.split_once("->").map_or((&*equation, None), |(inputs, output)| (inputs, Some(output)));
    require(builder, tensors.len() == inputs.split(',').count())?;
    // A letter is its own label. Those under an ellipsis count down to 0, below every letter.
    let labels = |letters: &str, unnamed: usize| {
        let each =
            |letter| if letter == b'.' { (0..unnamed).rev().collect() } else { vec![usize::from(letter)] };
        letters.bytes().flat_map(each).collect_vec()
    };
    let unnamed = |x: Val<'b>, letters: &str| (x.rank() + 1).saturating_sub(letters.len());
    let terms = tensors.iter().copied().zip(inputs.split(','));
    let with_ellipsis = terms.clone().filter(|(_, letters)| letters.contains('.'));
    let most_unnamed = with_ellipsis.map(|(x, letters)| unnamed(x, letters)).max().unwrap_or(0);
    let once =
        inputs.chars().counts().into_iter().filter(|&(letter, count)| letter.is_alphabetic() && count == 1);
    let implied: String = std::iter::once('.').chain(once.map(|(letter, _)| letter).sorted()).collect();
    let operands = terms.map(|(x, letters)| (x, labels(letters, unnamed(x, letters)))).collect();
    Ok((operands, labels(output.unwrap_or(&implied), most_unnamed)))
}
