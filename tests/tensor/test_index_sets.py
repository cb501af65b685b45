"""Questions about index sets against brute force."""

import itertools
import random

import numpy as np
import pytest

from wavekiln.tensor import Pattern
from wavekiln.tensor.lattice import search_lattice


def indexes(pattern):
    found = [pattern.offset]
    for dim, stride in zip(pattern.dims, pattern.strides, strict=True):
        found = [index + i * stride for index in found for i in range(dim)]
    return found


def joined(pieces):
    return sorted(index for piece in pieces for index in indexes(piece))


def draw(rng, strides, rank=3, dim=5):
    dims = [rng.randint(rng.random() > 0.03, dim) for _ in range(rng.randint(0, rank))]
    signed = [rng.choice(strides) * rng.choice([1, -1]) for _ in dims]
    return Pattern(dims, signed, rng.randint(-3, 12))


@pytest.mark.parametrize(
    "first, second, shared",
    [
        (([4], [2], 0), ([4], [2], 1), []),
        (([3, 2], [4, 1], 0), ([3, 2], [4, 1], 2), []),
        (([4], [1], 4), ([3], [4], 1), [5]),
        (([3], [3], 0), ([3], [2], 1), [3]),
        (([4], [-1], 3), ([2, 2], [2, 1], 0), [0, 1, 2, 3]),
    ],
)
def test_known_overlaps(first, second, shared):
    first, second = Pattern(*first), Pattern(*second)
    assert first.overlaps(second) == bool(shared)
    assert joined(first.intersection(second)) == shared
    assert first.has_same_indexes(second) == (len(shared) == 4)


def test_one_pattern():
    rng = random.Random(0)
    for _ in range(300):
        pattern = draw(rng, range(14), rank=4, dim=4)
        found, canonical = indexes(pattern), pattern.canonical()
        cells = set(found)
        assert pattern.has_repeats == (len(cells) < len(found))
        assert set(indexes(canonical)) == cells and canonical.canonical() == canonical
        assert canonical.has_normalized_strides
        assert pattern.is_compact == (
            sorted(found) == list(range(pattern.lowest, pattern.highest + 1))
        )
        assert not cells or (pattern.lowest, pattern.highest) == (min(cells), max(cells))
        assert not (pattern.is_valid and pattern.has_repeats)
        for index in rng.sample(range(-30, 40), 10):
            assert (index in pattern) == (index in cells)
        for policy in ["keep_order", "normalized"] + ["copy_strides"] * (not pattern.has_repeats):
            result = pattern.apply(policy)
            assert result.is_justified and not result.has_repeats and result.apply(policy) == result
            assert result.is_compact or policy == "copy_strides"


@pytest.mark.parametrize(
    "strides, rank, always_succeeds",
    [([0, 1, 2, 6, 12, 48], 4, True), (range(10), 3, True), ([1, 2, 7, 11, 13, 17], 5, False)],
)
def test_two_patterns(strides, rank, always_succeeds):
    rng = random.Random(0)
    for _ in range(250):
        first, second = draw(rng, strides, rank), draw(rng, strides, rank)
        a, b = set(indexes(first)), set(indexes(second))
        assert first.overlaps(second) == bool(a & b)
        assert first.is_subset(second) == (a <= b)
        assert first.has_same_indexes(second) == (a == b)
        for got, wanted in [(first.intersection(second), a & b), (first.difference(second), a - b)]:
            if always_succeeds or got is not None:
                assert joined(got) == sorted(wanted), (first, second)


def test_subsets_are_decided_where_differences_give_up():
    whole = Pattern([20] * 4, [23, 29, 31, 37])
    cells = set(indexes(whole))
    parts = [Pattern([3, 4], [41, 5], offset) for offset in range(0, 200, 20)]
    assert any(part.difference(whole) is None for part in parts)
    answers = [part.is_subset(whole) for part in parts]
    assert answers == [set(indexes(part)) <= cells for part in parts] and len(set(answers)) == 2


def test_the_lattice_search_alone():
    rng = random.Random(0)
    for _ in range(250):
        dims = [rng.randint(2, 6) for _ in range(rng.randint(3, 5))]
        pattern = Pattern(dims, rng.sample(range(1, rng.choice([12, 100, 1000])), len(dims)))
        cells = indexes(pattern)
        index = rng.choice([rng.choice(cells), rng.choice(cells) + 1, rng.randint(0, max(cells))])
        assert any(search_lattice(pattern.concrete._replace(offset=-index))) == (index in cells)


def test_sparse_patterns_with_unrelated_strides():
    rng = random.Random(0)
    for _ in range(40):
        first, second = (
            Pattern([9] * 3, rng.sample(range(1, 50_000), 3), rng.randrange(50_000)) for _ in "ab"
        )
        assert first.overlaps(second) == bool(set(indexes(first)) & set(indexes(second)))


def test_slices_of_a_huge_array():
    rng = random.Random(0)
    dims = (100_003, 99_991, 10_007)

    def draw_ranges():
        starts = [rng.randrange(dim // 2) for dim in dims]
        return [
            range(start, rng.randint(start + 1, dim), rng.choice([1, 2, 3, 7]))
            for start, dim in zip(starts, dims, strict=True)
        ]

    def sliced(pattern, ranges):
        for axis, chosen in enumerate(ranges):
            pattern = pattern.slice(axis, chosen.start, chosen.stop, chosen.step)
        return pattern

    for _ in range(50):
        a, b = draw_ranges(), draw_ranges()
        first, second = sliced(Pattern.dense(dims), a), sliced(Pattern.dense(dims), b)
        # If two ranges meet, they do so within a few steps of the later start.
        meet = all(
            any(i in y for i in x[:8]) or any(i in x for i in y[:8])
            for x, y in zip(a, b, strict=True)
        )
        assert first.overlaps(second) == meet
        assert sliced(first, [range(dim // 3, dim, 5) for dim in first.dims]).is_subset(first)


def test_diagonals_against_stepped_blocks():
    side = 999_983
    line = Pattern([25_000], [7 * side + 5], 625_000 * side + 400_000)
    rows, columns = np.divmod(indexes(line), side)
    for top, left in itertools.product([574_000, 700_001], [300_000, 300_001, 460_000, 520_000]):
        block = Pattern([58_000, 31_000], [3 * side, 5], top * side + left)
        in_rows = np.isin(rows, top + 3 * np.arange(58_000))
        in_columns = np.isin(columns, left + 5 * np.arange(31_000))
        assert line.overlaps(block) == np.any(in_rows & in_columns)


def test_a_hole_in_a_huge_array_takes_few_pieces():
    whole = Pattern.dense([10**6, 10**6])
    hole = whole.slice(0, 5, 900_000).slice(1, 7, 800_000)
    pieces = whole.difference(hole)
    assert len(pieces) <= 4 and sum(piece.size for piece in pieces) == whole.size - hole.size
    assert not any(a.overlaps(b) for a, b in itertools.combinations([hole, *pieces], 2))
