"""Time `tosaic run` against Arm's reference model, as whole processes, and check that their bits agree.

    pip install tosa-tools
    python benches/reference.py target/release/tosaic MODEL.tosa

The model is an integer one with its .io.json beside it. Both programs get the same random codes.
"""

import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np

ROUNDS = 41
TOOLS = Path(sysconfig.get_path("platlib")) / "tosa_tools/bin"


def timed(command: list[str | Path]) -> tuple[float, float]:
    """Seconds on the clock, and on the CPU."""
    start = time.perf_counter()
    # With a PATH, the reference model would wait in a debugger when it fails.
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env={**os.environ, "PATH": ""})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime


def main() -> None:
    tosaic, model = (Path(argument).resolve() for argument in sys.argv[1:])
    interface = json.loads(model.with_suffix(".io.json").read_text())
    inputs, outputs = [port for port in interface["inputs"] if port], interface["outputs"]
    with tempfile.TemporaryDirectory() as folder:
        work, random = Path(folder), np.random.default_rng(0)
        given = [work / f"input{index}.npy" for index in range(len(inputs))]
        results = [work / f"output{index}.npy" for index in range(len(outputs))]
        for path, port in zip(given, inputs, strict=True):
            np.save(path, random.integers(-128, 128, port["shape"], port["dtype"]))
        job = {
            "tosa_file": os.path.relpath(model, work),
            "ifm_name": [port["name"] for port in inputs],
            "ifm_file": [path.name for path in given],
            "ofm_name": [port["name"] for port in outputs],
            "ofm_file": [path.name for path in results],
        }
        (work / "job.json").write_text(json.dumps(job))
        schema = ("--operator_fbs", TOOLS / "tosa.fbs")
        reference: list[str | Path] = [
            TOOLS / "tosa_reference_model",
            "--test_desc",
            work / "job.json",
            *schema,
        ]
        ours: list[str | Path] = [tosaic, "run", "--raw", model, *given, "-o", work / "ours.npz"]
        rounds = [(timed(reference), timed(ours)) for _ in range(ROUNDS)]
        for got, path in zip(np.load(work / "ours.npz").values(), results, strict=True):
            np.testing.assert_array_equal(got, np.load(path))
    print(f"the outputs are equal; medians of {ROUNDS} runs, back to back:")
    for index, measure in enumerate(("wall", "CPU")):
        theirs, mine = (
            statistics.median(times[index] for times in side) for side in zip(*rounds, strict=True)
        )
        print(f"{measure}: reference {theirs:.3f} s, tosaic {mine:.3f} s, {theirs / mine:.1f} times as fast")


if __name__ == "__main__":
    main()
