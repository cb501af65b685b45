"""The ways between real numbers and a tensor's codes, rounded as LiteRT's reference kernels do."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.tflite.tensors import Grid
from wavekiln.operators.arithmetic import clip, floor, tanh, where
from wavekiln.operators.fixed_point import round_away
from wavekiln.operators.rescaling import rescale
from wavekiln.operators.traced import Traced

NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
_RANGES = {NONE: (None, None), RELU: (0, None), RELU_N1_TO_1: (-1, 1), RELU6: (0, 6)}

Range = tuple[int | None, int | None]


def activation_range(activation: int) -> Range:
    if activation not in _RANGES:
        raise UnsupportedError(f"the fused activation {activation} is not supported here")
    return _RANGES[activation]


def activated(x: Traced, activation: int) -> Traced:
    return clip(x, *activation_range(activation))


def cell_activation(activation: int) -> Callable[[Traced], Traced]:
    """Only the recurrent layers take tanh as their fused activation."""
    return tanh if activation == TANH else lambda x: activated(x, activation)


def clamped(codes: Traced, result: Grid, bounds: Range = (None, None)) -> Traced:
    """Wide codes in the type of `result`, held within that and within real `bounds`."""
    limits = np.iinfo(result.dtype)

    def code(bound: int | None, default: int) -> int:
        if bound is None:
            return default
        steps = round_away(np.clip(bound / result.single_scale, -(2.0**32), 2.0**32))
        return min(max(int(steps) + result.zero, limits.min), limits.max)

    low, high = code(bounds[0], limits.min), code(bounds[1], limits.max)
    return clip(codes, low, high).astype(result.dtype)


def coded(steps: Traced, result: Grid, activation: int = NONE) -> Traced:
    """The codes that lie so many steps from the zero point of `result`."""
    codes = steps + result.zero if result.zero else steps
    return clamped(codes, result, activation_range(activation))


def recoded(
    x: Traced,
    factor: ArrayLike,
    result: Grid,
    activation: int = NONE,
    scaled: Callable[[Traced, ArrayLike, int, bool], Traced] = rescale,
) -> Traced:
    """The codes that lie `x * factor` steps from the zero point of `result`."""
    bounds = activation_range(activation)
    is_rectified = bounds[0] == 0 or result.zero == np.iinfo(result.dtype).min
    return clamped(scaled(x, factor, result.zero, is_rectified), result, bounds)


def coded_sum(steps: Traced, terms: Grid, result: Grid) -> Traced:
    """The codes of a sum of bytes, rounded as in TFLite Micro's `ADD_N` and `CUMSUM`.

    Those keep 19 binary places in 32 bits. A sum too large for that keeps none here.
    """
    places, factor = 19, terms.scale / result.scale
    fine = recoded(steps * 2**places, factor / 2**places, result)
    return where(abs(steps) < 2 ** (31 - places), fine, recoded(steps, factor, result))


def nearest(x: Traced) -> Traced:
    """C's `round`, with zero for NaN. A whole half would lift the float just below it."""
    size = floor(abs(x) + np.nextafter(np.float32(0.5), np.float32(0)))
    return where(x > 0, size, where(x < 0, -size, 0))


def check_types(*tensors: Grid) -> None:
    if len(names := dict.fromkeys(x.dtype.name for x in tensors)) > 1:
        raise UnsupportedError(f"it mixes {' and '.join(names)}")


def check_symmetric(*tensors: Grid) -> None:
    for tensor in tensors:
        if tensor.dtype == np.int16 and tensor.zero:
            raise ModelError(f"{tensor.declaration.name!r} is int16, so its zero point must be 0")


def exponent_of(scale: float) -> int | None:
    """The power of two that a scale is, to LiteRT's tolerance."""
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None
