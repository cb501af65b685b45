"""Sums, means and extremes, of whole axes or running along them."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from wavekiln.operators.arithmetic import exp, isfinite, isnan, log, where
from wavekiln.operators.control import Tensors, scan
from wavekiln.operators.dims import normalize_axes, normalize_axis, require
from wavekiln.operators.precision import widened
from wavekiln.operators.shapes import expand_dims, full, moveaxis, positions, squeeze
from wavekiln.operators.traced import Traced, apply
from wavekiln.primitives import Reduce
from wavekiln.symbolic import bounds, product

Axes: TypeAlias = int | Iterable[int] | None

MOST_PLAIN_STEPS = 128
SMALLEST_LEAP = 2.0


def reduce(function: str, x: Traced, axis: Axes = None, keepdims: bool = False) -> Traced:
    """`function` is add, mul, max or min."""
    axes = normalize_axes(axis, x.ndim)
    # Long sums need no such help, because their kernels compensate for rounding.
    wide = x.astype(np.float64) if function == "mul" and _would_drift(x, axes) else x
    result = apply(Reduce(function, axes), wide).astype(x.dtype) if axes else x
    return expand_dims(result, axes) if keepdims else result


def mean(x: Traced, axis: Axes = None, keepdims: bool = False) -> Traced:
    axes = normalize_axes(axis, x.ndim)
    return reduce("add", x, axes, keepdims) / product(x.shape[place] for place in axes)


def logsumexp(x: Traced, axis: Axes = None, keepdims: bool = False) -> Traced:
    axes = normalize_axes(axis, x.ndim)
    peak = reduce("max", x, axes, keepdims=True)
    peak = where(isfinite(peak), peak, 0)
    result = log(reduce("add", exp(x - peak), axes, keepdims=True)) + peak
    return result if keepdims else squeeze(result, axes)


def argmax(x: Traced, axis: int, keepdims: bool = False, last: bool = False) -> Traced:
    """The first or `last` place of the largest element. NaN beats every number."""
    return _place_of_extreme("max", x, axis, keepdims, last)


def argmin(x: Traced, axis: int, keepdims: bool = False, last: bool = False) -> Traced:
    """The first or `last` place of the smallest element. NaN beats every number."""
    return _place_of_extreme("min", x, axis, keepdims, last)


def _place_of_extreme(function: str, x: Traced, axis: int, keepdims: bool, last: bool) -> Traced:
    axis = normalize_axis(axis, x.ndim)
    require(x.shape[axis] - 1, f"an empty axis has no arg{function}")
    wins = x == reduce(function, x, axis, keepdims=True)
    if x.dtype.kind == "f":
        wins = wins | isnan(x)
    places = where(wins, positions(x.shape, axis), -1 if last else x.shape[axis])
    return reduce("max" if last else "min", places, axis, keepdims)


def accumulate(
    combine: Callable[[Traced, Traced], Traced],
    initial: float,
    x: Traced,
    axis: int,
    exclusive: bool = False,
) -> Traced:
    """Running totals along `axis`. An `exclusive` one leaves out the element at its own place.

    Any rounding errors of `combine` pile up, so sums and products have functions of their own.
    """
    wide = widened(x) if x.dtype.kind == "f" else x
    (totals,) = _running(lambda a, b: [combine(a[0], b)], [initial], wide, axis, exclusive)
    return totals.astype(x.dtype)


def cumsum(x: Traced, axis: int, exclusive: bool = False) -> Traced:
    """A long sum also carries what rounding lost, so its error does not grow with its length."""
    if not _would_drift(x, axis):
        return accumulate(lambda total, frame: total + frame, 0, x, axis, exclusive)
    (totals,) = _running(_add_compensated, [0, 0], widened(x), axis, exclusive)
    return totals.astype(x.dtype)


def cumprod(x: Traced, axis: int, exclusive: bool = False) -> Traced:
    wide = x.astype(np.float64) if _would_drift(x, axis) else x
    return accumulate(lambda total, frame: total * frame, 1, wide, axis, exclusive).astype(x.dtype)


def logcumsumexp(x: Traced, axis: int, exclusive: bool = False) -> Traced:
    """The sum is kept as a multiple of exp(level), where the level follows the largest element."""

    def step(carries: Tensors, frame: Traced) -> Tensors:
        level, *total = carries
        excess = where(frame == level, 0, frame - level)  # equal infinities would give NaN
        # Each rescaling rounds the sum, so the level moves only in leaps that shrink it well.
        leaps = excess > SMALLEST_LEAP
        factor = exp(where(leaps, -excess, excess))
        rescaled = [part * where(leaps, factor, 1) for part in total]
        return [where(leaps, frame, level), *_add_compensated(rescaled, where(leaps, 1, factor))]

    levels, totals = _running(step, [-math.inf, 0, 0], widened(x), axis, exclusive, emitted=2)
    return (levels + log(totals)).astype(x.dtype)


def _running(
    update: Callable[[Tensors, Traced], Tensors],
    initial: Sequence[float],
    x: Traced,
    axis: int,
    exclusive: bool,
    emitted: int = 1,
) -> list[Traced]:
    """The values that the first `emitted` carries take along `axis`."""

    def step(carries: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
        following = update(carries, frames[0])
        return following, (carries if exclusive else following)[:emitted]

    frames = moveaxis(x, axis, 0)
    _, stacks = scan(step, [full(frames.shape[1:], start, x.dtype) for start in initial], [frames])
    return [moveaxis(stack, 0, axis) for stack in stacks]


def _add_compensated(total: Tensors, term: Traced) -> Tensors:
    """`total` is a rounded sum and its remainder, which together have twice the digits.

    Unlike float64, such a pair vectorises, and needs no emulation on a microcontroller.
    """
    high, low = total
    rough = high + term
    share = rough - high
    lost = (high - (rough - share)) + (term - share)
    rest = where(isfinite(rough), lost + low, 0)
    rounded = rough + rest
    return [rounded, rest - (rounded - rough)]


def _would_drift(x: Traced, axis: Axes) -> bool:
    """Whether so many steps in single precision could pile up an error that matters."""
    count = product(x.shape[place] for place in normalize_axes(axis, x.ndim))
    return x.dtype.kind == "f" and x.dtype.itemsize < 8 and bounds(count)[1] > MOST_PLAIN_STEPS
