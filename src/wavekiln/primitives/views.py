"""Primitives that move no data: each is a change of pattern."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from wavekiln.errors import InputError
from wavekiln.ir import Array, Primitive, TensorType
from wavekiln.symbolic import Dim, Shape, bounds, dim_min, product, with_dim
from wavekiln.tensor import Pattern


@dataclass(frozen=True)
class View(Primitive):
    def view(self, pattern: Pattern) -> Pattern | None:
        """The result's pattern given the operand's, or None if it takes a copy."""
        raise NotImplementedError

    def margins(self, shape: Shape) -> tuple[Dim, ...]:
        """Dims that are all at least zero exactly when the view stays inside its operand."""
        return ()

    def result_shape(self, shape: Shape) -> Shape:
        raise NotImplementedError

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        (source,) = inputs
        fits = all(bounds(margin)[1] >= 0 for margin in self.margins(source.shape))
        if not fits:
            attributes = ", ".join(f"{name} {value}" for name, value in vars(self).items())
            self.expect(False, f"with {attributes} does not fit its operand", source)
        return (TensorType(source.dtype, self.result_shape(source.shape)),)

    def evaluate(self, *inputs: Array) -> Array:
        (array,) = inputs
        if any(cast(int, margin) < 0 for margin in self.margins(array.shape)):
            raise InputError(f"{self} does not fit an operand of shape {array.shape}")
        return self.rearrange(array)

    def rearrange(self, array: Array) -> Array:
        raise NotImplementedError


@dataclass(frozen=True)
class Reshape(View):
    shape: Shape

    def result_shape(self, shape: Shape) -> Shape:
        return self.shape

    def margins(self, shape: Shape) -> tuple[Dim, ...]:
        excess = product(shape) - product(self.shape)
        return (excess, -excess, *self.shape)

    def view(self, pattern: Pattern) -> Pattern | None:
        return pattern.reshape(self.shape)

    def rearrange(self, array: Array) -> Array:
        return array.reshape(cast(tuple[int, ...], self.shape))


@dataclass(frozen=True)
class Transpose(View):
    order: tuple[int, ...]

    def result_shape(self, shape: Shape) -> Shape:
        is_permutation = sorted(self.order) == list(range(len(shape)))
        self.expect(is_permutation, f"order {self.order} does not suit the shape {shape}")
        return tuple(shape[axis] for axis in self.order)

    def view(self, pattern: Pattern) -> Pattern:
        return pattern.permute(self.order)

    def carry_axis(self, operand: int, axis: int) -> int:
        return self.order.index(axis)

    def rearrange(self, array: Array) -> Array:
        return array.transpose(self.order)


@dataclass(frozen=True)
class Broadcast(View):
    """Repeats dims of 1; the rank stays."""

    shape: Shape

    def result_shape(self, shape: Shape) -> Shape:
        fits = len(shape) == len(self.shape) and all(
            old in (1, new) for old, new in zip(shape, self.shape, strict=True)
        )
        self.expect(fits, f"cannot turn the shape {shape} into {self.shape}")
        return self.shape

    def margins(self, shape: Shape) -> tuple[Dim, ...]:
        return self.shape

    def view(self, pattern: Pattern) -> Pattern:
        return pattern.broadcast(self.shape)

    def carry_axis(self, operand: int, axis: int) -> int:
        return axis

    def rearrange(self, array: Array) -> Array:
        return np.broadcast_to(array, cast(tuple[int, ...], self.shape))


@dataclass(frozen=True)
class Slice(View):
    """`count` positions of one axis, from `start` in steps of `step`, which may be negative."""

    axis: int
    start: Dim
    count: Dim
    step: int = 1

    def result_shape(self, shape: Shape) -> Shape:
        return with_dim(shape, self.axis, self.count)

    def margins(self, shape: Shape) -> tuple[Dim, ...]:
        if self.count == 0:
            return ()
        ends = (self.start, self.start + (self.count - 1) * self.step)
        lowest, highest = ends if self.step > 0 else ends[::-1]
        margins = (lowest, shape[self.axis] - 1 - highest)
        if bounds(self.count)[0] > 0:
            return margins
        # An empty slice fits anywhere.
        return (self.count, *(margin * dim_min(self.count, 1) for margin in margins))

    def view(self, pattern: Pattern) -> Pattern:
        return pattern.stepped(self.axis, self.start, self.count, self.step)

    def carry_axis(self, operand: int, axis: int) -> int | None:
        return None if axis == self.axis else axis

    def rearrange(self, array: Array) -> Array:
        start, count = cast(int, self.start), cast(int, self.count)
        stop = start + count * self.step
        chosen = slice(start, None if stop < 0 else stop, self.step) if count else slice(0)
        return array[(*[slice(None)] * self.axis, chosen)]


@dataclass(frozen=True)
class Window(View):
    """`count` sliding windows along one axis. Their taps become a new last axis."""

    axis: int
    count: Dim
    taps: int
    step: int = 1
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def result_shape(self, shape: Shape) -> Shape:
        is_positive = min(self.taps, self.step, self.dilation) > 0
        self.expect(is_positive, "needs a positive size, stride and dilation")
        return (*with_dim(shape, self.axis, self.count), self.taps)

    def margins(self, shape: Shape) -> tuple[Dim, ...]:
        return (self.count, shape[self.axis] - (self.count - 1) * self.step - self.span)

    def view(self, pattern: Pattern) -> Pattern:
        starts = pattern.stepped(self.axis, 0, self.count, self.step)
        return starts.extended([self.taps], [pattern.strides[self.axis] * self.dilation])

    def carry_axis(self, operand: int, axis: int) -> int | None:
        return None if axis == self.axis else axis

    def rearrange(self, array: Array) -> Array:
        if self.count == 0:
            return np.empty(cast(tuple[int, ...], self.result_shape(array.shape)), array.dtype)
        windows = np.lib.stride_tricks.sliding_window_view(array, self.span, self.axis)
        chosen = Slice(self.axis, 0, self.count, self.step).rearrange(windows)
        return chosen[..., :: self.dilation]
