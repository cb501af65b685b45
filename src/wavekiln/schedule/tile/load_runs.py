"""Lets a narrow sum of floats load all operands of its last axis at once, in runs of neighbours.

An M7 issues no load beside a multiply-add, so each one between them takes a cycle. A run moves
two floats a cycle after a short wait. An M4 takes two cycles for a lone float, and one in a run.
The operands then need registers, so the tile must be smaller, and that does not always pay.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import typical
from wavekiln.schedule.program.formulas import FLOAT32, Access, Reduction, reductions
from wavekiln.schedule.program.steps import Kernel
from wavekiln.schedule.program.tiles import Tiling
from wavekiln.schedule.weights.packing import can_pack
from wavekiln.symbolic import product

SHORTEST_RUN = 4  # A run needs its own address, and moves its floats in pairs.
LONGEST_RUN = 16  # GCC limits the operands of one instruction.


def find_runs(places: Sequence[tuple[Hashable, int]]) -> list[list[int]]:
    """Each place is a base and an offset. A run lists positions in `places`, by rising offset."""
    position = {place: number for number, place in enumerate(places)}
    runs = []
    for base, first in position:
        if (base, first - 1) in position:
            continue
        length = 1
        while (base, first + length) in position:
            length += 1
        whole = [position[base, first + n] for n in range(length)]
        runs += [whole[n : n + LONGEST_RUN] for n in range(0, length, LONGEST_RUN)]
    return [run for run in runs if len(run) >= SHORTEST_RUN]


def with_load_runs(kernel: Kernel, machine: Machine) -> Tiling:
    """The kernel's tiling, or a smaller one that loads runs, if that is faster."""
    given, sums = kernel.tiling, reductions(kernel.value)
    if not machine.has_load_runs or given.is_general or given.slide or len(sums) != 1:
        return given
    data = _plain_data(sums[0], given)
    if data is None or any(x.lookups for x in (kernel.store, *kernel.reads())):
        return given
    # With one lane, rows and vectors are alike. From here on, the data changes with the rows.
    plain = given if given.row_axis in data.axes else _turned(given)
    assert plain.row_axis is not None
    options = [
        replace(plain, rows=rows, chains=1, run_registers=machine.registers - rows * plain.vectors)
        for rows in range(2, plain.rows + 1)
        if rows * plain.vectors >= machine.sum_latency
    ]
    length = typical(kernel.dims[plain.row_axis])

    def cycles(option: Tiling) -> float:
        whole, rest = divmod(length, option.rows)
        tiles = ((whole, option), (rest, replace(option, rows=1)))
        return sum(count * _tile_cycles(sums[0], data, x, machine) for count, x in tiles if count)

    best = min([plain, *options], key=cycles)
    return best if best.run_registers else given


def _turned(tiling: Tiling) -> Tiling:
    turned = replace(tiling, row_axis=tiling.vector_axis, vector_axis=tiling.row_axis)
    return replace(turned, rows=tiling.vectors, vectors=tiling.rows)


def _plain_data(part: Reduction, tiling: Tiling) -> Access | None:
    """The factor that changes along one side of the tile, if packed weights do along the other."""
    if part.span or not part.extents or not isinstance(part.extents[-1], int):
        return None
    if not part.product or part.product.is_widening or not part.product.data_and_weights:
        return None
    data, weights = part.product.data_and_weights
    sides = {tiling.row_axis, tiling.vector_axis}
    is_outer = all(
        len(sides & x) == 1 for x in (data.axes - weights.axes, weights.axes - data.axes)
    )
    is_plain = data.buffer and data.dtype == FLOAT32 and can_pack(weights)
    return data if is_outer and is_plain else None


def _tile_cycles(part: Reduction, data: Access, tiling: Tiling, machine: Machine) -> float:
    assert tiling.row_axis is not None
    steps, rows, vectors = typical(part.extents[-1]), tiling.rows, tiling.vectors
    loads: float = steps * (rows + vectors)
    if room := tiling.run_registers:
        # Only the last step may find its registers still in use, and load as it goes.
        if loads - room >= rows:
            return float("inf")
        strides = [typical(data.pattern.strides[axis]) for axis in (tiling.row_axis, -1)]
        places: list[tuple[Hashable, int]] = []
        for step in range(steps):
            places += [("weights", step * vectors + n) for n in range(vectors)]
            places += [("data", n * strides[0] + step * strides[1]) for n in range(rows)]
        early = list(dict.fromkeys(places))[:room]
        lengths = list(map(len, find_runs(early)))
        # The first run's odd float is loaded during the wait.
        pairs = sum((length + (number > 0)) // 2 for number, length in enumerate(lengths))
        loads += machine.run_wait_cycles + pairs - sum(lengths)
    passes = typical(product(part.extents[:-1]))
    return machine.tile_cycles + vectors + passes * (steps * rows * vectors + loads)
