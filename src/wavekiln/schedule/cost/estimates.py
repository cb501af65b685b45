"""A rough count of cycles for each way to tile a kernel. Only the ranking matters."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from wavekiln.schedule.cost.matrix_plans import MatrixPlan, matrix_plans, placed_cycles
from wavekiln.schedule.cost.profiles import Profile, Site, Work, profile_of
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import typical
from wavekiln.schedule.program.formulas import (
    FLOAT32,
    LANE_INTEGERS,
    Apply,
    Reduction,
    is_vectorizable,
    reductions,
)
from wavekiln.schedule.program.steps import Kernel
from wavekiln.schedule.program.tiles import HELD_TAPS, Tiling
from wavekiln.schedule.weights.packing import can_pack
from wavekiln.symbolic import product

TILE_SIDES = (1, 2, 3, 4, 5, 6, 7, 8, 12)
# These only settle near ties. Rows should not lie far apart if nearer ones would do, the terms of a
# sum should share cache lines, and zeros that pad a tile lengthen the weights file.
FAR_ROWS, SCATTERED_BROADCASTS, PADDING = 1.15, 0.03, 0.5
# A signal of a quarter of the guessed length leaves half a vector idle, which is as bad as so many.
SHORT_SIGNAL_VECTORS = 2


@dataclass(frozen=True)
class Demand:
    """One of `sites(kernel)` pays `count` times unless it is contiguous along `axis`."""

    site: int
    axis: int
    count: float


@dataclass(frozen=True)
class Estimate:
    tiling: Tiling
    cycles: float
    demands: tuple[Demand, ...]


@dataclass(frozen=True)
class _Unit:
    """What a tile is made of."""

    plain: Tiling  # This tile has one vector, or one number.
    registers: int
    halves: int = 1  # An operand takes this many registers.


def estimates(kernel: Kernel, machine: Machine) -> list[Estimate]:
    """The best tiling for each axis that vectors can run along, and the best scalar one."""
    if kernel.tiling.matrix:
        return [Estimate(kernel.tiling, placed_cycles(kernel, machine), ())]
    profile = profile_of(kernel, machine)
    options = [_best(profile, unit, machine) for unit in _units(kernel, profile, machine)]
    return [*options, *map(matrix_estimate, matrix_plans(kernel, machine))]


def matrix_estimate(plan: MatrixPlan) -> Estimate:
    demands = tuple(Demand(*demand) for demand in plan.demands())
    return Estimate(Tiling(plan.machine.lanes, plan.column), plan.cycles, demands)


def every_estimate(kernel: Kernel, machine: Machine) -> list[Estimate]:
    profile = profile_of(kernel, machine)
    return [x for unit in _units(kernel, profile, machine) for x in _all(profile, unit, machine)]


def _units(kernel: Kernel, profile: Profile, machine: Machine) -> Iterator[_Unit]:
    rank, sums, lanes = len(kernel.dims), reductions(kernel.value), machine.lanes
    # Bytes that are only copied or filled go faster as whole rows.
    has_vectors = kernel.store.dtype == FLOAT32 or (
        kernel.store.dtype in LANE_INTEGERS and isinstance(kernel.value, Apply | Reduction)
    )
    # Scattered stores must happen in order.
    ordered = profile.untiled.union(*(index.axes for index in kernel.store.children))
    free = [axis for axis in range(rank) if kernel.dims[axis] != 1 and axis not in ordered]
    free = [axis for axis in free if axis in kernel.store.axes or not kernel.store.lookups]
    for axis in free if has_vectors else ():
        if lanes == 1 or is_vectorizable(kernel.value, axis):
            yield from (_dot_unit(axis, x, machine) for x in _quad_axes(sums, axis, machine))
    if lanes == 1 and has_vectors:
        is_float = all(part.dtype == FLOAT32 for part in sums)
        registers = machine.registers if is_float else machine.scalar_registers
        yield from (_Unit(Tiling(1, axis), registers) for axis in (*free, None))
        return
    # A packed byte gives two weights or more, which stay in registers for all rows.
    unpacked = 1 + any(work.unpacking for work in profile.works)
    for axis in free:
        if has_vectors and is_vectorizable(kernel.value, axis):
            registers = machine.registers + machine.has_scalar_operands
            yield _Unit(Tiling(lanes, axis), registers, unpacked)
            if group := _group(kernel, sums, axis, machine):
                yield _Unit(Tiling(lanes, axis, group=group), registers)
    if len({part.extents for part in sums}) == 1 and all(p.dtype == FLOAT32 for p in sums):
        reduced = range(rank, rank + len(sums[0].extents))
        for axis in reduced[any(part.span for part in sums) :]:
            if all(is_vectorizable(part.body, axis) for part in sums):
                yield _Unit(Tiling(lanes, axis), machine.registers)
    yield _Unit(Tiling(), machine.scalar_registers)


def _group(kernel: Kernel, sums: list[Reduction], axis: int, machine: Machine) -> int | None:
    """The most terms of each sum that fit one vector, if outputs alone would leave half idle."""
    outputs = kernel.dims[axis]
    if not (sums and isinstance(outputs, int) and 2 * outputs <= machine.lanes):
        return None
    if not all(_can_group(part, axis, machine) for part in sums):
        return None
    fitting = (group for group in machine.groups if group * outputs <= machine.lanes)
    return next((x for x in fitting if all(part.extents[-1] % x == 0 for part in sums)), None)


def _can_group(part: Reduction, axis: int, machine: Machine) -> bool:
    term, last = part.product, part.rank + len(part.extents) - 1
    if not term or term.dtype != FLOAT32 or term.is_widening or not term.data_and_weights:
        return False
    data, weights = term.data_and_weights
    if not data.buffer or len(part.extents) == bool(part.span) or not can_pack(weights):
        return False
    # A group is loaded from memory, and a small recurrence keeps its state in registers.
    size = typical(product(data.buffer.shape))
    is_carried = data.buffer.is_mutable and size <= machine.carry_registers * machine.lanes
    is_looked_up = any(last in index.axes for index in data.children)
    is_layer = axis in weights.axes - data.axes and last in weights.axes & data.axes
    return is_layer and not (is_carried or is_looked_up)


def _dot_unit(axis: int, quad_axis: int, machine: Machine) -> _Unit:
    lanes, depth = machine.lanes, machine.scalar_dot_bytes
    registers = machine.scalar_registers // lanes if depth else machine.registers
    tiling = Tiling(lanes, axis, quad_axis=quad_axis, scalar_dot_bytes=depth)
    return _Unit(tiling, registers, 1 if machine.has_byte_dot else 2)


def _quad_axes(sums: list[Reduction], vector_axis: int, machine: Machine) -> list[int]:
    if machine.lanes == 1 and not machine.scalar_dot_bytes:
        return []
    if len(sums) != 1 or not (product := sums[0].product) or not product.is_of_bytes:
        return []
    data, weights = product.factors
    suits = data.dtype == machine.byte_type and can_pack(weights) and not data.lookups
    if not suits or vector_axis not in weights.axes - data.axes:
        return []
    return sorted(axis for axis in data.axes & weights.axes if axis >= sums[0].rank)


@lru_cache(maxsize=1 << 12)
def _best(profile: Profile, unit: _Unit, machine: Machine) -> Estimate:
    return min(_all(profile, unit, machine), key=lambda option: option.cycles)


def _all(profile: Profile, unit: _Unit, machine: Machine) -> Iterator[Estimate]:
    tilings = _tilings(profile, unit, machine.arithmetic_ports * machine.sum_latency)
    return (_estimate(profile, tiling, unit.halves, machine) for tiling in tilings)


def _tilings(profile: Profile, unit: _Unit, in_flight: int) -> Iterator[Tiling]:
    """It takes `in_flight` independent sums to keep the machine busy."""
    yield (plain := unit.plain)
    if not profile.sums:
        return
    axis, dims = plain.vector_axis, (*profile.dims, *profile.works[1].extents)
    most_vectors = 1 if axis is None else -(-dims[axis] // plain.lanes)
    is_horizontal = axis is not None and axis >= len(profile.dims)
    others = [
        a
        for a, dim in enumerate(profile.dims)
        if a != axis and dim > 1 and a not in profile.untiled
    ]
    slides = {} if is_horizontal or plain.depth > 1 else dict(profile.slides)
    row_choices = [(None, 1), *((a, n) for a in others for n in TILE_SIDES[1:] if n <= dims[a])]
    for (row_axis, rows), vectors in itertools.product(row_choices, TILE_SIDES):
        accumulators = rows * vectors * profile.sums
        held = vectors * _panels(profile, axis, row_axis) if rows > 1 else 1
        operands = unit.halves * (1 + held) + unit.halves - 1
        if vectors > most_vectors or accumulators + operands > unit.registers:
            continue
        tiling = replace(plain, vectors=vectors, row_axis=row_axis, rows=rows)
        for chains in (1,) if is_horizontal else (1, 2, 4):
            if chains == 1 or accumulators * chains <= min(in_flight, unit.registers - operands):
                yield replace(tiling, chains=chains)
        taps = profile.works[1].extents[-1] if len(profile.works[1].sites) > 1 else 0
        # Only a depthwise filter has enough loads to spare to take long windows in runs.
        can_slide = taps <= HELD_TAPS or all(axis in x.axes for x in profile.works[1].sites)
        is_held = accumulators + min(taps, HELD_TAPS) * vectors < unit.registers
        if row_axis in slides and can_slide and is_held:
            yield replace(tiling, slide=slides[row_axis])


def _panels(profile: Profile, axis: int | None, row_axis: int | None) -> int:
    """The operands whose vectors all rows share, among the sums that are alive together."""
    sums = profile.works[1:]
    sites = (x for work in sums for x in work.sites if axis in x.axes and row_axis not in x.axes)
    shares = sum(site.share for site in sites) * profile.sums / len(sums)
    return min(max(round(shares), 1), profile.sums)


def _tiles(length: int, is_open: bool, side: int, unit: int) -> list[tuple[float, int]]:
    """How many tiles there are of each side, as the generated loops cut them."""
    full, rest = divmod(length, side * unit)
    units = -(-rest // unit)
    if is_open:
        # The loop over the rest has partial vectors, and other lengths will need it too.
        return [(full, side), (1.5 * units + 0.1, 1)] if side * unit > 1 else [(full, 1)]
    return [(count, size) for count, size in ((full, side), (1, units)) if count and size]


def _estimate(profile: Profile, tiling: Tiling, halves: int, machine: Machine) -> Estimate:
    rank, axis, row_axis = len(profile.dims), tiling.vector_axis, tiling.row_axis

    def tiles(along: int | None, side: int, unit: int) -> list[tuple[float, int]]:
        if along is None or along >= rank:
            return [(1, 1)]
        return _tiles(profile.dims[along], profile.is_open[along], side, unit)

    repeats = math.prod(dim for a, dim in enumerate(profile.dims) if a not in (axis, row_axis))
    every = [(work, site) for work in profile.works for site in work.sites]
    cycles, transfers = 0.0, [0.0] * len(every)
    for (row_count, rows), (column_count, columns) in itertools.product(
        tiles(row_axis, tiling.rows, 1), tiles(axis, tiling.vectors, tiling.lanes)
    ):
        count, moved = repeats * row_count * column_count, list[float]()
        cycles += count * machine.tile_cycles
        for work in profile.works:
            tile = _Tile(profile, work, tiling, rows, columns, halves, machine)
            cycles += count * tile.cycles + machine.fetch_cycles * tile.instructions
            moved += [tile.steps * tile.moves(site) for site in work.sites]
        transfers = [total + count * own for total, own in zip(transfers, moved, strict=True)]
    cycles *= FAR_ROWS if _has_nearer_rows(profile, tiling) else 1
    cycles *= 1 + PADDING * _padding(profile, tiling)
    if axis in profile.guessed and profile.sums:
        cycles *= 1 + SHORT_SIGNAL_VECTORS * (tiling.lanes - 1) / profile.dims[axis]
    demands = []
    for number, (work, site) in enumerate(every):
        if axis is not None and axis in site.axes:
            demands.append(Demand(number, axis, transfers[number]))
        elif work.extents and tiling.quad_axis is not None:
            demands.append(Demand(number, tiling.quad_axis, cycles))
        elif work.extents and tiling.group > 1:
            last = rank + len(work.extents) - 1
            demands += [Demand(number, last, cycles)] * (last in site.axes)
        elif axis is not None and axis < rank and (summed := site.axes - set(range(rank))):
            longest = max(sorted(summed), key=lambda a: work.extents[a - rank])
            demands.append(Demand(number, longest, SCATTERED_BROADCASTS * cycles / tiling.lanes))
    return Estimate(tiling, cycles, tuple(demands))


def _padding(profile: Profile, tiling: Tiling) -> float:
    """The share by which whole tiles enlarge a matrix whose every element is used just once."""
    axes = {axis for axis, dim in enumerate(profile.dims) if dim > 1}
    if not any(x.is_weight and axes <= x.axes for work in profile.works[1:] for x in work.sites):
        return 0
    dims = (*profile.dims, *profile.works[1].extents)
    tiled = [axis for axis in (tiling.vector_axis, tiling.row_axis) if axis is not None]
    return sum(-dims[a] % min(tiling.width(a), dims[a]) / dims[a] for a in tiled)


def _has_nearer_rows(profile: Profile, tiling: Tiling) -> bool:
    """Whether a later axis than the rows' changes the same operands."""
    summed = [site.axes for work in profile.works[1:] for site in work.sites]
    return tiling.row_axis is not None and any(
        all((axis in axes) == (tiling.row_axis in axes) for axes in summed)
        for axis in range(tiling.row_axis + 1, len(profile.dims))
        if axis != tiling.vector_axis and profile.dims[axis] > tiling.rows
    )


class _Tile:
    """One piece of work on one tile."""

    def __init__(
        self,
        profile: Profile,
        work: Work,
        tiling: Tiling,
        rows: int,
        columns: int,
        halves: int,
        machine: Machine,
    ) -> None:
        rank, axis = len(profile.dims), tiling.vector_axis
        self.work, self.tiling, self.rows, self.vectors = work, tiling, rows, columns
        self.machine = machine
        # Several rows could share these vectors, whether or not this tile lets them.
        self.is_read_again = rows > 1 or any(
            axis in site.axes and a not in site.axes and dim > 1
            for site in work.sites
            for a, dim in enumerate(profile.dims)
        )
        self.steps, self.cycles = float(math.prod(work.extents)), 0.0
        operations, widening = float(work.operations), sum(map(self.widening, work.sites))
        if work.extents and axis is not None and axis >= rank:
            length, self.vectors = work.extents[axis - rank], tiling.vectors
            whole = -(-length // tiling.lanes)
            self.steps *= whole / length / self.vectors
            self.cycles += rows * (machine.horizontal_sum_cycles + self.vectors)
            operations += 3 * bool(length % tiling.lanes) / whole
        elif work.extents and tiling.quad_axis is not None:
            length = work.extents[tiling.quad_axis - rank]
            self.steps *= -(-length // tiling.depth) / length
            operations = halves * (tiling.lanes if tiling.scalar_dot_bytes else halves)
            widening = 2 * (halves - 1) * sum(map(self.moves, work.sites))
        elif work.extents and tiling.group > 1:
            self.steps /= tiling.group
            self.cycles += rows * machine.shuffle_cycles * tiling.group.bit_length()
        elif work.extents and all(site.itemsize == 1 for site in work.sites):
            operations += machine.byte_product_operations - 1
        if work.unpacking:
            # Codes that are all the same are a literal, and have no site.
            loads = max((self.moves(x) for x in work.sites if x.is_weight), default=0)
            widening += work.unpacking * loads
        operations = operations * rows * self.vectors + widening
        moves = sum(
            self.moves(x) * (machine.vector_move if axis in x.axes else 1) for x in work.sites
        )
        busiest = max(operations / machine.arithmetic_ports, moves / machine.load_ports)
        step = busiest + machine.move_contention * moves
        if work.extents:
            # Sums that are alive together share one loop, and its latency.
            latency = machine.sum_latency / tiling.chains / profile.sums
            step = max(step + machine.step_cycles / profile.sums, latency, self.streaming())
            self.cycles += machine.loop_cycles + machine.misprediction_cycles * bool(
                profile.untiled
            )
            self.cycles += rows * self.vectors * (tiling.chains - 1)
        self.cycles += self.steps * step
        self.instructions = (operations + moves) * (tiling.chains if work.extents else 1)

    def moves(self, site: Site) -> float:
        """The loads or stores that one step of the tile makes at `site`."""
        rows: float = self.rows if self.tiling.row_axis in site.axes else 1
        if self.tiling.slide and self.work.extents and rows > 1:
            rows = (rows - 1) * self.tiling.slide / min(self.work.extents[-1], HELD_TAPS) + 1
        # Each lane of a scalar dot loads its own weights.
        each = self.tiling.lanes if self.tiling.scalar_dot_bytes and self.work.extents else 1
        vectors = self.vectors * each if self.tiling.vector_axis in site.axes else 1
        return site.share * rows * vectors

    def widening(self, site: Site) -> float:
        is_vector = self.tiling.vector_axis in site.axes
        cost = self.machine.vector_widening if is_vector else self.machine.broadcast_widening
        return self.moves(site) * cost * (site.itemsize < FLOAT32.itemsize)

    def streaming(self) -> float:
        """The cycles in which one step gets the vectors that all rows share, from their cache."""
        tiling, machine = self.tiling, self.machine
        per_step = sum(
            self.vectors * tiling.lanes * tiling.depth // tiling.group * site.itemsize
            for site in self.work.sites
            if tiling.vector_axis in site.axes and tiling.row_axis not in site.axes
        )
        if not self.is_read_again or per_step * self.steps <= machine.usable_first_cache:
            return 0
        # The next panel arrives while this one is in use, so the second cache must hold both.
        is_held = 2 * per_step * self.steps <= machine.usable_second_cache
        return per_step / (machine.second_cache_bandwidth if is_held else machine.outer_bandwidth)
