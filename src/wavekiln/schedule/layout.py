"""Chooses, over the whole program, which axis of each buffer is contiguous."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from wavekiln.schedule.buffers import Buffer, Role, largest, typical
from wavekiln.schedule.costs import Machine, estimates, sites, stride_penalty
from wavekiln.schedule.formulas import Access
from wavekiln.schedule.labelling import cheapest_labels
from wavekiln.schedule.steps import Kernel, Loop, Program, Step, blocks_of, map_steps, with_accesses
from wavekiln.schedule.timeline import Timeline
from wavekiln.symbolic import Dim, Symbol, substitute

ALIGNMENT = 64  # bytes: a cache line, and the widest vector
PAGE_ALIASING = 1024  # rows a multiple of this many bytes apart crowd into few cache sets


@dataclass(frozen=True)
class Layout:
    strides: dict[Symbol, Dim]
    elements: Dim  # in all, with the gaps
    time_stride: int = 0  # of a history, in elements
    pitch: int = 0  # frames from one of its rows to the next


def lay_out(program: Program, machine: Machine) -> tuple[Program, dict[Buffer, Layout]]:
    """The program with real strides."""
    chosen = _innermost_runs(program.steps, machine)
    buffers = [*Timeline(program.steps).touches, *program.outputs]
    layouts = {buffer: _layout(buffer, chosen.get(buffer)) for buffer in buffers}

    def concrete(access: Access) -> Access:
        strides = layouts[access.buffer].strides if access.buffer else {}
        lookups = tuple(replace(x, stride=substitute(x.stride, strides)) for x in access.lookups)
        return Access(access.buffer, access.pattern.substitute(strides), lookups)

    steps = map_steps(program.steps, lambda step: with_accesses(step, concrete))
    return replace(program, steps=steps), layouts


def weighted_kernels(steps: Sequence[Step], runs: int = 1) -> Iterator[tuple[Kernel, int]]:
    """Each kernel, and how often it typically runs."""
    for step in steps:
        if isinstance(step, Kernel):
            yield step, runs
        passes = max(typical(step.count), 1) if isinstance(step, Loop) else 1
        for block in blocks_of(step).values():
            yield from weighted_kernels(block, runs * passes)


def _innermost_runs(steps: Sequence[Step], machine: Machine) -> dict[Buffer, tuple[int, ...]]:
    """Each kernel picks a vector axis and each buffer a contiguous one; a mismatch costs."""
    costs: list[list[float]] = []
    pairs: dict[tuple[int, int], list[list[float]]] = {}
    variables: dict[Buffer, int] = {}
    for kernel, runs in weighted_kernels(steps):
        options, own = estimates(kernel, machine), len(costs)
        costs.append([runs * option.cycles for option in options])
        for site, access in enumerate(sites(kernel)):
            buffer = access.buffer
            if buffer is None or buffer.role is Role.WEIGHT:
                continue  # weights are packed to suit the kernel
            choices = buffer.runs()[::-1]
            if len(choices) > 1 and buffer not in variables:
                variables[buffer] = len(costs)
                costs.append([0.01 * place for place in range(len(choices))])
            for label, option in enumerate(options):
                if (axis := option.tiling.vector_axis) is None or not option.transfers[site]:
                    continue
                penalties = [
                    runs
                    * option.transfers[site]
                    * stride_penalty(_stride(access, axis, run), site == 0, option.tiling.lanes)
                    for run in choices or [()]
                ]
                if buffer not in variables:
                    costs[own][label] += penalties[0]
                    continue
                empty = [[0.0] * len(choices) for _ in options]
                row = pairs.setdefault((own, variables[buffer]), empty)[label]
                row[:] = [a + b for a, b in zip(row, penalties, strict=True)]
    labels = cheapest_labels(costs, pairs)
    return {buffer: buffer.runs()[-1 - labels[number]] for buffer, number in variables.items()}


def _stride(access: Access, axis: int, innermost: tuple[int, ...]) -> Dim:
    assert access.buffer
    unit = {access.buffer.stride_symbols[innermost[-1]]: 1} if innermost else {}
    return substitute(access.pattern.strides[axis], unit)


def _layout(buffer: Buffer, innermost: tuple[int, ...] | None) -> Layout:
    if buffer.is_dense:
        return Layout({}, buffer.pattern.size)
    time = buffer.history.axis if buffer.history else None
    innermost = innermost or next(reversed(buffer.runs()), ())
    # With time outermost, a history is a single row.
    runs = sorted(buffer.runs(), key=lambda run: (run == innermost, time not in run))
    strides: dict[Symbol, Dim] = {}
    stride: Dim = 1
    time_stride = pitch = 0
    for run in reversed(runs):
        for axis in reversed(run):
            strides[buffer.stride_symbols[axis]] = stride
            dim = buffer.shape[axis]
            # Room for the longest case keeps the outer strides constant.
            room = largest(dim) if axis == run[0] else None
            if axis == time:
                assert isinstance(stride, int) and room is not None
                time_stride = stride
                room = pitch = (
                    room if run == runs[0] else _pitch(room, stride * buffer.dtype.itemsize)
                )
            stride = stride * (dim if room is None else room)
    if buffer.history and not pitch:  # one frame in all, so time has no stride of its own
        assert isinstance(stride, int)
        time_stride, pitch = stride, 1
    return Layout(strides, stride, time_stride, pitch)


def _pitch(frames: int, frame_bytes: int) -> int:
    """At least `frames`, such that rows are aligned alike and spread over the cache."""
    while (frames * frame_bytes) % ALIGNMENT:
        frames += 1
    if (frames * frame_bytes) % PAGE_ALIASING == 0:
        frames += -(-ALIGNMENT // frame_bytes)
    return frames
