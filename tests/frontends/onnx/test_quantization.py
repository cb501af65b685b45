import numpy as np
import pytest
from support.node_oracle import NodeModel, check_node, integers
from support.traced_runs import noise


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_scalar_parameters_round_to_even_and_saturate(dtype):
    x = np.array([-1e9, -1.25, -0.25, 0.25, 0.75, 1.25, 200, 1e9], np.float32)
    check_node("QuantizeLinear", x, np.float32(0.5), dtype(3))
    check_node("DequantizeLinear", integers(9, dtype=dtype), np.float32(0.5), dtype(3))


@pytest.mark.parametrize(("shape", "block"), [((7,), 0), ((2, 3, 4), 3)])
def test_parameters_per_axis_and_per_block(shape, block):
    parameters = np.abs(noise(*shape)) / 8, integers(*shape)
    check_node("QuantizeLinear", noise(2, 7, 4), *parameters, block_size=block, open_axes=[0])
    check_node("DequantizeLinear", integers(2, 7, 4), *parameters, block_size=block)


@pytest.mark.parametrize("x", [noise(3, 5), -np.abs(noise(5)), np.zeros(4, np.float32)])
def test_dynamic_quantization(x):
    check_node("DynamicQuantizeLinear", x, outputs=3, open_axes=[0])


def test_a_long_integer_product_is_exact():
    a, b, rows, columns = integers(3, 2000) | 128, integers(2000, 4) | 128, *np.uint8([[1], [2]])
    rows, columns = rows + np.uint8([0, 1, 2]), columns + np.uint8([0, 1, 2, 3])
    expected = (a.astype(np.int32) - rows[:, None]) @ (b.astype(np.int32) - columns)
    NodeModel("MatMulInteger", a, b, rows, columns).check([expected])


@pytest.mark.parametrize(("channels", "group"), [(4, 2), (200, 1), (200, 2)])
def test_integer_convolutions_are_exact(channels, group):
    x, weight = integers(1, channels, 4, 5) | 128, integers(4, channels // group, 3, 3) | 128
    check_node("ConvInteger", x, weight, np.uint8(7), np.uint8(2), group=group, pads=[1, 0, 1, 2])


def test_qlinear_products():
    x = np.float32(0.02), np.uint8(120)
    y = np.float32(0.31), np.uint8(101)
    scales, zero_points = np.abs(noise(4)) / 50, np.full(4, 130, np.uint8)
    check_node("QLinearMatMul", integers(5, 6), *x, integers(6, 4), scales, zero_points, *y)
    weight, bias = integers(4, 3, 2, 2), np.int32([900, -2000, 5, 70])
    operands = integers(2, 3, 5, 5), *x, weight, scales, zero_points, *y, bias
    check_node("QLinearConv", *operands, pads=[1, 1, 0, 0], open_axes=(0, 2))
