"""Gives every buffer its place: in the weights file, the instance, or memory from the hook."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import cast

from wavekiln.errors import UnsupportedError
from wavekiln.schedule.memory.arena import Block, arrange, extent, peak
from wavekiln.schedule.memory.layout import ALIGNMENT
from wavekiln.schedule.memory.rings import Ring, aligned, place_histories, total_size
from wavekiln.schedule.program.buffers import Buffer, Role, largest
from wavekiln.schedule.program.steps import Program
from wavekiln.schedule.program.timeline import Timeline
from wavekiln.symbolic import Shape, product

__all__ = ["MemoryPlan", "Ring", "aligned", "plan_memory"]

MOST_BYTES = 16 << 30  # This limits an instance, and also the weights.


@dataclass
class MemoryPlan:
    """Offsets are in bytes: into the state (carries, then rings), or else into the arena."""

    weights: dict[Buffer, int] = field(default_factory=dict)
    offsets: dict[Buffer, int] = field(default_factory=dict)
    rings: dict[Buffer, Ring] = field(default_factory=dict)
    slots: dict[Buffer, int] = field(default_factory=dict)  # Buffers without a bound share these.
    # This covers all buffers in `offsets` and `rings`.
    sizes: dict[Buffer, int] = field(default_factory=dict)
    # Only the arena's buffers have one.
    lifetimes: dict[Buffer, tuple[int, int]] = field(default_factory=dict)
    weight_bytes: int = 0
    carried_bytes: int = 0
    state_bytes: int = 0
    arena_bytes: int = 0
    live_bytes: int = 0  # The arena's tensors hold at most this much at once, without any padding.


def plan_memory(program: Program, is_tight: bool = False, pointer_bits: int = 64) -> MemoryPlan:
    """`is_tight` saves memory on histories."""
    timeline, plan = Timeline(program.steps), MemoryPlan()
    buffers: dict[Role, list[Buffer]] = defaultdict(list)
    sizes: dict[Buffer, int] = {}
    for buffer in dict.fromkeys([*timeline.touches, *program.outputs]):
        buffers[buffer.role].append(buffer)
        if (size := _most_bytes(buffer, buffer.extents)) is not None:
            sizes[buffer] = aligned(size)

    for buffer in buffers[Role.WEIGHT]:
        plan.weights[buffer] = plan.weight_bytes
        plan.weight_bytes += sizes[buffer]
    plan.weight_bytes += ALIGNMENT  # A partial vector is loaded whole.
    for buffer in filter(sizes.__contains__, buffers[Role.STATE]):
        plan.offsets[buffer], plan.sizes[buffer] = plan.carried_bytes, sizes[buffer]
        plan.carried_bytes += sizes[buffer]
    plan.rings = place_histories(buffers[Role.HISTORY], timeline, plan.carried_bytes, is_tight)
    plan.sizes |= {buffer: ring.size for buffer, ring in plan.rings.items()}
    plan.state_bytes = plan.carried_bytes + total_size(plan.rings)

    lifetimes = {x: _lifetime(x, timeline) for x in buffers[Role.TEMPORARY] + buffers[Role.OUTPUT]}
    bounded = {x: Block(sizes[x], *times) for x, times in lifetimes.items() if x in sizes}
    # Checked on both sides, since absurd sizes would overflow while they are being placed.
    _require_room(plan, peak([*bounded.values()]), pointer_bits)
    _plan_arena(plan, bounded)
    _require_room(plan, plan.arena_bytes, pointer_bits)
    unbounded = {x: Block(1, *times) for x, times in lifetimes.items() if x not in sizes}
    growing = (x for x in buffers[Role.STATE] if x not in sizes)
    unbounded |= dict.fromkeys(growing, Block(1, 0, len(timeline.steps)))
    plan.slots = dict(zip(unbounded, arrange([*unbounded.values()]), strict=True))
    return plan


def _most_bytes(buffer: Buffer, extents: Shape) -> int | None:
    elements = largest(product(extents))
    return None if elements is None else elements * buffer.dtype.itemsize


def _lifetime(buffer: Buffer, timeline: Timeline) -> tuple[int, int]:
    end = len(timeline.steps)
    first, last = timeline.lifetime(buffer) if timeline.touches[buffer] else (end, end)
    return first, end if buffer.role is Role.OUTPUT else last


def _require_room(plan: MemoryPlan, arena_bytes: int, pointer_bits: int) -> None:
    size = max(plan.weight_bytes, plan.state_bytes + arena_bytes)
    if size > (limit := min(MOST_BYTES, 1 << (pointer_bits - 1))):
        raise UnsupportedError(
            f"the model needs {-(-size >> 30)} GiB; the limit is {limit >> 30} GiB"
        )


def _plan_arena(plan: MemoryPlan, blocks: dict[Buffer, Block]) -> None:
    listed = list(blocks.values())
    offsets = arrange(listed)
    for (buffer, block), offset in zip(blocks.items(), offsets, strict=True):
        plan.offsets[buffer], plan.sizes[buffer] = offset, block.size
        plan.lifetimes[buffer] = block.first, block.last
    plan.arena_bytes = extent(listed, offsets) + ALIGNMENT
    plan.live_bytes = peak(
        [
            block._replace(size=min(cast(int, _most_bytes(x, x.shape)), block.size))
            for x, block in blocks.items()
        ]
    )
