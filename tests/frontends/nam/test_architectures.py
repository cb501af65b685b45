"""Imported graphs against the oracle."""

import numpy as np
import pytest
from support import nam_models as nam
from support.nam_oracle import play

from wavekiln.frontends.nam import import_nam
from wavekiln.ir import Parameter
from wavekiln.ir.interface import TIME
from wavekiln.ir.printer import format_graph
from wavekiln.ir.verifier import verify
from wavekiln.primitives.reference import run_reference

LOW_RATE = 1000  # an LSTM prewarms for half a second
SLIMMABLE = {"method": "slice_channels_uniform"}
SKIP = {"active": True, "out_channels": 4, "groups": 1}
ACTIVATIONS = [
    *("Tanh", "Sigmoid", "ReLU", "LeakyReLU", "PReLU", "Hardtanh", "LeakyHardtanh"),
    *("SiLU", "Hardswish", "Softsign", "Fasttanh"),
    {"type": "LeakyReLU", "negative_slope": 0.3},
    {"type": "PReLU", "negative_slopes": [0.1, -0.2, 0.3, 1.5]},
    {"type": "PReLU", "negative_slopes": [0.1, -0.2, 0.3, 1.5], "negative_slope": 0.5},
    {"type": "LeakyHardTanh", "min_val": -0.2, "max_val": 0.4, "min_slope": 0.1, "max_slope": 0.3},
]


def small(channels=(4, 2), **options):
    return nam.wavenet(channels, **{"dilations": (1, 2, 5), "sample_rate": LOW_RATE, **options})


def small_lstm(hidden=3, layers=1, **options):
    return nam.lstm(hidden, layers, sample_rate=LOW_RATE, **options)


def films(**options):
    return dict.fromkeys(nam.FILMS, options)


def slow_lstm():
    """Its forget gates stay open, so the output shows how long it has been running."""
    model = small_lstm(1)
    model["weights"] = [0, 0, 0, 0, 1, 0, 0, 0, -3, 9, 0.05, 2, 0, -0.5, 3, 0.1]
    return model


MODELS = {
    "standard": nam.standard,
    "a2 small": nam.a2_small,
    "old gate": lambda: small(gated=True, secondary_activation="ReLU"),
    "mixed gates": lambda: small(
        gating_mode=["blended", "none", "gated"], secondary_activation=["Softsign", None, "Tanh"]
    ),
    "bottleneck and groups": lambda: small(
        (6,),
        in_channels=2,
        bottleneck=4,
        groups_input=2,
        groups_input_mixin=2,
        layer1x1={"active": True, "groups": 2},
        head1x1=SKIP | {"out_channels": 6, "groups": 2},
    ),
    "no layer1x1": lambda: small(layer1x1={"active": False, "groups": 1}),
    "kernels": lambda: small(
        (3, 3),
        kernel_sizes=[1, 4, 2],
        head={"out_channels": 3, "kernel_size": 3, "head_dilation": 4, "bias": True},
    ),
    "post head": lambda: small(
        out_channels=3,
        post_head={"channels": 5, "out_channels": 2, "kernel_sizes": [3, 2], "activation": "SiLU"},
    ),
    "films": lambda: small((4,), gating_mode="blended", bottleneck=3, head1x1=SKIP, **films()),
    "films, not blended": lambda: small((3,), head1x1=SKIP, **films(shift=False)),
    "films off": lambda: small(conv_pre_film=False, conv_post_film={"active": False}),
    "wavenet condition": lambda: small(
        (4,), condition=small(seed=1, out_channels=2), head1x1=SKIP, **films(groups=2)
    ),
    "lstm condition": lambda: small(condition=slow_lstm()),
    "linear condition": lambda: small(condition=nam.linear(90, sample_rate=LOW_RATE)),
    "condition of a condition": lambda: small(condition=small(seed=1, condition=slow_lstm())),
    "lstm": slow_lstm,
    "deep lstm": lambda: small_lstm(5, 2, in_channels=2, out_channels=3),
    "lstm of no layers": lambda: small_lstm(2, 0, in_channels=2, out_channels=3),
    "convnet": lambda: nam.convnet(4, dilations=(1, 9), in_channels=2, out_channels=2, groups=2),
    "batch norm": lambda: nam.convnet(3, dilations=(1, 2, 4), batchnorm=True, activation="ReLU"),
    "linear": lambda: nam.linear(400),
    "one tap": lambda: nam.linear(1, bias=False),
    "linear, stereo": lambda: nam.linear(9, in_channels=2, out_channels=2),
    "linear, more outputs": lambda: nam.linear(9, out_channels=3),
    "linear, more inputs": lambda: nam.linear(9, in_channels=3),
    "films without blending": lambda: small(
        gating_mode=["gated", "none", "none"], layer1x1_post_film={}
    ),
    "amp and cabinet": lambda: nam.sequential(small(), nam.linear(90, sample_rate=None)),
    "nested sequences": lambda: nam.sequential(
        nam.sequential(small_lstm(), small(seed=1)), nam.linear(9, out_channels=2, sample_rate=None)
    ),
}
SIZED_MODELS = {
    "two stacks": lambda: small((6, 4), slimmable=SLIMMABLE),
    "listed channels": lambda: small(
        (5,), bottleneck=7, slimmable=SLIMMABLE | {"kwargs": {"allowed_channels": [2, 3, 5]}}
    ),
    "gates and films": lambda: small(
        (4,),
        slimmable=SLIMMABLE,
        gating_mode="blended",
        activation={"type": "PReLU", "negative_slopes": [0.1, 0.2, 0.3, 0.4]},
        head1x1=SKIP,
        **films(),
    ),
    "slimmable condition": lambda: small(condition=small(slimmable=SLIMMABLE), slimmable=SLIMMABLE),
    "container": lambda: nam.container(
        small(slimmable=SLIMMABLE), slow_lstm(), sample_rate=LOW_RATE
    ),
    "container condition": lambda: small(
        condition=nam.container(small(seed=1), slow_lstm(), sample_rate=LOW_RATE)
    ),
}


@pytest.fixture
def imported(tmp_path):
    return lambda model, size=1.0: import_nam(nam.write(model, tmp_path / "model.nam"), size)


def assert_plays_as(network, model, size=1.0):
    verify(network.graph, "import")
    shape = (300, *network.graph.inputs[0].shape[1:])
    sound = np.random.default_rng(0).uniform(-2, 2, shape).astype(np.float32)
    (got,) = run_reference(network.graph, [sound])
    want = play(model, sound, size)
    assert (got.shape, got.dtype) == (want.shape, np.float32) and want.std() > 1e-3
    np.testing.assert_allclose(got, want, rtol=0, atol=2e-5 * np.abs(want).max())


@pytest.mark.parametrize("name", MODELS)
def test_model_matches_the_oracle(imported, name):
    model = MODELS[name]()
    assert_plays_as(imported(model), model)


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_activation_matches_the_oracle(imported, activation):
    model = small((4,), activation=activation)
    assert_plays_as(imported(model), model)


@pytest.mark.parametrize("size", [0, 0.49, 0.5, 1])
@pytest.mark.parametrize("name", SIZED_MODELS)
def test_size_matches_the_oracle(imported, name, size):
    model = SIZED_MODELS[name]()
    assert_plays_as(imported(model, size), model, size)


def test_linear_has_its_newest_tap_first(imported):
    model = nam.linear(3) | {"weights": [1, 2, 3, 10]}
    (got,) = run_reference(imported(model).graph, [np.float32([1, 0, 0, 0])])
    assert got.tolist() == [11, 12, 13, 10]


def test_published_shapes_have_their_weight_counts():
    makers = (nam.standard, nam.lite, nam.feather, nam.nano, nam.a2_large, nam.a2_small)
    assert [len(make()["weights"]) for make in makers] == [13802, 6554, 3026, 842, 12146, 1871]


def test_signature(imported):
    network = imported(nam.linear(in_channels=2, sample_rate=44100))
    assert (network.input_names, network.output_names) == (("input",), ("output",))
    assert network.graph.inputs[0].shape == (TIME.dim, 2)
    assert network.graph.outputs[0].shape == (TIME.dim,)
    assert (network.sample_rate, network.time_axis, network.graph.effects) == (44100, 0, ())


@pytest.mark.parametrize("rate", [None, -1])
def test_an_unknown_rate_prewarms_as_48_khz(imported, rate):
    unknown, known = imported(nam.lstm(sample_rate=rate)), imported(nam.lstm(sample_rate=48000))
    assert unknown.sample_rate is None
    assert format_graph(unknown.graph) == format_graph(known.graph)


def test_a_container_takes_the_rate_of_its_submodels(imported):
    assert imported(nam.container(small(), sample_rate=None)).sample_rate == LOW_RATE


@pytest.mark.parametrize("name", ["films", "post head", "deep lstm", "batch norm", "linear"])
def test_the_graph_ignores_weights_and_metadata(imported, name):
    model = MODELS[name]()
    other = model | {"weights": [1] * len(model["weights"]), "metadata": {"loudness": -3}}
    other["config"] = model["config"] | {"head_scale": 7}
    assert format_graph(imported(other).graph) == format_graph(imported(model).graph)


def test_every_weight_is_a_parameter(imported):
    model = MODELS["batch norm"]()
    primitives = [node.primitive for node in imported(model).graph.nodes]
    found = [each.array.ravel() for each in primitives if isinstance(each, Parameter)]
    assert sorted(np.concatenate(found)) == sorted(model["weights"])
