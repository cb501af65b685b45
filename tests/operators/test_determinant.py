import numpy as np
import pytest
from support.traced_runs import noise, run_traced

from wavekiln.operators.determinant import det


@pytest.mark.parametrize("size", [1, 2, 7])
def test_matches_numpy(size):
    x = noise(4, size, size, dtype=np.float64)
    np.testing.assert_allclose(run_traced(det, x, open_axes=(0, 1, 2)), np.linalg.det(x), 1e-12)


def test_swaps_zeros_and_nan():
    x = np.array([[[0, 2], [3, 0]], [[0, 1], [0, 2]], [[1, 2], [2, 4]], [[np.nan, 1], [1, 1]]])
    np.testing.assert_array_equal(run_traced(det, x), [-6, 0, 0, np.nan])
