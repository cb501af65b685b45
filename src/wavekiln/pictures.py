"""What all plots share: Matplotlib, which is an extra, and the formats of their files."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from wavekiln.errors import Error, InputError, install_hint

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")


def new_figure(width: float, height: float) -> "Figure":
    """Makes an empty figure, whose size is given in inches."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise Error(f"a plot needs Matplotlib; {install_hint('plot')}") from None
    return Figure((width, height), layout="constrained")


def picture_format(path: str | os.PathLike[str]) -> str:
    if (suffix := Path(path).suffix.lower()[1:]) not in FORMATS:
        raise InputError(f"cannot plot to {os.fspath(path)}: use .png, .svg or .pdf")
    return suffix
