//! The plain array of weights, which an order fills from a decoder's sequence.

use super::layout::Layout;
use crate::fault::Problem;

pub(super) struct Dense<'a> {
    layout: &'a Layout,
    weights: Vec<i16>,
}

impl<'a> Dense<'a> {
    /// Allocates nothing unless the `available` weights could fill the array.
    pub(super) fn new(layout: &'a Layout, available: usize) -> Result<Self, Problem> {
        let [height, width] = layout.kernel;
        let count = [height, width, layout.kernel_depth()]
            .into_iter()
            .try_fold(layout.output_channels, usize::checked_mul)
            .filter(|&count| count <= available)
            .ok_or_else(too_few)?;
        Ok(Self { layout, weights: vec![0; count] })
    }

    pub(super) fn filler<'b>(&'b mut self, sequence: &'b [i16]) -> Filler<'b> {
        Filler { layout: self.layout, weights: &mut self.weights, sequence }
    }

    pub(super) fn finish(self) -> Result<Vec<i16>, Problem> {
        let taps = self.weights.chunks(self.layout.kernel_depth());
        let is_sparse = |four: &[i16]| four.iter().filter(|&&weight| weight != 0).count() <= 2;
        if self.layout.sparse && !taps.flat_map(|tap| tap.chunks(4)).all(is_sparse) {
            return Err(Problem::Malformed("weights that are marked 2:4 sparse are not".into()));
        }
        Ok(self.weights)
    }
}

/// Moves the weights of one sequence, from its front, to their places.
pub(super) struct Filler<'a> {
    layout: &'a Layout,
    weights: &'a mut [i16],
    sequence: &'a [i16],
}

impl Filler<'_> {
    /// The next `count` weights are those of one tap, from input channel `first_input` on. Those
    /// for channels that the operation lacks are padding.
    #[inline]
    pub(super) fn place(
        &mut self,
        output: usize,
        [row, column]: [usize; 2],
        first_input: usize,
        count: usize,
    ) -> Result<(), Problem> {
        let depth = self.layout.kernel_depth();
        if output >= self.layout.output_channels || first_input >= depth {
            return self.pad(count);
        }
        let [height, width] = self.layout.kernel;
        let start = ((output * height + row) * width + column) * depth + first_input;
        let real = count.min(depth - first_input);
        let weights = self.sequence.split_off(..real).ok_or_else(too_few)?;
        self.weights[start..start + real].copy_from_slice(weights);
        self.pad(count - real)
    }

    /// The next `count` weights are padding.
    #[inline]
    pub(super) fn pad(&mut self, count: usize) -> Result<(), Problem> {
        let padding = self.sequence.split_off(..count).ok_or_else(too_few)?;
        if padding.iter().any(|&weight| weight != 0) {
            return Err(Problem::Malformed("the weight stream has padding that is not zero".into()));
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<(), Problem> {
        match self.sequence.len() {
            0 => Ok(()),
            left => Err(Problem::Malformed(format!("the weight stream has {left} weights too many"))),
        }
    }
}

fn too_few() -> Problem {
    Problem::Malformed("the weight stream has too few weights".into())
}
