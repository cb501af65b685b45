"""Delays: along an axis of a whole signal, or from step to step of a loop."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.ir import Trace, current_trace
from wavekiln.operators.control import Step, Tensors, fork, scan
from wavekiln.operators.indexing import gather, scatter
from wavekiln.operators.shapes import full, pad_axis
from wavekiln.operators.traced import Traced, constant
from wavekiln.symbolic import Shape

Steps = int | tuple[int, ...]


@dataclass
class _Lines:
    """The delay lines of the step that is being traced: rings that all follow one clock."""

    trace: Trace
    clock: Traced | None  # None in a trial, which only finds out what lines there are
    old: Tensors
    new: list[Traced] = field(default_factory=list)

    def exchange(self, x: Traced, steps: Steps) -> Traced:
        shape = line_shape(x.shape, steps)
        if self.clock is None:
            self.new.append(full(shape, 0, x.dtype))
            return x
        if len(self.new) == len(self.old) or self.old[len(self.new)].shape != shape:
            raise ModelError("a step must make the same delays each time that it is traced")
        # Writing before reading lets the ring change in place, and a row have no delay at all.
        line = scatter(self.old[len(self.new)], [_places(self.clock, steps)], x)
        self.new.append(line)
        return gather(line, [_places(self.clock + 1, steps)])


_current: ContextVar[_Lines | None] = ContextVar("lines", default=None)


def delay(x: Traced, steps: int | Sequence[int] = 1, axis: int | None = None) -> Traced:
    """`x` as it was that many steps of the surrounding scan ago, and zeros before that.

    In a scan, `steps` may give each row of `x` a count of its own. With an `axis`, or outside any
    scan, the steps are frames of `x`: by default on its first axis.
    """
    counts = tuple(map(_count, steps)) if isinstance(steps, list | tuple) else _count(steps)
    lines = _current.get()
    if lines is None or axis is not None:
        if isinstance(counts, tuple):
            raise ModelError("a delay along an axis takes one count of steps, not one for each row")
        return pad_axis(x, axis or 0, counts, -counts)
    if lines.trace is not current_trace():
        raise ModelError("a delay must be in the step itself, not in a loop or a branch within it")
    if isinstance(counts, tuple) and x.shape[:1] != (len(counts),):
        raise ModelError(f"{len(counts)} delays need as many rows, not {x.value.type}")
    return lines.exchange(x, counts) if counts else x


def line_shape(shape: Shape, steps: Steps) -> Shape:
    """The shape of the carry for one `delay`. The rings of several rows lie end to end."""
    if isinstance(steps, tuple):
        return (sum(steps) + len(steps), *shape[1:])
    return (steps + 1, *shape)


def with_delays(step: Step, own: int, found: list[Traced] | None = None) -> Step:
    """Lets `step` call `delay`. After its `own` carries come an int64 clock and the lines.

    They start as zeros, and a later loop that is given the last ones carries on from there.
    Without them the step is a trial, which adds its blank lines to `found`.
    """

    def with_lines(carried: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
        added = carried[own:]
        lines = _Lines(current_trace(), added[0] if added else None, added[1:])
        token = _current.set(lines)
        try:
            following, emitted = step(carried[:own], frames)
        finally:
            _current.reset(token)
        if lines.clock is not None:
            return [*following, lines.clock + 1, *lines.new, *lines.old[len(lines.new) :]], emitted
        if found is not None:
            found.extend(lines.new)
        return following, emitted

    return with_lines


def scan_with_delays(step: Step, carries: Tensors, sequences: Tensors) -> tuple[Tensors, Tensors]:
    """`scan`, whose step may call `delay`. Each line becomes a further carry."""
    found: list[Traced] = []
    with_lines = with_delays(step, len(carries), found)
    last, stacks = scan(with_lines, carries, sequences)
    if found:
        last, stacks = scan(with_lines, [*carries, constant(0, np.int64), *found], sequences)
    return last[: len(carries)], stacks


def fork_with_delays(*tasks: Callable[[], Tensors]) -> list[list[Traced]]:
    """`fork` in a step, whose tasks may call `delay`. A task's lines are among its results."""
    lines = _current.get()
    if lines is None or lines.trace is not current_trace():
        return fork(*tasks)
    trace, first, counts = lines.trace, len(lines.new), list[int]()

    def with_lines(task: Callable[[], Tensors]) -> Tensors:
        lines.trace, known = current_trace(), len(lines.new)
        results = task()
        counts.append(len(results))
        return [*results, *lines.new[known:]]

    parts = list(zip(fork(*(partial(with_lines, task) for task in tasks)), counts, strict=True))
    lines.trace, lines.new[first:] = trace, [x for part, count in parts for x in part[count:]]
    return [part[:count] for part, count in parts]


def _count(steps: object) -> int:
    if not isinstance(steps, Integral) or int(steps) < 0:
        raise ModelError(f"a delay needs a fixed count of steps that is not negative, not {steps}")
    return int(steps)


def _places(clock: Traced, steps: Steps) -> Traced:
    """Where each ring is written at that time."""
    lengths = np.array(steps, np.int64) + 1
    has_masks = not np.any(lengths & (lengths - 1))  # a division for each row would be slower
    places = clock & constant(lengths - 1) if has_masks else clock % constant(lengths)
    return constant(lengths.cumsum() - lengths) + places if lengths.ndim else places
