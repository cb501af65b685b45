"""Softmax and norms, along the last axis."""

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.tflite.codes import check_symmetric, check_types, clamped
from wavekiln.frontends.tflite.registry import BYTES, QUANTIZED, REAL, operator
from wavekiln.frontends.tflite.tables import folded, interpolated, look_up, wide_table
from wavekiln.frontends.tflite.tensors import Grid, Tensor
from wavekiln.ir import Array
from wavekiln.operators import fixed_point, normalization
from wavekiln.operators.arithmetic import clip, maximum, minimum, sqrt
from wavekiln.operators.reductions import reduce
from wavekiln.operators.rescaling import rescale
from wavekiln.operators.traced import Traced, constant

# LiteRT's softmax has so many bits before the point in its exponents, and in their sum.
EXPONENT_BITS, SUM_BITS = 5, 12


@operator("SOFTMAX", QUANTIZED)
def softmax(x: Tensor, *, beta: float = 0, result: Grid) -> Traced:
    if x.is_real:
        return normalization.softmax(x.data if beta == 1 else x.data * beta)
    if not (x.dtype == np.int8 and result.dtype == np.int16):
        check_types(x, result)
    if not beta > 0:
        raise UnsupportedError("on integers, its beta must be positive")
    codes = x.data.astype(np.int32)
    gap = reduce("max", codes, -1, keepdims=True) - codes
    if x.dtype == np.int16:
        check_symmetric(x, result)
        return _wide_softmax(gap, x.scale * beta)
    return _byte_softmax(gap, x.scale * beta, result)


def _exponents(scale: float) -> tuple[Traced, Array]:
    """For each gap between a byte and the largest, its exponent, and whether that is in range."""
    places = 31 - EXPONENT_BITS
    fraction, shift = fixed_point.split_factor(min(scale * 2**places, 2**31 - 1))
    if shift < 0:
        raise ModelError("the scale of its input is too fine")
    gaps = np.arange(256)
    counts = gaps <= ((2**EXPONENT_BITS - 1) << places) >> int(shift)
    return fixed_point.scale_by(constant(-gaps * counts), fraction, shift), counts


def _powers(gap: Traced, scale: float) -> tuple[Traced, Traced]:
    """The exponential for each `gap` below the largest code, and the sum of each row."""
    exponents, counts = _exponents(scale)
    table = folded(fixed_point.exp_of_negative(exponents, EXPONENT_BITS)) * counts
    powers = look_up(table.astype(np.int32), gap).astype(np.int64)
    total = reduce("add", fixed_point.shift_right(powers, SUM_BITS), -1, keepdims=True)
    return powers, total


def _byte_softmax(gap: Traced, scale: float, result: Grid) -> Traced:
    powers, total = _powers(gap, scale)
    total, headroom = fixed_point.normalized(minimum(total, 2**32 - 1))
    shares = fixed_point.multiply(fixed_point.one_over_one_plus(total - 2**31), powers)
    limits = np.iinfo(result.dtype)
    count = SUM_BITS + 31 - limits.bits - headroom
    return clamped((((shares >> (count - 1)) + 1) >> 1) + limits.min, result)


def _wide_softmax(gap: Traced, scale: float) -> Traced:
    step, unit = 10 / 65535, 2 / 65535
    exp = wide_table(np.exp, step, 32767, unit)
    reciprocal = wide_table(lambda x: 1 / (1 + x), unit / 2, -32768, unit)
    exponents = rescale(-gap, scale / step, 32767)
    powers = interpolated(exp, fixed_point.saturated(exponents, 16)).astype(np.int64)
    total, headroom = fixed_point.normalized(reduce("add", powers, -1, keepdims=True))
    mantissa = fixed_point.saturated(((total + 2**14) >> 15) - 3 * 2**15, 16)
    shares = powers * interpolated(reciprocal, mantissa)
    return clip(((shares >> (30 - headroom)) + 1) >> 1, 0, 32767).astype(np.int16)


@operator("LOG_SOFTMAX", BYTES)
def log_softmax(x: Tensor, *, result: Grid) -> Traced:
    check_types(x, result)
    if x.is_real:
        return normalization.log_softmax(x.data)
    limits, codes = np.iinfo(x.dtype), x.data.astype(np.int32)
    if (result.scale, result.zero) != (1 / 16, limits.max):
        raise ModelError(f"its result must have the scale 1/16 and the zero point {limits.max}")
    gap = reduce("max", codes, -1, keepdims=True) - codes
    exponents, counts = _exponents(x.scale)
    total = minimum(_powers(gap, x.scale)[1], 2**31 - 1)
    log = fixed_point.logarithm(total, SUM_BITS, EXPONENT_BITS)
    table = np.where(counts, folded(exponents), -(2**31)).astype(np.int32)
    steps = fixed_point.shift_right(look_up(table, gap).astype(np.int64) - log, 27 - EXPONENT_BITS)
    return clamped(steps + result.zero, result)


@operator("L2_NORMALIZATION", (*REAL, "int8"))
def l2_normalization(x: Tensor, *, result: Grid) -> Traced:
    if x.is_real:
        return x.data / maximum(sqrt(reduce("add", x.data * x.data, -1, keepdims=True)), 1e-6)
    check_types(x, result)
    steps = x.centered(np.int32)
    fraction, count = fixed_point.inverse_root(reduce("add", steps * steps, -1, keepdims=True))
    return clamped(fixed_point.scale_by_traced(steps, fraction, 7 - count), result)
