"""Frames that are put around a signal, or over part of it, become a choice by position."""

from wavekiln.ir import Value
from wavekiln.operators.arithmetic import clip, where
from wavekiln.operators.indexing import take
from wavekiln.operators.reductions import cumsum
from wavekiln.operators.shapes import concatenate, full, pad_axis, positions
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced, apply
from wavekiln.passes.streaming.lengths import extremes, growth, time_axes
from wavekiln.primitives import Broadcast, Cast, Concat, Elementwise, Overwrite, Slice
from wavekiln.primitives.elements import Elements
from wavekiln.symbolic import Dim, with_dim


def join_as_choice(value: Value, _: Elements) -> Value | None:
    """Respells a join of one signal with a few frames before and after it."""
    if not isinstance(join := value.primitive, Concat) or time_axes(value.shape) != [join.axis]:
        return None
    axis, length, parts = join.axis, value.shape[join.axis], list(map(Traced, value.node.inputs))
    signals = [place for place, part in enumerate(parts) if growth(part.shape[axis])]
    if len(signals) != 1 or any(time_axes(head.shape) for head in parts[: signals[0]]):
        return None
    heads, (signal, *tails) = parts[: signals[0]], parts[signals[0] :]
    start = sum(head.shape[axis] for head in heads)
    end = start + signal.shape[axis]
    result = pad_axis(signal, axis, start, length - end)
    if heads:
        first = _placed(concatenate(heads, axis), axis, iota(length))
        result = where(positions(value.shape, axis) < start, first, result)
    for tail in tails:
        is_earlier = pad_axis(full((end,), True), 0, 0, length - end)
        last = _continued(tail.value, axis, end, length)
        if last is None and time_axes(tail.shape):
            return None
        if last is None:
            last = _placed(tail, axis, cumsum((~is_earlier).astype("int64"), 0, exclusive=True))
        result = where(is_earlier.reshape(with_dim((1,) * value.rank, axis, length)), result, last)
        end += tail.shape[axis]
    return result.value


def _continued(tail: Value, axis: int, start: Dim, length: Dim) -> Traced | None:
    """A signal of `length` that holds `tail` from `start` on, if that comes from a signal's end."""
    inputs = tail.node.inputs
    match primitive := tail.primitive:
        case Slice(own, first, _, 1) if own == axis and growth(first):
            shift, other = extremes(start - first)
            if shift == other:
                after = length - int(shift) - inputs[0].shape[axis]
                return pad_axis(Traced(inputs[0]), axis, int(shift), after)
        case Broadcast() if inputs[0].shape[axis] == 1:
            return Traced(inputs[0])
        case Elementwise() | Cast() if not tail.node.is_static:
            operands = [
                Traced(x)
                if x.node.is_static and x.shape[axis] == 1
                else _continued(x, axis, start, length)
                for x in inputs
            ]
            if all(x is not None for x in operands):
                return apply(primitive, *(x for x in operands if x is not None))
    return None


def overwrite_as_choice(value: Value, _: Elements) -> Value | None:
    if not isinstance(write := value.primitive, Overwrite) or len(time_axes(value.shape)) != 1:
        return None
    (base, patch), (axis,) = map(Traced, value.node.inputs), time_axes(value.shape)
    start, count, length = write.starts[axis], patch.shape[axis], base.shape[axis]
    if count == length:
        return None
    if isinstance(count, int):
        frame = positions(base.shape, axis)
        is_inside = (frame >= start) & (frame < start + count)
        patch = _placed(patch, axis, iota(length) - start)
    else:
        marks = full(with_dim((1,) * base.ndim, axis, count), True)
        is_inside, patch = (
            pad_axis(x, axis, start, length - start - count) for x in (marks, patch)
        )
    starts, old = (*write.starts[:axis], 0, *write.starts[axis + 1 :]), base
    for other, first in enumerate(starts):
        old = old if other == axis else old.narrow(other, first, patch.shape[other])
    chosen = where(is_inside, patch, old)
    return (chosen if chosen.shape == base.shape else apply(Overwrite(starts), base, chosen)).value


def _placed(frames: Traced, axis: int, index: Traced) -> Traced:
    """Something that broadcasts to the frame at each index; outside them, any will do."""
    count = frames.shape[axis]
    return frames if count == 1 else take(frames, clip(index, 0, count - 1), axis)
