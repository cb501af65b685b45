"""Carries, caches and outputs share memory wherever that is safe, and nowhere else."""

import pytest
from support.checks import assert_close, imported
from support.random_loops import draw_update
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.primitives.reference import run_reference


@pytest.mark.parametrize("seed", range(16))
def test_random_updates_of_state(seed):
    update, side = draw_update(seed)

    def function(x, a, b):
        return update([x, a, b], 4)

    example = (noise(side, side),) * 3
    graph = imported(function, example=example).graph
    stream = wk.compile(function, example=example, state={"output2": "a", "output3": "b"}).stream()
    state = [0 * example[0]] * 2
    for step in range(3):
        x = noise(side, side, seed=step)
        first, second, *state = run_reference(graph, [x, *state])
        for got, want in zip(stream.push({"x": x}).values(), (first, second), strict=True):
            assert_close(got + 1, want + 1)  # the offset keeps results near zero from being strict
