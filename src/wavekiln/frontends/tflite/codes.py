"""The ways between real numbers and a tensor's codes, rounded as LiteRT's reference kernels do."""

import math
from collections.abc import Callable

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.tflite.tensors import Grid, Tensor
from wavekiln.ir import Array
from wavekiln.operators.arithmetic import clip, floor, tanh, where
from wavekiln.operators.fixed_point import round_away
from wavekiln.operators.indexing import gather
from wavekiln.operators.traced import Traced, constant
from wavekiln.primitives.known import known_value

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
        steps = round_away(np.clip(np.float32(bound) / result.scale, -(2.0**32), 2.0**32))
        return min(max(int(steps) + result.zero, limits.min), limits.max)

    low, high = code(bounds[0], limits.min), code(bounds[1], limits.max)
    return clip(codes, low, high).astype(result.dtype)


def coded(steps: Traced, result: Grid, activation: int = NONE) -> Traced:
    """The codes that lie so many steps from the zero point of `result`."""
    codes = steps + result.zero if result.zero else steps
    return clamped(codes, result, activation_range(activation))


def nearest(x: Traced) -> Traced:
    """C's `round` as int32, exact as far as 16-bit codes can reach."""
    size = clip(abs(x), None, 2.0**17)
    whole = floor(size)
    size = where(size - whole < 0.5, whole, whole + 1)
    return where(x < 0, -size, size).astype(np.int32)


def check_types(*tensors: Grid) -> None:
    if len(names := dict.fromkeys(x.dtype.name for x in tensors)) > 1:
        raise UnsupportedError(f"it mixes {' and '.join(names)}")


def check_symmetric(*tensors: Grid) -> None:
    for tensor in tensors:
        if tensor.dtype == np.int16 and tensor.zero:
            raise ModelError(f"{tensor.declaration.name!r} is int16, so its zero point must be 0")


def folded(x: Traced) -> Array:
    """The numbers in a value that is made of constants."""
    array = known_value(x.value)
    assert array is not None
    return array


def look_up(table: Array, index: Traced) -> Traced:
    return gather(constant(table), [index])


def tabulated(x: Tensor, result: Grid, function: Callable[[float], float]) -> Traced:
    """A real function of codes, through the table that LiteRT makes for it."""

    def values(points: Array) -> Array:
        return np.array([function(float(x)) for x in points.flat], np.float32).reshape(points.shape)

    check_types(x, result)
    if x.dtype == np.int16:
        check_symmetric(x, result)
        return interpolated(wide_table(values, x.scale, 0, result.scale), x.data)
    limits = np.iinfo(x.dtype)
    points = x.scale * (np.arange(limits.min, limits.max + 1) - x.zero).astype(np.float32)
    steps = round_away(np.clip(values(points) * (1 / result.scale), -512, 512))
    table = np.clip(np.nan_to_num(steps) + result.zero, limits.min, limits.max).astype(x.dtype)
    return look_up(table, x.data.astype(np.int32) - limits.min)


def wide_table(
    function: Callable[[Array], Array], scale: np.float32, zero: int, result_scale: np.float32
) -> Array:
    """513 samples over all of int16, each moved by half of the error in the middle of its step."""
    first, last = (scale * np.float32(code - zero) for code in (-32768, 32767))
    step = (last - first) / 512
    gain = 65536 / (result_scale * np.float32(32767) - result_scale * np.float32(-32768))
    points = first + np.arange(513, dtype=np.float32) * step
    exact = function(points) * gain
    samples = round_away(exact[:-1])
    middles = round_away(function(points[:-1] + step / 2) * gain)
    errors = round_away((exact[1:] + samples) / 2) - middles
    table = np.append(samples - round_away(errors / 2), round_away(function(np.array(last)) * gain))
    return np.asarray(np.clip(np.nan_to_num(table), -32768, 32767).astype(np.int16))


def interpolated(table: Array, x: Traced) -> Traced:
    x = x.astype(np.int32)
    index = (x >> 7) + 256
    base, slope = (look_up(y, index).astype(np.int32) for y in (table[:-1], np.diff(table)))
    return (base + ((slope * (x & 127) + 64) >> 7)).astype(np.int16)


def exponent_of(scale: np.float32) -> int | None:
    """The power of two that a scale is, to LiteRT's tolerance."""
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None
