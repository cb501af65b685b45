"""Finds edge padding that is written as a join of the signal with its first or last frame."""

from typing import cast

import numpy as np

from wavekiln.ir import Value
from wavekiln.passes.streaming.lengths import time_axes
from wavekiln.primitives import Broadcast, Concat, Pad, Reshape, Slice
from wavekiln.primitives.elements import Elements
from wavekiln.symbolic import Dim

LARGEST_PART = 1 << 22  # elements; each one is followed to its source


def edge_padding(value: Value, _: Elements) -> Value | None:
    primitive, parts = value.primitive, value.node.inputs
    if isinstance(primitive, Concat):
        axis = primitive.axis
        places = [place for place, part in enumerate(parts) if axis in time_axes(part.shape)]
        if len(places) == 1:
            signal, ends = parts[places[0]], (parts[: places[0]], parts[places[0] + 1 :])
            frames = (_frame(signal, axis, index) for index in (0, signal.shape[axis] - 1))
            if all(
                _repeated_frame(part, axis) == frame
                for end, frame in zip(ends, frames, strict=True)
                for part in end
            ):
                before, after = (sum(part.shape[axis] for part in end) for end in ends)
                return Pad(axis, before, after, "edge")(signal)
    return None


def _frame(value: Value, axis: int, index: Dim) -> tuple[Value, Dim]:
    """Where a frame comes from, since simplifying moves slices past others and past joins."""
    match value.primitive:
        case Slice(own, start, _, step) if own == axis:
            return _frame(value.node.inputs[0], axis, start + index * step)
        case Pad(own, _, _, "edge") if own == axis and index in (0, value.shape[axis] - 1):
            (source,) = value.node.inputs
            return _frame(source, axis, 0 if index == 0 else source.shape[axis] - 1)
    return value, index


def _repeated_frame(part: Value, axis: int) -> tuple[Value, Dim] | None:
    """The frame of which `part` holds only copies along `axis`, if there is one."""
    if not isinstance(size := part.type.size, int) or not 0 < size <= LARGEST_PART:
        return None
    source, views = part, []
    while isinstance(view := source.primitive, Broadcast | Reshape):
        views.append(view)
        (source,) = source.node.inputs
    if source.shape != part.type.with_dim(axis, 1).shape:
        return None
    # Reshapes could also move elements between channels.
    shape = cast(tuple[int, ...], source.shape)
    copies = labels = np.arange(cast(int, source.type.size)).reshape(shape)
    for view in reversed(views):
        copies = view.rearrange(copies)
    return _frame(source, axis, 0) if (copies == labels).all() else None
