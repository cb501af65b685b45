"""Hands sums of products to the machine's matrix unit, where that is estimated to pay.

Such a kernel becomes one that packs the left operand into tiles, and one that multiplies. They take
turns over panels of rows, so that the tiles stay in the cache. A right operand that is no weight
is packed by a third kernel, ahead of the panels.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from wavekiln.schedule.cost.cycles import cycles, priced, reached_bytes
from wavekiln.schedule.cost.estimates import matrix_estimate
from wavekiln.schedule.cost.matrix_plans import MatrixPlan, matrix_plans, without_matrix_unit
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.matrix_unit import FULL_BITS
from wavekiln.schedule.program.buffers import Buffer, largest
from wavekiln.schedule.program.formulas import (
    Access,
    Apply,
    Product,
    Reduction,
    reductions,
)
from wavekiln.schedule.program.steps import (
    Bind,
    Kernel,
    Loop,
    Program,
    Step,
    all_steps,
    blocks_of,
    own_accesses,
)
from wavekiln.schedule.program.tiles import MatrixJob, MatrixTiling, Tiling
from wavekiln.schedule.settings import Settings
from wavekiln.schedule.tile.tiling import in_memory_order, with_axes_ordered
from wavekiln.schedule.weights.matrix_tiles import TiledWeights, tile_strides
from wavekiln.schedule.weights.packing import can_pack
from wavekiln.symbolic import (
    Dim,
    Symbol,
    bounds,
    ceil_divide,
    dim_min,
    is_at_least,
    product,
    substitute,
    symbols_in,
)
from wavekiln.tensor import Pattern

PANEL_SHARE = 1 / 3  # A panel's tiles and results take this share of the usable second cache.
LEAST_PANEL_BLOCKS = 4  # Each panel reads all the weights again.
# Each layer may magnify the errors of those before it, so a product that so many others follow
# keeps all of float32's bits.
MOST_FOLLOWERS = 48
STRETCH = 128  # After so many steps, a long sum carries over to a total.


def use_matrix_unit(program: Program, machine: Machine, settings: Settings) -> Program:
    if not machine.matrix_unit:
        return program
    weights = TiledWeights()
    precise = replace(machine, matrix_unit=machine.matrix_unit.keeping(FULL_BITS))
    early = set[int]() if settings.is_math_fast else _far_from_the_outputs(program, machine)

    def converted(steps: Sequence[Step]) -> Iterator[Step]:
        for step in steps:
            if isinstance(step, Kernel):
                plan = faster_plan(in_memory_order(step), precise if id(step) in early else machine)
                yield from _steps(_in_tile_order(plan), weights) if plan else [step]
                continue
            blocks = {name: tuple(converted(x)) for name, x in blocks_of(step).items()}
            step = replace(step, **blocks)  # type: ignore[arg-type]
            yield from _hoisted(step) if isinstance(step, Loop) and step.is_independent else [step]

    return replace(program, steps=tuple(converted(program.steps)))


def _far_from_the_outputs(program: Program, machine: Machine) -> set[int]:
    """The ids of kernels whose errors pass through many more products, or round a recurrence."""
    found = set[int]()
    # This counts the products on the longest path from each buffer.
    followers = defaultdict[Buffer | None, int](int)
    for step in reversed(list(all_steps(program.steps))):
        if isinstance(step, Loop) and not step.is_independent:
            found.update(map(id, all_steps(step.body)))
        elif isinstance(step, Kernel):
            count = followers[step.store.buffer]
            if count >= MOST_FOLLOWERS:
                found.add(id(step))
            count += bool(matrix_plans(step, machine))
            for read in step.reads():
                followers[read.buffer] = max(followers[read.buffer], count)
    return found


def faster_plan(kernel: Kernel, machine: Machine) -> MatrixPlan | None:
    """The best plan, if it beats vectors."""
    plans = [
        (priced(kernel, matrix_estimate(x), machine), x) for x in matrix_plans(kernel, machine)
    ]
    if not plans:
        return None
    least, plan = min(plans, key=lambda pair: pair[0])
    reading = reached_bytes(plan.right) / machine.outer_bandwidth * can_pack(plan.right)
    return plan if max(least, reading) < cycles(kernel, without_matrix_unit(machine)) else None


def _in_tile_order(plan: MatrixPlan) -> MatrixPlan:
    """Orders the axes: shared ones, columns, rows, taps and the depth."""
    rank, end = len(plan.kernel.dims), plan.left.pattern.rank

    def place(axis: int) -> tuple[bool, bool, bool]:
        return axis in plan.rows, axis not in plan.left.axes, axis == plan.column

    order = [
        *sorted(range(rank), key=place),
        *sorted(range(rank, end), key=lambda axis: axis == plan.depth),
    ]
    left, right = (x.viewed(x.pattern.permute(order)) for x in (plan.left, plan.right))
    kernel, column = with_axes_ordered(plan.kernel, order), order.index(plan.column)
    return replace(plan, kernel=kernel, left=left, right=right, column=column, depth=end - 1)


def _steps(plan: MatrixPlan, weights: TiledWeights) -> Iterator[Step]:
    source, lanes = plan.right, plan.machine.lanes
    if can_pack(source):
        right = weights.access(source, plan.column, lanes, plan.format)
    else:
        strides, count = tile_strides(source, plan.column, lanes, plan.format)
        right = Access(_scratch(plan, count), Pattern(source.pattern.dims, strides))
        yield _packing(plan, MatrixJob.PACK_RIGHT, right, source, plan.column)
    kernel = replace(_with_factors(plan.kernel, plan.left, right), tiling=_tiling(plan))
    yield from _in_panels(plan, kernel, sorted(plan.left.axes & {*range(len(kernel.dims))}))


def _tiling(plan: MatrixPlan) -> Tiling:
    machine, form, (part,) = plan.machine, plan.format, reductions(plan.kernel.value)
    steps = product(part.extents[:-1]) * ceil_divide(part.extents[-1], form.depth)
    height, across = plan.unit.rows * plan.unit.block[0], plan.unit.block[1]
    prefetch = 0
    if can_pack(plan.right) and reached_bytes(plan.right) > machine.first_cache:
        blocks = -(-math.prod(plan.lengths[axis] for axis in plan.rows) // height)
        per_step = across * machine.lanes * form.row_elements * np.dtype(form.stored).itemsize
        lines = -(-per_step // (blocks * machine.cache_line))
        prefetch = min(lines, machine.concurrent_prefetches) * machine.cache_line
    return Tiling(
        machine.lanes,
        plan.column,
        across,
        prefetch=prefetch,
        stretch=STRETCH if part.is_rounded_sum and bounds(steps)[1] > STRETCH else 0,
        matrix=MatrixTiling(MatrixJob.MULTIPLY, plan.unit, form, plan.joined, bool(plan.slides)),
    )


def _in_panels(plan: MatrixPlan, kernel: Kernel, axes: Sequence[int]) -> list[Step]:
    """Cuts `axes`, outermost first, until what one pass packs and stores fits the cache."""
    if not axes:
        return _packed_product(plan, kernel)
    axis, *inner = axes
    length, height = kernel.dims[axis], plan.unit.rows * plan.unit.block[0]
    rows = math.prod(plan.lengths[a] for a in inner)
    panel = _panel_rows(plan) // rows
    if panel < 2 or any(largest(kernel.dims[a]) is None for a in inner):
        panel = 1
    elif not inner:
        panel -= panel % height
    if is_at_least(panel + panel // 2, length):
        return _in_panels(plan, kernel, inner) if panel == 1 else _packed_product(plan, kernel)
    if isinstance(length, int):  # Panels of equal length leave no sliver at the end.
        grain = 1 if inner else height
        panel = math.ceil(length / (math.ceil(length / panel) * grain)) * grain
    index, body = Symbol.fresh("panel"), list[Step]()
    count: Dim = panel
    if length % panel != 0:
        symbol = Symbol.fresh("rows", 1, panel)
        body.append(Bind(symbol, dim_min(panel, length - index.dim * panel)))
        count = symbol.dim
    cut = kernel.respaced(lambda pattern: pattern.stepped(axis, index.dim * panel, count))
    body += _in_panels(plan, cut, inner if panel == 1 else [])
    return [Loop(index, 0, ceil_divide(length, panel), tuple(body), is_independent=True)]


def _panel_rows(plan: MatrixPlan) -> int:
    rank, form, taps = len(plan.kernel.dims), plan.format, {slide.tap for slide in plan.slides}
    terms = math.prod(plan.lengths[a] for a in plan.left.axes - taps if a >= rank)
    results = math.prod(plan.lengths[a] for a in range(rank) if a not in plan.left.axes)
    row_bytes = terms * form.pieces * np.dtype(form.stored).itemsize
    row_bytes += results * plan.kernel.store.dtype.itemsize
    least = LEAST_PANEL_BLOCKS * plan.unit.rows * plan.unit.block[0]
    return max(int(PANEL_SHARE * plan.machine.usable_second_cache / row_bytes), least)


def _packed_product(plan: MatrixPlan, kernel: Kernel) -> list[Step]:
    """A stretch of the depth holds all rows side by side, so any run of them is a tile."""
    (part,) = reductions(kernel.value)
    assert part.product
    (source, right), form = part.product.factors, plan.format
    dims, packed = source.pattern.dims, list(source.pattern.dims)
    strides: list[Dim] = [0] * len(dims)
    rows: Dim = 1
    for axis in reversed(plan.rows):
        strides[axis] = rows * form.row_elements
        rows *= dims[axis] + plan.halo(axis)
        packed[axis] += plan.halo(axis) * dim_min(dims[axis], 1)  # No window, no halo.
    strides[plan.depth] = rows * form.pieces
    count = rows * form.row_elements * ceil_divide(dims[plan.depth], form.depth)
    for tap, row, distance in plan.slides:
        strides[tap] = distance * strides[row]
    taps = {slide.tap for slide in plan.slides}
    for axis in sorted(source.axes - {*plan.rows, *taps, plan.depth}, reverse=True):
        strides[axis], count = count, count * dims[axis]
    # The last block of rows reads on, and the sums of those past the end are ignored.
    tiles = _scratch(plan, count + plan.unit.rows * plan.unit.block[0] * form.row_elements)

    packed = [
        1 if axis in taps or axis not in plan.left.axes else x for axis, x in enumerate(packed)
    ]
    # A panel of one position has lost its stride, which its halo still needs.
    source = source.viewed(Pattern(packed, plan.left.pattern.strides, source.pattern.offset))
    store = Access(tiles, Pattern(packed, strides))
    packing = _packing(plan, MatrixJob.PACK_LEFT, store, source, plan.rows[-1])
    return [packing, _with_factors(kernel, Access(tiles, Pattern(dims, strides)), right)]


def _packing(plan: MatrixPlan, job: MatrixJob, tiles: Access, source: Access, line: int) -> Kernel:
    """Its last two axes are a tile's rows or columns, and the depth."""
    order = [*sorted(source.axes - {line, plan.depth}), line, plan.depth]
    tiles, source = (x.viewed(x.pattern.permute(order)) for x in (tiles, source))
    lanes, rank = plan.machine.lanes, len(order)
    tiling = Tiling(
        lanes=plan.format.depth,
        vector_axis=rank - 1,
        row_axis=rank - 2,
        rows=plan.unit.rows if job is MatrixJob.PACK_LEFT else lanes,
        matrix=MatrixTiling(job, plan.unit, plan.format),
    )
    return Kernel(tiles, Apply("pack", (source,), tiles.dtype), plan.kernel.origins, tiling)


def _scratch(plan: MatrixPlan, count: Dim) -> Buffer:
    """Threads reserve it before their loops have bound the length of a strip."""
    ends = {x: int(x.high) for x in symbols_in(count) if math.isfinite(x.high)}
    return Buffer(
        np.dtype(plan.format.stored), (largest(count) or substitute(count, ends),), is_dense=True
    )


def _with_factors(kernel: Kernel, left: Access, right: Access) -> Kernel:
    def changed(part: Reduction) -> Reduction:
        factors = (Apply("cast", (x,), part.dtype) for x in (left, right))
        return replace(part, body=Product("mul", tuple(factors), part.dtype))

    return kernel.map_reductions(changed)


def _hoisted(loop: Loop) -> Iterator[Step]:
    """A right operand that all strips share, such as attention's keys, is packed just once."""
    inside = list(all_steps(loop.body))
    written = {x.buffer for step in inside for x, is_write in own_accesses(step) if is_write}
    bound = {loop.index, *(step.symbol for step in inside if isinstance(step, Bind))}
    body = []
    for step in loop.body:
        matrix = step.tiling.matrix if isinstance(step, Kernel) else None
        if matrix and matrix.job is MatrixJob.PACK_RIGHT:
            (source,) = cast(Kernel, step).reads()
            view = source.pattern
            is_fixed = bound.isdisjoint(symbols_in(*view.dims, *view.strides, view.offset))
            if is_fixed and source.buffer not in written:
                yield step
                continue
        body.append(step)
    yield replace(loop, body=tuple(body))
