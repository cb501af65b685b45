"""Subsets, intersections and differences of index sets.

Where each stride divides the next, the strides are the place values of a number system. Going
through the digits from the lowest, a pattern then falls into a few ranges per digit, and sets are
compared range by range. Other patterns are first cut into pieces whose strides do divide.
"""

import itertools
import math
from functools import cache
from typing import TypeAlias

from wavekiln.tensor.concrete import Concrete
from wavekiln.tensor.reachability import contains, halves, has_repeats, overlaps

MOST_PIECES = 256  # per pattern; the work grows with the square of this

Box: TypeAlias = tuple[int, tuple[int, ...]]  # an offset, and a dim per place value, lowest first


def intersection(first: Concrete, second: Concrete) -> list[Concrete] | None:
    if not overlaps(first, second):
        return []
    first, second = first.canonical(), second.canonical()
    for part, whole in ((first, second), (second, first)):
        if _is_view_of(part, whole):
            return _without_repeats(part)
    return _filtered(first, second, inside=True)


def difference(first: Concrete, second: Concrete) -> list[Concrete] | None:
    if first.is_empty:
        return []
    first, second = first.canonical(), second.canonical()
    if not overlaps(first, second):
        return _without_repeats(first)
    return [] if _is_view_of(first, second) else _filtered(first, second, inside=False)


def is_subset(first: Concrete, second: Concrete) -> bool:
    if first.is_empty:
        return True
    first, second = first.canonical(), second.canonical()
    if not (contains(second, first.lowest) and contains(second, first.highest)):
        return False
    if not first.dims or _is_view_of(first, second):
        return True
    rest = difference(first, second)
    if rest is not None:
        return not rest
    return all(is_subset(half, second) for half in halves(first, 0))


def _is_view_of(part: Concrete, whole: Concrete) -> bool:
    """A quick proof of a subset: each axis of `part` is a straight line through `whole`."""
    start = _index_tuple(whole, part.offset)
    if start is None:
        return False
    least, most = list(start), list(start)
    for dim, stride in part.axes:
        following = _index_tuple(whole, part.offset + stride)
        if following is None:
            return False
        for axis, (old, new) in enumerate(zip(start, following, strict=True)):
            (least if new < old else most)[axis] += (new - old) * (dim - 1)
    return all(low >= 0 for low in least) and all(map(int.__lt__, most, whole.dims))


def _index_tuple(pattern: Concrete, index: int) -> list[int] | None:
    rest, quotients = index - pattern.offset, []
    for stride in pattern.strides:
        quotient, rest = divmod(rest, stride)
        quotients.append(quotient)
    return None if rest else quotients


def _without_repeats(pattern: Concrete) -> list[Concrete] | None:
    return _filtered(pattern, pattern, inside=True) if has_repeats(pattern) else [pattern]


def _filtered(first: Concrete, second: Concrete, inside: bool) -> list[Concrete] | None:
    """The part of `first` inside or outside `second`. Both are canonical and not empty."""
    strides = sorted({1, *first.strides, *second.strides})
    place_of = dict(zip(strides, itertools.accumulate(strides, math.lcm), strict=True))
    places = sorted(set(place_of.values()))
    # Below both patterns, and such that the first starts on round digits.
    origin = first.lowest + min(0, second.lowest - first.lowest) // places[-1] * places[-1]
    radixes = [outer // inner for inner, outer in itertools.pairwise(places)]
    radixes.append((max(first.highest, second.highest) - origin) // places[-1] + 1)

    kept, tested = _boxes(first, place_of, origin), _boxes(second, place_of, origin)
    if kept is None or tested is None:
        return None
    return [
        Concrete(dims, tuple(places), origin + offset).canonical()
        for offset, dims in _compare_digits(kept, tested, radixes, inside)
    ]


def _boxes(pattern: Concrete, place_of: dict[int, int], origin: int) -> frozenset[Box] | None:
    """The pattern as interleaved pieces whose strides are place values, unless too many."""
    ways = [min(dim, place_of[stride] // stride) for dim, stride in pattern.axes]
    if math.prod(ways) > MOST_PIECES:
        return None
    boxes = set()
    for starts in itertools.product(*map(range, ways)):
        offset, dims = pattern.offset - origin, dict.fromkeys(sorted(place_of.values()), 1)
        for start, (dim, stride) in zip(starts, pattern.axes, strict=True):
            offset += start * stride
            dims[place_of[stride]] += (dim - 1 - start) * stride // place_of[stride]
        boxes.add((offset, tuple(dims.values())))
    return frozenset(boxes)


def _compare_digits(
    kept: frozenset[Box], tested: frozenset[Box], radixes: list[int], inside: bool
) -> list[Box]:
    @cache
    def visit(level: int, kept: frozenset[Box], tested: frozenset[Box]) -> list[Box]:
        if not kept or (inside and not tested):
            return []
        if level == len(radixes):
            return [(0, ())] if bool(tested) == inside else []
        radix = radixes[level]
        ends = {end % radix for start, dims in kept | tested for end in (start, start + dims[0])}
        ranges = itertools.pairwise(sorted({0, radix, *ends}))

        def higher_digits(digits: tuple[int, int]) -> list[Box]:
            return visit(level + 1, *(_with_digit(x, digits[0], radix) for x in (kept, tested)))

        found: list[Box] = []
        for higher, alike in itertools.groupby(ranges, higher_digits):
            neighbours = list(alike)
            start, stop = neighbours[0][0], neighbours[-1][1]
            found += [(start + offset * radix, (stop - start, *dims)) for offset, dims in higher]
        return found

    return visit(0, kept, tested)


def _with_digit(boxes: frozenset[Box], digit: int, radix: int) -> frozenset[Box]:
    """The indexes whose lowest digit is `digit`, with that digit dropped."""
    result = set()
    for offset, (dim, *outer) in boxes:
        first, last = -((digit - offset) // radix), (offset + dim - 1 - digit) // radix
        if first <= last:
            result.add((first, (outer[0] + last - first, *outer[1:]) if outer else ()))
    return frozenset(result)
