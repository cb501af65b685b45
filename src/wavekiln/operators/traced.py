"""`Traced`: a value of the graph being made, with NumPy's operators, promotion and broadcasting."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from operator import index
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from wavekiln.errors import InputError, ModelError, UnsupportedError
from wavekiln.ir import Array, Constant, DType, Parameter, Primitive, Value
from wavekiln.operators.broadcasting import common_dim, repeated
from wavekiln.operators.dims import normalize_axis, outgrows, require, slice_range
from wavekiln.primitives import Broadcast, Cast, Elementwise, Iota, Reshape, Sizes, Slice, Transpose
from wavekiln.primitives.scalars import LOWEST_SCORE
from wavekiln.symbolic import Dim, Expression, Shape, bounds, product

Operand: TypeAlias = "Traced | Array | np.generic | float | Expression"
Key: TypeAlias = "Dim | slice | EllipsisType | Traced | Array | list[Any] | None"

_COMPARISONS = ("eq", "lt", "le")
_ON_BOOLS = {"add": "or", "mul": "and"}
_BOOLS_AS_INTEGERS = ("floordiv", "mod", "fmod", "pow", "shl", "shr")


def _forward(function: str) -> Callable[[Traced, Operand], Traced]:
    return lambda self, other: elementwise(function, self, other)


def _reflected(function: str) -> Callable[[Traced, Operand], Traced]:
    return lambda self, other: elementwise(function, other, self)


# The operators behind `Traced`'s methods. They are built on this module, so methods.py adds them.
METHODS: dict[str, Callable[..., Traced]] = {}


def _method(name: str) -> Callable[..., Traced]:
    return lambda self, *arguments, **keywords: METHODS[name](self, *arguments, **keywords)


def _listed(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The items of `f(2, 3)` or of `f((2, 3))`."""
    is_one_sequence = len(arguments) == 1 and isinstance(arguments[0], Iterable)
    return tuple(arguments[0]) if is_one_sequence else arguments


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

    @property
    def T(self) -> Traced:  # noqa: N802
        return self.transpose()

    def reshape(self, *dims: Dim | Sequence[Dim]) -> Traced:
        """One dim may be -1: whatever the others leave."""
        shape = tuple(dim if isinstance(dim, Expression) else index(dim) for dim in _listed(dims))
        rest = product(dim for dim in shape if dim != -1)
        if list(shape).count(-1) > (rest != 0):
            raise ModelError(f"cannot work out -1 in reshaping {self.shape} to {tuple(shape)}")
        shape = tuple(self.size // rest if dim == -1 else dim for dim in shape)
        return self if shape == self.shape else apply(Reshape(shape), self)

    def transpose(self, *axes: int | Sequence[int] | None) -> Traced:
        own = tuple(range(self.ndim))
        is_reversed = not axes or axes[0] is None
        order = (
            own[::-1] if is_reversed else tuple(normalize_axis(a, len(own)) for a in _listed(axes))
        )
        return self if order == own else apply(Transpose(order), self)

    def broadcast_to(self, shape: Sequence[Dim]) -> Traced:
        aligned = self.reshape((1,) * (len(shape) - self.ndim) + self.shape)
        if aligned.ndim != len(shape):
            raise ModelError(f"cannot broadcast the shape {self.shape} to {tuple(shape)}")
        for axis, dim in enumerate(shape):
            if aligned.shape[axis] != 1:
                aligned = aligned.broadcast_axis(axis, dim)
        return aligned if aligned.shape == tuple(shape) else apply(Broadcast(tuple(shape)), aligned)

    def broadcast_axis(self, axis: int, dim: Dim) -> Traced:
        """With `dim` on an axis whose own dim, in each run, must be that or 1."""
        return Traced(repeated(self.value, axis, dim)).with_dim(axis, dim)

    def with_dim(self, axis: int, dim: Dim) -> Traced:
        """The same tensor, known to have `dim` on `axis`. A run checks what cannot be proven."""
        own = self.shape[axis]
        for margin in (own - dim, dim - own):
            require(margin, f"axis {axis} of the shape {self.shape} must have length {dim}")
        return self.narrow(axis, 0, dim)

    def narrow(self, axis: int, start: Dim, count: Dim, step: int = 1) -> Traced:
        """`count` positions along `axis`, without Python's clamping and negative indices."""
        axis = normalize_axis(axis, self.ndim)
        if outgrows(count, self.shape[axis]):
            index = apply(Iota(count)) * step + start
            if bounds(start)[0] < 0:  # A row before the table must fail, not count from its end.
                index = index + (index < 0).astype(np.int64) * (self.shape[axis] - index)
            return METHODS["take"](_readable_if_mask(self), index, axis)
        is_whole = (start, count, step) == (0, self.shape[axis], 1)
        return self if is_whole else apply(Slice(axis, start, count, step), self)

    def __getitem__(self, key: Key | tuple[Key, ...]) -> Traced:
        """Indexes as NumPy does, except that a mask has one axis."""
        keys: list[Any] = list(key) if isinstance(key, tuple) else [key]
        if any(isinstance(item, Traced | np.ndarray | list) for item in keys):
            return METHODS["index_with_arrays"](self, keys)
        for item in keys:
            is_basic = isinstance(item, int | np.integer | Expression | slice | EllipsisType | None)
            if not is_basic or isinstance(item, bool):
                raise InputError(f"cannot index with a {type(item).__name__}")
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
                axis, at = next(axes), item if isinstance(item, Expression) else int(item)
                result = result.narrow(axis, at + self.shape[axis] * (bounds(at)[1] < 0), 1)
        return result.reshape(shape)

    sum, prod = _method("sum"), _method("prod")
    mean, var = _method("mean"), _method("var")
    std, cumsum = _method("std"), _method("cumsum")
    max, min = _method("max"), _method("min")
    argmax, argmin = _method("argmax"), _method("argmin")
    any, all = _method("any"), _method("all")
    ravel = flatten = _method("ravel")
    squeeze, swapaxes = _method("squeeze"), _method("swapaxes")
    clip = _method("clip")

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
        return METHODS["matmul"](self, lift(other))

    def __rmatmul__(self, other: Operand) -> Traced:
        return lift(other) @ self

    def __neg__(self) -> Traced:
        return elementwise("neg", self)

    def __abs__(self) -> Traced:
        return self if self.dtype.kind == "b" else elementwise("abs", self)

    def __pos__(self) -> Traced:
        return self

    def __invert__(self) -> Traced:
        return elementwise("not", self)

    def __bool__(self) -> bool:
        raise InputError("a traced value has no truth value; use where() to choose")

    def __repr__(self) -> str:
        return f"Traced({self.value.type})"


class Number(Traced):
    """A Python number, which adapts to the other operands' dtype, whose value may come at run time.

    `example` fits exactly the dtypes that the value fits.
    """

    def __init__(self, value: Value, example: float) -> None:
        super().__init__(value)
        self.example = example

    def astype(self, dtype: DTypeLike) -> Traced:
        if isinstance(self.example, int) and not _fits(self.example, np.dtype(dtype)):
            raise OverflowError(f"the Python integer {self.example} does not fit {np.dtype(dtype)}")
        return Traced(self.value).astype(dtype)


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


def _readable_if_mask(table: Traced) -> Traced:
    """No pass reads weights, but a stream must prove its band from a mask of floats."""
    stored = table.value.primitive
    is_square = table.ndim >= 2 and table.shape[-1] == table.shape[-2]
    if not isinstance(stored, Parameter) or not is_square or table.dtype.kind != "f":
        return table
    array, lowest = stored.array, max(LOWEST_SCORE, float(np.finfo(table.dtype).min))
    return constant(array) if ((array == 0) | (array == 1) | (array <= lowest)).all() else table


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
    dtype = common_dtype(*operands)
    return [lift(operand, dtype) for operand in operands]


def common_dtype(*operands: Operand) -> DType:
    return np.result_type(*map(_for_promotion, operands))


def _for_promotion(operand: Operand) -> Any:
    if isinstance(operand, Traced):
        return operand.example if isinstance(operand, Number) else operand.dtype
    return 0 if isinstance(operand, Expression) else operand


def _fits(integer: int, dtype: DType) -> bool:
    return dtype.kind not in "iu" or np.iinfo(dtype).min <= integer <= np.iinfo(dtype).max


def align(*operands: Traced) -> list[Traced]:
    """With one rank, and dims that are the same or 1. Each run checks the open ones."""
    rank = max(operand.ndim for operand in operands)
    aligned = [x.reshape((1,) * (rank - x.ndim) + x.shape) for x in operands]
    for axis in range(rank):
        dims = list(dict.fromkeys(x.shape[axis] for x in aligned if x.shape[axis] != 1))
        if sum(isinstance(dim, int) for dim in dims) > 1:
            shapes = " and ".join(str(operand.shape) for operand in operands)
            raise ModelError(f"the shapes {shapes} do not broadcast")
        if len(dims) > 1:
            simplest = min(dims, key=lambda dim: (not isinstance(dim, int), len(str(dim))))
            common = common_dim(dims, simplest)
            aligned = [x if x.shape[axis] == 1 else x.broadcast_axis(axis, common) for x in aligned]
    return aligned


def elementwise(function: str, *operands: Operand) -> Traced:
    if function in _COMPARISONS and all(common_dtype(x).kind in "iu" for x in operands):
        return _compare_integers(function, *operands)
    promoted = promote(*operands)
    if promoted[0].dtype.kind == "b":
        function = _ON_BOOLS.get(function, function)
        promoted = [x.astype(np.int8) if function in _BOOLS_AS_INTEGERS else x for x in promoted]
    return apply(Elementwise(function), *align(*promoted))


def _compare_integers(function: str, *operands: Operand) -> Traced:
    """Exactly, even where no integer dtype holds both."""
    dtype = common_dtype(*operands)
    if not all(_fits(x, dtype) for x in map(_for_promotion, operands) if isinstance(x, int)):
        operands = tuple(Traced(lift(x).value) for x in operands)
    if common_dtype(*operands).kind != "f":
        return apply(Elementwise(function), *align(*promote(*operands)))
    a, b = (lift(x) for x in operands)
    unsigned = elementwise(function, a.astype(np.uint64), b.astype(np.uint64))
    is_negative = (a if a.dtype.kind == "i" else b) < 0
    holds_if_negative = a.dtype.kind == "i" and function != "eq"
    return unsigned | is_negative if holds_if_negative else unsigned & ~is_negative


def _true_divide(dividend: Operand, divisor: Operand) -> Traced:
    dtype = np.result_type(common_dtype(dividend, divisor), 1.0)
    return elementwise("div", lift(dividend, dtype), lift(divisor, dtype))
