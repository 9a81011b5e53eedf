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

fn einsum<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["path"]);
    let (equation, tensors) = (args.get::<String>("equation")?, args.get::<Vec<Val<'b>>>("tensors")?);
    let (operands, result) = einsum_labels(args.builder, &equation, &tensors)?;
    args.set_copies(operands.len() > 1 || operands[0].1.iter().any(|label| !result.contains(label)));
    contract(args.builder, args.dtype(), operands, &result)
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
    contract(args.builder, args.dtype(), vec![(x, left), (y, right)], &result)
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
    let product = contract(args.builder, args.dtype(), operands, &with_batch(0))?;
    Ok(args.optional_operand("bias")?.map_or(product, |bias| product + bias))
}

fn trilinear<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["unroll_dim"]);
    let rank = args.input()?.rank() + args.get::<Vec<i64>>("expand1")?.len();
    let others = |name: &str| {
        args.axes(name, rank).map(|axes| (0..rank).filter(|axis| !axes.contains(axis)).collect_vec())
    };
    let operand = |number| Ok((args.get(&format!("i{number}"))?, others(&format!("expand{number}"))?));
    contract(args.builder, args.dtype(), (1..=3).map(operand).collect::<Result<_>>()?, &others("sumdim")?)
}
