"""`resample` against its definition and against sines, whole and in a stream."""

import math

import numpy as np
import pytest
from support.traced_runs import noise, run_traced

import wavekiln as wk
from wavekiln.operators.rates import lowpass, resample

PAIRS = [(48000, 44100), (44100, 48000), (48000, 16000), (8000, 48000), (2, 3), (11025, 192000)]


def by_definition(x, in_rate, out_rate):
    count, margin = math.ceil(len(x) * out_rate / in_rate), 33 * math.ceil(in_rate / out_rate)
    ticks = np.arange(count)[:, None] * in_rate - np.arange(-margin, len(x) + margin) * out_rate
    weights = lowpass(ticks / max(in_rate, out_rate))
    return (weights / weights.sum(1, keepdims=True))[:, margin:-margin] @ x


@pytest.mark.parametrize("rates", [*PAIRS, (192000, 11025), (1000, 1001)])
@pytest.mark.parametrize("length", [1, 146, 160, 321])
def test_every_phase_follows_the_definition(rates, length):
    x = noise(length, 2)
    got = run_traced(lambda x: resample(x, *rates, 0), x, open_axes=[0])
    np.testing.assert_allclose(got, by_definition(x, *rates), atol=1e-5)


@pytest.mark.parametrize("in_rate, out_rate", PAIRS)
def test_sines_keep_their_level_and_time_and_leave_no_images(in_rate, out_rate):
    tones = np.linspace(0, 0.85, 30)[:, None] * np.pi * min(in_rate, out_rate)
    x = np.cos(tones * np.arange(600) / in_rate)
    got = run_traced(lambda x: resample(x, in_rate, out_rate), x)
    count = got.shape[1]
    errors = got - np.cos(tones * np.arange(count) / out_rate)
    assert np.abs(errors[:, count // 4 : -count // 4]).max() < 1e-4


def test_what_the_new_rate_cannot_hold_is_removed():
    x = np.cos(np.linspace(1.05, 3, 200)[:, None] * np.pi * np.arange(600) / 3)
    got = run_traced(lambda x: resample(x, 48000, 16000), x)
    assert np.abs(got[:, 40:-40]).max() < 10 ** (-85 / 20)


def test_arrays_of_any_length_share_the_code():
    for length in (0, 5, 500):
        x = noise(length)
        got = wk.ops.resample(x, 48000.0, 44100)
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, by_definition(x, 48000, 44100), atol=1e-5)


def test_stream_reports_its_delay():
    x = noise(1000)
    model = wk.compile(lambda x: wk.ops.resample(x, 48000, 44100), example=(x,), stream={"x": 0})
    stream = model.stream()
    pieces = [stream.push({"x": part})["output"] for part in np.split(x, [7, 320])]
    assert model.latency == {"output": 31} and len(pieces[1]) == 2 * 147 - 31
    got = np.concatenate([*pieces, stream.flush()["output"]])
    np.testing.assert_allclose(got, by_definition(x, 48000, 44100), atol=1e-5)


@pytest.mark.parametrize(
    "rate, problem", [(0, "positive"), (math.nan, "positive"), (44101, "too large a filter")]
)
def test_bad_rates_are_refused(rate, problem):
    with pytest.raises(wk.Error, match=problem):
        wk.compile(lambda x: wk.ops.resample(x, 44100, rate), example=(noise(9),))
