"""The quantised forms that LiteRT lacks, against TFLite Micro's own interpreter."""

import itertools

import numpy as np
import pytest
from support.tflite_cases import TANH
from support.tflite_models import Graph, assert_same, interpreted

import wavekiln as wk

runtime = pytest.importorskip(
    "tflite_micro.python.tflite_micro.runtime", reason="TFLite Micro has no wheel for this platform"
)


def shaped(g, name, inputs, shape, options=None, grid=..., **fields):
    """TFLite Micro infers no shapes."""
    g.add(name, inputs, [y := g.tensor(shape, grid=grid, name=name)], options, **fields)
    g.graph.outputs.append(y)


def sums(g):
    """TFLite Micro's own sums are right only with this zero point."""
    x = g.input(3, 40, 5, grid=(g.grid()[0], 0))
    terms = [x, *(g.input(3, 40, 5, grid=g.grid_of(x)) for _ in range(4))]
    for count, gain in [(2, 0.7), (3, 2), (5, 4)]:
        shaped(g, "ADD_N", terms[:count], (3, 40, 5), grid=g.grid(gain=gain))
    for axis, exclusive, reverse in itertools.product((1, -1), (False, True), (False, True)):
        fields = {"grid": g.grid(gain=6), "exclusive": exclusive, "reverse": reverse}
        shaped(g, "CUMSUM", [x, np.int32(axis)], (3, 40, 5), "Cumsum", **fields)


def squared_differences(g):
    a = g.input(20, 50)
    for b in (g.input(20, 50), g.input(50, grid=g.grid_of(a)), g.input(1, grid=g.grid(gain=3))):
        shaped(g, "SQUARED_DIFFERENCE", [a, b], (20, 50), grid=g.grid(gain=10))


def lstm(g, exponent=-11, inputs=6, gates=range(4), **fields):
    x, grid = g.input(3, 5, inputs), (g.rng.uniform(0.8, 1.2) / 2**15, 0)
    batch = 5 if fields.get("timeMajor") else 3
    weights, recurrences = (
        [g.weights(8, size) if gate in gates else -1 for gate in range(4)] for size in (inputs, 8)
    )
    biases = [w if w < 0 else g.bias(8, x, w) for w in weights]
    state = [g.tensor((batch, 8), grid=own, isVariable=True) for own in (grid, (2**exponent, 0))]
    operands = [x, *weights, *recurrences, -1, -1, -1, *biases, -1, -1, *state, -1, -1, -1, -1]
    fields |= {"grid": grid, "fusedActivationFunction": TANH}
    name, options = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
    shaped(g, name, operands, (3, 5, 8), options, **fields)


def lstms(g):
    lstm(g, -15, inputs=600)
    lstm(g, -13, timeMajor=True)
    lstm(g, -12, cellClip=0.8)
    lstm(g, -9)


@pytest.mark.parametrize("is_compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("case", "dtype"), [(sums, "int8"), (squared_differences, "int16"), (lstms, "int16")]
)
def test_the_codes_are_those_of_tflite_micro(case, dtype, is_compiled, tmp_path):
    case(g := Graph(dtype, seed=int(is_compiled)))
    path = g.save(tmp_path)
    oracle = runtime.Interpreter.from_file(str(path), arena_size=2**20)
    push = wk.compile(path).stream().push if is_compiled else interpreted(path)
    for _ in range(3):
        feeds = g.feeds()
        for place, array in enumerate(feeds.values()):
            oracle.set_input(array, place)
        oracle.invoke()
        wanted = [oracle.get_output(place) for place in range(len(g.graph.outputs))]
        assert all(len(np.unique(y)) > 30 for y in wanted)
        assert_same(push(feeds), wanted)


def test_sums_are_true_with_any_zero_point_and_length(tmp_path):
    g, grid = Graph("int8"), (0.02, -128)
    a, b = g.input(200, grid=grid), g.input(200, grid=grid)
    shaped(g, "ADD_N", [a, b], (200,), grid=(0.05, -100))
    shaped(g, "CUMSUM", [a, np.int32(0)], (200,), "Cumsum", grid=(4.0, -100))
    feeds = g.feeds()
    x, y = ((codes + 128.0) * 0.02 for codes in feeds.values())
    added, running = wk.compile(g.save(tmp_path)).run(feeds).values()
    np.testing.assert_allclose(added, (x + y) / 0.05 - 100, atol=0.51)
    np.testing.assert_allclose(running, x.cumsum() / 4 - 100, atol=0.51)


def test_what_tflite_micro_refuses_is_refused(tmp_path):
    g = Graph("int8")
    shaped(g, "ADD_N", [g.input(4), g.input(4)], (4,))
    with pytest.raises(wk.UnsupportedError, match="one scale and zero point"):
        wk.compile(g.save(tmp_path))
    lstm(g := Graph("int16"), gates=range(1, 4))
    with pytest.raises(wk.UnsupportedError, match="needs an input gate"):
        wk.compile(g.save(tmp_path))
