"""The errors that users see. Each message names its cause and needs no traceback."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """Base of every error about a model, an input or a toolchain."""


class ModelError(Error):
    """A model or bundle is missing, broken or inconsistent."""


class UnsupportedError(Error):
    """A valid model uses something that Wavekiln cannot compile."""


class InputError(Error):
    """An argument, array or sound file does not fit."""


class ToolchainError(Error):
    """The C compiler, the cache or an emulator is missing or failed."""


@contextmanager
def naming_the_file(source: object) -> Iterator[None]:
    try:
        yield
    except (ModelError, UnsupportedError, InputError) as error:
        if isinstance(source, str | os.PathLike):
            error.args = (f"{os.fspath(source)}: {error}",)
        raise
    except MemoryError as error:
        subject = os.fspath(source) if isinstance(source, str | os.PathLike) else "the model"
        raise ModelError(f"there is not enough memory to compile {subject}: {error}") from None


def is_debugging() -> bool:
    """Whether the user wants to see what lies behind a message."""
    return os.environ.get("WAVEKILN_DEBUG", "0") not in ("", "0")


def install_hint(extra: str) -> str:
    """The name on PyPI is not this project's, so the command names the source."""
    return f"in Wavekiln's source folder, run: pip install '.[{extra}]'"
