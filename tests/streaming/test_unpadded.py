"""A sound model that does not pad is causal."""

import numpy as np
import pytest
import soundfile
from streaming.driving import assert_close, offline, poisoned_stream, splits, streamed
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.audio import render_file
from wavekiln.operators.convolution import conv
from wavekiln.operators.reductions import cumsum
from wavekiln.operators.resampling import upsample_nearest
from wavekiln.operators.traced import parameter


def test_an_impulse_stays_in_place(tmp_path):
    def wire(x):
        return conv(x[None, None], parameter(np.eye(101, dtype=np.float32)[None, -1:]))[0, 0]

    model, sound = wk.compile(wire, example=(noise(1),), stream={"x": 0}), np.zeros(900, np.float32)
    sound[[7, 500]] = 0.5
    soundfile.write(tmp_path / "in.wav", sound, 48000, "FLOAT")
    render_file(model, tmp_path / "in.wav", tmp_path / "out.wav")
    assert model.stream().latency == 0
    np.testing.assert_array_equal(soundfile.read(tmp_path / "out.wav")[0], sound)


@pytest.mark.parametrize("knobs", [{}, {"gain": np.float32(2)}])
def test_process_starts_from_silence_and_push_does_not(knobs):
    def function(x, gain=2):
        y = conv(x[None, None] * gain, parameter(noise(3, 1, 11)), parameter(noise(3)), strides=[4])
        y = conv(cumsum(y, 2), parameter(noise(1, 3, 3)))
        return upsample_nearest(y, 2, [0] * 4)[0, 0]

    options = {"example": (noise(1), *knobs.values()), "stream": {"x": 0}}
    model, reference = wk.compile(function, **options, block=8), offline(function, **options)
    stream, x, lead = poisoned_stream(model), noise(200), 15
    assert stream.latency == model.latency["output"] - lead + 3 == 4
    want = np.pad(reference(knobs | {"x": np.pad(x, (lead, 0))})["output"], (4, 0))[:200]
    for longest in (1, 30):
        parts = splits(np.random.default_rng(0), 200, longest)
        assert_close(np.concatenate([stream.process(x[a:b], knobs) for a, b in parts]), want)
        stream.reset()
        got = streamed(model, knobs | {"x": x}, stream=stream)
        assert_close(got["output"], reference(knobs | {"x": x})["output"])
        stream.reset()
