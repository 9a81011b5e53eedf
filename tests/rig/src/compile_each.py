"""Compile many files in one process, since starting Vela takes longer than a small model does.

Each line of the input is JSON: a folder that holds `model.tosa`, and Vela's options. The files `commands` and
`constants` go into that folder. Each line of the output is JSON too: Vela's report, or why it failed.
"""

import csv
import json
import os
import sys
from pathlib import Path

import numpy as np
from ethosu.vela import vela

LAYOUT = ["scratch_size", "scratch_fast_size", "input_offset", "output_offset"]
ESTIMATES = ["cycles_total", "sram_memory_used", "off_chip_flash_memory_used", "dram_memory_used"]


def compile_model(folder: Path, options: list[str]) -> dict[str, object]:
    with (folder / "log").open("w+") as log:
        # Vela's native core only prints some of its errors, and then goes on.
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        files = [str(folder / "model.tosa"), "--output-format=raw", f"--output-dir={folder}"]
        try:
            status: object = vela.main(files + options)
        except Exception as error:
            status = error
        sys.stdout.flush()
        log.seek(0)
        if fault := next((line for line in log if line.startswith("Error")), status):
            return {"Err": str(fault)}
    [summary] = csv.DictReader(next(folder.glob("model_summary_*.csv")).read_text().splitlines())
    with np.load(folder / "model_vela.npz") as raw:
        (folder / "commands").write_bytes(raw["cmd_data"].tobytes())
        (folder / "constants").write_bytes(raw["weight_data"].tobytes())
        layout = {name: raw[name].tolist() for name in LAYOUT}
    return {"Ok": layout | {name: float(summary[name]) for name in ESTIMATES}}


answers = os.fdopen(os.dup(1), "w")
for job in sys.stdin:
    folder, options = json.loads(job)
    print(json.dumps(compile_model(Path(folder), options)), file=answers, flush=True)
