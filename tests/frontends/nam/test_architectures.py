"""Imported graphs against the oracle."""

import numpy as np
import pytest
from support import nam_models as nam
from support.nam_cases import ACTIVATIONS, LOW_RATE, MODELS, SIZED_MODELS, small
from support.nam_oracle import play

from wavekiln.frontends.nam import import_nam
from wavekiln.ir import Parameter
from wavekiln.ir.interface import TIME
from wavekiln.ir.printer import format_graph
from wavekiln.ir.verifier import verify
from wavekiln.primitives.reference import run_reference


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
