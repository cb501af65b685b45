"""Builds the partitioned convolution of a whole signal, or of one call of a stream."""

import operator
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce

from wavekiln.ir import Input
from wavekiln.operators.arithmetic import isfinite, where
from wavekiln.operators.control import Tensors, repair, scan
from wavekiln.operators.convolution import windows
from wavekiln.operators.products import contract
from wavekiln.operators.reductions import reduce as reduce_axes
from wavekiln.operators.shapes import concatenate, moveaxis
from wavekiln.operators.sizes import from_dims, iota, measure
from wavekiln.operators.traced import Traced, apply
from wavekiln.primitives import Overwrite
from wavekiln.schedule.algorithms.long_filters.plans import Level, Plan, Segment
from wavekiln.schedule.algorithms.long_filters.spectra import (
    complex_product,
    filter_spectra,
    transform,
    unfold,
    untransform,
)
from wavekiln.symbolic import Dim, Shape, bounds, ceil_divide


@dataclass(frozen=True)
class Filtering:
    """Output `j` sums `taps[..., k] * signal[..., j + k]`. Labels are for the axes before those."""

    signal: Traced
    taps: Traced
    frames: Dim  # The output has so many frames.
    signal_labels: Sequence[Hashable]
    tap_labels: Sequence[Hashable]
    result_labels: Sequence[Hashable]
    result_dims: Shape

    def product(self, data: Traced, left: str, taps: Traced, right: str, result: str) -> Traced:
        """The strings label the last axes."""
        labels = [*self.signal_labels, *left], [*self.tap_labels, *right]
        return contract(data, labels[0], taps, labels[1], [*self.result_labels, *result])

    def direct(self, first_tap: int, count: int) -> Traced:
        recent = windows(self.signal.narrow(-1, first_tap, self.frames + count - 1), -1, count)
        return self.product(recent, "tk", self.taps.narrow(-1, first_tap, count), "k", "t")

    def with_ends(self, middle: Traced, plan: Plan) -> Traced:
        length = self.taps.shape[-1]
        assert isinstance(length, int)
        head, tail = (
            self.direct(length - plan.width, plan.width),
            self.direct(0, length - plan.tail),
        )
        return self.repaired(middle + head + tail, length)

    def repaired(self, result: Traced, length: int) -> Traced:
        """Transforms turn an infinity or an overflow into NaN, so such outputs are summed again."""
        is_finite = isfinite(reduce_axes("add", result))
        return repair(
            is_finite, result, lambda: where(isfinite(result), result, self.direct(0, length))
        )

    def blocks(self, level: Level, start: Dim, count: Dim) -> Traced:
        """[..., count, rows, width], from `start` frames after the first output's newest input."""
        frames = self.signal.narrow(-1, self.taps.shape[-1] - 1 + start, count * level.block)
        return frames.reshape((*frames.shape[:-1], count, level.classes, level.width))


def convolve_offline(job: Filtering, plan: Plan) -> Traced:
    return job.with_ends(_total(_offline_level(job, level) for level in plan.levels), plan)


def _offline_level(job: Filtering, level: Level) -> Traced:
    count = ceil_divide(job.frames, level.block)

    def spectrum(segment: Segment) -> Traced:
        blocks = job.blocks(level, -segment.farthest * level.block, count + segment.partitions - 1)

        def multiply(spectra: Traced, taps: Traced) -> Traced:
            recent = windows(spectra, -4, segment.partitions)
            return job.product(recent, "tkpfd", taps, "kdf", "tkpf")

        filters = filter_spectra(job.taps, level, segment)
        return complex_product(multiply, transform(blocks, level), filters)

    result = unfold(untransform(_total(map(spectrum, level.segments)), level), level)
    return result.reshape((*job.result_dims, count * level.block)).narrow(-1, 0, job.frames)


@dataclass
class States:
    """What a stream carries from call to call. Each starts at zero."""

    old: list[Traced] = field(default_factory=list)
    new: list[Traced] = field(default_factory=list)


def convolve_stream(job: Filtering, plan: Plan, position: Dim, states: States) -> Traced:
    """A step comes before every `width` frames, and finds what older blocks add to those."""
    width, dtype = plan.width, job.signal.dtype
    phase, first = (position - 1) % width, (position - 1) // width + 1
    count = (phase + job.frames) // width
    shapes = [shape for level in plan.levels for shape in _state_shapes(job, level)]
    pending, *rings = (Traced(Input(dtype, x)()) for x in [(1, *job.result_dims, width), *shapes])
    # Made outside the loop, the filters' spectra are weights.
    filters = [
        [filter_spectra(job.taps, level, x) for x in level.segments] for level in plan.levels
    ]

    def step(carries: Tensors, numbers: Tensors) -> tuple[Tensors, Tensors]:
        number = measure(numbers[0], 0, bounds(count)[1] - 1)
        now, queue = number * width + width - 1 - phase, list(carries)
        rows = [
            _step_of_level(job, level, own, first + number, now, queue)
            for level, own in zip(plan.levels, filters, strict=True)
        ]
        return queue, [_total(rows)]

    new_rings, (rows,) = scan(step, rings, [iota(count)])
    joined = concatenate([pending, rows], 0)
    states.old += [pending, *rings]
    states.new += [joined.narrow(0, count, 1), *new_rings]
    frames = moveaxis(joined, 0, -2).reshape((*job.result_dims, (count + 1) * width))
    return job.with_ends(frames.narrow(-1, phase + 1, job.frames), plan)


def _state_shapes(job: Filtering, level: Level) -> list[Shape]:
    """A ring of spectra for each segment, then the shares of this block and of the next."""
    classes, width, channels = level.classes, level.width, job.signal.shape[:-1]
    rings = [(*channels, classes, x.partitions, 2, width) for x in level.segments]
    return rings + [(*job.result_dims, 2, classes, 2, width)] * (classes > 1)


def _step_of_level(
    job: Filtering, level: Level, filters: Tensors, step: Dim, now: Dim, queue: list[Traced]
) -> Traced:
    """The `width` frames from `now` on. States leave the front of `queue`, and join its end."""
    period, own = step // level.classes, _remainder(step, level.classes)
    target = period + (level.classes > 1)  # This step works on that block of outputs.
    products = []
    for segment, spectra in zip(level.segments, filters, strict=True):
        start = now + (target - period - segment.nearest) * level.block - own * level.width
        slot = _remainder(target, segment.partitions)
        ring = _written(queue.pop(0), transform(job.blocks(level, start, 1), level, own), own, slot)
        queue.append(ring)
        # The newest spectra lie up to the slot, and the oldest after it.
        older = segment.partitions - 1 - slot
        products += [
            complex_product(
                lambda a, b: job.product(a, "kdpf", b, "kdf", "kpf"),
                ring.narrow(-4, own, 1).narrow(-3, place, count),
                spectra.narrow(-4, own, 1).narrow(-3, age, count),
            )
            for place, age, count in ((0, older, slot + 1), (slot + 1, 0, older))
        ]
    shares = untransform(_total(products), level, own)
    if level.classes > 1:
        side = _remainder(period, 2)
        queue.append(_written(queue.pop(0), shares[..., None, :, :], 1 - side, own))
        shares = queue[-1].narrow(-4, side, 1)[..., 0, :, :, :]
    return unfold(shares, level, own)[..., 0, :]


def _remainder(number: Dim, divisor: int) -> Dim:
    """Gives the remainder a symbol of its own, so that it is computed once."""
    return measure(from_dims([number % divisor]), 0, divisor - 1) if divisor > 1 else 0


def _written(ring: Traced, patch: Traced, outer: Dim, inner: Dim) -> Traced:
    return apply(Overwrite((*[0] * (ring.ndim - 4), outer, inner, 0, 0)), ring, patch)


def _total(terms: Iterable[Traced]) -> Traced:
    return reduce(operator.add, terms)
