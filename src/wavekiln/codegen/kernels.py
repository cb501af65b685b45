"""The one kernel generator: loops over register tiles, sums within each, then the fused stores.

A convolution, a matrix product, a pooling and a plain copy differ only in their formula.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from wavekiln.codegen import spelling, syntax
from wavekiln.codegen.elements import ElementWriter, Point
from wavekiln.codegen.routines import Routine
from wavekiln.primitives.reduction import identity
from wavekiln.schedule.buffers import Buffer
from wavekiln.schedule.formulas import Access, Formula, Literal, Reduction, reductions
from wavekiln.symbolic import Dim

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


class _KernelWriter:
    def __init__(self, routine: Routine) -> None:
        self.kernel, self.tiling, self.code = routine.kernel, routine.kernel.tiling, syntax.Code()
        self.rank = len(self.kernel.dims)
        self.elements = ElementWriter(self.code, self.tiling, _pointer_names(routine))
        axis = self.tiling.vector_axis
        self.is_horizontal = axis is not None and axis >= self.rank

    def write_loops(self, axis: int, tile: list[Point]) -> None:
        if axis == self.rank:
            self.write_tile(tile)
            return
        if axis == self.rank - 1 and self.copies_long_rows():
            self.elements.corner[axis] = 0
            self.elements.copy_row(self.kernel.store, cast(Access, self.kernel.value), tile[0])
            return
        unit = self.tiling.lanes if axis == self.tiling.vector_axis else 1
        side = self.tiling.width(axis) // unit
        for places in self.loop(axis, self.kernel.dims[axis], side, unit):
            self.write_loops(
                axis + 1, [point.moved(axis, *place) for point in tile for place in places]
            )

    def copies_long_rows(self) -> bool:
        """Of a type that has no vectors; `memmove` is then faster than a loop."""
        ends, length = (self.kernel.store, self.kernel.value), self.kernel.dims[-1]
        is_long = not isinstance(length, int) or length >= SHORTEST_MOVED_ROW
        return is_long and self.tiling.vector_axis is None and all(map(_is_contiguous, ends))

    def loop(
        self, axis: int, length: Dim, side: int, unit: int
    ) -> Iterator[list[tuple[int, str | None]]]:
        """Opens the loop over whole tiles, then what covers the rest of the axis.

        Each yield is inside one of them, and lists the offset and lanes of each unit of the tile.
        """
        index, width = f"{'i' if axis < self.rank else 'k'}{axis}", side * unit

        def tile(corner: int | str, size: int) -> Iterator[list[tuple[int, str | None]]]:
            self.elements.corner[axis] = corner
            with self.elements.scope():
                yield [
                    (at, str(size - at) if size - at < unit else None)
                    for at in range(0, size, unit)
                ]

        whole = (
            length - length % width if isinstance(length, int) else f"{length} - {length} % {width}"
        )
        if whole == width:
            yield from tile(0, width)
        elif whole != 0:
            end = length if width == 1 else whole
            with self.code.block(
                f"for (ptrdiff_t {index} = 0; {index} < {end}; {index} += {width})"
            ):
                yield from tile(index, width)
        if isinstance(length, int):
            if length % width:
                yield from tile(whole, length % width)
        elif width > 1:
            with self.code.block(
                f"for (ptrdiff_t {index} = {whole}; {index} < {length}; {index} += {unit})"
            ):
                if unit > 1:
                    self.code.add(
                        f"const ptrdiff_t lanes = (ptrdiff_t)i64_min({length} - {index}, {unit});"
                    )
                for _ in tile(index, unit):
                    yield [(0, "lanes" if unit > 1 else None)]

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
        if together[0].span:
            self.write_block_list(sums)
        else:
            self.write_reduced_loops(self.rank, sums)
        for place, total in zip(places, sums, strict=True):
            self.elements.totals[place] = self.finish_sum(total)

    def start_sum(self, part: Reduction, point: Point) -> _Sum:
        elements = self.elements
        is_vector = self.is_horizontal or elements.is_vector(part)
        starts = [_neutral(part)] * (
            self.tiling.vectors if self.is_horizontal else self.tiling.chains
        )
        partials = [
            elements.variable(
                "sum", part.dtype, is_vector, elements.expression(start, point, is_vector)
            )
            for start in (starts if self.is_horizontal else [part.initial, *starts[1:]])
        ]
        return _Sum(part, point, partials, is_vector)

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
            for _ in self.loop(axis, length, 1, 1):
                self.write_reduced_loops(axis + 1, sums)
            return
        side, unit = len(sums[0].partials), self.tiling.lanes if self.is_horizontal else 1
        if isinstance(length, int) and not self.is_horizontal:
            is_short = length <= MOST_UNROLLED_STEPS and length * len(sums) <= MOST_UNROLLED_TERMS
            side = length if is_short else side
        for places in self.loop(axis, length, side, unit):
            for step, place in enumerate(places):
                with self.elements.scope():
                    for total in sums:
                        partial = total.partials[step % len(total.partials)]
                        self.add_term(total, partial, total.point.moved(axis, *place))

    def add_term(self, total: _Sum, partial: str, point: Point) -> None:
        part = total.reduction
        updated = self.elements.combined(part.function, partial, part.body, point, total.is_vector)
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


def _neutral(part: Reduction) -> Literal:
    return Literal.of(identity(part.function, part.dtype), part.dtype)
