"""Where an operator runs."""

import copy
from collections.abc import Callable
from typing import Any, Self, TypeAlias, TypeVar

from wavekiln.cuda.arrays import on_gpu
from wavekiln.cuda.device import gpu_index
from wavekiln.cuda.opening import open_device
from wavekiln.cuda.queues import Queue
from wavekiln.errors import InputError, UnsupportedError

# A NumPy array, or a `DeviceArray` if an operand was on the GPU.
Result: TypeAlias = Any
Tables = TypeVar("Tables")


class PerGpu:
    """What an operator keeps on each GPU that it has run on."""

    def __init__(self) -> None:
        self._made: dict[object, Any] = {}

    def get(self, queue: Queue, make: Callable[[], Tables]) -> Tables:
        if queue.device not in self._made:
            self._made[queue.device] = make()
        tables: Tables = self._made[queue.device]
        return tables

    def __reduce__(self) -> tuple[type["PerGpu"], tuple[()]]:
        return PerGpu, ()


class Operator:
    _gpu: int | None = None

    def __init__(self, device: object) -> None:
        self._gpu, self._tables = _opened(device), PerGpu()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_tables": PerGpu()} | state)  # a pickle may lack it

    @property
    def device(self) -> str:
        return "cpu" if self._gpu is None else f"cuda:{self._gpu}"

    def to(self, device: object) -> Self:
        """The same operator on `device`. The two share their compiled kernels."""
        if (gpu := _opened(device)) == self._gpu:
            return self
        moved = copy.copy(self)
        moved._gpu = gpu
        return moved

    def _operands(self, **given: Any) -> tuple[Queue | None, list[Any]]:
        """On a GPU: the call's queue, and `DeviceArray`s in place of the arrays that are there."""
        if self._gpu is not None:
            queue = Queue(open_device(self._gpu), *given.values())
            return queue, [queue.borrow(name, x) if on_gpu(x) else x for name, x in given.items()]
        for name, x in given.items():
            if on_gpu(x):
                raise InputError(f"{name} is on a GPU; make the operator with device='cuda'")
        return None, list(given.values())

    def _saving_queue(self) -> Queue:
        if self._gpu is None:
            raise UnsupportedError(
                "only an operator with device='cuda' saves itself; for the processor, "
                "compile a layer of wavekiln.sparse.nn and save that model"
            )
        return Queue(open_device(self._gpu))


def _opened(device: object) -> int | None:
    if (gpu := gpu_index(device)) is not None:
        open_device(gpu)
    return gpu
