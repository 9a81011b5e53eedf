//! Linear layers and matrix products.

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("linear", |a| {
        Ok(linear(a.known, a.operand("input")?, a.operand("weight")?, a.optional_operand("bias")?))
    }),
    row("matmul linalg_matmul mm bmm mv dot vdot", |a| {
        Ok(matmul(a.operand("self")?, a.operand(a.either(&["other", "mat2", "vec", "tensor"]))?))
    }),
    row("_scaled_mm", scaled_mm),
    row("addmm", addmm),
    row("addmv", |a| accumulate(a, matmul(a.operand("mat")?, a.operand("vec")?))),
    row("addr", |a| accumulate(a, outer(a.operand("vec1")?, a.operand("vec2")?))),
    row("baddbmm", |a| accumulate(a, matmul(a.operand("batch1")?, a.operand("batch2")?))),
    row("addbmm", addbmm),
    row("outer ger", |a| Ok(outer(a.operand("self")?, a.operand("vec2")?))),
    row("linalg_multi_dot chain_matmul", |a| {
        let factors = a.get::<Vec<Val<'_>>>("self")?;
        factors.into_iter().reduce(matmul).ok_or_else(|| a.malformed())
    }),
    row("linalg_matrix_power matrix_power", matrix_power),
    row("kron", kron),
    row("linalg_cross", |a| cross(a, -1)),
    row("cross", |a| cross(a, a.input()?.shape().iter().position(|&length| length == 3).unwrap_or(0) as i64)),
];

fn outer<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    apply(BinaryOp::Mul, x.reshape(&[x.size(), 1]), y)
}

/// `beta * self + alpha * product`. With a beta of 0, not even a NaN in `self` counts.
fn accumulate<'b>(args: &Args<'_, 'b>, product: Val<'b>) -> Result<Val<'b>> {
    let (product, addend) = (scaled(product, args.or("alpha", 1.0)?), args.operand("self")?);
    Ok(match args.or("beta", 1.0)? {
        0.0 => product,
        beta => apply(BinaryOp::Add, product, scaled(addend, beta)),
    })
}

fn addmm<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, y) = (args.operand("mat1")?, args.operand("mat2")?);
    if args.known.contains(y) && args.or("alpha", 1.0)? == 1.0 && args.or("beta", 1.0)? == 1.0 {
        return Ok(linear(args.known, x, transposed(y), Some(args.operand("self")?)));
    }
    accumulate(args, matmul(x, y))
}

/// The product of 8-bit floats, with a scale for each whole matrix, or for each row of one and column of the other.
fn scaled_mm<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    // The result has the recorded type, and its sums are always in float32.
    args.ignore(&["out_dtype", "use_fast_accum"]);
    let (x, y) = (args.wide("self")?, args.wide("mat2")?);
    let (scale_x, scale_y) = (args.wide("scale_a")?, args.wide("scale_b")?);
    let is_per_line = |scale: Val<'b>, shape: [usize; 2]| scale.size() == 1 || scale.shape() == shape;
    let shape = args.shape()?;
    args.require(shape.len() == 2)?;
    if !(is_per_line(scale_x, [shape[0], 1]) && is_per_line(scale_y, [1, shape[1]])) {
        return Err(args
            .refuse("has a scale for each block")
            .help("give one scale for each matrix, row or column"));
    }
    let product = apply(BinaryOp::Mul, apply(BinaryOp::Mul, matmul(x, y), scale_x), scale_y);
    Ok(if args.has("bias") { apply(BinaryOp::Add, product, args.wide("bias")?) } else { product })
}

fn addbmm<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, y) = (args.operand("batch1")?, args.operand("batch2")?);
    let depth = length(x, 0) * length(x, 2);
    accumulate(
        args,
        matmul(x.move_axis(0, 1).reshape(&[length(x, 1), depth]), y.reshape(&[depth, length(y, 2)])),
    )
}

fn matrix_power<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.operand("self")?;
    let exponent = usize::try_from(args.get::<i64>("n")?)
        .map_err(|_| refusals::missing_operator(args.builder, "inverse"))?;
    let squares = std::iter::successors(Some(x), |&square| Some(matmul(square, square)))
        .zip(0..usize::BITS - exponent.leading_zeros());
    let factors = squares.filter(|(_, bit)| exponent >> bit & 1 == 1).map(|(square, _)| square);
    let side = x.shape().last().copied().unwrap_or(1);
    match factors.reduce(matmul) {
        Some(power) => Ok(power),
        None => Ok(band(args.builder, [side; 2], Eq, 0)?.cast(x.dtype()).broadcast_to(&x.shape())),
    }
}

fn kron<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let shape = args.shape()?;
    let [x, y] = [args.operand("self")?, args.operand("other")?].map(|factor| factor.with_rank(shape.len()));
    let outer = x.reshape(&x.shape().into_iter().flat_map(|length| [length, 1]).collect_vec());
    let inner = y.reshape(&y.shape().into_iter().flat_map(|length| [1, length]).collect_vec());
    Ok(apply(BinaryOp::Mul, outer, inner).reshape(&shape))
}

fn cross<'b>(args: &Args<'_, 'b>, default_axis: i64) -> Result<Val<'b>> {
    let (x, y) = (args.operand("self")?, args.operand("other")?);
    let axis = args.axis("dim", default_axis, x.rank())?;
    Ok(rolled(x * rolled(y, axis, -1) - rolled(x, axis, -1) * y, axis, -1))
}
