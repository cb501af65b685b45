"""Memory that kernels read and write.

A buffer's strides stay symbols until the layout stage, so views compose before anyone has decided
which axis is contiguous. A reshape that merges two axes ties them: they must stay neighbours.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TypeAlias

from wavekiln.ir import DType, Value
from wavekiln.primitives import History
from wavekiln.symbolic import Dim, Shape, Symbol, bounds, evaluate, substitute, symbols_in
from wavekiln.tensor import Pattern

# What an open dim is taken to be wherever speed, and never correctness, depends on it.
TYPICAL_LENGTH = 128
LONGEST_TYPICAL_LENGTH = 1024


class Role(enum.Enum):
    TEMPORARY = enum.auto()
    INPUT = enum.auto()
    OUTPUT = enum.auto()
    WEIGHT = enum.auto()
    STATE = enum.auto()
    HISTORY = enum.auto()


@dataclass(frozen=True)
class Layout:
    extents: Shape  # Their product is the number of elements, with the gaps.
    time_stride: int = 0  # A history's frames lie so many elements apart.
    pitch: int = 0  # A history's rows lie so many frames apart.


@dataclass(frozen=True, eq=False)
class Buffer:
    """A stage that learns something of a buffer puts a new one in its place."""

    dtype: DType
    shape: Shape
    role: Role = Role.TEMPORARY
    is_dense: bool = False  # If so, it is row-major whatever the layout stage would prefer.
    is_mutable: bool = False  # Some element is written again after it has been read.
    weight: Value | None = None
    is_arranged: bool = False  # If so, a weight's order is final, and tiles must suit it.
    history: History | None = None
    ties: frozenset[int] = frozenset()  # Each of these axes lies just outside the next one.
    # An axis, and how many places at each of its ends hold one constant. Rows can share those.
    margin: tuple[int, int] | None = None
    innermost: tuple[int, ...] = ()  # This run of axes is contiguous, once one is chosen.
    layout: Layout | None = None  # It comes with real strides; a dense buffer needs none.
    # If this is left empty, the buffer gets new symbols.
    stride_symbols: Mapping[int, Symbol] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (self.is_dense or self.stride_symbols):
            symbols = {a: Symbol.fresh("stride") for a, dim in enumerate(self.shape) if dim != 1}
            object.__setattr__(self, "stride_symbols", symbols)

    @cached_property
    def pattern(self) -> Pattern:
        if not self.stride_symbols:
            return Pattern.dense(self.shape)
        symbols = map(self.stride_symbols.get, range(len(self.shape)))
        return Pattern(self.shape, (symbol.dim if symbol else 0 for symbol in symbols))

    @property
    def extents(self) -> Shape:
        return self.layout.extents if self.layout else self.shape

    def tied(self, axes: Collection[int]) -> Buffer:
        return replace(self, ties=self.ties.union(axes))

    def runs(self) -> list[tuple[int, ...]]:
        """The axes of more than one element, with tied ones together."""
        runs: list[tuple[int, ...]] = []
        for axis in self.stride_symbols:
            is_tied = bool(runs) and runs[-1][-1] in self.ties
            runs.append((*runs.pop(), axis) if is_tied else (axis,))
        return runs

    def contiguous_run(self) -> tuple[int, ...]:
        runs = self.runs()
        return next(
            (run for run in runs if set(run) & set(self.innermost)), runs[-1] if runs else ()
        )

    def in_row_major(self, pattern: Pattern) -> Pattern:
        """A pattern of this buffer as if that were dense; overlap is the same in any layout."""
        strides = Pattern.dense(self.shape).strides
        return pattern.substitute({s: strides[axis] for axis, s in self.stride_symbols.items()})


# The axes of each buffer that a stage has tied so far.
Ties: TypeAlias = dict[Buffer, set[int]]


class Reshaper:
    """Reshapes patterns of buffers, and ties their axes only once all have succeeded."""

    def __init__(self) -> None:
        self._ties: list[tuple[Buffer, int]] = []

    def reshape(
        self, buffer: Buffer | None, pattern: Pattern, dims: Sequence[Dim]
    ) -> Pattern | None:
        if buffer is None:
            return pattern.reshape(dims)
        return pattern.reshape(dims, lambda outer, inner: self._can_equal(buffer, outer, inner))

    def commit(self, ties: Ties) -> None:
        for buffer, axis in self._ties:
            ties.setdefault(buffer, set()).add(axis)

    def _can_equal(self, buffer: Buffer, outer: Dim, inner: Dim) -> bool:
        if outer == inner:
            return True
        mentioned = set(symbols_in(outer, inner))
        involved = [axis for axis, s in buffer.stride_symbols.items() if s in mentioned]
        axes = [a for a in buffer.stride_symbols if involved and involved[0] <= a <= involved[-1]]
        if len(axes) < 2 or (buffer.history and buffer.history.axis in axes[1:]):
            return False  # A history's rows are longer than its time axis.
        tied: dict[Symbol, Dim] = {}
        stride: Dim = buffer.stride_symbols[axes[-1]].dim
        for axis, following in zip(axes[-2::-1], axes[:0:-1], strict=True):
            tied[buffer.stride_symbols[axis]] = stride = stride * buffer.shape[following]
        if substitute(outer - inner, tied) != 0:
            return False
        self._ties.extend((buffer, axis) for axis in axes[:-1])
        return True


def largest(dim: Dim) -> int | None:
    """The upper bound, if there is one."""
    high = bounds(dim)[1]
    return None if math.isinf(high) else max(int(high), 0)


@lru_cache(maxsize=1 << 12)
def typical(dim: Dim) -> int:
    return evaluate(dim, {symbol: _typical_value(symbol) for symbol in symbols_in(dim)})


def is_guessed(dim: Dim) -> bool:
    """Whether its typical value is only a guess. That of a stream's block is its bound."""
    return any(map(_is_guessed, symbols_in(dim)))


def _is_guessed(symbol: Symbol) -> bool:
    return math.isinf(symbol.high) or bool(symbol.usual)


def _typical_value(symbol: Symbol) -> int:
    if _is_guessed(symbol):
        return int(min(symbol.usual or TYPICAL_LENGTH, symbol.high))
    return int(max(symbol.low, min(symbol.high, LONGEST_TYPICAL_LENGTH)))
