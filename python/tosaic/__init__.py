"""Compiles PyTorch models to Arm TOSA 1.0, for Ethos-U NPUs and VGF.

For example::

    exported = torch.export.export(model.eval(), (example,))
    program = tosaic.lower(exported, target="ethos-u55-128", calibration=loader)
    print(tosaic.compare(exported, program, test_loader)["outputs"])
    program.save("model.tflite")
"""

from ._api import Comparison, LayerReport, OutputReport, Program, check, compare, inspect, lower, run
from ._command import Diagnostic, Error

__all__ = [
    "Comparison",
    "Diagnostic",
    "Error",
    "LayerReport",
    "OutputReport",
    "Program",
    "check",
    "compare",
    "inspect",
    "lower",
    "run",
]
