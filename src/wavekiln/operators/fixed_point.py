"""Fixed-point arithmetic that rounds as gemmlowp does, and so as TFLite's integer kernels do.

Every traced value here is int64, which holds any product of two 32-bit numbers. `bits` is the
width that is imitated; a fraction of that width has `bits - 1` binary places.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from wavekiln.errors import UnsupportedError
from wavekiln.ir import Array
from wavekiln.operators.arithmetic import clip, maximum, minimum, where
from wavekiln.operators.traced import Operand, Traced, constant

LARGEST_ROUNDED = 2**36  # of the integers that `round_product` takes


def round_away(x: ArrayLike) -> Array:
    """As C's `round`, for numbers that are known on import."""
    whole = np.trunc(x)
    return np.asarray(whole + np.trunc(2 * (x - whole)))


def split_factor(factor: ArrayLike) -> tuple[Array, Array]:
    """A 32-bit fraction and a power of two, whose product is nearest to `factor`."""
    factor = np.asarray(factor, np.float64)
    if not (np.abs(factor) < 2**31).all():
        raise UnsupportedError("its scales lie too far apart for 32-bit arithmetic")
    real, exponent = np.frexp(factor)
    fraction = round_away(real * 2**31).astype(np.int64)
    carry, vanishes = fraction == 2**31, exponent + (fraction == 2**31) < -31
    return np.where(vanishes, 0, fraction >> carry), np.where(vanishes, 0, exponent + carry)


def multiply(a: Operand, b: Traced, bits: int = 32) -> Traced:
    """The product of two fractions, of which at most one is -1. Ties round up."""
    return (b * a + (1 << (bits - 2))) >> (bits - 1)


def shift_right(x: Traced, count: ArrayLike) -> Traced:
    """Divides by a power of two. Ties round away from zero."""
    counts = np.asarray(count, np.int64)
    if not counts.any():
        return x
    borrow = x >> 63 if counts.all() else (x >> 63) * constant(counts > 0, np.int64)
    return (x + constant((1 << counts) >> 1) + borrow) >> constant(counts)


def saturated(x: Traced, bits: int) -> Traced:
    return clip(x, -(1 << (bits - 1)), (1 << (bits - 1)) - 1)


def scale_by(x: Traced, fraction: ArrayLike, exponent: ArrayLike) -> Traced:
    """`x` times a split factor, rounded twice: after the fraction, and after the shift."""
    x, exponents = x.astype(np.int64), np.asarray(exponent, np.int64)
    if (exponents > 0).any():
        x = (x << constant(np.maximum(exponents, 0))).astype(np.int32).astype(np.int64)
    return shift_right(multiply(constant(fraction, np.int64), x), np.maximum(-exponents, 0))


def scale_by_traced(x: Traced, fraction: Traced, exponent: Traced) -> Traced:
    """`scale_by`, for a factor that data decide."""
    y = multiply(fraction, x.astype(np.int64) << maximum(exponent, 0))
    count = maximum(-exponent, 0)
    return where(count == 0, y, (y + ((1 << count) >> 1) + (y >> 63)) >> count)


def rescale_wide(x: Traced, factor: ArrayLike) -> Traced:
    """A 48-bit integer times `factor`, which keeps 16 bits."""
    fraction, exponent = split_factor(factor)
    if (exponent > 14).any():
        raise UnsupportedError("its scales lie too far apart for 64-bit arithmetic")
    short, count = np.minimum((fraction + 2**15) >> 16, 2**15 - 1), 15 - exponent.astype(np.int64)
    return (x.astype(np.int64) * constant(short) + constant(1 << (count - 1))) >> constant(count)


def round_product(x: Traced, factor: ArrayLike) -> Traced:
    """C's `round((double)x * factor)` in integers, exact as far as 16-bit codes can reach.

    The product with the factor's 53 digits is made in two parts. A double would round it to 53
    digits first, which lifts whatever lies half a last place below a tie; so that much is added.
    """
    factor = np.clip(np.asarray(factor, np.float64), 2.0**-38, 2.0**17)
    real, exponent = np.frexp(factor)
    digits, count = (real * 2**53).astype(np.int64), 26 - exponent.astype(np.int64)
    x = x.astype(np.int64)
    size = minimum(abs(x), constant(np.minimum(2**17 / factor + 1, LARGEST_ROUNDED - 1), np.int64))
    low = size * constant(digits & (2**27 - 1))
    high = size * constant(digits >> 27) + (low >> 27)
    half_place = (_smeared(high >> 26, 36) + 1) >> 1
    high = high + (((low & (2**27 - 1)) + half_place) >> 27)
    result = ((high >> constant(count - 1)) + 1) >> 1
    return where(x < 0, -result, result)


def _smeared(x: Traced, bits: int) -> Traced:
    """With every bit set below the highest."""
    for step in range((bits - 1).bit_length()):
        x = x | (x >> (1 << step))
    return x


def normalized(x: Traced) -> tuple[Traced, Traced]:
    """A positive 32-bit integer shifted up until bit 31 is set, and by how much."""
    count = constant(0, np.int64)
    for step in (16, 8, 4, 2, 1):
        shift = (x < (1 << (32 - step))).astype(np.int64) * step
        x, count = x << shift, count + shift
    return x, count


def _fixed(number: float, places: int) -> int:
    return int(round_away(number * 2**places))


def inverse_root(x: Traced) -> tuple[Traced, Traced]:
    """One over the root of a 32-bit integer, as a fraction and a shift to the right."""
    x = x.astype(np.int64)
    # Whole pairs of bits bring it between 2**27 and 2**29, where Newton's method starts from 1.
    top, headroom = normalized(maximum(x, 1))
    half = shift_right(top >> (5 - (headroom & 1)), 1)
    y = constant(1 << 28, np.int64)
    for _ in range(5):
        cube = saturated(multiply(multiply(y, y), y) << 6, 32)
        y = saturated((multiply(3 << 27, y) - multiply(half, cube)) << 3, 32)
    y, count = multiply(_fixed(math.sqrt(0.5), 31), y), 12 - ((headroom - 1) >> 1)
    return where(x <= 1, 2**31 - 1, y << maximum(-count, 0)), maximum(count, 0)


def exp_of_negative(x: Traced, whole_bits: int, bits: int = 32) -> Traced:
    """`x` is at most zero, with `whole_bits` before its point. The result is a fraction."""
    places, top = bits - 1 - whole_bits, bits - 1
    quarter = 1 << (places - 2)
    rest = (x & (quarter - 1)) - quarter
    # A Taylor series around -1/8 serves the last quarter, and each higher bit brings a factor.
    t = (rest << whole_bits) + (1 << (top - 3))
    square = multiply(t, t, bits)
    cube, fourth = multiply(square, t, bits), multiply(square, square, bits)
    terms = multiply(_fixed(1 / 3, top), shift_right(fourth, 2) + cube, bits) + square
    centre = _fixed(math.exp(-1 / 8), top)
    result = saturated(multiply(centre, t + shift_right(terms, 1), bits) + centre, bits)
    quarters = rest - x
    for power in range(-2, min(whole_bits, 5)):
        smaller = multiply(_fixed(math.exp(-(2.0**power)), top), result, bits)
        result = where((quarters & (1 << (places + power))) == 0, result, smaller)
    if whole_bits > 5:
        result = where(x < -(32 << places), 0, result)
    return where(x == 0, (1 << top) - 1, result)


def _two_over_one_plus(x: Traced, bits: int) -> Traced:
    """Three steps of Newton's method. The result has two bits before its point."""
    places = bits - 3
    half = (x + (1 << (bits - 1))) >> 1
    y = multiply(_fixed(-32 / 17, places), half, bits) + _fixed(48 / 17, places)
    for _ in range(3):
        y = y + saturated(multiply(y, (1 << places) - multiply(half, y, bits), bits) << 2, bits)
    return y


def one_over_one_plus(x: Traced, bits: int = 32) -> Traced:
    """For a fraction that is not negative."""
    return saturated(_two_over_one_plus(x, bits) << 1, bits)


def logarithm(x: Traced, whole_bits: int, result_bits: int) -> Traced:
    """Of an `x` of at least one. The result has `result_bits` before its point."""
    places, root, centre = 30 - result_bits, _fixed(0.5**0.5, 31), 0.5**0.25
    # Whole and half powers of two bring it near the centre, where a Padé approximant holds.
    top, zeros = normalized(x)
    headroom, quarter = normalized(multiply(root, x))[1] - 1, 1 << (places - 2)
    near = minimum(multiply(root, top >> 1) << 1, saturated(x << headroom, 32))
    power = maximum(
        ((whole_bits - zeros) << places) + quarter, ((whole_bits - headroom) << places) - quarter
    )
    middle, gap = (near + _fixed(centre, 31) + 1) >> 1, 2 * (near - _fixed(centre, 31))
    square = multiply(gap, gap)
    above = multiply(gap, near) + multiply(_fixed(11 / 240 / centre, 31), multiply(gap, square))
    curve = _fixed(2 * centre - 1 / centre, 31) + gap + multiply(_fixed(0.05 / centre, 31), square)
    below = multiply(middle, curve) + multiply(_fixed(0.25 / centre, 31), gap)
    rest = multiply(shift_right(above, result_bits + 1), one_over_one_plus(below))
    return saturated((multiply(_fixed(math.log(2), 31), power) + rest) << 1, 32)


def logistic(x: Traced, whole_bits: int, bits: int) -> Traced:
    positive = one_over_one_plus(exp_of_negative(-abs(x), whole_bits, bits), bits)
    one = (1 << (bits - 1)) - 1
    return where(x == 0, 1 << (bits - 2), where(x > 0, positive, one - positive))


def tanh(x: Traced, whole_bits: int, bits: int) -> Traced:
    ratio = _two_over_one_plus(exp_of_negative(-abs(x), whole_bits + 1, bits), bits)
    positive = saturated((ratio - (1 << (bits - 3))) << 2, bits)
    return where(x == 0, 0, where(x > 0, positive, -positive))
