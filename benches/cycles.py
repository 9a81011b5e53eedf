"""Vela's estimates for whole models, as a Markdown table. `tosaic` and `vela` must be on PATH."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path


def row(model: Path, npu: str) -> str:
    with tempfile.TemporaryDirectory() as work:
        command = [
            "tosaic",
            "lower",
            str(model / "model.pt2"),
            "-o",
            f"{work}/model.c",
            "--target",
            npu,
            "--json",
        ]
        command += ["--quantize", "int8", "--calibration", str(model / "calibration.npz")]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        return f"| {model.name} | {npu} | refused | | |"
    estimate = json.loads(done.stdout)["estimate"]
    sram, flash = (round(estimate[memory] / 1024) for memory in ("sram", "flash"))
    return f"| {model.name} | {npu} | {estimate['cycles']:,} | {sram:,} | {flash:,} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="+", type=Path, help="folders that hold model.pt2 and calibration.npz"
    )
    parser.add_argument("--npus", default="ethos-u55-128,ethos-u85-256", help="default: %(default)s")
    options = parser.parse_args()
    print("| Model | NPU | Cycles | SRAM, KiB | Flash, KiB |\n|---|---|--:|--:|--:|")
    for model in options.models:
        for npu in options.npus.split(","):
            print(row(model.resolve(), npu), flush=True)


if __name__ == "__main__":
    main()
