"""All that the back end asks of a GPU. The tests' emulator implements the same interface."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray

from wavekiln.errors import UnsupportedError

HostArray: TypeAlias = NDArray[Any]
FIRST_WITH_CLUSTERS = 90
EVERY_STREAM = -1  # for `synchronize`


@dataclass(frozen=True)
class Limits:
    architecture: int  # 90 is sm_90
    multiprocessors: int
    shared_bytes: int  # the most that one block can have


@dataclass(frozen=True)
class Grid:
    blocks: int
    threads: int
    shared_bytes: int = 0
    cluster: int = 1  # so many blocks in a row run at once, and see each other's shared memory
    is_cooperative: bool = False  # all blocks run at once


class Device(Protocol):
    """Streams and memory are plain handles and addresses. Work is queued unless said otherwise."""

    index: int
    limits: Limits

    def kernel(self, source: str, name: str) -> Any:
        """Compiles and loads `source`, the first time."""

    def capacity(self, kernel: Any, grid: Grid) -> int:
        """How many such blocks can be resident at once."""

    def launch(self, kernel: Any, grid: Grid, words: Sequence[int], stream: int) -> None:
        """A kernel's only parameter is a struct of 64-bit words."""

    def allocate(self, size: int, stream: int) -> int: ...

    def free(self, address: int, stream: int) -> None: ...

    def clear(self, address: int, size: int, stream: int) -> None: ...

    def upload(self, address: int, array: HostArray, stream: int) -> None:
        """Returns when it is done."""

    def download(self, array: HostArray, address: int, stream: int) -> None:
        """Returns when it is done."""

    def order(self, first: int, then: int) -> None:
        """Later work on the stream `then` waits for what is now on the stream `first`."""

    def synchronize(self, stream: int) -> None: ...


def gpu_index(device: object) -> int | None:
    """Returns the number of the GPU that `device` names, or None for the processor."""
    if str(device) == "cpu":
        return None
    if match := re.fullmatch(r"cuda(?::([0-9]{1,4}))?", str(device)):
        return int(match[1] or 0)
    raise UnsupportedError(f"this runs on 'cpu', 'cuda' or 'cuda:N', not on {str(device)!r}")
