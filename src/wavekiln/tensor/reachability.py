"""The bounded linear equation behind membership and exact overlap."""

import itertools
import math
import operator
from collections.abc import Iterator

from wavekiln.tensor.concrete import Concrete
from wavekiln.tensor.lattice import search_lattice

HEAD_START = 16  # steps of bisection, which settle most questions before a basis is reduced


def contains(pattern: Concrete, index: int) -> bool:
    """The problem is NP-complete, so two exact searches with different weak spots take turns."""
    narrowed = _narrowed(pattern._replace(offset=pattern.offset - index).canonical())
    if narrowed is None or len(narrowed.dims) <= 2:
        return narrowed is not None
    lattice = itertools.chain([False] * HEAD_START, search_lattice(narrowed))
    # Whichever search ends first has seen everything.
    return any(map(operator.or_, _search_halves(narrowed), lattice))


def overlaps(first: Concrete, second: Concrete) -> bool:
    backwards = [(dim, -stride) for dim, stride in second.axes]
    return contains(Concrete.of(first.axes + backwards, first.offset - second.offset), 0)


def has_repeats(pattern: Concrete) -> bool:
    """Whether two index tuples share an element."""
    if pattern.is_empty:
        return False
    axes = sorted(pattern.axes, key=lambda axis: -abs(axis[1]))
    for place, (dim, stride) in enumerate(axes):
        # The tuples first differ along this axis.
        inner = axes[place + 1 :]
        if overlaps(Concrete.of([(dim - 1, stride), *inner], stride), Concrete.of(inner, 0)):
            return True
    return False


def halves(pattern: Concrete, axis: int) -> Iterator[Concrete]:
    dims, strides, offset = pattern
    middle = dims[axis] // 2
    for start, count in ((0, middle), (middle, dims[axis] - middle)):
        yield Concrete(
            (*dims[:axis], count, *dims[axis + 1 :]), strides, offset + start * strides[axis]
        )


def _search_halves(pattern: Concrete) -> Iterator[bool]:
    """Yields True on finding that index 0 is addressed, and False for each other step."""
    pending, seen = [pattern], set()
    while pending:
        part = _narrowed(pending.pop().canonical())
        yield part is not None and len(part.dims) <= 2
        if part is not None and part not in seen and _fits_every_modulus(part):
            seen.add(part)
            pending.extend(halves(part, part.dims.index(min(part.dims))))


def _narrowed(pattern: Concrete) -> Concrete | None:
    """Without the positions from which the other axes cannot reach 0; None if that is all.

    Takes a canonical pattern. If at most two axes are left, they do reach 0.
    """
    if not pattern.lowest <= 0 <= pattern.highest:
        return None
    axes, offset = pattern.axes, pattern.offset
    for place, (dim, stride) in enumerate(axes):
        others = [(d, s) for d, s in axes[:place] + axes[place + 1 :] if d > 1]
        reach = sum((d - 1) * s for d, s in others)
        first, last = max(0, -((offset + reach) // stride)), min(dim - 1, -offset // stride)
        # The others only make multiples of their common divisor.
        divisor = math.gcd(*(s for _, s in others)) or stride
        common = math.gcd(stride, divisor)
        if offset % common:
            return None
        step = divisor // common
        first += (-offset // common * pow(stride // common, -1, step) - first) % step
        if first > last:
            return None
        axes[place] = ((last - first) // step + 1, stride * step)
        offset += first * stride
    narrowed = Concrete.of((axis for axis in axes if axis[0] > 1), offset)
    # An axis that was narrowed early has not seen what the later ones lost.
    return _narrowed(narrowed.canonical()) if len(narrowed.dims) < len(axes) else narrowed


def _fits_every_modulus(pattern: Concrete) -> bool:
    """Modulo a row's length, a diagonal moves by little, which shows that it misses a block."""
    for modulus in pattern.strides:
        half = modulus // 2
        residues = tuple((stride + half) % modulus - half for stride in pattern.strides)
        reduced = pattern._replace(strides=residues)
        if -reduced.lowest % modulus > reduced.highest - reduced.lowest:
            return False
    return True
