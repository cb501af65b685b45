"""The order in which a matrix unit reads its right operand, and weights that are stored in it."""

from dataclasses import replace
from typing import cast

from wavekiln.ir import Value
from wavekiln.primitives.packing import Pack, SplitFloats
from wavekiln.schedule.matrix_unit import MatrixFormat
from wavekiln.schedule.program.buffers import Buffer
from wavekiln.schedule.program.formulas import FLOAT32, Access
from wavekiln.symbolic import Dim, ceil_divide
from wavekiln.tensor import Pattern


def tile_strides(
    operand: Access, column: int, lanes: int, form: MatrixFormat
) -> tuple[list[Dim], Dim]:
    """The stride of each axis, and the count of elements. The last axis is the depth.

    A loop counts elements, and always stops at the start of a tile.
    """
    dims = operand.pattern.dims
    strides: list[Dim] = [0] * len(dims)
    depth, *others = sorted(operand.axes, reverse=True)
    strides[depth] = form.pieces * lanes
    per_column = form.row_elements * ceil_divide(dims[depth], form.depth)
    for axis in others:
        if axis == column:
            strides[axis] = per_column
            per_column *= ceil_divide(dims[axis], lanes)
        else:
            strides[axis] = per_column * lanes
            per_column *= dims[axis]
    return strides, per_column * lanes


class TiledWeights:
    """Kernels that read one weight in the same order share its tiles."""

    def __init__(self) -> None:
        self._buffers: dict[tuple[Value, Pack, MatrixFormat], Buffer] = {}

    def access(self, weights: Access, column: int, lanes: int, form: MatrixFormat) -> Access:
        assert weights.buffer and weights.buffer.weight
        axes = sorted(weights.axes)
        widths = [*(lanes if axis == column else 1 for axis in axes[:-1]), form.depth]
        pack = Pack.of(weights.pattern.permute(axes), widths, [axes.index(column), len(axes) - 1])
        key = (weights.buffer.weight, pack, form)
        if key not in self._buffers:
            value = _in_groups(pack(weights.buffer.weight), lanes, form)
            self._buffers[key] = replace(
                weights.buffer, dtype=value.dtype, shape=value.shape, weight=value, is_arranged=True
            )
        strides, _ = tile_strides(weights, column, lanes, form)
        return Access(self._buffers[key], Pattern(weights.pattern.dims, strides))


def _in_groups(tiles: Value, lanes: int, form: MatrixFormat) -> Value:
    """Regroups tiles that hold all the terms of one column, then those of the next."""
    if tiles.dtype == FLOAT32:
        tiles = SplitFloats(form.pieces)(tiles)
    each = lanes * form.depth
    count = cast(int, tiles.type.size) // form.pieces // each
    dims = (count, form.pieces, form.depth // form.group, lanes, form.group)
    return Pack.of(Pattern(dims, (each, count * each, form.group, form.depth, 1)))(tiles)
