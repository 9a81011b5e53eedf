//! Which input pixels each output pixel of a convolution or a pool reads.

use std::array;

use crate::Op;

#[derive(Clone, Copy)]
struct Axis {
    input: usize,
    output: usize,
    kernel: usize,
    stride: isize,
    dilation: isize,
    pad: isize,
    transposed: bool,
}

impl Axis {
    const UNIT: Self =
        Self { input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, pad: 0, transposed: false };

    /// The input position that `tap` of the kernel reads for `output`, unless that is padding.
    #[inline]
    fn source(&self, output: usize, tap: usize) -> Option<usize> {
        let (output, tap) = (output as isize, tap as isize);
        let position = if self.transposed {
            Some(output - self.pad - tap).filter(|spread| spread % self.stride == 0)? / self.stride
        } else {
            output * self.stride - self.pad + tap * self.dilation
        };
        usize::try_from(position).ok().filter(|&position| position < self.input)
    }
}

/// Depth, height and width. Pixels and the kernel's taps are numbered in row-major order, pixels
/// across the whole batch.
#[derive(Clone, Copy)]
pub(super) struct Window {
    axes: [Axis; 3],
}

impl Window {
    /// Each pixel reads itself, as the rows of a matrix product do.
    pub(super) const POINTWISE: Self = Self { axes: [Axis::UNIT; 3] };

    /// `input` and `output` are whole shapes; `kernel` has the spatial sizes alone.
    pub(super) fn new(op: &Op, input: &[usize], output: &[usize], kernel: &[usize]) -> Self {
        let axis = |at: usize| {
            let (stride, dilation, pad) = match op {
                Op::Conv2d { pad, stride, dilation, .. }
                | Op::DepthwiseConv2d { pad, stride, dilation, .. } => {
                    (stride[at], dilation[at], pad[2 * at] as isize)
                }
                Op::Conv3d { pad, stride, dilation, .. } => (stride[at], dilation[at], pad[2 * at] as isize),
                Op::TransposeConv2d { out_pad, stride, .. } => (stride[at], 1, out_pad[2 * at]),
                Op::AvgPool2d { stride, pad, .. } | Op::MaxPool2d { stride, pad, .. } => {
                    (stride[at], 1, pad[2 * at] as isize)
                }
                _ => unreachable!("{} has no window", op.name()),
            };
            Axis {
                input: input[1 + at],
                output: output[1 + at],
                kernel: kernel[at],
                stride: stride as isize,
                dilation: dilation as isize,
                pad,
                transposed: matches!(op, Op::TransposeConv2d { .. }),
            }
        };
        Self { axes: array::from_fn(|at| (at + kernel.len()).checked_sub(3).map_or(Axis::UNIT, axis)) }
    }

    /// Whether each pixel reads itself alone.
    pub(super) fn is_pointwise(&self) -> bool {
        let is_own = |axis: &Axis| (axis.kernel, axis.stride, axis.pad, axis.input) == (1, 1, 0, axis.output);
        self.axes.iter().all(is_own)
    }

    /// The number of taps in the kernel.
    pub(super) fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.kernel).product()
    }

    /// Calls `visit` with each tap that reads an input pixel, and that pixel.
    #[inline(always)]
    pub(super) fn for_each_tap(&self, pixel: usize, mut visit: impl FnMut(usize, usize)) {
        let [d, h, w] = &self.axes;
        let (rest, out_x) = (pixel / w.output, pixel % w.output);
        let (rest, out_y) = (rest / h.output, rest % h.output);
        let (batch, out_z) = (rest / d.output, rest % d.output);
        for tap_z in 0..d.kernel {
            let Some(z) = d.source(out_z, tap_z) else { continue };
            for tap_y in 0..h.kernel {
                let Some(y) = h.source(out_y, tap_y) else { continue };
                let taps = (tap_z * h.kernel + tap_y) * w.kernel;
                let row = ((batch * d.input + z) * h.input + y) * w.input;
                for tap_x in 0..w.kernel {
                    if let Some(x) = w.source(out_x, tap_x) {
                        visit(taps + tap_x, row + x);
                    }
                }
            }
        }
    }
}
