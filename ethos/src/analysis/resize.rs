//! The operands of a RESIZE, by axis.

/// How RESIZE samples one axis: output `i` lies at input position `(i * step + offset) / unit`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Axis {
    pub(crate) unit: i64,
    pub(crate) step: i64,
    pub(crate) offset: i64,
    pub(crate) border: i64,
}

impl Axis {
    /// Height and width, from the operands of a valid RESIZE.
    pub(crate) fn pair([scale, offset, border]: [&[i64]; 3]) -> [Self; 2] {
        [0, 1].map(|at| Self {
            unit: scale[2 * at],
            step: scale[2 * at + 1],
            offset: offset[at],
            border: border[at],
        })
    }

    /// The one spelling of a whole factor that Vela recognises.
    pub(crate) fn repeating(factor: usize) -> Self {
        let factor = factor as i64;
        Self { unit: 2 * factor, step: 2, offset: 1 - factor, border: factor - 1 }
    }
}
