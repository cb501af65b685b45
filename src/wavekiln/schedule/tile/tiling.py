"""Gives each kernel its loop order and register tile."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from wavekiln.primitives.known import known_value
from wavekiln.schedule.cost.cycles import ranked_tiling
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import Role, typical
from wavekiln.schedule.program.formulas import (
    Access,
    Reduction,
    accesses,
    map_accesses,
    reductions,
)
from wavekiln.schedule.program.steps import Kernel, Program, Step, map_steps, repair_ids
from wavekiln.schedule.program.tiles import QUAD, Tiling
from wavekiln.schedule.settings import Settings
from wavekiln.schedule.tile.blocking import loop_order
from wavekiln.schedule.tile.load_runs import with_load_runs
from wavekiln.schedule.tuning import DEFAULT, Candidate, tuning_key
from wavekiln.schedule.weights.packing import can_pack
from wavekiln.symbolic import Dim, Shape, bounds, ceil_divide, product
from wavekiln.tensor import Pattern

# The one tile of small code.
GENERAL_VECTORS, GENERAL_ROWS = 2, 4
SHUFFLING_MARGIN = 1.5  # A square tile is much more code than a gather.
# Weights differ in sign and size, so the rounding errors of their sums mostly cancel.
STRETCH, MOST_PLAIN_STEPS, MOST_PLAIN_WEIGHTED_STEPS = 256, 1024, 8192


def tile_kernels(program: Program, machine: Machine, settings: Settings) -> Program:
    measured, repairs = dict(settings.tuning), repair_ids(program.steps)

    def tiled(step: Step) -> Step:
        if not isinstance(step, Kernel) or step.tiling.matrix:
            return step
        candidate = measured.get(tuning_key(step, machine)) if measured else None
        # A repair gets small code, which is the quickest to compile.
        return tile(step, machine, settings.is_small or id(step) in repairs, candidate or DEFAULT)

    return replace(program, steps=map_steps(program.steps, tiled))


def tile(
    kernel: Kernel, machine: Machine, is_small: bool = False, candidate: Candidate = DEFAULT
) -> Kernel:
    kernel = _in_registers(in_memory_order(kernel), machine, is_small, candidate)
    kernel = replace(kernel, tiling=with_load_runs(kernel, machine))
    kernel = replace(kernel, tiling=_with_sliding_quads(kernel, machine))
    unrolled, rest = _unrolled(kernel, machine), _overlapped_rest(kernel, machine)
    kernel = replace(kernel, tiling=replace(kernel.tiling, unrolled=unrolled, overlapped_rest=rest))
    if any(_would_drift(part, kernel.tiling) for part in reductions(kernel.value)):
        return replace(kernel, tiling=replace(kernel.tiling, stretch=STRETCH))
    return kernel


def _with_sliding_quads(kernel: Kernel, machine: Machine) -> Tiling:
    """Lets rows whose windows of bytes overlap share their broadcasts, if the taps' weights fit."""
    tiling = kernel.tiling
    if tiling.quad_axis is None or tiling.row_axis is None or not machine.has_byte_dot:
        return tiling
    (part,) = reductions(kernel.value)
    if not part.product or part.span or tiling.scalar_dot_bytes or tiling.is_general:
        return tiling
    (data, weights), length = part.product.factors, part.extents[-1]
    slide = data.pattern.strides[tiling.row_axis]
    if not (isinstance(slide, int) and isinstance(length, int) and 0 < slide < length):
        return tiling
    channels = math.gcd(slide, length)
    if channels % QUAD or tiling.row_axis in weights.axes or tiling.chains > 1 or tiling.prefetch:
        return tiling
    fits = (tiling.rows + length // channels) * tiling.vectors < machine.registers
    return replace(tiling, slide=slide) if fits else tiling


def _unrolled(kernel: Kernel, machine: Machine) -> int:
    """The longest last axis of a sum whose steps are written out."""
    tiling, sums = kernel.tiling, reductions(kernel.value)
    if not sums or tiling.is_general or (tiling.vector_axis or 0) >= len(kernel.dims):
        return 0
    if tiling.scalar_dot_bytes:  # A power of two divides most counts of channels.
        return (1 << machine.unrolled_steps.bit_length() - 1) * tiling.depth
    together = max(Counter(part.extents for part in sums).values())
    terms = machine.unrolled_terms // (tiling.rows * tiling.vectors * together)
    return min(machine.unrolled_steps * tiling.depth, terms)


def _overlapped_rest(kernel: Kernel, machine: Machine) -> int:
    """The fewest rows that take longer one by one than a whole tile does."""
    tiling, store = kernel.tiling, kernel.store
    if tiling.row_axis is None or tiling.is_general or not reductions(kernel.value):
        return 0
    if not machine.has_spare_address_slots:  # Such a tile works out all its addresses anew.
        return 0
    length = kernel.dims[tiling.row_axis]
    is_repeatable = not (store.lookups or any(x.buffer is store.buffer for x in kernel.reads()))
    if isinstance(length % tiling.rows, int) or not is_repeatable:
        return 0
    # A lone row waits for its sums, and shares no load.
    alone = max(machine.sum_latency * machine.arithmetic_ports, 2 * tiling.vectors)
    rest = tiling.rows * tiling.vectors // alone + 1
    return rest if rest < tiling.rows else 0


def _would_drift(part: Reduction, tiling: Tiling) -> bool:
    """Whether one partial sum may take so many terms that its rounding errors pile up."""
    if not part.is_rounded_sum or part.span:
        return False
    *outer, last = part.extents
    is_horizontal = tiling.vector_axis is not None and tiling.vector_axis >= part.rank
    width = tiling.vectors * tiling.lanes if is_horizontal else tiling.chains
    has_weights = any(x.buffer and x.buffer.role is Role.WEIGHT for x in accesses(part.body))
    steps = bounds(product(outer) * ceil_divide(last, width))[1]
    return steps > (MOST_PLAIN_WEIGHTED_STEPS if has_weights else MOST_PLAIN_STEPS)


def _in_registers(kernel: Kernel, machine: Machine, is_small: bool, candidate: Candidate) -> Kernel:
    best = ranked_tiling(kernel, machine, candidate.rank)
    tiling = _general(kernel, best) if is_small else _transposing(kernel, best, machine)
    rank = len(kernel.dims)
    if tiling.vector_axis is not None and tiling.vector_axis >= rank:
        kernel, last = _summed_last(kernel, tiling.vector_axis)
        return replace(kernel, tiling=replace(tiling, vector_axis=last))
    if tiling.quad_axis is not None:
        kernel, last = _summed_last(kernel, tiling.quad_axis)
        tiling = replace(tiling, quad_axis=last, is_symmetric=_has_symmetric_weights(kernel))
    order, tiling = loop_order(kernel, tiling, machine.with_caches(candidate.cache_scale))
    tiling = tiling if candidate.prefetches else replace(tiling, prefetch=0)
    vectors, rows, blocks = (
        axis if axis is None else order.index(axis)
        for axis in (tiling.vector_axis, tiling.row_axis, tiling.block_axis)
    )
    tiling = replace(tiling, vector_axis=vectors, row_axis=rows, block_axis=blocks)
    return replace(kernel.respaced(lambda pattern: pattern.permute(order)), tiling=tiling)


def _transposing(kernel: Kernel, tiling: Tiling, machine: Machine) -> Tiling:
    """A square tile in place of gathers, where its rounds of shuffles cost much less."""
    lanes, axis = tiling.lanes, tiling.vector_axis
    shuffling = machine.shuffle_cycles * (lanes.bit_length() - 1)
    is_cheaper = SHUFFLING_MARGIN * shuffling < machine.gather_cycles_per_lane * lanes
    if axis is None or lanes == 1 or not is_cheaper:
        return tiling
    if reductions(kernel.value) or kernel.store.lookups or typical(kernel.dims[axis]) < lanes:
        return tiling
    rows = (
        row_axis
        for x in kernel.reads()
        for row_axis, dim in enumerate(kernel.dims)
        if x.is_transposed(axis, row_axis) and not can_pack(x) and typical(dim) >= lanes
    )
    if (row_axis := next(rows, None)) is None:
        return tiling
    return replace(tiling, row_axis=row_axis, rows=lanes, is_transposing=True)


def _general(kernel: Kernel, best: Tiling) -> Tiling:
    sums = len(reductions(kernel.value))
    vectors = GENERAL_VECTORS if sums == 1 else 1
    rows = 1 if best.row_axis is None else GENERAL_ROWS
    return replace(best, vectors=vectors, rows=rows, chains=1, slide=0, is_general=True)


def _summed_last(kernel: Kernel, axis: int) -> tuple[Kernel, int]:
    last = len(kernel.dims) + len(reductions(kernel.value)[0].extents) - 1
    order = [*(a for a in range(last + 1) if a != axis), axis]
    return kernel.map_reductions(lambda part: _reordered(part, order)), last


def _has_symmetric_weights(kernel: Kernel) -> bool:
    """Trained weights may be swapped for any others, so only constants can tell."""
    term = reductions(kernel.value)[0].product
    buffer = term.factors[1].buffer if term else None
    weights = buffer.weight if buffer else None
    array = known_value(weights) if weights and not weights.node.depends else None
    return array is not None and bool(array.min() > -128)


def in_memory_order(kernel: Kernel) -> Kernel:
    """Drops dims of 1, puts the largest stride first, and merges the neighbours that can be."""
    strides, rank = kernel.store.pattern.strides, len(kernel.dims)
    order = [axis for axis in range(rank) if kernel.dims[axis] != 1]
    if not kernel.store.lookups:  # Where indices repeat, the last store must win.
        order.sort(key=lambda axis: -abs(typical(strides[axis])))
    kernel = kernel.respaced(lambda pattern: pattern.permute(order))
    patterns = [access.pattern for access in (kernel.store, *kernel.reads())]
    ends = _run_ends(patterns, range(len(order)))
    kernel = kernel.respaced(lambda pattern: _merged(pattern, ends))
    return kernel.map_reductions(_reduction_in_memory_order)


def _reduction_in_memory_order(part: Reduction) -> Reduction:
    is_weight = {x: x.buffer.role is Role.WEIGHT for x in accesses(part.body) if x.buffer}
    if not is_weight:
        return part
    leader = min(is_weight, key=is_weight.__getitem__).pattern  # Weights are packed to follow it.
    # A list of blocks stays the outermost loop.
    kept, strides = list(range(part.rank + bool(part.span))), leader.strides
    axes = sorted(range(len(kept), len(strides)), key=lambda axis: -abs(typical(strides[axis])))
    part = _reordered(part, kept + [axis for axis in axes if leader.dims[axis] != 1])
    patterns = [access.pattern for access in accesses(part.body)]
    ends = kept + _run_ends(patterns, range(len(kept), part.rank + len(part.extents)))
    return _with_body_viewed(part, lambda pattern: _merged(pattern, ends))


def _run_ends(patterns: Sequence[Pattern], axes: range) -> list[int]:
    """The axes that cannot merge with the next one."""
    return [
        axis
        for axis in axes
        if axis == axes[-1]
        or any(p.strides[axis] != p.dims[axis + 1] * p.strides[axis + 1] for p in patterns)
    ]


def _merged(pattern: Pattern, ends: Sequence[int]) -> Pattern:
    dims: list[Dim] = [1]
    for axis, dim in enumerate(pattern.dims):
        dims[-1] *= dim
        dims += [1] * (axis in ends)
    return Pattern(dims[:-1], (pattern.strides[axis] for axis in ends), pattern.offset)


def with_axes_ordered(kernel: Kernel, order: Sequence[int]) -> Kernel:
    """`order` lists the kernel's own axes, then those of its sums."""
    rank = len(kernel.dims)
    kernel = kernel.respaced(lambda pattern: pattern.permute(order[:rank]))
    return kernel.map_reductions(lambda part: _reordered(part, [*range(rank), *order[rank:]]))


def _reordered(part: Reduction, order: Sequence[int]) -> Reduction:
    return _with_body_viewed(part, lambda pattern: pattern.permute(order))


def _with_body_viewed(part: Reduction, view: Callable[[Pattern], Pattern]) -> Reduction:
    def change(access: Access) -> Access:
        return access.viewed(view(access.pattern))

    space: Shape = (*[1] * part.rank, *part.extents)
    extents = view(Pattern(space, [0] * len(space))).dims[part.rank :]
    return replace(part, extents=extents, body=map_accesses(part.body, change))
