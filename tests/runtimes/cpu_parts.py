"""Run the CPU parts of a .tflite on TensorFlow Lite Micro, and those of a .pte on ExecuTorch.

    pip install -r tests/runtimes/requirements.txt tflite-micro
    python tests/runtimes/cpu_parts.py target/release/tosaic [tflite|pte]

Neither package has an NPU, so each model is left to the CPU whole. The results must be those of `tosaic run`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
# Each model, the layers to name, and the routes that can hold it.
MODELS = [
    ("examples/digits/model.pt2", "stem,block,max_pool2d,classifier", "tflite pte"),
    ("fixtures/models/transformer.pt2", "encoder,decoder", "tflite pte"),
    ("fixtures/models/sorted.pt2", "auto,stem,tail", "pte"),
    ("fixtures/rows/topk.pt2", "auto", "pte"),
    ("fixtures/rows/median.pt2", "auto", "pte"),
]


def on_tflite_micro(file: Path, calls: list[list[Any]], outputs: int) -> list[list[Any]]:
    from tflite_micro.python.tflite_micro import runtime

    interpreter, results = runtime.Interpreter.from_file(str(file), arena_size=1 << 22), []
    for inputs in calls:
        for place, array in enumerate(inputs):
            interpreter.set_input(array, place)
        interpreter.invoke()
        results.append([interpreter.get_output(place).copy() for place in range(outputs)])
    return results


def on_executorch(file: Path, calls: list[list[Any]]) -> list[list[Any]]:
    import torch
    from executorch.runtime import Runtime, Verification

    program = Runtime.get().load_program(file, verification=Verification.InternalConsistency)
    method = program.load_method("forward")
    return [[y.numpy().copy() for y in method.execute([torch.from_numpy(x) for x in xs])] for xs in calls]


def check(tosaic: str, model: str, layers: str, file: Path) -> None:
    lower = [tosaic, "lower", str(ROOT / model), "-o", str(file), "-t", "ethos-u55-128", "-q", "int8"]
    subprocess.run([*lower, "--cpu", layers, "--keep-state"], check=True, stdout=subprocess.DEVNULL)
    interface, random = json.loads(file.with_suffix(".io.json").read_text()), np.random.default_rng(0)

    def draw(port: dict[str, Any]) -> Any:
        """Few distinct values, so that a sort meets equal ones. A mask hides nothing."""
        values = random.integers(0, 8, (3, *port["shape"])) * (port["dtype"] != "bool")
        return (values / 4).astype(port.get("torch_dtype", port["dtype"]))

    data = {port["name"]: draw(port) for port in interface["inputs"] if port}
    given, taken = file.with_suffix(".in.npz"), file.with_suffix(".out.npz")
    np.savez(given, **data)
    subprocess.run([tosaic, "run", file, given, "-o", taken], check=True, stdout=subprocess.DEVNULL)
    expected = list(np.load(taken).values())
    if file.suffix == ".pte":
        unread = map(draw, interface.get("unread", []))
        arrays = [data[port["name"]] if port else next(unread) for port in interface["inputs"]]
        results = on_executorch(file, [[array[call] for array in arrays] for call in range(3)])
    else:
        results = on_tflite_micro(
            file, [[x[call] for x in data.values()] for call in range(3)], len(expected)
        )
    for got, want in zip(zip(*results, strict=True), expected, strict=True):
        np.testing.assert_allclose(np.array(got).reshape(want.shape), want, rtol=1e-4, atol=1e-4)


def main() -> None:
    tosaic, *routes = sys.argv[1:]
    with tempfile.TemporaryDirectory() as work:
        for model, layers, held_by in MODELS:
            for route in held_by.split():
                if route in routes or not routes:
                    check(tosaic, model, layers, Path(work, f"model.{route}"))
                    print(f"{model} as .{route} passed", flush=True)


if __name__ == "__main__":
    main()
