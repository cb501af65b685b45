"""L2 normalisation of weights, unit by unit, and its gradient."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from wavekiln.cuda.queues import Queue
from wavekiln.cuda.sparse.corrections import Units
from wavekiln.errors import InputError
from wavekiln.ir import Array
from wavekiln.sparse.backends import NormalizerBackend, Result
from wavekiln.sparse.cpu.normalization import CpuNormalizer
from wavekiln.sparse.devices import Operator
from wavekiln.sparse.gpu import GpuNormalizer
from wavekiln.sparse.kernels import floats

EPSILON = 1e-12

# Gets weights or their gradient, and its name. Returns the array, if it has the right shape.
Check: TypeAlias = Callable[[Any, str], Array]


def _any_shape(given: Any, name: str) -> Array:
    return floats(name, given)


class Normalizer(Operator[NormalizerBackend]):
    """Sees weights as [cells, `before`, outputs, the rest]. `units` numbers [cells, outputs]."""

    def __init__(self, units: Array, before: int, count: int) -> None:
        super().__init__("cpu")
        self.units, self.before, self.count = units, before, count
        self._cpu = CpuNormalizer(units, before, count)

    def forward(self, weights: Any, gain: Any, epsilon: float, check: Check = _any_shape) -> Result:
        backend, (weights, gain) = self._backend_for(weights=weights, gain=gain)
        weights, gain = check(weights, "weights"), self._checked_gain(gain, epsilon)
        return backend.forward(weights, gain, epsilon)

    def backward(
        self, gradient: Any, weights: Any, gain: Any, epsilon: float, check: Check = _any_shape
    ) -> tuple[Result, Result | None]:
        backend, (gradient, weights, gain) = self._backend_for(
            gradient=gradient, weights=weights, gain=gain
        )
        gradient, weights = check(gradient, "the gradient"), check(weights, "weights")
        gain = self._checked_gain(gain, epsilon)
        return backend.backward(gradient, weights, gain, epsilon)

    def _gpu_backend(self, queue: Queue) -> NormalizerBackend:
        units = self._tables.get(queue, lambda: Units(queue, self.units, self.before, self.count))
        return GpuNormalizer(queue, units)

    def _checked_gain(self, gain: Any, epsilon: float) -> Array | None:
        if not np.finfo(np.float32).tiny.item() <= epsilon < np.inf:
            raise InputError(f"epsilon must be a positive number that float32 holds, not {epsilon}")
        return None if gain is None else floats("gain", gain, [self.count])
