"""Calling the `tosaic` command that the wheel installs."""

import json
import os
import subprocess
import warnings
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, TypedDict

Flag = str | int | float | bool | os.PathLike[str] | Iterable[str | int | float] | None

REFUSED, WRONG_USAGE = 1, 2


class Diagnostic(TypedDict):
    """One refusal or warning. `message` is the whole text, and the rest are its known parts."""

    message: str
    kind: str | None
    help: list[str]
    layer: str | None
    operator: str | None
    file: str | None
    line: int | None


class Error(Exception):
    """tosaic refused; the text says why, and what to do.

    `kind` is `bad_input`, `unsupported`, `over_budget`, `tool` or `bug`. `layer` is the first layer at fault,
    if there is one, and `diagnostics` has every reason.
    """

    def __init__(
        self, *args: object, kind: str = "bad_input", diagnostics: Sequence[Diagnostic] = ()
    ) -> None:
        super().__init__(*args)
        self.kind = kind
        self.diagnostics = list(diagnostics)
        self.layer = next((reason["layer"] for reason in diagnostics if reason["layer"]), None)
        self.help = [line for reason in diagnostics for line in reason["help"]]


def executable() -> Path:
    """`TOSAIC_EXECUTABLE` if that is set, and else the command that was installed with this package."""
    if chosen := os.environ.get("TOSAIC_EXECUTABLE"):
        return Path(chosen)
    for distribution in metadata.distributions(name="tosaic"):
        for file in distribution.files or []:
            if file.name in ("tosaic", "tosaic.exe"):
                return Path(file.locate()).resolve()
    raise Error(
        "the tosaic command was not installed with this package; set TOSAIC_EXECUTABLE to its path",
        kind="tool",
    )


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


def call(*arguments: str | Path) -> Any:
    """What the command prints as JSON. Its notes and warnings become a Python warning."""
    command = [executable(), *(word for word in arguments if word != "--json"), "--json"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    message = done.stderr.strip()
    if done.returncode != 0:
        message = message.removeprefix("error: ") or f"tosaic ended with status {done.returncode}"
        if done.returncode == REFUSED and done.stdout:
            diagnostics = json.loads(done.stdout)["errors"]
            raise Error(message, kind=diagnostics[0]["kind"], diagnostics=diagnostics)
        raise Error(message, kind="bad_input" if done.returncode == WRONG_USAGE else "bug")
    if message:
        warnings.warn(message, stacklevel=3)
    return json.loads(done.stdout)
