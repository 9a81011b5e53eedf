//! The operators that only a CPU runs.

/// Each has no TOSA form. Places are int64.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Routine {
    /// `(x [rows, width])`: the places of each row's first `count` elements in sorted order. Equal elements keep
    /// their order, and NaN is the largest.
    Sort { count: usize, descending: bool },
    /// `(flags [n])`: the places of the true ones, and then -1.
    TruePlaces,
    /// `(boxes [n, 4], order [m])`: non-maximum suppression. It visits the places in `order`, but for negative ones,
    /// and keeps a box unless its intersection over union with a kept one exceeds `overlap`. Gives the first `count`
    /// kept places, and then -1. A box is `x1, y1, x2, y2`.
    Suppress { overlap: f64, count: usize },
    /// `(a [batch, n, n], b [batch, n, k])`: the `x` of `a x = b`.
    Solve,
    /// `(x [images, channels, height, width], regions [k, 5])`, as torchvision's `roi_align`. `samples` is the
    /// number along each side of a cell, or 0 for about one to a pixel.
    RoiAlign { size: [usize; 2], scale: f32, samples: usize, aligned: bool },
}

impl Routine {
    /// The most samples along a side of a cell, so that a wild region cannot take for ever.
    pub const MOST_SAMPLES: usize = 1024;

    /// Whether the data decides how much of the result is padding.
    pub fn pads(self) -> bool {
        matches!(self, Self::TruePlaces | Self::Suppress { .. })
    }
}
