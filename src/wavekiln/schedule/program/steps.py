"""A program: the steps that one run takes."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias, cast

from wavekiln.ir import Array
from wavekiln.primitives import PackedCall
from wavekiln.schedule.program.buffers import Buffer
from wavekiln.schedule.program.formulas import (
    Access,
    Formula,
    Reduction,
    accesses,
    map_accesses,
    map_space,
    transform,
)
from wavekiln.schedule.program.tiles import UNTILED, Tiling
from wavekiln.symbolic import Dim, Shape, Symbol
from wavekiln.tensor import Pattern


@dataclass(frozen=True)
class Kernel:
    """Stores `value` at every index of `store`, with one loop per axis, the first outermost."""

    store: Access
    value: Formula
    origins: tuple[str, ...] = ()
    tiling: Tiling = UNTILED

    @property
    def dims(self) -> Shape:
        return self.store.pattern.dims

    def reads(self) -> list[Access]:
        return [x for part in (*self.store.children, self.value) for x in accesses(part)]

    def map(self, change: Callable[[Formula], Formula]) -> Kernel:
        return replace(self, store=cast(Access, change(self.store)), value=change(self.value))

    def respaced(self, view: Callable[[Pattern], Pattern]) -> Kernel:
        """Applies `view` to the output axes of every access."""
        ranks = (len(self.dims), view(self.store.pattern).rank)
        return self.map(lambda x: map_space(x, *ranks, lambda access: view(access.pattern)))

    def map_reductions(self, change: Callable[[Reduction], Reduction]) -> Kernel:
        def visit(part: Formula) -> Formula:
            return change(part) if isinstance(part, Reduction) else part

        return replace(self, value=transform(self.value, visit))


@dataclass(frozen=True)
class SortRows:
    """Both accesses are dense; `indices` gets the start of the order of each row of `keys`."""

    keys: Access
    indices: Access
    is_descending: bool


@dataclass(frozen=True)
class Invoke:
    """Calls a custom operator on dense buffers. `message` keeps the text of a failure."""

    call: PackedCall
    operands: tuple[Access, ...]
    results: tuple[Access, ...]
    message: Access


@dataclass(frozen=True)
class Bind:
    symbol: Symbol
    source: Dim | Access


@dataclass(frozen=True)
class Check:
    margin: Dim
    problem: str


@dataclass(frozen=True)
class MaskHistory:
    """Puts a history's padding over the junk among its new frames."""

    frames: Access


@dataclass(frozen=True)
class Loop:
    index: Symbol
    first: Dim
    count: Dim
    body: tuple[Step, ...]
    condition: Access | None = None  # It is read before each pass; `index` keeps its last value.
    is_independent: bool = False  # No pass reads what another wrote.


@dataclass(frozen=True)
class Choice:
    condition: Access
    then: tuple[Step, ...]
    otherwise: tuple[Step, ...]
    is_repair: bool = False  # If so, `otherwise` hardly ever runs.


@dataclass(frozen=True)
class Task:
    body: tuple[Step, ...]


@dataclass(frozen=True)
class Parallel:
    """Its tasks may run in any order or side by side: none touches what another writes."""

    tasks: tuple[Task, ...]


Step: TypeAlias = (
    Kernel | SortRows | Invoke | Bind | Check | MaskHistory | Loop | Choice | Parallel | Task
)


class Form(enum.IntEnum):
    """How much of a program is settled. A stage takes only the form that it can work on."""

    LOWERED = enum.auto()  # Weights are as the model has them, and strides are symbols.
    STORED = enum.auto()  # Weights have their final types.
    LAID_OUT = enum.auto()  # Strides are real.
    TILED = enum.auto()


@dataclass(frozen=True)
class Finding:
    """The zero blocks of one sum's weights."""

    origins: tuple[str, ...]
    block: tuple[int, int]
    density: float  # This share of the blocks is not zero.
    is_used: bool
    # This marks the blocks that are not zero, by rows.
    mask: Array = field(compare=False, repr=False)


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    form: Form = Form.LOWERED
    zero_blocks: tuple[Finding, ...] = ()


def blocks_of(step: Step) -> dict[str, tuple[Step, ...]]:
    match step:
        case Loop() | Task():
            return {"body": step.body}
        case Parallel():
            return {"tasks": step.tasks}
        case Choice():
            return {"then": step.then, "otherwise": step.otherwise}
    return {}


def all_steps(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for block in blocks_of(step).values():
            yield from all_steps(block)


def repair_ids(steps: Sequence[Step]) -> set[int]:
    """The identities of the steps that only a repair runs."""
    repairs = (x for x in all_steps(steps) if isinstance(x, Choice) and x.is_repair)
    return {id(step) for repair in repairs for step in all_steps(repair.otherwise)}


def own_accesses(step: Step) -> list[tuple[Access, bool]]:
    """Each access outside nested blocks, and whether it writes."""
    match step:
        case Kernel():
            return [*((read, False) for read in step.reads()), (step.store, True)]
        case SortRows(keys, indices):
            return [(keys, False), (indices, True)]
        case Invoke(_, operands, results, message):
            return [*((x, False) for x in operands), *((x, True) for x in (*results, message))]
    return [(item, False) for item in vars(step).values() if isinstance(item, Access)]


def touch_counts(steps: Sequence[Step]) -> Counter[Buffer]:
    return Counter(x.buffer for step in all_steps(steps) for x, _ in own_accesses(step) if x.buffer)


def map_steps(steps: Sequence[Step], change: Callable[[Step], Step | None]) -> tuple[Step, ...]:
    """`change` sees the steps in order, each before those inside it; None drops one."""
    result = []
    for old in steps:
        if (step := change(old)) is not None:
            blocks = {name: map_steps(block, change) for name, block in blocks_of(step).items()}
            result.append(replace(step, **blocks) if blocks else step)  # type: ignore[arg-type]
    return tuple(result)


def with_accesses(step: Step, change: Callable[[Access], Access]) -> Step:
    if isinstance(step, Kernel):
        return step.map(lambda formula: map_accesses(formula, change))
    if isinstance(step, Invoke):
        operands, results = (tuple(map(change, x)) for x in (step.operands, step.results))
        return Invoke(step.call, operands, results, change(step.message))
    changed = {name: change(x) for name, x in vars(step).items() if isinstance(x, Access)}
    return replace(step, **changed)  # type: ignore[arg-type]


def with_buffers(program: Program, changed: Mapping[Buffer, Buffer]) -> Program:
    """Each new buffer must have the old one's stride symbols."""

    def moved(access: Access) -> Access:
        new = changed.get(access.buffer) if access.buffer else None
        return replace(access, buffer=new) if new else access

    def visit(step: Step) -> Step:
        is_concerned = any(access.buffer in changed for access, _ in own_accesses(step))
        return with_accesses(step, moved) if is_concerned else step

    if not changed:
        return program
    outputs = tuple(changed.get(x, x) for x in program.outputs)
    return replace(program, steps=map_steps(program.steps, visit), outputs=outputs)
