"""The error of a sum does not grow with its length."""

import numpy as np
import pytest
from support.schedules import weights
from support.targets import EVERY_TARGET, runner

import wavekiln as wk
from wavekiln.operators.reductions import reduce

TENTH = np.float32(0.1)
# These two differ from their parents only in integers.
FLOAT_TARGETS = [x for x in EVERY_TARGET if x.values[0] not in ("amx", "avx512-vnni", "neon-dot")]


def total(x, axis=None):
    """As ONNX's operators sum it; `wk.ops.sum` may go through float64."""
    return x.sum(axis) if isinstance(x, np.ndarray) else reduce("add", x, axis)


def sums(x):
    """Along and across vectors, over several axes, over rows with gaps, and of products."""
    flat = x.reshape(-1)
    return total(x), total(x, 0), total(x[:, :3]), total(x[:, 1:].max(1)), x.T @ x, flat @ flat


def assert_tenths_add_up(run, rows, columns):
    x = np.full((rows, columns), TENTH)
    for got, want in zip(run({"x": x}).values(), sums(x.astype(np.float64)), strict=True):
        np.testing.assert_allclose(got, want, rtol=5e-6)


@pytest.mark.parametrize("target", FLOAT_TARGETS)
def test_sums_over_open_axes(target, monkeypatch):
    example = (np.ones((5, 9), np.float32),)
    run = runner(sums, target, monkeypatch, example=example, shapes={"x": (None, 9)})
    for rows in (50_003, 257):
        assert_tenths_add_up(run, rows, 9)


@pytest.mark.parametrize(
    "options", [{}, {"optimize": "size"}, {"threads": 2}, {"shapes": {"x": (None, None)}}], ids=str
)
def test_sums_under_other_options(options):
    model = wk.compile(sums, example=(np.ones((100_001, 21), np.float32),), **options)
    assert_tenths_add_up(model.run, 100_001, 21)


def test_infinity_and_nan_pass_through_a_long_sum():
    x = np.ones((4, 50_000), np.float32)
    x[0, 7], x[1, 7], x[2, 7], x[3, [7, 40_000]] = np.inf, -np.inf, np.nan, (np.inf, -np.inf)
    got = wk.compile(lambda x: total(x, 1), example=(x,))(x)
    np.testing.assert_array_equal(got, [np.inf, -np.inf, np.nan, np.nan])


def test_a_long_filter_in_a_stream():
    taps = 100_000

    def average(x):
        return wk.ops.conv(x, np.full((1, 1, taps), TENTH))

    x = np.ones((1, 1, taps + 99), np.float32)
    got = wk.compile(average, example=(x,), stream={"x": 2})(x)
    np.testing.assert_allclose(got, np.full((1, 1, 100), taps * np.float64(TENTH)), rtol=5e-6)


def test_short_sums_carry_nothing():
    x = np.ones((8, 4096), np.float32)
    model = wk.compile(lambda x: (x @ weights(4096, 16), total(x[:, :1000], 1)), example=(x,))
    assert not any("_carry(" in text for text in model.bundle.sources.values())
