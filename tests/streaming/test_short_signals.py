"""A signal too short for what a stream assumed of its length fails; it gets no other result."""

import onnx
import onnxruntime
import pytest
import torch
from streaming.driving import assert_close, streamed
from support.traced_runs import noise

import wavekiln as wk

HEADER = """<ir_version: 8, opset_import: ["": 17]>
short (float[n] x) => (float[m] y) <
    int64[1] zero = {0}, int64[1] six = {6},
    float[6] table = {1, 2, 3, 4, 5, 6}
> {
    n = Shape(x)
"""
BODIES = {
    "compared": "long = GreaterOrEqual(n, six) gain = Cast<to = 1>(long) y = Mul(x, gain)",
    "capped": "least = Min(n, six) gain = Cast<to = 1>(least) y = Mul(x, gain)",
    "padded": """most = Max(n, six) missing = Sub(most, n) pads = Concat<axis = 0>(zero, missing)
        y = Pad(x, pads)""",
    "branch": """short = Less(n, six) y = If<
        then_branch = a () => (float[n] z) { z = Neg(x) },
        else_branch = b () => (float[n] z) { z = Abs(x) }>(short)""",
    "end of a table": """start = Neg(n) rows = Slice(table, start, six) gain = ReduceSum(rows)
        y = Mul(x, gain)""",
}


def assert_needs_six_frames(model, reference):
    for x in (noise(6), noise(20)):
        (got,) = streamed(model, {"x": x}).values()
        assert_close(got, reference(x))
    with pytest.raises(wk.InputError, match="too short"):
        streamed(model, {"x": noise(5)})


@pytest.mark.parametrize("name", BODIES)
def test_onnx(name):
    source = onnx.parser.parse_model(f"{HEADER}{BODIES[name]}}}")
    session = onnxruntime.InferenceSession(source.SerializeToString())
    model = wk.compile(source, stream={"x": 0})
    assert_needs_six_frames(model, lambda x: session.run(None, {"x": x})[0])


class Scaled(torch.nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, x):
        return x * self.gain(x.shape[0])


@pytest.mark.parametrize("gain", [lambda n: n > 5, lambda n: torch.arange(6.0)[-n:].exp().sum()])
def test_pytorch(gain):
    net = Scaled(gain)
    model = wk.compile(net, example=(torch.randn(9),), stream={"x": 0})
    assert_needs_six_frames(model, lambda x: net(torch.tensor(x)).numpy())
