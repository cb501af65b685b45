"""Orders a kernel's loops, and cuts one into blocks, so that what is read again is still cached.

In a product, the panel is the operand that is read as vectors; the other one is broadcast.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import typical
from wavekiln.schedule.program.formulas import Access, accesses, reductions
from wavekiln.schedule.program.steps import Kernel
from wavekiln.schedule.program.tiles import Tiling
from wavekiln.schedule.weights.packing import can_pack


def loop_order(kernel: Kernel, tiling: Tiling, machine: Machine) -> tuple[list[int], Tiling]:
    """The axes, outermost first, and `tiling` with any blocks and prefetching."""
    axes, vector_axis = range(len(kernel.dims)), tiling.vector_axis
    if kernel.store.lookups:
        return sorted(axes, key=lambda axis: axis == vector_axis), tiling
    sums = reductions(kernel.value)
    summed = [access for part in sums for access in accesses(part.body)]
    panels = [access for access in summed if vector_axis in access.axes]
    broadcasts = [access for access in summed if access not in panels]
    in_panel, in_broadcast = (_axes_of(x) for x in (panels, broadcasts))
    order = sorted(axes, key=lambda axis: (axis == vector_axis, axis == tiling.row_axis))
    rows = [axis for axis in order if axis not in in_panel]
    if not panels or not rows:
        return order, tiling
    if tiling.is_general or any(part.span for part in sums):
        return [axis for axis in order if axis not in rows] + rows, tiling
    shared = [axis for axis in order if axis in in_panel & in_broadcast]
    columns = [axis for axis in order if axis in in_panel - in_broadcast]
    panel_bytes = sum(_footprint(access, shared) for access in panels)
    if panel_bytes <= machine.usable_first_cache:
        return shared + rows + columns, tiling

    lengths = [max(typical(dim), 1) for dim in kernel.dims]
    passing = sum(_footprint(access, shared) for access in (kernel.store, *broadcasts))
    wanted = machine.block_room * math.prod(lengths[axis] for axis in rows) / passing
    if panel_bytes > machine.panel_room:
        wanted = max(wanted, machine.rows_per_panel_fetch)
    inner = 1
    for place, axis in reversed(list(enumerate(rows))):
        width = tiling.width(axis)
        block = max(round(wanted / inner / width), 1) * width
        is_open = not isinstance(kernel.dims[axis], int)
        if 2 * block < lengths[axis] or (is_open and block > width):
            tiling = _prefetching(
                replace(tiling, block_axis=axis, block=block), panels, wanted, machine
            )
            return shared + rows[:place] + columns[::-1] + rows[place:], tiling
        inner *= lengths[axis]
    return shared + columns + rows, _prefetching(tiling, panels, inner, machine)


def _prefetching(tiling: Tiling, panels: Sequence[Access], rows: float, machine: Machine) -> Tiling:
    """Spreads the fetching of the next vectors' weights over all tiles that use these."""
    tiles = math.ceil(rows / tiling.rows)
    if len(panels) > 1 or not can_pack(panels[0]) or tiling.lanes == 1 or tiles < 2:
        return tiling
    # A sum with sliding windows is written out whole, so it has no steps that could prefetch.
    if tiling.slide or _footprint(panels[0], []) <= machine.panel_room:
        return tiling
    lane_bytes = panels[0].dtype.itemsize * tiling.width(tiling.quad_axis or -1)
    per_step = math.ceil(tiling.vectors * tiling.lanes * lane_bytes / tiles)
    return replace(tiling, prefetch=min(per_step, machine.cache_line))


def _axes_of(group: Iterable[Access]) -> frozenset[int]:
    return frozenset[int]().union(*(access.axes for access in group))


def _footprint(access: Access, fixed: Sequence[int]) -> int:
    """The bytes that it reaches while the `fixed` axes stand still."""
    dims, strides = access.pattern.dims, access.pattern.strides
    moves = sorted(
        (abs(typical(strides[axis])), max(typical(dims[axis]), 1))
        for axis in access.axes
        if axis not in fixed
    )
    count, reach = 1, 1
    for stride, length in moves:
        reach += stride * (length - 1)
        count = min(count * length, reach)  # Windows may overlap.
    return count * access.dtype.itemsize
