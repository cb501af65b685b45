"""Holds on to the first frames of a signal, and makes what reads them wait until they have come."""

from collections.abc import Sequence
from dataclasses import replace

from wavekiln.ir import Input, Node
from wavekiln.ir.interface import POSITION
from wavekiln.operators.arithmetic import where
from wavekiln.operators.traced import Traced, lift
from wavekiln.passes.streaming.signals import (
    Held,
    Operand,
    Signal,
    Stream,
    UnstreamableError,
    fixed,
    require_frames,
)
from wavekiln.primitives import Gather, Scatter, Slice
from wavekiln.symbolic import clamp


def first_frames(stream: Stream, signal: Signal, part: Slice) -> Held:
    """Keeps a slice of a fixed number of frames as state, once its last frame has come."""
    reason = "it takes frames from the end of the signal; return every frame instead"
    start, count = fixed(part.start, reason), fixed(part.count, reason)
    if stream.is_in_region:
        raise UnstreamableError("it takes single frames inside a loop; take them before the loop")
    first, last = sorted((start, start + max(count - 1, 0) * part.step))
    require_frames(signal, last + 1)
    signal = stream.delayed(signal, max(signal.earliest, 0))
    ready, frames = (last + signal.delay) // signal.rate, stream.frames(signal.rate)
    offset = clamp(last + signal.delay - POSITION.dim * signal.rate, 0, frames - 1)
    recent = Traced(stream.recall(signal, last - first))
    taken = recent.narrow(signal.axis, offset + start - first, count, part.step)
    state = Input(taken.dtype, taken.shape)()
    is_due = (lift(POSITION.dim) <= ready) & stream.has_reached(ready)
    held = where(is_due, taken, Traced(state)).value
    stream.old_states.append(state)
    stream.new_states.append(held)
    return Held(held, ready)


def once_ready(stream: Stream, operand: Operand, ready: int) -> Operand:
    """A signal then has no frame before the hop `ready`, and anything else is a plain value."""
    if not isinstance(operand, Signal):
        return operand.value if isinstance(operand, Held) else operand
    delay = ready * operand.rate
    if operand.is_uniform:
        return replace(operand, delay=delay, is_uniform=False)
    return (
        operand if operand.delay >= delay else stream.delayed(operand, max(delay, operand.earliest))
    )


def with_safe_indices(stream: Stream, node: Node, operands: Sequence[Operand]) -> list[Operand]:
    """An index that is not ready yet may be out of range."""
    first = {Gather: 1, Scatter: 2}.get(type(node.primitive), len(operands))
    return [
        replace(x, value=where(stream.has_reached(x.ready), Traced(x.value), 0).value)
        if place >= first and isinstance(x, Held)
        else x
        for place, x in enumerate(operands)
    ]
