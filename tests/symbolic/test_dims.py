"""Random symbolic expressions against plain integer arithmetic."""

import math
import operator
import random

import pytest

from wavekiln.symbolic import (
    Symbol,
    bounds,
    dim_max,
    dim_min,
    evaluate,
    is_at_least,
    substitute,
)

TIME = Symbol("time")
SYMBOLS = [Symbol("a", 0, 6), Symbol("b", -5, 4), Symbol("c", 1, 9), Symbol("d", -7, -2), TIME]
# Each is the operation on dims, then on integers.
OPERATIONS = [
    *((op, op) for op in (operator.add, operator.sub, operator.mul)),
    *((op, op) for op in (operator.floordiv, operator.floordiv, operator.mod)),
    (dim_min, min),
    (dim_max, max),
]


def draw_points(rng, count=12):
    def draw(symbol):
        high = rng.choice([9, 1000]) if math.isinf(symbol.high) else symbol.high
        return rng.choice([symbol.low, high, *(rng.randint(symbol.low, high) for _ in range(3))])

    return [{symbol: draw(symbol) for symbol in SYMBOLS} for _ in range(count)]


def draw_dim(rng, points, depth):
    """A dim and its value at each point, which is None after a division by zero."""
    if depth == 0 or rng.random() < 0.15:
        if rng.random() < 0.4:
            constant = rng.choice([-6, -3, -2, -1, 1, 2, 3, 4, 6, 8])
            return constant, [constant] * len(points)
        symbol = rng.choice(SYMBOLS)
        return symbol.dim, [point[symbol] for point in points]
    on_dims, on_integers = rng.choice(OPERATIONS)
    left, lefts = draw_dim(rng, points, depth - 1)
    right, rights = draw_dim(rng, points, rng.randrange(depth))
    divides = on_dims in (operator.floordiv, operator.mod)
    if divides and right == 0:
        return left, lefts
    return on_dims(left, right), [
        None if a is None or b is None or (divides and b == 0) else on_integers(a, b)
        for a, b in zip(lefts, rights, strict=True)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_values_and_bounds(seed):
    rng = random.Random(seed)
    for _ in range(100):
        points = draw_points(rng)
        dim, values = draw_dim(rng, points, 4)
        low, high = bounds(dim)
        for point, value in zip(points, values, strict=True):
            if value is not None:
                assert evaluate(dim, point) == value, (dim, point)
                assert low <= value <= high, (dim, point)


def test_substituting_one_symbol_at_a_time():
    rng = random.Random(0)
    for _ in range(300):
        points = draw_points(rng, 1)
        dim, (value,) = draw_dim(rng, points, 4)
        for symbol in rng.sample(SYMBOLS, len(SYMBOLS)):
            dim = substitute(dim, {symbol: points[0][symbol]})
        assert value is None or dim == value


def test_proven_orders_hold():
    rng = random.Random(0)
    proofs = 0
    for _ in range(500):
        points = draw_points(rng)
        (first, firsts), (second, seconds) = (draw_dim(rng, points, 2) for _ in range(2))
        if is_at_least(first, second):
            proofs += 1
            pairs = zip(firsts, seconds, strict=True)
            assert all(a >= b for a, b in pairs if None not in (a, b)), (first, second)
    assert proofs > 50


def test_orders_that_the_compiler_relies_on_are_proven():
    time = TIME.dim
    assert is_at_least(time, dim_min(time, 2)) and is_at_least(dim_max(time, 3), time)
    assert is_at_least(time, time // 4 * 4) and is_at_least((time + 3) // 4 * 4, time)
    assert bounds(time % 5) == (0, 4) and bounds(time % -5) == (-4, 0)


@pytest.mark.parametrize("value", [2**62 + 1, -(2**62) - 1])
def test_bounds_stay_exact_beyond_the_precision_of_floats(value):
    assert bounds(Symbol("n", value, value + 1).dim * 3 // 2) == (
        value * 3 // 2,
        (value + 1) * 3 // 2,
    )


def test_spellings_of_one_length_are_equal():
    time = TIME.dim
    assert -(-time // 3) == (time + 2) // 3
    assert time + -time % 16 == (time + 15) // 16 * 16
    assert dim_max(2 * time + 3, 7) == 2 * dim_max(time, 2) + 3
    assert dim_max(dim_max(time, 4) - 1, 5) == dim_max(time - 1, 5)


def test_a_deep_stack_of_strides_stays_small():
    length = TIME.dim
    for _ in range(12):
        length = dim_max(-(-(length - 8) // 4) + 1, 1)
    assert length.atom_count <= 3
    for _ in range(12):
        length = (length + -length % 5) // 5
    assert length.atom_count <= 3
