"""Builds a quantized TFLite model with random weights and scales."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import flatbuffers
import numpy as np
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

Shape = Sequence[int]
Pair = tuple[int, int]


@dataclass(frozen=True)
class Grid:
    """A type, and how its integers stand for real numbers."""

    dtype: str
    scale: float = 1.0
    zero_point: int = 0

    @property
    def is_quantized(self) -> bool:
        return self.dtype in ("int8", "uint8", "int16")

    @property
    def steps(self) -> int:
        """How far the values that we draw lie from zero. Sums and products of int32 ones must fit."""
        return {"bool": 1, "int8": 128, "uint8": 128}.get(self.dtype, 32768)

    @property
    def limits(self) -> Pair:
        return (0, 2 * self.steps - 1) if self.dtype in ("bool", "uint8") else (-self.steps, self.steps - 1)


@dataclass(frozen=True)
class Tensor:
    index: int
    shape: tuple[int, ...]
    grid: Grid


class Model:
    """Tensors have the type `dtype` unless they are given another."""

    def __init__(self, dtype: str, random: np.random.Generator) -> None:
        self.dtype, self.random = dtype, random
        self.inputs: list[tuple[Tensor, Pair]] = []
        self.outputs: list[Tensor] = []
        self._graph = schema.SubGraphT(tensors=[], operators=[])
        self._file = schema.ModelT(3, operatorCodes=[], subgraphs=[self._graph], buffers=[schema.BufferT()])

    def grid(self, reach: float = 1.0, dtype: str = "") -> Grid:
        """A random grid for values up to about `reach`."""
        grid = Grid(dtype or self.dtype)
        if not grid.is_quantized:
            return grid
        zero_point = 0 if grid.dtype == "int16" else grid.limits[0] + int(self.random.integers(108, 148))
        return Grid(grid.dtype, reach * self.random.uniform(0.8, 1.2) / grid.steps, zero_point)

    def tensor(self, shape: Shape, grid: Grid) -> Tensor:
        index = len(self._graph.tensors)
        quantization = None
        if grid.is_quantized:
            quantization = schema.QuantizationParametersT(scale=[grid.scale], zeroPoint=[grid.zero_point])
        dtype = getattr(schema.TensorType, grid.dtype.upper())
        self._graph.tensors.append(schema.TensorT(list(shape), dtype, 0, f"t{index}", quantization))
        return Tensor(index, tuple(shape), grid)

    def input(self, *shape: int, grid: Grid | None = None, limits: Pair | None = None) -> Tensor:
        tensor = self.tensor(shape, grid or self.grid())
        self.inputs.append((tensor, limits or tensor.grid.limits))
        return tensor

    def constant(self, values: object, grid: Grid | None = None) -> Tensor:
        grid = grid or Grid("int32")
        array = np.asarray(values, grid.dtype)
        tensor = self.tensor(array.shape, grid)
        self._graph.tensors[tensor.index].buffer = len(self._file.buffers)
        self._file.buffers.append(schema.BufferT(np.frombuffer(array.tobytes(), np.uint8)))
        return tensor

    def random_constant(self, *shape: int, grid: Grid | None = None) -> Tensor:
        grid = grid or self.grid()
        return self.constant(self.random.integers(*grid.limits, shape, endpoint=True), grid)

    def per_channel(self, values: np.ndarray, dtype: str, scales: np.ndarray, axis: int) -> Tensor:
        tensor = self.constant(values, Grid(dtype))
        self._graph.tensors[tensor.index].quantization = schema.QuantizationParametersT(
            scale=scales.tolist(), zeroPoint=[0] * len(scales), quantizedDimension=axis
        )
        return tensor

    def operator(
        self,
        name: str,
        inputs: Sequence[Tensor],
        shape: Shape,
        grid: Grid,
        options: str = "",
        **fields: object,
    ) -> Tensor:
        """`options` names a table of the schema, without its ending "Options", and `fields` fill it."""
        output = self.tensor(shape, grid)
        code = getattr(schema.BuiltinOperator, name)
        operator = schema.OperatorT(len(self._file.operatorCodes), [x.index for x in inputs], [output.index])
        self._file.operatorCodes.append(schema.OperatorCodeT(min(code, 127), builtinCode=code))
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self._graph.operators.append(operator)
        return output

    def serialized(self) -> bytes:
        self._graph.inputs = [tensor.index for tensor, _ in self.inputs]
        self._graph.outputs = [tensor.index for tensor in self.outputs]
        builder = flatbuffers.Builder()
        builder.Finish(self._file.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def sample(self, loudness: float) -> list[np.ndarray]:
        """Random inputs, which cover the share `loudness` of each one's range, around its middle."""
        sample = []
        for tensor, (least, most) in self.inputs:
            margin = int((most - least) * (1 - loudness) / 2)
            values = self.random.integers(least + margin, most - margin, tensor.shape, endpoint=True)
            sample.append(values.astype(tensor.grid.dtype))
        return sample
