"""Where in the user's code an operator or a test comes from."""

import ast
import itertools
import linecache
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import FrameType

import torch

TORCH_FOLDER = f"{Path(torch.__file__).parent}{os.sep}"
OWN_FOLDER = f"{Path(__file__).parents[2]}{os.sep}"


@dataclass(frozen=True)
class Location:
    line: str = ""  # such as "codec.py:42"
    layer: str = ""  # the path of the submodule
    is_assertion: bool = False  # Such a statement only raises an exception or goes on.
    is_compound: bool = False  # One of its tests may fail without the whole doing so.

    def __str__(self) -> str:
        return " in ".join(filter(None, (self.line, self.layer))) or "forward"


# An interpreter of stored code sets this, since the stack then shows only the interpreter.
stored_location: ContextVar[Location | None] = ContextVar("location", default=None)


def locate(outermost: FrameType, layers: Mapping[int, str]) -> Location:
    """The innermost line that is not PyTorch's own, and the innermost of `layers`, by their ids."""
    if location := stored_location.get():
        return location
    line, layer, kind = "", None, None
    for frame in frames_within(outermost):
        file = frame.f_code.co_filename
        if file.startswith(OWN_FOLDER):
            continue
        if kind is None and not is_glue(frame):
            kind = _statement_kind(file, frame.f_lineno)
        if not line and not file.startswith(TORCH_FOLDER):
            line = f"{Path(file).name}:{frame.f_lineno}"
        if layer is None and frame.f_code.co_name == "_call_impl":
            layer = layers.get(id(frame.f_locals.get("self")))
        if line and layer is not None:
            break
    return Location(line, layer or "", *kind or ())


@lru_cache(maxsize=1 << 12)
def _statement_kind(file: str, line: int) -> tuple[bool, bool]:
    """Whether the line is in an `assert` or the test of an `if` that raises, and a compound one."""
    for first, last, is_compound in _assertions(file):
        if first <= line <= last:
            return True, is_compound
    return False, False


@lru_cache(maxsize=64)
def _assertions(file: str) -> list[tuple[int, int, bool]]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # The file has changed since it was imported.
        return []
    found = []
    for node in ast.walk(tree):
        match node:
            case ast.Assert(test) | ast.If(test, [ast.Raise()], []):
                kinds = ast.Or if isinstance(node, ast.Assert) else ast.And
                is_compound = any(
                    isinstance(x, kinds | ast.In | ast.NotIn | ast.IfExp) for x in ast.walk(test)
                )
                found.append((test.lineno, test.end_lineno or test.lineno, is_compound))
    return found


def frames_within(outermost: FrameType | None) -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame and frame is not outermost:
        yield frame
        frame = frame.f_back


def is_glue(frame: FrameType) -> bool:
    """Whether it only passes a call on. PyTorch's layers, in contrast, compute as users do."""
    file = frame.f_code.co_filename
    is_layer = file.startswith(f"{TORCH_FOLDER}nn{os.sep}")
    return file.startswith((OWN_FOLDER, TORCH_FOLDER)) and not is_layer


def is_floor_division() -> bool:
    """Whether PyTorch's symbolic numbers are in the midst of a `//`."""
    codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
    own = itertools.takewhile(lambda x: x.co_filename.startswith((TORCH_FOLDER, OWN_FOLDER)), codes)
    return any(code.co_name in ("__floordiv__", "__rfloordiv__") for code in own)
