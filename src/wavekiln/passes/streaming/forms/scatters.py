"""A scatter along time whose indices are a regular window becomes an overlap-add."""

from typing import NamedTuple

from wavekiln.ir import Value
from wavekiln.operators.arithmetic import where
from wavekiln.operators.shapes import full, moveaxis, pad_axis
from wavekiln.operators.traced import Traced, elementwise
from wavekiln.operators.transposed_convolution import overlap_add
from wavekiln.passes.streaming.lengths import time_axes
from wavekiln.primitives import Scatter
from wavekiln.primitives.elements import Elements, Place, anywhere, broadcast_place
from wavekiln.symbolic import Dim, Expression, Shape, ceil_divide, dim_max, substitute


class _Progression(NamedTuple):
    """The index along one axis: `start`, plus a step for each of up to two axes of the updates."""

    start: int
    steps: dict[int, int]


def regular_scatter(value: Value, _: Elements) -> Value | None:
    if not isinstance(scatter := value.primitive, Scatter):
        return None
    data, updates, *indices = value.node.inputs
    if not time_axes(data.shape[: len(indices)]):
        return None
    found = _progressions(indices, updates.shape[: indices[0].rank])
    if found is None:
        return None
    front, progressions = found
    overlaps = any(_overlaps(progression, front) for progression in progressions)
    if overlaps and (scatter.function != "add" or data.dtype.kind == "b"):
        return None
    base, rest = Traced(data), data.shape[len(indices) :]
    spread = _spread(Traced(updates).reshape((*front, *rest)), len(front), progressions, data.shape)
    if scatter.function == "add":
        return (base + spread).value
    marks = full((*front, *[1] * len(rest)), 1, "float32")
    is_written = _spread(marks, len(front), progressions, data.shape) > 0
    new = elementwise(scatter.function, base, spread) if scatter.function else spread
    return where(is_written, new, base).value


def _progressions(indices: list[Value], front: Shape) -> tuple[Shape, list[_Progression]] | None:
    """Finds each index's progression, and the indices' shape with flattened frames split."""
    elements, place = Elements(), anywhere(front)
    if progressions := _regular([_index(elements, x, place) for x in indices], place):
        return front, progressions
    for axis in time_axes(front):
        for size in sorted(elements.divisors - {1}):
            if front[axis] % size == 0:
                split = (*front[:axis], front[axis] // size, size, *front[axis + 1 :])
                at = anywhere(split)
                flat = (*at[:axis], at[axis] * size + at[axis + 1], *at[axis + 2 :])
                if progressions := _regular([_index(elements, x, flat) for x in indices], at):
                    return split, progressions
    return None


def _index(elements: Elements, index: Value, place: Place) -> Dim:
    return elements.integer_at(index, broadcast_place(place, index.shape))


def _regular(indices: list[Dim], place: Place) -> list[_Progression] | None:
    """Succeeds if each index rises evenly, and each axis of the updates moves just one."""
    symbols = {
        axis: x.symbol for axis, x in enumerate(place) if isinstance(x, Expression) and x.symbol
    }
    zeros, progressions = dict.fromkeys(symbols.values(), 0), []
    for index in indices:
        start = substitute(index, zeros)
        changes = {axis: substitute(index, zeros | {x: 1}) - start for axis, x in symbols.items()}
        steps = {axis: step for axis, step in changes.items() if isinstance(step, int) and step > 0}
        is_even = index == start + sum(place[axis] * step for axis, step in steps.items())
        if not isinstance(start, int) or start < 0 or not is_even or len(steps) > 2:
            return None
        progressions.append(_Progression(start, steps))
    return (
        progressions
        if sorted(axis for x in progressions for axis in x.steps) == list(symbols)
        else None
    )


def _overlaps(progression: _Progression, front: Shape) -> bool:
    if len(progression.steps) < 2:
        return False
    (fine, short), (_, long) = sorted(progression.steps.items(), key=lambda item: item[1])
    return not isinstance(count := front[fine], int) or (count - 1) * short >= long


def _spread(updates: Traced, rank: int, progressions: list[_Progression], shape: Shape) -> Traced:
    """The first `rank` axes, summed into their places among zeros."""
    order, dims, steps = [], list[Dim](), []
    for progression in progressions:
        # Time, where it is one of the two, counts the frames.
        axes = sorted(progression.steps, key=lambda axis: isinstance(updates.shape[axis], int))
        order += axes
        dims += [*(updates.shape[axis] for axis in axes), 1, 1][:2]
        steps.append([*(progression.steps[axis] for axis in axes), 1, 1][:2])
    order += [axis for axis in range(updates.ndim) if axis not in order]
    x = updates.transpose(order).reshape((*dims, *updates.shape[rank:]))
    for axis, (progression, (hop, dilation)) in enumerate(zip(progressions, steps, strict=True)):
        frames = moveaxis(moveaxis(x, axis, -1), axis, -1)
        # A frame that fills its hop keeps the length from falling below zero without any frames.
        frames = pad_axis(
            frames, -1, 0, dim_max(ceil_divide(hop - 1, dilation) + 1 - frames.shape[-1], 0)
        )
        x = moveaxis(overlap_add(frames, hop, dilation), -1, axis)
        x = pad_axis(x, axis, progression.start, shape[axis] - progression.start - x.shape[axis])
    return x
