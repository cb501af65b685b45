"""The arithmetic: which real numbers the integers of a tensor stand for."""

from dataclasses import dataclass

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.ir import Array
from wavekiln.quantize.layers import QuantizableLayer

STEPS = 255
LARGEST_BIAS = 2**30  # leaves half of an int32 for the sum
SMALLEST_SCALE = 1e-18  # the product of two is still a normal float32


@dataclass(frozen=True)
class Grid:
    """Code q of an activation, from 0 to `STEPS`, stands for `scale` * (q - `zero`)."""

    scale: float
    zero: int

    @staticmethod
    def spanning(low: float, high: float) -> "Grid":
        """Zero is always on the grid, because padding needs it."""
        low, high = min(low, 0.0), max(high, 0.0)
        scale = float(np.float32(max((high - low) / STEPS, SMALLEST_SCALE) if high > low else 1))
        return Grid(scale, round(-low / scale))

    def rounded(self, values: Array) -> Array:
        steps: Array = np.clip(np.rint(values / self.scale), -self.zero, STEPS - self.zero)
        return steps * self.scale

    def lies_within(self, low: float, high: float) -> bool:
        """Whether saturating to this grid makes a clip to these bounds idle."""
        first, last = np.rint(np.array([low, high]) / self.scale) + self.zero
        return bool(first <= 0 and last >= STEPS)


@dataclass(frozen=True)
class Integers:
    values: Array
    scales: Array  # per output channel


def quantized_weights(
    layer: QuantizableLayer, source: Grid, bits: int
) -> tuple[Integers, Integers | None]:
    """Symmetric int8 weights, and the int32 bias in units of the sum."""
    if not all(np.isfinite(x).all() for x in (layer.weight, layer.bias) if x is not None):
        raise ModelError(f"the layer of {layer.name!r} has weights that are not finite")
    others = tuple(axis for axis in range(layer.weight.ndim) if axis != layer.axis)
    scales = np.abs(layer.weight).max(others).astype(np.float64) / (2 ** (bits - 1) - 1)
    # An empty channel borrows its neighbours' scale, which keeps the rescaling factor ordinary.
    scales = np.where(scales > 0, scales, scales.max() or 1)
    if layer.bias is not None:  # a channel with tiny weights must still hold its bias
        scales = np.maximum(scales, np.abs(layer.bias, dtype=float) / source.scale / LARGEST_BIAS)
    scales = np.maximum(scales, SMALLEST_SCALE).astype(np.float32)
    weights = Integers(np.rint(layer.weight / layer.per_channel(scales)).astype(np.int8), scales)
    if layer.bias is None:
        return weights, None
    units = scales * np.float32(source.scale)
    return weights, Integers(np.rint(layer.bias.astype(float) / units).astype(np.int32), units)
