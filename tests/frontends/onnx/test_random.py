import numpy as np
import onnx.parser
import pytest
from support.node_oracle import NodeModel
from support.onnx_models import parse
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.frontends.onnx import import_onnx
from wavekiln.frontends.request import Request
from wavekiln.primitives.reference import run_reference

X = np.full((200, 300), 0.25, np.float32)


def imported(text):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 22]> {text}')
    return import_onnx(model, Request()).graph


@pytest.mark.parametrize(
    ("kind", "operands", "attributes", "mean", "deviation"),
    [
        ("RandomNormal", [], {"shape": X.shape, "mean": 3.0, "scale": 0.5}, 3, 0.5),
        ("RandomNormalLike", [X], {"open_axes": [1]}, 0, 1),
        ("RandomUniform", [], {"shape": X.shape, "low": -1.0, "high": 2.0}, 0.5, 0.75**0.5),
        ("RandomUniformLike", [X], {}, 0.5, 12**-0.5),
        ("Bernoulli", [X], {}, 0.25, 3**0.5 / 4),
        ("Multinomial", [X[:, :2]], {"sample_size": 300}, 0.5, 0.5),
        ("Dropout", [X, np.float32(0.2), np.True_], {}, 0.25, 0.125),
    ],
)
def test_distributions(kind, operands, attributes, mean, deviation):
    (y,) = NodeModel(kind, *operands, **attributes).run()
    assert y.shape == X.shape
    np.testing.assert_allclose([y.mean(), y.std()], [mean, deviation], atol=0.015)


def test_nodes_differ_and_imports_repeat():
    text = "g (float[N] x) => (a, b) { a = RandomNormalLike(x) b = RandomNormalLike(x) }"
    first, second = (run_reference(imported(text), [X[0]]) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert not (first[0] == first[1]).any()


@pytest.mark.parametrize("fed", [1, 3])
def test_dropout_does_nothing_outside_training(fed):
    x = noise(4, 5)
    model = NodeModel("Dropout", x, np.float32(0.9), np.False_, outputs=2, fed=fed)
    model.check([x, np.ones(x.shape, bool)])


def test_each_step_of_nested_loops_draws_anew():
    text = """g (float[N, 4, 50] x, bool flag) => (y) {
        y = Scan <num_scan_inputs = 1, body = outer (float[4, 50] a) => (b) {
            b = Scan <num_scan_inputs = 1, body = inner (float[50] c) => (d) {
                d = If(flag) <
                    then_branch = t () => (r) { r = RandomNormalLike(c) },
                    else_branch = e () => (s) { s = Identity(c) }
                >
            }> (a)
        }> (x)
    }"""
    (y,) = run_reference(imported(text), [noise(10, 4, 50), np.array(True)])
    assert len(np.unique(y)) > 1990
    np.testing.assert_allclose([y.mean(), y.std()], [0, 1], atol=0.07)


def test_endless_loop_stops_at_the_number_that_it_drew():
    model = parse(
        """(bool go) => (draws) {
            draws = Loop("", go) <body = b (int64 i, bool on) => (more, r) {
                r = RandomUniform<shape = [1]>()  more = Less(r, rare)
            }>
        }""",
        rare=np.float32(0.99),
    )
    draws = wk.compile(model)(True).ravel()
    assert len(draws) > 1 and (draws[:-1] < 0.99).all() and draws[-1] >= 0.99
