"""The cost function: a kernel's cycles, with the strides and the weights that it really has."""

import math

from wavekiln.schedule.cost.estimates import Demand, Estimate, estimates, every_estimate
from wavekiln.schedule.cost.profiles import sites
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import Role, typical
from wavekiln.schedule.program.formulas import Access
from wavekiln.schedule.program.steps import Kernel
from wavekiln.schedule.program.tiles import Tiling
from wavekiln.schedule.weights.packing import can_pack
from wavekiln.symbolic import product


def cycles(kernel: Kernel, machine: Machine) -> float:
    """With its best tiling. No kernel is faster than its weights arrive."""
    reads = (x for x in kernel.reads() if x.buffer and x.buffer.role is Role.WEIGHT)
    reading = sum(map(reached_bytes, reads)) / machine.outer_bandwidth
    return max(reading, min(priced(kernel, x, machine) for x in estimates(kernel, machine)))


def ranked_tiling(kernel: Kernel, machine: Machine, rank: int = 0) -> Tiling:
    """The best tiling, or a runner-up, as far as there are any."""

    def price(option: Estimate) -> float:
        return priced(kernel, option, machine)

    best = min(estimates(kernel, machine), key=price)
    others = (x for x in every_estimate(kernel, machine) if x != best) if rank else ()
    ranking = [best, *sorted((x for x in others if price(x) < math.inf), key=price)]
    return ranking[min(rank, len(ranking) - 1)].tiling


def priced(kernel: Kernel, option: Estimate, machine: Machine) -> float:
    """The cycles of one tiling. A buffer whose layout is still open takes the one that suits."""
    total, every = option.cycles, sites(kernel)
    for demand in option.demands:
        access = every[demand.site]
        total += min(
            penalty(access, run, demand, option.tiling, machine) for run in _possible_runs(access)
        )
    return total


def penalty(
    access: Access, innermost: tuple[int, ...], demand: Demand, tiling: Tiling, machine: Machine
) -> float:
    """What strides add, if that run of the buffer's axes is the contiguous one."""
    stride = access.stride_along(demand.axis, innermost)
    if demand.axis == tiling.quad_axis and not (stride == 1 and _may_read_on(access, tiling)):
        return math.inf
    if tiling.group > 1 and tiling.vector_axis not in access.axes and stride != 1:
        return math.inf
    if stride in (0, 1) or tiling.lanes == 1 or access.tile_strides or can_pack(access):
        return 0
    if demand.site == 0:
        return demand.count * machine.scatter_cycles_per_lane * tiling.lanes
    if stride in (2, -1):
        return demand.count * machine.shuffle_cycles
    return demand.count * machine.gather_cycles_per_lane * tiling.lanes


def reached_bytes(access: Access) -> int:
    """Windows overlap, so the buffer may be smaller than the count of the access's indices."""
    if access.buffer is None:
        return 0
    indices = product(access.pattern.dims[axis] for axis in access.axes)
    return min(typical(indices), typical(product(access.buffer.shape))) * access.dtype.itemsize


def _possible_runs(access: Access) -> list[tuple[int, ...]]:
    buffer = access.buffer
    if buffer is None or buffer.layout:
        return [()]
    return [buffer.contiguous_run()] if buffer.innermost else buffer.runs() or [()]


def _may_read_on(data: Access, tiling: Tiling) -> bool:
    """The last quad reads on, against weights of zero, which the caller's memory forbids."""
    is_callers = data.buffer is not None and data.buffer.role is Role.INPUT
    assert tiling.quad_axis is not None
    return not (is_callers and data.pattern.dims[tiling.quad_axis] % tiling.depth)
