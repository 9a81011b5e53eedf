//! Sums of products on handles. Each gives its accumulators.

use tosa::{DType, Op};

use super::Val;

/// The type that sums of products of `dtype` are kept in.
pub fn accumulator(dtype: DType) -> DType {
    match dtype {
        DType::Int8 => DType::Int32,
        DType::Int16 => DType::Int48,
        _ => DType::Fp32,
    }
}

impl Val<'_> {
    /// `[N,H,K]` times `other[N,K,W]`, each less its zero point.
    pub fn matmul(self, other: Self, zero_points: [i32; 2]) -> Self {
        let operands = [self, other, self.zero_point(zero_points[0]), other.zero_point(zero_points[1])];
        let shape = [self.shape()[0], self.shape()[1], other.shape()[2]];
        self.emitter.add(Op::MatMul, &operands, accumulator(self.dtype()), &shape)
    }

    /// A CONV2D of integers without padding or stride, where only the weights have a zero point.
    pub fn conv2d(self, weights: Self, zero_point: i32, bias: Self) -> Self {
        let acc_type = accumulator(self.dtype());
        let op = Op::Conv2d { pad: [0; 4], stride: [1; 2], dilation: [1; 2], acc_type, local_bound: false };
        let (image, kernel) = (self.shape(), weights.shape());
        let shape = [image[0], image[1] - kernel[1] + 1, image[2] - kernel[2] + 1, kernel[0]];
        let operands = [self, weights, bias, self.zero_point(0), weights.zero_point(zero_point)];
        self.emitter.add(op, &operands, acc_type, &shape)
    }
}
