"""Edge bias and its gradients."""

from dataclasses import dataclass, field

import numpy as np

from wavekiln.ir import Array
from wavekiln.operators.indexing import scatter, take
from wavekiln.operators.shapes import full, moveaxis, pad_axis
from wavekiln.operators.traced import Traced
from wavekiln.sparse.kernels import Kernels, as_type


@dataclass(eq=False)
class CpuEdgeBias:
    group_of: Array  # -1 in the interior
    groups: int
    channels_last: bool
    _kernels: Kernels = field(default_factory=Kernels, init=False)

    def fprop(self, x: Array, gain: Array, bias: Array) -> Array:
        if not self.groups or not x.size:
            return np.array(x)

        def corrected(x: Traced, gain: Traced, bias: Traced, groups: Traced) -> Traced:
            return x * self._spread(gain, groups, 1) + self._spread(bias, groups, 0)

        y = self._kernels.run("fprop", corrected, [x, gain, bias, self.group_of], {0: 0})
        return as_type(y, x.dtype)

    def bprop(self, dy: Array, x: Array, gain: Array) -> tuple[Array, Array, Array]:
        if not self.groups or not x.size:
            return np.array(dy), np.zeros_like(gain), np.zeros_like(gain)

        def gradients(dy: Traced, x: Traced, gain: Traced, groups: Traced) -> tuple[Traced, ...]:
            dx = dy * self._spread(gain, groups, 1)
            return dx, self._sums(dy * x, groups), self._sums(dy, groups)

        operands = [dy, x, gain, self.group_of]
        dx, dgain, dbias = self._kernels.run("bprop", gradients, operands, {0: 0, 1: 0})
        return as_type(dx, dy.dtype), as_type(dgain, gain.dtype), as_type(dbias, gain.dtype)

    def _spread(self, parameter: Traced, groups: Traced, interior: float) -> Traced:
        """The index -1 finds the interior's value, which is appended."""
        axis = 0 if self.channels_last else 1
        return take(pad_axis(parameter, axis, 0, 1, value=interior), groups, axis)

    def _sums(self, terms: Traced, groups: Traced) -> Traced:
        places = terms.sum(0) if self.channels_last else moveaxis(terms.sum(0), 0, -1)
        zeros = full((self.groups + 1, places.shape[-1]), 0, terms.dtype)
        sums = scatter(zeros, [groups], places, "add")[: self.groups]
        return sums if self.channels_last else sums.T
