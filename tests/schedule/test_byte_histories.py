"""A quantised network streams as bytes, and gives the integers of its offline form."""

import numpy as np
import pytest
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.compiler.driver import scheduled
from wavekiln.compiler.options import checked_options
from wavekiln.operators.convolution import conv
from wavekiln.operators.quantization import centered, saturate
from wavekiln.operators.shapes import pad_axis
from wavekiln.operators.traced import constant, parameter
from wavekiln.schedule.program.steps import Kernel, all_steps


def filters(*shape):
    return constant(np.random.default_rng(shape).integers(-127, 128, shape), np.int8)


def codes(x, dtype):
    return saturate(x * 32, np.dtype(dtype), constant(11, dtype) + (dtype == np.uint8) * 99)


def numbers(x, dtype=np.float32):
    x = centered(x, constant(11, x.dtype) + (x.dtype == np.uint8) * 99, dtype)
    return x * (1 / 32) if dtype == np.float32 else x


def layer(x, *shape, **options):
    """Its scales are powers of two, so that every order of computing it rounds alike."""
    return conv(x, centered(filters(*shape), None) * 2.0**-9, **options)


def network(dtype):
    def function(x):
        first = numbers(codes(x, dtype))
        y = numbers(codes(layer(first, 10, 10, 3, pads=[(8, 8)], dilations=[8]), dtype))
        y = numbers(codes(layer(y, 10, 1, 5, pads=[(4, 0)], groups=10) + first, dtype))
        y = codes(layer(pad_axis(y, 2, 2, 2, "reflect"), 18, 10, 4, strides=[2]), dtype)
        whole = centered(filters(7, 18, 3), None, np.int32)
        # The padding of a cropped copy must not show in the frames that were cropped.
        return y, conv(numbers(y[..., 3:], np.int32), whole, pads=[(2, 1)])

    return function


def stream_options(x, **options):
    return {"example": (x,), "stream": {"x": 2}, "block": 8, **options}


def kernels_and_histories(function, **options):
    steps = all_steps(scheduled(function, checked_options(**options))[1].program.steps)
    kernels = [step for step in steps if isinstance(step, Kernel)]
    buffers = {access.buffer for kernel in kernels for access in kernel.reads()}
    return kernels, [buffer for buffer in buffers if buffer and buffer.history]


@pytest.mark.parametrize("dtype", [pytest.param(np.int8, marks=pytest.mark.slow), np.uint8])
def test_a_stream_gives_the_offline_integers(dtype):
    x = noise(1, 10, 150)
    want = wk.compile(network(dtype), example=(x,))(x)
    got = wk.compile(network(dtype), **stream_options(x))(x)
    assert len(np.unique(want[0])) > 100
    for own, other in zip(got, want, strict=True):
        np.testing.assert_array_equal(own, other, strict=True)


@pytest.mark.parametrize("target", ["avx2", "avx512-vnni", "neon-dot"])
def test_histories_are_bytes_and_products_take_four_at_a_time(target):
    options = stream_options(noise(1, 10, 150), target=target)
    kernels, histories = kernels_and_histories(network(np.uint8), **options)
    assert len(histories) >= 5 and {x.dtype.itemsize for x in histories} == {1}
    assert sum(kernel.tiling.quad_axis is not None for kernel in kernels) == 3


def test_a_float_filter_keeps_a_float_history():
    def function(x):
        return conv(numbers(codes(x, np.int8)), parameter(noise(4, 10, 3)), dilations=[100])

    _, (history,) = kernels_and_histories(function, **stream_options(noise(1, 10, 300)))
    assert history.dtype == np.float32
