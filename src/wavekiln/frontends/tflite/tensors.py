"""Tensors with the grid that gives their integers a meaning, and those that a file stores."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.tflite.files import Declaration
from wavekiln.ir import Array, DType
from wavekiln.operators.traced import Traced, constant, parameter
from wavekiln.primitives.known import known_value
from wavekiln.symbolic import Shape

CODES = ("int8", "uint8", "int16")
TYPES = (
    *(*CODES, "int4", "int32", "int64", "uint16", "uint32", "uint64"),
    *("bool", "float16", "float32", "float64"),
)


@dataclass(frozen=True, eq=False)
class Grid:
    """A tensor's type and quantisation: a code stands for `scale * (code - zero)`."""

    declaration: Declaration

    @property
    def dtype(self) -> DType:
        """Four-bit weights are widened to bytes."""
        name, kind = self.declaration.name, self.declaration.type
        if kind not in TYPES:
            raise UnsupportedError(f"the element type of {name!r}, {kind}, is not supported")
        return np.dtype("int8" if kind == "int4" else kind)

    @property
    def is_real(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_coded(self) -> bool:
        """Whether arithmetic on it needs its scale."""
        return self.dtype.name in CODES

    @property
    def scales(self) -> Array:
        name, scales = self.declaration.name, self.declaration.scales
        if not scales.size:
            raise UnsupportedError(f"{name!r} is {self.dtype}, but is not quantised")
        if not (np.isfinite(scales) & (scales >= 0)).all():
            raise ModelError(f"{name!r} has a scale that is negative or not finite")
        return scales

    @property
    def scale(self) -> float:
        if self.scales.size > 1:
            raise UnsupportedError(f"{self.declaration.name!r} must have one scale, not several")
        if not self.scales[0]:
            raise ModelError(f"{self.declaration.name!r} has a scale of zero")
        return float(self.scales[0])

    @property
    def single_scale(self) -> np.float32:
        """For the arithmetic that LiteRT does in single precision."""
        return np.float32(self.scale)

    @property
    def zero(self) -> int:
        zeros, limits = np.unique(self.declaration.zero_points), np.iinfo(self.dtype)
        if zeros.size > 1:
            raise UnsupportedError(f"{self.declaration.name!r} must have one zero point")
        if zeros.size and not limits.min <= zeros[0] <= limits.max:
            raise ModelError(f"the zero point of {self.declaration.name!r} is no {self.dtype}")
        return int(zeros[0]) if zeros.size else 0


@dataclass(frozen=True, eq=False)
class Tensor(Grid):
    data: Traced

    @property
    def shape(self) -> Shape:
        return self.data.shape

    def centered(self, dtype: type = np.int32) -> Traced:
        """The codes less their zero point."""
        wide = self.data.astype(dtype)
        return wide - self.zero if self.zero else wide

    def channel_scales(self, axis: int) -> Array:
        """One scale, or one for each place on `axis`."""
        scales = self.scales
        if scales.size == 1:
            return scales.reshape(())
        if self.declaration.channel_axis != axis or scales.size != self.shape[axis]:
            raise ModelError(f"the scales of {self.declaration.name!r} do not fit its channels")
        return scales

    def constant(self) -> Array:
        array = known_value(self.data.value)
        if array is None or array.dtype == object:
            name = self.declaration.name
            raise UnsupportedError(f"its input {name!r} must be known at compile time")
        return array

    def ints(self) -> list[int]:
        array = self.constant()
        if array.dtype.kind not in "iu":
            raise ModelError(f"its input {self.declaration.name!r} must hold integers")
        return [int(item) for item in array.flat]


@dataclass(frozen=True)
class Handle:
    """What a tensor of the type resource holds: which variable is meant."""

    key: Hashable


def stored(array: Array) -> Traced:
    """Floats are taken for trained weights, except for a lone number."""
    return parameter(array) if array.dtype.kind == "f" and array.size > 1 else constant(array)


def stored_array(declaration: Declaration) -> Array:
    name, shape, content = declaration.name, declaration.shape, declaration.content or b""
    if declaration.obstacle:
        raise UnsupportedError(f"{name!r} {declaration.obstacle}")
    dtype, count, is_packed = Grid(declaration).dtype, math.prod(shape), declaration.type == "int4"
    size = (count + 1) // 2 if is_packed else count * dtype.itemsize
    if len(content) < size:
        raise ModelError(f"{name!r} holds {len(content)} bytes, but its shape {shape} takes {size}")
    if is_packed:
        pairs = np.frombuffer(content, np.int8, size)
        return np.stack([pairs << 4 >> 4, pairs >> 4], 1).ravel()[:count].reshape(shape)
    layout = np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("<")
    return np.frombuffer(content, layout, count).astype(dtype).reshape(shape)
