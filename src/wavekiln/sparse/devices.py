"""Where an operator runs."""

import copy
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from wavekiln.cuda.arrays import on_gpu
from wavekiln.cuda.device import gpu_index
from wavekiln.cuda.opening import open_device
from wavekiln.cuda.queues import Queue
from wavekiln.errors import InputError, UnsupportedError

Backend = TypeVar("Backend")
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


class Operator(Generic[Backend]):
    """Checks its arguments, and leaves the work to the back end of its device."""

    _cpu: Backend

    def __init__(self, device: object) -> None:
        self._gpu, self._tables = _opened(device), PerGpu()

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

    def _gpu_backend(self, queue: Queue) -> Backend:
        raise NotImplementedError

    def _backend_for(self, **given: Any) -> tuple[Backend, list[Any]]:
        """Returns the back end of one call, and the operands. Those on a GPU are `DeviceArray`s."""
        if self._gpu is not None:
            queue = Queue(open_device(self._gpu), *given.values())
            operands = [queue.borrow(name, x) if on_gpu(x) else x for name, x in given.items()]
            return self._gpu_backend(queue), operands
        for name, x in given.items():
            if on_gpu(x):
                raise InputError(f"{name} is on a GPU; make the operator with device='cuda'")
        return self._cpu, list(given.values())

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
