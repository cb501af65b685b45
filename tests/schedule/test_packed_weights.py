"""Weights of a few bits stay packed in the weights file."""

import numpy as np
import pytest
from support.checks import assert_close
from support.schedules import scheduled
from support.targets import assert_right_on
from support.traced_runs import noise, trace

from wavekiln.operators.convolution import conv
from wavekiln.operators.products import linear
from wavekiln.operators.quantization import centered
from wavekiln.operators.shapes import merge_axes
from wavekiln.operators.traced import constant, parameter
from wavekiln.primitives.reference import run_reference
from wavekiln.schedule.algorithms.matching import replace_matches
from wavekiln.schedule.algorithms.packed_products import match_packed_product

SLOW_TARGETS = ("portable", "avx512", "neon", "wasm", "cortex-m7")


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


def random_layer(seed):
    """Any view of blocks: in either order, sliced on both axes, with or without a step."""
    rng = np.random.default_rng(seed)
    shape, axis = [int(x) for x in rng.integers(1, 5, 3)], int(rng.integers(1, 3))
    shape[axis] = int(rng.choice([8, 9, 16]))
    shared = [axis, *(n for n in range(3) if rng.random() < 0.2)]
    options = {"bits": int(rng.choice([2, 4, 8])), "dtype": (np.int8, np.uint8)[seed % 2]}
    weights = merge_axes(dequantised(tuple(shape), shared, **options), axis - 1)
    weights = weights.T if axis == 1 else weights
    for place, dim in enumerate(weights.shape):
        start = int(rng.choice([0, 0, 1, shape[axis]])) % dim
        count = int(rng.integers(1, dim - start + 1))
        weights = weights.narrow(place, start, -(-count // (step := 1 + (seed % 7 == 0))), step)
    return lambda x: linear(x[:, : weights.shape[1]], weights)


def test_any_view_of_the_blocks_keeps_its_meaning():
    x, packed = noise(2, 64), 0
    for seed in range(200):
        graph = trace(lambda x, seed=seed: random_layer(seed)(x), x)
        rewritten = replace_matches(graph, match_packed_product)
        packed += rewritten is not graph
        assert_close(run_reference(rewritten, [x])[0], run_reference(graph, [x])[0], 1e-5)
    assert packed > 40


@pytest.mark.parametrize(
    "target", ["avx2", *(pytest.param(x, marks=pytest.mark.slow) for x in SLOW_TARGETS)]
)
def test_products_are_right(target, monkeypatch):
    assert_right_on(target, monkeypatch, layers, [(noise(7, 64),)], 1e-5)


@pytest.mark.slow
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
