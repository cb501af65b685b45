"""The forms in which kernels want their weights. These only ever run at compile time."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.ir import Array, Primitive, TensorType
from wavekiln.primitives.reduction import Contract
from wavekiln.tensor import Pattern

SLAB_ELEMENTS = 1 << 18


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
        units = [axis for axis in range(rank) if axis not in self.inner]
        order = [*range(0, 2 * rank, 2), *(2 * axis + 1 for axis in (*units, *self.inner))]
        shape = [n for pair in zip(self.counts, self.widths, strict=True) for n in pair]
        result = np.zeros([shape[axis] for axis in order], source.dtype)
        split = result.transpose(np.argsort(order).tolist())
        # Whole tiles and the rests are copied apart, since padding first would take another copy.
        for parts in itertools.product(*map(_tile_runs, self.dims, self.widths)):
            places: list[Any] = [x for tiles, inside, _ in parts for x in (tiles, inside)]
            target = split[(*places, ...)]
            target[...] = view[tuple(elements for _, _, elements in parts)].reshape(target.shape)
        return result.reshape([*self.counts, *(self.widths[axis] for axis in self.inner)])


def _tile_runs(dim: int, width: int) -> list[tuple[slice, slice, slice]]:
    """For the whole tiles and for the rest: which tiles, which places in each, which elements."""
    whole, rest = divmod(dim, width)
    last = (slice(whole, whole + 1), slice(rest), slice(whole * width, dim))
    return [(slice(whole), slice(width), slice(whole * width)), *[last] * bool(rest)]


@dataclass(frozen=True)
class PreciseContract(Contract):
    """A small float64 matrix times weights, rounded once to the weights' type."""

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return super().infer(*(TensorType(inputs[1].dtype, x.shape) for x in inputs))

    def evaluate(self, *inputs: Array) -> Array:
        """In slabs, because the whole in float64 would take several times the weights' memory."""
        matrix, weights = inputs
        extents = self.extents(matrix.shape, weights.shape)
        result = np.empty(cast(list[int], [extents[x] for x in self.result]), weights.dtype)
        kept = [x for x in self.right if x not in self.left]
        if not kept:
            return super().evaluate(matrix, weights).astype(weights.dtype)
        label = max(kept, key=lambda x: cast(int, extents[x]))
        count = min(cast(int, extents[label]), result.size // SLAB_ELEMENTS) or 1
        sources = np.array_split(weights, count, self.right.index(label))
        targets = np.array_split(result, count, self.result.index(label))
        for source, target in zip(sources, targets, strict=True):
            with np.errstate(over="ignore"):
                target[...] = super().evaluate(matrix, source.astype(np.float64))
        return result


@dataclass(frozen=True)
class SignCodes(Primitive):
    """The three signs along the last axis, plus one, in two bits each from a byte's lowest up."""

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return (TensorType(np.dtype(np.uint8), inputs[0].shape[:-1]),)

    def evaluate(self, *inputs: Array) -> Array:
        (array,) = inputs
        codes = np.zeros(array.shape[:-1], np.uint8)
        for place, part in enumerate(np.moveaxis(array, -1, 0)):
            if not np.isfinite(part).all():  # Signs stand for finite weights only.
                raise ModelError("a convolution has a weight that is not finite")
            codes |= np.add(part >= 0, part > 0, dtype=np.uint8) << 2 * place
        return codes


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


@dataclass(frozen=True)
class SplitFloats(Primitive):
    """From float32 to the bits of one to three pieces of bfloat16, along a new first axis.

    One piece is the rounded number, except that no finite number rounds to infinity.

    More pieces add up to the number times 2**24, so that none of them is a denormal, which a
    matrix unit would flush. From 2**97 on, the first piece is infinite or NaN instead and spoils
    every sum that it enters, so the kernel takes those again in float32. The other bits of the
    first two then hold the number's bits 5 to 27, above which only the sign can differ.
    """

    pieces: int

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return (TensorType(np.dtype(np.uint16), (self.pieces, *inputs[0].shape)),)

    def evaluate(self, *inputs: Array) -> Array:
        (array,) = inputs
        bits = np.where(np.isnan(array), np.float32("nan"), array).view(np.uint32)
        magnitude = bits & 0x7FFFFFFF
        if self.pieces == 1:
            pieces = [np.where(magnitude >= 0x7F7F0000, bits, _rounded_to_bfloat16(array))]
        else:
            is_huge = magnitude >= 0x70000000
            # Models flush denormals, and so do these.
            scaled = np.where(is_huge | (magnitude < 0x800000), 0, array) * np.float32(2**24)
            high = _rounded_to_bfloat16(scaled)
            rest = scaled - high.view(np.float32)
            low = _rounded_to_bfloat16(rest)
            escaped = bits & 0x80000000 | 0x7F800000 | bits >> 5 & 0x7FFFFF
            pieces = [np.where(is_huge, escaped, high), np.where(is_huge, escaped << 16, low)]
            if self.pieces > 2:
                pieces.append((rest - low.view(np.float32)).view(np.uint32))
        return np.stack([(piece >> 16).astype(np.uint16) for piece in pieces])


def _rounded_to_bfloat16(array: Array) -> Array:
    """As the bits of a float32. Ties go to even."""
    bits = array.view(np.uint32)
    return cast(Array, (bits + (0x7FFF + (bits >> 16 & 1))) & 0xFFFF0000)
