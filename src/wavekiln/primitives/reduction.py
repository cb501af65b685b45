"""Primitives that combine the elements along some axes."""

from dataclasses import dataclass

import numpy as np

from wavekiln.ir import Array, DType, Primitive, TensorType
from wavekiln.symbolic import Dim

COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def identity(function: str, dtype: DType) -> float:
    """What a reduction over nothing gives."""
    if function in ("add", "mul"):
        return int(function == "mul")
    if dtype.kind == "f":
        return -np.inf if function == "max" else np.inf
    if dtype.kind == "b":
        return function == "min"
    return np.iinfo(dtype).min if function == "max" else np.iinfo(dtype).max


@dataclass(frozen=True)
class Reduce(Primitive):
    """Combines `axes`, which disappear."""

    function: str
    axes: tuple[int, ...]

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        (source,) = inputs
        kept = [dim for axis, dim in enumerate(source.shape) if axis not in self.axes]
        self.expect(len(kept) + len(self.axes) == source.rank, f"has axes {self.axes}", source)
        takes_type = source.dtype.kind != "b" or self.function in ("max", "min")
        self.expect(self.function in COMBINERS and takes_type, f"cannot {self.function}", source)
        return (TensorType(source.dtype, tuple(kept)),)

    def evaluate(self, *inputs: Array) -> Array:
        (array,) = inputs
        wide = np.dtype(np.float64) if array.dtype.kind == "f" else array.dtype
        initial = identity(self.function, array.dtype)
        with np.errstate(all="ignore"):
            result = COMBINERS[self.function].reduce(array, self.axes, wide, initial=initial)
            return np.asarray(result, array.dtype)

    def carry_axis(self, operand: int, axis: int) -> int | None:
        return None if axis in self.axes else axis - sum(a < axis for a in self.axes)


@dataclass(frozen=True)
class Contract(Primitive):
    """Sums products of two operands, as einsum does: each axis has a label, and dims of 1 repeat.

    Over a `Window` it is a convolution.
    """

    left: tuple[int, ...]
    right: tuple[int, ...]
    result: tuple[int, ...]

    def extents(self, left: TensorType, right: TensorType) -> dict[int, Dim]:
        """The dim of each label: those of the result, then the summed ones."""
        extents: dict[int, Dim] = dict.fromkeys(self.result, 1)
        for labels, operand in ((self.left, left), (self.right, right)):
            self.expect(len(labels) == operand.rank, "needs one label per axis", operand)
            for label, dim in zip(labels, operand.shape, strict=True):
                known = extents.get(label, 1)
                self.expect(known == 1 or dim in (1, known), "needs matching dims", left, right)
                extents[label] = dim if known == 1 else known
        return extents

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        left, right = inputs
        is_numeric = left.dtype == right.dtype and left.dtype.kind != "b"
        self.expect(is_numeric, "needs numbers of one type", left, right)
        extents = self.extents(left, right)
        return (TensorType(left.dtype, tuple(extents[label] for label in self.result)),)

    def evaluate(self, *inputs: Array) -> Array:
        dtype = inputs[0].dtype
        extents = self.extents(*(TensorType(dtype, array.shape) for array in inputs))
        left, right = (
            np.broadcast_to(
                array.astype(np.float32) if dtype == np.float16 else array,
                [extents[label] for label in labels],  # type: ignore[misc]
            )
            for array, labels in zip(inputs, (self.left, self.right), strict=True)
        )
        with np.errstate(all="ignore"):
            result = np.einsum(left, self.left, right, self.right, self.result, optimize=True)
            return np.asarray(result, dtype)

    def carry_axis(self, operand: int, axis: int) -> int | None:
        label = (self.left, self.right)[operand][axis]
        return self.result.index(label) if label in self.result else None
