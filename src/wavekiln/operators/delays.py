"""Delays: along an axis of a whole signal, or from step to step of a loop."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.ir import Trace, current_trace
from wavekiln.operators.control import Step, Tensors, scan
from wavekiln.operators.indexing import gather, scatter
from wavekiln.operators.shapes import full, pad_axis
from wavekiln.operators.traced import Traced, constant
from wavekiln.symbolic import Shape


@dataclass
class _Lines:
    """The delay lines of the step that is being traced: rings that all follow one clock."""

    trace: Trace
    clock: Traced | None  # None in a trial, which only finds out what lines there are
    old: Tensors
    new: list[Traced] = field(default_factory=list)

    def exchange(self, x: Traced, steps: int) -> Traced:
        shape: Shape = (steps, *x.shape)
        if self.clock is None:
            self.new.append(full(shape, 0, x.dtype))
            return x
        if len(self.new) == len(self.old) or self.old[len(self.new)].shape != shape:
            raise ModelError("a step must make the same delays each time that it is traced")
        line, place = self.old[len(self.new)], self.clock % steps
        oldest = gather(line, [place])
        self.new.append(scatter(line, [place], x))
        return oldest


_current: ContextVar[_Lines | None] = ContextVar("lines", default=None)


def delay(x: Traced, steps: int = 1, axis: int | None = None) -> Traced:
    """`x` as it was that many steps of the surrounding scan ago, and zeros before that.

    With an `axis`, or outside any scan, the steps are frames of `x`: by default on its first axis.
    """
    if not isinstance(steps, Integral) or steps < 0:
        raise ModelError(f"a delay needs a fixed count of steps that is not negative, not {steps}")
    lines = _current.get()
    if lines is None or axis is not None:
        return pad_axis(x, axis or 0, int(steps), -int(steps))
    if lines.trace is not current_trace():
        raise ModelError("a delay must be in the step itself, not in a loop or a branch within it")
    return lines.exchange(x, int(steps)) if steps else x


def scan_with_delays(step: Step, carries: Tensors, sequences: Tensors) -> tuple[Tensors, Tensors]:
    """`scan`, whose step may call `delay`. Each line becomes a further carry."""
    found: list[Traced] = []

    def with_lines(carried: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
        own, added = carried[: len(carries)], carried[len(carries) :]
        lines = _Lines(current_trace(), added[0] if added else None, added[1:])
        token = _current.set(lines)
        try:
            following, emitted = step(own, frames)
        finally:
            _current.reset(token)
        if lines.clock is None:
            found.extend(lines.new)
            return following, emitted
        return [*following, lines.clock + 1, *lines.new, *lines.old[len(lines.new) :]], emitted

    last, stacks = scan(with_lines, carries, sequences)
    if found:
        last, stacks = scan(with_lines, [*carries, constant(0, np.int64), *found], sequences)
    return last[: len(carries)], stacks
