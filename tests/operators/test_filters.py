"""`lfilter` against its difference equation."""

import numpy as np
import pytest
from support.traced_runs import noise

import wavekiln as wk


def by_definition(b, a, x):
    y = np.zeros(x.shape)
    for n in range(len(x)):
        y[n] = sum(b[k] * x[n - k].astype(float) for k in range(min(len(b), n + 1)))
        y[n] = (y[n] - sum(a[k] * y[n - k] for k in range(1, min(len(a), n + 1)))) / a[0]
    return y


@pytest.mark.parametrize(
    "b, a",
    [([0.5, 0.25, -1], [2.0]), ([1.0], [2, -1.9]), ([1e-8, 2e-8], np.poly([0.99] * 4))],
    ids=["no feedback", "one pole", "too sharp for float32"],
)
def test_filter_follows_its_equation(b, a):
    x = noise(900, 3)
    got, want = wk.ops.lfilter(np.array(b), np.array(a), x, 0), by_definition(b, a, x)
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-6 * np.abs(want).max())


@pytest.mark.parametrize("a", [[0, 1.0], [[1.0]], []])
def test_bad_coefficients_are_refused(a):
    with pytest.raises(wk.Error, match="a filter needs"):
        wk.compile(lambda x: wk.ops.lfilter([1.0], a, x), example=(noise(9),))
