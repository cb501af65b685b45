"""Stores weights in an order that depends on neither the tile nor the shapes of the inputs.

The variants of a bundle then ask for the same arrays, which the weights file holds once. Each
weight becomes a plain matrix whose rows run along its outputs, and tiling takes that as given.
"""

from dataclasses import replace
from typing import cast

from wavekiln.ir import Value
from wavekiln.primitives.packing import Pack
from wavekiln.schedule.machine import DESKTOP
from wavekiln.schedule.memory.layout import ALIGNMENT
from wavekiln.schedule.program.buffers import Buffer
from wavekiln.schedule.program.formulas import Access, map_accesses
from wavekiln.schedule.program.steps import Kernel, Program, Step, map_steps
from wavekiln.schedule.weights.packing import can_pack
from wavekiln.symbolic import Dim
from wavekiln.tensor import Pattern


def arrange_for_sharing(program: Program) -> Program:
    buffers: dict[tuple[Value, Pack], Buffer] = {}

    def arranged(access: Access, rank: int) -> Access:
        if not can_pack(access):
            return access
        assert access.buffer and access.buffer.weight
        order = _order(access.pattern, rank)
        pack = _pack(access.pattern.permute(order), access.dtype.itemsize)
        key = (access.buffer.weight, pack)
        if key not in buffers:
            value = pack(access.buffer.weight)
            buffers[key] = replace(access.buffer, shape=value.shape, weight=value, is_arranged=True)
        strides: list[Dim] = [0] * access.pattern.rank
        stride = 1
        for axis in reversed(order):
            strides[axis] = stride
            stride *= cast(int, access.pattern.dims[axis]) if axis != order[-1] else pack.widths[-1]
        return Access(buffers[key], Pattern(access.pattern.dims, strides))

    def visit(step: Step) -> Step:
        if not isinstance(step, Kernel):
            return step
        return step.map(lambda x: map_accesses(x, lambda access: arranged(access, len(step.dims))))

    return replace(program, steps=map_steps(program.steps, visit))


def _order(pattern: Pattern, rank: int) -> list[int]:
    """The weight's own axes as it stores them; in a sum, the longest output axis goes last."""
    dims, strides = (cast(tuple[int, ...], x) for x in (pattern.dims, pattern.strides))
    axes = [axis for axis in range(pattern.rank) if strides[axis] and dims[axis] > 1]
    axes.sort(key=lambda axis: -abs(strides[axis]))
    if all(axis < rank for axis in axes):
        return axes
    last = max(reversed(axes), key=lambda axis: (axis < rank, dims[axis]))
    return [*(axis for axis in axes if axis != last), last]


def _pack(view: Pattern, itemsize: int) -> Pack:
    if not view.rank:
        return Pack.of(Pattern([1], [0], view.offset), [1], [0])
    pitch = cast(int, view.dims[-1])
    # All variants must pad alike, so their own machines have no say.
    if view.rank > 1 and pitch * itemsize % DESKTOP.aliasing_stride == 0:
        pitch += ALIGNMENT // itemsize
    return Pack.of(view, [*[1] * (view.rank - 1), pitch], [view.rank - 1])
