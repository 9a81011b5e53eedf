"""Lowering, running, comparing and inspecting."""

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from ._command import Diagnostic, Error, Flag, call, flags
from ._files import Data, Model, PathLike, data_file, input_count, model_file, replace_all


class OutputReport(TypedDict):
    name: str
    sqnr_db: float
    max_error: float
    top1_agreement: float | None
    kl_divergence: float | None
    cosine: float | None
    equal: float | None
    accuracy: float | None
    float_accuracy: float | None


class LayerReport(TypedDict):
    layer: str
    node: str
    operator: str
    step: str | None
    fused: list[str]
    position: int
    dtype: str
    range: list[float]
    own_sqnr_db: float
    sqnr_db: float
    clipped: float


class Comparison(TypedDict):
    """What `tosaic compare --json` prints. The layers are worst first."""

    samples: int
    outputs: list[OutputReport]
    layers: list[LayerReport]
    notes: list[str]


class Program:
    """A lowered model, made by `lower`. Its files are temporary until it is saved."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="tosaic-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._arguments: list[str | Path] = []
        self._sources: list[Path] = []

    def __fspath__(self) -> str:
        """The path of the temporary `.tosa`."""
        return str(self._folder / "model.tosa")

    @property
    def interface(self) -> dict[str, Any]:
        """The contents of its `.io.json`: each port's name, shape, type, scale and zero point."""
        return _interface(Path(self))

    def save(self, path: PathLike, **options: Flag) -> dict[str, Any] | None:
        """Writes the artifact that the extension names, as `tosaic lower -o` does, and the `.io.json`.

        Returns Vela's estimate of cycles and memory, if Vela was run. On any failure, old files stay.

        `options` are the board's flags, such as `max_sram="512KiB"`. What Vela makes is verified on the
        simulator, unless `no_verify=True`. This lowers again, so the files that `lower` was given by their
        paths must not have changed.
        """
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            draft = Path(folder, Path(path).name)
            summary = call("lower", *self._arguments, *flags({"output": draft, **options}))
            saved = _interface(draft)
            if any(saved[key] != self.interface[key] for key in ("sha256", "inputs", "outputs")):
                raise Error(
                    f"{path} would hold another model than this program: a file that it was lowered from has "
                    "changed, or an option changes the model\n"
                    "  help: call tosaic.lower again, and save what that gives"
                )
            try:
                replace_all(Path(folder).iterdir(), Path(path).parent, self._sources)
            except OSError as cause:
                raise Error(f"cannot write {path}: {cause.strerror}") from cause
        estimate: dict[str, Any] | None = summary["estimate"]
        return estimate


def _interface(model: Path) -> dict[str, Any]:
    return dict(json.loads(model.with_suffix(".io.json").read_text(encoding="utf-8-sig")))


def _lowered_input_count(model: Path) -> int | None:
    """How many inputs a lowered model has. If its `.io.json` is unusable, the command will say why."""
    try:
        return len(_interface(model)["inputs"])
    except (OSError, ValueError, KeyError):
        return None


def _input_flags(
    shapes: Mapping[str, Sequence[int]] | None,
    fixed: Mapping[str, float] | None,
    state: Mapping[str, str] | None,
) -> list[str]:
    sized = {name: "x".join(map(str, shape)) for name, shape in (shapes or {}).items()}
    named: dict[str, Mapping[str, object]] = {"shape": sized, "fix": fixed or {}, "state": state or {}}
    return [f"--{flag}={name}={value}" for flag, values in named.items() for name, value in values.items()]


def check(
    model: Model,
    *,
    target: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    fixed: Mapping[str, float] | None = None,
    state: Mapping[str, str] | None = None,
    **options: Flag,
) -> list[Diagnostic]:
    """A dry run of `lower` that needs no data. Returns the warnings, or raises `Error` with every refusal."""
    with tempfile.TemporaryDirectory() as folder:
        file = model_file(model, Path(folder))
        verdict = call(
            "check", file, *flags({"target": target, **options}), *_input_flags(shapes, fixed, state)
        )
    return list(verdict.get("warnings", []))


def lower(
    model: Model,
    *,
    target: str,
    calibration: Data | None = None,
    quantize: Literal["int8", "int16"] | None = None,
    narrow: Literal["float16", "bfloat16"] | None = None,
    io_layout: Literal["nchw", "nhwc"] = "nchw",
    optimize: Literal["accuracy", "cycles", "flash"] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    fixed: Mapping[str, float] | None = None,
    state: Mapping[str, str] | None = None,
    **options: Flag,
) -> Program:
    """Compiles an exported program, or the `.pt2`, `.onnx` or `.tflite` at a path. Raises `Error` if refused.

    `calibration` is a DataLoader or another iterable of batches, a single batch, or a path; it implies
    `quantize="int8"`, unless `narrow` keeps the model in float and stores it in 16 bits.
    `fixed` gives the values of inputs that never change, such as `{"sr": 16000}`.
    `state` pairs each input with the output that is fed back to it, such as `{"h": "h_next"}`.
    `optimize` searches for the best model for an NPU: the most accurate within `max_flash`, `max_sram` and
    `max_cycles`, or the cheapest that keeps `min_sqnr`.
    `options` are the other flags of `tosaic lower`, such as `weight_bits=6`.
    """
    program = Program()
    file = model_file(model, program._folder)
    if calibration is not None:
        # A model whose head is cut off, or whose inputs become state, has other inputs.
        inputs = None if options.get("inputs") or state else input_count(model)
        options["calibration"] = data_file(calibration, program._folder, inputs)
        quantize = quantize or (None if narrow else "int8")
    options["optimize"] = optimize
    program._arguments = [
        file,
        *flags({"target": target, "quantize": quantize, "narrow": narrow, "io_layout": io_layout, **options}),
        *_input_flags(shapes, fixed, state),
    ]
    given = [file, *(options.get(name) for name in ("calibration", "settings", "plan"))]
    program._sources = [Path(path).resolve() for path in given if isinstance(path, str | os.PathLike)]
    call("lower", *program._arguments, "--output", Path(program))
    return program


def run(program: Program | PathLike, *inputs: Data, raw: bool = False) -> list[NDArray[Any]]:
    """The outputs of a lowered model, in order, as the NPU would compute them.

    A path may name a `.tosa`, or a `.tflite` or `.pte` for an Ethos-U, which runs on the simulator.
    `inputs` are an array or a tensor for each input, or one data set. Floats are quantized on the way in and
    dequantized on the way out, unless `raw` is set.
    """
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder) / "outputs.npz"
        data = data_file(inputs[0] if len(inputs) == 1 else inputs, Path(folder), None)
        call("run", Path(program).absolute(), data, *flags({"output": outputs, "raw": raw}))
        with np.load(outputs) as arrays:
            return list(arrays.values())


def compare(
    model: Model, program: Program | PathLike, data: Data, *, html: PathLike | None = None
) -> Comparison:
    """Measures `program` against the float `model` that it was lowered from. `html` names a page to write."""
    with tempfile.TemporaryDirectory() as folder:
        file = model_file(model, Path(folder))
        samples = data_file(data, Path(folder), _lowered_input_count(Path(program)))
        comparison: Comparison = call(
            "compare", file, Path(program).absolute(), samples, *flags({"html": html})
        )
    return comparison


def inspect(program: Program | PathLike) -> dict[str, Any]:
    """The ports and the sizes of a lowered model, as `tosaic inspect --json` prints them."""
    return dict(call("inspect", Path(program).absolute()))
