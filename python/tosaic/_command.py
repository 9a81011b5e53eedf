"""Calling the `tosaic` command that the wheel installs."""

import os
import subprocess
import warnings
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path

Flag = str | int | float | bool | os.PathLike[str] | Iterable[str | int | float] | None


class Error(Exception):
    """tosaic refused; the text says why, and what to do."""


def executable() -> Path:
    """`TOSAIC_EXECUTABLE` if that is set, and else the command that was installed with this package."""
    if chosen := os.environ.get("TOSAIC_EXECUTABLE"):
        return Path(chosen)
    for distribution in metadata.distributions(name="tosaic"):
        for file in distribution.files or []:
            if file.name in ("tosaic", "tosaic.exe"):
                return Path(file.locate()).resolve()
    raise Error("the tosaic command was not installed with this package; set TOSAIC_EXECUTABLE to its path")


def flags(options: Mapping[str, Flag]) -> list[str]:
    """`weight_bits=4` becomes `--weight-bits=4`, a list is joined by commas, and True is a bare flag."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, os.PathLike):
            words.append(f"{flag}={Path(value).absolute()}")
        elif isinstance(value, Iterable) and not isinstance(value, str):
            words.append(f"{flag}={','.join(map(str, value))}")
        elif value is not None and value is not False:
            words.append(f"{flag}={value}")
    return words


def call(*arguments: str | Path) -> str:
    """The command's output. Its notes and warnings become a Python warning."""
    done = subprocess.run([executable(), *arguments], capture_output=True, encoding="utf-8", errors="replace")
    message = done.stderr.strip()
    if done.returncode != 0:
        raise Error(message.removeprefix("error: ") or f"tosaic ended with status {done.returncode}")
    if message:
        warnings.warn(message, stacklevel=3)
    return done.stdout
