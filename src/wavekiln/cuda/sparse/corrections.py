"""L2 normalisation and edge bias, with their gradients."""

from typing import Any

import numpy as np

from wavekiln.cuda.arrays import DeviceArray
from wavekiln.cuda.device import HostArray
from wavekiln.cuda.queues import WARP, AnyArray, Queue, bits_of
from wavekiln.cuda.sources import specialised
from wavekiln.cuda.sparse.groups import members_of


class Units:
    """Sees weights as [cells, `before`, outputs, the rest]. `units` numbers [cells, outputs]."""

    def __init__(self, queue: Queue, units: HostArray, before: int, count: int) -> None:
        self._shape, self._count = (before, units.shape[1]), count
        self._leading = units.size * before
        self._tables = list(map(queue.table, members_of(units, count)))

    def normalize(
        self,
        queue: Queue,
        weights: AnyArray,
        gain: AnyArray | None,
        epsilon: float,
        gradient: AnyArray | None = None,
    ) -> tuple[DeviceArray, DeviceArray]:
        """The normalised weights; or, given their `gradient`, those of `weights` and `gain`."""
        real, operands = _widened(queue, weights, gain, gradient)
        results = queue.empty(weights.shape, real), queue.empty((self._count,), real)
        sizes = *self._shape, weights.size // self._leading
        source = specialised("normalization.cuh", Real=real)
        arguments = *sizes, *self._tables, bits_of(epsilon), *operands, *results
        queue.each(source, "normalize", self._count * WARP, *arguments)
        return queue.dense(results[0], weights.dtype), results[1]


class Edges:
    def __init__(self, queue: Queue, group_of: HostArray, channels_last: bool) -> None:
        self._channels_last, self._groups = bool(channels_last), int(group_of.max()) + 1
        self._group_of = queue.table(group_of)
        self._members = list(map(queue.table, members_of(group_of, self._groups)))

    def correct(
        self, queue: Queue, x: AnyArray, gain: AnyArray, bias: AnyArray | None
    ) -> DeviceArray:
        real, operands = _widened(queue, x, gain, bias)
        result = queue.empty(x.shape, real)
        arguments = *self._sizes(x), self._group_of, *operands, result
        queue.each(self._source(real), "correct", x.size, *arguments)
        return queue.dense(result, x.dtype)

    def gradients(
        self, queue: Queue, dy: AnyArray, x: AnyArray, gain: AnyArray
    ) -> list[DeviceArray]:
        """Returns the gradients of the gain and of the bias."""
        real, operands = _widened(queue, x, dy, gain)
        results = queue.empty(gain.shape, real), queue.empty(gain.shape, real)
        arguments = *self._sizes(x), *self._members, *operands[:2], *results
        queue.each(self._source(real), "gradients", gain.size * WARP, *arguments)
        return [queue.dense(result, gain.dtype) for result in results]

    def _sizes(self, x: AnyArray) -> tuple[int, ...]:
        return len(x), x.shape[-1 if self._channels_last else 1], self._group_of.size, self._groups

    def _source(self, real: np.dtype[Any]) -> str:
        return specialised("edge_bias.cuh", Real=real, CHANNELS_LAST=self._channels_last)


def _widened(
    queue: Queue, *operands: AnyArray | None
) -> tuple[np.dtype[Any], list[DeviceArray | None]]:
    real = np.result_type(np.float32, *(x.dtype for x in operands if x is not None))
    return real, [None if x is None else queue.dense(x, real) for x in operands]
