"""Times whole calls, and the kernels inside them."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from wavekiln.bundle import KernelReport, Manifest
from wavekiln.errors import InputError
from wavekiln.ir import Array
from wavekiln.model.calls import Tensors, checked_feeds, frame_count, frames_of
from wavekiln.model.feeds import Feeds
from wavekiln.model.native import Engine, Instance
from wavekiln.model.stream import Stream

FEWEST_CALLS, MOST_CALLS = 5, 2_000_000
WARM_UP_SHARE = 0.1
SECONDS_PER_TRIAL, FEWEST_TURNS = 0.3, 3

# Runs something once, and gives its seconds, or those of each of its kernels.
Trial: TypeAlias = Callable[[], Array]


@dataclass(frozen=True)
class Timing:
    """Times are in seconds and include the call from Python. Rates follow from the median."""

    calls: int
    frames_per_call: int | None  # None unless it streams
    median: float
    percentile_99: float
    worst: float
    real_time_factor: float | None  # seconds of sound per second of work
    multiply_adds: int | None  # per call; None if sizes decide
    target: str = ""  # of the variant that ran

    @property
    def multiply_adds_per_second(self) -> float | None:
        return None if self.multiply_adds is None else self.multiply_adds / self.median


@dataclass(frozen=True)
class KernelTime:
    kernel: KernelReport
    seconds: float  # per call of the model
    share: float


def time_calls(engine: Engine, manifest: Manifest, feeds: Feeds, seconds: float = 1.0) -> Timing:
    """Repeats one call for about `seconds`. A stream gets the first block of `feeds` each time."""
    call, manifest = repeatable_call(manifest, Instance(engine), feeds)
    _repeat(call, WARM_UP_SHARE * seconds)
    times = _repeat(call, seconds)
    median = float(np.median(times))
    block, rate = manifest.block, manifest.sample_rate
    return Timing(
        target=manifest.target,
        calls=len(times),
        frames_per_call=block,
        median=median,
        percentile_99=float(np.percentile(times, 99)),
        worst=max(times),
        real_time_factor=block / rate / median if block and rate else None,
        multiply_adds=manifest.report.multiply_adds,
    )


def time_kernels(
    engine: Engine, manifest: Manifest, feeds: Feeds, seconds: float = 1.0
) -> list[KernelTime]:
    """Slowest first. The engine's bundle must come from options with `is_profiled`."""
    totals = np.zeros(manifest.most_kernels)
    call, manifest = repeatable_call(manifest, Instance(engine, totals), feeds)
    kernels = manifest.report.kernels
    totals = totals[: len(kernels)]
    _repeat(call, WARM_UP_SHARE * seconds)
    totals[:] = 0
    calls = len(_repeat(call, seconds))
    if kernels and not totals.any():
        raise InputError("the bundle was not built for profiling")
    times = (
        KernelTime(kernel, float(total) / calls, float(total / totals.sum()))
        for kernel, total in zip(kernels, totals, strict=True)
    )
    return sorted(times, key=lambda found: -found.seconds)


def timed(call: Callable[[], object]) -> Trial:
    def trial() -> Array:
        start = time.perf_counter()
        call()
        return np.array(time.perf_counter() - start)

    return trial


def least_times(*trials: Trial) -> list[Array]:
    """Each keeps its best, since other load only adds time. A turn's first run warms the caches."""
    least = [trial() for trial in trials]
    turns, deadline = 0, time.perf_counter() + SECONDS_PER_TRIAL * len(trials)
    while turns < FEWEST_TURNS or time.perf_counter() < deadline:
        least = [np.min([old, run(), run()], 0) for old, run in zip(least, trials, strict=True)]
        turns += 1
    return least


def repeatable_call(
    manifest: Manifest, instance: Instance, feeds: Feeds
) -> tuple[Callable[[], object], Manifest]:
    """Returns a call to time, and the manifest of the variant that it runs."""
    tensors = checked_feeds(manifest, feeds)
    if manifest.block:
        if frame_count(manifest, tensors) < manifest.block:
            raise InputError(f"the inputs are shorter than one block of {manifest.block} frames")
        tensors = frames_of(manifest, tensors, 0, manifest.block)
    stream = Stream(manifest, instance)
    stream.push(tensors)  # names any fault in the inputs, and sets the knobs
    active = manifest.of_variant(stream.variant)
    if manifest.channels:
        return functools.partial(stream.process, _samples(manifest, tensors)), active
    return lambda: instance.run(*tensors.values()), active


def _samples(manifest: Manifest, tensors: Tensors) -> Array:
    (sound,) = (
        np.moveaxis(tensors[x.name], x.time_axis, 0)
        for x in manifest.inputs
        if x.time_axis is not None
    )
    return sound.flatten() if sound.size == len(sound) else sound.reshape(len(sound), -1).copy()


def _repeat(call: Callable[[], object], seconds: float) -> list[float]:
    clock = time.perf_counter
    times: list[float] = []
    end = clock()
    deadline = end + seconds
    while len(times) < FEWEST_CALLS or (end < deadline and len(times) < MOST_CALLS):
        start = clock()
        call()
        end = clock()
        times.append(end - start)
    return times
