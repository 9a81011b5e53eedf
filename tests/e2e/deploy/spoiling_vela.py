"""Runs Vela, and in its .tflite replaces the bytes of the file `old` by those of the file `new`."""

import subprocess
import sys
from pathlib import Path

subprocess.run([Path(sys.executable).with_name("vela"), *sys.argv[1:]], check=True)
if "--output-dir" in sys.argv:
    model = Path(sys.argv[sys.argv.index("--output-dir") + 1], "model_vela.tflite")
    model.write_bytes(model.read_bytes().replace(Path("old").read_bytes(), Path("new").read_bytes()))
