//! Fourier transforms as FFT2D and RFFT2D, on images of one row.

use emit::Val;
use graph::Fourier;
use tosa::{DType, Op};

use super::operation::Operation;

impl<'e> Operation<'_, 'e> {
    /// The passes leave only the lengths that TOSA has.
    pub(super) fn fourier(&self, Fourier { length, inverse, parts, bins }: Fourier) -> Val<'e> {
        let x = self.float32(0);
        let (given, count) = (x.shape()[x.rank() - 2], x.shape()[x.rank() - 1]);
        let rows = x.size() / (given * count);
        let x = x.reshape(&[rows, given, count]).pad_axis(2, [0, length - count], 0.0);
        let (real, half) = (x.slice(1, 0, 1), length / 2 + 1);
        let (op, operands, width) = if given == 1 && !inverse && bins <= half {
            (Op::Rfft2d { local_bound: false }, vec![real], half)
        } else {
            let imaginary =
                if given == 1 { real.like(0.0).broadcast_to(&real.shape()) } else { x.slice(1, 1, 1) };
            (Op::Fft2d { inverse, local_bound: false }, vec![real, imaginary], length)
        };
        let ty = (DType::Fp32, vec![rows, 1, width]);
        let results = self.context.emitter.add_several(op, &operands, Vec::new(), &[ty.clone(), ty]);
        self.rounded(Val::concat(&results[..parts], 1).slice(2, 0, bins))
    }
}
