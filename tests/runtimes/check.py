"""Give tosaic's files to the runtimes and compilers that users will give them to.

    pip install -r tests/runtimes/requirements.txt
    python tests/runtimes/check.py target/release/tosaic [FOLDER...]

Each FOLDER has a model.pt2 and a calibration.npz; a model with every kind of port is always checked.
This needs arm-none-eabi-gcc, and a Vulkan driver (such as Mesa's lavapipe) with Arm's emulation layers
turned on, as docs/vgf.md shows.
"""

import importlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from ai_edge_litert import schema_py_generated as litert
from executorch.backends.arm.arm_vela import vela_compile
from executorch.backends.arm.ethosu import EthosUCompileSpec
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.runtime import Runtime, Verification

NPU = "ethos-u55-128"
DRIVER = Path(__file__).resolve().parents[1] / "e2e/deploy"


class Ports(torch.nn.Module):
    """Float, byte and index inputs, one that nothing reads, and results of three types."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 4, 3)

    def forward(
        self, count: torch.Tensor, unused: torch.Tensor, pixels: torch.Tensor, x: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        return self.conv(x).relu(), count + 1, pixels.reshape(-1), torch.tanh(x)


def export_ports(folder: Path) -> Path:
    torch.manual_seed(0)
    inputs = (
        torch.randint(9, (2, 3)),
        torch.zeros(1),
        torch.randint(256, (4, 5), dtype=torch.uint8),
        torch.randn(1, 3, 8, 8),
    )
    folder.mkdir()
    torch.export.save(torch.export.export(Ports().eval(), inputs), folder / "model.pt2")
    np.savez(folder / "calibration.npz", *(tensor.numpy() for tensor in inputs))
    return folder


def call(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)


class Model:
    def __init__(self, tosaic: str, folder: Path, work: Path) -> None:
        self.tosaic, self.folder, self.work = tosaic, folder, work

    def lower(self, name: str, target: str, *flags: str) -> tuple[Path, dict]:
        path = self.work / name
        quantize = ("--quantize", "int8", "--calibration", self.folder / "calibration.npz")
        call(
            self.tosaic, "lower", self.folder / "model.pt2", "-o", path, "--target", target, *quantize, *flags
        )
        return path, json.loads(path.with_suffix(".io.json").read_text())

    def sample(self, ports: list[dict | None]) -> list[np.ndarray]:
        """The first calibration sample of each input that the file has."""
        arrays = np.load(self.folder / "calibration.npz").values()
        used = [(array, port["shape"]) for array, port in zip(arrays, ports, strict=True) if port]
        return [array.reshape(-1)[: np.prod(shape)].reshape(shape) for array, shape in used]

    def run(self, tosa: Path, inputs: list[np.ndarray], *flags: str) -> list[np.ndarray]:
        np.savez(self.work / "inputs.npz", *inputs)
        call(self.tosaic, "run", tosa, self.work / "inputs.npz", "-o", self.work / "outputs.npz", *flags)
        return list(np.load(self.work / "outputs.npz").values())


def in_file_order(ports: list[dict | None]) -> list[dict]:
    placed = {port.get("position", index): port for index, port in enumerate(ports) if port}
    return [placed[place] for place in sorted(placed)]


def with_unread(inputs: list[np.ndarray], interface: dict) -> list[np.ndarray]:
    """A .pte takes every input of the PyTorch model."""
    read, unread = (
        iter(inputs),
        (np.zeros(port["shape"], port["dtype"]) for port in interface.get("unread", [])),
    )
    return [next(read if port else unread) for port in interface["inputs"]]


def execute(pte: Path, inputs: list[np.ndarray], expected: list[np.ndarray]) -> None:
    program = Runtime.get().load_program(pte, verification=Verification.InternalConsistency)
    outputs = program.load_method("forward").execute([torch.from_numpy(array) for array in inputs])
    for got, want in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(got.numpy(), want, strict=True)


def check_vgf(model: Model) -> None:
    tosa, interface = model.lower("vgf.tosa", "vgf")
    inputs = model.sample(interface["inputs"])
    pte, _ = model.lower("float.pte", "vgf")
    execute(pte, with_unread(inputs, interface), model.run(tosa, inputs))

    random = np.random.default_rng(0)
    codes = [random.integers(-100, 100, port["shape"], port["dtype"]) for port in interface["inputs"] if port]
    integer_pte, _ = model.lower("integer.pte", "vgf", "--integer-ports")
    execute(integer_pte, with_unread(codes, interface), model.run(tosa, codes, "--raw"))

    vgf, _ = model.lower("model.vgf", "vgf")
    assert deserialize_pte_binary(pte.read_bytes()).program.backend_delegate_data[0].data == vgf.read_bytes()


def check_ethos_u_pte(model: Model) -> None:
    """Its payload must be the very bytes that ExecuTorch's own backend makes of the same TOSA graph."""
    (tosa, _), (pte, _) = model.lower("npu.tosa", NPU), model.lower("npu.pte", NPU)
    Runtime.get().load_program(pte, verification=Verification.InternalConsistency)
    program = deserialize_pte_binary(pte.read_bytes()).program
    assert [delegate.id for delegate in program.execution_plan[0].delegates] == ["EthosUBackend"]
    theirs = vela_compile(tosa.read_bytes(), list(EthosUCompileSpec(NPU).compiler_flags)).processed_bytes
    assert program.backend_delegate_data[0].data == theirs
    assert pte.read_bytes().index(theirs) % 16 == 0


def check_tflite(model: Model) -> None:
    tflite, interface = model.lower("model.tflite", NPU)
    [subgraph] = litert.ModelT.InitFromPackedBuf(tflite.read_bytes(), 0).subgraphs
    for indices, ports in ((subgraph.inputs, interface["inputs"]), (subgraph.outputs, interface["outputs"])):
        for index, port in zip(indices, in_file_order(ports), strict=True):
            tensor = subgraph.tensors[index]
            assert (list(tensor.shape), tensor.type) == (
                port["shape"],
                getattr(litert.TensorType, port["dtype"].upper()),
            )
            if "scale" in port:
                assert list(tensor.quantization.scale) == [np.float32(port["scale"])]
                assert list(tensor.quantization.zeroPoint) == [port["zero_point"]]
            else:
                assert tensor.quantization is None


def check_c(model: Model) -> None:
    source, _ = model.lower("model.c", NPU)
    strict = (
        "-mcpu=cortex-m55",
        "-O2",
        "-Wall",
        "-Wextra",
        "-Wconversion",
        "-Wcast-align",
        "-pedantic",
        "-Werror",
    )
    for language in (("-xc", "-std=c99"), ("-xc++", "-std=c++11")):
        call(
            "arm-none-eabi-gcc", *language, *strict, "-I", DRIVER, "-c", source, "-o", model.work / "model.o"
        )


def main() -> None:
    # This registers the operators that quantize and dequantize with the runtime.
    importlib.import_module("executorch.kernels.quantized")
    tosaic, *folders = sys.argv[1:]
    with tempfile.TemporaryDirectory() as work:
        for folder in [export_ports(Path(work) / "ports"), *map(Path, folders)]:
            for check in (check_tflite, check_c, check_ethos_u_pte, check_vgf):
                check(Model(tosaic, folder, Path(work)))
                print(f"{folder.name}: {check.__name__} passed", flush=True)


if __name__ == "__main__":
    main()
