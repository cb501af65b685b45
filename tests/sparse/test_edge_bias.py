import itertools

import numpy as np
import pytest
from sparse.dense_twin import assert_near, leaf, uniform

from wavekiln.sparse import BlockSparseConv, EdgeBias


def groups_by_definition(conv):
    window, numbers = conv.window, {}

    def is_outside(axis, place, tap):
        offset, stride = tap * window.dilations[axis] - conv.padding[axis], window.strides[axis]
        read = (place - offset) / stride if conv.transposed else place * stride + offset
        return read == int(read) and not 0 <= read < conv.dhw[axis]

    groups = np.full(conv.mpq, -1)
    for place in np.ndindex(conv.mpq):
        outside = frozenset(
            tap
            for tap in np.ndindex(window.taps)
            if any(map(is_outside, itertools.count(), place, tap))
        )
        if outside:
            groups[place] = numbers.setdefault(outside, len(numbers))
    return groups


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"strides": (2, 3)}, {"dilations": 2}, {"padding": (3, 0)}, {"mpq": (9, 2)}]
)
def test_groups_follow_the_taps_that_fall_outside(options, transposed):
    conv = BlockSparseConv([([0], [0])], (3, 4), (5, 7), transposed=transposed, **options)
    np.testing.assert_array_equal(conv.edge_bias().group_of, groups_by_definition(conv))


def test_same_padding_puts_the_odd_zero_last():
    assert EdgeBias((3, 3), (8, 8)).groups == 8
    assert EdgeBias(3, 8, strides=2).group_of.tolist() == [-1, -1, -1, 0]
    assert EdgeBias(3, 3, strides=2, transposed=True).group_of.tolist() == [0, *[-1] * 5]


def test_without_edges_everything_passes():
    edges, x, empty = EdgeBias(3, 8, padding="VALID"), uniform(2, 3, 6), uniform(3, 0)
    np.testing.assert_array_equal(edges.fprop(x, empty, empty), x)
    assert [part.shape for part in edges.bprop(x, x, empty)] == [x.shape, (3, 0), (3, 0)]


@pytest.mark.parametrize("channels_last", [False, True])
def test_result_and_gradients(channels_last):
    edges = EdgeBias((3, 3), (4, 5), channels_last=channels_last)
    x, dy = uniform(2, 2, 3, 4, 5)
    gain, bias = uniform(2, 3, 8)
    wide = [leaf(array) for array in (x, gain, bias)]
    groups = edges.group_of
    y = (wide[0] * wide[1][:, groups] + wide[2][:, groups]).where(leaf(groups) >= 0, wide[0])
    y.backward(leaf(dy))

    def arranged(array):
        return np.moveaxis(array, int(array.ndim > 2), -1) if channels_last else array

    assert_near(edges.fprop(*map(arranged, (x, gain, bias))), arranged(y.detach().numpy()))
    for got, source in zip(edges.bprop(*map(arranged, (dy, x, gain))), wide, strict=True):
        assert_near(got, arranged(source.grad.numpy()))
