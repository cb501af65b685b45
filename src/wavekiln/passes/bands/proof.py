"""Proves how far from the diagonal the terms of a sum over pairs of frames can matter."""

import bisect
import itertools
from collections.abc import Callable
from dataclasses import dataclass

from wavekiln.passes.bands.pairs import Leaf, PairSum
from wavekiln.primitives.elements import Elements, anywhere
from wavekiln.primitives.reduction import identity
from wavekiln.primitives.scalars import Element, is_masked, is_ordinary
from wavekiln.symbolic import Dim, Symbol, bounds

FURTHEST = 1 << 20
FRAME = Symbol("frame", serial=-1).dim


@dataclass(frozen=True)
class Band:
    """Row i needs columns i - `past` to i + `ahead`. None stands for all on that side."""

    past: int | None
    ahead: int | None


def proven_band(total: PairSum, elements: Elements) -> Band:
    pairs = [leaf for leaf in total.operands if None not in leaf[1:]]
    neutral = identity(total.function, total.node.inputs[0].dtype)

    def term(leaf: Leaf, row: Dim, column: Dim) -> Element:
        place = dict(enumerate(anywhere(leaf.value.shape))) | {leaf.row: row, leaf.column: column}
        return elements.at(leaf.value, tuple(place.values()))

    def is_idle(row: Dim, column: Dim) -> bool:
        has_visible_diagonal = total.function == "max" and is_ordinary(term(pairs[0], FRAME, FRAME))
        if has_visible_diagonal and is_masked(term(pairs[0], row, column)):
            return True
        return any(term(leaf, row, column) == neutral for leaf in pairs)

    furthest = int(min(bounds(total.length)[1] - 1, FURTHEST))
    return Band(
        _reach(lambda distance: is_idle(FRAME + distance, FRAME), furthest),
        _reach(lambda distance: is_idle(FRAME, FRAME + distance), furthest),
    )


def _reach(is_idle: Callable[[Dim], bool], furthest: int) -> int | None:
    """The least distance beyond which all terms are idle."""

    def holds(reach: int) -> bool:
        return is_idle(Symbol("distance", low=reach + 1, serial=-1).dim)

    if furthest < 1 or not holds(furthest - 1):
        return None
    enough = next(filter(holds, (min((1 << n) - 1, furthest - 1) for n in itertools.count())))
    return bisect.bisect_left(range(enough), True, enough // 2, key=holds)
