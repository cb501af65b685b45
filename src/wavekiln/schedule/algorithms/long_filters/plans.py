"""How to cut a filter's lags into segments, and what each way costs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from wavekiln.schedule.machine import Machine

WIDTHS = (16, 32, 64, 128)
MOST_CLASSES = 256  # The table that folds a block grows with their square.
BIN_BYTES = 8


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

    @property
    def partitions(self) -> int:
        return sum(segment.partitions for segment in self.segments)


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
    frames: int  # One call brings so many frames.
    is_stream: bool


def cheapest_plan(work: Workload, machine: Machine, least_gain: float) -> Plan | None:
    """The plan must be `least_gain` times as fast as the direct sum, and slow down no call."""
    costs = {plan: _cycles(plan, work, machine) for plan in possible_plans(work)}
    best = min(costs, key=costs.__getitem__, default=None)
    direct = _direct_cycles(work.taps, work, machine)
    if not best or costs[best] > direct:
        return None
    # Calls that are shorter than a step share it.
    average = _cycles(best, replace(work, frames=max(work.frames, best.width)), machine)
    return best if least_gain * (average if work.is_stream else costs[best]) < direct else None


def possible_plans(work: Workload) -> Iterator[Plan]:
    # A step that is longer than a call would make some calls much slower than others.
    widest = max(work.frames, WIDTHS[0]) if work.is_stream else WIDTHS[-1]
    # In a stream, a large block's classes take as long to compute as the block took to arrive.
    nearest = 2 if work.is_stream else 1
    for width in (x for x in WIDTHS if x <= widest and 3 * x <= work.taps):
        rows = work.taps // width
        most = min(4 * math.isqrt(rows), rows // (nearest + 2), MOST_CLASSES)
        yield _nested(width, rows, nearest, (1,))
        for classes in range(2, most + 1):
            yield _nested(width, rows, nearest, (1, classes))
            for middle in (x for x in range(2, classes // 2 + 1) if classes % x == 0):
                yield _nested(width, rows, nearest, (1, middle, classes))


def _nested(width: int, rows: int, nearest: int, sizes: Sequence[int]) -> Plan:
    """Each size of block takes the lags that the next one leaves at both ends of the filter."""
    levels = []
    for classes, larger in zip(sizes, (*sizes[1:], 0), strict=True):
        first, last = nearest if classes > 1 else 1, rows // classes - 1
        segments = [Segment(first, last)]
        if larger:
            ratio = larger // classes
            segments = [
                Segment(first, nearest * ratio),
                Segment((rows // larger - 1) * ratio, last),
            ]
        levels.append(Level(width, classes, tuple(segments)))
    return Plan(width, (rows - 1) * width, tuple(levels))


def _direct_cycles(taps: int, work: Workload, machine: Machine) -> float:
    """Estimates one frame. Windows straddle cache lines, which shows if few filters share them."""
    loading = max(machine.window_load_cost * work.inputs / work.uses, 1) if machine.lanes > 1 else 1
    is_matrix = min(work.inputs, work.outputs) > 1 and work.uses >= machine.lanes * work.inputs
    speed = machine.matrix_filter_gain if machine.matrix_unit and is_matrix else 1
    return taps * work.uses * loading / (speed * machine.lanes * machine.arithmetic_ports)


def _cycles(plan: Plan, work: Workload, machine: Machine) -> float:
    """Estimates one frame, which in a stream belongs to the slowest call."""
    estimate = _stream_cycles if work.is_stream else _offline_cycles
    levels = sum(estimate(level, work, machine) for level in plan.levels)
    return _direct_cycles(plan.width + work.taps - plan.tail, work, machine) + levels


def _transform_cycles(level: Level, machine: Machine) -> float:
    """Estimates one frame of one signal, with the passes over its spectrum."""
    is_split = level.classes > 1
    products = 4 * level.width + 2 * level.classes if is_split else 2 * level.width
    passes = 4 * machine.round_trip_cost * (1 + is_split)
    return (products + passes) / (machine.lanes * machine.arithmetic_ports)


def _product_cycles(level: Level, work: Workload, machine: Machine) -> float:
    """A complex product is four multiply-adds, and its loads add more where a row is one vector."""
    operations = 6 if level.width > machine.lanes else 8
    return operations * level.partitions * work.uses / (machine.lanes * machine.arithmetic_ports)


def _offline_cycles(level: Level, work: Workload, machine: Machine) -> float:
    blocks, segments = -(-work.frames // level.block), len(level.segments)
    inputs = (segments * (blocks - 1) + level.partitions) * work.inputs
    transforms = (inputs + blocks * work.outputs) * _transform_cycles(level, machine)
    fetching = BIN_BYTES * level.partitions * work.filters / machine.outer_bandwidth
    cycles = transforms + blocks * _product_cycles(level, work, machine) + fetching
    return cycles * level.block / work.frames


def _stream_cycles(level: Level, work: Workload, machine: Machine) -> float:
    """A step uses each number just once, so it mostly waits for the caches."""
    segments, is_split = len(level.segments), level.classes > 1
    transforms = (segments * work.inputs + work.outputs) * _transform_cycles(level, machine)
    products = _product_cycles(level, work, machine)
    matrices = (segments + 1) * BIN_BYTES * level.width
    spectra = BIN_BYTES * level.partitions * (work.inputs + work.filters)
    if is_split or segments > 1 or (matrices + spectra) * level.width > machine.first_cache:
        is_cached = spectra * level.block <= machine.usable_second_cache
        bandwidth = machine.second_cache_bandwidth if is_cached else machine.outer_bandwidth
        folding = BIN_BYTES * level.classes * (segments * work.inputs / 2 + work.outputs)
        transforms = max(transforms, (matrices + folding) / machine.second_cache_bandwidth)
        products = max(products, spectra / bandwidth)
    kernels = 3 * (segments + 1) * (1 + is_split)
    step = (transforms + products) * level.width + kernels * machine.small_kernel_cycles
    return step * -(-work.frames // level.width) / work.frames
