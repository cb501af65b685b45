"""Single rules, delays and refusals."""

import numpy as np
import pytest
from streaming.driving import assert_all_close, assert_close, offline, poisoned_stream, streamed
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.ir import origin
from wavekiln.operators import control, indexing, reductions, shapes
from wavekiln.operators.arithmetic import tanh
from wavekiln.operators.convolution import conv
from wavekiln.operators.pooling import Pool, average_pool
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import apply, constant, parameter
from wavekiln.operators.transposed_convolution import conv_transpose
from wavekiln.primitives import Sort
from wavekiln.symbolic import ceil_divide, dim_max

OPTIONS = {"example": (noise(1, 4, 1),), "stream": {"x": 2}}
CAUSAL_POOL = Pool([3], [1], [1], [(2, 0)])


def filtered(x, taps, **arguments):
    return conv(x, parameter(noise(4, 4, taps)), parameter(noise(4)), **arguments)


def sorted_channels(x):
    rows = x[0].transpose()
    return indexing.take_along_axis(rows, apply(Sort(rows.shape[-1]), rows), 1).transpose()[None]


def looked_up(x):
    """Its indices are out of range wherever the frames are junk."""
    ones = shapes.pad_axis(x * 0 + 1, 2, 2, 2, "edge")
    sums = ones[:, :, 4:] + ones[:, :, :-4]
    return x + indexing.take(parameter(noise(3)), (sums * 50 - 99).astype(np.int64), 0)


def late_index(x):
    """Its index is out of range until the frame that decides it has come."""
    return x + indexing.take(parameter(noise(3)), (x[0, 0, 7] == 0).astype(np.int64) * 9, 0)


def scattered(x, places):
    rows = filtered(x, 3, pads=[(1, 1)])[0]
    return indexing.scatter(x[0], [constant(places)], rows[: len(places)])[None]


def regrouped(x):
    """Frames of four become frames of six."""
    rows = x[0, :, 1:].transpose()
    rows = rows.narrow(0, 0, rows.shape[0] // 3 * 3)
    return rows.reshape((rows.shape[0] // 3 * 2, 6)).transpose()[None]


def early(x, middle):
    """Padding up front pays for the lookahead, unless `middle` holds the signal back."""
    return filtered(middle(shapes.pad_axis(x, 2, 4, 0)), 5)


def numbered(x):
    return x + shapes.positions(x.shape, 2).astype(np.float32)


# Each with the least delay, at the hop of 3 that they share.
RULES = {
    "causal": (lambda x: filtered(x, 3, dilations=[4], pads=[(8, 0)]), 0),
    "centred": (lambda x: filtered(x, 5, pads=[(2, 2)]), 2),
    "reflection": (lambda x: shapes.pad_axis(x, 2, 7, 0, "reflect"), 6),
    "cropped reflection": (lambda x: shapes.pad_axis(x, 2, 7, 0, "reflect")[:, :, 5:], 0),
    "cropped end": (lambda x: x[:, :, :-3], 3),
    "whole groups": (lambda x: x.narrow(2, 0, x.shape[2] // 4 * 4), 3),
    "shift": (lambda x: shapes.concatenate([np.zeros((1, 4, 1), np.float32), x[:, :, :-1]], 2), 0),
    "early average": (lambda x: early(x, lambda x: average_pool(x, CAUSAL_POOL)), 0),
    "early count": (lambda x: early(x, numbered), 0),
    "sort": (sorted_channels, 0),
    "look-up": (looked_up, 2),
    "overwrite": (lambda x: scattered(x, [1, 2]), 1),
    "scatter": (lambda x: scattered(x, [3, 0, 1]), 1),
    "regroup": (regrouped, 2),
    "first frame": (lambda x: x - x[:, :, :1], 0),
    "first frames": (lambda x: x - x[:, :, 5:0:-2].sum(2, keepdims=True), 3),
    "pre-emphasis": (lambda x: shapes.concatenate([x[:, :, :1], x[:, :, 1:] - x[:, :, :-1]], 2), 0),
    "one frame set": (
        lambda x: indexing.scatter(x[0, 0], [constant([2])], constant(1))[None, None],
        0,
    ),
    "late index": (late_index, 6),
    "held": (lambda x: indexing.take(x, iota(x.shape[2]) // 4 * 4, 2), 0),
}


def all_rules(x):
    return {name: rule(x) for name, (rule, _) in RULES.items()}


def test_rules_match_offline_with_the_least_delay():
    model = wk.compile(all_rules, **OPTIONS, block=6)
    assert model.latency == {name: delay for name, (_, delay) in RULES.items()}
    for length in (8, 9, 10, 203):
        feeds = {"x": noise(1, 4, length)}
        assert_all_close(streamed(model, feeds), offline(all_rules, **OPTIONS)(feeds))


def test_history_wraps_at_every_place_in_a_block():
    def function(x):
        return conv(x[:, :1], parameter(noise(1, 1, 17)), pads=[(16, 0)])

    model, feeds = wk.compile(function, **OPTIONS, block=4), {"x": noise(1, 4, 500)}
    assert_all_close(streamed(model, feeds), offline(function, **OPTIONS)(feeds))


def test_signal_too_short_for_the_offline_model_fails_at_the_flush():
    model = wk.compile(lambda x: shapes.pad_axis(x, 2, 3, 3, "reflect"), **OPTIONS)
    stream = model.stream()
    stream.push({"x": noise(1, 4, 3)})
    with pytest.raises(wk.InputError, match="too short"):
        stream.flush()
    stream.reset()
    x = noise(1, 4, 4)
    got = streamed(model, {"x": x}, stream=stream)["output"]
    assert_close(got, np.pad(x, ((0, 0), (0, 0), (3, 3)), "reflect"))


def test_knob_acts_on_the_frames_of_its_own_call():
    def function(x, gain):
        return filtered(x, 5, pads=[(2, 2)]) * gain

    options = {"example": (noise(1, 4, 1), np.float32(1)), "stream": {"x": 2}}
    stream, x = poisoned_stream(wk.compile(function, **options)), noise(1, 4, 30)
    plain = offline(function, **options)({"x": x, "gain": np.float32(1)})["output"]
    with pytest.raises(wk.InputError, match="'gain' is missing"):
        stream.push({"x": x})
    assert_close(stream.push({"x": x[:, :, :10], "gain": 2})["output"], 2 * plain[:, :, :8])
    assert_close(stream.push({"x": x[:, :, 10:20]})["output"], 2 * plain[:, :, 8:18])
    assert_close(stream.push({"x": x[:, :, 20:], "gain": 3})["output"], 3 * plain[:, :, 18:28])
    assert_close(stream.flush()["output"], 3 * plain[:, :, 28:])
    with pytest.raises(wk.InputError, match="has ended"):
        stream.push({"x": x})


def last_state(x):
    frames = x.transpose([2, 0, 1])
    (total,), _ = control.scan(lambda c, f: ([c[0] + f[0]], []), [constant(noise(1, 4))], [frames])
    return x + total[:, :, None]


@pytest.mark.parametrize(
    "function, reason",
    [
        (lambda x: x - reductions.reduce("max", x, 2, keepdims=True), "combines all frames"),
        (lambda x: x / x.shape[2], "uses the signal's length"),
        (lambda x: x.transpose([0, 2, 1]) @ x, "every frame to every other"),
        (lambda x: shapes.flip(x, 2), "runs backward"),
        (lambda x: x - x[:, :, -1:], "from the end"),
        (lambda x: shapes.concatenate([x, tanh(x)], 2), "joins tensors along time"),
        (lambda x: apply(Sort(x.shape[-1]), x), "sorts along time"),
        (lambda x: x.reshape((4 * x.shape[2],)), "axis before it"),
        (lambda x: x.narrow(2, 0, x.shape[2] // 2), "share of the signal"),
        (lambda x: x.narrow(2, x.shape[2] % 2, x.shape[2] - 1), "from the end"),
        (lambda x: shapes.pad_axis(x, 2, x.shape[2] % 2, 0), "padding depends on the length"),
        (lambda x: indexing.take(x, x[0, 0].astype(np.int64), 2), "picks frames by index"),
        (lambda x: indexing.scatter(x[0, 0], [constant([2, 5, 3])], constant(1)), "chosen frames"),
        (last_state, "last state"),
    ],
)
def test_refusal_names_the_node_and_the_reason(function, reason):
    def named(x):
        x = tanh(x)
        with origin("culprit"):
            return function(x)

    with pytest.raises(wk.UnsupportedError, match=f"'culprit' cannot stream: .*{reason}.*; "):
        wk.compile(named, **OPTIONS)


def test_inputs_at_different_rates_are_refused():
    with pytest.raises(wk.Error, match="same number of frames"):
        wk.compile(lambda a, b: a[::2] + b, example=(noise(2), noise(1)), stream={"a": 0, "b": 0})


def test_a_table_of_positions_limits_the_signal():
    table = noise(4, 50)
    model = wk.compile(lambda x: x + parameter(table)[:, 2 : x.shape[2] + 2], **OPTIONS, block=8)
    for length in (1, 48):
        x = noise(1, 4, length)
        assert_close(streamed(model, {"x": x})["output"], x + table[:, 2 : length + 2])
    with pytest.raises(wk.InputError, match="out of range"):
        streamed(model, {"x": noise(1, 4, 49)})


def test_spectra_inside_a_model_make_one_process_call():
    window = np.hanning(65)[:-1].astype(np.float32)

    def enhance(x):
        bins = wk.ops.stft(x, 64, 16, window)
        return wk.ops.istft(bins * tanh(abs(bins)), 64, 16, window, length=x.shape[0])

    options, x = {"example": (noise(1),), "stream": {"x": 0}}, noise(501)
    stream = poisoned_stream(wk.compile(enhance, **options))
    want = offline(enhance, **options)({"x": x})["output"]
    assert stream.latency == 63 + 16  # the first frame reflects one sample more than it looks ahead
    assert_close(stream.process(x), np.pad(want, (79, 0))[:501])


@pytest.mark.parametrize("crop", [slice(2, None), slice(None, -2)])
def test_padding_a_cropped_copy_leaves_the_whole_alone(crop):
    def function(x):
        whole, cropped = tanh(x), tanh(x[:, :, crop])
        joined = shapes.concatenate([(whole * 2)[:, :, crop], cropped * 3], 1)
        causal = [average_pool(y, CAUSAL_POOL) for y in (cropped, joined)]
        return *causal, filtered(whole, 1), filtered(whole * 2, 1)

    model, feeds = wk.compile(function, **OPTIONS), {"x": noise(1, 4, 9)}
    assert_all_close(model.run(feeds), offline(function, **OPTIONS)(feeds))


def test_a_signal_that_the_model_would_lengthen_to_one_frame_is_too_short():
    def function(x):
        length = x.shape[2]
        count = dim_max(ceil_divide(length - 8, 4) + 1, 1)
        frames = filtered(shapes.pad_axis(x, 2, 0, count * 4 + 4 - length), 8, strides=[4])
        return conv_transpose(frames, parameter(noise(4, 4, 8)), strides=[4])[:, :, :length]

    model, x = wk.compile(function, **OPTIONS), noise(1, 4, 5)
    assert_close(model(x), offline(function, example=(x,))({"x": x})["output"])
    with pytest.raises(wk.InputError, match="too short"):
        model(x[:, :, :4])


def test_a_fast_signal_is_cropped_by_its_own_length():
    def function(x):
        y = shapes.expand_dims(x, 3).broadcast_to((*x.shape, 320)).reshape(1, 4, -1)
        return y[:, :, 3 : y.shape[2] - 5]

    x = noise(1, 4, 3)
    assert_close(wk.compile(function, **OPTIONS)(x), np.repeat(x, 320, 2)[:, :, 3:-5])
