"""Builds the C of an operator, or finds it in the cache."""

from collections.abc import Mapping
from importlib.resources import files

from wavekiln.runtime._bridge import Function, Library
from wavekiln.toolchain.build import build_library


def runtime_file(path: str) -> str:
    return files("wavekiln.runtime").joinpath(path).read_text("utf-8")


def load_function(sources: Mapping[str, str], symbol: str) -> Function:
    """`sources` may include "wk_packed.h"."""
    header = {"wk_packed.h": runtime_file("include/wk_packed.h")}
    return Library(build_library({**sources, **header})).function(symbol)
