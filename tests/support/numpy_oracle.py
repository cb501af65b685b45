"""Random arrays in awkward layouts, and comparison with NumPy's results."""

import numpy as np


def random_array(rng, shape, dtype):
    """Its axes lie in memory in any order, some backwards and some with gaps."""
    dtype, rank = np.dtype(dtype), len(shape)
    order, steps = rng.permutation(rank), rng.choice([1, 1, 1, -1, 2, -3], rank)
    room = [shape[axis] * abs(steps[axis]) for axis in order]
    numbers = rng.normal(size=room) * 4
    if dtype.kind == "c":
        numbers = numbers + 4j * rng.normal(size=room)
    numbers = {"b": np.greater(numbers, 0), "u": abs(numbers)}.get(dtype.kind, numbers)
    whole = np.asarray(numbers).astype(dtype).transpose(np.argsort(order))
    return whole[(*(slice(None, None, step) for step in steps), ...)]


def random_shape(rng, rank):
    return tuple(rng.choice([0, 1, 2, 3, 5, 19], rank, p=[0.08, 0.2, 0.2, 0.2, 0.2, 0.12]).tolist())


def assert_same(got, want, ulps=0):
    """Floats agree to `ulps` units in the last place of the largest one."""
    want = np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if not ulps or want.dtype.kind not in "fc":
        np.testing.assert_array_equal(got, want)
        return
    peak = np.abs(want[np.isfinite(want)]).max(initial=1)
    np.testing.assert_allclose(got, want, rtol=0, atol=ulps * np.finfo(want.dtype).eps * peak)
