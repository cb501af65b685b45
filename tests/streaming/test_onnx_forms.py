"""Padding and loops as exporters write them."""

import onnx
import onnxruntime
import pytest
from streaming.driving import assert_close, streamed
from support.traced_runs import noise

import wavekiln as wk

CODEC = """
codec (float[n] x) => (float[m] y)
    <float one = {1}, float six = {6}, float quarter = {0.25}, int64[1] two = {2}>
{
    length = Shape(x)
    real = Cast<to = 1>(length)
    share = %s
    more = Add(share, one)
    rounded = Ceil(more)
    frames = Cast<to = 7>(rounded)
    stride = Constant<value = int64 {%d}>()
    ideal = Mul(frames, stride)
    extra = Sub(ideal, length)
    pads = Concat<axis = 0>(two, extra)
    y = Pad<mode = "reflect">(x, pads)
}"""
LOOP = """
recurrence (float[n, 2] x) => (float[n, 2] y) <float[2] start = {1, 2}, bool yes = {1}> {
    count = Shape<end = 1>(x)
    last, y = Loop<body = step (int64 i, bool go, float[2] h)
        => (bool on, float[2] next, float[2] row) {
        frame = Gather(x, i)
        total = Add(frame, h)
        next = Tanh(total)
        row = Identity(next)
        on = Identity(go)
    }>(count, yes, start)
}"""
UNBOUND = """
unbound (float[n, 2] x) => (float[n, 2] y) <int64 one = {1}> {
    frames = SplitToSequence<keepdims = 0>(x, one)
    y = ConcatFromSequence<axis = 0, new_axis = 1>(frames)
}"""
FILLED = """
filled (float[n] x) => (float[m] y) <int64[1] four = {4}, float[2] edge = {1, 2}> {
    length = Shape(x)
    rest = Mod(length, four)
    missing = Sub(four, rest)
    zeros = ConstantOfShape(missing)
    y = Concat<axis = 0>(edge, x, zeros, edge)
}"""
LENGTHS = """
lengths (float[n] x) => (float[n] y) <int64 zero = {0}, int64 one = {1}, float none = {0}> {
    shape = Shape(x)
    length = Squeeze(shape)
    counts = Range(zero, length, one)
    real_counts = Cast<to = 1>(counts)
    real_length = Cast<to = 1>(length)
    is_inside = Less(real_counts, real_length)
    y = Where(is_inside, x, none)
}"""


@pytest.mark.parametrize(
    "text, rest",
    [
        (CODEC % ("Div(real, six)", 6), ()),
        (CODEC % ("Mul(real, quarter)", 4), ()),
        (LOOP, (2,)),
        (UNBOUND, (2,)),
        (FILLED, ()),
        (LENGTHS, ()),
    ],
    ids=["divided", "scaled", "loop", "unbound", "filled", "lengths"],
)
def test_stream_equals_onnx_runtime(text, rest):
    source = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]>{text}')
    model = wk.compile(source, stream={"x": 0})
    session = onnxruntime.InferenceSession(source.SerializeToString())
    for length in range(20, 27):
        feeds = {"x": noise(length, *rest)}
        assert_close(streamed(model, feeds)["y"], session.run(None, feeds)[0])
