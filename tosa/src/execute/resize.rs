//! RESIZE.

use itertools::{Itertools, iproduct};

use super::layout::pick_rows;
use crate::{ResizeMode, Tensor, TensorInfo};

/// Where an output position falls: between two input positions, `part` of `whole` past the first.
#[derive(Clone, Copy)]
struct Between {
    sides: [usize; 2],
    part: i64,
    whole: i64,
}

impl Between {
    fn nearest(self) -> usize {
        self.sides[usize::from(2 * self.part >= self.whole)]
    }

    /// Integer results stay scaled by `whole`.
    fn weighted(self, is_float: bool) -> [(usize, f64); 2] {
        let unit = if is_float { self.whole as f64 } else { 1.0 };
        [(self.sides[0], (self.whole - self.part) as f64 / unit), (self.sides[1], self.part as f64 / unit)]
    }
}

pub(super) fn resize(mode: ResizeMode, operands: &[Tensor], result: &TensorInfo) -> Tensor {
    let (x, scale, offset) = (&operands[0], operands[1].values::<i64>(), operands[2].values::<i64>());
    let &[batch, height, width, channels] = x.shape() else { unreachable!("RESIZE takes rank 4") };
    let [rows, columns] = [0, 1].map(|axis| {
        let (whole, last) = (scale[2 * axis], x.shape()[1 + axis] as i64 - 1);
        let between = |output: usize| {
            let position = output as i64 * scale[2 * axis + 1] + offset[axis];
            let before = position.div_euclid(whole);
            let sides = [before, before + 1].map(|side| side.clamp(0, last) as usize);
            Between { sides, part: position.rem_euclid(whole), whole }
        };
        (0..result.shape[1 + axis]).map(between).collect_vec()
    });
    let pixels = iproduct!(0..batch, &rows, &columns);
    let source = |n: usize, y: usize, x: usize| (n * height + y) * width + x;
    if mode == ResizeMode::Nearest {
        let sources = pixels.map(|(n, row, column)| source(n, row.nearest(), column.nearest())).collect_vec();
        return pick_rows(x, &sources, &result.shape);
    }
    // Integer sums stay below 2^38, so f64 holds them exactly.
    let (values, is_float) = (&x.to_floats(), x.dtype().is_float());
    let blended = pixels.flat_map(|(n, row, column)| {
        let (rows, columns) = (row.weighted(is_float), column.weighted(is_float));
        let corners = [0, 1, 2, 3].map(|corner| {
            let ((y, down), (x, across)) = (rows[corner / 2], columns[corner % 2]);
            (source(n, y, x) * channels, down * across)
        });
        (0..channels)
            .map(move |channel| corners.iter().map(|(at, weight)| values[at + channel] * weight).sum())
    });
    Tensor::from_floats(result.dtype, &result.shape, blended)
}
