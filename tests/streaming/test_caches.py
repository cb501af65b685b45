"""State that starts empty and grows."""

import numpy as np
import pytest
from streaming.driving import assert_close, poisoned_stream
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.compiler.options import checked_options
from wavekiln.diagnostics.verification import Verifier
from wavekiln.operators.traced import parameter

STATE = {"new_keys": "keys", "new_values": "values", "new_total": "total"}


def decoder(x, keys, values, total, ops=wk.ops):
    """Keys and values are equal for a token, yet each has a cache of its own."""
    keys, values = (ops.concatenate([past, ops.stack([x, -x])], 1) for past in (keys, values))
    y = ops.tanh(x @ keys.swapaxes(1, 2)) @ values + total
    return {"y": y, "new_keys": keys, "new_values": values, "new_total": total + x[0]}


def options(tokens=None):
    return {
        "example": (noise(1, 4), noise(2, 1, 4), noise(2, 1, 4), noise(4)),
        "shapes": {"x": (tokens, 4), "keys": (2, None, 4), "values": (2, None, 4)},
        "state": STATE,
    }


@pytest.mark.parametrize("max_frames", [None, 40])
def test_caches_start_empty_and_keep_every_frame(max_frames):
    model = wk.compile(decoder, **options(range(1, 8)), max_frames=max_frames)
    assert (list(model.inputs), list(model.outputs)) == (["x"], ["y"])
    assert model.report.needs_allocation == (max_frames is None)
    stream, tokens = poisoned_stream(model), noise(40, 4)
    for edges in ([5, 6, 7, 14, 21, 28, 35], range(1, 40)):
        state = {name: np.zeros((2, 0, 4), np.float32) for name in ("keys", "values")}
        state["total"] = np.zeros(4, np.float32)
        for x in np.split(tokens, edges):
            want = decoder(x, **state, ops=np)
            state = {fed: want[name] for name, fed in STATE.items()}
            assert_close(stream.push({"x": x})["y"], want["y"])
        if max_frames:
            with pytest.raises(wk.InputError, match="max_frames=40"):
                stream.push({"x": tokens[:1]})
        stream.reset()


@pytest.mark.parametrize("tokens", [1, range(1, 4)])
def test_a_table_of_positions_limits_the_cache(tokens):
    table = noise(6, 4)

    def placed(x, past):
        start = past.shape[0]
        present = wk.ops.concatenate([past, x + parameter(table)[start : start + x.shape[0]]])
        return present.sum(0), present

    shapes = {"x": (tokens, 4), "past": (None, 4)}
    example, x = (noise(1, 4), noise(1, 4)), noise(6, 4)
    stream = wk.compile(placed, example=example, shapes=shapes, state={"output1": "past"}).stream()
    for row, want in zip(x, (x + table).cumsum(0), strict=True):
        assert_close(stream.push({"x": row[None]})["output0"], want)
    with pytest.raises(wk.InputError, match="a table of 6 rows"):
        stream.push({"x": x[:1]})


def test_verifying_follows_the_caches():
    verifier = Verifier(decoder, checked_options(**options()))
    assert verifier.check({"x": noise(3, 4)}).passed


@pytest.mark.parametrize(
    "grown", [lambda x, past: [x, past], lambda x, past: [past, x + past.sum(0)]]
)
def test_a_cache_that_is_not_only_appended_to_is_refused(grown):
    with pytest.raises(wk.UnsupportedError, match="'past' grows"):
        wk.compile(
            lambda x, past: (x, wk.ops.concatenate(grown(x, past))),
            example=(noise(1, 4), noise(1, 4)),
            shapes={"past": (None, 4)},
            state={"output1": "past"},
        )
