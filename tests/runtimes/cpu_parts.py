"""Run the CPU parts of a .tflite on TensorFlow Lite Micro, and those of a .pte on ExecuTorch.

    pip install -r tests/runtimes/requirements.txt
    python tests/runtimes/cpu_parts.py target/release/tosaic [tflite|pte]

Neither package has an NPU. So `stand_in.py` gives each NPU part ports of its own, and the part's TOSA
graph answers there. The results must be those of `tosaic run`.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import stand_in

ROOT = Path(__file__).resolve().parents[2]
DIGITS, TRANSFORMER = "examples/digits/model.pt2", "fixtures/models/transformer.pt2"
SORTED = "fixtures/models/sorted.pt2"
# Each model, the layers to name, the number of NPU parts that this leaves, and the routes that can hold it.
MODELS = [
    (DIGITS, "stem,block,max_pool2d,classifier", 0, "tflite pte"),
    (DIGITS, "block.depthwise.0", 2, "tflite pte"),
    (DIGITS, "stem,block.project,classifier", 2, "tflite pte"),
    (TRANSFORMER, "encoder,decoder", 0, "tflite pte"),
    (TRANSFORMER, "encoder.norm,decoder.norm", 2, "tflite pte"),
    (SORTED, "auto,stem,tail", 0, "pte"),
    (SORTED, "auto", 2, "pte"),
    ("fixtures/rows/topk.pt2", "auto", 0, "pte"),
    ("fixtures/rows/median.pt2", "auto", 0, "pte"),
]
CALLS = 3
# An array for each port.
Arrays = list[Any]
# Loads a file, and gives the outputs of each call.
Runtime = Callable[[bytes, list[Arrays]], list[Arrays]]


def on_tflite_micro(file: bytes, calls: list[Arrays]) -> list[Arrays]:
    from ai_edge_litert.schema_py_generated import Model
    from tflite_micro.python.tflite_micro import runtime

    interpreter, results = runtime.Interpreter.from_bytes(file, arena_size=1 << 22), []
    outputs = Model.GetRootAs(file).Subgraphs(0).OutputsLength()
    for inputs in calls:
        for place, array in enumerate(inputs):
            interpreter.set_input(array, place)
        interpreter.invoke()
        results.append([interpreter.get_output(place).copy() for place in range(outputs)])
    return results


def on_executorch(file: bytes, calls: list[Arrays]) -> list[Arrays]:
    import torch
    from executorch.runtime import Runtime, Verification

    program = Runtime.get().load_program(file, verification=Verification.InternalConsistency)
    method = program.load_method("forward")
    return [[y.numpy().copy() for y in method.execute([torch.from_numpy(x) for x in xs])] for xs in calls]


class Build:
    """A model as `file`, and as a .tosa for each NPU part."""

    def __init__(self, tosaic: str, model: str, layers: str, file: Path) -> None:
        self.tosaic, self.file = tosaic, file
        flags = ["-t", "ethos-u55-128", "-q", "int8", "--cpu", layers, "--keep-state", "--integer-ports"]
        for output in (file.with_suffix(".tosa"), file):
            self.call("lower", ROOT / model, "-o", output, *flags)
        self.interface = json.loads(file.with_suffix(".io.json").read_text())
        self.parts = [part for part in self.interface["wiring"]["parts"] if part["body"] == "npu"]

    def call(self, *words: str | Path) -> None:
        subprocess.run([self.tosaic, *words], check=True, stdout=subprocess.DEVNULL)

    def run(self, file: Path, inputs: Arrays) -> Arrays:
        given, taken = file.with_name("in.npz"), file.with_name("out.npz")
        np.savez(given, *inputs)
        self.call("run", "--raw", file, given, "-o", taken)
        return list(np.load(taken).values())

    def answer(self, number: int, inputs: Arrays) -> Arrays:
        """What an NPU part gives."""
        part = self.file.with_suffix(f".part{number + 1}.tosa" if number else ".tosa")
        return self.run(Path(shutil.copy(part, self.file.with_name("alone.tosa"))), inputs)

    def on_runtime(self, calls: list[Arrays]) -> list[Arrays]:
        """The runtime starts anew for each answer that the NPU owes it, with those before in place."""
        file, reads = self.file.read_bytes(), [len(part["reads"]) for part in self.parts]
        is_pte = self.file.suffix == ".pte"
        runtime: Runtime = on_executorch if is_pte else on_tflite_micro
        if self.parts:
            file = stand_in.in_pte(file, reads) if is_pte else stand_in.in_tflite(file)
        outputs = len(self.interface["outputs"])
        blank = [[np.zeros(it["shape"], it["dtype"]) for it in part["outputs"]] for part in self.parts]
        answers = [list(blank) for _ in calls]

        def results() -> list[Arrays]:
            return runtime(file, [sum(given, inputs) for inputs, given in zip(calls, answers, strict=True)])

        for call in range(len(calls)):
            for number, count in enumerate(reads):
                read = results()[call][outputs + sum(reads[:number]) :][:count]
                answers[call][number] = self.answer(number, read)
        return [result[:outputs] for result in results()]


def check(build: Build) -> None:
    interface, random = build.interface, np.random.default_rng(0)

    def draw(port: dict[str, Any]) -> Any:
        """Few distinct values, so that a sort meets equal ones. A mask hides nothing."""
        values = random.integers(0, 8, (CALLS, *port["shape"])) * (
            port.get("torch_dtype", port["dtype"]) != "bool"
        )
        return (values * 16 - 64 if "scale" in port else values / 4).astype(port["dtype"])

    given = [draw(port) for port in interface["inputs"] if port]
    expected = build.run(build.file, given)
    if build.file.suffix == ".pte":
        read, unread = iter(given), map(draw, interface.get("unread", []))
        given = [next(read if port else unread) for port in interface["inputs"]]
    results = build.on_runtime([[array[call] for array in given] for call in range(CALLS)])
    for got, want in zip(zip(*results, strict=True), expected, strict=True):
        np.testing.assert_allclose(np.array(got).reshape(want.shape), want, rtol=1e-4, atol=1e-4)


def main() -> None:
    tosaic, *routes = sys.argv[1:]
    with tempfile.TemporaryDirectory() as work:
        for model, layers, parts, held_by in MODELS:
            for route in held_by.split():
                if route in routes or not routes:
                    build = Build(tosaic, model, layers, Path(work, f"model.{route}"))
                    assert len(build.parts) == parts, len(build.parts)
                    check(build)
                    print(f"{model} with --cpu {layers} as .{route} passed", flush=True)


if __name__ == "__main__":
    main()
