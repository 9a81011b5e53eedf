//! How windows, slices and resizes map the positions of one axis.

/// A window that slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
}

impl Window {
    /// The window that visits each position once, alone.
    pub const POINT: Self = Self { kernel: 1, stride: 1, dilation: 1, before: 0, after: 0 };

    pub fn are_unpadded(windows: &[Self]) -> bool {
        windows.iter().all(|window| window.before + window.after == 0)
    }

    /// The distance that the dilated kernel covers.
    pub fn extent(self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// How many whole windows fit the padded axis. `None` if none does, or the window is degenerate.
    pub fn count(self, length: usize) -> Option<usize> {
        let reach = self.kernel.checked_sub(1)?.checked_mul(self.dilation)?.checked_add(1)?;
        let padded = length.checked_add(self.before)?.checked_add(self.after)?;
        (self.dilation > 0).then_some(padded.checked_sub(reach)?.checked_div(self.stride)? + 1)
    }

    /// The position that element `tap` of window number `index` reads; `None` in the padding.
    #[inline]
    pub fn position(self, index: usize, tap: usize, length: usize) -> Option<usize> {
        (index * self.stride + tap * self.dilation).checked_sub(self.before).filter(|&at| at < length)
    }
}

/// `length` positions, `step` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: usize,
    pub length: usize,
    pub step: usize,
}

impl Span {
    pub fn new(start: usize, length: usize) -> Self {
        Self { start, length, step: 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Interpolation {
    Nearest,
    Linear,
}

/// Which points of the input's and the output's first elements coincide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Alignment {
    /// Their indices: PyTorch's `nearest`, and `align_corners=True`.
    Index,
    /// Their outer edges: PyTorch's `nearest-exact`, and `align_corners=False`.
    Edge,
}

/// Where a resize reads along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// The length of the result.
    pub length: usize,
    /// Input positions per output position. In float32 as in PyTorch, whose rounding decides ties.
    pub step: f32,
    pub alignment: Alignment,
}

/// One output of a resize: `x[low] + weight * (x[high] - x[low])`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tap {
    pub low: usize,
    pub high: usize,
    pub weight: f32,
}

impl Sampling {
    pub fn taps(self, interpolation: Interpolation, input_length: usize) -> Vec<Tap> {
        let last = input_length.saturating_sub(1);
        let half = match self.alignment {
            Alignment::Index => 0.0,
            Alignment::Edge => 0.5,
        };
        let tap = |index: usize| {
            let at = (index as f32 + half) * self.step;
            let at = match interpolation {
                Interpolation::Nearest => at.floor(),
                Interpolation::Linear => at - half,
            };
            let at = at.clamp(0.0, last as f32);
            let low = (at as usize).min(last);
            Tap { low, high: (low + 1).min(last), weight: at.fract() }
        };
        (0..self.length).map(tap).collect()
    }
}
