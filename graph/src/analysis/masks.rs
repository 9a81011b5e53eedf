//! The numbers with which models hide attention scores, and what each does to a score.

use crate::Tensor;

/// A number this low hides a score. Windowed transformers use just this one, and exp(-100) is no float32.
pub const HIDING: f64 = -100.0;
/// A number this low hides a score even among biases that are meant as numbers, such as ALiBi's.
pub const SURELY_HIDING: f64 = -1e4;
/// Added to a float32 score, a number this low leaves no trace of it.
pub const ABSORBING: f64 = -1e9;
/// From this magnitude on a number stands for infinity, as the `finfo.min` of an attention mask does.
pub const HUGE: f64 = 1e30;

/// Whether a score is nearer to [`SURELY_HIDING`] than to zero, and so had a mask added to it.
pub fn is_masked_score(score: f64) -> bool {
    score <= SURELY_HIDING / 2.0
}

/// Whether adding `tensor` keeps some scores as they are and hides the rest.
pub fn is_mask_bias(tensor: &Tensor) -> bool {
    tensor.values().all(|x| x == 0.0 || x <= HIDING)
        && [true, false].iter().all(|&kept| tensor.values().any(|x| (x == 0.0) == kept))
}
