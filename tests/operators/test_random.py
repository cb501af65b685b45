import numpy as np
import pytest
from support.traced_runs import run_traced

from wavekiln.operators.random import categorical, normal, uniform


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_uniform_fills_its_interval_evenly(dtype):
    x = run_traced(lambda: uniform((200, 500), 1, dtype))
    assert x.dtype == dtype and x.min() >= 0 and x.max() < 1
    np.testing.assert_allclose(np.bincount((x.ravel() * 8).astype(int)) / x.size, 1 / 8, atol=0.005)


def test_normal_has_the_moments_of_a_gaussian():
    x = run_traced(lambda: normal((400, 1000), 1)).astype(np.float64)
    np.testing.assert_allclose([(x**p).mean() for p in (1, 2, 3, 4)], [0, 1, 0, 3], atol=0.06)


def test_neighbours_and_seeds_are_uncorrelated():
    x, other = run_traced(lambda: [normal((300, 300), seed) for seed in (1, 2)])
    for partner in (other, x.T, np.roll(x, 1, 0), np.roll(x, 1, 1)):
        assert abs((x * partner).mean()) < 0.02


def test_an_element_does_not_depend_on_the_size():
    small, large = run_traced(lambda: [normal(shape, 1) for shape in [(2, 5), (3, 9)]])
    np.testing.assert_array_equal(small, large[:2, :5])


def test_categorical_follows_its_probabilities():
    logits = np.array([[np.log(1), np.log(3), -np.inf, np.log(6)]], np.float32)
    classes = run_traced(lambda x: categorical(x, 50000, 1), logits)
    np.testing.assert_allclose(np.bincount(classes[0]) / 50000, [0.1, 0.3, 0, 0.6], atol=0.01)
