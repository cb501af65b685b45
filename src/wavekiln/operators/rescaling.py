"""Multiplies 32-bit integers by real factors as TFLite does, without leaving 32 bits.

Every step here has a vector form, so it fuses into the kernel that made the integers.
"""

import numpy as np
from numpy.typing import ArrayLike

from wavekiln.ir import Array
from wavekiln.operators.arithmetic import clip
from wavekiln.operators.fixed_point import round_away, round_product, split_factor
from wavekiln.operators.traced import Traced, constant, elementwise

HALF = 2**30  # as a fraction
BYTE_STEPS = 256  # A byte lies fewer steps than this from its zero point.
# What is tried on the last place of a fraction. With more factors, one nearly always misses.
NUDGES, MOST_NUDGED_FACTORS = (0, -1, 1, -2, 2, -3, 3, -5, 5), 2048


def rescale(x: Traced, factor: ArrayLike, zero: int = 0, is_rectified: bool = False) -> Traced:
    """`x * factor + zero`, rounded after the factor's fraction and again after its power of two.

    The factor may differ along the last axis. If the caller raises all results to at least `zero`
    and says so, those below may be off by one.
    """
    fraction, exponent = split_factor(factor)
    x = _shifted_up(x.astype(np.int32), np.maximum(exponent, 0))
    # Any product with a half is lost in a shift by 32.
    count = np.where(fraction == 0, 32, np.maximum(-exponent, 0))
    return _scaled(x, np.maximum(fraction, HALF), count, zero, is_rectified)


def rescale_once(x: Traced, factor: ArrayLike, zero: int, is_rectified: bool = False) -> Traced:
    """`round_product` plus `zero`, for results that are then clamped to bytes.

    Those are a staircase of few steps. So a 32-bit fraction is sought that puts every edge where
    the double does, and only if there is none does the product take 64 bits.
    """
    factors = np.asarray(factor, np.float64)
    is_tried = factors.size <= MOST_NUDGED_FACTORS and ((factors > 2**-21) & (factors < 4)).all()
    if x.dtype == np.int32 and is_tried:
        reach = np.ceil(BYTE_STEPS / factors).astype(np.int64)
        headroom = 31 - np.frexp(reach)[1]
        fraction, exponent = split_factor(factors)
        count = headroom - exponent
        if (found := _matching(factors, fraction, headroom, count)) is not None:
            x = _shifted_up(clip(x, _numbers(-reach), _numbers(reach)), headroom)
            return _scaled(x, found, count, zero, is_rectified)
    return round_product(x, factors) + zero


def _matching(factors: Array, fractions: Array, headroom: Array, count: Array) -> Array | None:
    """For each factor, a fraction near the given one that agrees on both sides of every edge."""
    edges = (np.arange(-BYTE_STEPS, BYTE_STEPS)[:, None] + 0.5) / factors.ravel()
    x = np.concatenate([np.rint(edges).astype(np.int64) + side for side in (-1, 0, 1)])
    reach = np.ceil(BYTE_STEPS / factors.ravel()).astype(np.int64)
    x = np.clip(x, -reach, reach)
    wanted, found = round_away(x * factors.ravel()), np.zeros(factors.size, np.int64)
    for nudge in NUDGES:
        left = np.flatnonzero(found == 0)
        tried = np.clip(fractions.ravel()[left] + nudge, HALF, 2 * HALF - 1)
        y = ((x[:, left] << headroom.ravel()[left]) * tried + HALF) >> 31
        y = (((y - (y < 0)) >> (count.ravel()[left] - 1)) + 1) >> 1
        found[left] = tried * (y == wanted[:, left]).all(0)
    return found.reshape(factors.shape) if found.all() else None


def _scaled(x: Traced, fraction: Array, count: Array, zero: int, is_rectified: bool) -> Traced:
    y = elementwise("times_fraction", x, _numbers(fraction))
    if count.any():
        near = y if is_rectified else elementwise("ones_complement", y)
        halves = _shifted_down(near, np.maximum(count - 1, 0))
        if count.min() > 1:  # so there is room to add the zero point along with the half
            return _shifted_down(halves + (2 * zero + 1), 1)
        rounded = _shifted_down(halves + 1, 1)
        y = rounded if count.all() else rounded * _numbers(count > 0) + y * _numbers(count == 0)
    return y + zero if zero else y


def _shifted_up(x: Traced, count: Array) -> Traced:
    return x * _numbers(np.int64(1) << count) if count.any() else x


def _shifted_down(x: Traced, count: ArrayLike) -> Traced:
    return elementwise("shift_down", x, _numbers(count)) if np.any(count) else x


def _numbers(array: ArrayLike) -> Traced:
    return constant(np.asarray(array).astype(np.int32))
