import os
from collections.abc import Callable
from typing import Any, final

@final
class Function:
    """A packed function: C code from a library, or a registered Python callable."""

    def __call__(self, *args: object, **keywords: object) -> Any:
        """Only the operators of `wk.ops` take keywords."""
    def bind(self, *leading_args: object) -> Function:
        """The same function with its first arguments converted once and kept alive."""
    def call_with_feeds(
        self,
        feeds: object,
        inputs: tuple[tuple[str, object, tuple[int | str, ...]], ...],
        result_names: tuple[str, ...],
        /,
    ) -> dict[str, Any] | None:
        """Takes the arguments from a dict, and names the results.

        Each input is a name, a dtype and a shape. Unless `feeds` holds just those, as dense NumPy
        arrays, nothing is called and the result is None.
        """

@final
class Library:
    """A shared library, loaded until the last of its functions and owned results is gone."""

    def __init__(self, path: str | os.PathLike[str]) -> None: ...
    def function(self, symbol: str) -> Function: ...

@final
class Device:
    """A device as DLPack numbers it: type 1 is the CPU, type 2 is CUDA."""

    def __init__(self, type: int, index: int = 0) -> None: ...
    @property
    def type(self) -> int: ...
    @property
    def index(self) -> int: ...

class BufferExporter:
    """Gives a subclass the buffer protocol, on the memory of what its `__array__` returns."""

    def __buffer__(self, flags: int, /) -> memoryview: ...

def make_operator(definition: object) -> Function:
    """A function with its own table of kernels; `definition` is an `ops.definition.Definition`."""

def get_function(name: str) -> Function | None: ...
def register_function(name: str, function: Callable[..., object], override: bool) -> None: ...
def remove_function(name: str) -> bool: ...
def function_names() -> list[str]: ...
