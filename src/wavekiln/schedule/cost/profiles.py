"""What the cost of a kernel depends on, without its addresses."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import is_guessed, typical
from wavekiln.schedule.program.formulas import (
    Access,
    Apply,
    Formula,
    Reduction,
    accesses,
    has_reduction,
    reductions,
    walk,
)
from wavekiln.schedule.program.steps import Kernel
from wavekiln.schedule.program.tiles import HELD_TAPS
from wavekiln.symbolic import Shape, ceil_divide, product

MOST_SLIDING_TAPS = 128


@dataclass(frozen=True)
class Site:
    """A place in a formula that reads or writes memory."""

    axes: frozenset[int]
    itemsize: int
    is_weight: bool
    share: float = 1  # Sums in one loop share their loads.


@dataclass(frozen=True)
class Work:
    """One reduction's body, or all that lies outside the reductions."""

    extents: tuple[int, ...]
    operations: int
    sites: tuple[Site, ...]
    unpacking: int = 0  # All rows share these operations on the weights.


@dataclass(frozen=True)
class Profile:
    dims: tuple[int, ...]
    is_open: tuple[bool, ...]
    guessed: frozenset[int]  # These axes may well be much shorter.
    works: tuple[Work, ...]
    sums: int  # So many sums are alive at once.
    untiled: frozenset[int]  # The span of a sum changes along these axes.
    slides: tuple[tuple[int, int], ...]  # Windows overlap along these axes, with these steps.


def sites(kernel: Kernel) -> list[Access]:
    return [access for group in _access_groups(kernel) for access in group]


def profile_of(kernel: Kernel, machine: Machine) -> Profile:
    sums, costs = reductions(kernel.value), dict(machine.function_costs)
    counts: list[tuple[Shape, int, int]] = [((), _operations(kernel.value, costs), 0)]
    for part in sums:
        unpacking = _unpacking(part)
        operations = len(part.terms) if unpacking else max(_operations(part.body, costs), 1)
        counts.append((_usual_extents(part), operations, unpacking))
    groups = list(zip(counts, _access_groups(kernel), strict=True))
    readers = Counter((x, extents) for (extents, *_), group in groups if extents for x in group)
    works = tuple(
        Work(
            tuple(max(typical(x), 1) for x in extents),
            operations,
            tuple(_site(x, readers[x, extents]) for x in group),
            unpacking,
        )
        for (extents, operations, unpacking), group in groups
    )
    return Profile(
        tuple(max(typical(dim), 1) for dim in kernel.dims),
        tuple(not isinstance(dim, int) for dim in kernel.dims),
        frozenset(axis for axis, dim in enumerate(kernel.dims) if is_guessed(dim)),
        works,
        sum(not has_reduction(part.initial) for part in sums),
        frozenset(axis for part in sums for end in part.span for axis in end.axes),
        _slides(sums[0]) if len(sums) == 1 else (),
    )


def _site(access: Access, readers: int) -> Site:
    is_weight = bool(access.buffer and access.buffer.weight)
    return Site(access.axes, access.dtype.itemsize, is_weight, 1 / max(readers, 1))


def _access_groups(kernel: Kernel) -> list[list[Access]]:
    outside = [kernel.store, *accesses(kernel.value, into_bodies=False)]
    return [outside, *(accesses(part.body) for part in reductions(kernel.value))]


def _operations(formula: Formula, costs: Mapping[str, int]) -> int:
    """Widening counts as part of a load."""
    steps = (part for part in walk(formula, into_bodies=False) if isinstance(part, Apply))
    return sum(
        costs.get(step.function, 1)
        for step in steps
        if not (step.function == "cast" and isinstance(step.operands[0], Access))
    )


def _unpacking(part: Reduction) -> int:
    """Only packed weights are computed in a kernel: by a shift, a cast and two multiply-adds."""
    factors = [term.children[-1] for term in part.terms if isinstance(term, Apply)]
    is_packed = bool(factors) and all(
        isinstance(x, Apply)
        and x.function == "add"
        and all(read.buffer and read.buffer.weight for read in accesses(x))
        for x in factors
    )
    return (4 * len(factors) - 2) * is_packed


def _usual_extents(part: Reduction) -> Shape:
    if not part.span:
        return part.extents
    (starts,) = accesses(part.span[0])
    rows = product(starts.pattern.dims[axis] for axis in starts.axes)
    return (ceil_divide(part.extents[0], rows), *part.extents[1:])


def _slides(part: Reduction) -> tuple[tuple[int, int], ...]:
    taps, read = part.extents[-1], accesses(part.body)
    if part.span or not isinstance(taps, int) or taps > MOST_SLIDING_TAPS:
        return ()
    found = []
    for axis in range(part.rank):
        moving = [access.pattern.strides for access in read if axis in access.axes]
        if len(moving) == 1:
            found += [
                (axis, n)
                for n in range(1, min(taps, HELD_TAPS))
                if moving[0][axis] == n * moving[0][-1]
            ]
    return tuple(found)
