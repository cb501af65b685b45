"""Validity, properties, policies and views of patterns."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import wavekiln as wk
from wavekiln.symbolic import Symbol
from wavekiln.tensor import Meta, Pattern, Tensor, broadcast_dims, summed_axes

POLICIES = ("keep_order", "normalized", "copy_strides")


@pytest.mark.parametrize(
    "dims, strides, offset, is_valid",
    [
        ([0, 3], [3, 1], 0, False),
        ([2, 3], [0, 1], 0, False),
        ([2, 3], [2, 1], 0, False),
        ([3, 3], [5, 2], 0, False),
        ([4], [-1], 2, False),
        ([], [], -1, False),
        ([1] * 9, [0] * 9, 0, False),
        ([2], [2**63], 0, False),
        ([1] * 8, [0] * 8, 0, True),
        ([], [], 0, True),
        ([4], [-1], 3, True),
        ([3, 3], [2, -6], 12, True),
    ],
)
def test_validity(dims, strides, offset, is_valid):
    assert Pattern(dims, strides, offset).is_valid == is_valid


def test_a_dim_of_one_gets_stride_zero():
    pattern = Pattern([1, 3], [3, 1], 0)
    assert pattern.strides == (0, 1) and pattern.is_valid


@pytest.mark.parametrize(
    "pattern, ends, compact, justified, normalized, default, canonical",
    [
        (Pattern([2, 1, 3], [3, 0, 1]), (0, 5), True, True, True, True, ([6], [1], 0)),
        (Pattern([2, 3], [3, 1], 4), (4, 9), True, False, True, True, ([6], [1], 4)),
        (Pattern([2, 3], [1, 2]), (0, 5), True, True, False, False, ([6], [1], 0)),
        (Pattern([2, 3], [10, 2]), (0, 14), False, True, True, False, ([2, 3], [10, 2], 0)),
        (Pattern([3, 2], [-2, 6], 5), (1, 11), False, False, False, False, ([6], [2], 1)),
        (Pattern([4], [-1], 3), (0, 3), True, True, False, False, ([4], [1], 0)),
        (Pattern([2, 3], [0, 1]), (0, 2), False, True, True, False, ([3], [1], 0)),
        (Pattern([], [], 5), (5, 5), True, False, True, True, ([], [], 5)),
        (Pattern([0, 3], [3, 1]), (0, -1), True, True, True, True, ([0], [1], 0)),
    ],
)
def test_properties(pattern, ends, compact, justified, normalized, default, canonical):
    assert (pattern.lowest, pattern.highest) == ends
    assert (pattern.is_compact, pattern.is_justified) == (compact, justified)
    assert (pattern.has_normalized_strides, pattern.has_default_strides) == (normalized, default)
    assert pattern.canonical() == Pattern(*canonical)


@pytest.mark.parametrize(
    "dims, strides, offset, kept, normalized, copied_offset, packed_size, copied_size",
    [
        ([2, 3], [3, 1], 0, [3, 1], [3, 1], 0, 6, 6),
        ([2, 3], [1, 2], 0, [1, 2], [3, 1], 0, 6, 6),
        ([2, 3], [10, 2], 5, [3, 1], [3, 1], 0, 6, 15),
        ([3, 2], [1, 8], 4, [1, 3], [2, 1], 0, 6, 11),
        ([4], [-1], 3, [1], [1], 3, 4, 4),
        ([2, 3], [-3, 1], 9, [3, 1], [3, 1], 3, 6, 6),
        ([3, 1, 2], [-2, 0, -12], 20, [1, 0, 3], [2, 0, 1], 16, 6, 17),
        ([2, 3, 4], [1, -20, 4], 47, [1, 8, 2], [12, 4, 1], 40, 24, 54),
        ([1, 1], [0, 0], 7, [0, 0], [0, 0], 0, 1, 1),
        ([], [], 5, [], [], 0, 1, 1),
    ],
)
def test_policies(dims, strides, offset, kept, normalized, copied_offset, packed_size, copied_size):
    meta = Meta(Pattern(dims, strides, offset), "float64")
    wanted = [Pattern(dims, kept), Pattern(dims, normalized), Pattern(dims, strides, copied_offset)]
    sizes = [packed_size, packed_size, copied_size]
    for policy, pattern, size in zip(POLICIES, wanted, sizes, strict=True):
        tensor = Tensor(meta, policy)
        assert (tensor.meta, tensor.storage.size) == (Meta(pattern, "float64"), size)
        assert pattern.is_valid and pattern.is_justified and pattern.apply(policy) == pattern


def test_views_match_numpy():
    array, pattern = np.arange(24).reshape(2, 3, 4), Pattern.dense([2, 3, 4])
    for view, wanted in [
        (pattern.transpose(0, -1), array.swapaxes(0, -1)),
        (pattern.slice(1, 1, 3), array[:, 1:3]),
        (pattern.slice(-1, 2, 3), array[..., 2:3]),
        (pattern.slice(2, 0, 4, 3), array[..., ::3]),
        (pattern.slice(2, 3, -1, -2), array[..., ::-2]),
        (pattern.select(1, 2), array[:, 2]),
        (pattern.select(-1, -3), array[..., -3]),
        (pattern.unsqueeze(0), array[None]),
        (pattern.unsqueeze(-1), array[..., None]),
        (pattern.unsqueeze(2).squeeze(-2), array),
        (
            pattern.slice(1, 1, 2).broadcast_to([5, 2, 3, 4]),
            np.broadcast_to(array[:, 1:2], [5, 2, 3, 4]),
        ),
    ]:
        indexes = view.offset + np.tensordot(view.strides, np.indices(view.dims), 1)
        np.testing.assert_array_equal(indexes, wanted, strict=True)
    assert pattern.slice(0, 1, 2).strides == (0, 4, 1)


def test_shapes_broadcast_as_in_numpy():
    shapes = [dims for rank in range(3) for dims in itertools.product([0, 1, 2, 3], repeat=rank)]
    for first, second in itertools.product(shapes, shapes):
        try:
            wanted = np.broadcast_shapes(first, second)
        except ValueError:
            with pytest.raises(wk.InputError, match="do not broadcast"):
                broadcast_dims(first, second)
        else:
            assert broadcast_dims(first, second) == wanted


def test_an_output_dim_of_one_sums():
    assert summed_axes([5, 2, 1, 4], [1, 3, 4]) == (0, 1)
    assert summed_axes([2, 4], [3, 2, 1]) == (1,)
    assert summed_axes([], [2]) == ()


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda p: Pattern([2], [1, 1]), "one stride per dim"),
        (lambda p: Pattern([2.0], [1]), "integers"),
        (lambda p: Pattern(2, 1), "sequences"),
        (lambda p: Pattern([-2], [1]).overlaps(p), "at least 0"),
        (lambda p: Pattern.dense([Symbol("n").dim]).overlaps(p), "symbolic"),
        (lambda p: p.overlaps([0, 1]), "expected a Pattern"),
        (lambda p: p.apply("fortran"), "'keep_order', 'normalized', 'copy_strides'"),
        (lambda p: p.broadcast_to([2, 2, 3]).apply("copy_strides"), "addressed once"),
        (lambda p: p.transpose(0, 2), "from -2 to 1"),
        (lambda p: p.slice(1, 2, 2), "nonempty"),
        (lambda p: p.slice(1, 0, 4), "within the 3"),
        (lambda p: p.slice(1, -1, 2), "within the 3"),
        (lambda p: p.slice(1, 0, 2, 0), "step 0"),
        (lambda p: p.slice(1, 0.5, 2), "start must be an integer"),
        (lambda p: p.select(1, 3), "from -3 to 2"),
        (lambda p: p.unsqueeze(3), "from -3 to 2"),
        (lambda p: p.squeeze(0), "dim of 1"),
        (lambda p: p.broadcast_to([3]), "cannot broadcast"),
        (lambda p: p.broadcast_to([4, 3]), "cannot broadcast"),
        (lambda p: p.reshape([4]), "has 6 elements"),
        (lambda p: summed_axes([2], [3]), "do not broadcast"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(wk.InputError, match=message):
        call(Pattern.dense([2, 3]))


def test_patterns_import_without_numpy():
    program = "import sys, wavekiln; wavekiln.tensor.Pattern; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
