"""Rearranges weights into the order in which their kernel reads them."""

from dataclasses import replace
from typing import cast

from wavekiln.ir import Value
from wavekiln.primitives.packing import Pack
from wavekiln.schedule.program.buffers import Buffer, Role
from wavekiln.schedule.program.formulas import Access, map_accesses
from wavekiln.schedule.program.steps import Kernel, Program, map_steps
from wavekiln.schedule.program.tiles import Tiling
from wavekiln.symbolic import Dim, product, symbols_in
from wavekiln.tensor import Pattern


def can_pack(access: Access) -> bool:
    if access.buffer is None or access.buffer.role is not Role.WEIGHT or access.lookups:
        return False
    if access.buffer.is_arranged:
        return False
    pattern = _own_elements(access.pattern)
    if any(symbols_in(*pattern.dims, *pattern.strides, pattern.offset)):
        return False
    return 0 < cast(int, pattern.size) <= cast(int, access.buffer.pattern.size)


def pack_weights(program: Program) -> Program:
    packer = _Packer()
    steps = map_steps(program.steps, lambda x: packer.pack(x) if isinstance(x, Kernel) else x)
    return replace(program, steps=steps)


class _Packer:
    """Kernels that read one weight in the same order share its packed form."""

    def __init__(self) -> None:
        self._packed: dict[tuple[Value, Pack], Buffer] = {}

    def pack(self, kernel: Kernel) -> Kernel:
        def change(access: Access) -> Access:
            is_summed = access.pattern.rank > len(kernel.dims)
            tiling = kernel.tiling if is_summed else replace(kernel.tiling, group=1)
            return self._packed_access(access, tiling) if can_pack(access) else access

        return kernel.map(lambda formula: map_accesses(formula, change))

    def _packed_access(self, access: Access, tiling: Tiling) -> Access:
        assert access.buffer and access.buffer.weight
        axes, own = sorted(access.axes), _own_elements(access.pattern)
        # Along this axis, an output's weights for one step lie side by side.
        deep = access.pattern.rank - 1 if tiling.group > 1 else tiling.quad_axis
        inner = [axis for axis in (tiling.row_axis, tiling.vector_axis, deep) if axis in axes]
        # An axis shorter than a vector is not padded: the spare lanes read on, and are ignored.
        widths = [
            tiling.depth if a == deep else min(tiling.width(a), cast(int, dim))
            for a, dim in zip(axes, own.dims, strict=True)
        ]
        pack = Pack.of(own, widths, [axes.index(axis) for axis in inner])
        key = (access.buffer.weight, pack)
        if key not in self._packed:
            value = pack(access.buffer.weight)
            self._packed[key] = replace(access.buffer, shape=value.shape, weight=value)
        buffer = self._packed[key]

        # A loop counts elements, and always stops at the start of a tile.
        extents = [product(buffer.shape[axis + 1 :]) for axis in range(len(buffer.shape))]
        strides: list[Dim] = [0] * access.pattern.rank
        for axis, extent, width in zip(axes, extents, widths, strict=False):
            strides[axis] = extent // width
        tile_strides = list(strides)
        for axis, extent in zip(inner, extents[len(axes) :], strict=True):
            if axis != deep:  # That axis only ever moves by whole steps.
                tile_strides[axis] = extent
        return Access(buffer, Pattern(access.pattern.dims, strides), (), tuple(tile_strides))


def _own_elements(pattern: Pattern) -> Pattern:
    """Leaves out the axes along which the pattern repeats."""
    return pattern.permute([axis for axis, stride in enumerate(pattern.strides) if stride != 0])
