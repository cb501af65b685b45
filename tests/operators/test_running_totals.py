"""The error of a running total does not grow with its length."""

import numpy as np
import pytest
from support.checks import assert_close
from support.targets import EVERY_TARGET, runner
from support.traced_runs import noise, run_traced

import wavekiln as wk
from wavekiln.operators.reductions import cumprod, cumsum, logcumsumexp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXACT = {cumsum: np.add, cumprod: np.multiply, logcumsumexp: np.logaddexp}
LENGTH = 100_000


def exact(function, x):
    return EXACT[function].accumulate(x.astype(np.float64), axis=-1).astype(np.float32)


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_long_totals_stay_within_their_last_bits(target, monkeypatch):
    def totals(x, factors):
        return cumsum(x, 1), logcumsumexp(x, 1), cumprod(factors, 0)

    time = np.arange(LENGTH)
    x = np.float32([0 * time + 220 / 24000, time * 1e-5, time * 0.7, 5 * noise(LENGTH)])
    factors = np.full(LENGTH, 1 + 3e-7, np.float32)
    shapes = {"x": (4, None), "factors": (None,)}
    run = runner(totals, target, monkeypatch, example=(x, factors), shapes=shapes)
    sums, logarithms, products = run({"x": x, "factors": factors}).values()
    np.testing.assert_allclose(sums, exact(cumsum, x), rtol=1.2e-7, atol=1e-8)
    np.testing.assert_allclose(logarithms, exact(logcumsumexp, x), rtol=3e-7, atol=1e-6)
    np.testing.assert_allclose(products, exact(cumprod, factors), rtol=1.2e-7)


def test_a_streamed_oscillator_keeps_its_pitch():
    steps = np.full(5 * 60 * 24000, 220 / 24000, np.float32)
    model = wk.compile(lambda x: cumsum(x, 0), example=(steps[:64],), stream={"x": 0})
    stream = model.stream()
    turns = np.concatenate(
        [stream.push({"x": part})["output"] for part in np.array_split(steps, 77)]
    )
    np.testing.assert_allclose(turns, exact(cumsum, steps), rtol=1.2e-7)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m7"])
def test_streamed_totals_on_a_microcontroller(target, monkeypatch):
    def totals(x):
        return cumsum(x, 0), logcumsumexp(x, 0), cumprod(1 + x * 2**-16, 0)

    x = np.full(LENGTH, 220 / 24000, np.float32)
    run = runner(totals, target, monkeypatch, example=(x[:64],), stream={"x": 0}, block=1024)
    wanted = exact(cumsum, x), exact(logcumsumexp, x), exact(cumprod, 1 + x * 2**-16)
    for got, want in zip(run({"x": x}).values(), wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=3e-7)


@pytest.mark.parametrize("function", EXACT)
def test_infinities_and_nan_spread_as_in_numpy(function):
    inf, nan = np.inf, np.nan
    x = np.float32([[-inf, -inf, 1, -inf], [1, inf, inf, 2], [1, nan, 9, 1], [inf, 1, -inf, 1]])
    assert_close(run_traced(lambda x: function(x, 1), x, open_axes=[1]), exact(function, x), 1e-6)


@pytest.mark.parametrize(
    ("function", "first"), [(cumsum, 0), (cumprod, 1), (logcumsumexp, -np.inf)]
)
def test_an_exclusive_total_lags_by_one(function, first):
    x = noise(9)
    got = run_traced(lambda x: function(x, 0, exclusive=True), x, open_axes=[0])
    assert_close(got, np.float32([first, *exact(function, x)[:-1]]), 1e-6)
