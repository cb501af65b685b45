"""What a kernel computes for one element: a small tree whose leaves are strided accesses."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TypeAlias, cast

import numpy as np

from wavekiln.ir import DType
from wavekiln.schedule.program.buffers import Buffer, Role
from wavekiln.symbolic import Bindings, Dim, Shape, substitute
from wavekiln.tensor import Pattern

BOOL, FLOAT32, INT64 = np.dtype(bool), np.dtype(np.float32), np.dtype(np.int64)
FLOAT16, FLOAT64, INT32 = np.dtype(np.float16), np.dtype(np.float64), np.dtype(np.int32)
BYTES = (np.dtype(np.int8), np.dtype(np.uint8))
LANE_INTEGERS = (*BYTES, INT32)  # Each takes 32 bits of a vector.

COSTLY_FUNCTIONS = {"div", "sqrt", "exp", "log", "tanh", "sigmoid", "erf", "sin", "cos", "expm1",
                    "log1p", "softplus", "pow", "tan", "asin", "acos", "atan", "atan2", "fmod",
                    "mod", "floordiv"}  # fmt: skip
VECTOR_FUNCTIONS = {"add", "sub", "mul", "neg", "abs", "max", "min", "floor", "ceil", "rint",
                    "eq", "lt", "le", "where", *COSTLY_FUNCTIONS}  # fmt: skip
FIXED_POINT_FUNCTIONS = {"times_fraction", "shift_down", "ones_complement"}
_VECTOR_FUNCTIONS: dict[DType, set[str]] = {
    FLOAT32: VECTOR_FUNCTIONS,
    BOOL: {"and", "or", "xor", "not"},
    INT32: {"add", "sub", "mul", "max", "min", *FIXED_POINT_FUNCTIONS},
    **{dtype: {"max", "min", "xor"} for dtype in BYTES},
}
# By the result's type.
_VECTOR_CASTS: dict[DType, tuple[DType, ...]] = {
    FLOAT32: (FLOAT16, *LANE_INTEGERS),
    INT32: BYTES,
    **dict.fromkeys(BYTES, (FLOAT32, *LANE_INTEGERS)),
}


class _Tree:
    @cached_property
    def digest(self) -> int:
        """Hashing a tree anew at every level would take quadratic time."""
        return hash(tuple(getattr(self, x.name) for x in fields(self) if x.compare))  # type: ignore[arg-type]

    @property
    def children(self) -> tuple[Formula, ...]:
        return ()

    @cached_property
    def size(self) -> int:
        return 1 + sum(child.size for child in self.children)

    @cached_property
    def axes(self) -> frozenset[int]:
        """The axes of the loop nest along which the value changes."""
        return frozenset[int]().union(*(child.axes for child in self.children))


@dataclass(frozen=True)
class Literal(_Tree):
    text: str  # As text, NaN equals itself and -0.0 differs from 0.0.
    dtype: DType

    @staticmethod
    def of(number: object, dtype: DType) -> Literal:
        with np.errstate(over="ignore"):
            return Literal(repr(np.array(number, dtype).item()), dtype)


@dataclass(frozen=True)
class Lookup:
    """Adds `index * stride` to an address, after checking the index against any `length`."""

    index: Formula
    length: Dim | None
    stride: Dim

    def substitute(self, bindings: Bindings) -> Lookup:
        length = self.length and substitute(self.length, bindings)
        return Lookup(self.index, length, substitute(self.stride, bindings))


@dataclass(frozen=True)
class Access(_Tree):
    """The element at the pattern's index, or that index itself if there is no buffer.

    The pattern spans the kernel's axes, then those of the reduction around it.
    """

    buffer: Buffer | None
    pattern: Pattern
    lookups: tuple[Lookup, ...] = ()
    tile_strides: Shape | None = None  # Packed weights have these within one register tile.

    def __hash__(self) -> int:
        return self.digest

    @staticmethod
    def whole(buffer: Buffer) -> Access:
        return Access(buffer, buffer.pattern)

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype if self.buffer else INT64

    @property
    def children(self) -> tuple[Formula, ...]:
        return tuple(lookup.index for lookup in self.lookups)

    @cached_property
    def axes(self) -> frozenset[int]:
        own = frozenset(axis for axis, stride in enumerate(self.pattern.strides) if stride != 0)
        return own.union(*(child.axes for child in self.children))

    def is_transposed(self, vector_axis: int, row_axis: int) -> bool:
        """Whether its floats are contiguous along a tile's rows, and apart along its vectors."""
        strides = self.pattern.strides
        is_plain = self.dtype == FLOAT32 and not (self.lookups or self.tile_strides)
        return is_plain and strides[row_axis] == 1 and strides[vector_axis] not in (-1, 0, 1, 2)

    def stride_along(self, axis: int, innermost: tuple[int, ...]) -> Dim:
        """It is 1 only if the access is contiguous along `axis` when that run is innermost."""
        unit = {self.buffer.stride_symbols[innermost[-1]]: 1} if self.buffer and innermost else {}
        return substitute(self.pattern.strides[axis], unit)

    def viewed(self, pattern: Pattern) -> Access:
        return replace(self, pattern=pattern)

    def substitute(self, bindings: Bindings) -> Access:
        """Substitutes in its own pattern and lookups, but not within their indices."""
        lookups = tuple(lookup.substitute(bindings) for lookup in self.lookups)
        return replace(self, pattern=self.pattern.substitute(bindings), lookups=lookups)


@dataclass(frozen=True)
class Apply(_Tree):
    function: str  # This names an elementwise primitive's function, or is "cast".
    operands: tuple[Formula, ...]
    dtype: DType

    def __hash__(self) -> int:
        return self.digest

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.operands


@dataclass(frozen=True)
class Product(Apply):
    """The term of a sum that multiplies two tensors, whose elements may be widened first."""

    # The weights are the operand with this index.
    weights_place: int | None = field(default=None, compare=False)

    def __hash__(self) -> int:
        return self.digest

    @staticmethod
    def of(term: Formula) -> Formula:
        """`term` as a product, if it is one."""
        if not isinstance(term, Apply) or term.function != "mul":
            return term
        factors = [x for x in map(_unwidened, term.operands) if isinstance(x, Access)]
        if len(factors) < 2:
            return term
        places = (n for n, x in enumerate(factors) if x.buffer and x.buffer.role is Role.WEIGHT)
        return Product("mul", term.operands, term.dtype, next(places, None))

    @property
    def factors(self) -> tuple[Access, Access]:
        return cast("tuple[Access, Access]", tuple(map(_unwidened, self.operands)))

    @property
    def is_widening(self) -> bool:
        return self.factors != self.operands

    @property
    def data_and_weights(self) -> tuple[Access, Access] | None:
        place = self.weights_place
        return None if place is None else (self.factors[1 - place], self.factors[place])

    @property
    def is_of_bytes(self) -> bool:
        """Whether it multiplies bytes by int8, as a dot instruction does."""
        first, second = self.factors
        return self.dtype == INT32 and first.dtype in BYTES and second.dtype == np.int8


def _unwidened(formula: Formula) -> Formula:
    while isinstance(formula, Apply) and formula.function == "cast":
        (formula,) = formula.operands
    return formula


@dataclass(frozen=True)
class Reduction(_Tree):
    """`initial` combined with `body` at every index of `extents`. The body holds no reduction."""

    function: str
    extents: Shape
    body: Formula
    initial: Formula
    rank: int  # The kernel has so many axes, and the reduced ones follow.
    # Where rows differ, these are the first reduced axis's start and end.
    span: tuple[Formula, ...] = ()

    def __hash__(self) -> int:
        return self.digest

    @property
    def dtype(self) -> DType:
        return self.body.dtype

    @property
    def product(self) -> Product | None:
        return self.body if isinstance(self.body, Product) else None

    @property
    def terms(self) -> tuple[Formula, ...]:
        """The body's products, if it is a sum of them: each can then join the total in one step."""
        found, rest = list[Formula](), self.body
        while self.function == "add" and isinstance(rest, Apply) and rest.function == "add":
            rest, last = rest.operands
            found.insert(0, last)
        are_products = all(isinstance(x, Apply) and x.function == "mul" for x in (rest, *found))
        return (rest, *found) if are_products else (self.body,)

    @property
    def is_rounded_sum(self) -> bool:
        """Whether it adds in single precision."""
        return self.function == "add" and self.dtype in (FLOAT32, FLOAT16)

    @property
    def children(self) -> tuple[Formula, ...]:
        return (*self.span, self.initial, self.body)

    @cached_property
    def axes(self) -> frozenset[int]:
        return frozenset(a for child in self.children for a in child.axes if a < self.rank)


Formula: TypeAlias = Literal | Access | Apply | Reduction


def walk(formula: Formula, into_bodies: bool = True) -> Iterator[Formula]:
    """Each distinct part once, operands first."""
    seen: set[Formula] = set()

    def visit(part: Formula) -> Iterator[Formula]:
        if part not in seen:
            seen.add(part)
            is_closed = isinstance(part, Reduction) and not into_bodies
            for child in part.children[:-1] if is_closed else part.children:
                yield from visit(child)
            yield part

    return visit(formula)


def accesses(formula: Formula, into_bodies: bool = True) -> list[Access]:
    return [part for part in walk(formula, into_bodies) if isinstance(part, Access)]


def reductions(formula: Formula) -> list[Reduction]:
    return [part for part in walk(formula, into_bodies=False) if isinstance(part, Reduction)]


def has_reduction(formula: Formula) -> bool:
    return isinstance(formula, Reduction) or any(map(has_reduction, formula.children))


def transform(formula: Formula, change: Callable[[Formula], Formula]) -> Formula:
    """Rebuilds the formula from the leaves up."""
    match formula:
        case Access(lookups=lookups) if lookups:
            lookups = tuple(replace(x, index=transform(x.index, change)) for x in lookups)
            formula = replace(formula, lookups=lookups)
        case Product(function, operands, dtype, place):
            formula = Product(function, tuple(transform(x, change) for x in operands), dtype, place)
        case Apply(function, operands, dtype):
            formula = Apply(function, tuple(transform(x, change) for x in operands), dtype)
        case Reduction():
            *span, initial, body = (transform(child, change) for child in formula.children)
            formula = replace(formula, span=tuple(span), initial=initial, body=body)
    return change(formula)


def map_accesses(formula: Formula, change: Callable[[Access], Access]) -> Formula:
    return transform(formula, lambda part: change(part) if isinstance(part, Access) else part)


def map_space(
    formula: Formula, rank: int, new_rank: int, view: Callable[[Access], Pattern]
) -> Formula:
    """The formula seen through a view of its first `rank` axes; reduced axes stay at the end."""

    def change(part: Formula) -> Formula:
        if isinstance(part, Reduction):
            return replace(part, rank=new_rank)
        if not isinstance(part, Access):
            return part
        dims, strides, offset = part.pattern.dims, part.pattern.strides, part.pattern.offset
        if len(dims) == rank:
            return part.viewed(view(part))
        front = view(part.viewed(Pattern(dims[:rank], strides[:rank], offset)))
        return part.viewed(front.extended(dims[rank:], strides[rank:]))

    return transform(formula, change)


def is_vector_step(formula: Formula) -> bool:
    """Whether the vector layer can do this one step, whatever its operands are made of."""
    match formula:
        case Apply("cast", (operand,), dtype):
            return operand.dtype in _VECTOR_CASTS.get(dtype, ())
        case Apply(function, operands, _):
            return function in _VECTOR_FUNCTIONS.get(operands[-1].dtype, ())
        case Literal():
            return formula.dtype in (FLOAT32, BOOL, *LANE_INTEGERS)
        case Access():
            return formula.dtype in (FLOAT32, FLOAT16, *LANE_INTEGERS)
    return formula.function in _VECTOR_FUNCTIONS.get(formula.dtype, ()) and formula.dtype != BOOL


def is_vectorizable(formula: Formula, axis: int | None = None) -> bool:
    """Whether vectors can run along `axis`, or any axis. What is constant there may be scalar."""
    if axis is not None and axis not in formula.axes:
        return True
    if isinstance(formula, Access):  # All lanes share one looked-up address.
        is_shared = all(axis is not None and axis not in x.axes for x in formula.children)
        return is_vector_step(formula) and is_shared
    return is_vector_step(formula) and all(is_vectorizable(x, axis) for x in formula.children)
