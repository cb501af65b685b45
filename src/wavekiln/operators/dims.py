"""Axes, slices and checks on dims that may be symbolic."""

import operator
from collections.abc import Iterable

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.ir.interface import TIME
from wavekiln.operators.long_signals import rely_on_length
from wavekiln.primitives import Require
from wavekiln.symbolic import (
    Dim,
    Expression,
    bounds,
    ceil_divide,
    clamp,
    dim_max,
    dim_min,
    symbols_in,
)

# No axis is this long, so a slice bound beyond it means "to the end", as exporters intend.
ENDLESS = 2**31 - 1


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= operator.index(axis) < rank:
        raise ModelError(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank


def normalize_axes(axes: int | Iterable[int] | None, rank: int) -> tuple[int, ...]:
    """Sorted and not negative. None means all."""
    listed = range(rank) if axes is None else axes if isinstance(axes, Iterable) else [axes]
    result = sorted(normalize_axis(axis, rank) for axis in listed)
    if len(set(result)) < len(result):
        raise ModelError(f"the axes {axes} name one axis twice")
    return tuple(result)


def require(margin: Dim, problem: str) -> None:
    """Insist on `margin >= 0`: now if that can be decided, else in every run."""
    low, high = bounds(margin)
    if high < 0:
        raise ModelError(problem)
    if low < 0:
        Require(margin, problem).apply()


def is_endless(index: Dim) -> bool:
    """A bound that follows a stream's length is meant as it is, however large it counts as."""
    return bounds(index)[0] >= ENDLESS and TIME not in symbols_in(index)


def outgrows(end: Dim, length: Dim) -> bool:
    """Whether `end` follows a stream past the end of a table, which then limits the signal."""
    return isinstance(length, int) and TIME in symbols_in(end) and bounds(end)[0] > length


def _spreads_over_table(start: Dim, end: Dim, length: Dim) -> bool:
    """Whether `start:end` grows both ways with a stream, as in a table of relative positions.

    For a long signal the start would be negative, but it is not meant to count from the end.
    """
    if not outgrows(end, length) or TIME not in symbols_in(start) or bounds(start)[1] >= 0:
        return False
    if not isinstance(twice_centre := start + end, int) or twice_centre <= 0:
        raise UnsupportedError(
            "a stream can only cut a table from a fixed row on, or evenly around one"
        )
    return True


def _limits_cache(start: Dim, end: Dim, length: Dim) -> bool:
    """Whether `start:end` moves along a table as a cache grows. If so, it must stay inside.

    Clamping it instead would let the count of new frames vary, down to none.
    """
    is_moving = all(any(x.is_cached for x in symbols_in(dim)) for dim in (start, end))
    if not is_moving or not isinstance(length, int) or is_endless(end):
        return False
    if bounds(start)[0] < 0 or bounds(end - start)[0] < 1 or bounds(end)[0] > length:
        return False
    require(length - end, f"the cache would outgrow a table of {length} rows; reset the stream")
    return True


def is_unclamped(start: Dim, end: Dim, length: Dim, step: int) -> bool:
    """Whether a slice of a table is taken as it is written, so that a run fails outside it."""
    return (step > 0 and _spreads_over_table(start, end, length)) or (
        step == 1 and _limits_cache(start, end, length)
    )


def slice_range(chosen: slice, length: Dim) -> tuple[Dim, Dim, int]:
    """Start, count and step of a Python slice."""
    step = 1 if chosen.step is None else int(chosen.step)
    if step == 0:
        raise ModelError("a slice cannot have a step of zero")
    low, high = (0, length) if step > 0 else (-1, length - 1)

    def position(index: Dim | None, default: Dim) -> Dim:
        if index is None:
            return default
        index = index if isinstance(index, Expression) else int(index)
        least, most = bounds(index)
        if least >= 0 and step > 0 and outgrows(index, length):
            return index
        if least >= 0:
            return high if is_endless(index) else dim_min(index, high)
        if most < 0:
            if isinstance(length, int):
                rely_on_length(-index - length)
            return low if is_endless(-index) else dim_max(index + length, low)
        return clamp(index + length * clamp(-index, 0, 1), low, high)

    first, last = chosen.start, chosen.stop
    is_open = isinstance(first, Expression) and isinstance(last, Expression)
    if is_open and is_unclamped(first, last, length, step):
        return first, ceil_divide(last - first, step), step
    start = position(chosen.start, low if step > 0 else high)
    stop = position(chosen.stop, high if step > 0 else low)
    distance = dim_max(stop - start if step > 0 else start - stop, 0)
    count = ceil_divide(distance, min(abs(step), ENDLESS))
    return start, count, 1 if bounds(count)[1] <= 1 else step
