"""A function gives the same on traced values, on arrays, and with NumPy in place of `wk.ops`."""

import numpy as np
import pytest
from support.numpy_oracle import assert_same, random_array

import wavekiln as wk
from wavekiln.frontends.request import Request
from wavekiln.frontends.trace import import_function
from wavekiln.primitives.reference import run_reference

ROWS, COLUMNS = np.array([[2], [-1]]), np.array([0, 3, 3])


def traced_result(function, x):
    (result,) = run_reference(import_function(function, (x,), Request()).graph, [x])
    return result


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.T.reshape(6, -1).sum(0),
        lambda x: x.transpose(1, 0, 2).mean((0, 2), keepdims=True),
        lambda x: x.var(1, ddof=1) + x.std() + x.max(1) - x.clip(0, 1).min(1),
        lambda x: x.argmax(keepdims=True) + (x > 0).sum(),
        lambda x: ((x > 0) + (x < -1)).any(-1).ravel().cumsum(),
        lambda x: x[:1].squeeze().swapaxes(0, 1),
        lambda x: x[[2, 0, 2]],
        lambda x: x[..., COLUMNS],
        lambda x: x[:, ROWS, COLUMNS],
        lambda x: x[ROWS, ::2, COLUMNS],
        lambda x: x[None, 1, ..., COLUMNS],
        lambda x: x[0, 0][x.argmax(2)],
        lambda x: x[:, x[0, :, 0] > 0],
        lambda x: x[[]],
    ],
)
def test_methods_and_indexing(rng, function):
    x = random_array(rng, (3, 4, 5), "f4")
    assert_same(traced_result(function, x), function(x), ulps=4)


@pytest.mark.parametrize(
    "function",
    [
        lambda ops, x: ops.clip(x, None, 0.5) + ops.maximum(2, x),
        lambda ops, x: ops.where(ops.less(x, 300), ops.power(x, 2), np.float32(1)),
        lambda ops, x: ops.concatenate([x, np.ones((1, 5), "i2"), ops.tile(x, (2, 1))]),
        lambda ops, x: ops.pad(x, ((1, 2), (0, 3)), constant_values=7),
        lambda ops, x: ops.pad(x, 2, "symmetric") + ops.pad(x, 2, "wrap"),
        lambda ops, x: ops.matmul(np.ones((2, 4), "f4"), ops.sort(x, 0)),
        lambda ops, x: ops.take(x, [1, -1], 1) * ops.prod(ops.sign(x), 1, keepdims=True),
    ],
)
@pytest.mark.parametrize("dtype", ["i1", "f4"])
def test_operators_trace(rng, function, dtype):
    x = random_array(rng, (4, 5), dtype)
    assert_same(traced_result(lambda a: function(wk.ops, a), x), function(np, x), ulps=4)


def test_spectra_compile_with_an_open_batch(rng):
    gain = random_array(rng, (9,), "c8")

    def filtered(fourier, x):
        spectrum = fourier.rfft(x) * gain
        return fourier.irfft(spectrum)[:, :9] + abs(spectrum) + fourier.ifft(x, 9).imag

    x = random_array(rng, (3, 16), "f4")
    model = wk.compile(lambda x: filtered(wk.ops, x), example=(x,), shapes={"x": (None, 16)})
    assert_same(model(x[:2]), filtered(np.fft, x[:2]), ulps=16)


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: wk.ops.add(x, 1, out=x), "there is no out"),
        (lambda x: x[x], "expected integers or a mask"),
        (lambda x: x[0.5], "cannot index with a float"),
    ],
)
def test_errors(function, message):
    with pytest.raises(wk.InputError, match=message):
        traced_result(function, np.zeros(3))
