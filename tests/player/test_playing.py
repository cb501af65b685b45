"""The player's results, against the oracle."""

import itertools

import numpy as np
import pytest
from support import nam_models as nam
from support.checks import assert_close
from support.nam_cases import (
    ACTIVATIONS,
    COMPILED,
    MODELS,
    SIZED_MODELS,
    WIDE_MODELS,
    slow_lstm,
    small,
)
from support.nam_oracle import play
from support.players import NOT_SUPPORTED, OUT_OF_RANGE, Capture, RefusedError, build_player

from wavekiln.codegen.targets import TARGETS, runs_here
from wavekiln.player.library import USUAL_TARGETS


def sound_for(capture, frames=1500):
    shape = (frames, capture.info.channels) if capture.info.channels > 1 else frames
    return np.random.default_rng(0).uniform(-2, 2, shape).astype(np.float32)


def in_pieces(capture, sound):
    ends = itertools.accumulate(itertools.cycle([1, 64, 0, 17, 200, 63]))
    pieces = np.split(sound, list(itertools.takewhile(len(sound).__gt__, ends)))
    return np.concatenate([capture.process(piece) for piece in pieces])


def assert_plays(library, model, size=1.0, frames=1500, **options):
    capture = Capture(library, model, size, **options)
    sound = sound_for(capture, frames)
    got = in_pieces(capture, sound)
    assert_close(got, play(model, sound, size).astype(np.float32), 2e-5)
    capture.reset()
    np.testing.assert_array_equal(in_pieces(capture, sound), got)
    return capture


@pytest.mark.parametrize("name", MODELS | WIDE_MODELS)
def test_model(library, name):
    capture = assert_plays(library, (MODELS | WIDE_MODELS)[name]())
    assert capture.info.is_compiled == (name == "lstm")


@pytest.mark.parametrize("units", [25, 40, 64, 70, 150])
def test_lstm_of_any_width(library, units):
    assert_plays(library, nam.lstm(units, sample_rate=1000), frames=100)


@pytest.mark.parametrize("taps", [15, 16, 64, 200, 384, 385, 513, 4097, 16385, 70_000])
def test_impulse_response_of_any_length(library, taps):
    model = nam.linear(taps)
    capture, (*response, bias) = Capture(library, model), model["weights"]
    sound = sound_for(capture, taps + 3000)
    length = len(sound) + taps
    want = np.fft.irfft(
        np.fft.rfft(sound.astype(float), length) * np.fft.rfft(response, length), length
    )
    assert_close(in_pieces(capture, sound), np.float32(want[: len(sound)] + bias), 2e-6)


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan, 3e38])
def test_a_long_response_treats_extreme_samples_as_the_plain_sum_does(library, value):
    model = nam.linear(1000, bias=False)
    capture = Capture(library, model)
    sound = sound_for(capture, 3000)
    sound[700:702] = value, 0 if np.isinf(value) else value
    got, want = in_pieces(capture, sound), np.convolve(sound, model["weights"])[:3000]
    np.testing.assert_allclose(got[700:1700], want[700:1700], rtol=1e-3)
    assert_close(got[2000:], np.float32(want[2000:]), 2e-6)
    assert np.isfinite(got[1701:]).all()


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_activation(library, activation):
    assert_plays(library, small((4,), activation=activation))


@pytest.mark.parametrize("size", [0, 0.49, 0.5, 1])
@pytest.mark.parametrize("name", SIZED_MODELS)
def test_size(library, name, size):
    assert_plays(library, SIZED_MODELS[name](), size, 300)


@pytest.mark.parametrize(("name", "size"), [("wavenet", 1), ("container", 0), ("container", 1)])
def test_other_weights_run_on_compiled_code(library, name, size):
    assert assert_plays(library, COMPILED[name](seed=5), size).info.is_compiled


def test_compiled_code_is_found_however_the_config_is_spelt(library):
    model = COMPILED["wavenet"](seed=1)
    stack = model["config"]["layers"][0]
    stack |= {"kernel_size": None, "kernel_sizes": [3] * 3, "gating_mode": "none"}
    stack |= {"head": {"out_channels": 1, "kernel_size": 1, "bias": True}, "head_size": None}
    assert assert_plays(library, model).info.is_compiled


@pytest.mark.parametrize(
    "change",
    [
        {"dilations": [1, 5, 2]},
        {"activation": "Tanh"},
        {"activation": {"type": "PReLU", "negative_slopes": [0.1, 0.2, 0.4]}},
    ],
)
def test_as_many_weights_do_not_make_the_same_architecture(library, change):
    model = COMPILED["wavenet"](seed=1)
    model["config"]["layers"][0] |= change
    assert not assert_plays(library, model).info.is_compiled


@pytest.mark.parametrize("rate", [1000, 2205, 8000])
def test_a_compiled_lstm_prewarms_for_its_own_rate(library, rate):
    assert assert_plays(library, slow_lstm() | {"sample_rate": rate}).info.is_compiled


def test_rate_and_levels(library):
    first = small() | {"metadata": {"loudness": -21.5, "output_level_dbu": "loud"}}
    model = nam.container(first, small(), sample_rate=None)
    model["metadata"] = {"loudness": -12, "input_level_dbu": 11.25, "output_level_dbu": None}
    for size, loudness in ((0, -21.5), (1, -12)):
        info = Capture(library, model, size).info
        levels = (info.loudness, info.input_level_dbu, info.output_level_dbu)
        assert [x.decibels if x.is_stated else None for x in levels] == [loudness, 11.25, None]
        assert info.sample_rate == 1000
    assert Capture(library, nam.linear(sample_rate=None) | {"metadata": 1}).info.sample_rate == 0


@pytest.mark.parametrize(
    ("options", "status", "problem"),
    [
        ({"most_channels": 1}, NOT_SUPPORTED, r"1 channel\(s\) in and 2 out"),
        ({"target": "cortex-m4"}, NOT_SUPPORTED, "lacks that target"),
        ({"size": 1.1}, OUT_OF_RANGE, "between 0 and 1"),
        ({"size": float("nan")}, OUT_OF_RANGE, "between 0 and 1"),
    ],
)
def test_options_that_do_not_suit(library, options, status, problem):
    with pytest.raises(RefusedError, match=problem) as caught:
        Capture(library, nam.linear(out_channels=2), **options)
    assert caught.value.status == status


@pytest.mark.slow
def test_code_for_single_frames_takes_any_call(tmp_path):
    example = nam.write(COMPILED["wavenet"](seed=0), tmp_path / "amp.nam")
    options = {"captures": [example], "targets": ["native"], "common": False, "block": 1}
    library = build_player(tmp_path / "amps", **options)
    assert assert_plays(library, COMPILED["wavenet"](seed=1)).info.is_compiled


@pytest.mark.slow
def test_every_target_that_runs_here(tmp_path):
    targets = [name for name in USUAL_TARGETS if runs_here(TARGETS[name])]
    library = build_player(tmp_path, common=False)
    assert Capture(library, small()).info.target.decode() == targets[0]
    models = [make() for make in (MODELS | WIDE_MODELS).values()]
    for target, model in itertools.product(targets, models):
        assert assert_plays(library, model, target=target).info.target.decode() == target
