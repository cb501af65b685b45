"""Chooses, over the whole program, which axis of each buffer is contiguous."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from wavekiln.schedule.cost.cycles import penalty
from wavekiln.schedule.cost.estimates import estimates
from wavekiln.schedule.cost.profiles import sites
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.memory.labelling import cheapest_labels
from wavekiln.schedule.program.buffers import Buffer, Layout, Role, largest, typical
from wavekiln.schedule.program.formulas import Access, reductions
from wavekiln.schedule.program.steps import (
    Kernel,
    Loop,
    Program,
    Step,
    blocks_of,
    map_steps,
    repair_ids,
    touch_counts,
    with_accesses,
    with_buffers,
)
from wavekiln.schedule.program.tiles import Tiling
from wavekiln.symbolic import Dim, Symbol, ceil_divide, product

ALIGNMENT = 64  # Bundles align memory to this many bytes, which is the widest vector of any target.
LONG_ROW = 16  # Aligning a row wastes little once it is so many alignments long.
RARELY = 1e-6  # A repair counts as so many runs, so that it takes whatever layout suits the rest.
PROHIBITIVE = 1e10  # Cycles stay finite, since the labelling subtracts them.


def lay_out(program: Program, machine: Machine) -> Program:
    """The program with real strides."""
    placed = {x: _laid_out(x, machine) for x in touch_counts(program.steps) if not x.is_dense}

    def concrete(access: Access) -> Access:
        if access.buffer not in placed:
            return access
        buffer, strides = placed[access.buffer]
        return replace(access.substitute(strides), buffer=buffer)

    steps = map_steps(program.steps, lambda step: with_accesses(step, concrete))
    return replace(program, steps=steps)


def weighted_kernels(steps: Sequence[Step], runs: int = 1) -> Iterator[tuple[Kernel, int]]:
    """Each kernel, and how often it typically runs."""
    for step in steps:
        if isinstance(step, Kernel):
            yield step, runs
        passes = max(typical(step.count), 1) if isinstance(step, Loop) else 1
        for block in blocks_of(step).values():
            yield from weighted_kernels(block, runs * passes)


def choose_innermost_axes(program: Program, machine: Machine) -> Program:
    """Each kernel picks a vector axis and each buffer a contiguous one; a mismatch costs."""
    costs: list[list[float]] = []
    pairs: dict[tuple[int, int], list[list[float]]] = {}
    variables: dict[Buffer, int] = {}
    repairs = repair_ids(program.steps)
    for kernel, passes in weighted_kernels(program.steps):
        runs = passes * (RARELY if id(kernel) in repairs else 1)
        options, own = estimates(kernel, machine), len(costs)
        costs.append([runs * x.cycles * _merged_share(kernel, x.tiling) for x in options])
        every = sites(kernel)
        for label, option in enumerate(options):
            for demand in option.demands:
                access = every[demand.site]
                buffer = access.buffer
                if buffer is None or (buffer.role is Role.WEIGHT and not buffer.is_arranged):
                    continue  # Weights are packed to suit the kernel.
                choices = buffer.runs()[::-1]
                penalties = [
                    runs * min(penalty(access, run, demand, option.tiling, machine), PROHIBITIVE)
                    for run in choices or [()]
                ]
                if len(choices) < 2:
                    costs[own][label] += penalties[0]
                    continue
                if buffer not in variables:
                    variables[buffer] = len(costs)
                    costs.append(_preferences(buffer, choices, machine))
                empty = [[0.0] * len(choices) for _ in options]
                row = pairs.setdefault((own, variables[buffer]), empty)[label]
                row[:] = [a + b for a, b in zip(row, penalties, strict=True)]
    labels = cheapest_labels(costs, pairs)
    chosen = {x: replace(x, innermost=x.runs()[-1 - labels[n]]) for x, n in variables.items()}
    return with_buffers(program, chosen)


def _merged_share(kernel: Kernel, tiling: Tiling) -> float:
    """Without sums or broadcasts, a short axis merges with the next one and fills vectors."""
    if tiling.vector_axis is None or reductions(kernel.value):
        return 1
    if any(x.axes and x.axes != kernel.store.axes for x in kernel.reads()):
        return 1
    length = kernel.dims[tiling.vector_axis]
    return min(length / tiling.lanes, 1) if isinstance(length, int) else 1


def _preferences(buffer: Buffer, choices: list[tuple[int, ...]], machine: Machine) -> list[float]:
    """Costs that only break ties. With time innermost, each row of a history needs spare room."""
    time = buffer.history.axis if buffer.history and machine.has_little_memory else None
    return [0.01 * place + 0.1 * (time in run) for place, run in enumerate(choices)]


def _laid_out(buffer: Buffer, machine: Machine) -> tuple[Buffer, dict[Symbol, Dim]]:
    """The buffer with its layout, and the values of its stride symbols."""
    time, itemsize = buffer.history.axis if buffer.history else None, buffer.dtype.itemsize
    innermost = buffer.contiguous_run()
    # With time outermost, a history is a single row.
    runs = sorted(buffer.runs(), key=lambda run: (run == innermost, time not in run))
    strides: dict[Symbol, Dim] = {}
    extents: list[Dim] = []
    time_stride = pitch = 0
    overhang: Dim = 0  # The last row's margin has no next row to lie on.
    for run in reversed(runs):
        for axis in reversed(run):
            strides[buffer.stride_symbols[axis]] = stride = product(extents)
            extent = buffer.shape[axis]
            if axis == run[0]:
                # Room for the longest case keeps the outer strides constant.
                extent = largest(extent) or extent
                if run != runs[0] and (shared := _shared_margin(buffer, axis)):
                    extent, overhang = extent - shared, shared * stride
                if run != runs[0] and (axis == time or stride == 1):
                    extent = _pitch(extent, cast(int, stride) * itemsize, axis == time, machine)
            if axis == time:
                time_stride, pitch = cast(int, stride), cast(int, extent)
            extents.append(extent)
    if buffer.history and not pitch:  # With one frame in all, time has no stride of its own.
        time_stride, pitch = cast(int, product(extents)), 1
    if overhang != 0:
        extents = [product(extents) + overhang]
    return replace(buffer, layout=Layout(tuple(extents), time_stride, pitch)), strides


def _shared_margin(buffer: Buffer, axis: int) -> int:
    """The padding after one row can also be the padding before the next."""
    is_shared = buffer.margin and buffer.margin[0] == axis and not buffer.is_mutable
    return buffer.margin[1] if buffer.margin and is_shared else 0


def _pitch(frames: Dim, frame_bytes: int, is_aligned: bool, machine: Machine) -> Dim:
    """Lengthens a row of `frames`, so that rows spread over the cache."""
    line = ALIGNMENT // math.gcd(ALIGNMENT, frame_bytes)
    if not isinstance(frames, int):  # An odd number of lines suits any length.
        return ceil_divide(frames, 2 * line) * 2 * line + line
    if is_aligned or frames >= LONG_ROW * line:
        frames += -frames % line
    return frames + line * (frames * frame_bytes % machine.aliasing_stride == 0)
