"""The models on which the simulator must agree with TFLite Micro.

A case leaves out a type or a family where TFLite Micro has no kernel, or where Vela leaves the operator to
the CPU. Where Vela itself departs from TFLite Micro's arithmetic, a comment says how.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations

import operators
from model import Grid, Model, Pair, Shape, Tensor
from operators import Activation, Padding, conv, dense, elementwise, matmul, pool, reduce, resize

BOOL, INT32 = Grid("bool"), Grid("int32")
SAME, VALID = Padding.SAME, Padding.VALID
Build = Callable[[Model], Tensor | list[Tensor]]


@dataclass(frozen=True)
class Case:
    name: str
    build: Build
    types: str = "int8 int16"
    families: str = "u55 u65 u85"
    #: Whether it runs on every size of a family, since each orders its weights in its own way.
    every_size: bool = False
    vela_options: str = ""
    #: The same function in other operators, for TFLite Micro to run where it lacks a kernel.
    twin: Build | None = None


SMALL = "--optimise=Size"
IN_SRAM = "--memory-mode=Sram_Only"
DEDICATED = "--memory-mode=Dedicated_Sram --arena-cache-size=24576"

depthwise = partial(conv, depthwise=True)


def few_weights(m: Model, count: int) -> Tensor:
    """They fit a palette."""
    return conv(m, m.input(1, 24, 24, 64), 32, (1, 1), draw=operators.clustered(count))


CONVOLUTIONS = [
    Case("conv_depth_first", lambda m: conv(m, m.input(1, 5, 6, 136), 70, (2, 1)), every_size=True),
    Case("conv_kernel_first", lambda m: conv(m, m.input(1, 9, 8, 19), 37, stride=(2, 2)), every_size=True),
    Case("conv_one_channel", lambda m: conv(m, m.input(1, 9, 8, 3), 1, padding=VALID), every_size=True),
    Case("conv_strided", lambda m: conv(m, m.input(1, 14, 13, 5), 9, (5, 4), (3, 2), padding=VALID)),
    Case("conv_wide_stride", lambda m: conv(m, m.input(1, 16, 16, 3), 8, (4, 4), (4, 4), padding=VALID)),
    Case("conv_dilated", lambda m: conv(m, m.input(1, 12, 11, 6), 10, (5, 6), dilation=(2, 2))),
    Case("conv_dilated_by_3", lambda m: conv(m, m.input(1, 9, 11, 32), 10, dilation=(1, 3))),
    Case("conv_subkernels", lambda m: conv(m, m.input(1, 12, 13, 4), 9, (9, 11), (2, 3))),
    Case("conv_subkernels_deep", lambda m: conv(m, m.input(1, 10, 11, 64), 5, (9, 10), padding=VALID)),
    Case("conv_one_row", lambda m: conv(m, m.input(1, 1, 30, 24), 40, (1, 5))),
    Case("conv_clamped", lambda m: conv(m, m.input(1, 6, 6, 8), 16, activation=Activation.RELU_N1_TO_1)),
    # For a U85, Vela cuts the multiplier that goes with an int32 bias down to its low 15 bits.
    Case("conv_narrow_bias", lambda m: conv(m, m.input(1, 6, 6, 8), 16, bias="int32"), "int16", "u55 u65"),
    Case("conv_bell", lambda m: conv(m, m.input(1, 4, 4, 64), 80, draw=operators.bell), "int8"),
    Case("conv_pruned", lambda m: conv(m, m.input(1, 4, 4, 64), 80, draw=operators.pruned), "int8"),
    *(Case(f"conv_{count}_weights", partial(few_weights, count=count), "int8") for count in (4, 16, 30)),
    Case(
        "conv_sparse",
        lambda m: conv(m, m.input(1, 8, 8, 256), 40, (1, 1), draw=operators.two_of_four),
        families="u85",
        every_size=True,
    ),
    Case(
        "conv_sparse_kernel_first",
        lambda m: conv(m, m.input(1, 12, 12, 16), 40, draw=operators.two_of_four),
        families="u85",
        every_size=True,
    ),
    *(
        Case(f"fast_{label}", build, types, "u85", every_size=True, vela_options=IN_SRAM)
        for label, build, types in [
            ("plain", lambda m: dense(m, m.input(1, 256), 130), "int8 int16"),
            ("4_weights", lambda m: dense(m, m.input(1, 256), 130, operators.clustered(3)), "int8"),
            ("16_weights", lambda m: dense(m, m.input(1, 256), 130, operators.clustered(15)), "int8"),
            ("sparse", lambda m: dense(m, m.input(1, 256), 130, operators.two_of_four), "int8"),
            (
                "kernel_first",
                lambda m: conv(m, m.input(1, 3, 4, 16), 64, (3, 3), padding=VALID),
                "int8 int16",
            ),
        ]
    ),
    Case("conv_in_parts", lambda m: conv(m, m.input(1, 16, 17, 8), 9, (7, 6), (5, 4)), families="u85"),
    Case("depthwise", lambda m: depthwise(m, m.input(1, 7, 8, 75), 75), every_size=True),
    Case("depthwise_strided", lambda m: depthwise(m, m.input(1, 12, 11, 20), 20, (5, 4), (2, 3))),
    Case("depthwise_dilated", lambda m: depthwise(m, m.input(1, 12, 11, 9), 9, (5, 3), dilation=(2, 2))),
    Case("depthwise_subkernels", lambda m: depthwise(m, m.input(1, 12, 13, 9), 9, (10, 9), padding=VALID)),
    Case("depthwise_multiplied", lambda m: depthwise(m, m.input(1, 7, 8, 1), 8)),
    Case("transposed_conv_same", lambda m: operators.transposed_conv(m, m.input(1, 5, 6, 8), 9, 3, 2, SAME)),
    Case(
        "transposed_conv_valid", lambda m: operators.transposed_conv(m, m.input(1, 5, 6, 8), 9, 4, 2, VALID)
    ),
    Case("transposed_conv_unit", lambda m: operators.transposed_conv(m, m.input(1, 5, 6, 8), 9, 3, 1, VALID)),
    Case("dense", lambda m: dense(m, m.input(1, 150), 130), every_size=True),
    Case("dense_batch", lambda m: dense(m, m.input(12, 40), 50)),
    Case("dense_narrow_bias", lambda m: dense(m, m.input(12, 40), 50, bias="int32"), "int16", "u55 u65"),
    Case("matmul", lambda m: matmul(m, m.input(2, 7, 20), m.input(2, 20, 9)), "int8"),
    Case("matmul_transposed", lambda m: matmul(m, m.input(2, 7, 70), m.input(2, 19, 70), True), "int8"),
    Case("matmul_wide", lambda m: matmul(m, m.input(2, 7, 20), m.input(2, 20, 9)), "int16", "u85"),
]


def pooled(m: Model, name: str, kernel: Pair, stride: Pair, padding: Padding) -> Tensor:
    return pool(m, name, m.input(1, 13, 14, 19), kernel, stride, padding)


def reduced(m: Model, name: str, axes: Sequence[int], reach: float = 0) -> Tensor:
    return reduce(m, name, m.input(1, 6, 7, 20), axes, m.grid(reach) if reach else None)


def summed(m: Model, axis: int, grid: Grid | None = None) -> Tensor:
    """Vela rounds a sum once and TFLite twice, which is the same while the scale is over a half."""
    quarter = m.grid().steps // 4
    return reduce(m, "SUM", m.input(1, 6, 7, 20, grid=grid, limits=(-quarter, quarter)), [axis], m.grid(1.2))


REDUCTIONS = [
    *(
        Case(f"{name.lower()}_pool_{label}", partial(pooled, name=name, kernel=k, stride=s, padding=p))
        for name in ("MAX", "AVERAGE")
        for label, k, s, p in [
            ("even", (2, 2), (2, 2), VALID),
            ("odd", (3, 5), (3, 1), VALID),
            ("large", (10, 12), (1, 1), VALID),
            ("wide_stride", (4, 4), (4, 4), VALID),
            ("padded", (3, 3), (2, 2), SAME),
            ("padded_large", (8, 6), (1, 1), SAME),
        ]
    ),
    Case(
        "max_pool_in_parts",
        partial(pooled, name="MAX", kernel=(5, 6), stride=(4, 5), padding=SAME),
        families="u85",
    ),
    Case("mean", partial(reduced, name="MEAN", axes=[1, 2], reach=0.5)),
    Case("mean_of_columns", partial(reduced, name="MEAN", axes=[1], reach=0.7)),
    *(
        Case(f"{name.lower()}_of_axis_{axis}", partial(reduced, name=name, axes=[axis]), "int8")
        for name in ("REDUCE_MAX", "REDUCE_MIN")
        for axis in (1, 2, 3)
    ),
    *(Case(f"sum_of_axis_{axis}", partial(summed, axis=axis)) for axis in (1, 2, 3)),
    Case("sum_around_zero", lambda m: summed(m, 3, Grid("int8", 1 / 128)), "int8"),
    Case("all", lambda m: reduce(m, "REDUCE_ALL", m.input(1, 2, 9, 8), [1]), "bool", "u85"),
    Case("argmax", lambda m: operators.argmax(m, m.input(1, 5, 6, 100), 3), "int8"),
    Case("argmax_with_ties", lambda m: operators.argmax(m, m.input(1, 5, 6, 20, limits=(0, 6)), 3), "int8"),
    Case(
        "argmax_of_rows", lambda m: operators.argmax(m, m.input(1, 30, 6, 5, limits=(0, 9)), 1), "int8", "u85"
    ),
]

WHOLE = (1, 7, 9, 21)


def binary(m: Model, name: str, left: Shape = WHOLE, right: Shape = WHOLE, reach: float = 1) -> Tensor:
    return elementwise(m, name, m.input(*left), m.input(*right, grid=m.grid(reach)))


def with_scalar(m: Model, name: str, first: bool) -> Tensor:
    operands = [m.input(*WHOLE), m.constant(77, m.grid(1 if m.dtype == "int8" else 200))]
    return elementwise(m, name, *operands[:: -1 if first else 1])


def on_one_grid(m: Model, name: str, right: Shape = WHOLE, result: Grid | None = None) -> Tensor:
    """The operands have few values, so that they are often equal."""
    grid, limits = m.grid(), (-9, 9) if result else None
    x, y = (m.input(*shape, grid=grid, limits=limits) for shape in (WHOLE, right))
    return elementwise(m, name, x, y, grid=result or grid)


def unary(m: Model, name: str, reach: float = 1, result: Grid | None = None, **fields: object) -> Tensor:
    return elementwise(m, name, m.input(*WHOLE, grid=m.grid(reach)), grid=result or m.grid(reach), **fields)


def converted(m: Model, name: str, dtype: str) -> Tensor:
    if name == "CAST":
        return elementwise(m, name, m.input(*WHOLE, grid=Grid(m.dtype)), grid=Grid(dtype))
    return unary(m, name, result=m.grid(0.9, dtype))


def divided(m: Model, limits: Pair) -> Tensor:
    return elementwise(m, "DIV", m.input(*WHOLE), m.input(*WHOLE, limits=limits))


def selected(m: Model) -> Tensor:
    grid = m.grid()
    x, y = m.input(*WHOLE, grid=grid), m.input(*WHOLE, grid=grid)
    return elementwise(m, "SELECT_V2", m.input(*WHOLE, grid=BOOL), x, y, grid=grid)


def rsqrt(m: Model) -> Tensor:
    x = m.input(
        *WHOLE, grid=Grid(m.dtype, 4 / m.grid().steps), limits=(m.grid().steps // 16, m.grid().steps - 1)
    )
    return elementwise(m, "RSQRT", x, grid=m.grid(2))


def same_grid(m: Model, name: str, **fields: object) -> Tensor:
    x = m.input(*WHOLE)
    return elementwise(m, name, x, grid=x.grid, **fields)


OPERANDS: list[tuple[str, Callable[..., Tensor], str]] = [
    ("", binary, "int8 int16 int32"),
    ("_of_finer", partial(binary, reach=0.3), "int8 int16"),
    ("_of_coarser", partial(binary, reach=1.9), "int8 int16"),
    ("_on_one_grid", on_one_grid, "int8 int16"),
    ("_broadcast", partial(binary, right=(1, 1, 9, 1)), "int8 int32"),
    ("_broadcast_first", partial(binary, left=(1, 7, 1, 21), reach=0.5), "int8 int16"),
    ("_scalar", partial(with_scalar, first=False), "int8 int32"),
    ("_scalar_first", partial(with_scalar, first=True), "int8 int16"),
]
COMPARISONS = ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]
ELEMENTWISE = [
    *(
        Case(f"{name.lower()}{label}", partial(build, name=name), types)
        for name in ("ADD", "SUB", "MUL")
        for label, build, types in OPERANDS
    ),
    Case("minimum", partial(on_one_grid, name="MINIMUM")),
    Case("maximum", partial(on_one_grid, name="MAXIMUM", right=(1, 1, 1, 21))),
    Case("minimum_wide", partial(on_one_grid, name="MINIMUM"), "int32", "u85"),
    Case("maximum_wide", partial(on_one_grid, name="MAXIMUM"), "int32", "u85"),
    Case("squared_difference", partial(binary, name="SQUARED_DIFFERENCE")),
    Case("abs", partial(same_grid, name="ABS")),
    Case("abs_rescaled", partial(unary, name="ABS")),
    Case("relu", partial(same_grid, name="RELU")),
    Case("relu_rescaled", partial(unary, name="RELU")),
    Case("leaky_relu", partial(same_grid, name="LEAKY_RELU", alpha=0.2)),
    Case("leaky_relu_rescaled", partial(unary, name="LEAKY_RELU", alpha=0.3)),
    Case("leaky_relu_steep", partial(unary, name="LEAKY_RELU", alpha=1.3)),
    Case("prelu", lambda m: elementwise(m, "PRELU", m.input(*WHOLE), m.random_constant(1, 1, 21)), "int8"),
    *(
        Case(f"quantize_to_{dtype}", partial(converted, name="QUANTIZE", dtype=dtype), types)
        for dtype, types in [("int8", "int8 uint8 int16"), ("uint8", "int8"), ("int16", "int8 int16")]
    ),
    *(
        Case(f"cast_to_{dtype}", partial(converted, name="CAST", dtype=dtype), types, "u85")
        for dtype, types in [
            ("int8", "int16 int32 bool"),
            ("int16", "int8 int32"),
            ("int32", "int8 int16 bool"),
        ]
    ),
    Case("div", partial(divided, limits=(1, 300)), "int32", "u85"),
    Case("div_by_negative", partial(divided, limits=(-300, -1)), "int32", "u85"),
    *(
        Case(name.lower(), partial(on_one_grid, name=name, result=BOOL), "int8 int32", "u85")
        for name in COMPARISONS
    ),
    Case("and", partial(binary, name="LOGICAL_AND"), "bool", "u85"),
    Case("or", partial(binary, name="LOGICAL_OR"), "bool", "u85"),
    Case("not", partial(unary, name="LOGICAL_NOT"), "bool", "u85"),
    Case("select", selected, families="u85"),
]

TABLES = [
    Case("hard_swish", partial(unary, name="HARD_SWISH", reach=4), "int8"),
    Case("elu", partial(unary, name="ELU", reach=3), "int8"),
    Case("tanh", partial(unary, name="TANH", reach=3, result=Grid("int8", 1 / 128)), "int8"),
    Case("sigmoid", partial(unary, name="LOGISTIC", reach=5, result=Grid("int8", 1 / 256, -128)), "int8"),
    # A U55 or U65 has these two built in.
    Case("tanh", partial(unary, name="TANH", reach=7, result=Grid("int16", 1 / 32768)), "int16", "u85"),
    Case(
        "sigmoid", partial(unary, name="LOGISTIC", reach=14, result=Grid("int16", 1 / 32768)), "int16", "u85"
    ),
    # In int16, Vela interpolates where TFLite Micro computes.
    Case("rsqrt", rsqrt, "int8"),
    Case("softmax", lambda m: operators.softmax(m, m.input(1, 4, 9, 10, grid=m.grid(4)))),
    # A few entries of Vela's int16 tables are a step off TFLite Micro's, and these two cases meet them.
    Case("softmax_long", lambda m: operators.softmax(m, m.input(6, 150, grid=m.grid(20))), "int8"),
    Case("softmax_peaked", lambda m: operators.softmax(m, m.input(200, 4, grid=m.grid(30))), "int8"),
]


def resized(m: Model, name: str, size: Pair, **fields: object) -> Tensor:
    return resize(m, name, m.input(1, 4, 5, 19), size, **fields)


# Vela centres the pixels of a nearest-neighbour resize whether or not the model asks for it.
centred = partial(resized, name="NEAREST_NEIGHBOR", halfPixelCenters=True)

RESIZES = [
    Case(
        f"{name.lower()}_{label}",
        partial(resized, name=name, size=size, alignCorners=label == "corners", halfPixelCenters=centres),
        types,
        families,
    )
    for name, types in [("NEAREST_NEIGHBOR", "int8 int16"), ("BILINEAR", "int8")]
    for label, size, centres, families in [
        ("twice", (8, 10), False, "u55 u65 u85"),
        ("fourfold", (16, 20), False, "u55 u65 u85"),
        ("corners", (7, 9), False, "u55 u65 u85"),
        ("centres", (8, 10), True, "u55 u65 u85"),
        ("uneven", (16, 10), True, "u85"),
    ]
] + [
    Case("nearest_neighbor_odd", partial(centred, size=(7, 13)), families="u85"),
    Case("nearest_neighbor_smaller", partial(centred, size=(3, 2)), families="u85"),
]


def concatenated(m: Model, axis: int) -> Tensor:
    grid = m.grid()
    return operators.concat(m, [m.input(*WHOLE, grid=grid), m.input(*WHOLE, grid=grid)], axis)


def transposed(m: Model, axes: Sequence[int]) -> Tensor:
    return operators.transpose(m, m.input(*WHOLE), (0, *axes))


def transposed_between(m: Model, axes: Sequence[int]) -> Tensor:
    """Between two convolutions, both sides can be in bricks."""
    return conv(m, operators.transpose(m, conv(m, m.input(1, 18, 20, 4), 19), (0, *axes)), 4, (1, 1))


ORDER = [4, 0, 7, 2, 8, 1, 6, 3, 5]


def scattered(m: Model) -> Tensor:
    x = m.input(len(ORDER), 11)
    return m.operator(
        "SCATTER_ND", [m.constant([[row] for row in ORDER]), x, m.constant(x.shape)], x.shape, x.grid
    )


def gathered_back(m: Model) -> Tensor:
    return operators.gather(m, m.input(len(ORDER), 11), m.constant([*map(ORDER.index, range(len(ORDER)))]), 0)


MOVES = [
    *(
        Case(f"{build.__name__}_{''.join(map(str, axes))}", partial(build, axes=axes), types)
        for axes in list(permutations((1, 2, 3)))[1:]
        for build, types in [(transposed, "int8 int16"), (transposed_between, "int8")]
    ),
    Case("reverse_rows", lambda m: operators.reverse(m, m.input(*WHOLE), 1), families="u85"),
    Case("reverse_columns", lambda m: operators.reverse(m, m.input(*WHOLE), 2), families="u85"),
    Case("reverse_channels", lambda m: operators.reverse(m, m.input(*WHOLE), 3), families="u85"),
    Case("reshape", lambda m: operators.reshape(m, m.input(*WHOLE), 63, 21)),
    Case("pad", lambda m: operators.pad(m, m.input(*WHOLE), [(0, 0), (1, 2), (3, 0), (2, 1)])),
    Case(
        "mirror_pad",
        lambda m: operators.pad(m, m.input(*WHOLE), [(0, 0), (1, 2), (3, 2), (0, 0)], True),
        "int8",
    ),
    Case("concat_rows", partial(concatenated, axis=1)),
    Case("concat_channels", partial(concatenated, axis=3)),
    Case("concat_wide", partial(concatenated, axis=3), "int32", "u85"),
    Case(
        "slice",
        lambda m: operators.strided_slice(m, m.input(*WHOLE), (0, 1, 2, 3), (1, 6, 9, 20), (1, 1, 1, 1)),
    ),
    Case(
        "slice_strided",
        lambda m: operators.strided_slice(m, m.input(*WHOLE), (0, 1, 0, 0), WHOLE, (1, 2, 3, 1)),
    ),
    Case(
        "gather",
        lambda m: operators.gather(m, m.input(30, 11), m.input(9, grid=INT32, limits=(0, 29)), 0),
        "int8",
        "u85",
    ),
    Case(
        "gather_batched",
        lambda m: operators.gather(m, m.input(3, 30, 11), m.input(3, 9, grid=INT32, limits=(0, 29)), 1),
        "int8",
        "u85",
    ),
    Case("scatter", scattered, "int8", "u85", twin=gathered_back),
]


def with_float_twin(
    name: str, dtype: str, layer: Callable[[Model, list[Tensor]], Tensor], bound: int
) -> Case:
    """TFLite Micro lacks these kernels for wide integers, but they only choose, which is exact in float."""

    def build(m: Model, working_type: str) -> Tensor:
        inputs = [m.input(*WHOLE, grid=Grid(dtype), limits=(-bound, bound)) for _ in range(2)]
        result = layer(m, [operators.cast(m, x, working_type) for x in inputs])
        return operators.cast(m, result, dtype) if result.grid.dtype == working_type else result

    direct, twin = (partial(build, working_type=working_type) for working_type in (dtype, "float32"))
    return Case(name, direct, dtype, "u85", twin=twin)


def compared(m: Model, inputs: list[Tensor], name: str) -> Tensor:
    return elementwise(m, name, *inputs, grid=BOOL)


def chosen(m: Model, inputs: list[Tensor]) -> Tensor:
    return elementwise(m, "SELECT_V2", m.input(*WHOLE, grid=BOOL), *inputs, grid=inputs[0].grid)


def larger(m: Model, inputs: list[Tensor]) -> Tensor:
    return elementwise(m, "MAXIMUM", *inputs, grid=inputs[0].grid)


CHOICES = [
    *(with_float_twin(name.lower(), "int16", partial(compared, name=name), 9) for name in COMPARISONS),
    with_float_twin("select", "int32", chosen, 1 << 24),
    with_float_twin("min", "int16", lambda m, xs: reduce(m, "REDUCE_MIN", larger(m, xs), [2]), 32767),
    with_float_twin("min", "int32", lambda m, xs: reduce(m, "REDUCE_MIN", larger(m, xs), [2]), 1 << 24),
    with_float_twin("max", "int32", lambda m, xs: reduce(m, "REDUCE_MAX", larger(m, xs), [2]), 1 << 24),
]


def chain(m: Model) -> Tensor:
    """A U85 passes each result straight to the next operation."""
    x = conv(m, m.input(1, 9, 10, 8), 24)
    x = elementwise(m, "ADD", x, m.input(*x.shape))
    x = elementwise(m, "MUL", x, m.random_constant(24))
    return elementwise(m, "LEAKY_RELU", elementwise(m, "SUB", m.input(*x.shape), x), alpha=0.25)


def cascade(m: Model) -> Tensor:
    """The maps in the middle are the largest, so Vela keeps only a few rows of them."""
    x = conv(m, m.input(1, 40, 24, 3), 32, activation=Activation.RELU)
    x = pool(m, "MAX", depthwise(m, x, 32, (5, 5)), (3, 3), (1, 1), SAME)
    return conv(m, elementwise(m, "ADD", x, m.random_constant(32)), 4, stride=(2, 2))


def upscaling_cascade(m: Model) -> Tensor:
    x = resize(m, "NEAREST_NEIGHBOR", conv(m, m.input(1, 20, 12, 3), 32), (40, 24))
    return conv(m, x, 4, stride=(2, 2))


def heavy_weights(m: Model) -> Tensor:
    """Vela fetches the weights in slices, ahead of their use."""
    x = conv(m, m.input(1, 8, 8, 32), 144, draw=operators.bell)
    return conv(m, depthwise(m, x, 144), 200, (1, 1), draw=operators.bell)


def many_tables(m: Model) -> list[Tensor]:
    """More tables than the NPU has slots, and some of them twice."""
    x, outputs = m.input(1, 4, 5, 16), []
    for _ in range(10):
        x = elementwise(m, "HARD_SWISH", conv(m, x, 16, (1, 1)), grid=m.grid(1))
        outputs.append(x)
    return outputs


def residual(m: Model) -> Tensor:
    x = conv(m, operators.pad(m, m.input(1, 16, 16, 3), [(0, 0), (1, 1), (1, 1), (0, 0)]), 16, padding=VALID)
    y = conv(m, depthwise(m, conv(m, x, 48, (1, 1), activation=Activation.RELU), 48), 16, (1, 1))
    x = pool(m, "MAX", elementwise(m, "ADD", x, y, grid=m.grid(3)), (4, 4), (3, 3), VALID)
    return dense(m, operators.reshape(m, x, 1, 400), 40)


NETWORKS = [
    Case("chain", chain),
    Case("cascade", cascade, vela_options=SMALL),
    Case("cascade_in_cache", cascade, families="u65 u85", vela_options=DEDICATED),
    Case("upscaling_cascade", upscaling_cascade, "int8", vela_options=SMALL),
    Case("heavy_weights", heavy_weights, "int8", every_size=True),
    Case("heavy_weights_in_cache", heavy_weights, "int8", "u65 u85", vela_options=DEDICATED),
    Case("many_tables", many_tables, "int8", every_size=True),
    Case("residual", residual),
    Case("residual_in_second_format", residual, "int8", vela_options="--cop-format=COP2"),
    Case("residual_in_sram", residual, "int8", vela_options=IN_SRAM),
]

CASES = CONVOLUTIONS + REDUCTIONS + ELEMENTWISE + TABLES + RESIZES + MOVES + CHOICES + NETWORKS
