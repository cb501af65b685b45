"""RTNeural and AIDA-X files, held against PyTorch's layers."""

import json

import numpy as np
import pytest
import torch
from support import nam_models
from support.checks import assert_close, imported
from support.nam_models import write
from support.rtneural_models import amplifier, model
from support.traced_runs import noise
from torch.nn import functional

import wavekiln as wk
from wavekiln.ir.printer import format_graph

ACTIVATIONS = {
    "": lambda x: x,
    "tanh": torch.tanh,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "elu": functional.elu,
    "softmax": lambda x: x.softmax(-1),
}


def recurrent(kind, x, weight, recurrence, bias):
    units = len(recurrence)
    if kind == "gru":  # Keras puts the update gate first, and PyTorch the reset gate
        order = torch.arange(3 * units).reshape(3, units)[[1, 0, 2]].flatten()
        module, arrays = torch.nn.GRU, [weight.T[order], recurrence.T[order], *bias[:, order]]
    else:
        module, arrays = torch.nn.LSTM, [weight.T, recurrence.T, bias, 0 * bias]
    layer = module(len(weight), units).double()
    layer.load_state_dict(dict(zip(layer.state_dict(), arrays, strict=True)))
    return layer(x)[0].detach()


def through_layer(layer, x):
    weights = [torch.tensor(array, dtype=torch.float64) for array in layer["weights"]]
    match layer["type"]:
        case "gru" | "lstm" as kind:
            return recurrent(kind, x, *weights)
        case "dense" | "time-distributed-dense":
            x = functional.linear(x, weights[0].T, *weights[1:])
        case "conv1d":
            (taps,), (dilation,) = layer["kernel_size"], layer["dilation"]
            past, kernel = functional.pad(x.T, ((taps - 1) * dilation, 0)), weights[0].mT
            x = functional.conv1d(
                past, kernel.permute(1, 2, 0), weights[1], 1, 0, dilation, layer.get("groups", 1)
            ).T
        case "prelu":
            x = functional.prelu(x, weights[0][0])
        case "batchnorm":
            x = functional.batch_norm(x, *weights[-2:], *weights[:-2], eps=layer["epsilon"])
    return ACTIVATIONS[layer["activation"]](x)


def play(document, sound, knobs=(), silence=0):
    """A knob is one number, or one for each frame of silence and sound."""
    gain_in, gain_out = (10 ** (document.get(key, 0) / 20) for key in ("in_gain", "out_gain"))
    dry = np.pad(sound.reshape(len(sound), -1) * np.float64(gain_in), ((silence, 0), (0, 0)))
    x = torch.tensor(np.column_stack([dry, *(np.broadcast_to(x, len(dry)) for x in knobs)]))
    for layer in document["layers"]:
        x = through_layer(layer, x)
    y = (x.numpy() + (dry if document.get("in_skip") else 0))[silence:] * gain_out
    return np.float32(y[:, 0] if y.shape[1] == 1 else y)


def test_every_layer_in_pieces_of_any_length(tmp_path):
    document = model(
        ("time-distributed-dense", 4, {"activation": "tanh"}),
        ("conv1d", 6, {"dilation": [5], "groups": 2, "activation": "elu"}),
        ("batchnorm", 6),
        ("prelu", 6),
        ("gru", 5, {"activation": "tanh"}),
        ("conv1d", 4, {"kernel_size": [2], "activation": "relu"}),
        ("batchnorm", 4),
        ("lstm", 3),
        ("activation", 3, {"activation": "softmax"}),
        ("dense", 2, {"activation": "sigmoid"}),
        inputs=2,
    )
    del document["layers"][0]["weights"][1], document["layers"][6]["weights"][:2]
    stream, sound = wk.compile(write(document, tmp_path / "all.json")).stream(), noise(300, 2)
    got = np.concatenate([stream.process(piece) for piece in np.split(sound, [1, 8, 200])])
    assert_close(got, play(document, sound))


def test_an_amplifier_settles_first_and_takes_another_ones_weights(tmp_path):
    sound, sources = noise(200), []
    for seed, keys in enumerate([{}, {"in_skip": 1, "in_gain": -6.0, "out_gain": 3}]):
        document = amplifier(seed=seed, **keys)
        amp = wk.compile(write(document, tmp_path / "amp.aidax"))
        assert (amp.sample_rate, amp.channels, amp.stream().latency) == (48000, (1, 1), 0)
        assert_close(amp.stream().process(sound), play(document, sound, silence=2048))
        sources.append(amp.bundle.sources)
    assert sources[0] == sources[1]


def test_knobs_move_between_calls_or_are_fixed(tmp_path):
    document, sound = amplifier("gru", 8, knobs=2, in_skip=1), noise(200)
    path = write(document, tmp_path / "pedal.json")
    stream = wk.compile(path, values={"param1": 0.25}).stream()
    got = [stream.process(x, {"param2": y}) for x, y in [(sound[:90], 1.0), (sound[90:], 0.125)]]
    turned = np.repeat([1, 0.125], [2048 + 90, 110])
    assert_close(np.concatenate(got), play(document, sound, [0.25, turned], silence=2048))
    assert imported(path).input_names == ("input", "param1", "param2")
    for values, cause in [({"gain": 1}, "knobs are param1, param2"), ({"param1": [1, 2]}, "one")]:
        with pytest.raises(wk.InputError, match=cause):
            imported(path, values=values)


@pytest.mark.parametrize(
    "keys, rate",
    [
        ({}, None),
        ({"samplerate": "44100", "metadata": None}, 44100),
        ({"samplerate": 44100, "metadata": {"samplerate": 96000.0}}, 96000),
    ],
)
def test_sample_rate(tmp_path, keys, rate):
    assert imported(write(model(("dense", 1), **keys), tmp_path / "m.json")).sample_rate == rate


@pytest.mark.parametrize("name", ["AMP.AIDAX", "amp.Json", "amp.nam", "amp.json.txt", "amp"])
@pytest.mark.parametrize("document", [amplifier(units=2), nam_models.linear(2)])
def test_the_keys_tell_the_format(tmp_path, name, document):
    expected = format_graph(imported(write(document, tmp_path / "plain.json")).graph)
    (tmp_path / name).write_text(json.dumps(document, indent=1), "utf-16", newline="\r\n")
    assert format_graph(imported(tmp_path / name).graph) == expected


def with_layer(document, **keys):
    return document | {"layers": [document["layers"][0] | keys, *document["layers"][1:]]}


SMALL, WIDE = amplifier(units=2), model(("conv1d", 2))
BROKEN = {
    "layers[0].weights[0][0] has 8 entries, but the layer needs 12": with_layer(SMALL, shape=[3]),
    "weights[0][0][1] must be a finite": with_layer(WIDE, type="dense", weights=[[[0, np.nan]]]),
    "layers[0].weights must hold 3 arrays, not 1": with_layer(SMALL, weights=[[]]),
    "layers[0].type is 'conv2d'; supported are dense": with_layer(SMALL, type="conv2d"),
    "activation is 'relu'; supported are tanh": with_layer(SMALL, activation="relu"),
    "activation is 'gelu'": with_layer(WIDE, activation="gelu"),
    "2,097,152 past frames; the limit": with_layer(WIDE, dilation=[2**20]),
    "groups must be a divisor": with_layer(WIDE, groups=2),
    "shape must be a list that ends in 1": model(("activation", 2)),
    "variance": with_layer(model(("batchnorm", 1)), epsilon=-1),
    "in_skip is 2": SMALL | {"in_skip": 2},
    "in_skip needs as many channels": WIDE | {"in_skip": 1},
    "in_gain must be at most": SMALL | {"in_gain": 1e30},
    "samplerate must be a number": WIDE | {"samplerate": "fast"},
    "17 knobs": amplifier(units=1, knobs=17),
    "in_shape is missing": {"layers": SMALL["layers"]},
    "JSON, but has no architecture": {"state_dict": {}},
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_named_with_the_cause(tmp_path, cause):
    with pytest.raises((wk.ModelError, wk.UnsupportedError), match=r"m\.json: ") as caught:
        wk.compile(write(BROKEN[cause], tmp_path / "m.json"))
    assert cause in str(caught.value)


def test_a_dropout_layer_is_skipped(tmp_path):
    plain, sound = amplifier(units=4), noise(50)
    first, *rest = plain["layers"]
    dropout = {"type": "unknown", "activation": "", "shape": first["shape"], "weights": []}
    documents = (plain, plain | {"layers": [first, dropout, *rest]})
    want, got = (wk.compile(write(x, tmp_path / "m.json"))(sound) for x in documents)
    np.testing.assert_array_equal(got, want)
