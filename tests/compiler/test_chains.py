"""A chain against its models, played one after the other."""

import numpy as np
import pytest
import soundfile
from support import nam_models
from support.checks import assert_close, imported
from support.guitarml_models import pedal
from support.nam_models import write
from support.onnx_models import parse
from support.traced_runs import noise, run_traced

import wavekiln as wk
from wavekiln.audio import Gains, Levels
from wavekiln.frontends import guitarml
from wavekiln.operators.rates import resample
from wavekiln.primitives.reference import run_reference

X = 0.3 * noise(500)


@pytest.fixture(autouse=True)
def rig(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(guitarml, "SETTLING_FRAMES", 50)  # The NumPy reference is slow.
    write(pedal(inputs=2), "pedal.json")
    write(nam_models.wavenet((2, 2), dilations=(1, 8)), "amp.nam")
    soundfile.write("cab.wav", noise(20), 48000, "FLOAT")
    soundfile.write("room.wav", noise(9, 2), 48000, "FLOAT")


def alone(source, x, *knobs, **options):
    return run_reference(imported(source, **options).graph, [x, *map(np.float32, knobs)])[0]


def at_rate(x, *rates):
    return run_traced(lambda x: resample(x, *rates), x)


def test_stages_at_two_rates_stream_with_the_reported_delay():
    model = wk.compile(["amp.nam", "pedal.json", "cab.wav"])
    stream = model.stream()
    assert (model.sample_rate, stream.latency) == (48000, 227)
    y = alone("pedal.json", at_rate(alone("amp.nam", X), 48000, 44100), 0.7)
    want = alone("cab.wav", at_rate(y, 44100, 48000))[: len(X)]
    got = np.concatenate([stream.process(x, {"param1": 0.7}) for x in np.split(X, [1, 170, 333])])
    assert_close(got, np.pad(want, (stream.latency, 0))[: len(X)])
    assert_close(model.run({"input": X, "param1": 0.7})["output"], want)


def test_the_rate_of_a_chain():
    soundfile.write("fast.wav", noise(20), 96000, "FLOAT")
    assert imported(["fast.wav", "pedal.json", "amp.nam"]).sample_rate == 44100
    assert imported(["fast.wav", "cab.wav"]).sample_rate == 96000
    assert imported([wk.ops.tanh]).sample_rate is None
    want = alone("fast.wav", alone("amp.nam", X), sample_rate=48000)
    assert_close(alone(["amp.nam", "fast.wav"], X), want)
    want = at_rate(alone("amp.nam", at_rate(X, 32000, 48000)), 48000, 32000)
    assert_close(alone(["amp.nam"], X, sample_rate=32000), want)


def test_a_capture_keeps_its_customary_rate_in_a_chain_at_another():
    want = at_rate(alone("pedal.json", at_rate(X, 48000, 44100), 0.7), 44100, 48000)[: len(X)]
    with pytest.warns(UserWarning, match="pedal.json states no rate, .* 44100 Hz"):
        assert_close(alone(["pedal.json"], X, 0.7, sample_rate=48000), want)
    write(pedal(inputs=2) | {"sample_rate": 48000}, "stated.json")
    want = alone("pedal.json", X, 0.7)
    assert_close(alone(["stated.json"], X, 0.7, sample_rate=48000), want)


def test_channels_follow_the_stages():
    wide = alone("room.wav", X)
    driven = np.column_stack([alone("cab.wav", alone("amp.nam", x)) for x in wide.T])
    want = alone("room.wav", driven, shapes={"input": (None, 2)})
    assert_close(
        wk.compile(["room.wav", "amp.nam", "cab.wav", "room.wav"]).stream().process(X), want
    )
    write(nam_models.linear(3, in_channels=2, out_channels=1), "mix.nam")
    want = alone("mix.nam", np.column_stack([alone("cab.wav", X)] * 2))
    assert_close(alone(["cab.wav", "mix.nam"], X), want)
    write(nam_models.linear(3, in_channels=3, out_channels=1), "mix.nam")
    with pytest.raises(wk.InputError, match=r"mix\.nam: it takes 3 channel\(s\), but gets 2"):
        imported(["room.wav", "mix.nam"])


def test_knobs_of_one_name_are_numbered():
    chain = ["pedal.json", "cab.wav", "pedal.json"]
    assert imported(chain).input_names == ("input", "stage1_param1", "stage3_param1")
    y = alone("cab.wav", alone("pedal.json", X, 0.2), sample_rate=44100)
    got = alone(chain, X, 0.9, values={"stage1_param1": 0.2})
    assert_close(got, alone("pedal.json", y, 0.9))
    with pytest.raises(wk.InputError, match="its knobs are stage1_param1, stage3_param1"):
        imported(chain, values={"param1": 0.2})


def test_other_models_take_the_options():
    weight = noise(1, 1, 3)
    text = (
        "(float g, float[1, 1, t] x, float h) => (y) { a = Conv(x, w) b = Mul(a, g) y = Add(b, h) }"
    )
    chain = [lambda x: 2 * x, "amp.nam", parse(text, w=weight)]
    stream = wk.compile(chain, stream={"x": 2}, values={"h": 0.5}).stream()
    want = 3 * np.convolve(alone("amp.nam", 2 * X), weight[0, 0, ::-1])[: len(X)] + 0.5
    assert stream.latency == 0
    assert_close(stream.process(X, {"g": 3}), want)
    with pytest.raises(wk.InputError, match=r"stage 3 of the chain: .*needs stream or framing"):
        imported(chain)


@pytest.mark.slow
def test_a_framed_model_is_a_stage():
    flip = parse("(float[1, 12] x) => (y) { y = MatMul(x, w) }", w=noise(12, 8))
    framing = wk.Context(8, 4)
    stream = wk.compile([flip, "cab.wav"], framing=framing).stream()
    want = alone("cab.wav", alone(flip, X, framing=framing))
    assert stream.latency == 7
    assert_close(stream.process(X)[7:], want[:-7])


@pytest.mark.slow
def test_sizes_share_the_cabinet():
    write(nam_models.container(nam_models.linear(2), nam_models.linear(5)), "amp.nam")
    soundfile.write("cab.wav", noise(200), 48000, "FLOAT")
    model = wk.compile(["amp.nam", "cab.wav"], size=[1, 0])
    for size in (0, 1):
        want = alone("cab.wav", alone("amp.nam", X, size=size))
        assert_close(model.stream(size=size).process(X), want)
    assert len(model.bundle.weights) < len(wk.compile(["amp.nam", "cab.wav"]).bundle.weights) + 400


def test_the_cache_knows_every_file_and_their_order():
    for chain, scale in [
        (["amp.nam", "cab.wav"], 1),
        (["amp.nam", "cab.wav"], 2),
        (["cab.wav", "amp.nam"], 2),
    ]:
        soundfile.write("cab.wav", scale * noise(20), 48000, "FLOAT")
        assert_close(wk.compile(chain).stream().process(X), alone(chain[1], alone(chain[0], X)))


def test_levels_come_from_the_first_and_the_last_capture():
    for name, level in [("first.nam", 10), ("last.nam", 20)]:
        metadata = {"loudness": -level, "input_level_dbu": level}
        write(nam_models.linear(2) | {"metadata": metadata}, name)
    chain = ["cab.wav", "first.nam", "amp.nam", "last.nam"]
    assert Levels(loudness=-18, input_dbu=13).gains(chain) == Gains(3, 2)
    with pytest.warns(UserWarning, match="pedal.json states no loudness"):
        assert Levels(loudness=-18).gains(["last.nam", "pedal.json"]) == Gains()


def test_normalising_takes_back_the_gain_of_the_cabinet():
    write(nam_models.linear(2) | {"metadata": {"loudness": -20, "output_level_dbu": 5}}, "amp.nam")
    soundfile.write("cab.wav", [0, 0, 10.0], 44100, "FLOAT")
    soundfile.write("room.wav", [[0.5, 0.5], [0.5, 0.5]], 192000, "FLOAT")
    chain = ["amp.nam", "cab.wav", "room.wav"]
    assert Levels(loudness=-18).gains(chain).output == pytest.approx(2 - 20, abs=0.01)
    assert Levels(output_dbu=1).gains(chain) == Gains(0, 4)
    soundfile.write("cab.wav", np.zeros(2), 44100, "FLOAT")
    with pytest.raises(wk.InputError, match="lets no sound through"):
        Levels(loudness=-18).gains(chain)


def test_matched_levels_stand_for_a_cable_between_the_captures():
    write(nam_models.linear(2) | {"metadata": {"output_level_dbu": 6}}, "first.nam")
    write(nam_models.linear(3) | {"metadata": {"input_level_dbu": 26}}, "last.nam")
    chain = ["first.nam", "cab.wav", "last.nam", "cab.wav"]
    y = alone(chain[:2], X)
    for is_matched, gain in [(False, 1), (True, 0.1)]:
        got = wk.compile(chain, match_levels=is_matched).stream().process(X)
        assert_close(got, alone(chain[2:], gain * y))
    with pytest.raises(wk.InputError, match=r"^amp\.nam: .*states no output_level_dbu"):
        wk.compile(["amp.nam", "last.nam"], match_levels=True)
    with pytest.raises(wk.InputError, match="needs a chain"):
        wk.compile("amp.nam", match_levels=True)


@pytest.mark.parametrize(
    "chain, options, problem",
    [
        ([], {}, "at least one model"),
        (["amp.nam", "lost.wav"], {}, "^lost.wav: cannot read"),
        (["amp.nam", "."], {}, "must be a file"),
        (["amp.nam", ["cab.wav"]], {}, "stage 2 .* flat list"),
        (["amp.nam", lambda x: x[::2]], {}, "stage 2 .* for each frame"),
        (["amp.nam", lambda x: (x, x)], {}, "stage 2 .* one output"),
        (["amp.nam", "cab.wav"], {"stream": {"input": 0}}, "take no shapes"),
        (["cab.wav"] * 65, {}, "the limit is 64"),
    ],
)
def test_refusals(chain, options, problem):
    with pytest.raises(wk.Error, match=problem):
        wk.compile(chain, **options)
