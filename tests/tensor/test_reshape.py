"""`Pattern.reshape` against NumPy."""

import itertools
import math
import random

import numpy as np

from wavekiln.symbolic import Symbol, product
from wavekiln.tensor import Pattern


def indexes(pattern):
    ranges = (range(0, d * s, s) if s else [0] * d for d, s in pattern.concrete.axes)
    return [pattern.offset + sum(steps) for steps in itertools.product(*ranges)]


def numpy_can_view(pattern, dims):
    memory = np.empty(pattern.highest + 1, np.uint8)
    array = np.ndarray(pattern.dims, np.uint8, memory, pattern.offset, pattern.strides)
    return np.may_share_memory(array.reshape(dims), memory)


def factorizations(size, rank):
    divisors = [d for d in range(1, size + 1) if size % d == 0]
    return [dims for dims in itertools.product(divisors, repeat=rank) if math.prod(dims) == size]


def test_every_small_case():
    for size in (1, 4, 6, 8, 12):
        shapes = [dims for rank in range(4) for dims in factorizations(size, rank)]
        for old in shapes:
            choices = [(-2, -1, 0, 1, 2, 4, 6) if dim > 1 else (0,) for dim in old]
            for strides in itertools.product(*choices) if len(old) < 3 or 1 not in old else ():
                pattern = Pattern(old, strides, 30)
                for dims in shapes[::5] if len(old) == 3 else shapes:
                    result = pattern.reshape(dims)
                    assert (result is not None) == numpy_can_view(pattern, dims), (pattern, dims)
                    assert not result or (result.dims, indexes(result)) == (dims, indexes(pattern))


def regrouped(rng, factors):
    factors = rng.sample(factors, len(factors)) if rng.random() < 0.3 else factors
    cuts = sorted(rng.choices(range(len(factors) + 1), k=rng.randrange(4)))
    return [product(factors[a:b]) for a, b in itertools.pairwise([0, *cuts, len(factors)])]


def draw_pattern(rng, dims, gaps):
    """Row-major, but here and there padded, reversed, stepped or broadcast."""
    strides, extent = [], 1
    for dim in reversed(dims):
        extent = rng.choice([extent] * 9 + [-extent, 2 * extent, 0, extent + rng.choice(gaps)])
        strides.append(extent)
        extent = extent * dim
    return Pattern(dims, reversed(strides), 100_000)


def test_random_cases_of_higher_rank():
    rng = random.Random(0)
    for _ in range(600):
        factors = rng.choices([2, 2, 3, 4], k=4)
        pattern = draw_pattern(rng, regrouped(rng, factors), [1, 3])
        dims = regrouped(rng, factors)
        result = pattern.reshape(dims)
        assert (result is not None) == numpy_can_view(pattern, dims), (pattern, dims)
        assert not result or indexes(result) == indexes(pattern)


def test_symbolic_cases_by_substitution():
    rng = random.Random(0)
    batch, time = Symbol("batch"), Symbol("time")
    pool = [2, 3, batch.dim, time.dim, time.dim + 1, (time.dim + 1) // 2]
    for _ in range(200):
        factors = rng.choices(pool, k=3)
        old, dims = regrouped(rng, factors), regrouped(rng, factors)
        assert Pattern.dense(old).reshape(dims) == Pattern.dense(dims)
        pattern = draw_pattern(rng, old, [1, time.dim])
        result = pattern.reshape(dims)
        for values in [(0, 2), (1, 1), (2, 3), (3, 4)] if result else ():
            bindings = dict(zip((batch, time), values, strict=True))
            assert indexes(result.substitute(bindings)) == indexes(pattern.substitute(bindings))


def test_sizes_that_are_equal_only_at_run_time():
    rows, time = Symbol("rows"), Symbol("time")
    pairs = [rows.dim * time.dim // 2, 2]
    assert Pattern.dense([rows.dim, time.dim]).reshape(pairs) == Pattern.dense(pairs)
    assert Pattern([rows.dim, time.dim], [time.dim + 1, 1]).reshape(pairs) is None
    assert Pattern([rows.dim, 4], [5, 1]).reshape([4]) is None


def test_empty_patterns_take_any_empty_shape():
    assert Pattern([0, 3], [1, 7]).reshape([5, 0, 2]).dims == (5, 0, 2)
