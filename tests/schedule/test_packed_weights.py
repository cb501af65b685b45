"""Weights of a few bits stay packed in the weights file."""

import numpy as np
import pytest
from support.schedules import scheduled
from support.targets import EVERY_TARGET, assert_right_on
from support.traced_runs import noise

from wavekiln.operators.convolution import conv
from wavekiln.operators.products import linear
from wavekiln.operators.quantization import centered
from wavekiln.operators.shapes import merge_axes
from wavekiln.operators.traced import constant, parameter


def codes(shape, bits, dtype):
    low = -(2**bits) // 2 if dtype == np.int8 else 0
    return constant(np.random.default_rng(shape).integers(low, low + 2**bits, shape), dtype)


def dequantised(shape, axes, bits=4, dtype=np.uint8, zeros="codes", scales=np.float32):
    """The weights along `axes` share a scale and a zero point."""
    own = tuple(1 if axis in axes else dim for axis, dim in enumerate(shape))
    zero = {
        "codes": codes(own, bits, dtype),
        "floats": parameter(noise(*own) + 7),
        "middle": constant(8, dtype),
        None: None,
    }[zeros]
    scale = parameter(noise(*own, seed=1).astype(scales)).astype(np.float32)
    return centered(codes(shape, bits, dtype), zero) * scale


def layers(x):
    """Blocks along either axis, a short last one, odd lengths, a slice, and a convolution."""
    wide = merge_axes(dequantised((37, 3, 16), [2]), 1)
    tall = merge_axes(dequantised((2, 32, 19), [1], dtype=np.int8, zeros=None), 0)
    return (
        linear(x[:, :48], wide, parameter(noise(37))),
        linear(x[:1, :41], wide[5:30, :41]),
        linear(x[:, 3:40], wide[:, 3:40]),
        x @ tall,
        x[:, :21] @ dequantised((21, 5), [0], zeros="floats", scales=np.float16),
        linear(x, merge_axes(dequantised((9, 2, 32), [2], bits=2), 1)),
        linear(x, merge_axes(dequantised((9, 4, 16), [2], bits=8, dtype=np.int8), 1)),
        conv(x.T[None, :18], dequantised((20, 18, 3), [1, 2, 0], zeros="middle"), pads=[(1, 1)]),
        conv(x.T[None, :18], dequantised((6, 9, 3), [1, 2]), groups=2),
    )


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_products_are_right(target, monkeypatch):
    assert_right_on(target, monkeypatch, layers, [(noise(7, 64),)], 1e-5)


@pytest.mark.parametrize("options", [{"optimize": "size"}, {"threads": 2}, {"weights": "f16"}])
def test_any_number_of_rows(options, monkeypatch):
    def layer(x):
        return linear(x, merge_axes(dequantised((100, 4, 32), [2]), 1))

    cases = [(noise(rows, 128),) for rows in (3, 1, 200)]
    assert_right_on("avx2", monkeypatch, layer, cases, 1e-5, shapes={"x": (None, 128)}, **options)


@pytest.mark.parametrize("target", ["avx2", "avx512", "neon", "cortex-m4"])
@pytest.mark.parametrize(
    ("rows", "options", "bits"),
    [
        (1, {"zeros": "middle"}, 5),
        (50, {"zeros": None, "dtype": np.int8, "scales": np.float16}, 4.5),
        (4, {}, 5.25),
        (4, {"bits": 2}, 3.25),
    ],
)
def test_a_weight_takes_its_bits_and_its_share_of_a_scale(target, rows, options, bits):
    def layer(x):
        return linear(x, merge_axes(dequantised((384, 8, 32), [2], **options), 1))

    memory = scheduled(layer, noise(rows, 256), target=target).memory
    assert memory.weight_bytes <= 1.05 * bits / 8 * 384 * 256
    assert memory.arena_bytes <= 4 * rows * (256 + 384)
