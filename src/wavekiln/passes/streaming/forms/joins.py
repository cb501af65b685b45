"""Frames that are put before a signal, or over part of it, become a choice by position."""

from wavekiln.ir import Value
from wavekiln.operators.arithmetic import clip, where
from wavekiln.operators.indexing import take
from wavekiln.operators.shapes import concatenate, full, pad_axis, positions
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced, apply
from wavekiln.passes.elements import Elements
from wavekiln.passes.streaming.lengths import time_axes
from wavekiln.primitives import Concat, Overwrite
from wavekiln.symbolic import Dim, with_dim


def join_as_choice(value: Value, _: Elements) -> Value | None:
    if not isinstance(join := value.primitive, Concat) or time_axes(value.shape) != [join.axis]:
        return None
    *heads, signal = map(Traced, value.node.inputs)
    if not heads or any(time_axes(head.shape) for head in heads):
        return None
    axis, head = join.axis, concatenate(heads, join.axis)
    first = _placed(head, axis, 0, value.shape[axis])
    is_early = positions(value.shape, axis) < head.shape[axis]
    return where(is_early, first, pad_axis(signal, axis, head.shape[axis], 0)).value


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
        patch = _placed(patch, axis, start, length)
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


def _placed(frames: Traced, axis: int, start: int, length: Dim) -> Traced:
    """Something that broadcasts to `length`, and holds `frames` from `start` on."""
    count = frames.shape[axis]
    return frames if count == 1 else take(frames, clip(iota(length) - start, 0, count - 1), axis)
