"""Works out one element of a tensor as a formula of its coordinates, which may be symbols.

This is how passes read masks and indices that are built from positions, however they are spelled.
An integer or a bool is a `Dim`, in which a symbol of its own stands for whatever is not known.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import TypeAlias, cast

import numpy as np

from wavekiln.ir import Array, Constant, Parameter, Value
from wavekiln.primitives import (
    Broadcast,
    Cast,
    Concat,
    Contract,
    Elementwise,
    Gather,
    Iota,
    Pad,
    Reduce,
    Reshape,
    Scan,
    Sizes,
    Slice,
    Transpose,
    Window,
)
from wavekiln.primitives.scalars import (
    LOWEST_SCORE,
    Element,
    Unknown,
    converted,
    either,
    is_ordinary,
    result_of,
)
from wavekiln.symbolic import (
    Dim,
    Expression,
    Shape,
    Symbol,
    bounds,
    dim_min,
    is_at_least,
    with_dim,
)

DEEPEST = 100  # nodes; masks are shallow, but data can be as deep as the model
LONGEST_PERIOD = 1024
LATER = Symbol("later", serial=-1).dim  # any number of frames

Place: TypeAlias = tuple[Dim, ...]
Source: TypeAlias = Callable[[Place], Element]


def anywhere(shape: Shape) -> Place:
    """A symbol for each axis of more than one element."""
    return tuple(
        0 if dim == 1 else Symbol("place", 0, max(bounds(dim)[1] - 1, 1), serial=-1 - axis).dim
        for axis, dim in enumerate(shape)
    )


def broadcast_place(place: Place, shape: Shape) -> Place:
    return tuple(0 if dim == 1 else at for at, dim in zip(place, shape, strict=True))


def reshaped_groups(old: Shape, new: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """The axes that hold the same elements before and after a reshape, leaving out dims of 1."""
    left, right = ([axis for axis, dim in enumerate(x) if dim != 1] for x in (old, new))
    sizes = [
        list(accumulate((x[a] for a in axes), lambda a, b: a * b))
        for x, axes in ((old, left), (new, right))
    ]
    first = other = 0
    for end, size in enumerate(sizes[0], 1):
        if size in sizes[1][other:]:
            other_end = sizes[1].index(size, other) + 1
            yield left[first:end], right[other:other_end]
            first, other = end, other_end
    if left[first:] or right[other:]:
        yield left[first:], right[other:]


class Elements:
    """`sources` give the elements of a region's inputs."""

    def __init__(self, sources: Mapping[Value, Source] | None = None) -> None:
        self._sources = sources or {}
        self._found: dict[tuple[Value, Place], Element] = {}
        self._depth = 0
        self.divisors: set[int] = set()  # by which positions were rounded

    def at(self, value: Value, place: Place) -> Element:
        if (value, place) not in self._found:
            self._depth += 1
            element = self._work_out(value, place) if self._depth < DEEPEST else Unknown.ANY
            self._depth -= 1
            if value.dtype.kind != "f" and not isinstance(element, int | Expression):
                limits = (0, 1) if value.dtype.kind == "b" else (-math.inf, math.inf)
                element = Symbol.fresh("element", *limits).dim
            self._found[value, place] = element
        return self._found[value, place]

    def integer_at(self, value: Value, place: Place) -> Dim:
        return cast(Dim, self.at(value, place))

    def _operand(self, value: Value, place: Place) -> Element:
        return self.at(value, broadcast_place(place, value.shape))

    def _work_out(self, value: Value, place: Place) -> Element:
        if value in self._sources:
            return self._sources[value](place)
        inputs = value.node.inputs
        match primitive := value.primitive:
            case Constant(array):
                return _stored(array, place)
            case Parameter() | Contract():
                return Unknown.ORDINARY
            case Iota():
                return place[0]
            case Sizes(dims) if isinstance(place[0], int) and 0 <= place[0] < len(dims):
                return dims[place[0]]
            case Broadcast():
                return self._operand(inputs[0], place)
            case Transpose(order):
                return self.at(inputs[0], tuple(place[order.index(a)] for a in range(len(order))))
            case Reshape(shape):
                return self.at(inputs[0], self._before_reshape(place, inputs[0].shape, shape))
            case Slice(axis, start, _, step):
                return self.at(inputs[0], with_dim(place, axis, start + place[axis] * step))
            case Window(axis, _, _, step, dilation):
                at = place[axis] * step + place[-1] * dilation
                return self.at(inputs[0], with_dim(place[:-1], axis, at))
            case Cast(dtype):
                return converted(self.at(inputs[0], place), dtype)
            case Elementwise(function):
                return self._elementwise(function, value, place)
            case Concat(axis):
                return self._joined([(x, x.shape[axis]) for x in inputs], axis, place)
            case Pad(axis, before, after, "constant", number):
                fill = _stored(np.array(number).astype(value.dtype), ())
                parts = [(fill, before), (inputs[0], inputs[0].shape[axis]), (fill, after)]
                return self._joined(parts, axis, place)
            case Gather():
                return self._gathered(value, place)
            case Reduce("min" | "max", axes) if value.dtype.kind != "f":
                return self._uniform_along(inputs[0], axes, place)
            case Reduce("max", (axis,)) if self._has_ordinary(inputs[0], axis, place):
                return Unknown.ORDINARY
            case Scan(first=0, trips=None, carries=1) if value is not value.node.outputs[0]:
                return self._running_sum(primitive, value, place)
        return Unknown.ANY

    def _elementwise(self, function: str, value: Value, place: Place) -> Element:
        inputs = value.node.inputs
        if function == "where":
            choice = self._operand(inputs[0], place)
            if isinstance(choice, int):
                return self._operand(inputs[1 if choice else 2], place)
            return either([self._operand(x, place) for x in inputs[1:]])
        operands = [self._operand(x, place) for x in inputs]
        if function in ("div", "floordiv", "mod", "fmod") and isinstance(operands[1], int):
            self.divisors.add(abs(operands[1]) or 1)
        result = result_of(function, operands, inputs[0].dtype)
        opened = [axis for axis, dim in enumerate(value.shape) if not isinstance(dim, int)]
        if isinstance(result, Unknown) and function in ("lt", "le") and len(opened) == 1:
            # That every position is below the length shows when they count from the end.
            place = with_dim(place, opened[0], value.shape[opened[0]] - 1 - LATER)
            return result_of(function, [self._operand(x, place) for x in inputs], inputs[0].dtype)
        return result

    def _before_reshape(self, place: Place, old: Shape, new: Shape) -> Place:
        result: list[Dim] = [0] * len(old)
        for sources, targets in reshaped_groups(old, new):
            offset: Dim = 0
            for axis in targets:
                offset = offset * new[axis] + place[axis]
            for axis in reversed(sources[1:]):
                if isinstance(dim := old[axis], int) and dim:
                    self.divisors.add(dim)
                    result[axis], offset = offset % dim, offset // dim
                else:
                    result[axis], offset = (Symbol.fresh("place").dim for _ in range(2))
            if sources:
                result[sources[0]] = offset
        return tuple(result)

    def _joined(self, parts: list[tuple[Value | Element, Dim]], axis: int, place: Place) -> Element:
        at, choices = place[axis], []
        for part, length in parts:
            if length != 0 and not is_at_least(-1, at) and not is_at_least(at, length):
                inside = with_dim(place, axis, at)
                choices.append(self._operand(part, inside) if isinstance(part, Value) else part)
            at -= length
        return either(choices)

    def _gathered(self, value: Value, place: Place) -> Element:
        data, *indices = value.node.inputs
        rank = indices[0].rank
        chosen = (cast(Dim, self._operand(index, place[:rank])) for index in indices)
        leading = (at if is_at_least(at, 0) else Symbol.fresh("place").dim for at in chosen)
        return self._operand(data, (*leading, *place[rank:]))

    def _uniform_along(self, value: Value, axes: tuple[int, ...], place: Place) -> Element:
        """The one number that fills these axes, if there is one."""
        if not all(is_at_least(value.shape[axis], 1) for axis in axes):
            return Unknown.ANY
        found = []
        for at in (0, Symbol.fresh("place", low=1).dim):  # The first frame is often made apart.
            kept = iter(place)
            whole = tuple(at if axis in axes else next(kept) for axis in range(value.rank))
            found.append(self._operand(value, whole))
        is_plain = sum(value.shape[axis] != 1 for axis in axes) <= 1
        return either(found) if is_plain and isinstance(found[0], int) else Unknown.ANY

    def _has_ordinary(self, value: Value, axis: int, place: Place) -> bool:
        """Whether a row of scores has one that is not masked. The diagonal is the one to try."""
        others = (dim for other, dim in enumerate(value.shape) if other != axis)
        tries = [at for at, dim in zip(place, others, strict=True) if dim == value.shape[axis]]
        return any(is_ordinary(self.at(value, (*place[:axis], at, *place[axis:]))) for at in tries)

    def _running_sum(self, scan: Scan, value: Value, place: Place) -> Element:
        """A running sum of integers that repeat from the second on."""
        node, rest, carry = value.node, place[1:], Symbol.fresh("carry", -math.inf).dim
        following, emitted = scan.body.outputs[0], scan.body.outputs[node.outputs.index(value)]
        if following.dtype.kind != "i" or following.shape != emitted.shape:
            return Unknown.ANY

        def in_step(result: Value, step: Dim, total: Dim) -> Element:
            def source(number: int) -> Source:
                if number == 0:
                    return lambda at: total if at == rest else Unknown.ANY
                prefix = (step,) * (number <= scan.sequences)
                return lambda at: self.at(node.inputs[number], (*prefix, *at))

            inside = Elements({x: source(n) for n, x in enumerate(scan.body.inputs)})
            return inside.at(result, rest)

        def term(step: Dim) -> Dim:
            return cast(Dim, in_step(following, step, carry)) - carry

        periods = Symbol.fresh("periods", low=1).dim
        period = 1 if isinstance(term(periods), int) else math.lcm(*self.divisors)
        if period > LONGEST_PERIOD:
            return Unknown.ANY
        terms = [term((periods - (phase > 0)) * period + phase) for phase in range(period)]
        if not all(isinstance(x, int) for x in (term(0), *terms)):
            return Unknown.ANY
        usual = max(terms, key=terms.count)

        def before(step: Dim) -> Dim:
            total = self.integer_at(node.inputs[0], rest) + usual * step
            for phase, own in enumerate(terms):
                total += (own - usual) * ((step + period - 1 - phase) // period)
            return total + (term(0) - terms[0]) * dim_min(step, 1)

        if emitted is following:
            return before(place[0] + 1)
        return in_step(emitted, place[0], before(place[0]))


def _stored(array: Array, place: Place) -> Element:
    """What the elements that `place` may stand for have in common.

    No run reads past the array's edge, so any answer will do there. It gets the edge's.
    """
    if not array.size:
        return Unknown.ANY
    if array.dtype.kind in "iu" and (formula := _ramp(array, place)) is not None:
        return formula
    ranges = [
        slice(int(min(max(low, 0), dim - 1)), int(max(min(high + 1, dim), 1)))
        for (low, high), dim in zip(map(bounds, place), array.shape, strict=True)
    ]
    part = array[tuple(ranges)]
    if len(axes := [a for a, at in enumerate(place) if not isinstance(at, int)]) == 2:
        # The band of a stored mask shows in its diagonals.
        corner = ranges[axes[1]].start - ranges[axes[0]].start
        low, high = bounds(place[axes[1]] - place[axes[0]] - corner)
        part = _extremes_of_diagonals(np.moveaxis(part, axes, (0, 1)), low, high)
    least, most = part.min(), part.max()
    if array.dtype.kind != "f":
        return int(least) if least == most else Symbol.fresh("element", int(least), int(most)).dim
    if array.dtype == np.float16 and -math.inf < most <= np.finfo(np.float16).min:
        return Unknown.MASKED
    if least == most:
        return converted(float(least), array.dtype)
    if most <= LOWEST_SCORE:
        return Unknown.MASKED
    return Unknown.ORDINARY if least > LOWEST_SCORE else Unknown.ANY


def _extremes_of_diagonals(matrix: Array, low: float, high: float) -> Array:
    """The least and the greatest of each row on these diagonals, or on the nearest that exists."""
    rows, columns = matrix.shape[:2]
    first, last = (int(min(max(x, 1 - rows), columns - 1)) for x in (low, high))
    parts = (
        matrix[row, max(row + first, 0) : row + last + 1]
        for row in range(max(-last, 0), min(rows, columns - first))
    )
    return np.array([(x.min(), x.max()) for x in parts])


def _ramp(array: Array, place: Place) -> Dim | None:
    """The element, if the integers rise evenly along each axis, as a folded range does."""
    total: Dim = int(array.flat[0])
    for axis, at in enumerate(place):
        steps: Array = np.diff(array.astype(np.int64, copy=False), axis=axis)
        if steps.size and steps.min() != steps.max():
            return None
        total += at * int(steps.flat[0]) if steps.size else 0
    return total
