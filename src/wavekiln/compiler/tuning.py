"""Picks the schedules of a model's hot kernels by timing them inside the model.

One build tries a candidate for every hot kernel at once, so the count of builds is fixed. Each
kernel is timed where it runs, with the caches as its neighbours leave them.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wavekiln.bundle import Bundle
from wavekiln.compiler.jobs import Job
from wavekiln.compiler.stages import graph_stages
from wavekiln.errors import InputError
from wavekiln.ir import Array
from wavekiln.model.native import Engine, Instance
from wavekiln.model.noise import noise_feeds
from wavekiln.model.timing import Trial, least_times, repeatable_call, timed
from wavekiln.schedule.program.buffers import typical
from wavekiln.schedule.program.steps import Kernel, all_steps
from wavekiln.schedule.stages import programs, with_algorithms
from wavekiln.schedule.tuning import DEFAULT, Candidate, Tuning, tuning_key

HOT_SHARE = 0.003  # of the model's time
LEAST_GAIN = 0.98  # A smaller one may be noise.
# Each is applied to the best candidate so far.
CHANGES: tuple[dict[str, Any], ...] = (
    *({"rank": rank} for rank in range(1, 7)),
    *({"cache_scale": scale} for scale in (0.4, 2.5)),
    {"prefetches": False},
)


def measure_tuning(job: Job, build: Callable[[Job], Bundle]) -> Tuning:
    """The candidates that beat the default, or none if the whole model gains nothing by them."""
    bench = _Bench(job, build)
    default = bench.trial({})
    (times,) = bench.by_key(least_times(default))
    hot = [key for key, seconds in times.items() if seconds > HOT_SHARE * sum(times.values())]
    best, ratios = dict.fromkeys(hot, DEFAULT), dict.fromkeys(hot, 1.0)
    for change in CHANGES:
        candidates = {key: replace(candidate, **change) for key, candidate in best.items()}
        before, after = bench.by_key(least_times(default, bench.trial(candidates)))
        for key in hot:
            if after[key] < LEAST_GAIN * ratios[key] * before[key]:
                best[key], ratios[key] = candidates[key], after[key] / before[key]
    winners = {key: candidate for key, candidate in best.items() if candidate != DEFAULT}
    # A profile keeps kernels apart that would share a loop, so the real builds have the last word.
    plain, tuned = least_times(*(bench.trial(x, is_profiled=False) for x in ({}, winners)))
    return tuple(winners.items()) if tuned < plain else ()


class _Bench:
    def __init__(self, job: Job, build: Callable[[Job], Bundle]) -> None:
        self._network, self._build = job.network, build
        self._options = options = replace(job.options, threads=1)
        machine, settings = options.target.machine, options.settings
        *_, (_, entry) = graph_stages(job.network, options)
        graph, states = with_algorithms(entry.graph, machine, entry.states, settings)
        stages = programs(graph, machine, states, settings)
        steps = all_steps(next(program for name, program in stages if name == "matrices").steps)
        self._keys = [tuning_key(x, machine) for x in steps if isinstance(x, Kernel)]
        self._shapes = {x.name: tuple(map(typical, x.shape)) for x in entry.inputs}

    def trial(self, candidates: Mapping[str, Candidate], is_profiled: bool = True) -> Trial:
        options = replace(self._options, tuning=tuple(candidates.items()), is_profiled=is_profiled)
        bundle = self._build(Job(self._network, options))
        manifest, seconds = bundle.manifest, np.zeros(bundle.manifest.most_kernels)
        instance = Instance(Engine(bundle), seconds if is_profiled else None)
        feeds = noise_feeds(manifest, shapes={} if manifest.block else self._shapes)
        try:
            call, _ = repeatable_call(manifest, instance, feeds)
        except InputError as error:
            raise InputError(
                f"tuning runs the model on noise, which it refuses: {error}; "
                "fix the inputs concerned with shapes or values"
            ) from None

        def run() -> Array:
            seconds[:] = 0
            call()
            return seconds.copy()

        return run if is_profiled else timed(call)

    def by_key(self, results: list[Array]) -> list[dict[str, float]]:
        totals = [defaultdict[str, float](float) for _ in results]
        for total, seconds in zip(totals, results, strict=True):
            for key, own in zip(self._keys, seconds, strict=False):
                total[key] += own
        return list(totals)
