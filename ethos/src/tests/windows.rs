//! Convolutions, pools and resizes.

use super::*;

type Pair = [usize; 2];

/// Kernel, stride, dilation and padding, with the input that gives three by two outputs.
fn windows() -> impl Iterator<Item = (Pair, Pair, Pair, [usize; 4], [usize; 4])> + Clone {
    let windows: [(Pair, Pair, Pair, [usize; 4]); 5] = [
        ([4, 4], [4, 4], [1, 1], [0; 4]),
        ([1, 5], [1, 5], [1, 1], [0; 4]),
        ([7, 3], [6, 2], [1, 1], [3, 2, 1, 0]),
        ([2, 3], [5, 9], [1, 1], [0, 1, 1, 1]),
        ([3, 2], [4, 7], [2, 3], [1, 0, 0, 1]),
    ];
    windows.into_iter().map(|(kernel, stride, dilation, pad)| {
        let length = |side: usize| {
            (2 - side) * stride[side] + (kernel[side] - 1) * dilation[side] + 1
                - pad[2 * side]
                - pad[2 * side + 1]
        };
        (kernel, stride, dilation, pad, [2, length(0), length(1), 3])
    })
}

#[test]
fn convolutions_with_long_strides_or_variable_weights() {
    let kinds = [(Int8, Int32, false), (Int16, Int48, false), (Int8, Int32, true)];
    for (([height, width], stride, dilation, pad, shape), (dtype, acc_type, variable)) in
        windows().cartesian_product(kinds)
    {
        let weights = if variable { Case::input } else { Case::constant };
        check(0, |case| {
            let op = Op::Conv2d { pad, stride, dilation, acc_type, local_bound: false };
            case.convolve(op, case.input(dtype, &shape), weights(case, Int8, &[4, height, width, 3]), 4)
        });
        check(0, |case| {
            let op = Op::DepthwiseConv2d { pad, stride, dilation, acc_type, local_bound: false };
            case.convolve(op, case.input(dtype, &shape), weights(case, Int8, &[height, width, 3, 2]), 6)
        });
    }
}

#[test]
fn convolutions_in_three_dimensions() {
    for (dtype, acc_type) in [(Int8, Int32), (Int16, Int48)] {
        let op = Op::Conv3d {
            pad: [1, 2, 0, 1, 1, 1],
            stride: [2, 4, 1],
            dilation: [2, 1, 1],
            acc_type,
            local_bound: false,
        };
        check(0, |case| {
            case.convolve(
                op.clone(),
                case.input(dtype, &[2, 6, 5, 4, 3]),
                case.constant(Int8, &[4, 3, 2, 3, 3]),
                4,
            )
        });
    }
}

#[test]
fn convolutions_with_large_kernels_weights_or_paddings() {
    for (dtype, acc_type) in [(Int8, Int32), (Int16, Int48)] {
        for ([height, width], pad) in
            [([70, 2], [3, 1, 0, 1]), ([2, 2100], [0; 4]), ([1, 300], [0, 0, 150, 140])]
        {
            let (shape, stride, dilation) = ([1, height + 2, width + 3, 2], [2, 1], [1; 2]);
            let steps = i64::from(dtype == Int16);
            check(steps, |case| {
                let op = Op::Conv2d { pad, stride, dilation, acc_type, local_bound: false };
                case.convolve(op, case.input(dtype, &shape), case.constant(Int8, &[3, height, width, 2]), 3)
            });
            check(steps, |case| {
                let op = Op::DepthwiseConv2d { pad, stride, dilation, acc_type, local_bound: false };
                case.convolve(op, case.input(dtype, &shape), case.constant(Int8, &[height, width, 2, 1]), 2)
            });
        }
    }
    check(0, |case| {
        let weights = case.emitter.constant(Tensor::filled(Int8, &[1, 1, 2, 40_000], 120.0));
        case.input(Int8, &[1, 1, 3, 40_000]).conv2d(weights, 0, case.emitter.number(Int32, 1, 7.0))
    });
}

#[test]
fn pools_with_large_kernels_or_paddings() {
    for (kernel, pad) in [([300, 2], [0; 4]), ([257, 257], [0; 4]), ([1, 300], [0, 0, 140, 130])] {
        let shape = [1, kernel[0] + 1, kernel[1] + 1, 1];
        let op = Op::MaxPool2d { kernel, stride: [1; 2], pad, nan_mode: NAN_MODE };
        check(0, |case| case.add(op.clone(), &[case.input(Int16, &shape)], Int16));
        check(1, |case| average(case, case.input(Int8, &shape), kernel, [1; 2], pad));
    }
}

pub(super) const PLAIN_DEPTHWISE: Op = Op::DepthwiseConv2d {
    pad: [0; 4],
    stride: [1; 2],
    dilation: [1; 2],
    acc_type: Int32,
    local_bound: false,
};

#[test]
fn several_outputs_for_each_channel_of_a_large_image() {
    check(0, |case| {
        case.convolve(
            PLAIN_DEPTHWISE,
            case.input(Int8, &[1, 1, 2100, 32]),
            case.constant(Int8, &[1, 2, 32, 2]),
            64,
        )
    });
}

#[test]
fn more_than_65536_channels() {
    let shape = [1, 1, 2, 65540];
    check(0, |case| average(case, case.input(Int8, &shape), [1, 2], [1, 1], [0; 4]));
    check(0, |case| {
        case.convolve(
            PLAIN_DEPTHWISE,
            case.input(Int8, &shape),
            case.constant(Int8, &[1, 2, 65540, 1]),
            65540,
        )
    });
}

fn average<'e>(
    case: &'e Case,
    x: Val<'e>,
    kernel: [usize; 2],
    stride: [usize; 2],
    pad: [usize; 4],
) -> Val<'e> {
    let [from, to] = [-9, 4].map(|zero_point| x.zero_point(if x.dtype() == Int8 { zero_point } else { 0 }));
    case.add(Op::AvgPool2d { kernel, stride, pad, acc_type: Int32 }, &[x, from, to], x.dtype())
}

#[test]
fn pools_with_long_strides_or_large_padded_kernels() {
    for dtype in [Int8, Int16] {
        for (kernel, stride, _, pad, shape) in windows().filter(|window| window.2 == [1, 1]) {
            let op = Op::MaxPool2d { kernel, stride, pad, nan_mode: NAN_MODE };
            check(0, |case| case.add(op.clone(), &[case.input(dtype, &shape)], dtype));
            check(0, |case| average(case, case.input(dtype, &shape), kernel, stride, pad));
        }
        check(i64::from(dtype == Int16), |case| {
            average(case, case.input(dtype, &[1, 12, 14, 3]), [9, 10], [1, 4], [4, 4, 5, 3])
        });
    }
}

#[test]
fn a_stride_that_is_never_taken_costs_nothing() {
    let fitted = check(0, |case| average(case, case.input(Int8, &[1, 24, 5, 8]), [24, 5], [24, 5], [0; 4]));
    assert_eq!(fitted.operators().iter().filter(|operator| !operator.op.is_constant()).count(), 1);
}

/// The unit, step, offset and border of both axes are the same.
fn resize(
    case: &Case,
    mode: ResizeMode,
    dtype: DType,
    size: usize,
    [unit, step, offset, border]: [i64; 4],
) -> Val<'_> {
    let [scale, offset, border] =
        [&[unit, step][..], &[offset], &[border]].map(|it| case.emitter.shape(it.repeat(2)));
    let operands = [case.input(dtype, &[2, size, size, 3]), scale, offset, border];
    if mode == ResizeMode::Nearest {
        return case.add(Op::Resize { mode }, &operands, dtype);
    }
    let sums = case.add(Op::Resize { mode }, &operands, if dtype == Int8 { Int32 } else { Int48 });
    rescale(sums, 0, &[1.0 / (unit * unit) as f64], dtype, 0)
}

#[test]
fn resizes() {
    let rasters =
        [(5, [6, 2, -2, 2]), (6, [3, 2, 0, 1]), (9, [1, 4, 0, 0]), (1, [8, 2, -3, 3]), (3, [200, 50, 0, 0])];
    for ((size, raster), dtype) in rasters.into_iter().cartesian_product([Int8, Int16]) {
        check(0, |case| resize(case, ResizeMode::Nearest, dtype, size, raster));
        check(if dtype == Int8 { 1 } else { 2 }, |case| {
            resize(case, ResizeMode::Bilinear, dtype, size, raster)
        });
    }
    check(0, |case| resize(case, ResizeMode::Bilinear, Int8, 5, [8, 2, -3, 3]));
    check(1, |case| resize(case, ResizeMode::Bilinear, Int8, 4, [1001, 77, 0, 0]));
}

#[test]
fn a_doubling_in_any_spelling_stays_a_resize() {
    assert_eq!(
        count(&check(0, |case| resize(case, ResizeMode::Nearest, Int8, 5, [4, 2, -2, 0])), OpKind::Resize),
        1
    );
}
