import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from sparse.dense_twin import (
    DIAGONAL,
    OVERLAP,
    RAGGED,
    assert_near,
    convolve,
    leaf,
    normalize,
    uniform,
)

import wavekiln as wk
from wavekiln.sparse import BlockSparseConv


def check_modes(bck, conv, batches=(2,)):
    filters = uniform(*conv.filter_shape)
    for batch in batches:
        x = uniform(batch, conv.input_channels, *conv.dhw)
        dy = uniform(batch, conv.output_channels, *conv.mpq)[::-1]
        wide_filters, wide_x = leaf(filters), leaf(x)
        y = convolve(wide_filters, wide_x, bck, conv)
        y.backward(leaf(dy.copy()))
        assert_near(conv.fprop(filters, x), y)
        assert_near(conv.bprop(filters, dy), wide_x.grad)
        assert_near(conv.updat(dy, x), wide_filters.grad)


def check_normalization(bck, conv, gain=None):
    filters = uniform(*conv.filter_shape)
    conv.split_filters(filters)[0][...] *= 1e-8  # below epsilon, where the gradient changes
    gradient = np.cos(np.arange(filters.size, dtype="float32")).reshape(filters.shape)
    wide, wide_gain = leaf(filters), None if gain is None else leaf(gain)
    want = normalize(wide, bck, conv.window.taps, conv.transposed, wide_gain)
    want.backward(leaf(gradient))
    assert_near(conv.l2_normalize(filters, gain), want)
    dfilters, dgain = conv.l2_normalize_grad(gradient, filters, gain)
    assert_near(dfilters, wide.grad)
    if gain is None:
        assert dgain is None
    else:
        assert_near(dgain, wide_gain.grad)


@pytest.mark.parametrize(
    "bck, trs, dhw, options, mpq",
    [
        (DIAGONAL, (1, 1, 1), (1, 1, 32), {"padding": "VALID"}, (1, 1, 32)),
        (OVERLAP, (1, 1, 3), (1, 1, 32), {"dilations": (1, 1, 2)}, (1, 1, 32)),
        (DIAGONAL, (3,), (1, 1, 32), {"strides": (2,), "transposed": True}, (1, 1, 64)),
        (RAGGED, (2, 2, 3), (3, 5, 9), {"strides": (1, 3), "padding": (1, 4)}, (2, 6, 5)),
        (RAGGED, (4,), (6,), {"strides": 2, "dilations": 3, "mpq": 19, "transposed": True}, (19,)),
    ],
)
def test_three_modes(bck, trs, dhw, options, mpq):
    conv = BlockSparseConv(bck, trs, dhw, **options)
    assert conv.mpq == mpq
    check_modes(bck, conv, batches=(1, 28))


def test_a_small_case_worked_by_hand():
    conv = BlockSparseConv([([1], [0]), ([0, 1], [0])], 2, 3)
    filters = conv.join_filters([[[[1, 2]]], [[[0, 1], [-1, 0]]]])
    x = [[[1, 2, 3], [10, 20, 30]]]
    assert conv.fprop(filters, x).tolist() == [[[21, 42, 63, 0]]]
    assert conv.operations == 2 * 6 * 4


@pytest.mark.parametrize(
    "bck, transposed, gains",
    [
        (DIAGONAL, True, 192),
        ([([2, 0], [1, 3, 0]), ([1], [2])], False, 4),
        (RAGGED, True, None),
    ],
)
def test_normalization(bck, transposed, gains):
    conv = BlockSparseConv(bck, (3,), (8,), transposed=transposed)
    check_normalization(bck, conv, gains and uniform(gains))


def test_half_precision_is_rounded_once_from_float32():
    conv = BlockSparseConv(DIAGONAL, (1, 1, 1), (1, 1, 32), padding="VALID")
    shapes = conv.filter_shape, (2, 128, 1, 1, 32), (2, 192, 1, 1, 32)
    filters, x, dy = (
        {bits: uniform(*shape, dtype="float16").astype(f"float{bits}") for bits in (16, 32)}
        for shape in shapes
    )

    def check(got, want, bits):
        np.testing.assert_array_equal(got, want.astype(f"float{bits}"), strict=True)

    for mode, signal in ((conv.fprop, x), (conv.bprop, dy)):
        for bits in (16, 32):
            check(mode(filters[16], signal[bits]), mode(filters[32], signal[32]), bits)
    want = conv.updat(dy[32], x[32])
    check(conv.updat(dy[16], x[16]), want, 16)
    for first, second, result in ((32, 16, 16), (32, 16, 32), (16, 32, 16), (16, 32, 32)):
        check(conv.updat(dy[first], x[second], f"float{result}"), want, result)
    assert conv.fprop(filters[16], x[16][:0]).shape == (0, 192, 1, 1, 32)
    assert not conv.updat(dy[32][:0], x[32][:0]).any()
    check(pickle.loads(pickle.dumps(conv)).updat(dy[32], x[32]), want, 32)


def test_many_block_sizes_share_one_kernel_and_keep_infinities_apart():
    random = np.random.default_rng(0)
    bck = [
        (random.permutation(40)[: 1 + b], random.permutation(30)[: 30 - b % 29]) for b in range(40)
    ]
    bck.append(([40], [30]))
    conv = BlockSparseConv(bck, 1, 9)
    filters, x = uniform(*conv.filter_shape), uniform(1, 41, 9)
    want = convolve(leaf(filters), leaf(x), bck, conv)
    x[:, 40] = filters[-1] = np.inf
    y = conv.fprop(filters, x)
    assert_near(y[:, :30], want[:, :30])
    assert np.isposinf(y[:, 30]).all()
    (model,) = conv._cpu._kernels._models.values()
    assert len(model.report.kernels) < 16


def test_a_huge_layer_takes_the_memory_of_its_blocks():
    random, groups = np.random.default_rng(0), np.arange(16384).reshape(512, 32)
    pairs = [(k, k) for k in range(512)] + random.integers(0, 512, (2100, 2)).tolist()
    filters, x = uniform(len(pairs), 32, 32, 1), uniform(1, 16384, 8)
    tracemalloc.start()
    conv = BlockSparseConv([(groups[c], groups[k]) for c, k in pairs], 1, 8)
    y = conv.fprop(filters, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * filters.nbytes  # the dense matrix is a hundred times the filters
    want = torch.zeros(1, 16384, 8)
    for (c, k), block in zip(pairs, filters, strict=True):
        want[0, groups[k]] += torch.from_numpy(block[..., 0] @ x[0, groups[c]])
    assert_near(y, want)


@pytest.mark.parametrize(
    "bck, options, message",
    [
        ([], {}, "no block"),
        ([([0], [0]), ([], [1])], {}, "block 1 has no input"),
        ([([0], [0]), ([0], [1, 1])], {}, "block 1 lists output channel 1 twice"),
        ([([0], [0]), ([2], [1])], {}, "block 1 has input channel 2, but no block has .* 1"),
        ([([0], [0]), ([-1], [1])], {}, "block 1 has the negative"),
        ([([0.5], [0])], {}, "of block 0 must be integers"),
        ([([0], [0]), [0, 1]], {}, "block 1 must be two lists"),
        (RAGGED, {"strides": 0}, "strides must be"),
        (RAGGED, {"padding": "FULL"}, "padding must be"),
        (RAGGED, {"padding": "VALID", "dilations": 4}, "no output"),
        (RAGGED, {"device": "tpu"}, "not on 'tpu'"),
    ],
)
def test_bad_arguments(bck, options, message):
    with pytest.raises(wk.Error, match=message):
        BlockSparseConv(bck, 3, 8, **options)


def test_bad_arrays():
    conv, x = BlockSparseConv(RAGGED, 3, 8), uniform(1, 7, 8)
    filters = uniform(*conv.filter_shape)
    for call, message in [
        (lambda: conv.fprop(filters[:20], x), r"block 1, of the shape \[5, 4, 3\], is incomplete"),
        (lambda: conv.fprop(uniform(500), x), "block 3, .* is the last"),
        (lambda: conv.join_filters([uniform(1, 3, 3)] * 4), "block 1 needs the shape"),
        (lambda: conv.fprop(filters, x[:, :6]), r"x needs the shape \[N, 7, 8\]"),
        (lambda: conv.fprop(filters, x * 1j), "not complex64"),
        (lambda: conv.updat(uniform(2, 5, 8), x), "batch of 2"),
        (lambda: conv.l2_normalize(filters, uniform(10)), "block 1 and block 2 share"),
    ]:
        with pytest.raises(wk.InputError, match=message):
            call()
