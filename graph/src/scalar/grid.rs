//! The values that a quantize and dequantize pair lets through.

/// The reals `(code - zero_point) * scale`, for each code from `min` to `max`.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    /// With an axis there is a scale and a zero point for each position along it; without, one of each.
    pub axis: Option<usize>,
    pub scales: Vec<f32>,
    pub zero_points: Vec<i64>,
    pub min: i64,
    pub max: i64,
}

impl Grid {
    /// The code of `x`, in PyTorch's float32 arithmetic.
    #[inline]
    pub fn code(&self, x: f32, channel: usize) -> i64 {
        let steps = (x * self.scales[channel].recip()).round_ties_even() as i64;
        steps.saturating_add(self.zero_points[channel]).clamp(self.min, self.max)
    }

    /// The point of the grid that `x` is rounded to.
    #[inline]
    pub fn round(&self, x: f32, channel: usize) -> f32 {
        self.code(x, channel).saturating_sub(self.zero_points[channel]) as f32 * self.scales[channel]
    }
}
