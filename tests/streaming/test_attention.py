"""Attention along time, streamed and offline, against the whole square of scores."""

import numpy as np
import pytest
from streaming.driving import assert_all_close, assert_close, offline, poisoned_stream, streamed
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.ir import origin
from wavekiln.operators import indexing, shapes
from wavekiln.operators.arithmetic import clip, exp, floor, sin, where
from wavekiln.operators.attention import scaled_dot_product_attention
from wavekiln.operators.normalization import softmax
from wavekiln.operators.reductions import cumsum
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import constant, parameter

OPTIONS = {"example": (noise(1, 8),), "stream": {"x": 0}}
LOWEST = float(np.finfo(np.float32).min)


def grid(x):
    return iota(x.shape[0])[:, None], iota(x.shape[0])[None]


def heads(x):
    """Queries, keys and values, each [2, time, 4], with positions mixed in."""
    turned = x * sin(iota(x.shape[0]).astype(np.float32)[:, None] * constant(noise(8)))
    return (turned @ parameter(noise(8, 24) / 3)).reshape(x.shape[0], 3, 2, 4).transpose(1, 2, 0, 3)


def attend(x, allowed=None, **options):
    y = heads(x)
    mask = allowed and allowed(*grid(x))
    return scaled_dot_product_attention(y[0], y[1], y[2], mask, **options)


def spelled(x, masked):
    y = heads(x)
    return softmax(masked(y[0] @ y[1].swapaxes(1, 2), *grid(x))) @ y[2]


def packed(scores, i, j):
    """As the transformers package tells sequences apart that share a row."""
    places = iota(scores.shape[-1])
    joined = shapes.concatenate([places[:1] - 1, places])
    sequence = cumsum((joined[1:] - joined[:-1] != 1).astype(np.int64), 0)
    allowed = (j <= i) & (j > i - 5) & (sequence[i] == sequence[j]) & (j < scores.shape[-1])
    return scores + where(allowed, np.float32(0), LOWEST)


def relative(x):
    """Each query scores a table of distances too."""
    table = heads(x)[0] @ parameter(noise(4, 7))

    def masked(scores, i, j):
        index = clip(j - i + 4, 0, 6).broadcast_to(scores.shape)
        return where(abs(j - i) < 4, scores + indexing.take_along_axis(table, index, 2), -1e9)

    return spelled(x, masked)


def decaying(x):
    """No softmax: the mask is a factor."""
    y, (i, j) = heads(x), grid(x)
    weights = exp(-0.1 * abs(i - j).astype(np.float32)) * ((j <= i) & (i - j < 6))
    return (y[0] @ y[1].swapaxes(1, 2) * weights) @ y[2]


def counted(i, j):
    a, b = (cumsum(shapes.full(x.shape, 1, np.int64), axis) for axis, x in enumerate((i, j)))
    return floor(a.astype(np.float32) / 3) == floor(b.astype(np.float32) / 3)


# Each with its latency.
BANDS = {
    "window": (lambda x: attend(x, lambda i, j: i - j < 9, is_causal=True), 0),
    "wide": (lambda x: attend(x, lambda i, j: (j <= i + 2) & (i - j < 70)), 2),
    "chunks": (lambda x: attend(x, lambda i, j: (j // 8 <= i // 8) & (i // 8 - j // 8 < 3)), 7),
    "empty rows": (lambda x: attend(x, lambda i, j: (j < i - 1) & (i - j < 5)), 0),
    "counted": (lambda x: attend(x, counted), 2),
    "packed": (lambda x: spelled(x, packed), 0),
    "relative": (relative, 3),
    "decaying": (decaying, 0),
}


def all_bands(x):
    return {name: function(x) for name, (function, _) in BANDS.items()}


def test_bands_stream_in_fixed_memory():
    model = wk.compile(all_bands, **OPTIONS, block=5)
    assert model.latency == {name: latency for name, (_, latency) in BANDS.items()}
    assert not model.report.needs_allocation and model.report.multiply_adds
    for length in (1, 3, 200):
        feeds = {"x": noise(length, 8)}
        assert_all_close(streamed(model, feeds), offline(all_bands, **OPTIONS)(feeds))


@pytest.mark.parametrize(
    "names", [["wide", "packed"], pytest.param(list(BANDS), marks=pytest.mark.slow)]
)
def test_bands_offline_cost_what_their_windows_do(names):
    def function(x):
        return {name: BANDS[name][0](x) for name in names}

    options = {"example": (noise(1, 8),), "shapes": {"x": (range(1, 20_001), 8)}}
    model = wk.compile(function, **options)
    assert model.report.arena_bytes < 20_000 * 4000
    for length in (1, 30, 300):
        feeds = {"x": noise(length, 8)}
        assert_all_close(model.run(feeds), offline(function, **options)(feeds))


def test_a_stored_mask_is_read_too():
    table = np.tril(np.triu(np.ones((200, 200), bool), -5), 1)

    def function(x):
        return attend(x, lambda i, j: constant(table)[: x.shape[0], : x.shape[0]])

    x = noise(150, 8)
    want, fixed = offline(function, example=(x,))({"x": x}), wk.compile(function, example=(x,))
    assert fixed.report.multiply_adds < 150 * (8 * 24 + 2 * 8 * 8)
    assert_all_close(fixed.run({"x": x}), want)
    model = wk.compile(function, **OPTIONS)
    assert model.latency == {"output": 1}
    assert_all_close(streamed(model, {"x": x}), want)


def causal(x):
    first = attend(x, lambda i, j: j <= i + 2).transpose(1, 0, 2).reshape(x.shape[0], 8)
    return attend(shapes.pad_axis(first, 0, 5, 1)[::2], is_causal=True)


@pytest.mark.parametrize("max_frames", [None, 75])
def test_causal_attention_keeps_every_frame(max_frames):
    model = wk.compile(causal, **OPTIONS, block=4, max_frames=max_frames)
    assert model.report.needs_allocation == (max_frames is None)
    stream = poisoned_stream(model)
    for length in (75, 1, 74):
        feeds = {"x": noise(length, 8)}
        assert_all_close(streamed(model, feeds, stream=stream), offline(causal, **OPTIONS)(feeds))
        stream.reset()
    if max_frames:
        got = stream.push(feeds)["output"]
        with pytest.raises(wk.InputError, match="max_frames=75"):
            stream.push({"x": noise(2, 8)})
        whole = np.concatenate([got, stream.flush()["output"]], 1)
        assert_close(whole, offline(causal, **OPTIONS)(feeds)["output"])


def test_max_frames_needs_a_stream():
    with pytest.raises(wk.InputError, match="max_frames"):
        wk.compile(causal, example=(noise(9, 8),), max_frames=9)


@pytest.mark.parametrize(
    "masked, reason",
    [
        (lambda s, i, j: s, "all later ones"),
        (lambda s, i, j: where(j >= i - 3, s, -np.inf), "all later ones"),
        (lambda s, i, j: s + where(j <= i, np.float32(0), -20), "all later ones"),
        # The first row is all masked, and so averages the whole signal.
        (lambda s, i, j: where(j < i, s, LOWEST), "all later ones"),
        (lambda s, i, j: where((j <= i) & (s > 0), s, LOWEST), "all later ones"),
        (lambda s, i, j: where((j <= i) | (j % 1000 == 999), s, -np.inf), "all later ones"),
        (lambda s, i, j: where(j <= i, shapes.flip(s, 2), -np.inf), "between pairs"),
    ],
)
def test_what_is_no_band_is_refused(masked, reason):
    def function(x):
        with origin("culprit"):
            return spelled(x, masked)

    with pytest.raises(wk.UnsupportedError, match=f"'culprit' cannot stream: .*{reason}.*; "):
        wk.compile(function, **OPTIONS)
