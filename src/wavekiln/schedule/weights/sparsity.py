"""Makes sums skip the blocks of their weights that are all zero, where that saves time.

An output axis is split into rows of blocks. Each row sums over its own stretch of one list of
non-zero blocks, and looks up where each block's inputs lie. The rest of the kernel stays as it is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from wavekiln.ir import Array, Constant, Value
from wavekiln.primitives import Gather, Reshape
from wavekiln.primitives.known import known_value
from wavekiln.primitives.packing import Pack
from wavekiln.schedule.cost.cycles import cycles
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import Buffer, Role
from wavekiln.schedule.program.formulas import (
    FLOAT32,
    Access,
    Lookup,
    Product,
    Reduction,
    reductions,
)
from wavekiln.schedule.program.steps import Finding, Kernel, Program, Step, blocks_of
from wavekiln.schedule.weights.packing import can_pack
from wavekiln.symbolic import Dim, product
from wavekiln.tensor import Pattern

HEIGHTS = (2, 4, 8, 16, 32)  # A block has so many outputs.
WIDTHS = (16, 8, 4, 2, 1)  # A block has so many inputs.
LEAST_WEIGHTS = 256
MOST_DENSITY = 0.8
WIDENING_WASTE = 1.05  # A wider block needs fewer lookups, which is worth a few more zeros.
NEAR_TIE = 1.03
WORTHWHILE = 0.9  # A sparse kernel may take this share of the dense one's time.


def skip_zero_blocks(program: Program, machine: Machine) -> Program:
    findings: list[Finding] = []

    def rewritten(steps: Sequence[Step]) -> Iterator[Step]:
        for step in steps:
            if isinstance(step, Kernel):
                yield from _fastest_form(step, machine, findings)
            else:
                blocks = {name: tuple(rewritten(block)) for name, block in blocks_of(step).items()}
                yield replace(step, **blocks)  # type: ignore[arg-type]

    steps = tuple(rewritten(program.steps))
    return replace(program, steps=steps, zero_blocks=tuple(findings))


def _fastest_form(kernel: Kernel, machine: Machine, findings: list[Finding]) -> list[Kernel]:
    axis = _output_axis(kernel)
    layers = filter(None, map(_factors, reductions(kernel.value)))
    if axis is None or not any(_has_many_zeros(weights) for weights, _ in layers):
        return [kernel]
    forms = [_blocked(kernel, axis, height) for height in HEIGHTS]
    timed = [
        (sum(cycles(x, machine) for x in kernels), kernels, found)
        for kernels, found in forms
        if found
    ]
    if not timed:
        return [kernel]
    # Fewer stored zeros settle a near tie, and then higher blocks, which need fewer lookups.
    enough = NEAR_TIE * min(form[0] for form in timed)
    least, kernels, found = min(
        (form for form in reversed(timed) if form[0] <= enough),
        key=lambda form: sum(finding.density for finding in form[2]),
    )
    is_used = least < WORTHWHILE * cycles(kernel, machine)
    findings += [replace(finding, is_used=is_used) for finding in found]
    return kernels if is_used else [kernel]


def _has_many_zeros(weights: Access) -> bool:
    """Counting is far quicker than arranging blocks, which cover at least half of the outputs."""
    assert weights.buffer and weights.buffer.weight
    array = known_value(weights.buffer.weight)
    if array is None:
        return False
    zeros = array.size - np.count_nonzero(array)
    return bool(zeros >= (1 - MOST_DENSITY) / 2 * min(array.size, _own_size(weights)))


def _own_size(access: Access) -> int:
    return cast(int, product(access.pattern.dims[axis] for axis in access.axes))


def _factors(part: Reduction) -> tuple[Access, Access] | None:
    """The weights and the data of a sum of products."""
    term = part.product
    if not term or term.dtype != FLOAT32 or term.is_widening or not term.data_and_weights:
        return None
    data, weights = term.data_and_weights
    is_layer = can_pack(weights) and data.buffer and not data.lookups
    is_summed = any(axis >= part.rank for axis in weights.axes)
    return (
        (weights, data) if is_layer and is_summed and _own_size(weights) >= LEAST_WEIGHTS else None
    )


def _output_axis(kernel: Kernel) -> int | None:
    """The longest axis along which weights change and their data does not."""
    layers = filter(None, map(_factors, reductions(kernel.value)))
    axes = [a for weights, data in layers for a in weights.axes - data.axes if a < len(kernel.dims)]
    return max(axes, key=lambda axis: cast(int, kernel.dims[axis]), default=None)


def _blocked(kernel: Kernel, axis: int, height: int) -> tuple[list[Kernel], list[Finding]]:
    """A kernel over whole rows of blocks, and a dense one for the outputs that are left."""
    rows, rest = divmod(cast(int, kernel.dims[axis]), height)
    found: list[Finding] = []
    if not rows:
        return [], found

    def in_rows(pattern: Pattern) -> Pattern:
        return pattern.stepped(axis, 0, rows, height).extended([height], [pattern.strides[axis]])

    def sparse(part: Reduction) -> Reduction:
        factors = _factors(part)
        if not factors or part.rank - 1 not in factors[0].axes:
            return part
        blocks = _Blocks(part, *factors)
        if blocks.density > MOST_DENSITY:
            return part
        block = (height, blocks.width)
        found.append(Finding(kernel.origins, block, blocks.density, False, blocks.mask))
        return blocks.reduction()

    kernels = [kernel.respaced(in_rows).map_reductions(sparse)]
    if rest:
        kernels.append(kernel.respaced(lambda pattern: pattern.stepped(axis, rows * height, rest)))
    return kernels, found


class _Blocks:
    """The weights of one sum, whose last output axis runs within a block."""

    def __init__(self, part: Reduction, weights: Access, data: Access) -> None:
        self.part, self.weights, self.data = part, weights, data
        dims, inside = cast(tuple[int, ...], weights.pattern.dims), part.rank - 1
        summed = [axis for axis in sorted(weights.axes) if axis >= part.rank]
        self.column = max(summed, key=lambda axis: dims[axis])
        self.row_axes = [axis for axis in sorted(weights.axes) if axis < inside]
        self.tap_axes = [axis for axis in summed if axis != self.column]
        self.values = self._arranged([*self.row_axes, self.column, inside, *self.tap_axes])
        array = cast(Array, known_value(self.values))
        is_used = (array != 0).any(tuple(range(len(self.row_axes) + 1, array.ndim)))
        is_used = is_used.reshape(-1, dims[self.column])
        widths = [width for width in WIDTHS if dims[self.column] % width == 0]
        masks = ((width, is_used.reshape(len(is_used), -1, width).any(-1)) for width in widths)
        self.width, self.mask = next(
            x for x in masks if x[1].mean() <= WIDENING_WASTE * is_used.mean()
        )
        self.mask.flat[0] |= not self.mask.any()  # A list needs an entry.
        self.density = float(self.mask.mean())

    def _arranged(self, order: list[int]) -> Value:
        assert self.weights.buffer and self.weights.buffer.weight
        return Pack.of(self.weights.pattern.permute(order))(self.weights.buffer.weight)

    def reduction(self) -> Reduction:
        part, pattern, (rows, columns) = self.part, self.data.pattern, np.nonzero(self.mask)
        others = [axis for axis in range(part.rank, pattern.rank) if axis != self.column]
        # The summed axes are now: the block, the input within it, the others.
        extents = (len(rows), self.width, *(pattern.dims[axis] for axis in others))
        space = (*pattern.dims[: part.rank], *extents)
        block, column = part.rank, part.rank + 1

        grid = (*self.mask.shape, self.width, *self.values.shape[len(self.row_axes) + 1 :])
        kept = Gather()(
            Reshape(grid)(self.values), *(Constant(x.astype(np.int64))() for x in (rows, columns))
        )
        taps = [column + 1 + others.index(axis) for axis in self.tap_axes]
        weights = _spread(kept, [block, column, part.rank - 1, *taps], space)

        stride = pattern.strides[self.column]
        lookup = Lookup(_spread(_table(columns * self.width), [block], space), None, stride)
        front = pattern.permute(range(part.rank))
        strides = [0, stride, *(pattern.strides[axis] for axis in others)]
        data = Access(self.data.buffer, front.extended(extents, strides), (lookup,))

        counts = self.mask.sum(1).reshape([pattern.dims[axis] for axis in self.row_axes])
        ends = counts.cumsum().reshape(counts.shape)
        first, end = (
            _spread(_table(x), self.row_axes, space[: part.rank]) for x in (ends - counts, ends)
        )
        return replace(
            part,
            extents=extents,
            body=Product("mul", (data, weights), part.dtype, 1),
            span=(first, end),
        )


def _table(numbers: Array) -> Value:
    return Constant(np.asarray(numbers, np.int32))()


def _spread(value: Value, axes: Sequence[int], space: Sequence[Dim]) -> Access:
    """A weight whose axes run along `axes` of the space."""
    buffer = Buffer(value.dtype, value.shape, Role.WEIGHT, is_dense=True, weight=value)
    strides = dict(zip(axes, buffer.pattern.strides, strict=True))
    return Access(buffer, Pattern(space, (strides.get(axis, 0) for axis in range(len(space)))))
