"""Where a model's work, memory and delay arise, by the nodes of its source."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from wavekiln.compiler.driver import scheduled
from wavekiln.compiler.options import Options
from wavekiln.compiler.summary import node_multiply_adds
from wavekiln.ir import Node, Parameter
from wavekiln.ir.graph import ancestors, regions_of
from wavekiln.ir.interface import Entry
from wavekiln.primitives import History
from wavekiln.schedule.memory.plan import MemoryPlan
from wavekiln.schedule.program.buffers import Buffer, Role, largest, typical
from wavekiln.schedule.program.steps import Finding, Kernel
from wavekiln.schedule.program.timeline import Timeline
from wavekiln.symbolic import substitute


@dataclass(frozen=True)
class LayerCost:
    name: str
    multiply_adds: int  # per run or block, zeros too; an open dim counts at a typical size
    weights: int  # one that several layers share counts for the first
    delay: int  # of its result, in input frames
    memory: int  # how many input frames back its own history reaches


@dataclass(frozen=True)
class Stay:
    """A tensor in memory, from its first step to its last."""

    nodes: tuple[str, ...]
    kind: str
    offset: int
    size: int
    first: int
    last: int
    is_output: bool


@dataclass(frozen=True)
class Anatomy:
    layers: list[LayerCost]  # in the order in which they run
    steps: int
    stays: list[Stay]  # in the arena
    state: list[Stay]
    allocated: int  # tensors without a bound, which lie outside the arena
    zero_blocks: list[Finding]


def dissect(source: Any, options: Options) -> Anatomy:
    entry, schedule = scheduled(source, options)
    plan, timeline = schedule.memory, Timeline(schedule.program.steps)
    stays = {buffer: _stay(buffer, plan, timeline) for buffer in plan.sizes}
    return Anatomy(
        _layers(entry),
        len(timeline.steps),
        [stays[buffer] for buffer in plan.lifetimes],
        [stay for buffer, stay in stays.items() if buffer not in plan.lifetimes],
        len(plan.slots),
        list(schedule.program.zero_blocks),
    )


def _layers(entry: Entry) -> list[LayerCost]:
    clock = entry.clock
    full_block = {clock.hops: int(clock.hops.high)} if clock else {}
    work: Counter[str] = Counter()
    weights: Counter[str] = Counter()
    memory: Counter[str] = Counter()
    seen: set[Node] = set()
    for node in entry.graph.nodes:
        if node.is_static:
            continue
        name, primitive = node.origin, node.primitive
        work[name] += typical(substitute(node_multiply_adds(node), full_block))
        inner = [x for region in regions_of(primitive).values() for x in region.all_nodes()]
        operands = [*(value.node for value in node.inputs), *inner]
        fresh = ancestors(operands, lambda x: x.is_static and x not in seen)
        seen.update(fresh)
        weights[name] += sum(
            x.primitive.array.size for x in fresh if isinstance(x.primitive, Parameter)
        )
        if clock and isinstance(primitive, History):
            memory[name] = max(memory[name], primitive.keep * clock.hop // primitive.rate)
    delays = dict(clock.delays) if clock else {}
    # A layer that works ahead on padding has a delay below zero, and nobody waits for it.
    return [LayerCost(x, work[x], weights[x], max(delays.get(x, 0), 0), memory[x]) for x in work]


def _stay(buffer: Buffer, plan: MemoryPlan, timeline: Timeline) -> Stay:
    """It is named after the kernel that writes it, or else after one that reads it."""
    touches = sorted(timeline.touches[buffer], key=lambda touch: not touch.is_write)
    steps = (timeline.steps[touch.time] for touch in touches)
    nodes = next((x.origins for x in steps if isinstance(x, Kernel) and x.origins), ())
    shape = (dim if (most := largest(dim)) is None else most for dim in buffer.shape)
    end = max(len(timeline.steps) - 1, 0)
    first, last = plan.lifetimes.get(buffer, (0, end))
    return Stay(
        nodes,
        f"{buffer.dtype.name} [{', '.join(map(str, shape))}]",
        plan.rings[buffer].offset if buffer in plan.rings else plan.offsets[buffer],
        plan.sizes[buffer],
        min(first, end),
        min(last, end),
        buffer.role is Role.OUTPUT,
    )
