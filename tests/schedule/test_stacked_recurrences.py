"""Two small recurrent layers share one loop, and give what they would give apart."""

import numpy as np
import pytest
from support.checks import assert_close, assert_matches_reference
from support.schedules import scheduled, weights
from support.traced_runs import noise, run_traced

import wavekiln as wk
from wavekiln.operators.recurrent import lstm, rnn
from wavekiln.operators.traced import parameter
from wavekiln.schedule.program.steps import Loop


def stack(layers, units, has_bias=True, cell=lstm):
    gates, states = (4, 2) if cell is lstm else (1, 1)

    def run(x):
        for layer in range(layers):
            rows = gates * units
            shapes = [(rows, x.shape[2]), (rows, units), (rows,), *[(1, units)] * states]
            arrays = [parameter(noise(*s, seed=5 * layer + n) / 3) for n, s in enumerate(shapes)]
            x, *last = cell(x, *arrays[:2], arrays[2] if has_bias else None, *arrays[3:])
        return x, *last

    return run


def loops(function, *arrays):
    return sum(isinstance(x, Loop) for x in scheduled(function, *arrays).program.steps)


@pytest.mark.parametrize(
    "function, batch, count",
    [
        (stack(2, 8), 1, 1),
        (stack(5, 3, has_bias=False), 2, 3),
        (stack(2, 4, cell=rnn), 1, 1),
        (stack(2, 64), 1, 2),
    ],
)
def test_small_layers_run_in_pairs(function, batch, count):
    x = noise(9, batch, 2)
    assert loops(function, x) == count
    assert_matches_reference(function, x)


def test_a_stream_carries_both_states_and_stays_causal():
    def function(x):
        return stack(2, 5)(x)[0]

    x = noise(40, 1, 2)
    want = run_traced(function, x)
    x[30] = np.nan
    stream = wk.compile(function, example=(x,), stream={"x": 0}, block=16).stream()
    pieces = np.split(x, [1, 2, 18, 25])
    got = np.concatenate([stream.push({"x": piece})["output"] for piece in pieces])
    assert_close(got[:30], want[:30], 1e-5)
    assert np.isnan(got[30:]).all()


def test_a_lower_state_that_is_seen_keeps_its_own_loop():
    def function(x):
        hidden, last = rnn(x, weights(4, 2), weights(4, 4), None, weights(1, 4))
        return last, rnn(hidden, weights(4, 4), weights(4, 4), None, weights(1, 4))[0]

    assert loops(function, noise(9, 1, 2)) == 2
