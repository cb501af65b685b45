"""Kernels over bytes and half-precision weights, on every target."""

import numpy as np
import pytest
from support.schedules import kernels, scheduled, weights
from support.targets import EVERY_TARGET, assert_right_on, runner
from support.traced_runs import noise, run_traced

import wavekiln as wk
from wavekiln.operators.convolution import conv
from wavekiln.operators.products import linear
from wavekiln.operators.quantization import centered, saturate
from wavekiln.operators.traced import constant, parameter
from wavekiln.schedule.program.formulas import Apply, walk


def codes(dtype, *shape):
    """Over the whole range, with many at its ends, where saturating instructions go wrong."""
    limits = np.iinfo(dtype)
    wide = np.random.default_rng(shape).integers(limits.min - 100, limits.max + 100, shape)
    return wide.clip(limits.min, limits.max).astype(dtype)


def integers(x, zero):
    return centered(x, zero, np.int32)


def exact_products(signed, unsigned, zero):
    """Each way to be odd: a short last quad, part of a vector, zero points of every kind."""
    filters = integers(constant(codes(np.int8, 19, 6, 3).clip(-127)), None)
    matrix = integers(constant(codes(np.uint8, 14, 37)), constant(codes(np.uint8, 37)))
    depthwise = integers(constant(codes(np.int8, 6, 1, 3)), constant(np.int8(-3)))
    return (
        conv(integers(signed, constant(np.int8(-7))), filters, pads=[(2, 1)]),
        conv(integers(unsigned, zero), filters, pads=[(1, 1)], strides=[2]),
        integers(unsigned, zero) @ matrix,
        conv(integers(signed, constant(np.int8(5))), depthwise, pads=[(1, 1)], groups=6),
        integers(signed, None) @ integers(unsigned, zero).transpose([0, 2, 1]),
    )


def casts(x):
    signed, unsigned = x.astype(np.int8), (x * 3).astype(np.uint8)
    wide = signed.astype(np.int32) * unsigned.astype(np.int32) - 70000
    there_and_back = (
        (unsigned.astype(np.int32) * 3 - 300).clip(*bounds).astype(np.int8).astype(np.int32) * 5
        for bounds in [(-128, 127), (-129, 127), (0, 128)]
    )
    narrow = (signed.T, unsigned[:, ::2], wide.astype(np.int8))
    return *narrow, wide.T, wide.astype(np.float32), *there_and_back


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_integers_are_exact(target, monkeypatch):
    def both(signed, unsigned, zero, x):
        return *exact_products(signed, unsigned, zero), *casts(x)

    x = noise(19, 21) * 200
    x[0, :8] = [np.nan, np.inf, -np.inf, 2.0**31, -(2.0**31), 3e9, 1e30, 2**24 + 2]
    case = (codes(np.int8, 2, 6, 14), codes(np.uint8, 2, 6, 14), np.array(201, np.uint8), x)
    assert_right_on(target, monkeypatch, both, [case], 0)


@pytest.mark.parametrize("lowest", [-128, -127])
def test_byte_products_of_any_size_are_exact(lowest, monkeypatch):
    """Their tiles differ: unrolled or not, with one partial sum or several."""
    sizes = [(1, 64, 8), (1, 13, 3), (2, 30, 17), (5, 7, 40), (9, 100, 25), (1, 32, 100)]

    def function(x):
        x = (x.astype(np.int32) + 1).astype(np.uint8)
        return [
            integers(x[:rows, :depth], None)
            @ integers(constant(codes(np.int8, depth, n).clip(lowest)), None)
            for rows, depth, n in sizes
        ]

    x = codes(np.uint8, 9, 100)
    tilings = [k.tiling for k in kernels(function, x) if k.tiling.quad_axis is not None]
    assert len(tilings) >= 5 and {t.is_symmetric for t in tilings} == {lowest == -127}
    assert_right_on("avx2", monkeypatch, function, [(x,)])


def overlapping_windows(x):
    """The channels come last, so that a row of each window is one run of bytes."""
    data = integers(x, constant(np.int8(-7))).transpose([0, 3, 1, 2])
    filters = (
        integers(constant(codes(np.int8, n, 2, taps, 8)), None).transpose([0, 3, 1, 2])
        for n, taps in [(4, 3), (19, 3), (3, 4), (8, 5)]
    )
    return [
        conv(data, w, pads=[(0, 0), (1, 1)], strides=[1, stride]).transpose([0, 2, 3, 1])
        for w, stride in zip(filters, (1, 1, 3, 2), strict=True)
    ]


@pytest.mark.parametrize("target", ["avx512-vnni", "neon-dot"])
def test_overlapping_windows_of_bytes_share_their_loads(target, monkeypatch):
    x = codes(np.int8, 1, 3, 41, 8)
    assert 8 in {k.tiling.slide for k in kernels(overlapping_windows, x, target=target)}
    assert_right_on(target, monkeypatch, overlapping_windows, [(x,)], 0)


def quantised_layer(x, filters, groups=1, activation=lambda y: y):
    scales = parameter(np.linspace(1e-3, 2e-3, len(filters), dtype=np.float32))[:, None, None]
    y = conv(
        centered(x, constant(np.int8(-20))) * 0.03,
        centered(constant(filters), None) * scales,
        pads=[(1, 1)],
        groups=groups,
    )
    return saturate(activation(y + 0.3) / 0.11, np.dtype(np.int8), constant(np.int8(3)))


def quantised_network(x):
    x = quantised_layer(x, codes(np.int8, 64, 32, 3))
    return quantised_layer(
        quantised_layer(x, codes(np.int8, 64, 1, 3), 64), codes(np.int8, 32, 64, 3)
    )


@pytest.mark.parametrize("target", ["avx512-vnni", "avx2", "neon-dot"])
def test_activations_stay_bytes_between_layers(target):
    found = kernels(quantised_network, codes(np.int8, 1, 32, 50), target=target)
    assert {kernel.store.dtype.itemsize for kernel in found} == {1}
    assert sum(kernel.tiling.quad_axis is not None for kernel in found) == 2


def test_a_quantised_network_rounds_as_its_float_form_does():
    x = codes(np.int8, 1, 32, 50)
    got, want = wk.compile(quantised_network, example=(x,))(x), run_traced(quantised_network, x)
    assert len(np.unique(want)) > 50
    assert np.abs(got.astype(int) - want).max() <= 1 and (got != want).mean() < 0.01


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("low", "high", "clamps"), [(-99, 99, 2), (0, 3e38, 3), (-2, 6, 4)])
def test_a_clip_stays_unless_saturation_covers_it(low, high, clamps):
    def layer(x):
        return quantised_layer(x, codes(np.int8, 24, 32, 3), activation=lambda y: y.clip(low, high))

    x = codes(np.int8, 1, 32, 50)
    steps = [p.function for p in walk(kernels(layer, x)[-1].value) if isinstance(p, Apply)]
    assert steps.count("max") + steps.count("min") == clamps and "div" not in steps
    got, want = wk.compile(layer, example=(x,))(x), run_traced(layer, x)
    assert np.abs(got.astype(int) - want).max() <= 1 and (got != want).mean() < 0.01


def test_an_offset_that_is_no_code_stays_in_floats():
    def layer(x):
        return (x.astype(np.float32) - 127.5) @ constant(codes(np.int8, 16, 16)).astype(np.float32)

    assert all(k.tiling.quad_axis is None for k in kernels(layer, codes(np.uint8, 9, 16)))


def mixed_network(x, index, round_weights=lambda w: w):
    """Weights are read as vectors, as broadcasts, along a sum and by index."""
    table, wide, narrow, single = (
        parameter(round_weights(noise(*shape)))
        for shape in ((30, 11), (37, 11), (2, 11, 3), (1, 11))
    )
    x = x + table[index]
    return linear(x, wide, weights(37)), conv(x.T[None], narrow), linear(x[0], single)


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_half_precision_rounds_the_matrices_and_nothing_else(target, monkeypatch):
    x, index = noise(66, 11), np.array(7)
    options = {"example": (x, index), "weights": "f16"}
    run = runner(lambda x, index: mixed_network(x, index), target, monkeypatch, **options)
    rounded = run_traced(
        lambda *a: mixed_network(*a, lambda w: w.astype(np.float16).astype(np.float32)), x, index
    )
    for got, want in zip(run({"x": x, "index": index}).values(), rounded, strict=True):
        np.testing.assert_allclose(got, want, atol=2e-5)


def test_half_precision_spares_what_merely_takes_part_in_a_sum(monkeypatch):
    def function(x):
        centred = x - parameter(noise(16) + 2000)
        mask = parameter(np.triu(np.full((16, 16), -1e9, np.float32), 1))
        return (centred * centred).sum(-1), (x + mask).max(-1)

    assert_right_on("portable", monkeypatch, function, [(noise(16, 16) + 2000,)], weights="f16")


@pytest.mark.parametrize("scale", [2**8, 2**-14])
def test_half_precision_holds_two_layers_whose_product_it_could_not(scale, monkeypatch):
    def function(x):
        first, second = (parameter(np.rint(noise(*s) * 4) * scale) for s in ((64, 8), (5, 64)))
        return linear(linear(x, first), second) / scale**2

    assert_right_on("portable", monkeypatch, function, [(noise(7, 8),)], weights="f16")


@pytest.mark.parametrize("target", ["avx512", "avx2", "neon"])
@pytest.mark.parametrize("outputs", [128, 256, 512])
def test_half_precision_halves_the_weights(target, outputs):
    def layer(x):
        return linear(x, weights(outputs, 256))

    memory = scheduled(layer, noise(256), target=target, half_weights=True).memory
    assert memory.weight_bytes < 0.52 * 4 * outputs * 256


def test_a_weight_beyond_half_precision_is_refused():
    matrix = noise(8, 8)
    matrix[3, 3] = 7e4
    with pytest.raises(wk.Error, match="70000 is too large for half precision"):
        wk.compile(lambda x: linear(x, parameter(matrix)), example=(noise(8),), weights="f16")
