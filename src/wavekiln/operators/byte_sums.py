"""Finds a short formula for a rounded, weighted sum of two bytes.

TFLite rescales both terms and then their sum, in some thirty vector operations. But the result is a
staircase over just 65,536 pairs, so two products and one shift can be checked against all of them.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from wavekiln.ir import Array
from wavekiln.operators.arithmetic import clip
from wavekiln.operators.traced import Traced, elementwise

NUDGES = (0, -1, 1, -2, 2)  # of the last place of each weight
FEWEST_PLACES, MOST_PLACES = 12, 24


@dataclass(frozen=True)
class ByteSum:
    """`(a * weights[0] + b * weights[1] + offset) >> places`, held within `bounds`."""

    weights: tuple[int, int]
    offset: int
    places: int
    bounds: tuple[int, int]

    def __call__(self, a: Traced, b: Traced) -> Traced:
        total = a.astype(np.int32) * self.weights[0] + b.astype(np.int32) * self.weights[1]
        return clip(elementwise("shift_down", total + self.offset, self.places), *self.bounds)


def matching_sum(codes: Array, table: Array, slopes: tuple[float, float]) -> ByteSum | None:
    """One near `slopes` that gives `table[i, j]` for every `codes[i]` and `codes[j]`."""
    codes, table = codes.astype(np.int64), table.astype(np.int64)
    low, high = int(table.min()), int(table.max())
    if low == high:
        return None
    above, below, ends = table > low, table < high, codes[[0, -1]]
    for places in range(MOST_PLACES, FEWEST_PLACES - 1, -1):
        nearest = [round(slope * 2**places) for slope in slopes]
        if sum(map(abs, nearest)) * int(np.abs(ends).max()) >= 2**31:
            continue
        for nudges in itertools.product(NUDGES, repeat=2):
            first, second = (x + nudge for x, nudge in zip(nearest, nudges, strict=True))
            # The offset must lift each sum to its code, and none to the next.
            gaps = (table << places) - np.add.outer(codes * first, codes * second)
            offset = int(gaps[above].max())
            corners = np.add.outer(ends * first, ends * second)
            if max(np.abs(corners).max(), np.abs(corners + offset).max(), abs(offset)) >= 2**31:
                break
            if offset < gaps[below].min() + 2**places:
                return ByteSum((first, second), offset, places, (low, high))
        else:
            return None  # Fewer places would only be coarser.
    return None
