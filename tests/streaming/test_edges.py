"""Edge padding that is written as a join."""

import numpy as np
import pytest
from streaming.driving import assert_close, streamed
from support.traced_runs import noise

import wavekiln as wk


def both_ends(ops, x):
    return ops.concatenate([ops.tile(x[:, :1], (1, 3)), x, x[:, -1:], x[:, -1:]], 1)


def cropped_then_one_end_at_a_time(ops, x):
    x = x[:, 1:-1]
    x = ops.concatenate([x[:, :1], x], 1)
    return ops.concatenate([x, ops.broadcast_to(x[:, -1:], (2, 2))], 1)


def compiled(function):
    return wk.compile(function, example=(noise(2, 9),), stream={"x": 1})


@pytest.mark.parametrize("padded", [both_ends, cropped_then_one_end_at_a_time])
def test_copies_of_the_outer_frames_stream(padded):
    model = compiled(lambda x: padded(wk.ops, x))
    for length in (3, 4, 150):
        x = noise(2, length)
        assert_close(streamed(model, {"x": x})["output"], padded(np, x))


@pytest.mark.parametrize(
    "start",
    [
        lambda x: x[:, 1:2],
        lambda x: x[:, :2],
        lambda x: -x[:, :1],
        lambda x: x[:, :1].reshape(1, 2) * np.ones((2, 2), np.float32),
    ],
)
def test_other_frames_are_not_padding(start):
    model, x = compiled(lambda x: wk.ops.concatenate([start(x), x], 1)), noise(2, 30)
    assert_close(streamed(model, {"x": x})["output"], np.concatenate([start(x), x], 1))
