"""Functions of codes that LiteRT reads from tables. The tables are made on import."""

from collections.abc import Callable

import numpy as np

from wavekiln.frontends.tflite.codes import check_symmetric, check_types
from wavekiln.frontends.tflite.tensors import Grid, Tensor
from wavekiln.ir import Array
from wavekiln.operators.arithmetic import minimum, where
from wavekiln.operators.fixed_point import round_away
from wavekiln.operators.indexing import gather
from wavekiln.operators.traced import Traced, constant
from wavekiln.primitives.known import known_value

Scale = float | np.float32


def folded(x: Traced) -> Array:
    """The numbers in a value that is made of constants."""
    array = known_value(x.value)
    assert array is not None
    return array


def look_up(table: Array, index: Traced) -> Traced:
    return gather(constant(table), [index])


def tabulated(x: Tensor, result: Grid, function: Callable[[float], float]) -> Traced:
    """A real function of codes, through the table that LiteRT makes for it."""
    check_types(x, result)
    if x.dtype == np.int16:
        check_symmetric(x, result)
        each = np.vectorize(function, [np.float32])
        return interpolated(wide_table(each, x.single_scale, 0, result.single_scale), x.data)
    limits = np.iinfo(x.dtype)
    points = x.single_scale * (np.arange(limits.min, limits.max + 1) - x.zero).astype(np.float32)
    values = np.array([function(float(point)) for point in points], np.float32)
    steps = round_away(np.clip(values * (1 / result.single_scale), -512, 512))
    table = np.clip(np.nan_to_num(steps) + result.zero, limits.min, limits.max).astype(x.dtype)
    return look_up(table, x.data.astype(np.int32) - limits.min)


def wide_table(
    function: Callable[[Array], Array], scale: Scale, zero: int, result_scale: Scale
) -> Array:
    """513 samples over all of int16, each moved by half of the error in the middle of its step.

    The arithmetic has the precision of the scales.
    """
    first, last = scale * (-32768 - zero), scale * (32767 - zero)
    step, gain = (last - first) / 512, 65536 / (result_scale * 32767 + result_scale * 32768)
    points = first + np.arange(513, dtype=type(step)) * step
    exact = function(points) * gain
    samples = round_away(exact[:-1])
    middles = round_away(function(points[:-1] + step / 2) * gain)
    errors = round_away((exact[1:] + samples) / 2) - middles
    table = np.append(samples - round_away(errors / 2), round_away(function(np.array(last)) * gain))
    table = np.where(np.isnan(table), 32767, table)  # where the function has overflowed
    return np.asarray(np.clip(table, -32768, 32767).astype(np.int16))


def interpolated(table: Array, x: Traced) -> Traced:
    x = x.astype(np.int32)
    index = (x >> 7) + 256
    base, slope = (look_up(y, index).astype(np.int32) for y in (table[:-1], np.diff(table)))
    return (base + ((slope * (x & 127) + 64) >> 7)).astype(np.int16)


def wide_logistic(steps: Traced) -> Traced:
    """Of int32 steps of `1 / (3 * 4096)`. The result has 15 binary places."""
    y = _logistic_of_size(steps, 9)
    return (where(steps < 0, 2**25 - 1 - y, y) + 2**9) >> 10


def wide_tanh(steps: Traced) -> Traced:
    """In the units of `wide_logistic`."""
    y = _logistic_of_size(steps, 8)
    return (where(steps < 0, 2**23 - 1 - y, y - 2**23) + 2**7) >> 8


def _logistic_of_size(steps: Traced, places: int) -> Traced:
    """With `16 + places` places. 9 gives the function of the size, and 8 that of twice the size."""
    # The table has 24 samples per unit, each moved by half of the error in the middle of its step.
    curve = 65536 / (1 + np.exp(-np.arange(513) / 48))
    samples = curve[:-1:2] + (curve[1::2] - (curve[:-1:2] + curve[2::2]) / 2) / 2
    table = np.append(np.round(samples[:-1]), 65535).astype(np.int32)
    index, rest = minimum(abs(steps) >> places, 255), abs(steps) & ((1 << places) - 1)
    bases = np.append(table[:-1] << places, 0x7FFF << 10 if places == 9 else 0xFFFF << 8)
    slopes = np.diff(table, append=table[-1])
    return look_up(bases.astype(np.int32), index) + look_up(slopes, index) * rest
