"""Sound files as models, against NumPy's convolution and the frequency response."""

import numpy as np
import pytest
import soundfile
from support.checks import assert_close, imported
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.frontends.documents import limits
from wavekiln.frontends.impulse_response import resample_response
from wavekiln.primitives.reference import run_reference

FREQUENCIES = np.geomspace(10, 17000, 60)


def spectrum(response, rate):
    return np.exp(-2j * np.pi * FREQUENCIES[:, None] * np.arange(len(response)) / rate) @ response


@pytest.mark.parametrize("inputs, responses", [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_applied_as_stored_without_latency(tmp_path, inputs, responses):
    response, x = noise(37, responses), noise(150, inputs)
    soundfile.write(tmp_path / "cab.wav", response, 44100, "FLOAT")
    model = wk.compile(tmp_path / "cab.wav", shapes={"input": (None, inputs)})
    outputs, stream = max(inputs, responses), model.stream()
    assert (model.sample_rate, model.channels, stream.latency) == (44100, (inputs, outputs), 0)
    want = [np.convolve(x[:, n % inputs], response[:, n % responses]) for n in range(outputs)]
    assert_close(stream.process(x.squeeze()), np.column_stack(want)[:150].squeeze())


@pytest.mark.parametrize("name, subtype", [("CAB.AIF", "PCM_24"), ("cab.ir", "PCM_16")])
def test_integers_are_shares_of_full_scale(tmp_path, name, subtype):
    soundfile.write(tmp_path / name, [0.5, -0.25], 48000, subtype, format="AIFF")
    (got,) = run_reference(imported(tmp_path / name).graph, [np.float32([1, 0, 0])])
    assert got.tolist() == [0.5, -0.25, 0]


@pytest.mark.parametrize(
    "rates", [(44100, 48000), (48000, 44100), (96000, 48000), (48000, 192000), (44101, 47999.5)]
)
def test_another_rate_keeps_the_gain(rates):
    """A click in each of the first frames is the hardest case, since it rings before the start."""
    clicks = np.eye(80)[:, [0, 1, 2, 3, 79]]
    resampled = resample_response(clicks, *rates)
    gains = np.abs(spectrum(resampled, rates[1]))
    errors = np.abs(20 * np.log10(gains))
    assert errors[FREQUENCIES < 1000].max() < 0.02 and errors[FREQUENCIES < 10_000].max() < 0.8
    assert np.abs(np.fft.rfft(resampled, 4096, axis=0)).max() < 2
    late = spectrum(resampled[:, -1], rates[1]), spectrum(clicks[:, -1], rates[0])
    np.testing.assert_allclose(*late, atol=1e-4)


@pytest.mark.parametrize(
    "samples, options, problem",
    [
        (np.zeros(0), {}, "has no samples"),
        (np.zeros((9, 4)), {}, "4 channels"),
        (np.array([0, np.nan]), {}, "frame 1 is NaN"),
        (np.zeros(101), {}, "at most 100 frames"),
        (np.zeros(60), {"sample_rate": 96000}, "120 frames; the limit"),
        (np.zeros((9, 2)), {"shapes": {"input": (None, 3)}}, "cannot filter 3"),
        (np.zeros(9), {"shapes": {"x": (None,)}}, "the only shape"),
        (np.zeros(9), {"stream": {"input": 0}}, "takes no values"),
    ],
)
def test_refusals(tmp_path, monkeypatch, samples, options, problem):
    monkeypatch.setattr(limits, "LOOKBACK", 100)
    soundfile.write(tmp_path / "cab.wav", samples, 48000, "FLOAT")
    with pytest.raises(wk.Error, match=rf"cab\.wav: .*{problem}"):
        wk.compile(tmp_path / "cab.wav", **options)
