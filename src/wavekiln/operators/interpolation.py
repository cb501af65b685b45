"""Kernels that weigh the samples around a position."""

from dataclasses import dataclass

from wavekiln.operators.arithmetic import maximum, where
from wavekiln.operators.traced import Traced


@dataclass(frozen=True)
class Linear:
    radius = 1

    def __call__(self, offset: Traced) -> Traced:
        return maximum(1 - abs(offset), 0)


@dataclass(frozen=True)
class Cubic:
    """Keys's kernel, whose slope at a distance of one is `slope`."""

    slope: float = -0.75
    radius = 2

    def __call__(self, offset: Traced) -> Traced:
        distance = abs(offset)
        near = ((self.slope + 2) * distance - (self.slope + 3)) * distance * distance + 1
        far = self.slope * (distance - 1) * (distance - 2) * (distance - 2)
        return where(distance <= 1, near, where(distance < 2, far, 0))


Kernel = Linear | Cubic
