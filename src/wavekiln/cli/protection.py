"""Keeps every command from writing over the files that it was given to read."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from wavekiln.errors import InputError
from wavekiln.files import check_output, protecting

# The parameters that name what a command writes. Any other path is an input, so a command that
# forgets this list refuses too much and loses nothing.
OUTPUT_PARAMETERS = ("destination", "output", "folder", "plot", "html")


def protecting_inputs(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def protected(**given: Any) -> None:
        inputs: list[Path] = []
        outputs: list[Path] = []
        for name, value in given.items():
            values = value if isinstance(value, list) else [value]
            paths = [x for x in values if isinstance(x, Path)]
            (outputs if name in OUTPUT_PARAMETERS else inputs).extend(paths)
        with protecting(*inputs):
            check_outputs(*outputs)
            command(**given)

    return protected


def check_outputs(*outputs: Path) -> None:
    """Writing checks too, but only after all the work."""
    if len({os.path.realpath(path) for path in outputs}) < len(outputs):
        raise typer.BadParameter(f"cannot write {outputs[-1]}: it is given for two outputs")
    try:
        for path in outputs:
            check_output(path)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None
