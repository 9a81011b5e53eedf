"""Runs every case on TFLite Micro, and compiles it with Vela: prepare.py FOLDER

Prints one line of JSON for each compiled model. It names the files that were written to FOLDER.
"""

import json
import os
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from cases import CASES, Build, Case
from ethosu.vela import vela
from model import Model
from tflite_micro import runtime

SIZES = {"u55": [32, 64, 128, 256], "u65": [256, 512], "u85": [128, 256, 512, 1024, 2048]}
SYSTEMS = {"u55": "Ethos_U55_High_End_Embedded", "u65": "Ethos_U65_High_End", "u85": "Ethos_U85_SYS_DRAM_Mid"}
Sample = dict[str, list[np.ndarray]]


def built(build: Build, dtype: str, seed: int) -> Model:
    model = Model(dtype, np.random.default_rng(seed))
    result = build(model)
    model.outputs = result if isinstance(result, list) else [result]
    return model


def answers(model: Model) -> Iterator[Sample]:
    """A loud sample, which saturates, and a quiet one."""
    micro = runtime.Interpreter.from_bytes(model.serialized(), arena_size=1 << 21)
    for loudness in (1, 0.3):
        inputs = model.sample(loudness)
        for index, array in enumerate(inputs):
            micro.set_input(array, index)
        micro.invoke()
        yield {"inputs": inputs, "outputs": [micro.get_output(n).copy() for n in range(len(model.outputs))]}


def compiled(file: Path, family: str, size: int, options: str) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        arguments = (
            f"--accelerator-config=ethos-{family}-{size} --config=Arm/vela.ini --output-format=raw "
            f"--system-config={SYSTEMS[family]} --memory-mode=Shared_Sram {options}"
        )
        if vela.main([str(file), "--output-dir", folder, *arguments.split()]):
            raise RuntimeError(f"Vela does not compile {file.name} for {family}-{size}")
        (result,) = Path(folder).glob("*.npz")
        with np.load(result) as arrays:
            return {name: arrays[name] for name in arrays if name.endswith(("data", "size", "offset"))}


def jobs(case: Case, dtype: str, folder: Path) -> Iterator[dict[str, object]]:
    name = f"{case.name}-{dtype}"
    seed = zlib.crc32(name.encode())
    file = folder / f"{name}.tflite"
    file.write_bytes(built(case.build, dtype, seed).serialized())
    samples = list(answers(built(case.twin or case.build, dtype, seed)))
    for output in samples[0]["outputs"]:
        if len(np.unique(output)) < (2 if "bool" in (dtype, output.dtype.name) else 8):
            raise RuntimeError(f"{name} has too few different results to show anything")
    for side in ("inputs", "outputs"):
        arrays = (array.tobytes() for sample in samples for array in sample[side])
        (folder / f"{name}.{side}").write_bytes(b"".join(arrays))

    for family in case.families.split():
        sizes = SIZES[family]
        for size in sizes if case.every_size else [sizes[seed % len(sizes)]]:
            raw = compiled(file, family, size, case.vela_options)
            stem = f"{name}-{family}-{size}"
            (folder / f"{stem}.commands").write_bytes(raw["cmd_data"].tobytes())
            (folder / f"{stem}.constants").write_bytes(raw["weight_data"].tobytes())
            yield {
                "case": name,
                "stem": stem,
                "samples": len(samples),
                "arena": int(raw["scratch_size"]),
                "cache": int(raw["scratch_fast_size"]) if "Dedicated" in case.vela_options else 0,
                "inputs": ports(raw["input_offset"], samples[0]["inputs"]),
                "outputs": ports(raw["output_offset"], samples[0]["outputs"]),
            }


def ports(offsets: np.ndarray, arrays: list[np.ndarray]) -> list[dict[str, int]]:
    return [{"offset": int(at), "bytes": array.nbytes} for at, array in zip(offsets, arrays, strict=True)]


def main() -> None:
    # Vela's native core prints its summaries, so they go where our errors do.
    with os.fdopen(os.dup(1), "w") as report:
        os.dup2(2, 1)
        for case in CASES:
            for dtype in case.types.split():
                for job in jobs(case, dtype, Path(sys.argv[1])):
                    print(json.dumps(job), file=report)


if __name__ == "__main__":
    main()
