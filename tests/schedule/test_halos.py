"""Strips that make the rows under their own windows, on a processor whose caches are tiny."""

from dataclasses import replace

import numpy as np
import pytest
from support.schedules import weights
from support.targets import assert_right_on
from support.traced_runs import noise, trace

from wavekiln.codegen.targets import TARGETS
from wavekiln.operators.activations import relu
from wavekiln.operators.convolution import conv
from wavekiln.operators.pooling import Pool, max_pool
from wavekiln.schedule.machine import DESKTOP
from wavekiln.schedule.program.steps import Loop, touch_counts
from wavekiln.schedule.stages import schedule

CRAMPED = replace(DESKTOP, second_cache=16 << 10, cycles_per_doubling=1, call_cycles=10)
TARGET = replace(TARGETS["avx2"], processor=CRAMPED)
WIDE = 24


def bottleneck(seed):
    """A pointwise layer, windows with a random geometry, and a pointwise layer again."""
    random = np.random.default_rng(seed)
    rank = 1 + seed % 2
    taps = [int(x) for x in random.integers(3, 5, rank)]
    geometry = {
        "strides": [int(x) for x in random.integers(1, 3, rank)],
        "dilations": [int(x) for x in random.integers(1, 3, rank)],
        "pads": [tuple(map(int, random.integers(0, 3, 2))) for _ in range(rank)],
    }

    def function(x):
        wide = relu(conv(x, weights(WIDE, 4, *[1] * rank), weights(WIDE)))
        if seed % 3 == 2:
            wide = max_pool(wide, Pool(taps, **geometry))
        else:
            wide = relu(conv(wide, weights(WIDE, 1, *taps), groups=WIDE, **geometry))
        return conv(wide, weights(5, WIDE, *[1] * rank))

    return function, (1, 4, 67, 23) if rank == 2 else (1, 4, 1501)


SEEDS = [pytest.param(n, marks=[pytest.mark.slow] * (n > 3)) for n in range(12)]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_wide_tensor_is_never_whole(seed, monkeypatch):
    function, shape = bottleneck(seed)
    steps = schedule(trace(function, noise(*shape)), TARGET.machine).program.steps
    wide = [x for x in touch_counts(steps) if x.shape[1:2] == (WIDE,) and not x.weight]
    assert any(isinstance(step, Loop) for step in steps)
    assert all(np.prod(x.shape[2:]) < np.prod(shape[2:]) * 0.7 for x in wide)

    cases, options = [(noise(*shape),)], {"threads": 1 + seed // 2 % 2}
    if seed // 2 % 3:
        cases += [(noise(*shape[:2], length, *shape[3:]),) for length in (7, 24, 49)]
        options["shapes"] = {"x": (*shape[:2], range(7, shape[2] + 1), *shape[3:])}
    assert_right_on(TARGET, monkeypatch, function, cases, 1e-5, **options)
