"""Gives a convolution whose products cancel each other the range of a direct sum.

Such products turn an infinity or an overflow into NaN. So a signal with huge numbers is scaled
down by a power of two, and the outputs whose windows are not finite are summed directly. Those need
only the weights' signs, which take a twelfth of the weights' room.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wavekiln.operators.arithmetic import isfinite, where
from wavekiln.operators.control import repair
from wavekiln.operators.reductions import reduce
from wavekiln.operators.shapes import full, moveaxis
from wavekiln.operators.traced import Traced, apply, constant
from wavekiln.primitives import Window
from wavekiln.primitives.packing import SignCodes
from wavekiln.primitives.reduction import UnpackingContract
from wavekiln.schedule.algorithms.matching import WeightProduct

HEADROOM = 2.0**32  # The layer may magnify its signal so much before anything overflows.
ORDINARY = 2.0**128 / HEADROOM


@dataclass(frozen=True)
class RangeGuard:
    signal: Traced
    is_ordinary: Traced
    scale: Traced  # The layer must multiply its signal by this before it adds anything.

    @staticmethod
    def of(signal: Traced) -> RangeGuard:
        is_ordinary, one = _is_ordinary(signal), constant(1, np.float32)

        def scale() -> Traced:
            return where(_is_ordinary(where(isfinite(signal), signal, 0)), one, 1 / HEADROOM)

        return RangeGuard(signal, is_ordinary, repair(is_ordinary, one, scale))

    def repaired(
        self,
        result: Traced,
        layer: WeightProduct,
        weights: Traced,
        windows: Sequence[Window],
        tap: int,
    ) -> Traced:
        """`windows` make the layer's data from the signal, and `tap` labels three of its taps."""
        signs = apply(SignCodes(), moveaxis(weights, layer.weight_labels.index(tap), -1))
        one = full([1] * signs.ndim, 1, weights.dtype)
        tiny = full(one.shape, 1 / HEADROOM, weights.dtype)
        sides = (layer.data_labels, layer.weight_labels)
        left, right = (tuple(label for label in side if label != tap) for side in sides)
        contract = UnpackingContract(left, right, layer.result_labels)

        def mended() -> Traced:
            data = self.signal
            for window in windows:
                data = apply(window, data)
            data = moveaxis(data, layer.data_labels.index(tap), 0)
            # Tiny factors keep the finite terms from overflowing.
            signed = apply(contract, data, signs, tiny, one).reshape(result.shape)
            return where(isfinite(result), result / self.scale, signed * np.inf)

        return repair(self.is_ordinary, result, mended)


def _is_ordinary(signal: Traced) -> Traced:
    """A sum is quicker than a maximum that passes on NaN."""
    return reduce("add", abs(signal)) < ORDINARY
