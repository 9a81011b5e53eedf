"""Compile many files in one process, since starting Vela takes longer than a small model does.

The arguments are pairs of a file and an accelerator. Prints one line for each: empty, or why Vela failed.
"""

import os
import sys
import tempfile
from pathlib import Path

from ethosu.vela import vela

report = os.fdopen(os.dup(1), "w")
for model, accelerator in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    with tempfile.TemporaryDirectory() as folder, (Path(folder) / "log").open("w+") as log:
        # Vela's native core only prints some of its errors, and then goes on.
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        options = ["--accelerator-config", accelerator, "--output-format", "raw", "--output-dir", folder]
        try:
            status: object = vela.main([model, *options])
        except Exception as error:
            status = error
        log.seek(0)
        fault = status or next((line for line in log if line.startswith("Error")), "")
    print(" ".join(str(fault).split()), file=report, flush=True)
