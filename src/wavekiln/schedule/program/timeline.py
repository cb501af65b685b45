"""When each buffer is touched. A step's time is its place in `all_steps`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from wavekiln.schedule.program.buffers import Buffer
from wavekiln.schedule.program.formulas import Access
from wavekiln.schedule.program.steps import (
    Loop,
    Parallel,
    Step,
    Task,
    blocks_of,
    own_accesses,
    repair_ids,
)
from wavekiln.symbolic import symbols_in

# The times of each fork around a step and of its task in that fork, outermost first.
Tasks: TypeAlias = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Touch:
    time: int
    access: Access
    is_write: bool


class Timeline:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps: list[Step] = []
        self.touches: dict[Buffer, list[Touch]] = defaultdict(list)
        self._ends: list[int] = []  # Each step ends at this time.
        # A path lists the loops and choices around a step, and then the step.
        self._paths: list[tuple[int, ...]] = []
        self._tasks: list[Tasks] = []
        self._blocks: dict[int, range] = {}
        self._add_block(steps, (), ())
        self.has_tasks = any(self._tasks)
        repairs = repair_ids(steps)
        self.repair_times = {time for time, x in enumerate(self.steps) if id(x) in repairs}
        self._loops = {x.index: time for time, x in enumerate(self.steps) if isinstance(x, Loop)}

    def _add_block(self, steps: Sequence[Step], path: tuple[int, ...], tasks: Tasks) -> None:
        start = len(self.steps)
        for step in steps:
            self._add(step, path, tasks)
        times = range(start, len(self.steps))
        for time in times:
            self._blocks.setdefault(time, times)

    def _add(self, step: Step, path: tuple[int, ...], tasks: Tasks) -> None:
        time = len(self.steps)
        self.steps.append(step)
        self._paths.append((*path, time))
        self._tasks.append(tasks)
        self._ends.append(time)
        for access, is_write in own_accesses(step):
            if access.buffer:
                self.touches[access.buffer].append(Touch(time, access, is_write))
        # Every task runs exactly once, so its steps belong to the block around the fork.
        if isinstance(step, Parallel):
            for task in step.tasks:
                self._add(task, path, (*tasks, (time, len(self.steps))))
        elif isinstance(step, Task):
            for inner in step.body:
                self._add(inner, path, tasks)
        else:
            for block in blocks_of(step).values():
                self._add_block(block, (*path, time), tasks)
        self._ends[time] = len(self.steps) - 1

    def block(self, time: int) -> range:
        """The times of the innermost block around a step."""
        return self._blocks[time]

    def are_concurrent(self, first: int, second: int) -> bool:
        pairs = zip(self._tasks[first], self._tasks[second], strict=False)
        return any(a != b and a[0] == b[0] for a, b in pairs)

    def lifetime(self, buffer: Buffer) -> tuple[int, int]:
        """The span, widened to whole forks, whose tasks have no order."""
        first, last = self.span(buffer)
        opening, closing = self._tasks[first], self._tasks[last]
        return opening[0][0] if opening else first, self._ends[closing[0][0]] if closing else last

    def span(self, buffer: Buffer) -> tuple[int, int]:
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
