"""The ways in which a kernel's sum of products fits a matrix unit, and the cycles of each."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from wavekiln.schedule.cost.profiles import profile_of, sites
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.matrix_unit import MatrixFormat, MatrixUnit
from wavekiln.schedule.program.buffers import Role, typical
from wavekiln.schedule.program.formulas import (
    FLOAT32,
    LANE_INTEGERS,
    Access,
    Product,
    is_vectorizable,
    reductions,
)
from wavekiln.schedule.program.steps import Kernel
from wavekiln.schedule.program.tiles import MatrixJob
from wavekiln.schedule.weights.packing import can_pack
from wavekiln.symbolic import Dim, product

# Short sums with constants are the steps of transforms, such as Fourier's. Their terms must cancel
# to float32's precision, or loud frequencies would bury quiet ones.
LONGEST_FIXED_TRANSFORM = 256


class Slide(NamedTuple):
    """A step along the summed axis `tap` reads what lies `distance` rows on along `row`."""

    tap: int
    row: int
    distance: int


@dataclass(frozen=True)
class MatrixPlan:
    """Vectors run along `column`, and one instruction sums a stretch of `depth`."""

    kernel: Kernel
    machine: Machine
    unit: MatrixUnit
    format: MatrixFormat
    left: Access
    right: Access
    column: int
    depth: int

    @cached_property
    def lengths(self) -> list[int]:
        return [max(typical(dim), 1) for dim in self.left.pattern.dims]

    @cached_property
    def rows(self) -> list[int]:
        """The output axes along which only the left operand changes."""
        return _own_axes(self.left, self.right, len(self.kernel.dims))

    @cached_property
    def slides(self) -> list[Slide]:
        """Windows that overlap are packed once, not once for each tap."""
        strides, found = self.left.pattern.strides, []
        for tap in sorted(self.left.axes - {*range(len(self.kernel.dims)), self.depth}):
            options = [
                Slide(tap, row, distance)
                for row in self.rows
                if typical(strides[row])
                and (distance := typical(strides[tap]) // typical(strides[row])) > 0
                and distance < self.lengths[row]
                and strides[tap] == distance * strides[row]
            ]
            found += sorted(options, key=lambda slide: slide.distance)[:1]
        return found

    def halo(self, row: int) -> Dim:
        """How far the windows reach past the last position of this axis."""
        dims = self.left.pattern.dims
        return sum((dims[x.tap] - 1) * x.distance for x in self.slides if x.row == row)

    @cached_property
    def joined(self) -> int:
        """So many of the last `rows` are walked as one, halos and all, which fills more tiles."""
        counts = range(1, len(self.rows) + 1)
        return min(counts, key=lambda count: self._product_cycles(count))

    @cached_property
    def cycles(self) -> float:
        packed = self._packed_lines(self.left) + self._packed_lines(self.right)
        calls = self.machine.call_cycles * (1 if can_pack(self.right) else 2)
        finishing = _finishing_cycles(self.kernel, self.column, self.machine)
        packing = calls + packed * self.format.packing_cycles
        return packing + finishing + self._product_cycles(self.joined)

    def demands(self) -> Iterator[tuple[int, int, float]]:
        """Each site, the axis along which it should be contiguous, and the vectors at stake."""
        vectors = _vectors(self.kernel, self.column, self.machine)
        for number, access in enumerate(sites(self.kernel)):
            if access in (self.left, self.right):
                count = self._packed_lines(access) * self.format.strided_vectors
                yield number, self.depth if access == self.left else self.column, count
            elif self.column in access.axes:
                yield number, self.column, vectors

    def _packed_lines(self, operand: Access) -> float:
        """The stretches of depth that are packed while the model runs."""
        if can_pack(operand):
            return 0
        lengths = {axis: self.lengths[axis] for axis in operand.axes}
        if operand == self.left:
            lengths |= {row: self._pitch(row) for row in self.rows}
            lengths |= {slide.tap: 1 for slide in self.slides}
        lengths[self.depth] = -(-lengths[self.depth] // self.format.depth)
        return math.prod(lengths.values())

    def _pitch(self, row: int) -> int:
        return self.lengths[row] + typical(self.halo(row))

    def _product_cycles(self, joined: int) -> float:
        axes, span, stride = self.rows[-joined:], 1, 1
        for axis in reversed(axes):
            span, stride = span + (self.lengths[axis] - 1) * stride, stride * self._pitch(axis)
        rank, lengths = len(self.kernel.dims), list(self.lengths)
        lengths[self.depth] = -(-lengths[self.depth] // self.format.depth)
        repeats = math.prod(lengths[a] for a in range(rank) if a not in (*axes, self.column))
        tiles = -(-span // self.unit.rows), -(-lengths[self.column] // self.machine.lanes)
        once = _tile_cycles(self.unit, self.format, tiles, math.prod(lengths[rank:]))
        return self.unit.start_cycles + repeats * once


def matrix_plans(kernel: Kernel, machine: Machine) -> list[MatrixPlan]:
    """The best one for each axis that vectors can run along."""
    unit = machine.matrix_unit
    if not unit or len(sums := reductions(kernel.value)) != 1:
        return []
    term, rank = sums[0].product, len(kernel.dims)
    has_lanes = kernel.store.dtype in (FLOAT32, *LANE_INTEGERS) and not kernel.store.lookups
    if not term or sums[0].span or not has_lanes:
        return []
    plans, terms = [], typical(product(sums[0].extents))
    for left, right in itertools.permutations(term.factors):
        depths = [axis for axis in sorted(left.axes & right.axes) if axis >= rank]
        formats = [x for x in unit.formats if _suits(x, term, left, right, terms)]
        if not (depths and formats and _own_axes(left, right, rank)):
            continue
        for column in _own_axes(right, left, rank):
            if is_vectorizable(kernel.value, column):
                options = (
                    MatrixPlan(kernel, machine, unit, form, left, right, column, depth)
                    for form, depth in itertools.product(formats, depths)
                )
                plans.append(min(options, key=lambda plan: plan.cycles))
    return plans


def placed_cycles(kernel: Kernel, machine: Machine) -> float:
    """Of a kernel that already packs an operand, or multiplies two packed ones."""
    matrix, unit = kernel.tiling.matrix, machine.matrix_unit
    assert matrix and unit
    if matrix.job is not MatrixJob.MULTIPLY:
        return typical(product(kernel.dims)) / matrix.format.depth * matrix.format.packing_cycles
    (part,) = reductions(kernel.value)
    assert part.product and kernel.tiling.vector_axis is not None
    left, right = part.product.factors
    column, depth = kernel.tiling.vector_axis, left.pattern.rank - 1
    plan = MatrixPlan(kernel, machine, unit, matrix.format, left, right, column, depth)
    return _finishing_cycles(kernel, column, machine) + plan._product_cycles(matrix.joined)


def without_matrix_unit(machine: Machine) -> Machine:
    return replace(machine, matrix_unit=None) if machine.matrix_unit else machine


def _suits(form: MatrixFormat, term: Product, left: Access, right: Access, terms: int) -> bool:
    if not (left.buffer and right.buffer) or left.lookups or right.lookups:
        return False
    if left.dtype != form.source or left.buffer.role is Role.WEIGHT:
        return False
    if left.dtype != FLOAT32:
        return term.is_of_bytes and (left, right) == term.factors and can_pack(right)
    is_fixed = right.buffer.weight is not None and not right.buffer.weight.node.depends
    return not (term.is_widening or (is_fixed and terms <= LONGEST_FIXED_TRANSFORM))


def _own_axes(operand: Access, other: Access, rank: int) -> list[int]:
    dims = operand.pattern.dims
    return [axis for axis in sorted(operand.axes - other.axes) if axis < rank and dims[axis] != 1]


def _tile_cycles(unit: MatrixUnit, form: MatrixFormat, tiles: Sequence[int], steps: int) -> float:
    """For so many tiles of sums, down and across, in as large blocks as there are."""
    sides = (
        [(count // most, most), (int(count % most > 0), count % most)]
        for count, most in zip(tiles, unit.block, strict=True)
    )
    total = 0.0
    for (down, rows), (across, columns) in itertools.product(*sides):
        step = max(
            form.products * max(rows * columns * unit.multiply_cycles, unit.multiply_latency),
            form.pieces * (rows + columns) * unit.load_cycles,
        )
        storing = unit.multiply_latency + rows * columns * unit.store_cycles
        total += down * across * (steps * step + storing)
    return total


def _vectors(kernel: Kernel, column: int, machine: Machine) -> float:
    lengths = [max(typical(dim), 1) for dim in kernel.dims]
    lengths[column] = -(-lengths[column] // machine.lanes)
    return math.prod(lengths)


def _finishing_cycles(kernel: Kernel, column: int, machine: Machine) -> float:
    """Each vector of sums is checked, read back, and put through the rest of the formula."""
    work = profile_of(kernel, machine).works[0]
    moves = (len(work.sites) + 3) * machine.vector_move / machine.load_ports
    operations = (work.operations + 2) / machine.arithmetic_ports
    return _vectors(kernel, column, machine) * (max(moves, operations) + 1)
