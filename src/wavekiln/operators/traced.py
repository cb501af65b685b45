"""`Traced`: a value of the graph being made, with NumPy's operators, promotion and broadcasting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from wavekiln.errors import InputError, ModelError, UnsupportedError
from wavekiln.ir import Array, Constant, DType, Parameter, Primitive, Value
from wavekiln.operators.dims import normalize_axis, require, slice_range
from wavekiln.primitives import Broadcast, Cast, Elementwise, Reshape, Sizes, Slice, Transpose
from wavekiln.symbolic import Dim, Expression, Shape, bounds, product

Operand: TypeAlias = "Traced | Array | np.generic | float | Expression"
Key: TypeAlias = Dim | slice | EllipsisType | None


def _forward(function: str) -> Callable[[Traced, Operand], Traced]:
    return lambda self, other: elementwise(function, self, other)


def _reflected(function: str) -> Callable[[Traced, Operand], Traced]:
    return lambda self, other: elementwise(function, other, self)


class Traced:
    __array_ufunc__ = None  # so that `array + traced` comes here

    def __init__(self, value: Value) -> None:
        self.value = value

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def ndim(self) -> int:
        return self.value.rank

    @property
    def size(self) -> Dim:
        return self.value.type.size

    def astype(self, dtype: DTypeLike) -> Traced:
        dtype = supported_dtype(dtype)
        return self if dtype == self.dtype else apply(Cast(dtype), self)

    def reshape(self, shape: Sequence[Dim]) -> Traced:
        """One dim may be -1: whatever the others leave."""
        rest = product(dim for dim in shape if dim != -1)
        if list(shape).count(-1) > (rest != 0):
            raise ModelError(f"cannot work out -1 in reshaping {self.shape} to {tuple(shape)}")
        shape = tuple(self.size // rest if dim == -1 else dim for dim in shape)
        return self if shape == self.shape else apply(Reshape(shape), self)

    def transpose(self, order: Sequence[int] | None = None) -> Traced:
        axes = range(self.ndim)
        order = tuple(
            axes[::-1] if order is None else (normalize_axis(a, self.ndim) for a in order)
        )
        return self if order == tuple(axes) else apply(Transpose(order), self)

    def broadcast_to(self, shape: Sequence[Dim]) -> Traced:
        aligned = self.reshape((1,) * (len(shape) - self.ndim) + self.shape)
        if aligned.ndim != len(shape):
            raise ModelError(f"cannot broadcast the shape {self.shape} to {tuple(shape)}")
        for axis, dim in enumerate(shape):
            if aligned.shape[axis] != 1:
                aligned = aligned.with_dim(axis, dim)
        return aligned if aligned.shape == tuple(shape) else apply(Broadcast(tuple(shape)), aligned)

    def with_dim(self, axis: int, dim: Dim) -> Traced:
        """The same tensor, known to have `dim` on `axis`. A run checks what cannot be proven."""
        own = self.shape[axis]
        for margin in (own - dim, dim - own):
            require(margin, f"axis {axis} of the shape {self.shape} must have length {dim}")
        return self.narrow(axis, 0, dim)

    def narrow(self, axis: int, start: Dim, count: Dim, step: int = 1) -> Traced:
        """`count` positions along `axis`, without Python's clamping and negative indices."""
        axis = normalize_axis(axis, self.ndim)
        is_whole = (start, count, step) == (0, self.shape[axis], 1)
        return self if is_whole else apply(Slice(axis, start, count, step), self)

    def __getitem__(self, key: Key | tuple[Key, ...]) -> Traced:
        """NumPy's basic indexing."""
        keys = list(key) if isinstance(key, tuple) else [key]
        for item in keys:
            if not isinstance(item, int | np.integer | Expression | slice | EllipsisType | None):
                raise InputError(f"cannot index with a {type(item).__name__}; use take()")
        spare = self.ndim - sum(item is not None and item is not ... for item in keys)
        if spare < 0 or keys.count(...) > 1:
            raise InputError(f"too many indices for the shape {self.shape}")
        place = keys.index(...) if ... in keys else len(keys)
        keys[place : place + 1] = [slice(None)] * spare
        result, shape, axes = self, list[Dim](), iter(range(self.ndim))
        for item in keys:
            if item is None:
                shape.append(1)
            elif isinstance(item, slice):
                axis = next(axes)
                result = result.narrow(axis, *slice_range(item, self.shape[axis]))
                shape.append(result.shape[axis])
            elif item is not ...:
                axis, index = next(axes), item if isinstance(item, Expression) else int(item)
                result = result.narrow(axis, index + self.shape[axis] * (bounds(index)[1] < 0), 1)
        return result.reshape(shape)

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("sub"), _reflected("sub")
    __mul__, __rmul__ = _forward("mul"), _reflected("mul")
    __floordiv__, __rfloordiv__ = _forward("floordiv"), _reflected("floordiv")
    __mod__, __rmod__ = _forward("mod"), _reflected("mod")
    __pow__, __rpow__ = _forward("pow"), _reflected("pow")
    __and__, __rand__ = _forward("and"), _reflected("and")
    __or__, __ror__ = _forward("or"), _reflected("or")
    __xor__, __rxor__ = _forward("xor"), _reflected("xor")
    __lshift__, __rlshift__ = _forward("shl"), _reflected("shl")
    __rshift__, __rrshift__ = _forward("shr"), _reflected("shr")
    __lt__, __gt__ = _forward("lt"), _reflected("lt")
    __le__, __ge__ = _forward("le"), _reflected("le")

    def __eq__(self, other: Operand) -> Traced:  # type: ignore[override]
        return elementwise("eq", self, other)

    def __ne__(self, other: Operand) -> Traced:  # type: ignore[override]
        return ~elementwise("eq", self, other)

    def __truediv__(self, other: Operand) -> Traced:
        return _true_divide(self, other)

    def __rtruediv__(self, other: Operand) -> Traced:
        return _true_divide(other, self)

    def __matmul__(self, other: Operand) -> Traced:
        from wavekiln.operators.products import matmul

        return matmul(self, lift(other))

    def __rmatmul__(self, other: Operand) -> Traced:
        return lift(other) @ self

    def __neg__(self) -> Traced:
        return elementwise("neg", self)

    def __abs__(self) -> Traced:
        return elementwise("abs", self)

    def __invert__(self) -> Traced:
        return elementwise("not", self)

    def __bool__(self) -> bool:
        raise InputError("a traced value has no truth value; use where() to choose")

    def __repr__(self) -> str:
        return f"Traced({self.value.type})"


def apply(primitive: Primitive, *operands: Traced) -> Traced:
    return Traced(primitive(*(operand.value for operand in operands)))


def supported_dtype(dtype: DTypeLike) -> DType:
    result = np.dtype(dtype)
    if result.kind not in "biuf" or result.itemsize > 8 or result.isbuiltin == 2:
        raise UnsupportedError(f"the element type {result} is not supported")
    return np.dtype(f"{result.kind}{result.itemsize}")


def constant(array: Any, dtype: DTypeLike | None = None) -> Traced:
    with np.errstate(over="ignore"):
        array = np.asarray(array, dtype)
    return apply(Constant(array.astype(supported_dtype(array.dtype))))


def parameter(array: Array) -> Traced:
    return apply(Parameter(array.astype(supported_dtype(array.dtype), copy=False)))


def lift(operand: Operand, dtype: DTypeLike | None = None) -> Traced:
    """Anything that operators take, as a traced value."""
    if isinstance(operand, Expression):
        operand = apply(Sizes((operand,))).reshape(())
    if isinstance(operand, Traced):
        return operand if dtype is None else operand.astype(dtype)
    return constant(operand, dtype)


def promote(*operands: Operand) -> list[Traced]:
    """In one dtype, by NumPy's rules: Python numbers and dims adapt to the others."""
    dtype = np.result_type(
        *(
            x.dtype if isinstance(x, Traced) else 0 if isinstance(x, Expression) else x
            for x in operands
        )
    )
    return [lift(operand, dtype) for operand in operands]


def align(*operands: Traced) -> list[Traced]:
    """With one rank, and dims that are the same or 1. Unlike open dims must agree at run time."""
    rank = max(operand.ndim for operand in operands)
    aligned = [x.reshape((1,) * (rank - x.ndim) + x.shape) for x in operands]
    for axis in range(rank):
        dims = list(dict.fromkeys(x.shape[axis] for x in aligned if x.shape[axis] != 1))
        if sum(isinstance(dim, int) for dim in dims) > 1:
            shapes = " and ".join(str(operand.shape) for operand in operands)
            raise ModelError(f"the shapes {shapes} do not broadcast")
        if len(dims) > 1:
            simplest = min(dims, key=lambda dim: (not isinstance(dim, int), len(str(dim))))
            aligned = [x if x.shape[axis] == 1 else x.with_dim(axis, simplest) for x in aligned]
    return aligned


def elementwise(function: str, *operands: Operand) -> Traced:
    return apply(Elementwise(function), *align(*promote(*operands)))


def _true_divide(dividend: Operand, divisor: Operand) -> Traced:
    a, b = promote(dividend, divisor)
    return elementwise("div", a if a.dtype.kind == "f" else a.astype(np.float64), b)
