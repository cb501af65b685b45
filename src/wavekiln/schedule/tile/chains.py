"""Chains of kernels in which a strip of each needs only that strip of the others."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from wavekiln.schedule.cost.cycles import cycles
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import Buffer, Role, largest, typical
from wavekiln.schedule.program.formulas import FLOAT32, Access, map_accesses, map_space, reductions
from wavekiln.schedule.program.steps import (
    Bind,
    Check,
    Kernel,
    Loop,
    Step,
    own_accesses,
)
from wavekiln.symbolic import (
    Dim,
    Symbol,
    ceil_divide,
    dim_min,
    is_at_least,
    product,
    symbols_in,
    with_dim,
)
from wavekiln.tensor import Pattern

MOST_KERNELS = 8
NARROW_STRIPS = (1, 2, 3, 4, 6, 8, 12, 24)
WIDE_STRIPS = (3, 6, 12, 24, 48)  # These are counted in cache lines of float32.
MOST_DOUBLINGS = 8  # Past this, the working set comes from main memory whatever its size.
WORTHWHILE = 0.02  # A cut must save this share of the chain's cycles.


@dataclass(frozen=True)
class Chain:
    kernels: tuple[tuple[Kernel, int], ...]  # Each comes with the axis to cut.
    bystanders: tuple[Step, ...]  # These steps lie in between, and can go first.
    private: Mapping[Buffer, int]  # Nothing else touches these; each has an axis to cut.

    @property
    def length(self) -> Dim:
        kernel, axis = self.kernels[0]
        return kernel.dims[axis]

    def strips(self, machine: Machine) -> Sequence[int]:
        """A strip of an axis that vectors run along must hold many of them."""
        is_contiguous = any(
            x.buffer and x.stride_along(axis, x.buffer.contiguous_run()) == 1
            for x, axis in self.touches()
        )
        wide = [lines * machine.cache_line // FLOAT32.itemsize for lines in WIDE_STRIPS]
        return wide if is_contiguous else [*NARROW_STRIPS, *wide]

    def touches(self) -> Iterator[tuple[Access, int]]:
        return ((x, axis) for kernel, axis in self.kernels for x, _ in own_accesses(kernel))


def chains(
    steps: Sequence[Step], axis: int, touches: Mapping[Buffer, int], is_unbounded: bool = False
) -> Iterator[Chain]:
    """Yields ever longer chains, in which a kernel's strip needs just that strip of the others.

    One that `is_unbounded` also takes in what its later kernels need, such as their masks.
    """
    kernels: list[tuple[Kernel, int]] = []
    bystanders: list[Step] = []
    made: dict[Buffer | None, int | None] = {}
    touched = Counter[Buffer | None]()
    for step in steps:
        if isinstance(step, Check):
            bystanders.append(step)
            continue
        if not isinstance(step, Kernel) or step.store.buffer in touched:
            return
        handed = [read for read in step.reads() if read.buffer in made]
        choices: Sequence[int] = range(len(step.dims)) if kernels else [axis]
        if is_unbounded:
            length = kernels[0][0].dims[axis] if kernels else step.dims[axis]
            own = unbounded_axis(step)
            choices = [own] if own is not None and step.dims[own] == length else []
        if kernels and not handed and not (is_unbounded and choices):
            bystanders.append(step)
            continue
        own = next((a for a in choices if _can_cut(step, a, handed, made)), None)
        if own is None or len(kernels) == MOST_KERNELS * (1 + is_unbounded):
            return
        kernels.append((step, own))
        made[step.store.buffer] = _buffer_axis(step.store, own)
        touched.update(access.buffer for access, _ in own_accesses(step))
        private = {
            buffer: cut
            for buffer, cut in made.items()
            if buffer and cut is not None and is_scratch(buffer)
            if touched[buffer] == touches[buffer]
        }
        yield Chain(tuple(kernels), tuple(bystanders), private)


def memory_cycles(chain: Chain, strip: int, machine: Machine) -> float:
    """Cycles spent waiting for memory, which grow with the logarithm of the working set."""
    count = typical(chain.length) / strip
    made = {kernel.store.buffer for kernel, _ in chain.kernels}
    reads = (x.buffer for kernel, _ in chain.kernels for x in kernel.reads())
    handed = sum(map(buffer_bytes, [*chain.private, *(x for x in reads if x in made)]))
    reread = sum(map(buffer_bytes, {x.buffer for x, axis in chain.touches() if axis not in x.axes}))
    working = 2 * max(map(buffer_bytes, chain.private)) / count + reread
    # This is a batch axis, and the next cut does the rest.
    if strip == 1 and reread < handed / 100:
        working = min(working, machine.usable_second_cache)
    doublings = math.log2(1 + working) - math.log2(machine.second_cache / 2)
    slowdown = machine.cycles_per_doubling * min(max(doublings, 0), MOST_DOUBLINGS)
    per_byte = machine.cached_byte_cycles + slowdown
    calls = count * len(chain.kernels)
    return per_byte * (handed + reread * count / 3) + machine.call_cycles * calls


def total_cycles(steps: Iterable[Step], machine: Machine) -> float:
    return sum(cycles(step, machine) for step in steps if isinstance(step, Kernel))


def unbounded_axis(kernel: Kernel) -> int | None:
    """Finds the only axis without a bound, if the kernel reads no weights and fills a buffer."""
    extents = [x for part in reductions(kernel.value) for x in part.extents]
    axes = [a for a, dim in enumerate((*kernel.dims, *extents)) if largest(dim) is None]
    if len(axes) != 1 or axes[0] >= len(kernel.dims):
        return None
    has_weights = any(x.buffer and x.buffer.weight for x in kernel.reads())
    return None if has_weights or _buffer_axis(kernel.store, axes[0]) is None else axes[0]


def is_scratch(buffer: Buffer) -> bool:
    return buffer.role is Role.TEMPORARY and not buffer.is_dense


def buffer_bytes(buffer: Buffer | None) -> int:
    return typical(product(buffer.shape)) * buffer.dtype.itemsize if buffer else 0


def _can_cut(
    kernel: Kernel, axis: int, handed: Sequence[Access], made: Mapping[Buffer | None, int | None]
) -> bool:
    reads = kernel.reads()
    # Weights must stay whole to be packed.
    cuts_weights = any(x.buffer and x.buffer.weight and axis in x.axes for x in reads)
    is_in_place = any(x.buffer is kernel.store.buffer for x in reads) or kernel.store.lookups
    return not (cuts_weights or is_in_place) and all(
        made[x.buffer] is not None and _buffer_axis(x, axis) == made[x.buffer] for x in handed
    )


def _buffer_axis(access: Access, axis: int) -> int | None:
    """The axis of a buffer that this axis of a kernel, and no other, runs along."""
    buffer, pattern = access.buffer, access.pattern
    if not buffer or access.lookups:
        return None
    steps = list(zip(pattern.dims, pattern.strides, strict=True))
    others = [step for a, step in enumerate(steps) if a != axis and step[0] != 1]
    for own, step in enumerate(zip(buffer.shape, buffer.pattern.strides, strict=True)):
        if step == steps[axis] and step[0] != 1:
            if buffer.is_dense:
                return own if _pass_by(others, pattern.offset, *step) else None
            moving = symbols_in(*(stride for _, stride in others), pattern.offset)
            return None if buffer.stride_symbols[own] in moving else own
    return None


def _pass_by(others: Sequence[tuple[Dim, Dim]], offset: Dim, length: Dim, stride: Dim) -> bool:
    """Whether other steps through dense memory stay within one position of an axis, or leap it."""
    inner = [(dim, step) for dim, step in others if step % (length * stride) != 0]
    reach = sum((dim - 1) * step for dim, step in inner)
    is_forward = all(is_at_least(step, 0) for _, step in inner)
    return offset % (length * stride) == 0 and is_forward and is_at_least(stride - 1, reach)


def shrunk_to(buffer: Buffer, axis: int, length: int) -> Buffer:
    """The ends of a strip are not the padding, so rows cannot share them."""
    margin = buffer.margin if buffer.margin and buffer.margin[0] != axis else None
    shape = with_dim(buffer.shape, axis, length)
    return replace(buffer, shape=shape, margin=margin, stride_symbols={})


def moved_to(access: Access, shrunk: Mapping[Buffer, Buffer]) -> Access:
    if not access.buffer or not (new := shrunk.get(access.buffer)):
        return access
    strides = {x: new.pattern.strides[a] for a, x in access.buffer.stride_symbols.items()}
    return replace(access.substitute(strides), buffer=new)


def looped(chain: Chain, strip: int) -> Loop:
    index, body = Symbol.fresh("strip"), list[Step]()
    start = index.dim * strip
    count: Dim = strip
    if chain.length % strip != 0:
        rows = Symbol.fresh("rows", 1, strip)
        body.append(Bind(rows, dim_min(strip, chain.length - start)))
        count = rows.dim
    shrunk = {old: shrunk_to(old, axis, strip) for old, axis in chain.private.items()}

    def moved(access: Access) -> Access:
        return moved_to(access, shrunk)

    def cut(kernel: Kernel, axis: int) -> Kernel:
        def view(access: Access) -> Pattern:
            return access.pattern.stepped(axis, 0 if access.buffer in shrunk else start, count)

        rank = len(kernel.dims)
        return kernel.map(lambda x: map_accesses(map_space(x, rank, rank, view), moved))

    body += [cut(kernel, axis) for kernel, axis in chain.kernels]
    return Loop(index, 0, ceil_divide(chain.length, strip), tuple(body), is_independent=True)
