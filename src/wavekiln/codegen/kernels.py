"""The one kernel generator: loops over register tiles, sums within each, then the fused stores.

A convolution, a matrix product, a pooling and a plain copy differ only in their formula.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import cast

from wavekiln.codegen.elements import INTEGERS, Elements, Point
from wavekiln.codegen.loops.builder import Builder
from wavekiln.codegen.loops.form import (
    ADDRESS,
    TRUTH,
    VOID,
    Assign,
    Block,
    Evaluate,
    Expression,
    Local,
    Type,
    apply,
    call,
    convert,
    infix,
    pointer,
    size,
)
from wavekiln.codegen.tiled_loops import (
    Places,
    Stretch,
    Tile,
    counter,
    least,
    overlapping_rows,
    tiled_loop,
)
from wavekiln.primitives.reduction import identity
from wavekiln.schedule.memory.layout import ALIGNMENT
from wavekiln.schedule.program.formulas import (
    Access,
    Formula,
    Literal,
    Reduction,
    accesses,
    reductions,
)
from wavekiln.schedule.program.steps import Kernel
from wavekiln.schedule.program.tiles import HELD_TAPS, QUAD
from wavekiln.symbolic import Dim, ceil_divide, product

SHORTEST_MOVED_ROW = 32


def kernel_loops(kernel: Kernel) -> Block:
    writer = _KernelWriter(kernel)
    writer.write_loops(0, [Point()])
    return writer.code.block


@dataclass(frozen=True)
class _Sum:
    """One reduction at one point of the tile, and the partial sums that it is split into."""

    reduction: Reduction
    point: Point
    partials: list[Local]
    carried: Local | None = None  # A long sum moves its partial sums into this total.

    @property
    def type(self) -> Type:
        return self.partials[0].type


class _KernelWriter:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.tiling, self.code = kernel, kernel.tiling, Builder()
        self.rank = len(self.kernel.dims)
        self.elements = Elements(self.code, self.tiling)
        axis = self.tiling.vector_axis
        self.is_horizontal = axis is not None and axis >= self.rank
        summed = (x for part in reductions(self.kernel.value) for x in accesses(part.body))
        self.panel = next((x for x in summed if self.tiling.prefetch and axis in x.axes), None)
        self.cache_block: Stretch | None = None
        self.ahead: Local | None = None  # This address is prefetched next.
        self.pace = size(self.tiling.prefetch)  # That address moves on by so much in each step.
        self.steps: Local | None = None  # This counts a long sum's steps since its last carry.

    def write_loops(self, axis: int, tile: list[Point]) -> None:
        if axis == self.rank:
            self.write_tile(tile)
        elif axis == self.rank - 1 and self.copies_long_rows():
            self.elements.corner[axis] = size(0)
            self.elements.copy_row(self.kernel.store, cast(Access, self.kernel.value), tile[0])
        elif axis == self.tiling.vector_axis and self.tiling.block_axis is not None:
            first, length = counter("cached"), self.kernel.dims[self.tiling.block_axis]
            span = self.code.variable("span", size(self.tiling.block_length(length)), False).value
            self.cache_block = Stretch(first.value, span)
            if self.panel and not isinstance(length, int):
                # A shorter block has fewer steps in which to fetch the same weights.
                pace = infix(self.tiling.prefetch * self.tiling.block, "/", infix(span, "+", 1))
                pace = least(infix(pace, "+", 1), ALIGNMENT)
                self.pace = self.code.variable("pace", pace, False).value
            with self.code.loop(first, size(0), infix(first.value, "<", length), span):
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
        self.elements.corner |= {axis: size(0) for axis in panel.axes if axis >= self.rank}
        last = max(axis for axis in panel.axes if axis < self.rank)
        length = panel.pattern.strides[last] * self.tiling.width(last) * panel.dtype.itemsize
        start = convert(pointer(self.elements.element(panel, Point())), ADDRESS)
        self.ahead = self.code.variable("ahead", infix(start, "+", length))

    def copies_long_rows(self) -> bool:
        """Whether it copies long rows without vectors, which `memmove` does faster."""
        ends, length = (self.kernel.store, self.kernel.value), self.kernel.dims[-1]
        is_long = not isinstance(length, int) or length >= SHORTEST_MOVED_ROW
        return is_long and self.tiling.vector_axis is None and all(map(_is_contiguous, ends))

    def loop(self, axis: int, length: Dim, unit: int, width: int) -> Iterator[Places]:
        within = self.cache_block if axis == self.tiling.block_axis else None
        name = f"{'i' if axis < self.rank else 'k'}{axis}"
        if axis == self.tiling.row_axis and (rest := self.tiling.overlapped_rest):
            return self.placed(axis, overlapping_rows(self.code, name, length, width, rest, within))
        return self.placed(axis, tiled_loop(self.code, name, length, unit, width, within))

    def placed(self, axis: int, tiles: Iterator[Tile]) -> Iterator[Places]:
        for corner, places in tiles:
            self.elements.corner[axis] = corner
            with self.code.scope():
                yield places

    def write_tile(self, tile: list[Point]) -> None:
        # Row by row, so that only one broadcast is in a register at a time.
        tile = sorted(tile, key=lambda point: point.offsets.get(self.tiling.row_axis, 0))  # type: ignore[arg-type]
        is_whole = len(tile) == self.tiling.lanes and not any(point.lanes for point in tile)
        self.elements.is_transposing = self.tiling.is_transposing and is_whole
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
        with self.code.scope():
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
        is_vector = self.is_horizontal or self.elements.is_vector(part)
        starts: list[Formula] = [_neutral(part)] * self.tiling.vectors
        if self.tiling.scalar_dot_bytes and is_vector:  # Each lane has a scalar for its sum.
            starts, is_vector = [_neutral(part)] * self.tiling.lanes, False
        elif not self.is_horizontal:
            # Scalar integers need no partial sums, and GCC 12 vectorises some of those wrongly.
            chains = self.tiling.chains if is_vector or part.dtype.kind == "f" else 1
            first = part.initial if self.tiling.group == 1 else _neutral(part)
            starts = [first, *[_neutral(part)] * (chains - 1)]
        values = (self.elements.value(start, point, is_vector) for start in starts)
        return _Sum(part, point, [self.code.variable("sum", value) for value in values])

    def write_sums_of_any_length(self, sums: list[_Sum]) -> None:
        """Short runs get loops of their own, in which no totals compete for registers."""
        terms = product(sums[0].reduction.extents)
        if isinstance(terms, int) or self.tiling.is_general:
            self.write_long_sums(sums)
            return
        most = self.tiling.stretch * (self.tiling.lanes if self.is_horizontal else 1)
        with self.code.branch(infix(terms, "<=", most)):
            self.write_reduced_loops(self.rank, sums)
        with self.code.otherwise():
            self.write_long_sums(sums)

    def write_long_sums(self, sums: list[_Sum]) -> None:
        long_sums = []
        for total in sums:
            part, carried = total.reduction, None
            if part.is_rounded_sum:
                zero = self.elements.value(_neutral(part), total.point, total.type.is_vector)
                carried = self.code.variable("total", zero)
            long_sums.append(replace(total, carried=carried))
        self.steps = self.code.variable("steps", size(0))
        self.write_reduced_loops(self.rank, long_sums)
        for total in long_sums:
            if total.carried:
                self.combine("add", total.partials[0], total.carried.value)

    def write_block_list(self, sums: list[_Sum]) -> None:
        """The first reduced axis runs over this row's stretch of a list of non-zero blocks."""
        part, elements, block = sums[0].reduction, self.elements, counter("block")
        first, end = (
            self.code.variable("t", elements.value(x, sums[0].point, False), False)
            for x in part.span
        )
        start, chains = first.value, len(sums[0].partials)
        is_one_step = product(part.extents[1:]) == self.tiling.group
        if is_one_step and chains > 1:  # Then it takes several blocks to feed the partial sums.
            whole = infix(end.value, "-", infix(infix(end.value, "-", start), "%", chains))
            start = self.code.variable("t", whole, False).value
            with self.code.loop(block, first.value, infix(block.value, "<", start), chains):
                self.write_blocks(block.value, chains, sums)
        with self.code.loop(block, start, infix(block.value, "<", end.value), 1):
            if is_one_step:
                self.write_blocks(block.value, 1, sums)
            else:
                elements.corner[self.rank] = block.value
                self.write_reduced_loops(self.rank + 1, sums)

    def write_blocks(self, first: Expression, count: int, sums: list[_Sum]) -> None:
        """Blocks that take one step each."""
        inside = range(self.rank + 1, self.rank + len(sums[0].reduction.extents))
        self.elements.corner |= {self.rank: first, **dict.fromkeys(inside, size(0))}
        for step in range(count):
            self.write_step(step, {self.rank: step}, sums)

    def write_reduced_loops(self, axis: int, sums: list[_Sum]) -> None:
        extents = sums[0].reduction.extents
        length = extents[axis - self.rank]
        if axis + 1 < self.rank + len(extents):
            *outer, last = extents[axis - self.rank :]
            terms = product(outer) * ceil_divide(last, self.tiling.depth) * self.tiling.depth
            if _is_within(terms, self.tiling.unrolled) and not (self.tiling.slide or self.ahead):
                self.write_every_step(axis, sums)
                return
            for _ in self.summing_loop(axis, sums, 1, 1):
                self.write_reduced_loops(axis + 1, sums)
            return
        if self.tiling.slide:
            self.write_sliding_terms(axis, cast(int, length), sums)
            return
        unit = self.tiling.lanes if self.is_horizontal else self.tiling.depth
        for places in self.summing_loop(axis, sums, unit, unit * self.unrolled(length, unit, sums)):
            if self.ahead and self.panel in accesses(sums[0].reduction.body):
                distance = self.pace if len(places) == 1 else infix(self.pace, "*", len(places))
                self.code.add(Assign(self.ahead, infix(self.ahead.value, "+", distance)))
                self.code.add(Evaluate(call("WK_PREFETCH", VOID, self.ahead.value)))
            for step, (offset, lanes) in enumerate(places):
                lanes = lanes if self.is_horizontal else None  # A short quad has weights of zero.
                with self.step_scope():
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
        first, span = counter("from"), stretch // cast(int, taps) * width
        with self.code.loop(first, size(0), infix(first.value, "<", length), span):
            within = Stretch(first.value, span)
            yield from self.placed(
                axis, tiled_loop(self.code, f"k{axis}", length, unit, width, within)
            )
            covered = least(infix(length, "-", first.value), span)
            self.write_carries(
                sums, infix(infix(covered, "+", width - 1), "/", width), span // width
            )

    def write_carries(self, sums: list[_Sum], passes: Expression, most: int) -> None:
        """Counts `passes`, and moves the partial sums to their totals once there are `most`."""
        assert self.steps
        self.code.add(Assign(self.steps, infix(self.steps.value, "+", passes)))
        with self.code.branch(infix(self.steps.value, ">=", most)):
            self.code.add(Assign(self.steps, size(0)))
            for total in sums:
                name = "v_carry" if total.type.is_vector else "f32_carry"
                for partial in total.partials if total.carried else ():
                    assert total.carried
                    lost = call(name, total.type, pointer(total.carried.value), partial.value)
                    self.code.add(Assign(partial, lost))

    def unrolled(self, length: Dim, unit: int, sums: list[_Sum]) -> int:
        """Steps per pass of the innermost loop."""
        if isinstance(length, int) and 0 < length <= self.tiling.unrolled:
            return -(-length // unit)
        if self.tiling.scalar_dot_bytes:  # Their loops take registers that the tile needs.
            return max(self.tiling.unrolled // unit, 1)
        return len(sums[0].partials)

    def write_every_step(self, axis: int, sums: list[_Sum]) -> None:
        """Over this reduced axis and those after it, without any loop."""
        extents = cast(tuple[int, ...], sums[0].reduction.extents[axis - self.rank :])
        axes = range(axis, axis + len(extents))
        self.elements.corner |= dict.fromkeys(axes, size(0))
        ranges = [*map(range, extents[:-1]), range(0, extents[-1], self.tiling.depth)]
        steps = enumerate(itertools.product(*ranges))
        for _, along_last in itertools.groupby(steps, key=lambda step: step[1][:-1]):
            with self.code.scope() if self.tiling.run_registers else nullcontext():
                for step, offsets in along_last:
                    self.write_step(step, dict(zip(axes, offsets, strict=True)), sums)

    def write_step(self, step: int, moves: dict[int, int], sums: list[_Sum]) -> None:
        with self.step_scope():
            for total in sums:
                point = replace(total.point, offsets={**total.point.offsets, **moves})
                self.add_term(total, total.partials[step % len(total.partials)], point)

    def step_scope(self) -> AbstractContextManager[None]:
        """Steps whose operands are loaded in runs share the scope of their last axis."""
        return nullcontext() if self.tiling.run_registers else self.code.scope()

    def write_sliding_terms(self, axis: int, taps: int, sums: list[_Sum]) -> None:
        """Input by input, so that each is loaded once for all the windows that hold it."""
        row_axis, slide = cast(int, self.tiling.row_axis), self.tiling.slide
        runs: Iterator[Sequence[int]]
        if self.tiling.quad_axis is None:
            runs = ([tap for tap, _ in places] for places in self.loop(axis, taps, 1, HELD_TAPS))
        else:  # The axis of a sum of bytes holds each tap's channels, over which a loop runs.
            channels = math.gcd(slide, taps)
            runs = (range(0, taps, channels) for _ in self.loop(axis, channels, QUAD, QUAD))
        for run in runs:
            terms = [(total, tap) for total in sums for tap in run]
            terms.sort(key=lambda term: term[0].point.offsets.get(row_axis, 0) * slide + term[1])
            for total, tap in terms:
                self.add_term(total, total.partials[0], total.point.moved(axis, tap))

    def add_term(self, total: _Sum, partial: Local, point: Point) -> None:
        part, kind = total.reduction, total.type
        if self.tiling.scalar_dot_bytes and part.product:
            for lane, own in enumerate(total.partials):
                dot = self.elements.with_scalar_dot(own.value, *part.product.factors, point, lane)
                self.code.add(Assign(own, dot))
            return
        if self.tiling.quad_axis is not None and part.product:
            updated = self.elements.with_quads(partial.value, *part.product.factors, point)
        elif self.tiling.group > 1 and part.product and part.product.data_and_weights:
            factors = part.product.data_and_weights
            updated = self.elements.with_groups(partial.value, *factors, point)
        else:
            updated = partial.value
            for term in part.terms:
                term_value = self.elements.value(term, point, kind.is_vector)
                updated = apply(part.function, kind, updated, term_value)
        if self.is_horizontal and point.lanes:
            in_use = call("v_first", TRUTH._replace(is_vector=True), point.lanes)
            updated = apply("where", kind, in_use, updated, partial.value)
        self.code.add(Assign(partial, updated))

    def combine(self, function: str, total: Local, other: Expression) -> None:
        self.code.add(Assign(total, apply(function, total.type, total.value, other)))

    def finish_sum(self, total: _Sum) -> Expression:
        part, (result, *others) = total.reduction, total.partials
        if self.tiling.scalar_dot_bytes and others:
            lanes = call("i_from_lanes", INTEGERS, *(x.value for x in total.partials))
            initial = self.elements.value(part.initial, total.point, True)
            return apply("add", INTEGERS, lanes, initial)
        for other in others:
            self.combine(part.function, result, other.value)
        if self.tiling.group > 1:
            folded = call("v_group_sums", total.type, result.value, size(self.tiling.group))
            initial = self.elements.value(part.initial, total.point, True)
            return self.code.variable("t", apply("add", total.type, folded, initial), False).value
        if not self.is_horizontal:
            return result.value
        across = call(f"v_reduce_{part.function}", Type(part.dtype), result.value)
        if part.initial != _neutral(part):
            initial = self.elements.value(part.initial, total.point, False)
            across = apply(part.function, across.type, across, initial)
        return self.code.variable("t", across, is_mutable=False).value


def _is_contiguous(formula: Formula) -> bool:
    if not isinstance(formula, Access) or not formula.buffer or formula.tile_strides:
        return False
    return not formula.lookups and formula.pattern.strides[-1] == 1


def _is_within(dim: Dim, limit: int) -> bool:
    return isinstance(dim, int) and dim <= limit


def _neutral(part: Reduction) -> Literal:
    return Literal.of(identity(part.function, part.dtype), part.dtype)
