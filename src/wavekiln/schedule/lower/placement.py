"""Removes copies by letting producers write where the copy would have.

That is how results land directly in a concat, a pad, a history, a carry or an output.
"""

from dataclasses import replace

from wavekiln.schedule.program.buffers import Buffer, Reshaper, Role, Ties, typical
from wavekiln.schedule.program.formulas import Access, accesses, reductions
from wavekiln.schedule.program.steps import (
    Bind,
    Kernel,
    Program,
    Step,
    map_steps,
    with_accesses,
    with_buffers,
)
from wavekiln.schedule.program.timeline import Timeline, Touch
from wavekiln.symbolic import Dim, Symbol, product, symbols_in
from wavekiln.tensor import Pattern


def place_producers(program: Program) -> Program:
    placer = _Placer(Timeline(program.steps))
    # Last copy first, so that a chain of copies collapses into its final destination.
    for time in reversed(range(len(placer.timeline.steps))):
        placer.try_to_remove(time)

    def moved(step: Step) -> Step | None:
        step = with_accesses(step, placer.resolve)
        return None if isinstance(step, Kernel) and step.store == step.value else step

    changed = {x: placer.current(x) for x in (*placer.ties, *placer.mutable)}
    return with_buffers(replace(program, steps=map_steps(program.steps, moved)), changed)


class _Placer:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.homes: dict[Buffer, Access] = {}
        self.ties: Ties = {}
        self.mutable: set[Buffer] = set()  # These have taken in a mutable buffer.
        self.bound_at = {s.symbol: t for t, s in enumerate(timeline.steps) if isinstance(s, Bind)}

    def current(self, buffer: Buffer) -> Buffer:
        """Returns the buffer as the copies that were removed so far leave it."""
        is_mutable = buffer.is_mutable or buffer in self.mutable
        return replace(buffer.tied(self.ties.get(buffer, ())), is_mutable=is_mutable)

    def resolve(self, access: Access) -> Access:
        while access.buffer in self.homes:
            access = _moved(access, access.buffer, self.homes[access.buffer])
        return access

    def try_to_remove(self, time: int) -> None:
        copy = self.timeline.steps[time]
        if not (isinstance(copy, Kernel) and isinstance(copy.value, Access)):
            return
        source, target = self.resolve(copy.value), self.resolve(copy.store)
        buffer, host = source.buffer, target.buffer
        if buffer is None or host is None or buffer is host or source.lookups or target.lookups:
            return
        if buffer.role is not Role.TEMPORARY or buffer.is_dense:
            return
        if host.history and host.history.hides_frames:
            return
        reshaper = Reshaper()
        home = _home(self.current(buffer), source.pattern, target, reshaper)
        if home is None or not self.can_share(buffer, home, time):
            return
        reshaper.commit(self.ties)
        self.homes[buffer] = home
        if self.current(buffer).is_mutable:
            self.mutable.add(host)
        for touch in self.timeline.touches.pop(buffer):
            self.timeline.touches[host].append(
                replace(touch, access=_moved(touch.access, buffer, home))
            )

    def can_share(self, buffer: Buffer, home: Access, time: int) -> bool:
        """Whether `buffer` can live at `home`, to which it is copied at `time`."""
        assert home.buffer
        first, last = self.timeline.span(buffer)
        block = self.timeline.block(time)
        if first not in block or last not in block:
            return False
        if any(t.is_write and t.time > time for t in self.timeline.touches[buffer]):
            return False
        # Each side of a branch gives the buffer's own sizes their values before it writes.
        sizes = set(symbols_in(*home.buffer.shape)).difference(symbols_in(*buffer.shape))
        if any(self.bound_at.get(symbol, -1) > first for symbol in sizes):
            return False
        if not self.current(home.buffer).is_mutable:
            return True
        if self.would_race(buffer, home):
            return False
        return not any(
            (first <= touch.time < time or (touch.is_write and time < touch.time <= last))
            and _may_overlap(touch.access, home)
            and not (touch.time == first and self.is_in_place(touch, buffer, home))
            for touch in self.timeline.touches[home.buffer]
        )

    def would_race(self, buffer: Buffer, home: Access) -> bool:
        """Whether one task would write what another touches, were `buffer` to live at `home`."""
        assert home.buffer
        timeline = self.timeline
        return timeline.has_tasks and any(
            (own.is_write or other.is_write)
            and timeline.are_concurrent(own.time, other.time)
            and _may_overlap(other.access, home)
            for own in timeline.touches[buffer]
            for other in timeline.touches[home.buffer]
        )

    def is_in_place(self, read: Touch, buffer: Buffer, home: Access) -> bool:
        """Whether a kernel reads each element of `home` only to compute that same element."""
        kernel = self.timeline.steps[read.time]
        if not isinstance(kernel, Kernel) or read.is_write or read.access.lookups:
            return False
        store = self.resolve(kernel.store)
        summed = (x for part in reductions(kernel.value) for x in accesses(part.body))
        return (
            store.buffer is buffer
            and _moved(store, buffer, home) == read.access
            and read.access not in map(self.resolve, summed)
        )


def _home(buffer: Buffer, read: Pattern, target: Access, reshaper: Reshaper) -> Access | None:
    """Where each element of `buffer` goes, if `read` covers it exactly once."""
    read = buffer.in_row_major(read)
    # An open dim that is usually 1, such as a batch, ties with the axis outside it.
    reach = [(typical(x), typical(n)) for x, n in zip(read.strides, read.dims, strict=True)]
    order = sorted(range(read.rank), key=reach.__getitem__, reverse=True)
    ordered = read.permute(order)
    if ordered != Pattern.dense(ordered.dims) or read.size != product(buffer.shape):
        return None
    runs = [product(buffer.shape[axis] for axis in run) for run in buffer.runs()]
    tied = reshaper.reshape(target.buffer, target.pattern.permute(order), runs)
    pattern = tied and tied.reshape(buffer.shape)
    return target.viewed(pattern) if pattern else None


def _moved(access: Access, buffer: Buffer, home: Access) -> Access:
    strides: dict[Symbol, Dim] = {
        symbol: home.pattern.strides[axis] for axis, symbol in buffer.stride_symbols.items()
    }
    access = access.substitute(strides)
    dims, offset = access.pattern.dims, access.pattern.offset + home.pattern.offset
    return Access(home.buffer, Pattern(dims, access.pattern.strides, offset), access.lookups)


def _may_overlap(first: Access, second: Access) -> bool:
    assert first.buffer
    a, b = (first.buffer.in_row_major(access.pattern) for access in (first, second))
    is_symbolic = any(symbols_in(*a.dims, *a.strides, a.offset, *b.dims, *b.strides, b.offset))
    return bool(first.lookups) or is_symbolic or a.overlaps(b)
