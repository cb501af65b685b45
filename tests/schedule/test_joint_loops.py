"""Small independent loops run as one, and give what they would give apart."""

import numpy as np
import pytest
from support.checks import assert_close, assert_matches_reference
from support.schedules import kernels, scheduled
from support.traced_runs import noise, run_traced

import wavekiln as wk
from wavekiln.operators.control import fork
from wavekiln.operators.recurrent import gru
from wavekiln.operators.sizes import measure
from wavekiln.operators.traced import parameter
from wavekiln.schedule.program.steps import Loop


def layer(x, units=4, seed=0, reverse=False):
    shapes = [(3 * units, x.shape[2]), (3 * units, units), (3 * units,), (3 * units,), (1, units)]
    arrays = [parameter(noise(*shape, seed=5 * seed + n) / 3) for n, shape in enumerate(shapes)]
    return gru(x, *arrays, reverse=reverse)


def both_ways(x, units=4):
    return *layer(x, units), *layer(x, units, 1, reverse=True)


def two_deep(x):
    first, _, second, _ = both_ways(x)
    return both_ways(first * second)


def with_a_reader_between(x):
    first = layer(x)[0].sum(0) * 2
    return first, layer(x + 1, 3, 1)[0] + first[:, :3]


def with_a_size_between(x):
    first, last = layer(x)
    count = measure((last[0, 0] > -9).astype(np.int64) + 1, 0, 2)
    return first[:, :, :count], layer(x, seed=1)[0][:, :, :count]


@pytest.mark.parametrize(
    "function, count",
    [
        (both_ways, 1),
        (two_deep, 2),
        (with_a_reader_between, 1),
        (with_a_size_between, 2),
        (lambda x: layer(layer(x)[0], seed=1), 2),
        (lambda x: (*layer(x), *layer(x[1:])), 2),
        (lambda x: both_ways(x, 64), 2),
    ],
)
def test_only_small_independent_loops_are_joined(function, count):
    x = noise(9, 1, 2)
    assert sum(isinstance(step, Loop) for step in scheduled(function, x).program.steps) == count
    assert_matches_reference(function, x)


def test_each_task_of_a_fork_runs_only_its_own_loop():
    def function(x):
        (first, _), (second, _) = fork(lambda: layer(x), lambda: layer(x, seed=1))
        return first, second

    x = noise(9, 1, 2)
    assert len(kernels(function, x)) == 2 * len(kernels(lambda x: fork(lambda: layer(x))[0][0], x))
    assert_matches_reference(function, x)


def test_a_nan_stays_in_its_own_loop_of_a_stream():
    def function(x):
        return layer(x[..., :2])[0], layer(x[..., 2:], seed=1)[0]

    x = noise(40, 1, 4)
    wanted = run_traced(function, x)
    x[30, 0, 0] = np.nan
    stream = wk.compile(function, example=(x,), stream={"x": 0}, block=16).stream()
    pieces = [stream.push({"x": piece}).values() for piece in np.split(x, [1, 2, 18, 25])]
    spoilt, clean = map(np.concatenate, zip(*pieces, strict=True))
    assert_close(clean, wanted[1], 1e-5)
    assert_close(spoilt[:30], wanted[0][:30], 1e-5)
    assert np.isnan(spoilt[30:]).all()
