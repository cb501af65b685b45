"""Primitives that combine the elements along some axes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wavekiln.ir import Array, DType, Primitive, TensorType
from wavekiln.symbolic import Dim, Shape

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

    def extents(self, left: Shape, right: Shape) -> dict[int, Dim]:
        """The dim of each label: those of the result, then the summed ones."""
        extents: dict[int, Dim] = dict.fromkeys(self.result, 1)
        for label, dim in zip(self.left + self.right, left + right, strict=True):
            known = extents.get(label, 1)
            self.expect(known == 1 or dim in (1, known), f"cannot match {left} with {right}")
            extents[label] = dim if known == 1 else known
        return extents

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        left, right = inputs
        is_numeric = left.dtype == right.dtype and left.dtype.kind != "b"
        self.expect(is_numeric, "needs numbers of one type", left, right)
        is_labelled = (len(self.left), len(self.right)) == (left.rank, right.rank)
        self.expect(is_labelled, "needs one label per axis", left, right)
        extents = self.extents(left.shape, right.shape)
        return (TensorType(left.dtype, tuple(extents[label] for label in self.result)),)

    def evaluate(self, *inputs: Array) -> Array:
        dtype = inputs[0].dtype
        extents = self.extents(inputs[0].shape, inputs[1].shape)
        left, right = (
            np.broadcast_to(
                array.astype(np.float32) if dtype == np.float16 else array,
                [extents[label] for label in labels],  # type: ignore[misc]
            )
            for array, labels in zip(inputs, (self.left, self.right), strict=True)
        )
        labelled: list[Any] = [left, self.left, right, self.right, self.result]
        with np.errstate(all="ignore"):
            return np.asarray(np.einsum(*labelled, optimize=True), dtype)

    def carry_axis(self, operand: int, axis: int) -> int | None:
        label = (self.left, self.right)[operand][axis]
        return self.result.index(label) if label in self.result else None


@dataclass(frozen=True)
class WideningContract(Contract):
    """A contraction of narrow operands, each widened to `dtype` as it is read."""

    dtype: DType

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return super().infer(*(TensorType(self.dtype, x.shape) for x in inputs))

    def evaluate(self, *inputs: Array) -> Array:
        return super().evaluate(*(array.astype(self.dtype) for array in inputs))


@dataclass(frozen=True)
class UnpackingContract(Contract):
    """A contraction of float32 data with weights that are `(code - zero) * scale`.

    It takes the data, bytes that hold the codes, the scales and the zeros. The last three share
    the right labels. The data have a first axis more, with a place for each code in a byte, from
    the lowest bits up. That axis is summed too.
    """

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        data, packed, *parameters = inputs
        has_bytes = data.shape[0] in (1, 2, 3, 4) and packed.dtype == np.uint8
        self.expect(has_bytes, "needs bytes", *inputs)
        for parameter in parameters:
            self.extents(data.shape[1:], parameter.shape)
        return super().infer(*(TensorType(data.dtype, x) for x in (data.shape[1:], packed.shape)))

    def evaluate(self, *inputs: Array) -> Array:
        data, packed, scales, zeros = inputs
        bits, results = 8 // len(data), []
        for place, part in enumerate(data):
            codes = (packed >> place * bits & 2**bits - 1).astype(part.dtype)
            results.append(super().evaluate(part, (codes - zeros) * scales))
        return np.asarray(sum(results), data.dtype)

    def carry_axis(self, operand: int, axis: int) -> int | None:
        return super().carry_axis(0, axis - 1) if axis and not operand else None
