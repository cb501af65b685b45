"""A float16 model computes in float32, and keeps its weights in half precision."""

import numpy as np
from support.checks import assert_close
from support.onnx_models import noise, parse

import wavekiln as wk


def halves(*shape):
    return noise(*shape).astype(np.float16)


def test_squares_may_pass_the_range_also_inside_a_loop():
    source = parse("""(float16[3, 64] x) => (float16[3, 64] y) {
        y = Scan<num_scan_inputs = 1, body = step (row) => (out) {
            squares = Mul(row, row)  mean = ReduceMean(squares)  size = Sqrt(mean)
            out = Div(row, size)
        }>(x)
    }""")
    x = 400 * halves(3, 64)
    wide, got = x.astype(np.float32), wk.compile(source)(x)
    assert got.dtype == np.float16
    np.testing.assert_allclose(got, wide / np.sqrt((wide**2).mean(1, keepdims=True)), rtol=5e-4)


def test_weights_stay_in_half_precision_and_float32_ones_are_not_rounded():
    text = """(float[1, 64, 200] x) => (y) {
        h = Cast<to = 10>(x)  c = Conv(h, w)  f = Cast<to = 1>(c)  y = Conv(f, v)
    }"""
    x, w, v = noise(1, 64, 200), halves(64, 64, 3), noise(8, 64, 1)
    model = wk.compile(parse(text, w=w, v=v))
    assert model.report.weight_bytes <= w.nbytes + v.nbytes + 256
    assert_close(model(x), wk.ops.conv(wk.ops.conv(x, w.astype(np.float32)), v), 1e-5)


def test_a_cast_there_and_back_still_rounds():
    source = parse("(float[9] x) => (y) { h = Cast<to = 10>(x)  f = Cast<to = 1>(h)  y = Neg(f) }")
    np.testing.assert_array_equal(wk.compile(source)(noise(9)), -halves(9).astype(np.float32))
