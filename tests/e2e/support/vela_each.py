"""Compile many files in one process, since starting Vela takes longer than a small model does.

The arguments are pairs of a file and an accelerator. Prints one line for each: empty, or why Vela failed.
"""

import os
import sys
import tempfile

from ethosu.vela import vela

# Vela's own output, some of it from native code, goes to standard error.
report = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for model, accelerator in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    with tempfile.TemporaryDirectory() as folder:
        try:
            status = vela.main([model, "--accelerator-config", accelerator, "--output-format=raw", "--output-dir", folder])
        except Exception as error:
            status = error
    print(" ".join(str(status).split()) if status else "", file=report, flush=True)
