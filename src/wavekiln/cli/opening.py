"""From the MODEL argument and its flags to a bundle or a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from wavekiln.cli.model_flags import ModelFlags
from wavekiln.cli.progress import progress_bar
from wavekiln.errors import InputError

if TYPE_CHECKING:
    from wavekiln.bundle import Bundle
    from wavekiln.model import Model
    from wavekiln.model.native import Engine


def open_bundle(path: Path, flags: ModelFlags, is_profiled: bool = False) -> "Bundle":
    """Reads or generates the bundle, which needs no C compiler."""
    if path.is_dir():
        from wavekiln.bundle import read_bundle

        flags.require_none(path)
        return read_bundle(path)
    from wavekiln.compiler.driver import make_bundle

    with progress_bar() as progress:
        return make_bundle(
            flags.source(path), replace(flags.options(), is_profiled=is_profiled), progress
        )


def open_model(path: Path, flags: ModelFlags) -> "Model":
    if path.is_dir():
        from wavekiln.model import load

        flags.require_none(path)
        return load(path)
    from wavekiln.compiler.driver import make_model

    with progress_bar() as progress:
        return make_model(flags.source(path), flags.options(), progress)


def build(bundle: "Bundle") -> "Engine":
    from wavekiln.model.native import Engine

    with progress_bar() as progress:
        return Engine(bundle, lambda done, total: progress("compiling C", done / total))


def require_source(path: Path, user: str) -> None:
    if path.is_dir():
        raise typer.BadParameter(f"{user} needs a model's own file, but {path} is a folder")


@contextmanager
def blaming_inputs(path: Path | None) -> Iterator[None]:
    """Says where arrays that do not fit came from: that file, or else the built-in noise."""
    try:
        yield
    except InputError as error:
        if path:
            raise InputError(f"{path}: {error}") from error
        raise InputError(
            f"{error}; noise does not suit it, so give --inputs or --length"
        ) from error
