from dataclasses import replace

import numpy as np
import pytest
from support.onnx_models import noise, parse

import wavekiln as wk
from wavekiln.compiler.options import checked_options
from wavekiln.diagnostics import trial
from wavekiln.diagnostics.comparison import difference
from wavekiln.diagnostics.verification import Verifier
from wavekiln.model.calls import split_into_calls
from wavekiln.primitives.elementwise import FUNCTIONS

FORK = """(float[n, 8] x) => (float[n, 8] y, float[n, 8] aside) {
    [first] a = MatMul(x, w)
    [aside] aside = Exp(a)
    [bend] b = Tanh(a)
    [wave] c = Sin(b)
    [join] y = Add(c, a)
}"""
FILTER = """(float[1, 1, t] x, float[1] knob) => (float[1, 2, t] y) {
    [gain] g = Exp(knob)
    [filter] a = Conv<pads = [2, 2]>(x, w)
    [bend] b = Tanh(a)
    [scale] y = Mul(b, g)
}"""
COUNTER = """(float[4] x, float[4] h) => (float[4] y, float[4] next) {
    [show] y = Add(x, h)
    [bend] next = Tanh(y)
}"""
MODELS = {
    "fork": (parse(FORK, w=noise(8, 8)), {}),
    "filter": (parse(FILTER, w=noise(2, 1, 5)), {"stream": {"x": 2}, "block": 16}),
    "counter": (parse(COUNTER), {"state": {"next": "h"}}),
}


def verifier_of(name):
    model, arguments = MODELS[name]
    return Verifier(model, checked_options(**arguments))


def skew_reference(monkeypatch, function):
    right = FUNCTIONS[function]
    skewed = replace(right, reference=lambda x: 1.1 * right.reference(x))
    monkeypatch.setitem(FUNCTIONS, function, skewed)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_agrees_until_one_node_is_wrong(monkeypatch, name):
    verifier = verifier_of(name)
    feeds = verifier.noise()
    assert verifier.check(feeds).passed

    skew_reference(monkeypatch, "tanh")
    result = verifier.check(feeds)
    assert [x for x, found in result.outputs.items() if not found.is_within(1e-4)] == ["y"]
    culprit = verifier.find_culprit(feeds)
    assert culprit.node == "bend"
    assert culprit.difference.error == pytest.approx(1 / 11, rel=1e-3)


def test_a_fault_beside_the_signal_lands_on_the_node_that_reads_it(monkeypatch):
    verifier = verifier_of("filter")
    skew_reference(monkeypatch, "exp")
    assert verifier.find_culprit(verifier.noise()).node == "scale"


def test_state_that_is_lost_shows_but_blames_no_node(monkeypatch):
    verifier, push = verifier_of("counter"), wk.Stream.push
    monkeypatch.setattr(wk.Stream, "push", lambda self, feeds: self.reset() or push(self, feeds))
    feeds = verifier.noise()
    assert not verifier.check(feeds).passed
    assert verifier.find_culprit(feeds) is None


def test_a_stream_gets_uneven_pieces_of_the_whole_signal():
    verifier = verifier_of("filter")
    feeds = verifier.noise(100)
    pieces = [call["x"] for call in split_into_calls(verifier.bundle.manifest, feeds)]
    lengths = [piece.shape[2] for piece in pieces]
    assert lengths[:3] == [0, 1, 16] and max(lengths) == 16 and len(set(lengths)) > 4
    np.testing.assert_array_equal(np.concatenate(pieces, 2), feeds["x"])


def test_noise_follows_its_seed_and_the_bounds_of_dims():
    model = parse("(float[n, t] x, int64[t] i) => (float[n, t] y) { y = Gather<axis = 1>(x, i) }")
    verifier = Verifier(model, checked_options(shapes={"x": (None, range(3, 10))}))
    feeds = verifier.noise(seed=1)
    assert (feeds["x"].shape, feeds["i"].shape, feeds["i"].dtype) == ((2, 9), (9,), np.int64)
    assert verifier.noise(length=1)["i"].shape == (3,)
    np.testing.assert_array_equal(verifier.noise(seed=1)["x"], feeds["x"])
    assert not np.array_equal(verifier.noise(seed=2)["x"], feeds["x"])


def test_inputs_that_give_only_nan_draw_a_warning():
    with pytest.warns(UserWarning, match="'y' has no finite value"):
        verifier_of("counter").check({"x": np.full(4, np.nan)})


def test_a_target_without_processor_or_emulator_is_refused(monkeypatch):
    monkeypatch.setattr(trial, "runs_here", lambda target: False)
    with pytest.raises(wk.UnsupportedError, match="no emulator for the target 'avx512'"):
        Verifier(MODELS["fork"][0], checked_options(target="avx512"))


@pytest.mark.parametrize(
    ("got", "want", "error"),
    [
        ([1.0, -3.0], [1.0, -4.0], 0.25),
        ([0.5], [0.0], 0.5),
        ([], [], 0),
        ([np.nan, -np.inf, 1.0], [np.nan, -np.inf, 2.0], 0.5),
        ([np.nan], [1.0], np.inf),
        ([1.0], [np.nan], np.inf),
        ([np.inf], [-np.inf], np.inf),
        ([1.0], [[1.0]], np.inf),
        ([1], [1.0], np.inf),
        ([2**60 + 1], [2**60], np.inf),
        ([True], [True], 0),
        (3.0, 4.0, 0.25),
    ],
)
def test_difference(got, want, error):
    found = difference(np.array(got), np.array(want))
    assert (found.error, found.problem is None) == (error, error < np.inf)
