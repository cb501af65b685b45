"""Computes a few places of a long axis from their sources, without the rest of that axis.

A table by distance is built for the signal's length, but its rows near distance zero do not depend
on that length. Only in this way can a stream have them.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from wavekiln.ir import Value, origin
from wavekiln.ir.interface import TIME
from wavekiln.operators.arithmetic import clip
from wavekiln.operators.indexing import take
from wavekiln.operators.shapes import concatenate
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced, constant
from wavekiln.primitives import (
    Broadcast,
    Cast,
    Concat,
    Contract,
    Elementwise,
    Gather,
    Overwrite,
    Pad,
    Reduce,
    Reshape,
    Slice,
    Transpose,
)
from wavekiln.primitives.elements import Elements, reshaped_groups
from wavekiln.symbolic import Dim, symbols_in, with_dim


class Span(NamedTuple):
    start: Dim
    size: int
    step: int = 1


def computed_span(value: Value, axis: int, span: Span) -> Value:
    """Computes `span` of this axis. Places outside the axis may hold anything."""
    elements = Elements()

    @cache
    def of(value: Value, axis: int, span: Span) -> Value:
        primitive, inputs = value.primitive, value.node.inputs
        shape = with_dim(value.shape, axis, span.size)
        is_timed = TIME in symbols_in(value.shape[axis])
        with origin(value.node.origin):
            if is_timed and (known := _known(value, axis, span, elements)):
                return known
            if isinstance(primitive, Slice) and primitive.axis == axis:
                start = primitive.start + span.start * primitive.step
                return of(inputs[0], axis, Span(start, span.size, span.step * primitive.step))
            if primitive == Concat(axis) and is_timed and (parts := _parts(inputs, axis, span)):
                return concatenate([Traced(of(x, axis, own)) for x, own in parts], axis).value
            if (axes := _operand_axes(value, axis, is_timed)) is None:
                index = clip(iota(span.size) * span.step + span.start, 0, value.shape[axis] - 1)
                return take(Traced(value), index, axis).value
            if isinstance(primitive, Reshape | Broadcast):
                primitive = type(primitive)(shape)
            pairs = zip(inputs, axes, strict=True)
            return primitive(*(x if own is None else of(x, own, span) for x, own in pairs))

    return of(value, axis, span)


def _known(value: Value, axis: int, span: Span, elements: Elements) -> Value | None:
    """Folds a vector of whole numbers, if the length cancels out of each."""
    if value.type.size != value.shape[axis]:
        return None
    numbers = []
    for count in range(span.size):
        place = with_dim((0,) * value.rank, axis, span.start + count * span.step)
        if not isinstance(number := elements.at(value, place), int):
            return None
        numbers.append(number)
    return (
        constant(np.array(numbers, value.dtype))
        .reshape(with_dim(value.shape, axis, span.size))
        .value
    )


def _parts(joined: tuple[Value, ...], axis: int, span: Span) -> list[tuple[Value, Span]] | None:
    """The share of each of two parts, if the span lies at a fixed distance from their border."""
    if len(joined) != 2 or span.step != 1:
        return None
    first, second = joined
    if not isinstance(distance := first.shape[axis] - span.start, int):
        return None
    count = min(max(distance, 0), span.size)
    parts = [(first, Span(span.start, count)), (second, Span(count - distance, span.size - count))]
    return [part for part in parts if part[1].size]


def _operand_axes(value: Value, axis: int, is_timed: bool) -> list[int | None] | None:
    """The axis of each operand that becomes `axis`, if each place is computed alone."""
    inputs = value.node.inputs
    match primitive := value.primitive:
        case Reshape(shape):
            groups = reshaped_groups(inputs[0].shape, shape)
            sources = [old[0] for old, new in groups if new == [axis] and len(old) == 1]
            return [sources[0]] if sources else None
        case Gather() if is_timed and axis < inputs[1].rank:
            return [None, *(None if x.shape[axis] == 1 else axis for x in inputs[1:])]
        case Overwrite() if inputs[0].shape[axis] == inputs[1].shape[axis]:
            return [axis, axis]
        case Slice() | Concat() | Pad() if primitive.axis != axis:
            return [axis] * len(inputs)
        case Elementwise() | Cast() | Broadcast() | Transpose() | Reduce() | Contract():
            found = [
                [
                    a
                    for a, dim in enumerate(x.shape)
                    if dim != 1 and primitive.carry_axis(n, a) == axis
                ]
                for n, x in enumerate(inputs)
            ]
            if all(len(axes) <= 1 for axes in found):
                return [axes[0] if axes else None for axes in found]
    return None
