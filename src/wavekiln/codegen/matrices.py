"""The loops of kernels that pack tiles for a matrix unit, or multiply them.

The `m_` functions come from the target's matrix layer, such as `targets/amx.c`.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import cast

from wavekiln.codegen.elements import Elements, Point
from wavekiln.codegen.loops.builder import Builder
from wavekiln.codegen.loops.form import (
    ADDRESS,
    TRUTH,
    VOID,
    Assign,
    Block,
    Declare,
    Evaluate,
    Expression,
    Local,
    Type,
    apply,
    call,
    convert,
    index_sum,
    infix,
    pointer,
    size,
)
from wavekiln.codegen.tiled_loops import Places, counter, least, tiled_loop
from wavekiln.schedule.program.formulas import FLOAT32, Literal, Product, reductions
from wavekiln.schedule.program.steps import Kernel
from wavekiln.schedule.program.tiles import MatrixJob, MatrixTiling
from wavekiln.symbolic import Dim, ceil_divide, dim_max, product


def matrix_loops(kernel: Kernel) -> Block:
    is_product = cast(MatrixTiling, kernel.tiling.matrix).job is MatrixJob.MULTIPLY
    writer = _ProductWriter(kernel) if is_product else _PackingWriter(kernel)
    writer.write()
    return writer.code.block


class _Writer:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.tiling, self.code = kernel, kernel.tiling, Builder()
        self.matrix = cast(MatrixTiling, kernel.tiling.matrix)
        self.format, self.rank = self.matrix.format, len(kernel.dims)
        self.elements = Elements(self.code, self.tiling)

    def do(self, name: str, *arguments: Expression | Dim) -> None:
        values = (x if isinstance(x, Expression) else size(x) for x in arguments)
        self.code.add(Evaluate(call(name, VOID, *values)))

    @contextmanager
    def loops(self, axes: Sequence[int], dims: Sequence[Dim], last_step: int = 1) -> Iterator[None]:
        with ExitStack() as stack:
            for axis in axes:
                index = counter(f"{'i' if axis < self.rank else 'k'}{axis}")
                test, step = (
                    infix(index.value, "<", dims[axis]),
                    last_step if axis == axes[-1] else 1,
                )
                stack.enter_context(self.code.loop(index, size(0), test, step))
                self.elements.corner[axis] = index.value
            yield


class _PackingWriter(_Writer):
    def write(self) -> None:
        line, depth, dims = self.rank - 2, self.rank - 1, self.kernel.dims
        (source,), corner = self.kernel.reads(), self.elements.corner
        with (
            self.loops(range(depth), dims, self.tiling.rows),
            self.loops([depth], dims, self.format.depth),
        ):
            self.do(
                f"m_{self.matrix.job.name.lower()}_{self.format.name}",
                *(pointer(self.elements.element(x, Point())) for x in (self.kernel.store, source)),
                *source.pattern.strides[line:],
                *(
                    least(infix(dims[a], "-", corner[a]), self.tiling.width(a))
                    for a in (line, depth)
                ),
            )


class _ProductWriter(_Writer):
    """Blocks of rows pass over one block of columns, whose tiles then stay in the cache.

    While the unit sums a block, the vector units finish the one before it, a few rows in each step.
    """

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        (self.part,) = reductions(kernel.value)
        self.left, self.right = cast(Product, self.part.product).factors
        self.column = cast(int, self.tiling.vector_axis)
        self.outer = range(self.column + 1, self.rank - self.matrix.joined)
        self.joined = [a for a in range(self.outer.stop, self.rank - 1) if kernel.dims[a] != 1]
        self.joined.append(self.rank - 1)
        self.height = self.matrix.unit.rows * self.matrix.unit.block[0]
        self.steps = product(self.part.extents[:-1]) * ceil_divide(
            self.part.extents[-1], self.format.depth
        )
        self.sums = self.room("sums")
        self.totals = self.room("totals") if self.tiling.stretch else None
        self.ahead: Local | None = None  # This address is prefetched next.

    def room(self, stem: str) -> Expression:
        local = Local(stem, ADDRESS, is_numbered=False)
        self.code.add(Declare(local, "m_sums"))
        return pointer(local.value)

    def pitch(self, axis: int) -> Expression:
        """The packed rows from one position of a joined axis to the next."""
        return infix(self.left.pattern.strides[axis], "/", self.format.row_elements)

    def write(self) -> None:
        dims, lanes, column = self.kernel.dims, self.tiling.lanes, self.column
        span = size(dims[-1])
        for axis in self.joined[:-1]:
            span = infix(span, "+", infix(self.pitch(axis), "*", dims[axis] - 1))
        span = self.code.variable("span", span, is_mutable=False).value
        self.do("m_begin")
        with self.loops(range(column), dims):
            width = self.tiling.width(column)
            for corner, places in tiled_loop(self.code, f"i{column}", dims[column], lanes, width):
                self.elements.corner[column] = corner
                self.start_prefetching()
                with self.code.scope(), self.loops(self.outer, dims):
                    self.write_rows(span, places)
        self.do("m_end")

    def start_prefetching(self) -> None:
        """Weights lie in the order of their use, so the next columns follow these."""
        if self.tiling.prefetch:
            self.elements.corner |= {a: size(0) for a in self.right.axes if a >= self.rank}
            length = self.tiling.width(self.column) * self.right.pattern.strides[self.column]
            start = convert(pointer(self.elements.element(self.right, Point())), ADDRESS)
            self.ahead = self.code.variable(
                "ahead", infix(start, "+", length * self.right.dtype.itemsize)
            )

    def write_rows(self, span: Expression, places: Places) -> None:
        first, done = counter("first"), self.code.variable("done", size(0))
        with self.code.loop(first, size(0), infix(first.value, "<", span), self.height):
            rows = least(infix(span, "-", first.value), self.height)
            rows = self.code.variable("rows", rows, is_mutable=False).value
            self.write_block(first.value, rows, done, places)
            if self.format.pieces > 1:
                with self.code.branch(call("m_unscale", TRUTH, self.sums, rows, size(len(places)))):
                    self.write_repairs(first.value, rows, len(places))
        self.write_results(done.value, span, places)

    def write_block(self, first: Expression, rows: Expression, done: Local, places: Places) -> None:
        columns, stride = len(places), self.right.pattern.strides[self.column] * self.tiling.lanes
        taken = self.code.variable("taken", size(0)) if self.totals else None
        self.do("m_zero")
        with self.summing(first) as operands:
            hint = int(self.matrix.has_windows)
            self.do(f"m_multiply_{self.format.name}", *operands, stride, rows, columns, hint)
            if self.ahead:
                self.do("m_prefetch", self.ahead.value, self.tiling.prefetch)
                self.code.add(
                    Assign(self.ahead, infix(self.ahead.value, "+", self.tiling.prefetch))
                )
            if taken and self.totals:
                self.code.add(Assign(taken, infix(taken.value, "+", 1)))
                self.do("m_carry", self.totals, taken.value, self.tiling.stretch)
            share = ceil_divide(self.height, dim_max(self.steps, 1))
            end = call("index_min", first.type, infix(done.value, "+", share), first)
            end = self.code.variable("end", end, is_mutable=False).value
            self.write_results(done.value, end, places)
            self.code.add(Assign(done, end))
        self.do("m_store", self.sums, rows, columns)
        if taken and self.totals:
            with self.code.branch(infix(taken.value, ">=", self.tiling.stretch)):
                self.do("m_add", self.sums, self.totals, rows, columns)

    @contextmanager
    def summing(self, row: Expression) -> Iterator[list[Expression]]:
        """Opens the loops over the summed axes, and gives the addresses of both operands."""
        dims = self.left.pattern.dims
        self.elements.corner |= dict.fromkeys(self.joined, size(0))
        with self.loops(range(self.rank, len(dims)), dims, self.format.depth):
            left, right = (self.elements.element(x, Point()) for x in (self.left, self.right))
            index = index_sum([(left.operands[0], 1), (row, self.format.row_elements)], 0)
            yield [pointer(left._replace(operands=(index,))), pointer(right)]

    def write_repairs(self, first: Expression, rows: Expression, columns: int) -> None:
        """Sums that came out infinite or NaN are taken again in float32."""
        row, tile, vector = counter("row"), counter("tile"), Type(FLOAT32, is_vector=True)
        corner = self.elements.corner[self.column]
        self.elements.corner[self.column] = index_sum(
            [(corner, 1), (tile.value, self.tiling.lanes)], 0
        )
        place = (self.sums, row.value, tile.value)
        with (
            self.code.loop(row, size(0), infix(row.value, "<", rows), 1),
            self.code.loop(tile, size(0), infix(tile.value, "<", columns), 1),
            self.code.branch(call("m_needs_repair", TRUTH, *place)),
        ):
            zero = self.elements.value(Literal.of(0, FLOAT32), Point(), True)
            total = self.code.variable("sum", zero)
            with self.summing(infix(first, "+", row.value)) as operands:
                terms = call("m_terms", vector, *operands)
                self.code.add(Assign(total, apply("add", vector, total.value, terms)))
            self.do("m_repair", *place, total.value)
        self.elements.corner[self.column] = corner

    def write_results(self, start: Expression, end: Expression, places: Places) -> None:
        """Finishes and stores these rows of the block that the unit stored last."""
        row, part, elements = counter("row"), self.part, self.elements
        kind = Type(part.dtype, is_vector=True)
        with self.code.loop(row, start, infix(row.value, "<", end), 1), ExitStack() as tests:
            rest = row.value
            for axis in self.joined:
                index = rest
                if axis != self.joined[-1]:
                    index, rest = (infix(rest, x, self.pitch(axis)) for x in "/%")
                elements.corner[axis] = self.code.variable("at", index, is_mutable=False).value
                if axis != self.joined[0]:  # Rows in a halo have no results.
                    test = infix(elements.corner[axis], "<", self.kernel.dims[axis])
                    tests.enter_context(self.code.branch(test))
            for tile, place in enumerate(places):
                point, within = (
                    Point().moved(self.column, *place),
                    infix(row.value, "%", self.height),
                )
                total = call(f"m_read_{part.dtype.name}", kind, self.sums, within, size(tile))
                if part.initial != Literal.of(0, part.dtype):
                    total = apply("add", kind, total, elements.value(part.initial, point, True))
                elements.totals[part, point.along(part.axes)] = total
                elements.store(self.kernel.store, self.kernel.value, point)
