"""The one kernel generator: loops over register tiles, sums within each, then the fused stores.

A convolution, a matrix product, a pooling and a plain copy differ only in their formula.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

from wavekiln.codegen import spelling, syntax
from wavekiln.codegen.elements import ElementWriter, Point
from wavekiln.codegen.loops import Places, Tile, tiled_loop
from wavekiln.codegen.routines import Routine
from wavekiln.primitives.reduction import identity
from wavekiln.schedule.program.buffers import Buffer
from wavekiln.schedule.program.formulas import (
    FLOAT32,
    Access,
    Formula,
    Literal,
    Reduction,
    accesses,
    reductions,
)
from wavekiln.symbolic import Dim, product

# A last reduced axis this short, such as a filter's taps, is written out instead of looped over.
MOST_UNROLLED_STEPS = 8
MOST_UNROLLED_TERMS = 100
SHORTEST_MOVED_ROW = 32


def can_fault(routine: Routine) -> bool:
    """Whether it takes indices from data, and so returns nonzero for a bad one."""
    everything = (routine.kernel.store, *routine.kernel.reads())
    return any(x.length is not None for access in everything for x in access.lookups)


def signature(routine: Routine, name: str) -> str:
    pointers = [
        f"{'const ' * (own != 'out')}{spelling.stored_type(pointer.dtype)} *{own}"
        for pointer, own in _pointer_names(routine).items()
    ]
    sizes = [
        f"{'int64_t' if x.name.startswith('first') else 'ptrdiff_t'} {x}" for x in routine.sizes
    ]
    return f"{'int' if can_fault(routine) else 'void'} {name}({', '.join(pointers + sizes)})"


def kernel_body(routine: Routine) -> list[str]:
    writer = _KernelWriter(routine)
    writer.write_loops(0, [Point()])
    lines, text = writer.code.lines, str(writer.code)
    unused = [f"(void){size};" for size in routine.sizes if not syntax.mentions(text, size.name)]
    if can_fault(routine):
        return ["int fault = 0;", *unused, *lines, "return fault;"]
    return unused + lines


def _pointer_names(routine: Routine) -> dict[Buffer, str]:
    written = routine.kernel.store.buffer
    return {x: "out" if x is written else f"in{n}" for n, x in enumerate(routine.pointers)}


@dataclass(frozen=True)
class _Sum:
    """One reduction at one point of the tile, and the partial sums that it is split into."""

    reduction: Reduction
    point: Point
    partials: list[str]
    is_vector: bool
    carried: str | None = None  # what a long sum has taken out of its partial sums


class _KernelWriter:
    def __init__(self, routine: Routine) -> None:
        self.kernel, self.tiling, self.code = routine.kernel, routine.kernel.tiling, syntax.Code()
        self.rank = len(self.kernel.dims)
        self.elements = ElementWriter(self.code, self.tiling, _pointer_names(routine))
        axis = self.tiling.vector_axis
        self.is_horizontal = axis is not None and axis >= self.rank
        summed = (x for part in reductions(self.kernel.value) for x in accesses(part.body))
        self.panel = next((x for x in summed if self.tiling.prefetch and axis in x.axes), None)
        self.ahead = ""
        self.steps = ""  # counts the steps of a long sum since its last carry

    def write_loops(self, axis: int, tile: list[Point]) -> None:
        if axis == self.rank:
            self.write_tile(tile)
        elif axis == self.rank - 1 and self.copies_long_rows():
            self.elements.corner[axis] = 0
            self.elements.copy_row(self.kernel.store, cast(Access, self.kernel.value), tile[0])
        elif axis == self.tiling.vector_axis and self.tiling.block_axis is not None:
            length, strip = self.kernel.dims[self.tiling.block_axis], self.tiling.block
            with self.code.block(f"for (ptrdiff_t strip = 0; strip < {length}; strip += {strip})"):
                self.write_loop(axis, tile)
        else:
            self.write_loop(axis, tile)

    def write_loop(self, axis: int, tile: list[Point]) -> None:
        unit = self.tiling.lanes if axis == self.tiling.vector_axis else 1
        for places in self.loop(axis, self.kernel.dims[axis], unit, self.tiling.width(axis)):
            if self.panel and axis == max(a for a in self.panel.axes if a < self.rank):
                self.start_prefetching(self.panel)
            self.write_loops(
                axis + 1, [point.moved(axis, *place) for point in tile for place in places]
            )

    def start_prefetching(self, panel: Access) -> None:
        """Packed weights lie in the order of their use, so the next ones follow these."""
        self.elements.corner |= {axis: 0 for axis in panel.axes if axis >= self.rank}
        last = max(axis for axis in panel.axes if axis < self.rank)
        size = panel.pattern.strides[last] * self.tiling.width(last) * panel.dtype.itemsize
        start = self.elements.address(panel, Point())
        self.ahead = self.elements.variable("ahead", "uintptr_t", f"(uintptr_t)&{start} + {size}")

    def copies_long_rows(self) -> bool:
        """Of a type that has no vectors; `memmove` is then faster than a loop."""
        ends, length = (self.kernel.store, self.kernel.value), self.kernel.dims[-1]
        is_long = not isinstance(length, int) or length >= SHORTEST_MOVED_ROW
        return is_long and self.tiling.vector_axis is None and all(map(_is_contiguous, ends))

    def loop(self, axis: int, length: Dim, unit: int, width: int) -> Iterator[Places]:
        strip = self.tiling.block if axis == self.tiling.block_axis else 0
        index = f"{'i' if axis < self.rank else 'k'}{axis}"
        return self.placed(axis, tiled_loop(self.code, index, length, unit, width, strip))

    def placed(self, axis: int, tiles: Iterator[Tile]) -> Iterator[Places]:
        for corner, places in tiles:
            self.elements.corner[axis] = corner
            with self.elements.scope():
                yield places

    def write_tile(self, tile: list[Point]) -> None:
        # Row by row, so that only one broadcast is in a register at a time.
        tile = sorted(tile, key=lambda point: point.offsets.get(self.tiling.row_axis, 0))  # type: ignore[arg-type]
        pending = reductions(self.kernel.value)
        while pending:
            together = [
                part
                for part in pending
                if (part.extents, part.span) == (pending[0].extents, pending[0].span)
                and not any(inner in pending for inner in reductions(part.initial))
            ]
            self.write_reductions(together, tile)
            pending = [part for part in pending if part not in together]
        for point in tile:
            self.elements.store(self.kernel.store, self.kernel.value, point)

    def write_reductions(self, together: Sequence[Reduction], tile: list[Point]) -> None:
        places = {(part, point.along(part.axes)): point for point in tile for part in together}
        with self.elements.scope():
            sums = [self.start_sum(part, point) for (part, _), point in places.items()]
        stretch = self.tiling.stretch
        is_long = stretch and not _is_within(product(together[0].extents), stretch)
        if together[0].span:
            self.write_block_list(sums)
        elif is_long and any(part.is_rounded_sum for part in together):
            self.write_sums_of_any_length(sums)
        else:
            self.write_reduced_loops(self.rank, sums)
        for place, total in zip(places, sums, strict=True):
            self.elements.totals[place] = self.finish_sum(total)

    def start_sum(self, part: Reduction, point: Point) -> _Sum:
        elements = self.elements
        is_vector = self.is_horizontal or elements.is_vector(part)
        c_type = spelling.register_type(part.dtype, is_vector)
        # Scalar integers need no partial sums, and GCC 12 vectorises some of those wrongly.
        chains = self.tiling.chains if is_vector or part.dtype.kind == "f" else 1
        starts = [_neutral(part)] * (self.tiling.vectors if self.is_horizontal else chains)
        partials = [
            elements.variable("sum", c_type, elements.expression(start, point, is_vector))
            for start in (starts if self.is_horizontal else [part.initial, *starts[1:]])
        ]
        return _Sum(part, point, partials, is_vector)

    def write_sums_of_any_length(self, sums: list[_Sum]) -> None:
        """Short runs get loops of their own, in which no totals compete for registers."""
        terms = product(sums[0].reduction.extents)
        if isinstance(terms, int) or self.tiling.is_general:
            self.write_long_sums(sums)
            return
        most = self.tiling.stretch * (self.tiling.lanes if self.is_horizontal else 1)
        with self.code.block(f"if ({syntax.dim(terms, str)} <= {most})"):
            self.write_reduced_loops(self.rank, sums)
        with self.code.block("else"):
            self.write_long_sums(sums)

    def write_long_sums(self, sums: list[_Sum]) -> None:
        elements, long_sums = self.elements, []
        for total in sums:
            part, carried = total.reduction, None
            if part.is_rounded_sum:
                zero = elements.expression(_neutral(part), total.point, total.is_vector)
                c_type = spelling.register_type(part.dtype, total.is_vector)
                carried = elements.variable("total", c_type, zero)
            long_sums.append(replace(total, carried=carried))
        self.steps = elements.variable("steps", "ptrdiff_t", "0")
        self.write_reduced_loops(self.rank, long_sums)
        for total in long_sums:
            if total.carried:
                operands = [total.partials[0], total.carried]
                whole = elements.call("add", FLOAT32, operands, total.is_vector)
                self.code.add(f"{total.partials[0]} = {whole};")

    def write_block_list(self, sums: list[_Sum]) -> None:
        """The first reduced axis runs over this row's stretch of a list of non-zero blocks."""
        part, elements = sums[0].reduction, self.elements
        first, end = (elements.value(bound, sums[0].point, False) for bound in part.span)
        with (
            self.code.block(f"for (ptrdiff_t block = {first}; block < {end}; block++)"),
            elements.scope(),
        ):
            elements.corner[self.rank] = "block"
            if len(part.extents) > 1:
                self.write_reduced_loops(self.rank + 1, sums)
            else:
                for total in sums:
                    self.add_term(total, total.partials[0], total.point)

    def write_reduced_loops(self, axis: int, sums: list[_Sum]) -> None:
        extents = sums[0].reduction.extents
        length = extents[axis - self.rank]
        if axis + 1 < self.rank + len(extents):
            for _ in self.summing_loop(axis, sums, 1, 1):
                self.write_reduced_loops(axis + 1, sums)
            return
        if self.tiling.slide:
            self.write_sliding_terms(axis, cast(int, length), sums)
            return
        unit = self.tiling.lanes if self.is_horizontal else self.tiling.width(axis)
        for places in self.summing_loop(axis, sums, unit, unit * self.unrolled(length, unit, sums)):
            if self.ahead and self.panel in accesses(sums[0].reduction.body):
                self.code.add(f"WK_PREFETCH({self.ahead} += {self.tiling.prefetch * len(places)});")
            for step, (offset, lanes) in enumerate(places):
                lanes = lanes if self.is_horizontal else None  # a short quad has weights of zero
                with self.elements.scope():
                    for total in sums:
                        partial = total.partials[step % len(total.partials)]
                        self.add_term(total, partial, total.point.moved(axis, offset, lanes))

    def summing_loop(self, axis: int, sums: list[_Sum], unit: int, width: int) -> Iterator[Places]:
        """A loop over a reduced axis. The innermost long one of a long sum runs in stretches."""
        length, *inner = sums[0].reduction.extents[axis - self.rank :]
        taps, stretch = product(inner), self.tiling.stretch
        is_cut = _is_within(taps, stretch) and not _is_within(length * taps, stretch)
        if not (is_cut and any(total.carried for total in sums)):
            yield from self.loop(axis, length, unit, width)
            return
        count, span = syntax.dim(length, str), stretch // cast(int, taps) * width
        with self.code.block(f"for (ptrdiff_t from = 0; from < {count}; from += {span})"):
            tiles = tiled_loop(self.code, f"k{axis}", length, unit, width, span, "from")
            yield from self.placed(axis, tiles)
            passes = f"((ptrdiff_t)i64_min({count} - from, {span}) + {width - 1}) / {width}"
            with self.code.block(f"if (({self.steps} += {passes}) >= {span // width})"):
                self.code.add(f"{self.steps} = 0;")
                for total in (x for x in sums if x.carried):
                    for partial in total.partials:
                        operands = [f"&{total.carried}", partial]
                        lost = self.elements.call("carry", FLOAT32, operands, total.is_vector)
                        self.code.add(f"{partial} = {lost};")

    def unrolled(self, length: Dim, unit: int, sums: list[_Sum]) -> int:
        """Steps per pass of the innermost loop."""
        if isinstance(length, int) and not (self.is_horizontal or self.tiling.is_general):
            steps = -(-length // unit)
            if steps <= MOST_UNROLLED_STEPS and steps * len(sums) * unit <= MOST_UNROLLED_TERMS:
                return steps
        return len(sums[0].partials)

    def write_sliding_terms(self, axis: int, taps: int, sums: list[_Sum]) -> None:
        """Input by input, so that each is loaded once for all the windows that hold it."""
        row_axis, slide = cast(int, self.tiling.row_axis), self.tiling.slide
        terms = [(total, tap) for total in sums for tap in range(taps)]
        terms.sort(key=lambda term: term[0].point.offsets.get(row_axis, 0) * slide + term[1])
        self.elements.corner[axis] = 0
        with self.elements.scope():
            for total, tap in terms:
                self.add_term(total, total.partials[0], total.point.moved(axis, tap))

    def add_term(self, total: _Sum, partial: str, point: Point) -> None:
        part, elements = total.reduction, self.elements
        if self.tiling.quad_axis is not None and part.product:
            updated = elements.with_quads(partial, *part.product.factors, point)
        else:
            updated = elements.combined(part.function, partial, part.body, point, total.is_vector)
        if self.is_horizontal and point.lanes:
            updated = f"v_where(v_first({point.lanes}), {updated}, {partial})"
        self.code.add(f"{partial} = {updated};")

    def finish_sum(self, total: _Sum) -> str:
        part, elements, (result, *others) = total.reduction, self.elements, total.partials
        for other in others:
            joined = elements.call(part.function, part.dtype, [result, other], total.is_vector)
            self.code.add(f"{result} = {joined};")
        if not self.is_horizontal:
            return result
        across = elements.named(part.dtype, False, f"v_reduce_{part.function}({result})")
        if part.initial == _neutral(part):
            return across
        return elements.named(
            part.dtype,
            False,
            elements.combined(part.function, across, part.initial, total.point, False),
        )


def _is_contiguous(formula: Formula) -> bool:
    if not isinstance(formula, Access) or not formula.buffer or formula.tile_strides:
        return False
    return not formula.lookups and formula.pattern.strides[-1] == 1


def _is_within(dim: Dim, limit: int) -> bool:
    return isinstance(dim, int) and dim <= limit


def _neutral(part: Reduction) -> Literal:
    return Literal.of(identity(part.function, part.dtype), part.dtype)
