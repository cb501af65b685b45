import numpy as np
import onnx.parser
import pytest
from support.node_oracle import NodeModel
from support.traced_runs import noise

from wavekiln.errors import UnsupportedError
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


def test_refuses_to_repeat_its_numbers_in_a_loop():
    text = """g (float[N, 3] x) => (y) {
        y = Scan <num_scan_inputs = 1, body = b (float[3] a) => (r) { r = RandomNormalLike(a) }> (x)
    }"""
    with pytest.raises(UnsupportedError, match="inside a loop"):
        imported(text)
