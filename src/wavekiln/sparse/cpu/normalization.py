"""L2 normalisation and its gradient."""

from dataclasses import dataclass, field

import numpy as np

from wavekiln.ir import Array
from wavekiln.operators.arithmetic import maximum, sqrt, where
from wavekiln.operators.indexing import gather, scatter
from wavekiln.operators.shapes import full
from wavekiln.operators.traced import Traced
from wavekiln.sparse.kernels import Kernels, as_type


@dataclass(eq=False)
class CpuNormalizer:
    units: Array
    before: int
    count: int
    _kernels: Kernels = field(default_factory=Kernels, init=False)

    def forward(self, weights: Array, gain: Array | None, epsilon: float) -> Array:
        def normalized(v: Traced, gains: Traced, floor: Traced, units: Traced) -> Traced:
            squares = self._sums(v * v, units)
            return v * _spread(gains / sqrt(maximum(squares, floor)), units)

        operands = self._arrays(weights, gain, epsilon)
        result = self._kernels.run("forward", normalized, operands)
        return as_type(result, weights.dtype).reshape(weights.shape)

    def backward(
        self, gradient: Array, weights: Array, gain: Array | None, epsilon: float
    ) -> tuple[Array, Array | None]:
        def gradients(
            dw: Traced, v: Traced, gains: Traced, floor: Traced, units: Traced
        ) -> tuple[Traced, Traced]:
            squares, along = self._sums(v * v, units), self._sums(dw * v, units)
            norms = sqrt(maximum(squares, floor))
            radial = where(squares < floor, 0, along / maximum(squares, floor))
            return (dw - v * _spread(radial, units)) * _spread(gains / norms, units), along / norms

        operands = self._arrays(weights, gain, epsilon)
        dv, dgain = self._kernels.run(
            "backward", gradients, [gradient.reshape(operands[0].shape), *operands]
        )
        dv = as_type(dv, weights.dtype).reshape(weights.shape)
        return dv, None if gain is None else as_type(dgain, operands[1].dtype)

    def _arrays(self, weights: Array, gain: Array | None, epsilon: float) -> list[Array]:
        gains = np.ones(self.count, "f4") if gain is None else gain
        cells = weights.reshape(len(self.units), self.before, self.units.shape[1], -1)
        floor = np.array([epsilon], np.result_type(weights.dtype, np.float32))
        return [cells, gains, floor, self.units]

    def _sums(self, terms: Traced, units: Traced) -> Traced:
        return scatter(full((self.count,), 0, terms.dtype), [units], terms.sum((1, 3)), "add")


def _spread(per_unit: Traced, units: Traced) -> Traced:
    return gather(per_unit, [units])[:, None, :, None]
