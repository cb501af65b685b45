"""One-frame models as audio models, explicit state, and models inside functions."""

import numpy as np
import onnx
import onnx.parser
import pytest
from streaming.driving import assert_close, offline, poisoned_stream, splits, streamed
from support import nam_models
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.operators.indexing import scatter
from wavekiln.operators.reductions import reduce
from wavekiln.operators.traced import constant

DETECTOR = """
<ir_version: 8, opset_import: ["" : 17]>
detector (float[batch, 1] level, float[batch, samples] frame) => (float[batch, 1] y, float[batch, 1] z) {
    peak = ReduceMax<axes = [1]>(frame)
    y = Add(peak, level)
    z = Sin(y)
}
"""  # noqa: E501
SMOOTHER = """
<ir_version: 8, opset_import: ["" : 17]>
smoother (float[1, 1, time] x) => (float[1, 1, time] y) <float[1, 1, 3] w = {0.25, 0.5, 1.0}> {
    y = Conv<pads = [1, 1]>(x, w)
}
"""


def echo(gain, spectrum, last):
    return {"mixed": gain * spectrum + last, "next": 0.5 * spectrum[:, ::-1]}


def echo_by_numpy(sound, gain, size, hop, window):
    weights = np.sin(np.pi * np.arange(size) / size) ** {"hann": 2, "sqrt_hann": 1}[window]
    padded = np.pad(sound, (size - hop, 2 * size))
    total, coverage, last = np.zeros(len(padded)), np.zeros(len(padded)), 0
    for start in range(0, len(padded) - size + 1, hop):
        spectrum = np.fft.rfft(weights * padded[start : start + size])
        total[start : start + size] += weights * np.fft.irfft(gain * spectrum + last, size)
        coverage[start : start + size] += weights**2
        last = 0.5 * (spectrum.imag + 1j * spectrum.real)
    kept = slice(size - hop, size - hop + len(sound))
    return (total[kept] / coverage[kept]).astype(np.float32)


@pytest.mark.parametrize(
    "size, hop, window, block",
    [(16, 8, "sqrt_hann", None), (16, 4, "hann", 12), (15, 6, "hann", None)],
)
def test_stft_wraps_a_spectral_model(size, hop, window, block):
    spectrum, gain = noise(size // 2 + 1, 2), np.float32(0.7)
    model = wk.compile(
        echo,
        example=(gain, spectrum, spectrum),
        state={"next": "last"},
        framing=wk.Stft(size, hop, window),
        block=block,
    )
    assert model.bundle.manifest.block == (block or hop)
    for length in (0, 3, 4 * hop, 301):
        sound = noise(length)
        want = echo_by_numpy(sound, gain, size, hop, window)
        assert_close(streamed(model, {"gain": gain, "spectrum": sound})["mixed"], want)
    stream = poisoned_stream(model)
    cuts = splits(np.random.default_rng(0), len(sound), 20)
    got = np.concatenate([stream.process(sound[a:b], {"gain": gain}) for a, b in cuts])
    assert stream.latency == size - 1
    assert_close(got, np.pad(want, (size - 1, 0))[: len(sound)])


def test_context_fixes_open_dims_and_gives_a_row_per_hop(tmp_path):
    onnx.save(onnx.parser.parse_model(DETECTOR), path := tmp_path / "detector.onnx")
    sound = noise(43)
    for hop, history in [(8, 3), (4, 7)]:  # one file and one frame size, for the caches' keys
        model = wk.compile(path, state={"y": "level"}, framing=wk.Context(hop, history))
        padded = np.pad(sound, (history, hop - 1))
        peaks = np.lib.stride_tricks.sliding_window_view(padded, hop + history)[::hop].max(1)
        assert_close(streamed(model, {"frame": sound})["z"], np.sin(peaks.cumsum())[:, None])
        assert len(model.stream().push({"frame": sound})["z"]) == len(sound) // hop
        with pytest.raises(wk.InputError, match="use push"):
            model.stream().process(sound)


def test_context_around_a_model_that_returns_sound():
    model = wk.compile(
        lambda x: x[:, 2:] - x[:, :-2], example=(noise(1, 7),), framing=wk.Context(5, 2)
    )
    sound, stream = noise(99), poisoned_stream(model)
    want = sound - np.pad(sound, (2, 0))[:-2]
    assert_close(model(sound), want)
    assert stream.latency == 4
    assert_close(stream.process(sound), np.pad(want, (4, 0))[:99])


@pytest.mark.parametrize(
    "make, problem",
    [
        (lambda: {"framing": wk.Stft(16, 17)}, "hop of Stft must be an integer from 1 to 16"),
        (lambda: {"framing": wk.Stft(16.0, 8)}, "size of Stft"),
        (lambda: {"framing": wk.Stft(16, 16)}, "overlap too little"),
        (lambda: {"framing": wk.Stft(16, 8, "hamming")}, "'hann' or 'sqrt_hann'"),
        (lambda: {"framing": wk.Context(0, 1)}, "hop of Context"),
        (lambda: {"framing": wk.Context(4, -1)}, "history of Context"),
        (lambda: {"framing": (16, 8)}, "wk.Stft or a wk.Context"),
        (lambda: {"framing": wk.Context(4, 3), "stream": {"x": 0}}, "not both"),
        (lambda: {"framing": wk.Stft(16, 8)}, r"18 floats, but 'x' is float32\[7\]"),
    ],
)
def test_unsuitable_framing_is_refused(make, problem):
    with pytest.raises(wk.InputError, match=problem):
        wk.compile(lambda x: x, example=(noise(7),), **make())


def test_state_is_updated_in_place():
    def step(x, sums, cache):
        cache = scatter(cache, [constant([0])], cache[:1] + x)
        sums = 0.5 * sums + x
        return {"y": reduce("add", sums + cache, 0), "new_sums": sums, "new_cache": cache}

    state, x = noise(512, 16), noise(16)
    model = wk.compile(
        step, example=(x, state, state), state={"new_sums": "sums", "new_cache": "cache"}
    )
    assert (list(model.inputs), list(model.outputs)) == (["x"], ["y"])
    # Room for both, and not for a copy of either.
    assert 2 * state.nbytes <= model.report.state_bytes < model.report.instance_bytes
    assert model.report.instance_bytes < 2.25 * state.nbytes
    stream = poisoned_stream(model)
    for _ in range(2):
        for calls, weight in enumerate([1, 1.5, 1.75], 1):
            assert_close(stream.push({"x": x})["y"], (512 * weight + calls) * x)
        stream.reset()


def test_models_chain_inside_a_function(tmp_path):
    path = nam_models.write(nam_models.wavenet((3,), dilations=(1, 9)), tmp_path / "amp.nam")
    amplifier, smoother = wk.function(path), wk.function(onnx.parser.parse_model(SMOOTHER))
    identity = wk.function(lambda x: x, example=(noise(9, 2),), framing=wk.Stft(16, 8))

    def chain(sound):
        return identity(smoother(x=amplifier(sound)[None, None])[0, 0])

    sound = 0.1 * noise(300)
    want = np.convolve(wk.compile(path)(sound), np.float32([1, 0.5, 0.25]), "same")
    model = wk.compile(chain, example=(sound,), stream={"sound": 0})
    assert_close(streamed(model, {"sound": sound})["output"], want)
    assert_close(wk.compile(chain, example=(sound,))(sound), want)


def test_models_of_two_rates_need_resampling_between_them(tmp_path):
    fast, slow = (
        wk.function(nam_models.write(nam_models.linear(4, sample_rate=x), tmp_path / f"{x}.nam"))
        for x in (48000, 24000)
    )
    declared = wk.function(lambda x: x, example=(noise(8),), sample_rate=24000)
    options = {"example": (noise(8),), "stream": {"x": 0}}
    assert wk.compile(lambda x: fast(x), **options).sample_rate == 48000
    with pytest.raises(wk.InputError, match="made for 48000 Hz, not 44100"):
        wk.compile(lambda x: fast(x), **options, sample_rate=44100)
    for chain in (lambda x: slow(fast(x)), lambda x: fast(x) + declared(x)):
        with pytest.raises(wk.InputError, match=r"made for 24000 Hz.*at 48000 Hz"):
            offline(chain, **options)
    for chain in (lambda x: slow(fast(x)[::2]), lambda x: slow(declared(x))):
        offline(chain, **options)


@pytest.mark.parametrize(
    "call, problem",
    [
        (lambda model, x: model(x, x), r"takes \['x'\], but got 2"),
        (lambda model, x: model(y=x), r"takes \['x'\]"),
        (lambda model, x: model(x[0]), "has the shape"),
        (lambda model, x: model(noise(1, 1, 4)), "inside a function"),
    ],
)
def test_wrong_call_of_a_model_is_refused(call, problem):
    smoother = wk.function(onnx.parser.parse_model(SMOOTHER))
    with pytest.raises(wk.InputError, match=problem):
        wk.compile(lambda x: call(smoother, x), example=(noise(1, 1, 4),))
