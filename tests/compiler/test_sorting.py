"""The compiled sort keeps the best few of each row, in the order of a stable sort."""

import math

import numpy as np
import pytest
from support.traced_runs import noise, run_traced

import wavekiln as wk
from wavekiln.operators.sorting import top_k

COUNTS = (0, 1, 2, 7, 39, 40)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("largest", [False, True])
def test_top_k_ranks_ties_and_nan_as_a_stable_sort_does(largest, dtype):
    def function(x):
        return tuple(top_k(x, k, 0, largest)[1] for k in COUNTS)

    x = (3 * noise(40, 5)).round().astype(dtype)
    if dtype is np.float32:
        x[[0, 17, 39], [1, 1, 2]], x[5, 1], x[6, 2] = np.nan, np.inf, -np.inf

    def ranking(column):
        keys = [(math.isnan(v), 0 if math.isnan(v) else v) for v in column.tolist()]
        return sorted(range(len(keys)), key=keys.__getitem__, reverse=largest)

    want = np.array([ranking(column) for column in x.T]).T
    for results in (wk.compile(function, example=(x,))(x), run_traced(function, x)):
        for k, got in zip(COUNTS, results, strict=True):
            np.testing.assert_array_equal(got, want[:k])
