"""How to cut a filter's lags into segments, and what each way costs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from wavekiln.schedule.machine import Machine

WIDTHS = (16, 32, 64, 128)
KERNEL_CYCLES = 40  # Each small kernel of a step waits for the one before it.


@dataclass(frozen=True)
class Segment:
    """The lags from `nearest` blocks up to `farthest` blocks."""

    nearest: int
    farthest: int

    @property
    def partitions(self) -> int:
        return self.farthest - self.nearest + 1


@dataclass(frozen=True)
class Level:
    """Segments with one size of block. A block's spectrum has `classes` rows of `width` bins.

    A stream takes a step every `width` frames, in which it works on one of the classes.
    """

    width: int
    classes: int
    segments: tuple[Segment, ...]

    @property
    def block(self) -> int:
        return self.width * self.classes


@dataclass(frozen=True)
class Plan:
    """The first `width` lags are direct, and so are those from `tail` on."""

    width: int
    tail: int
    levels: tuple[Level, ...]


@dataclass(frozen=True)
class Workload:
    """The counts are of signals that go in, that come out, of filters, and of their uses."""

    taps: int
    inputs: int
    outputs: int
    filters: int
    uses: int
    frames: int  # in one call
    is_stream: bool


def cheapest_plan(work: Workload, machine: Machine, least_gain: float) -> Plan | None:
    costs = {plan: _cycles(plan, work, machine) for plan in possible_plans(work)}
    best = min(costs, key=costs.__getitem__, default=None)
    is_worthwhile = best and least_gain * costs[best] < _direct_cycles(work.taps, work, machine)
    return best if is_worthwhile else None


def possible_plans(work: Workload) -> Iterator[Plan]:
    # A step that is longer than a call would make some calls much slower than others.
    widest = max(work.frames, WIDTHS[0]) if work.is_stream else WIDTHS[-1]
    # In a stream, a large block's classes take as long to compute as the block took to arrive.
    nearest = 2 if work.is_stream else 1
    for width in (x for x in WIDTHS if x <= widest and 3 * x <= work.taps):
        last = work.taps // width - 1
        yield Plan(width, last * width, (Level(width, 1, (Segment(1, last),)),))
        for classes in range(2, math.isqrt(last) * 2):
            farthest = work.taps // (width * classes) - 1
            if farthest > nearest:
                ends = (Segment(1, nearest * classes), Segment(farthest * classes, last))
                middle = Level(width, classes, (Segment(nearest, farthest),))
                yield Plan(width, last * width, (Level(width, 1, ends), middle))


def _direct_cycles(taps: int, work: Workload, machine: Machine) -> float:
    """For one frame. A vector of frames that serves only one filter takes longer to load."""
    loading = max(2 * work.inputs / work.uses, 1) if machine.lanes > 1 else 1
    return taps * work.uses * loading / (machine.lanes * machine.arithmetic_ports)


def _cycles(plan: Plan, work: Workload, machine: Machine) -> float:
    """For one frame."""
    cycles = _direct_cycles(plan.width + work.taps - plan.tail, work, machine)
    return cycles + sum(_level_cycles(level, work, machine) for level in plan.levels)


def _level_cycles(level: Level, work: Workload, machine: Machine) -> float:
    width, is_split, segments = level.width, level.classes > 1, len(level.segments)
    partitions = sum(segment.partitions for segment in level.segments)
    per_cycle = min(machine.lanes, width) * machine.arithmetic_ports
    transform = (4 * width + 2 * level.classes + 8 if is_split else 2 * width) / per_cycle
    transforms = (segments * work.inputs + work.outputs) * transform
    products = 4 * partitions * work.uses / per_cycle
    if not work.is_stream:
        blocks = -(-work.frames // level.block)
        earlier = (partitions - segments) * work.inputs * transform
        return ((transforms + 1.5 * products) * blocks + earlier) * level.block / work.frames
    # A step uses each number just once, so it mostly waits for the caches.
    matrices = (segments + 1) * 8 * width / machine.second_cache_bandwidth
    spectra = 8 * partitions * (work.inputs + work.filters)
    is_cached = spectra * level.block <= machine.usable_second_cache
    bandwidth = machine.second_cache_bandwidth if is_cached else machine.outer_bandwidth
    kernels = 3 * (segments + 1) * (1 + is_split)
    return (
        max(transforms, matrices)
        + max(1.5 * products, spectra / bandwidth)
        + kernels * KERNEL_CYCLES / width
    )
