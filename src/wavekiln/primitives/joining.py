"""Primitives that assemble a tensor from parts. Producers usually write the parts in place."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, cast

import numpy as np

from wavekiln.errors import InputError
from wavekiln.ir import Array, Primitive, TensorType
from wavekiln.symbolic import Dim, Shape, bounds

PadMode: TypeAlias = Literal["constant", "edge", "reflect"]


@dataclass(frozen=True)
class Concat(Primitive):
    axis: int

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        rests = {part.with_dim(self.axis, 0) for part in inputs}
        is_inside = all(0 <= self.axis < part.rank for part in inputs)
        self.expect(is_inside and len(rests) == 1, f"along axis {self.axis} fails", *inputs)
        return (inputs[0].with_dim(self.axis, sum(part.shape[self.axis] for part in inputs)),)

    def evaluate(self, *inputs: Array) -> Array:
        return np.concatenate(inputs, self.axis)

    def carry_axis(self, operand: int, axis: int) -> int | None:
        return None if axis == self.axis else axis


@dataclass(frozen=True)
class Pad(Primitive):
    """Lengthens one axis. A reflection must be shorter than the axis."""

    axis: int
    before: Dim
    after: Dim
    mode: PadMode = "constant"
    value: float = 0

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        (source,) = inputs
        is_growing = bounds(self.before)[0] >= 0 and bounds(self.after)[0] >= 0
        self.expect(is_growing, f"cannot add {self.before} and {self.after}", source)
        return (source.with_dim(self.axis, source.shape[self.axis] + self.before + self.after),)

    def evaluate(self, *inputs: Array) -> Array:
        (array,) = inputs
        widths = [(0, 0)] * array.ndim
        widths[self.axis] = (cast(int, self.before), cast(int, self.after))
        if self.mode == "constant":
            return np.pad(array, widths, constant_values=np.array(self.value, array.dtype))
        if array.shape[self.axis] <= max(widths[self.axis]) * (self.mode == "reflect"):
            raise InputError(f"{self} does not fit an operand of shape {array.shape}")
        return np.pad(array, widths, self.mode)

    def carry_axis(self, operand: int, axis: int) -> int | None:
        return None if axis == self.axis else axis


@dataclass(frozen=True)
class Overwrite(Primitive):
    """The first operand, with a box that begins at `starts` replaced by the second."""

    starts: tuple[Dim, ...]

    def box(self, patch: Shape) -> list[tuple[Dim, Dim]]:
        """The start and count on each axis."""
        return list(zip(self.starts, patch, strict=True))

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        base, patch = inputs
        fits = base.dtype == patch.dtype and base.rank == patch.rank == len(self.starts)
        fits = fits and all(
            bounds(start)[0] >= 0 and bounds(dim - start - count)[0] >= 0
            for dim, (start, count) in zip(base.shape, self.box(patch.shape), strict=True)
        )
        self.expect(fits, f"at {self.starts} does not fit", base, patch)
        return (base,)

    def evaluate(self, *inputs: Array) -> Array:
        result, patch = inputs[0].copy(), inputs[1]
        result[tuple(slice(start, start + count) for start, count in self.box(patch.shape))] = patch
        return result
