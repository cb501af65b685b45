import numpy as np
import pytest
from support.node_oracle import NodeModel, check_node
from support.traced_runs import noise


@pytest.mark.parametrize("bias_shape", [(), (4,), (4, 1), (1, 4), (4, 4)])
@pytest.mark.parametrize("transposes", [0, 1])
def test_gemm_broadcasts_its_bias_over_a_square_result(bias_shape, transposes):
    a, b = (noise(3, 4), noise(4, 3)) if transposes else (noise(4, 3), noise(3, 4))
    attributes = {"transA": transposes, "transB": transposes, "alpha": 0.5, "beta": -2.0}
    check_node("Gemm", a, b, noise(*bias_shape), **attributes)


def test_gemm_keeps_large_integers_exact():
    a, b, c = np.array([[2**55 + 1]]), np.array([[3]]), np.array([1])
    NodeModel("Gemm", a, b, c, alpha=2.0).check([2 * a @ b + c])


@pytest.mark.parametrize("shapes", [[(3,), (3,)], [(5, 1, 2, 3), (4, 3, 2)], [(2, 4, 3), (3,)]])
def test_matmul(shapes):
    check_node("MatMul", noise(*shapes[0]), noise(*shapes[1], seed=1), open_axes=[0])


def test_einsum():
    operands = noise(2, 5, 3), noise(2, 4, 3)
    check_node("Einsum", *operands, equation="bqd,bkd->bqk", fed=2, open_axes=(0, 1))


def test_det():
    check_node("Det", noise(2, 4, 4), open_axes=[0])
