"""Functions of codes that LiteRT reads from tables. The tables are made on import."""

from collections.abc import Callable

import numpy as np

from wavekiln.frontends.tflite.codes import check_symmetric, check_types
from wavekiln.frontends.tflite.tensors import Grid, Tensor
from wavekiln.ir import Array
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
