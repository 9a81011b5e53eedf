//! Sums of products over labelled axes.

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("einsum", einsum).view(),
    row("tensordot", tensordot),
    row("inner", inner),
    row("linalg_vecdot", |a| {
        let terms = a.operand("x")? * a.operand("y")?;
        Ok(terms.reduce(Reduction::Sum, &[a.axis("dim", -1, terms.rank())?]).reshape(&a.shape()?))
    }),
    row("bilinear", bilinear),
    row("_trilinear", trilinear),
];

type Label = usize;

/// A tensor with a label for each axis. It has no axis of length 1, so that nothing needs to broadcast.
struct Term<'b> {
    value: Val<'b>,
    labels: Vec<Label>,
}

impl<'b> Term<'b> {
    fn new(args: &Args<'_, 'b>, value: Val<'b>, labels: Vec<Label>) -> Result<Self> {
        args.require(labels.len() == value.rank())?;
        let (mut labels, shape): (Vec<_>, Vec<_>) =
            labels.into_iter().zip(value.shape()).filter(|axis| axis.1 != 1).unzip();
        let mut value = value.cast(args.dtype()).reshape(&shape);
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

/// The product of the operands from left to right, summed over each label that `result` lacks.
fn contract<'b>(
    args: &Args<'_, 'b>,
    operands: Vec<(Val<'b>, Vec<Label>)>,
    result: &[Label],
) -> Result<Val<'b>> {
    let mut terms: Vec<_> =
        operands.into_iter().rev().map(|(value, labels)| Term::new(args, value, labels)).try_collect()?;
    let mut total = terms.pop().ok_or_else(|| args.malformed())?;
    while let Some(next) = terms.pop() {
        total = total
            .times(next, &terms.iter().flat_map(|term| &term.labels).chain(result).copied().collect_vec());
    }
    let total = total.keeping(result);
    Ok(total.value.permute(&total.axes(result)).reshape(&args.shape()?))
}

fn einsum<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["path"]);
    let equation = args.get::<String>("equation")?.replace("...", ".").replace(' ', "");
    let (inputs, output) =
        equation.split_once("->").map_or((&*equation, None), |(inputs, output)| (inputs, Some(output)));
    // A letter is its own label. Those under an ellipsis count down to 0, below every letter.
    let labels = |letters: &str, rank: usize| {
        let unnamed = (rank + 1).saturating_sub(letters.len());
        let each =
            |letter| if letter == b'.' { (0..unnamed).rev().collect() } else { vec![usize::from(letter)] };
        letters.bytes().flat_map(each).collect_vec()
    };
    let tensors = args.get::<Vec<Val<'b>>>("tensors")?;
    args.require(tensors.len() == inputs.split(',').count())?;
    let operands: Vec<_> = tensors
        .into_iter()
        .zip(inputs.split(','))
        .map(|(x, letters)| (x, labels(letters, x.rank())))
        .collect();
    let once = inputs.chars().filter(|&letter| letter.is_alphabetic() && inputs.matches(letter).count() == 1);
    let implied: String = std::iter::once('.').chain(once.sorted()).collect();
    let result = labels(output.unwrap_or(&implied), args.shape()?.len());
    args.set_copies(operands.len() > 1 || operands[0].1.iter().any(|label| !result.contains(label)));
    contract(args, operands, &result)
}

/// Sums over each pair of axes in `pairs`, and keeps the others in order.
fn dot<'b>(args: &Args<'_, 'b>, x: Val<'b>, y: Val<'b>, pairs: &[(usize, usize)]) -> Result<Val<'b>> {
    let label = |axis| pairs.iter().find(|pair| pair.1 == axis).map_or(x.rank() + axis, |pair| pair.0);
    let (left, right) = ((0..x.rank()).collect_vec(), (0..y.rank()).map(label).collect_vec());
    let result = left
        .iter()
        .chain(&right)
        .copied()
        .filter(|&label| pairs.iter().all(|pair| pair.0 != label))
        .collect_vec();
    contract(args, vec![(x, left), (y, right)], &result)
}

fn tensordot<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, y) = (args.input()?, args.get::<Val<'b>>("other")?);
    let pairs = args.axes("dims_self", x.rank())?.into_iter().zip(args.axes("dims_other", y.rank())?);
    dot(args, x, y, &pairs.collect_vec())
}

fn inner<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, y) = (args.input()?, args.get::<Val<'b>>("other")?);
    dot(args, x, y, x.rank().checked_sub(1).zip(y.rank().checked_sub(1)).as_slice())
}

fn bilinear<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, y) = (args.input()?, args.get("input2")?);
    let with_batch = |last: Label| (3..2 + x.rank()).chain([last]).collect_vec();
    let operands = vec![(x, with_batch(1)), (args.get("weight")?, vec![0, 1, 2]), (y, with_batch(2))];
    let product = contract(args, operands, &with_batch(0))?;
    Ok(args.optional_operand("bias")?.map_or(product, |bias| product + bias))
}

fn trilinear<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["unroll_dim"]);
    let rank = args.input()?.rank() + args.get::<Vec<i64>>("expand1")?.len();
    let others = |name: &str| {
        args.axes(name, rank).map(|axes| (0..rank).filter(|axis| !axes.contains(axis)).collect_vec())
    };
    let operand = |number| Ok((args.get(&format!("i{number}"))?, others(&format!("expand{number}"))?));
    contract(args, (1..=3).map(operand).collect::<Result<_>>()?, &others("sumdim")?)
}
