"""Places the histories of a stream; `runtime/bundle/model_history.c` moves them.

A history is rows that slide through memory together, one frame per frame of signal, so a kernel
always finds its frames in one piece. At the end of its travel it jumps back to the start, where
its frames have been copied meanwhile. That takes room for the history itself after the travel.

Where memory is tight, all histories that slide equally fast follow each other around one track,
and so pay for that room only once.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from wavekiln.schedule.memory.layout import ALIGNMENT
from wavekiln.schedule.program.buffers import Buffer, largest, typical
from wavekiln.schedule.program.steps import Bind, Invoke
from wavekiln.schedule.program.timeline import Timeline
from wavekiln.symbolic import product

LEAST_TRAVEL = 4  # A history slides over so many blocks before it wraps.
READS_PER_MOVE = 4  # Shifting a history is cheap if kernels read this much more than it moves.


@dataclass(frozen=True)
class Ring:
    offset: int
    rows: int
    pitch: int  # It is counted in frames.
    frame_bytes: int
    travel: int  # It slides by so many frames; with none, it is shifted back after each call.
    size: int  # It takes so many bytes of the state.
    first_cursor: int = 0  # It starts so many bytes into its travel.


@dataclass(frozen=True)
class _History:
    """Lengths are in frames."""

    buffer: Buffer
    rows: int
    pitch: int
    frame_bytes: int
    keep: int
    block: int
    hop_bytes: int

    @classmethod
    def of(cls, buffer: Buffer) -> "_History":
        layout = buffer.layout
        assert buffer.history and layout
        keep, frame_bytes = buffer.history.keep, layout.time_stride * buffer.dtype.itemsize
        rows = cast(int, product(layout.extents)) // max(layout.time_stride * layout.pitch, 1)
        block = cast(int, largest(buffer.shape[buffer.history.axis])) - keep
        hop_bytes = buffer.history.rate * frame_bytes
        return cls(buffer, rows, layout.pitch, frame_bytes, keep, block, hop_bytes)

    @property
    def kept_bytes(self) -> int:
        """Measures from the first row's start to where the last row's new frames go."""
        return ((self.rows - 1) * self.pitch + self.keep) * self.frame_bytes

    @property
    def block_bytes(self) -> int:
        return self.block * self.frame_bytes

    @property
    def lead(self) -> int:
        """After this many bytes its new frames, which are stored as vectors, start a cache line."""
        return -self.keep * self.frame_bytes % ALIGNMENT


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def place_histories(
    buffers: Sequence[Buffer], timeline: Timeline, start: int, is_tight: bool
) -> dict[Buffer, Ring]:
    """A ring for each history. Together they take the sum of their sizes."""
    rings: dict[Buffer, Ring] = {}
    by_speed: dict[int, list[_History]] = defaultdict(list)
    for buffer in buffers:
        history = _History.of(buffer)
        if is_tight and history.keep and history.hop_bytes and history.rows:
            by_speed[history.hop_bytes].append(history)
        else:
            rings[buffer] = _alone(history, start, _roomy_travel(history))
            start += rings[buffer].size
    may_overlap = bool(by_speed) and not _can_fail(timeline)
    for group in by_speed.values():
        chains = _chains(group, timeline) if may_overlap else [[history] for history in group]
        choices = [_on_one_track(chains, start)]
        if all(_is_cheap_to_shift(history, timeline) for history in group):
            choices.append(_shifted(group, start))
        chosen = min(choices, key=total_size)
        rings |= chosen
        start += total_size(chosen)
    return {buffer: rings[buffer] for buffer in buffers}


def total_size(rings: Mapping[Buffer, Ring]) -> int:
    return sum(ring.size for ring in rings.values())


def _roomy_travel(history: _History) -> int:
    rows, keep, block = history.rows, history.keep, history.block
    # The copies must land clear of the rows in use, and short of the travel's end.
    reach = max((rows - 1) * history.pitch, block) + keep
    return -(-max(reach, LEAST_TRAVEL * block) // block) * block if keep else 0


def _alone(history: _History, start: int, travel: int) -> Ring:
    size = aligned(history.lead + (travel + history.rows * history.pitch) * history.frame_bytes)
    return Ring(
        start + history.lead, history.rows, history.pitch, history.frame_bytes, travel, size
    )


def _shifted(group: Sequence[_History], start: int) -> dict[Buffer, Ring]:
    rings = {}
    for history in group:
        rings[history.buffer] = _alone(history, start, 0)
        start += rings[history.buffer].size
    return rings


def _is_cheap_to_shift(history: _History, timeline: Timeline) -> bool:
    touches = (x for x in timeline.touches[history.buffer] if x.time not in timeline.repair_times)
    reads = sum(typical(touch.access.pattern.size) for touch in touches if not touch.is_write)
    moves = history.rows * history.keep * history.frame_bytes // history.buffer.dtype.itemsize
    return history.keep <= READS_PER_MOVE * history.block or READS_PER_MOVE * moves <= reads


def _can_fail(timeline: Timeline) -> bool:
    """Whether bad data or a lack of memory can end a call halfway; the next needs the same past."""
    accesses = (touch.access for touches in timeline.touches.values() for touch in touches)
    allocates = any(largest(product(buffer.shape)) is None for buffer in timeline.touches)
    return (
        allocates
        or any(isinstance(step, Bind | Invoke) for step in timeline.steps)
        or any(lookup.length is not None for access in accesses for lookup in access.lookups)
    )


def _chains(group: Sequence[_History], timeline: Timeline) -> list[list[_History]]:
    """The fewest lists in each of which a call is done with one before it starts the next."""
    lifetimes = {history: timeline.lifetime(history.buffer) for history in group}
    chains: list[list[_History]] = []
    ends: list[tuple[int, int]] = []  # Each pair is a chain's last time and its number.
    for history in sorted(group, key=lifetimes.__getitem__):
        first, last = lifetimes[history]
        if ends and ends[0][0] < first:
            number = heapq.heappop(ends)[1]
        else:
            number = len(chains)
            chains.append([])
        chains[number].append(history)
        heapq.heappush(ends, (last, number))
    return chains


def _on_one_track(chains: Sequence[Sequence[_History]], start: int) -> dict[Buffer, Ring]:
    """Within a chain, each one's new frames land on the expired frames of the one before it."""
    cursors: dict[_History, int] = {}
    length = 0
    for chain in chains:
        for history in reversed(chain):
            cursors[history] = length + (history.lead - length) % ALIGNMENT
            length = cursors[history] + history.kept_bytes
        length += chain[0].block_bytes
    unit = chains[0][0].hop_bytes
    if unit < ALIGNMENT:
        unit = math.lcm(unit, ALIGNMENT)
    length += -length % unit
    longest = max(cursors, key=lambda history: history.kept_bytes)
    sizes = {history: history.kept_bytes for history in cursors}
    whole = aligned(length + longest.kept_bytes + longest.block_bytes)
    sizes[longest] += whole - sum(sizes.values())
    return {
        x.buffer: Ring(start, x.rows, x.pitch, x.frame_bytes, length // x.frame_bytes, sizes[x], at)
        for x, at in cursors.items()
    }
