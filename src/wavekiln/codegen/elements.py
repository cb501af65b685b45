"""Writes the C for one element, or one vector of elements, of a formula."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from wavekiln.codegen import spelling, syntax
from wavekiln.ir import DType
from wavekiln.schedule.program.buffers import Buffer, Role
from wavekiln.schedule.program.formulas import (
    BYTES,
    FLOAT16,
    FLOAT32,
    INT32,
    INT64,
    LANE_INTEGERS,
    Access,
    Apply,
    Formula,
    Literal,
    Reduction,
)
from wavekiln.schedule.program.tiles import Tiling
from wavekiln.symbolic import Dim


@dataclass(frozen=True)
class Point:
    """A place within a register tile."""

    offsets: Mapping[int, int] = field(default_factory=dict)
    lanes: str | None = None  # how many are in use, unless all are

    def moved(self, axis: int | None, offset: int, lanes: str | None = None) -> "Point":
        offsets = self.offsets if axis is None else {**self.offsets, axis: offset}
        return Point(offsets, lanes or self.lanes)

    def along(self, axes: frozenset[int]) -> tuple[int, ...]:
        return tuple(self.offsets.get(axis, 0) for axis in sorted(axes))


class ElementWriter:
    def __init__(self, code: syntax.Code, tiling: Tiling, pointers: Mapping[Buffer, str]) -> None:
        self.code, self.tiling, self.pointers = code, tiling, pointers
        self.corner: dict[int, int | str] = {}  # of the current tile: a number or a loop variable
        self.totals: dict[tuple[Reduction, tuple[int, ...]], str] = {}
        self._named: dict[str, str] = {}
        self._serials = itertools.count()

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Values computed inside are not reused after it."""
        outer = self._named
        self._named = dict(outer)
        yield
        self._named = outer

    def is_vector(self, formula: Formula) -> bool:
        return self.tiling.lanes > 1 and self.tiling.vector_axis in formula.axes

    def variable(self, stem: str, c_type: str, value: str) -> str:
        name = f"{stem}{next(self._serials)}"
        self.code.add(f"{c_type} {name} = {value};")
        return name

    def named(self, dtype: DType, is_vector: bool, value: str) -> str:
        return self._constant(spelling.register_type(dtype, is_vector), value)

    def _constant(self, c_type: str, value: str) -> str:
        """Equal text gets one name, which is how a tile shares loads."""
        key = f"{c_type} {value}"
        if key not in self._named:
            self._named[key] = self.variable("t", f"const {c_type}", value)
        return self._named[key]

    def value(self, formula: Formula, point: Point, as_vector: bool) -> str:
        """The name of the formula's value, repeated over the lanes if a vector is wanted."""
        if isinstance(formula, Reduction):
            total = self.totals[formula, point.along(formula.axes)]
            if as_vector == self.is_vector(formula):
                return total
        return self.named(formula.dtype, as_vector, self.expression(formula, point, as_vector))

    def expression(self, formula: Formula, point: Point, as_vector: bool) -> str:
        if as_vector and not self.is_vector(formula):
            return self._splat(formula, point)
        match formula:
            case Literal():
                return spelling.literal(formula)
            case Access():
                return self._load(formula, point)
            case Reduction():
                return self.totals[formula, point.along(formula.axes)]
            case Apply("cast", (operand,), dtype) if as_vector:
                return spelling.vector_cast(operand.dtype, dtype, self.value(operand, point, True))
            case Apply("cast", (operand,), dtype):
                return spelling.cast(operand.dtype, dtype, self.value(operand, point, False))
            case Apply("add", (Apply("mul") as term, rest) | (rest, Apply("mul") as term)) if (
                formula.dtype == FLOAT32
            ):
                total = self.value(rest, point, as_vector)
                return self.combined("add", total, term, point, as_vector)
            case Apply("eq", (x, y)) if x == y and x.dtype.kind == "f":
                return self.call("is_number", x.dtype, [self.value(x, point, as_vector)], as_vector)
            case Apply(
                "max" | "min", (Literal(text) as bound, x) | (x, Literal(text) as bound)
            ) if as_vector and text != "nan":
                function = "at_least" if formula.function == "max" else "at_most"
                return spelling.vector_call(
                    function, FLOAT32, [self.value(y, point, True) for y in (bound, x)]
                )
        operands = [self.value(operand, point, as_vector) for operand in formula.operands]
        return self.call(formula.function, formula.operands[-1].dtype, operands, as_vector)

    def call(self, function: str, dtype: DType, operands: list[str], as_vector: bool) -> str:
        if as_vector:
            return spelling.vector_call(function, dtype, operands)
        return spelling.scalar_call(function, dtype, operands)

    def combined(
        self, function: str, total: str, term: Formula, point: Point, as_vector: bool
    ) -> str:
        """`total` and `term` under `function`, as one multiply-add where that fits."""
        is_float_sum = function == "add" and term.dtype == FLOAT32
        if is_float_sum and isinstance(term, Apply) and term.function == "mul":
            factors = [self.value(factor, point, as_vector) for factor in term.operands]
            return self.call("fma", term.dtype, [*factors, total], as_vector)
        return self.call(
            function, term.dtype, [total, self.value(term, point, as_vector)], as_vector
        )

    def with_quads(self, total: str, data: Access, weights: Access, point: Point) -> str:
        """`total` plus the products of four bytes."""
        quads = (
            self._constant("vquads", f"{function}(&{self.address(access, point)})")
            for function, access in (("q_splat", data), ("q_load", weights))
        )
        function = "i_dot_symmetric" if self.tiling.is_symmetric else "i_dot"
        return f"{function}({', '.join(quads)}, {total})"

    def store(self, access: Access, formula: Formula, point: Point) -> None:
        as_vector = self.is_vector(access)
        is_bytes = as_vector and access.dtype in BYTES
        value = (
            self._low_bytes(formula, point) if is_bytes else self.value(formula, point, as_vector)
        )
        address = self.address(access, point)
        if as_vector:
            place = (f"&{address}", self._lane_stride(access), point.lanes)
            self.code.add(f"{spelling.vector_store(access.dtype, *place, value)};")
        else:
            self.code.add(f"{address} = {spelling.stored(access.dtype, value)};")

    def _low_bytes(self, formula: Formula, point: Point) -> str:
        """A vector whose lanes end in the right byte, which spares the casts their wrapping."""
        match formula:
            case Apply("cast", (operand,)) if operand.dtype in LANE_INTEGERS:
                return self._low_bytes(operand, point)
            case Apply("cast", (operand,), dtype) if dtype in BYTES and operand.dtype == FLOAT32:
                return self.named(INT32, True, f"i_truncate({self.value(operand, point, True)})")
            case Apply("add" | "sub" as function, operands, dtype) if dtype == INT32:
                parts = [self._low_bytes(operand, point) for operand in operands]
                return self.named(INT32, True, self.call(function, INT32, parts, True))
        return self.value(formula, point, True)

    def copy_row(self, target: Access, source: Access, point: Point) -> None:
        size = f"(size_t){target.pattern.dims[-1]} * {target.dtype.itemsize}"
        ends = ", ".join(f"&{self.address(access, point)}" for access in (target, source))
        self.code.add(f"memmove({ends}, {size});")

    def _load(self, access: Access, point: Point) -> str:
        if access.buffer is None:
            return self._index(access, point)
        address = self.address(access, point)
        if not self.is_vector(access):
            return spelling.loaded(access.dtype, address)
        stride = self._lane_stride(access)
        # Our own memory has room for a whole vector past any element; the caller's has none.
        has_room = stride == 1 and access.buffer.role is not Role.INPUT
        lanes = None if has_room else point.lanes
        return spelling.vector_load(access.dtype, f"&{address}", stride, lanes)

    def _splat(self, formula: Formula, point: Point) -> str:
        match formula:
            case Apply("cast", (Access() as half,), dtype) if (half.dtype, dtype) == (
                FLOAT16,
                FLOAT32,
            ):
                return f"v_splat_half(&{self.address(half, point)})"
        return spelling.splat(formula.dtype, self.expression(formula, point, False))

    def _lane_stride(self, access: Access) -> Dim:
        assert self.tiling.vector_axis is not None
        return (access.tile_strides or access.pattern.strides)[self.tiling.vector_axis]

    def address(self, access: Access, point: Point) -> str:
        assert access.buffer
        return f"{self.pointers[access.buffer]}[{self._index(access, point)}]"

    def _index(self, access: Access, point: Point) -> str:
        strides = access.pattern.strides
        products: list[tuple[int | str, Dim]] = [(1, access.pattern.offset)]
        for lookup in access.lookups:
            index = self.value(lookup.index, point, False)
            checked = f"i64_index({index}, {lookup.length}, &fault)"
            if lookup.length is None:
                products.append((f"(ptrdiff_t){index}", lookup.stride))
            elif lookup.stride == 0:
                self.code.add(f"(void){checked};")
            else:
                products.append((self.named(INT64, False, checked), lookup.stride))
        for axis, tile_stride in enumerate(access.tile_strides or strides):
            if strides[axis] != 0:
                products += [
                    (self.corner[axis], strides[axis]),
                    (point.offsets.get(axis, 0), tile_stride),
                ]
        return _sum_of_products(products)


def _sum_of_products(products: list[tuple[int | str, Dim]]) -> str:
    """Like terms are joined, so that equal addresses read the same."""
    fixed: Dim = sum(a * b for a, b in products if isinstance(a, int))
    terms = [a if b == 1 else f"{a} * {b}" for a, b in products if isinstance(a, str) and b != 0]
    return " + ".join([*terms, *[syntax.dim(fixed, str)] * (fixed != 0 or not terms)])
