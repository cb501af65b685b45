"""The process-wide table of packed functions by dotted name, shared by Python and C."""

from collections.abc import Callable
from types import ModuleType
from typing import Literal, overload

import wavekiln.ops  # noqa: F401  # registers `ops.*`, which C may look up at any time
from wavekiln.runtime import _bridge
from wavekiln.runtime._bridge import Device, Function, Library

__all__ = ["Device", "Function", "Library", "bind", "get", "names", "register", "remove"]


@overload
def get(name: str, allow_missing: Literal[False] = False) -> Function: ...
@overload
def get(name: str, allow_missing: bool) -> Function | None: ...
def get(name: str, allow_missing: bool = False) -> Function | None:
    """The function of that name. An unknown name raises ValueError unless it is allowed."""
    function = _bridge.get_function(name)
    if function is None and not allow_missing:
        from difflib import get_close_matches

        hint = "".join(f"; did you mean {near!r}?" for near in get_close_matches(name, names(), 1))
        raise ValueError(f"expected a registered name, got {name!r}{hint}")
    return function


def names() -> list[str]:
    """Every registered name, sorted."""
    return _bridge.function_names()


def register(name: str, function: Callable[..., object], override: bool = False) -> None:
    """Registers a library's function or a Python callable. A taken name raises ValueError."""
    _bridge.register_function(name, function, override)


def remove(name: str) -> bool:
    """Whether the name existed. Functions that were already looked up keep working."""
    return _bridge.remove_function(name)


def bind(prefix: str, module: ModuleType) -> None:
    """Makes each `prefix.name` with no further dot an attribute of `module`, as it is now."""
    for name in names():
        parent, _, attribute = name.rpartition(".")
        if parent == prefix and (function := get(name, allow_missing=True)):
            setattr(module, attribute, function)
