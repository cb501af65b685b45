"""Makes the expression for one element, or one vector of elements, of a formula."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from wavekiln.codegen.loops.builder import Builder
from wavekiln.codegen.loops.form import (
    ADDRESS,
    FAULT,
    INDEX,
    VOID,
    Evaluate,
    Expression,
    Op,
    Store,
    Type,
    apply,
    call,
    convert,
    element,
    index_sum,
    pointer,
    size,
)
from wavekiln.ir import DType
from wavekiln.schedule.program.formulas import (
    BYTES,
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
from wavekiln.schedule.program.tiles import QUAD, Tiling
from wavekiln.symbolic import Dim

INTEGERS = Type(INT32, is_vector=True)


@dataclass(frozen=True)
class Point:
    """A place within a register tile."""

    offsets: Mapping[int, int] = field(default_factory=dict)
    lanes: Expression | None = None  # So many lanes are in use; None means all.

    def moved(self, axis: int | None, offset: int, lanes: Expression | None = None) -> "Point":
        offsets = self.offsets if axis is None else {**self.offsets, axis: offset}
        return Point(offsets, lanes or self.lanes)

    def along(self, axes: frozenset[int]) -> tuple[int, ...]:
        return tuple(self.offsets.get(axis, 0) for axis in sorted(axes))


class Elements:
    def __init__(self, code: Builder, tiling: Tiling) -> None:
        self.code, self.tiling = code, tiling
        self.corner: dict[int, Expression] = {}  # The current tile starts at these indices.
        self.is_transposing = False  # The current tile is a whole square.
        self.totals: dict[tuple[Reduction, tuple[int, ...]], Expression] = {}

    def is_vector(self, formula: Formula) -> bool:
        return self.tiling.lanes > 1 and self.tiling.vector_axis in formula.axes

    def value(self, formula: Formula, point: Point, as_vector: bool) -> Expression:
        """It is repeated over the lanes if a vector is wanted."""
        kind = Type(formula.dtype, as_vector)
        if as_vector and not self.is_vector(formula):
            return Expression(Op.SPLAT, kind, (self.value(formula, point, False),))
        match formula:
            case Access(buffer=None):
                return convert(self._index(formula, point), kind)
            case Access() if self._is_transposed(formula):
                return self._transposed(formula, point)
            case Access():
                return self._place(formula, point)
            case Literal():
                return Expression(Op.LITERAL, kind, (), formula)
            case Reduction():
                return self.totals[formula, point.along(formula.axes)]
            case Apply("cast", (Apply("cast", (wide,), byte),), dtype) if (
                byte in BYTES and dtype == wide.dtype == INT32 and _is_clamped_to(wide, byte)
            ):
                return self.value(wide, point, as_vector)
        operands = [self.value(operand, point, as_vector) for operand in formula.operands]
        if formula.function == "cast":
            return convert(operands[0], kind)
        return apply(formula.function, kind, *operands)

    def with_quads(
        self, total: Expression, data: Access, weights: Access, point: Point
    ) -> Expression:
        """`total` plus the products of four bytes."""
        quads = (
            call(name, Type(x.dtype, True, QUAD), pointer(self.element(x, point)))
            for name, x in (("q_splat", data), ("q_load", weights))
        )
        name = "i_dot_symmetric" if self.tiling.is_symmetric else "i_dot"
        return call(name, INTEGERS, *quads, total)

    def with_groups(
        self, total: Expression, data: Access, weights: Access, point: Point
    ) -> Expression:
        """`total` plus the products of neighbouring terms, each in a lane of its own."""
        group, kind = size(self.tiling.group), total.type
        terms = call("v_splat_group", kind, pointer(self.element(data, point)), group)
        factors = Expression(Op.LOAD, kind, (self.element(weights, point),), 1)
        return apply("add", kind, total, apply("mul", kind, terms, factors))

    def with_scalar_dot(
        self, total: Expression, data: Access, weights: Access, point: Point, lane: int
    ) -> Expression:
        """`total` plus the products of a run of bytes with the weights of one lane."""
        axis, kind = self.tiling.vector_axis, Type(data.dtype, per_lane=self.tiling.depth)
        own = point.moved(axis, point.offsets.get(axis, 0) + lane)  # type: ignore[arg-type]
        runs = (
            call("b_load", kind, pointer(self.element(x, Point())), size(_offset(x, own)))
            for x in (data, weights)
        )
        return call("b_dot", total.type, *runs, total)

    def store(self, access: Access, formula: Formula, point: Point) -> None:
        as_vector = self.is_vector(access)
        is_bytes = as_vector and access.dtype in BYTES
        value = (
            self._low_bytes(formula, point) if is_bytes else self.value(formula, point, as_vector)
        )
        covered = Point(point.offsets) if self.tiling.fills_padding else point
        self.code.add(Store(self._place(access, covered), value))

    def _low_bytes(self, formula: Formula, point: Point) -> Expression:
        """A vector whose lanes end in the right byte, which spares the casts their wrapping."""
        match formula:
            case Apply("cast", (operand,)) if operand.dtype in LANE_INTEGERS:
                return self._low_bytes(operand, point)
            case Apply("cast", (operand,), dtype) if dtype in BYTES and operand.dtype == FLOAT32:
                return convert(self.value(operand, point, True), INTEGERS)
            case Apply("add" | "sub" as function, operands, dtype) if dtype == INT32:
                return apply(function, INTEGERS, *(self._low_bytes(x, point) for x in operands))
        return self.value(formula, point, True)

    def copy_row(self, target: Access, source: Access, point: Point) -> None:
        length = size(target.pattern.dims[-1] * target.dtype.itemsize)
        ends = (pointer(self.element(access, point)) for access in (target, source))
        self.code.add(Evaluate(call("memmove", VOID, *ends, convert(length, ADDRESS))))

    def _is_transposed(self, access: Access) -> bool:
        axes = cast(tuple[int, int], (self.tiling.vector_axis, self.tiling.row_axis))
        return self.is_transposing and access.is_transposed(*axes)

    def _transposed(self, access: Access, point: Point) -> Expression:
        """One row of the square. Zipping its halves once for each bit of a lane transposes it."""
        tiling, kind = self.tiling, Type(FLOAT32, is_vector=True)

        def zipped(number: int, rounds: int) -> Expression:
            if not rounds:
                start = point.moved(tiling.row_axis, 0).moved(tiling.vector_axis, number)
                return Expression(Op.LOAD, kind, (self.element(access, start),), 1)
            halves = (zipped(number // 2 + half, rounds - 1) for half in (0, tiling.lanes // 2))
            return call("v_zip", kind, *halves, size(number % 2))

        return zipped(point.offsets[cast(int, tiling.row_axis)], tiling.lanes.bit_length() - 1)

    def _place(self, access: Access, point: Point) -> Expression:
        assert access.buffer
        place = self.element(access, point)
        if not self.is_vector(access):
            return Expression(Op.LOAD, place.type, (place,), 1)
        assert self.tiling.vector_axis is not None
        stride = (access.tile_strides or access.pattern.strides)[self.tiling.vector_axis]
        lanes = (point.lanes,) if point.lanes else ()
        return Expression(Op.LOAD, Type(access.dtype, True), (place, *lanes), stride)

    def element(self, access: Access, point: Point) -> Expression:
        assert access.buffer
        return element(access.buffer, self._index(access, point))

    def _index(self, access: Access, point: Point) -> Expression:
        strides = access.pattern.strides
        terms: list[tuple[Expression, Dim]] = []
        for lookup in access.lookups:
            index = self.value(lookup.index, point, False)
            if lookup.length is None:
                terms.append((convert(index, INDEX), lookup.stride))
                continue
            index = call("i64_index", Type(INT64), index, size(lookup.length), pointer(FAULT.value))
            if lookup.stride == 0:
                self.code.add(Evaluate(index))
            terms.append((index, lookup.stride))
        terms += [(self.corner[axis], x) for axis, x in enumerate(strides) if x != 0]
        return index_sum(terms, access.pattern.offset + _offset(access, point))


def _is_clamped_to(formula: Formula, dtype: DType) -> bool:
    """Whether its bounds lie within the type's, so that a cast to that and back changes nothing."""
    match formula:
        case Apply("min", (Apply("max", (_, Literal(low))), Literal(high))):
            limits = np.iinfo(dtype)
            return limits.min <= int(low) <= int(high) <= limits.max
    return False


def _offset(access: Access, point: Point) -> Dim:
    """Counts the elements from the tile's corner to the point."""
    strides = access.pattern.strides
    steps = enumerate(access.tile_strides or strides)
    return sum(point.offsets.get(axis, 0) * step for axis, step in steps if strides[axis] != 0)
