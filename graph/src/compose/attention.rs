//! Scaled dot-product attention, with shapes `[batch.., heads, positions, depth]`.

use super::movement::transposed;
use super::pointwise::scaled;
use crate::{DType, EmptyRow, Op, Val};

/// How well each query matches each key.
pub fn attention_scores<'b>(query: Val<'b>, key: Val<'b>, scale: f64) -> Val<'b> {
    by_heads(scaled(query, scale), transposed(key))
}

/// A mask of bools hides the scores where it is false. Any other is added to them.
pub fn masked<'b>(scores: Val<'b>, mask: Val<'b>) -> Val<'b> {
    match mask.dtype() {
        DType::Bool => mask.select(scores, f64::NEG_INFINITY),
        _ => scores + mask.cast(scores.dtype()),
    }
}

/// The values, weighted by the softmax of the scores.
pub fn attend<'b>(scores: Val<'b>, value: Val<'b>, empty_row: EmptyRow) -> Val<'b> {
    let axis = scores.rank().saturating_sub(1);
    by_heads(scores.apply(Op::Softmax { axis, log: false, empty_row }), value)
}

/// A matrix product in which `y` may have fewer heads. The heads of `x` that share one become more rows.
fn by_heads<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    match (&x.shape()[..], &y.shape()[..]) {
        (&[ref batch @ .., heads, rows, depth], &[.., shared, _, columns])
            if 1 < shared && shared < heads =>
        {
            let product = x.reshape(&[batch, &[shared, heads / shared * rows, depth]].concat()).matmul(y);
            product.reshape(&[&product.shape()[..product.rank() - 3], &[heads, rows, columns]].concat())
        }
        _ => x.matmul(y),
    }
}
