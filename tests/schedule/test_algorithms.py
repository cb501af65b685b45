"""Faster algorithms give the reference's results, and are chosen only where they may be."""

import numpy as np
import onnx
import pytest
from support.checks import assert_close
from support.onnx_models import one_node
from support.schedules import weights
from support.targets import EVERY_TARGET, assert_right_on
from support.traced_runs import noise, trace

import wavekiln as wk
from wavekiln.codegen.targets import TARGETS
from wavekiln.ir.verifier import verify
from wavekiln.operators.activations import relu
from wavekiln.operators.arithmetic import erf, floor
from wavekiln.operators.convolution import conv
from wavekiln.operators.normalization import softmax
from wavekiln.operators.products import linear
from wavekiln.operators.shapes import full
from wavekiln.operators.traced import constant
from wavekiln.primitives import Contract, Elementwise
from wavekiln.primitives.reference import run_reference
from wavekiln.schedule.algorithms import choose_algorithms
from wavekiln.schedule.program.steps import Choice, touch_counts
from wavekiln.schedule.settings import Settings
from wavekiln.schedule.stages import schedule


def rewritten(function, x, **settings):
    """The primitives that run, once the reference has shown that the results are the same."""
    graph = trace(function, x)
    faster = choose_algorithms(graph, TARGETS["avx2"].machine, Settings(**settings))
    verify(faster, "algorithms")
    for got, want in zip(run_reference(faster, [x]), run_reference(graph, [x]), strict=True):
        assert_close(got, want, 1e-5)
    return [node.primitive for node in faster.nodes if not node.is_static]


def products(function, x, **settings):
    return sum(isinstance(step, Contract) for step in rewritten(function, x, **settings))


def image_layer(x):
    return relu(conv(x, weights(64, 64, 3, 3), weights(64), pads=[(1, 1), (1, 1)]))


def dilated_layer(x):
    return conv(x, weights(96, 96, 5), dilations=[3], pads=[(6, 6)]) + x


@pytest.mark.parametrize(
    ("function", "shape", "transformed_axes"),
    [
        (image_layer, (2, 64, 27, 30), 2),
        (image_layer, (1, 64, 2, 2), 0),
        (dilated_layer, (1, 96, 301), 1),
        (lambda x: conv(x, weights(128, 128, 7)), (1, 128, 300), 1),
        (lambda x: conv(x, weights(256, 128, 3), groups=2), (1, 256, 200), 1),
        (lambda x: conv(x, weights(96, 96, 3, 3), strides=[2, 1]), (1, 96, 21, 50), 1),
        (lambda x: conv(x, weights(96, 96, 3), strides=[2]), (1, 96, 300), 0),
        (lambda x: conv(x, weights(96, 1, 3, 3), groups=96), (1, 96, 30, 30), 0),
    ],
)
def test_winograd_serves_wide_filters_without_stride(function, shape, transformed_axes):
    assert products(function, noise(*shape), is_math_fast=True) == 1 + 2 * transformed_axes


@pytest.mark.parametrize(
    ("taps", "side", "count"), [((3,), (601,), 2), ((3, 3), (20, 41), 3), ((7,), (300,), 1)]
)
def test_outputs_depend_only_on_their_own_window(taps, side, count):
    def layer(x):
        return conv(x, weights(128, 128, *taps))

    x = noise(1, 128, *side)
    assert products(layer, x) == count
    model = wk.compile(layer, example=(x,))
    for onset in range(12, 16):
        quiet, broken, first = x.copy(), x.copy(), onset - taps[-1] + 1
        quiet[..., :onset], broken[..., onset] = 0, np.nan
        assert not model(quiet)[..., :first].any()
        spoiled = np.isnan(model(broken))
        assert spoiled[..., first : onset + 1].all()
        assert spoiled.sum() == spoiled[..., first : onset + 1].size


def beyond_the_ordinary(x, seed):
    """Signals with a few numbers that are huge or not finite, some of them side by side."""
    rng = np.random.default_rng(seed)
    for odd in ([np.inf], [-np.inf, np.inf, np.nan, -np.inf], [3e38, -3e38], [3e38, np.inf]):
        signal = x.copy()
        signal.flat[rng.integers(x.size, size=len(odd))] = odd
        yield (signal,)
        signal = x.copy()
        signal.flat[-len(odd) :] = odd
        yield (signal,)


def pruned(*shape):
    """An infinity times one of these zeros is NaN, but not times one of the tiny weights."""
    choices = np.random.default_rng(1).choice([0, 1e-20, 1, 1], shape)
    return (noise(*shape) * choices / 16).astype(np.float32)


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_winograd_has_the_range_of_a_direct_sum(target, monkeypatch):
    def layer(x):
        return conv(x, constant(pruned(64, 64, 3, 3)), weights(64), pads=[(1, 1), (1, 1)]) + x / 8

    x = noise(2, 64, 13, 30)
    assert products(layer, x) == 3
    assert_right_on(target, monkeypatch, layer, [(x,), *beyond_the_ordinary(x, 0), (x,)], 1e-5)


@pytest.mark.parametrize(
    ("taps", "shape", "geometry", "options"),
    [
        ((256, 256, 3), (1, 256, 601), {"dilations": [3]}, {"shapes": {"x": (1, 256, None)}}),
        ((512, 256, 3), (1, 512, 600), {"groups": 2}, {"threads": 2}),
        ((96, 96, 3, 2), (1, 96, 31, 50), {"strides": [1, 2]}, {}),
    ],
)
def test_winograd_keeps_that_range_in_any_geometry(taps, shape, geometry, options, monkeypatch):
    def layer(x):
        return conv(x, constant(pruned(*taps)), **geometry)

    x = noise(*shape)
    assert products(layer, x) == 2
    assert_right_on("portable", monkeypatch, layer, [*beyond_the_ordinary(x, 1)], 1e-5, **options)


def test_an_infinity_leaves_the_other_outputs_bit_for_bit():
    x = noise(1, 64, 28, 28) * np.float32(1e-28)
    model = wk.compile(lambda x: conv(x, weights(64, 64, 3, 3), pads=[(1, 1)] * 2), example=(x,))
    clean = model(x)
    x[0, 5, 9, 9] = np.inf
    spoiled = model(x)
    assert np.isinf(spoiled[..., 8:11, 8:11]).all()
    spoiled[..., 8:11, 8:11] = clean[..., 8:11, 8:11]
    np.testing.assert_array_equal(spoiled, clean)


def test_winograd_takes_computed_weights_of_one_sign(monkeypatch):
    def layer(x):
        return conv(x, full((64, 64, 3, 3), 1 / 9, x.dtype) / 64)

    x = noise(1, 64, 28, 28)
    assert products(layer, x) == 3
    assert_right_on("portable", monkeypatch, layer, [(x,), *beyond_the_ordinary(x, 2)], 1e-5)


@pytest.mark.parametrize("weight", [-np.inf, np.nan])
def test_winograd_refuses_a_weight_that_is_not_finite(weight):
    taps = noise(64, 64, 3, 3)
    taps[1, 2, 0, 1] = weight
    with pytest.raises(wk.ModelError, match="a convolution has a weight that is not finite"):
        wk.compile(lambda x: conv(x, constant(taps)), example=(noise(1, 64, 28, 28),))


def test_a_repair_copies_nothing_and_adds_few_weights():
    graph = trace(image_layer, noise(1, 64, 28, 28))
    steps = schedule(graph, TARGETS["avx2"].machine).program.steps
    *_, repair = (step for step in steps if isinstance(step, Choice))
    assert (len(repair.then), len(repair.otherwise)) == (0, 1)
    assert repair.otherwise[0].tiling.is_general
    stored = (x for x in touch_counts(repair.otherwise) if x.weight)
    assert sum(x.pattern.size * x.dtype.itemsize for x in stored) == 64 * 64 * 3


def test_fast_math_is_another_entry_of_the_cache(tmp_path):
    x = noise(1, 128, 300)
    onnx.save(one_node("Conv", {"x": x}, [noise(128, 128, 7)]), tmp_path / "net.onnx")
    exact, fast = (wk.compile(tmp_path / "net.onnx", math=math) for math in ("exact", "fast"))
    assert fast.bundle.sources != exact.bundle.sources
    assert_close(fast(x), exact(x), 1e-5)
    with pytest.raises(wk.InputError, match="math must be 'exact' or 'fast'"):
        wk.compile(tmp_path / "net.onnx", math="loose")


@pytest.mark.parametrize("setting", ["sparse", "half_weights", "is_small", "shares_weights"])
def test_winograd_yields_to_settings_that_are_about_the_weights(setting):
    assert products(image_layer, noise(1, 64, 28, 28), **{setting: True}) == 1


@pytest.mark.slow
def test_winograd_transforms_a_huge_layer_in_parts():
    def layer(x):
        return conv(x, weights(3001, 2000, 3))

    assert products(layer, noise(1, 2000, 130)) == 3


def test_winograd_compiles_for_any_length(monkeypatch):
    cases = [(noise(1, 96, length),) for length in (200, 1, 11, 12, 13, 2000)]
    options = {"shapes": {"x": (1, 96, None)}, "math": "fast"}
    assert_right_on("portable", monkeypatch, dilated_layer, cases, 1e-5, **options)


def separable(x, between=lambda y: y):
    y = conv(x, weights(32, 1, 3, 2), weights(32), groups=2, pads=[(1, 1), (0, 0)])
    return conv(between(y), weights(48, 32, 1, 1), weights(48))


@pytest.mark.parametrize(
    ("function", "shape", "count"),
    [
        (separable, (2, 2, 9, 8), 1),
        (lambda x: separable(x, relu), (2, 2, 9, 8), 2),
        (lambda x: separable(x, lambda y: y[:, ::-1]), (2, 2, 9, 8), 2),
        (lambda x: linear(linear(x, weights(64, 8), weights(64)), weights(5, 64)), (7, 8), 1),
        (lambda x: linear(linear(x, weights(4, 64)), weights(64, 4)), (7, 64), 2),
        (lambda x: [linear(y := linear(x, weights(64, 8)), weights(5, 64)), y], (7, 8), 2),
    ],
)
def test_linear_layers_join_where_that_is_cheaper(function, shape, count):
    assert products(function, noise(*shape)) == count


@pytest.mark.parametrize(
    ("function", "divides"),
    [
        (lambda x: x / 8, False),
        (lambda x: erf(x / 1.4142), False),
        (lambda x: erf(x / 3 + x), False),
        (lambda x: x / 3, True),
        (lambda x: erf(floor(x / 3)), True),
        (lambda x: [erf(y := x / 3), y], True),
    ],
)
def test_a_division_stays_where_its_last_bit_could_show(function, divides):
    assert (Elementwise("div") in rewritten(function, np.arange(60, dtype=np.float32))) == divides


def test_attention_scales_its_scores_by_multiplying():
    steps = rewritten(lambda x: softmax(x @ x.T / 5.66 + x[0]), noise(6, 6))
    assert steps.count(Elementwise("div")) == 1  # by the sum
