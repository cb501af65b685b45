import numpy as np
import pytest
from support.checks import assert_close, imported
from support.random_graphs import draw
from support.traced_runs import noise, primitive_names, trace

from wavekiln.ir.verifier import verify
from wavekiln.operators import control, shapes
from wavekiln.operators.arithmetic import tanh
from wavekiln.operators.traced import apply, constant, parameter
from wavekiln.passes.simplify import simplify
from wavekiln.primitives import Overwrite
from wavekiln.primitives.reference import run_reference

X = noise(4, 6)


@pytest.mark.parametrize(
    ("function", "left"),
    [
        (lambda x: x.transpose().transpose().reshape([24]).reshape([4, 6]), set()),
        (lambda x: (x * 1 + 0) / (constant(3, "f4") - 2), set()),
        (lambda x: shapes.concatenate([tanh(x), x])[4:], set()),
        (lambda x: apply(Overwrite((0, 0)), x, tanh(x[:1]))[1:], {"Slice"}),
        (lambda x: shapes.concatenate([np.ones((2, 6), "f4"), x]), {"Pad"}),
        (lambda x: control.scan(lambda c, f: ([f[0]], []), [-x], [x[None]])[0], set()),
    ],
)
def test_rule(function, left):
    graph = trace(function, X)
    simpler = simplify(graph)
    assert primitive_names(simpler) == left
    assert_close(run_reference(simpler, [X])[0], run_reference(graph, [X])[0])


def test_equal_nodes_merge():
    assert len(simplify(trace(lambda x: tanh(x) - tanh(x), X)).nodes) == 2


def test_a_parameter_is_never_read():
    graph = simplify(trace(lambda x: x * parameter(np.ones((1, 1), np.float32)), X))
    assert primitive_names(graph) == {"Parameter", "Elementwise"}


@pytest.mark.parametrize("seed", range(100, 140))
def test_random_graphs_keep_their_results(seed):
    function, wanted, cases = draw(seed)
    graph = imported(function, example=cases[0], shapes=wanted).graph
    verify(simpler := simplify(graph), "simplify")
    for got, want in zip(*(run_reference(g, cases[0]) for g in (simpler, graph)), strict=True):
        assert_close(got, want, 1e-5)
