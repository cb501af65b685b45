"""Strips whose chain starts before a window, such as a pointwise layer before a depthwise one.

Each strip makes the rows that its windows cover, padding included, so neighbours make the rows
between them twice. In return the wide tensor under the windows never leaves the cache.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import cast

from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import Buffer, typical
from wavekiln.schedule.program.formulas import Access
from wavekiln.schedule.program.steps import Bind, Kernel, Loop, Step, with_accesses
from wavekiln.schedule.tile.chains import (
    WORTHWHILE,
    Chain,
    buffer_bytes,
    chains,
    is_scratch,
    looped,
    memory_cycles,
    moved_to,
    shrunk_to,
    total_cycles,
)
from wavekiln.symbolic import Dim, Symbol, clamp, substitute, with_dim
from wavekiln.tensor import Pattern

MOST_OVERLAP = 1 / 3  # At most this share of a strip's rows is made twice.


@dataclass(frozen=True)
class _Windows:
    """How a kernel's axis moves over one axis of a buffer."""

    buffer: Buffer
    axis: int  # The windows slide along this axis of the buffer.
    step: int
    reach: int  # The first position reads rows up to this one.

    @property
    def stride(self) -> Symbol:
        return self.buffer.stride_symbols[self.axis]

    def rows_of(self, offset: Dim) -> Dim:
        return _coefficient(offset, self.stride)

    def span(self, positions: int) -> int:
        return (positions - 1) * self.step + self.reach + 1


def halo_cut(
    steps: Sequence[Step], touches: Mapping[Buffer, int], machine: Machine
) -> tuple[int, Loop] | None:
    """A loop that replaces so many of the first steps, if one pays."""
    kernels = cast(list[Kernel], list(takewhile(lambda x: isinstance(x, Kernel), steps)))
    buffer = kernels[0].store.buffer if kernels else None
    if not buffer or not is_scratch(buffer) or buffer_bytes(buffer) < machine.usable_second_cache:
        return None
    writers = list(takewhile(lambda x: x.store.buffer is buffer, kernels))
    rest = kernels[len(writers) :]
    reads = [x for x in rest[0].reads() if x.buffer is buffer] if rest else []
    if not reads or touches[buffer] != len(writers) + len(reads):
        return None
    # The next tensor with padding is left to start a chain of its own.
    stores = Counter(x.store.buffer for x in rest)
    stores.update(x.buffer for writer in writers for x in writer.reads())  # These must not change.
    rest = list(takewhile(lambda x: stores[x.store.buffer] == 1, rest))
    options = [
        option
        for axis in range(len(rest[0].dims) if rest else 0)
        if (windows := _windows(reads, axis))
        for option in _options(writers, windows, list(chains(rest, axis, touches)), machine)
    ]
    gain, count, loop = max(options, key=lambda option: option[0], default=(0, 0, None))
    return (count, loop) if loop and gain > 0 else None


def _windows(reads: Sequence[Access], axis: int) -> _Windows | None:
    buffer = cast(Buffer, reads[0].buffer)
    for own, symbol in buffer.stride_symbols.items():
        moves = [[_coefficient(x, symbol) for x in read.pattern.strides] for read in reads]
        step = moves[0][axis]
        if (own,) not in buffer.runs() or not isinstance(step, int) or step < 1:
            continue
        reaches = []
        for read, move in zip(reads, moves, strict=True):
            others = [
                (n, m)
                for a, (n, m) in enumerate(zip(read.pattern.dims, move, strict=True))
                if a != axis
            ]
            is_forward = all(isinstance(m, int) and m >= 0 for _, m in others)
            if read.lookups or not is_forward or read.pattern.strides[axis] != step * symbol.dim:
                return None
            reaches.append(
                _coefficient(read.pattern.offset, symbol) + sum((n - 1) * m for n, m in others)
            )
        if all(isinstance(x, int) for x in reaches) and max(cast(list[int], reaches)) >= step:
            return _Windows(buffer, own, step, max(cast(list[int], reaches)))
    return None


def _options(
    writers: Sequence[Kernel], windows: _Windows, found: Sequence[Chain], machine: Machine
) -> Iterator[tuple[float, int, Loop]]:
    """Yields, for each length of strip, the cycles gained, the steps replaced and the loop."""
    axes = [_axis_along(x, windows) for x in writers]
    found = [x for x in found if not x.bystanders]
    if not found or None in axes:
        return
    chain = max(found, key=lambda x: len(x.private))
    cut = list(zip(writers, cast(list[int], axes), strict=True))
    tall = (x for x in cut if x[0].dims[x[1]] != 1)  # The others run in one strip only.
    whole = Chain((*chain.kernels, *tall), (), {**chain.private, windows.buffer: windows.axis})
    length, before = typical(chain.length), total_cycles((x for x, _ in whole.kernels), machine)

    def saved(chain: Chain, strip: int) -> float:
        return memory_cycles(chain, length, machine) - memory_cycles(chain, strip, machine)

    strips = [x for x in whole.strips(machine) if 2 * x <= length]
    without = max([0, *(saved(chain, x) for x in strips if chain.private)])
    fitting = [x for x in strips if x * windows.step >= (1 - MOST_OVERLAP) * windows.span(x)]
    for strip in sorted(fitting, key=lambda x: -saved(whole, x))[:3]:
        loop = _with_halo(looped(chain, strip), strip, cut, windows)
        lost = total_cycles(loop.body, machine) * length / strip - before
        gain = saved(whole, strip) - without - lost - WORTHWHILE * before
        yield gain, len(writers) + len(chain.kernels), loop


def _axis_along(writer: Kernel, windows: _Windows) -> int | None:
    """The writer's axis that runs along the rows, or one of a single position if it fills one."""
    strides, reads = writer.store.pattern.strides, writer.reads()
    moving = [a for a, stride in enumerate(strides) if windows.rows_of(stride) != 0]
    single = [a for a, dim in enumerate(writer.dims) if dim == 1]
    if writer.store.lookups or not (moving or single):
        return None
    axis = (moving or single)[0]
    is_plain = not moving or (len(moving) == 1 and strides[axis] == windows.stride.dim)
    # Weights must stay whole to be packed.
    cuts_weights = any(x.buffer and x.buffer.weight and axis in x.axes for x in reads)
    return axis if is_plain and not cuts_weights else None


def _with_halo(
    loop: Loop, strip: int, writers: Sequence[tuple[Kernel, int]], windows: _Windows
) -> Loop:
    start, span = loop.index.dim * strip * windows.step, windows.span(strip)
    making: list[Step] = []
    for writer, axis in writers:
        making += _clipped(writer, axis, start, span, windows)
    shrunk = {windows.buffer: shrunk_to(windows.buffer, windows.axis, span)}

    def rebased(access: Access) -> Access:
        if access.buffer is not windows.buffer:
            return access
        pattern = access.pattern
        offset = pattern.offset - start * windows.stride.dim
        return moved_to(access.viewed(Pattern(pattern.dims, pattern.strides, offset)), shrunk)

    return replace(loop, body=tuple(with_accesses(x, rebased) for x in (*making, *loop.body)))


def _clipped(writer: Kernel, axis: int, start: Dim, span: int, windows: _Windows) -> list[Step]:
    """The part of a writer that falls within `span` rows from `start`, which may be none."""
    length, own = writer.dims[axis], windows.rows_of(writer.store.pattern.offset)
    first, end = (clamp(edge - own, 0, length) for edge in (start, start + span))
    rows = Symbol.fresh("rows", 0, min(length, span) if isinstance(length, int) else span)
    kernel = writer.respaced(lambda pattern: pattern.stepped(axis, first, rows.dim))
    # A writer of one row has no stride there.
    pattern = kernel.store.pattern
    strides = with_dim(pattern.strides, axis, windows.stride.dim)
    kernel = replace(
        kernel, store=kernel.store.viewed(Pattern(pattern.dims, strides, pattern.offset))
    )
    return [Bind(rows, end - first), kernel]


def _coefficient(dim: Dim, stride: Symbol) -> Dim:
    return substitute(dim, {stride: 1}) - substitute(dim, {stride: 0})
