"""TFLite's operators, each with the shape of its result and a grid that the result fills."""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum

import numpy as np
from model import Grid, Model, Pair, Shape, Tensor

Draw = Callable[[np.random.Generator, Shape], np.ndarray]


class Padding(IntEnum):
    SAME = 0
    VALID = 1


class Activation(IntEnum):
    NONE = 0
    RELU = 1
    RELU_N1_TO_1 = 2


def uniform(random: np.random.Generator, shape: Shape) -> np.ndarray:
    return random.integers(-127, 128, shape)


def bell(random: np.random.Generator, shape: Shape) -> np.ndarray:
    return random.laplace(0, 6, shape).round().clip(-127, 127)


def pruned(random: np.random.Generator, shape: Shape) -> np.ndarray:
    """Mostly zeros, and more of them further on, so that runs have every length."""
    share = np.geomspace(0.5, 0.02, math.prod(shape)).reshape(shape)
    return uniform(random, shape) * (random.random(shape) < share)


def clustered(count: int) -> Draw:
    return lambda random, shape: random.choice(np.linspace(-120, 127, count).round(), shape)


def two_of_four(random: np.random.Generator, shape: Shape) -> np.ndarray:
    kept = random.permuted(np.tile([0, 0, 1, 1], (math.prod(shape) // 4, 1)), axis=1)
    return uniform(random, shape) * kept.reshape(shape)


def _parameters(
    m: Model,
    x: Tensor,
    result: Grid,
    weights: np.ndarray,
    axis: int = 0,
    per_channel: bool = True,
    bias: str = "",
) -> list[Tensor]:
    """Weights and a bias, on scales at which some results saturate and most do not."""
    channels = weights.shape[axis]
    spread = math.sqrt(np.square(weights).sum() / channels) * x.grid.steps
    scales = m.random.uniform(0.6, 1.2, channels if per_channel else 1) / spread
    scales *= result.steps * result.scale / x.grid.scale
    biases = m.random.uniform(-0.2, 0.2, channels) * spread
    bias = bias or ("int64" if x.grid.dtype == "int16" else "int32")
    return [
        m.per_channel(weights, "int8", scales, axis),
        m.per_channel(biases, bias, scales * x.grid.scale, 0),
    ]


def _windows(x: Tensor, kernel: Pair, stride: Pair, padding: Padding, dilation: Pair = (1, 1)) -> list[int]:
    spans = [(k - 1) * d * (padding == Padding.VALID) for k, d in zip(kernel, dilation, strict=True)]
    return [-((span - size) // s) for size, span, s in zip(x.shape[1:3], spans, stride, strict=True)]


def conv(
    m: Model,
    x: Tensor,
    channels: int,
    kernel: Pair = (3, 3),
    stride: Pair = (1, 1),
    dilation: Pair = (1, 1),
    padding: Padding = Padding.SAME,
    activation: Activation = Activation.NONE,
    draw: Draw = uniform,
    bias: str = "",
    depthwise: bool = False,
) -> Tensor:
    grid = m.grid(2)
    weights = draw(m.random, (1, *kernel, channels) if depthwise else (channels, *kernel, x.shape[3]))
    return m.operator(
        "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D",
        [x, *_parameters(m, x, grid, weights, axis=3 if depthwise else 0, bias=bias)],
        (1, *_windows(x, kernel, stride, padding, dilation), channels),
        grid,
        "DepthwiseConv2D" if depthwise else "Conv2D",
        padding=padding,
        strideH=stride[0],
        strideW=stride[1],
        dilationHFactor=dilation[0],
        dilationWFactor=dilation[1],
        fusedActivationFunction=activation,
        **({"depthMultiplier": channels // x.shape[3]} if depthwise else {}),
    )


def transposed_conv(m: Model, x: Tensor, channels: int, kernel: int, stride: int, padding: Padding) -> Tensor:
    grid = m.grid()
    weights, bias = _parameters(m, x, grid, uniform(m.random, (channels, kernel, kernel, x.shape[3])))
    extra = (kernel - stride) * (padding == Padding.VALID)
    shape = (1, x.shape[1] * stride + extra, x.shape[2] * stride + extra, channels)
    inputs = [m.constant(shape), weights, x, bias]
    return m.operator(
        "TRANSPOSE_CONV",
        inputs,
        shape,
        grid,
        "TransposeConv",
        padding=padding,
        strideH=stride,
        strideW=stride,
    )


def dense(m: Model, x: Tensor, channels: int, draw: Draw = uniform, bias: str = "") -> Tensor:
    grid = m.grid()
    parameters = _parameters(m, x, grid, draw(m.random, (channels, x.shape[1])), per_channel=False, bias=bias)
    return m.operator("FULLY_CONNECTED", [x, *parameters], (x.shape[0], channels), grid, "FullyConnected")


def matmul(m: Model, x: Tensor, y: Tensor, transposed: bool = False) -> Tensor:
    shape = (*x.shape[:-1], y.shape[-2 if transposed else -1])
    return m.operator(
        "BATCH_MATMUL", [x, y], shape, m.grid(x.shape[-1] ** 0.5), "BatchMatMul", adjY=transposed
    )


def pool(m: Model, name: str, x: Tensor, kernel: Pair, stride: Pair, padding: Padding) -> Tensor:
    return m.operator(
        f"{name}_POOL_2D",
        [x],
        (1, *_windows(x, kernel, stride, padding), x.shape[3]),
        x.grid,
        "Pool2D",
        padding=padding,
        strideH=stride[0],
        strideW=stride[1],
        filterHeight=kernel[0],
        filterWidth=kernel[1],
    )


def reduce(m: Model, name: str, x: Tensor, axes: Sequence[int], grid: Grid | None = None) -> Tensor:
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return m.operator(name, [x, m.constant(axes)], shape, grid or x.grid, "Reducer", keepDims=True)


def argmax(m: Model, x: Tensor, axis: int) -> Tensor:
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    return m.operator("ARG_MAX", [x, m.constant(axis)], shape, Grid("int32"), "ArgMax", outputType=2)


def elementwise(m: Model, name: str, *inputs: Tensor, grid: Grid | None = None, **fields: object) -> Tensor:
    has_options = fields or name in ("ADD", "SUB", "MUL", "DIV")
    options = name.title().replace("_", "") if has_options else ""
    shape = np.broadcast_shapes(*(x.shape for x in inputs))
    return m.operator(name, inputs, shape, grid or m.grid(1.5), options, **fields)


def cast(m: Model, x: Tensor, dtype: str) -> Tensor:
    return x if x.grid.dtype == dtype else elementwise(m, "CAST", x, grid=Grid(dtype))


def softmax(m: Model, x: Tensor) -> Tensor:
    grid = Grid("int8", 1 / 256, -128) if x.grid.dtype == "int8" else Grid("int16", 1 / 32768)
    return elementwise(m, "SOFTMAX", x, grid=grid, beta=1.0)


def resize(m: Model, name: str, x: Tensor, size: Pair, **fields: object) -> Tensor:
    options = f"Resize{name.title().replace('_', '')}"
    return m.operator(
        f"RESIZE_{name}", [x, m.constant(size)], (1, *size, x.shape[3]), x.grid, options, **fields
    )


def reshape(m: Model, x: Tensor, *shape: int) -> Tensor:
    return m.operator("RESHAPE", [x, m.constant(shape)], shape, x.grid)


def transpose(m: Model, x: Tensor, axes: Sequence[int]) -> Tensor:
    return m.operator("TRANSPOSE", [x, m.constant(axes)], [x.shape[axis] for axis in axes], x.grid)


def reverse(m: Model, x: Tensor, axis: int) -> Tensor:
    return m.operator("REVERSE_V2", [x, m.constant([axis])], x.shape, x.grid)


def pad(m: Model, x: Tensor, margins: Sequence[Pair], mirror: bool = False) -> Tensor:
    shape = [size + sum(margin) for size, margin in zip(x.shape, margins, strict=True)]
    name, options = ("MIRROR_PAD", "MirrorPad") if mirror else ("PAD", "")
    return m.operator(name, [x, m.constant(margins)], shape, x.grid, options)


def concat(m: Model, parts: Sequence[Tensor], axis: int) -> Tensor:
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return m.operator("CONCATENATION", parts, shape, parts[0].grid, "Concatenation", axis=axis)


def strided_slice(m: Model, x: Tensor, begin: Shape, end: Shape, strides: Shape) -> Tensor:
    shape = [len(range(*bounds)) for bounds in zip(begin, end, strides, strict=True)]
    return m.operator(
        "STRIDED_SLICE", [x, *map(m.constant, (begin, end, strides))], shape, x.grid, "StridedSlice"
    )


def gather(m: Model, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    shape = indices.shape + x.shape[axis + 1 :]
    return m.operator("GATHER", [x, indices], shape, x.grid, "Gather", axis=axis, batchDims=axis)
