"""From the MODEL argument and its flags to a bundle or a model."""

from pathlib import Path
from typing import TYPE_CHECKING

from wavekiln.cli.model_flags import ModelFlags
from wavekiln.cli.progress import progress_bar

if TYPE_CHECKING:
    from wavekiln.bundle import Bundle
    from wavekiln.model import Model


def open_bundle(path: Path, flags: ModelFlags) -> "Bundle":
    """Needs no C compiler."""
    if path.is_dir():
        from wavekiln.bundle import read_bundle

        flags.require_none(path)
        return read_bundle(path)
    from wavekiln.compiler.driver import make_bundle

    with progress_bar() as progress:
        return make_bundle(path, flags.options(), progress)


def open_model(path: Path, flags: ModelFlags) -> "Model":
    if path.is_dir():
        from wavekiln.model import load

        flags.require_none(path)
        return load(path)
    from wavekiln.compiler.driver import make_model

    with progress_bar() as progress:
        return make_model(path, flags.options(), progress)
