"""Finds the kernels that can share one C function.

Addresses become pointer arguments. Strides and open dims become arguments too, except where all
kernels of a routine agree on a number: that stays a constant in the code. A general tiling
makes arguments of fixed dims as well.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

from wavekiln.ir import DType
from wavekiln.schedule.program.buffers import Buffer, Role
from wavekiln.schedule.program.formulas import Access, Formula, Reduction, transform
from wavekiln.schedule.program.steps import Kernel
from wavekiln.symbolic import Dim, Shape, Symbol, substitute, symbols_in
from wavekiln.tensor import Pattern

LANE_STRIDES = (-1, 1, 2)  # Each of these has its own way to fill a vector.


@dataclass(eq=False)
class Routine:
    kernel: Kernel
    pointers: list[Buffer]  # These stand in for the buffers of any call.
    sizes: list[Symbol]
    positions: frozenset[Symbol]  # These sizes are values, and need 64 bits on any machine.
    origins: list[str]

    @property
    def can_fault(self) -> bool:
        """Whether it takes indices from data, and so returns nonzero for a bad one."""
        everything = (self.kernel.store, *self.kernel.reads())
        return any(x.length is not None for access in everything for x in access.lookups)


@dataclass(frozen=True)
class Call:
    routine: Routine
    pointers: list[Access]
    sizes: list[Dim]


def share_routines(kernels: Iterable[Kernel]) -> list[Call]:
    """One call per kernel, in their order."""
    templates = [_Template(kernel) for kernel in kernels]
    groups: dict[Kernel, list[_Template]] = {}
    for template in templates:
        groups.setdefault(template.kernel, []).append(template)
    routines = {kernel: _routine(group) for kernel, group in groups.items()}
    calls = []
    for template in templates:
        routine = routines[template.kernel]
        sizes = [template.numbers[symbol] for symbol in routine.sizes]
        calls.append(Call(routine, list(template.pointers.values()), sizes))
    return calls


class _Template:
    """A kernel with stand-ins for its buffers and symbols for its numbers."""

    def __init__(self, kernel: Kernel) -> None:
        self.origins, self._tiling = kernel.origins, kernel.tiling
        self._packed_axes = {a for x in kernel.reads() if x.tile_strides for a in x.axes}
        self.numbers: dict[Symbol, Dim] = {}
        self.positions: set[Symbol] = set()
        self.pointers: dict[Buffer, Access] = {}
        self._dims: dict[object, Dim] = {}
        self._accesses: dict[Access, Access] = {}
        self.kernel = replace(kernel, origins=()).map(lambda x: transform(x, self._general))

    def _general(self, part: Formula) -> Formula:
        if isinstance(part, Reduction):
            return replace(part, extents=self._shape(part.extents, part.rank))
        if not isinstance(part, Access):
            return part
        if part not in self._accesses:
            self._accesses[part] = self._general_access(part)
        return self._accesses[part]

    def _general_access(self, access: Access) -> Access:
        pattern, pointer = access.pattern, None
        offset: Dim = 0
        if twin := next((x for x, own in self.pointers.items() if _mirrors(access, own)), None):
            # Through one pointer, both get their elements from the same loads.
            pointer = twin
            offset = self._number("stride", pattern.offset - self.pointers[twin].pattern.offset)
        elif access.buffer:
            pointer = _stand_in(len(self.pointers), access.dtype, access.buffer.role is Role.INPUT)
            self.pointers[pointer] = access
        tiling, tile_strides = self._tiling, access.tile_strides
        transposed = (tiling.row_axis, 1) if tiling.is_transposing else None
        strides = (
            self._stride(stride, axis == tiling.vector_axis and not tile_strides)
            if (tiling.is_general or not tile_strides) and (axis, stride) != transposed
            else stride
            for axis, stride in enumerate(pattern.strides)
        )
        if not pointer:
            offset = self._number("first", pattern.offset)
            self.positions.update(symbols_in(offset))
        lookups = tuple(
            replace(
                x,
                length=None if x.length is None else self._number("length", x.length),
                stride=self._stride(x.stride),
            )
            for x in access.lookups
        )
        general = Pattern(self._shape(pattern.dims), strides, offset)
        if tile_strides and tiling.is_general:  # Nothing is unrolled, so only the tile has offsets.
            tiled = (tiling.row_axis, tiling.vector_axis)
            tile_strides = tuple(x if a in tiled else 0 for a, x in enumerate(tile_strides))
        return Access(pointer, general, lookups, tile_strides)

    def _shape(self, dims: Shape, first_axis: int = 0) -> Shape:
        return tuple(self._dim(dim, axis) for axis, dim in enumerate(dims, first_axis))

    def _dim(self, dim: Dim, axis: int) -> Dim:
        if isinstance(dim, int) and not self._tiling.is_general:
            return dim
        key = (dim, axis) if isinstance(dim, int) else dim
        if key not in self._dims:
            # Packed weights hold their last, partial tile in one piece.
            width = self._tiling.width(axis) if axis in self._packed_axes else 1
            self._dims[key] = self._number("count", dim // width) * width + dim % width
        return self._dims[key]

    def _stride(self, stride: Dim, is_lanewise: bool = False) -> Dim:
        is_special = stride == 0 or (is_lanewise and stride in LANE_STRIDES)
        return stride if is_special else self._number("stride", stride)

    def _number(self, kind: str, value: Dim) -> Dim:
        symbol = Symbol(f"{kind}{len(self.numbers)}")
        self.numbers[symbol] = value
        return symbol.dim


def _mirrors(a: Access, b: Access) -> bool:
    """Whether both read the same pairs of elements, in opposite orders."""
    pairs = (axis for axis, dim in enumerate(b.pattern.dims) if dim == 2 and axis in b.axes)
    return a.buffer is b.buffer and any(
        a == b.viewed(b.pattern.stepped(x, 1, 2, -1)) for x in pairs
    )


@cache
def _stand_in(place: int, dtype: DType, is_callers: bool) -> Buffer:
    return Buffer(dtype, (), Role.INPUT if is_callers else Role.TEMPORARY)


def _routine(group: list[_Template]) -> Routine:
    first = group[0]
    settled: dict[Symbol, Dim] = {}
    arguments: dict[tuple[Dim, ...], Symbol] = {}
    for symbol in first.numbers:
        values = tuple(template.numbers[symbol] for template in group)
        is_constant = len(set(values)) == 1 and isinstance(values[0], int)
        settled[symbol] = values[0] if is_constant else arguments.setdefault(values, symbol).dim

    def specialised(part: Formula) -> Formula:
        if isinstance(part, Reduction):
            return replace(part, extents=tuple(substitute(x, settled) for x in part.extents))
        return part.substitute(settled) if isinstance(part, Access) else part

    kernel = first.kernel.map(lambda formula: transform(formula, specialised))
    origins = dict.fromkeys(origin for template in group for origin in template.origins)
    sizes, positions = list(arguments.values()), frozenset(first.positions)
    return Routine(kernel, list(first.pointers), sizes, positions, list(origins))
