"""The forms in which kernels want their weights. These only ever run at compile time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.ir import Array, Primitive, TensorType
from wavekiln.tensor import Pattern


@dataclass(frozen=True)
class Pack(Primitive):
    """A view of the operand, cut into tiles of `widths` that are padded with zeros.

    The result's axes count the tiles, then follow `inner` within one.
    """

    dims: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    widths: tuple[int, ...]
    inner: tuple[int, ...]

    @staticmethod
    def of(pattern: Pattern, widths: Sequence[int] = (), inner: Sequence[int] = ()) -> "Pack":
        """Packs the pattern's view. Without widths, the elements keep the view's order."""
        view = cast(Any, pattern)  # its entries are integers
        return Pack(
            view.dims, view.strides, view.offset, tuple(widths or [1] * view.rank), tuple(inner)
        )

    @property
    def counts(self) -> list[int]:
        return [-(-dim // width) for dim, width in zip(self.dims, self.widths, strict=True)]

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        shape = (*self.counts, *(self.widths[axis] for axis in self.inner))
        return (TensorType(inputs[0].dtype, shape),)

    def evaluate(self, *inputs: Array) -> Array:
        source, rank = np.ascontiguousarray(inputs[0]), len(self.dims)
        strides = [stride * source.itemsize for stride in self.strides]
        view = np.ndarray(self.dims, source.dtype, source, self.offset * source.itemsize, strides)
        split = np.zeros(
            [n for pair in zip(self.counts, self.widths, strict=True) for n in pair], source.dtype
        )
        padded = split.reshape(
            [n * width for n, width in zip(self.counts, self.widths, strict=True)]
        )
        padded[tuple(map(slice, self.dims))] = view
        units = [axis for axis in range(rank) if axis not in self.inner]
        order = [*range(0, 2 * rank, 2), *(2 * axis + 1 for axis in (*units, *self.inner))]
        return split.transpose(order).reshape([*self.counts, *(self.widths[a] for a in self.inner)])


@dataclass(frozen=True)
class Halve(Primitive):
    """To half precision, which must be able to hold every number."""

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return (TensorType(np.dtype(np.float16), inputs[0].shape),)

    def evaluate(self, *inputs: Array) -> Array:
        (array,) = inputs
        with np.errstate(over="ignore"):
            halves = array.astype(np.float16)
        if (lost := np.isinf(halves) & np.isfinite(array)).any():
            largest = np.abs(array[lost]).max()
            raise ModelError(f"a weight of {largest:g} is too large for half precision")
        return halves
