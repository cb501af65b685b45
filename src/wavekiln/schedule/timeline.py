"""When each buffer is touched. A step's time is its place in `all_steps`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from wavekiln.schedule.buffers import Buffer
from wavekiln.schedule.formulas import Access
from wavekiln.schedule.steps import Loop, Step, blocks_of, own_accesses
from wavekiln.symbolic import symbols_in


@dataclass(frozen=True)
class Touch:
    time: int
    access: Access
    is_write: bool


class Timeline:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps: list[Step] = []
        self.touches: dict[Buffer, list[Touch]] = defaultdict(list)
        self._ends: list[int] = []  # the last time inside each step
        self._paths: list[tuple[int, ...]] = []  # the steps around each, outermost first
        self._blocks: list[range] = []
        self._add(steps, ())
        self._loops = {x.index: time for time, x in enumerate(self.steps) if isinstance(x, Loop)}

    def _add(self, steps: Sequence[Step], path: tuple[int, ...]) -> None:
        start, members = len(self.steps), []
        for step in steps:
            time = len(self.steps)
            members.append(time)
            self.steps.append(step)
            self._paths.append((*path, time))
            self._ends.append(time)
            self._blocks.append(range(0))
            for access, is_write in own_accesses(step):
                if access.buffer:
                    self.touches[access.buffer].append(Touch(time, access, is_write))
            for block in blocks_of(step).values():
                self._add(block, (*path, time))
            self._ends[time] = len(self.steps) - 1
        for time in members:
            self._blocks[time] = range(start, len(self.steps))

    def block(self, time: int) -> range:
        """The times of the innermost block around a step."""
        return self._blocks[time]

    def lifetime(self, buffer: Buffer) -> tuple[int, int]:
        """First and last time, widened to the whole of any loop that it outlives."""
        touches = self.touches[buffer]
        # What is addressed by a loop's index holds something from each of its passes.
        indices = symbols_in(*(touch.access.pattern.offset for touch in touches))
        times = [
            *(touch.time for touch in touches),
            *(self._loops[x] for x in indices if x in self._loops),
        ]
        first, last = self._paths[min(times)], self._paths[max(times)]
        shared = next(
            (n for n, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), None
        )
        depth = min(len(first), len(last)) - 1 if shared is None else shared
        return first[depth], self._ends[last[depth]]
