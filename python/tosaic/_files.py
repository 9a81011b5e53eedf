"""Turning PyTorch's objects into the files that the command reads."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from torch.export import ExportedProgram

PathLike: TypeAlias = str | os.PathLike[str]
Model: TypeAlias = "ExportedProgram | PathLike"
# A path; one batch (an array or a tensor, a tuple of them in order, or a mapping by name); or any other
# iterable of batches, such as a DataLoader.
Data: TypeAlias = PathLike | Mapping[str, Any] | Iterable[Any]


def model_file(model: Model, folder: Path) -> Path:
    if isinstance(model, str | os.PathLike):
        return Path(model).absolute()
    if not hasattr(model, "graph_signature"):
        raise TypeError(
            f"expected an exported program or the path of a model, not {type(model).__name__}; "
            "call torch.export.export(model.eval(), example_inputs) first"
        )
    import torch

    torch.export.save(model, folder / "model.pt2")
    return folder / "model.pt2"


def input_count(model: Model) -> int | None:
    """How many tensors the model takes, if that is known without reading a file."""
    if isinstance(model, str | os.PathLike):
        return None
    names = model.graph_signature.user_inputs
    inputs = (node for node in model.graph.nodes if node.op == "placeholder" and node.name in names)
    return sum(hasattr(node.meta.get("val"), "shape") for node in inputs)


def data_file(data: Data, folder: Path, inputs: int | None) -> Path:
    """Writes one batch at a time. A loader's arrays after the first `inputs` are labels, and are dropped."""
    if isinstance(data, str | os.PathLike):
        return Path(data).absolute()
    batches: Iterable[Any] = data
    if _is_array(data) or isinstance(data, tuple | Mapping):
        # A tuple may also be samples, as `Tensor.split` gives them. Given all, the command says so.
        batches, inputs = [data], None
    folder = folder / "data"
    folder.mkdir()
    for index, batch in enumerate(batches):
        if isinstance(batch, Mapping):
            arrays = {name: _to_numpy(value) for name, value in batch.items() if _is_array(value)}
            np.savez(folder / f"batch-{index}.npz", **arrays)
        else:
            np.savez(folder / f"batch-{index}.npz", *list(_leaves(batch))[:inputs])
    if not any(folder.iterdir()):
        raise ValueError("the data has no batches")
    return folder


def replace_all(files: Iterable[Path], folder: Path, inputs: Container[Path]) -> None:
    """Copies the files beside their places in `folder`, and puts them there only when all are whole."""
    with ExitStack() as drafts:
        moves = []
        for file in files:
            destination = (folder / file.name).resolve()
            if destination.exists() and not destination.is_file():
                raise OSError(0, f"{destination} is not a regular file")
            if destination in inputs:
                raise OSError(0, f"{destination} is also an input")
            beside = drafts.enter_context(
                tempfile.TemporaryDirectory(prefix=".tosaic-", dir=destination.parent)
            )
            moves.append((shutil.copy(file, beside), destination))
        if sys.platform != "win32":
            turn = os.open(folder, os.O_RDONLY)
            drafts.callback(os.close, turn)
            _wait_for_turn(turn)
        for draft, destination in moves:
            os.replace(draft, destination)


def _wait_for_turn(folder: int) -> None:
    """Takes the lock that the command holds while it puts its files in place, and waits no longer than it."""
    import fcntl

    for _ in range(500):
        try:
            return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.01)
        except OSError:
            return None


def _is_array(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def _leaves(batch: object) -> Iterator[Any]:
    if _is_array(batch):
        yield _to_numpy(batch)
    elif isinstance(batch, tuple | list | Mapping):
        for part in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _leaves(part)


def _to_numpy(array: Any) -> Any:
    if not hasattr(array, "detach"):
        return np.asarray(array)
    tensor = array.detach().cpu()
    # NumPy has no bfloat16.
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()
