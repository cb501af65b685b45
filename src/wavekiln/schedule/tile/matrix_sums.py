"""Recasts sums that a matrix unit could not take as they are, where that is estimated to pay."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wavekiln.schedule.cost.cycles import cycles
from wavekiln.schedule.cost.matrix_plans import matrix_plans
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.program.buffers import Buffer
from wavekiln.schedule.program.formulas import Access, Formula, map_accesses, reductions, transform
from wavekiln.schedule.program.steps import Kernel, Program, Step, blocks_of
from wavekiln.schedule.tile.matrices import faster_plan
from wavekiln.symbolic import product
from wavekiln.tensor import Pattern

MOST_UNFOLDED_TERMS = 256  # Longer windows fill their tiles well enough, and take much memory.
# Estimates assume the best layout for each kernel, and both sides of a copy cannot have theirs.
WORTHWHILE_UNFOLDING = 0.7


def recast_sums(program: Program, machine: Machine) -> Program:
    def recast(steps: Sequence[Step]) -> Iterator[Step]:
        for step in steps:
            if isinstance(step, Kernel):
                yield from (
                    x for part in _separated(step, machine) for x in _unfolded(part, machine)
                )
            else:
                blocks = {name: tuple(recast(x)) for name, x in blocks_of(step).items()}
                yield replace(step, **blocks)  # type: ignore[arg-type]

    return replace(program, steps=tuple(recast(program.steps))) if machine.matrix_unit else program


def _separated(kernel: Kernel, machine: Machine) -> list[Kernel]:
    """The unit holds one sum at a time, so a kernel with several stores some of them first."""
    kernels, rest = [], kernel
    while len(sums := reductions(rest.value)) > 1:
        stored = Access.whole(Buffer(sums[0].dtype, kernel.dims))
        kernels.append(Kernel(stored, sums[0], kernel.origins))
        rest = _replaced(rest, sums[0], stored)
    return _cheaper([*kernels, rest], kernel, machine) if kernels else [kernel]


def _unfolded(kernel: Kernel, machine: Machine) -> list[Kernel]:
    """Few channels would leave most of a tile empty, so each window is copied into one row."""
    if not (plans := matrix_plans(kernel, machine)):
        return [kernel]
    (part,), left, right = reductions(kernel.value), plans[0].left, plans[0].right
    rank, terms = part.rank, product(part.extents)
    if len(part.extents) < 2 or not isinstance(terms, int) or terms > MOST_UNFOLDED_TERMS:
        return [kernel]
    if not (flat := Pattern(part.extents, right.pattern.strides[rank:]).reshape([terms])):
        return [kernel]
    dims = [dim if axis in left.axes else 1 for axis, dim in enumerate(kernel.dims)]
    rows = Buffer(left.dtype, (*dims, terms))
    *outer, along = rows.pattern.strides
    window = [along * stride for stride in Pattern.dense(part.extents).strides]
    target = Pattern([*dims, *part.extents], [*outer, *window])
    source = Pattern(target.dims, left.pattern.strides, left.pattern.offset)
    copy = Kernel(Access(rows, target), left.viewed(source), kernel.origins)
    space = (*kernel.dims, terms)
    strides = (*right.pattern.strides[:rank], *flat.strides)
    factors = {
        left: Access(rows, rows.pattern.broadcast(space)),
        right: right.viewed(Pattern(space, strides, right.pattern.offset)),
    }
    body = map_accesses(part.body, factors.__getitem__)
    summed = _replaced(kernel, part, replace(part, extents=(terms,), body=body))
    return _cheaper([copy, summed], kernel, machine, WORTHWHILE_UNFOLDING)


def _cheaper(
    kernels: list[Kernel], old: Kernel, machine: Machine, share: float = 1
) -> list[Kernel]:
    if not any(faster_plan(x, machine) for x in kernels):
        return [old]
    new = sum(cycles(x, machine) + machine.call_cycles for x in kernels)
    return kernels if new < share * cycles(old, machine) else [old]


def _replaced(kernel: Kernel, old: Formula, new: Formula) -> Kernel:
    return replace(kernel, value=transform(kernel.value, lambda x: new if x == old else x))
