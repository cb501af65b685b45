"""Places blocks of memory so that those alive at the same time do not overlap."""

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

CLOSE_ENOUGH = 1.01  # An arena this many times the peak ends the search.
MOST_ROUNDS = 60
MOST_PLACEMENTS = 3000  # This bounds the time that all rounds after the first take.


class Block(NamedTuple):
    size: int
    first: int
    last: int  # The block is still alive then.


def peak(blocks: Sequence[Block]) -> int:
    """The largest sum of live blocks, which no arrangement can beat."""
    changes = (-blocks[x].size if is_end else blocks[x].size for _, is_end, x in _events(blocks))
    return max(itertools.accumulate(changes), default=0)


def extent(blocks: Sequence[Block], offsets: Sequence[int]) -> int:
    return max((at + block.size for block, at in zip(blocks, offsets, strict=True)), default=0)


def arrange(blocks: Sequence[Block]) -> list[int]:
    """An offset for each block.

    If placing them in order of time wastes memory, they are placed largest first. Each further
    round moves the blocks that stuck out ahead in that order.
    """
    best, goal = _in_order_of_time(blocks), peak(blocks) * CLOSE_ENOUGH
    urgency = np.array([block.size for block in blocks], float)
    random = np.random.default_rng(0)
    for _ in range(min(MOST_ROUNDS, 1 + MOST_PLACEMENTS // max(len(blocks), 1))):
        if extent(blocks, best) <= goal:
            break
        offsets = _lowest_first(blocks, np.argsort(-urgency, kind="stable").tolist())
        best = min(best, offsets, key=lambda candidate: extent(blocks, candidate))
        sticks_out = np.array([at + x.size > goal for x, at in zip(blocks, offsets, strict=True)])
        # Unequal steps keep two blocks from merely swapping places forever.
        urgency *= 1 + sticks_out * random.uniform(0.2, 1.5, len(blocks))
    return best


def _events(blocks: Sequence[Block]) -> list[tuple[int, bool, int]]:
    """Time, whether it is an end, and the block's number."""
    starts = ((block.first, False, number) for number, block in enumerate(blocks))
    ends = ((block.last, True, number) for number, block in enumerate(blocks))
    return sorted([*starts, *ends])


def _lowest_first(blocks: Sequence[Block], order: Sequence[int]) -> list[int]:
    """Each block in turn goes to the lowest place that is free throughout its life."""
    sizes, firsts, lasts = np.array(blocks, np.int64).T
    offsets = np.full(len(blocks), -1, np.int64)
    for number in order:
        size, first, last = blocks[number]
        (others,) = np.nonzero((offsets >= 0) & (firsts <= last) & (lasts >= first))
        others = others[np.argsort(offsets[others])]
        free_from = np.maximum.accumulate(np.append(0, offsets[others] + sizes[others]))
        fits = np.append(offsets[others] - free_from[:-1] >= size, True)
        offsets[number] = free_from[fits.argmax()]
    return [int(offset) for offset in offsets]


def _in_order_of_time(blocks: Sequence[Block]) -> list[int]:
    heap, offsets = _Heap(), [0] * len(blocks)
    for _, is_end, number in _events(blocks):
        if is_end:
            heap.release(offsets[number], blocks[number].size)
        else:
            offsets[number] = heap.take(blocks[number].size)
    return offsets


class _Heap:
    """Best fit over the gaps, at compile time."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # Each has a start and an end, and they are sorted.

    def take(self, size: int) -> int:
        fitting = [gap for gap in self._gaps if gap[1] - gap[0] >= size]
        if not fitting:
            is_open_ended = self._gaps and self._gaps[-1][1] == self.size
            start = self._gaps.pop()[0] if is_open_ended else self.size
            self.size = start + size
            return start
        start, end = gap = min(fitting, key=lambda gap: gap[1] - gap[0])
        self._gaps.remove(gap)
        self.release(start + size, end - start - size)
        return start

    def release(self, start: int, size: int) -> None:
        if not size:
            return
        end, place = start + size, bisect.bisect(self._gaps, (start, start))
        if place < len(self._gaps) and self._gaps[place][0] == end:
            end = self._gaps.pop(place)[1]
        if place and self._gaps[place - 1][1] == start:
            place -= 1
            start = self._gaps.pop(place)[0]
        self._gaps.insert(place, (start, end))
