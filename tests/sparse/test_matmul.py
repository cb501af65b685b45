import numpy as np
import pytest
from sparse.dense_twin import assert_near, leaf, matrix, uniform

import wavekiln as wk
from wavekiln.sparse import BlockSparseMatMul

# The last input block and one output block are joined to nothing.
LAYOUT = np.array([[1, 0, 0, 1], [1, 1, 0, 0], [0, 1, 0, 1], [1, 0, 0, 1], [0, 0, 0, 0]])


def test_blocks_come_in_morton_order():
    product = BlockSparseMatMul(np.ones((3, 3)), 8)
    order = [(0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (2, 1), (0, 2), (1, 2), (2, 2)]
    assert [product.block_coord(block) for block in range(9)] == order


@pytest.mark.parametrize("side, axis, is_gated", [(8, 0, True), (32, 1, False)])
def test_three_modes(side, axis, is_gated):
    product = BlockSparseMatMul(LAYOUT, side, axis)
    weights = uniform(*product.weight_shape)
    gates = [[0, 2, 0, 0, -1, 0.5, 1, 0], [1] * 8, [0] * 8] if is_gated else [None]
    for gate in gates:
        for batch in (2, 29):
            x, dy = uniform(batch, 5 * side), uniform(batch, 4 * side)
            wide_weights, wide_x = leaf(weights), leaf(x)
            scales = 1 if gate is None else leaf(gate)[:, None, None]
            y = wide_x @ matrix(wide_weights * scales, product)
            y.backward(leaf(dy))
            turn = (lambda a: a) if axis else (lambda a: a.T)
            assert_near(product.fprop(weights, turn(x), gate), turn(y))
            assert_near(product.bprop(weights, turn(dy), gate), turn(wide_x.grad))
            assert_near(product.updat(turn(dy), turn(x), gate), wide_weights.grad)


def test_a_closed_gate_reads_neither_weights_nor_inputs():
    product = BlockSparseMatMul(LAYOUT, 8)
    weights, x = uniform(*product.weight_shape), uniform(40, 3)
    gate = product.coordinates[:, 0] != 1
    want = product.fprop(weights, x, gate)
    weights[~gate] = x[8:16] = np.nan
    assert np.isfinite(want).all()
    np.testing.assert_array_equal(product.fprop(weights, x, gate), want)


def test_normalization_spans_a_column_of_blocks():
    product = BlockSparseMatMul(LAYOUT, 8)
    weights, gain = uniform(*product.weight_shape), uniform(32)
    gradient = weights[::-1].copy()
    wide, wide_gain = leaf(weights), leaf(gain)
    dense = matrix(wide, product)
    want = wide_gain * dense / dense.square().sum(0).clamp(min=1e-12).sqrt()
    want.backward(matrix(leaf(gradient), product))
    assert_near(matrix(leaf(product.l2_normalize(weights, gain)), product).detach(), want)
    dweights, dgain = product.l2_normalize_grad(gradient, weights, gain)
    assert_near(dweights, wide.grad)
    assert_near(dgain, wide_gain.grad)


def test_bad_arguments():
    product, x = BlockSparseMatMul(LAYOUT, 8), uniform(40, 2)
    for call, message in [
        (lambda: BlockSparseMatMul([[1, 2]]), r"block \(0, 1\) of the layout is 2"),
        (lambda: BlockSparseMatMul([[0]]), "no block"),
        (lambda: BlockSparseMatMul([1, 0]), "a matrix"),
        (lambda: BlockSparseMatMul(LAYOUT, 0), "block_size"),
        (lambda: BlockSparseMatMul(LAYOUT, device="tpu"), "not on 'tpu'"),
        (lambda: product.fprop(uniform(2, 8, 8), x), r"block 2, at \(1, 1\), is incomplete"),
        (lambda: product.fprop(uniform(8, 8, 8), x, [1]), r"gate needs the shape \[8\]"),
        (lambda: product.fprop(uniform(8, 8, 8), x.T), r"x needs the shape \[40, N\]"),
    ]:
        with pytest.raises(wk.Error, match=message):
            call()


def test_the_kernel_of_a_huge_product_needs_no_room_for_its_matrix():
    product = BlockSparseMatMul(np.random.default_rng(0).random((512, 512)) < 0.01, 32)
    weights, x = uniform(*product.weight_shape), uniform(16384, 1)
    want = np.zeros((512, 32, 1))
    inputs, outputs = product.coordinates.T
    np.add.at(want, outputs, weights.swapaxes(1, 2) @ x.reshape(512, 32, 1)[inputs])
    assert_near(product.fprop(weights, x), want.reshape(-1, 1))
    (model,) = product._cpu._kernels._models.values()
    assert not model.report.needs_allocation
    assert model.report.instance_bytes + model.report.weight_bytes < 1.5 * weights.nbytes
