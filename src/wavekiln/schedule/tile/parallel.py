"""Shares large kernels between threads.

A kernel is cut between tiles of one output axis, so each element is computed just as it would be
on one thread. Task `i` always takes the same piece, whose weights can stay in its core's cache.
A loop over strips is divided as a whole, so that a strip never leaves its core.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from wavekiln.schedule.cost.cycles import cycles, reached_bytes
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import Buffer, Role, typical
from wavekiln.schedule.program.formulas import Access
from wavekiln.schedule.program.steps import (
    Kernel,
    Loop,
    Parallel,
    Program,
    Step,
    Task,
    blocks_of,
    map_steps,
    touch_counts,
    with_accesses,
)
from wavekiln.symbolic import Dim

LEAST_PASSES = 4  # Each thread needs so many passes, unless they divide evenly.


def share_work(program: Program, machine: Machine, threads: int) -> Program:
    """With one thread, the tasks that the graph asks for simply follow each other."""
    touches = touch_counts(program.steps if threads > 1 else ())

    def shared(steps: Sequence[Step]) -> Iterator[Step]:
        for step in steps:
            if isinstance(step, Kernel):
                yield _split(step, machine, threads) if threads > 1 else step
            elif isinstance(step, Loop) and _divides_well(step, threads):
                inside = touch_counts([step])
                scratch = [
                    x for x in inside if x.role is Role.TEMPORARY and inside[x] == touches[x]
                ]
                yield _divided(step, scratch, threads)
            elif not isinstance(step, Parallel):
                blocks = {name: tuple(shared(block)) for name, block in blocks_of(step).items()}
                yield replace(step, **blocks)  # type: ignore[arg-type]
            elif threads > 1:
                yield step
            else:
                yield from shared([inner for task in step.tasks for inner in task.body])

    return replace(program, steps=tuple(shared(program.steps)))


def _divides_well(loop: Loop, threads: int) -> bool:
    if threads == 1 or not loop.is_independent:
        return False
    passes = typical(loop.count - loop.first)
    is_even = isinstance(loop.count, int) and passes % threads == 0
    return is_even or passes >= LEAST_PASSES * threads


def _divided(loop: Loop, scratch: Sequence[Buffer], threads: int) -> Parallel:
    """Each task takes a stretch of the passes, with its own copies of the `scratch` buffers."""

    def task(first: Dim, end: Dim) -> Task:
        copies: dict[Buffer | None, Buffer] = {buffer: replace(buffer) for buffer in scratch}

        def moved(access: Access) -> Access:
            return replace(access, buffer=copies.get(access.buffer, access.buffer))

        body = map_steps(loop.body, lambda step: with_accesses(step, moved))
        return Task((replace(loop, first=first, count=end, body=body),))

    cuts = (
        loop.first + ((loop.count - loop.first) * n + threads - 1) // threads
        for n in range(threads + 1)
    )
    return Parallel(tuple(task(*ends) for ends in pairwise(cuts)))


def _split(kernel: Kernel, machine: Machine, threads: int) -> Step:
    if kernel.store.lookups:  # Where indices repeat, the last store must win.
        return kernel
    whole = cycles(kernel, machine)
    count = min(threads, int(whole // machine.least_task_cycles))
    choices = {
        axis: cuts for axis in range(len(kernel.dims)) if (cuts := _cuts(kernel, axis, count))
    }
    if not choices:
        return kernel
    axis = min(
        choices, key=lambda axis: _slowest_piece(kernel, whole, axis, choices[axis], machine)
    )

    def piece(start: Dim, end: Dim) -> Task:
        return Task((kernel.respaced(lambda pattern: pattern.stepped(axis, start, end - start)),))

    return Parallel(tuple(piece(*ends) for ends in pairwise(choices[axis])))


def _cuts(kernel: Kernel, axis: int, count: int) -> list[Dim]:
    """Where the pieces start, and the last one ends."""
    length, width = kernel.dims[axis], kernel.tiling.width(axis)
    count = min(count, typical(length) // width)
    if count < 2:
        return []
    # To the nearest tile; a length that is open may be too short to round up.
    half = count * width // 2 if isinstance(length, int) else 0
    return [*((length * n + half) // (count * width) * width for n in range(count)), length]


def _slowest_piece(
    kernel: Kernel, whole: float, axis: int, cuts: Sequence[Dim], machine: Machine
) -> float:
    """The cycles of that piece, with what every piece reads and the lines that two write."""
    length = max(typical(end - start) for start, end in pairwise(cuts))
    common = sum(reached_bytes(access) for access in kernel.reads() if axis not in access.axes)
    stretch = (
        length * abs(typical(kernel.store.pattern.strides[axis])) * kernel.store.dtype.itemsize
    )
    borders = reached_bytes(kernel.store) / len(cuts) / max(stretch, 1)
    own = whole * length / typical(kernel.dims[axis])
    return own + common / machine.outer_bandwidth + borders * machine.border_cycles
