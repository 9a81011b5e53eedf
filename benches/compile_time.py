"""Time `tosaic lower`, as a whole process, and take its peak memory. Needs a Unix.

    python benches/compile_time.py FOLDER...

Each folder holds `model.pt2`. With a `calibration.npz` the model is quantized; without, it stays float.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

MEGABYTES_PER_RSS_UNIT = 1e-6 if sys.platform == "darwin" else 1024e-6


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def measure(command: list[str]) -> Cost:
    quiet = [(os.POSIX_SPAWN_OPEN, sys.stdout.fileno(), os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ, file_actions=quiet), 0)
    wall = time.perf_counter() - start
    if status != 0:
        raise SystemExit(f"{' '.join(command)} failed")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * MEGABYTES_PER_RSS_UNIT)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--tosaic", default="target/release/tosaic")
    parser.add_argument("--target", default="TOSA-1.0+INT+FP")
    parser.add_argument("--runs", type=int, default=5, help="the least of this many runs is given")
    options = parser.parse_args()

    print("| model | file, MB | wall, s | CPU, s | peak memory, MB |\n|---|--:|--:|--:|--:|")
    for folder in options.folders:
        model, data = folder / "model.pt2", folder / "calibration.npz"
        with tempfile.TemporaryDirectory() as work:
            command = [
                options.tosaic,
                "lower",
                str(model),
                "-o",
                f"{work}/m.tosa",
                "--target",
                options.target,
            ]
            if data.exists():
                command += ["--quantize", "int8", "--calibration", str(data)]
            runs = [measure(command) for _ in range(options.runs)]
        wall, cpu, peak = map(min, zip(*runs, strict=True))
        print(
            f"| {folder.name} | {model.stat().st_size / 1e6:.1f} | {wall:.3f} | {cpu:.3f} | {peak:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
