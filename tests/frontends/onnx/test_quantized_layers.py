"""ONNX Runtime rounds in other places, so a result near a tie may differ by one step."""

import numpy as np
import pytest
from onnx import helper
from support.node_oracle import NodeModel, check_node, integers
from support.traced_runs import noise

import wavekiln as wk
from wavekiln.compiler.driver import scheduled
from wavekiln.compiler.options import checked_options
from wavekiln.schedule.program.steps import Loop

BYTES = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


def grid(scale, zero, dtype):
    return np.float32(scale), dtype(zero + 128 * (dtype == np.uint8))


def weights(*shape):
    """Of seven bits, since ONNX Runtime's sums saturate on some processors."""
    return integers(*shape, dtype=np.int8) >> 1


@BYTES
@pytest.mark.parametrize("kind", ["QLinearAdd", "QLinearMul"])
def test_arithmetic(kind, dtype):
    a, b = integers(3, 5, 8, dtype=dtype), integers(5, 1, dtype=dtype)
    grids = [grid(0.021, 3, dtype), grid(0.0337, -9, dtype), grid(0.043, 5, dtype)]
    check_node(f"com.microsoft.{kind}", a, *grids[0], b, *grids[1], *grids[2], steps=1)


@BYTES
@pytest.mark.parametrize(
    ("kind", "scale", "options"),
    [
        ("QLinearSigmoid", 1 / 256, {}),
        ("QLinearLeakyRelu", 0.017, {"alpha": 0.2}),
        ("QLinearGlobalAveragePool", 0.0071, {}),
        ("QLinearGlobalAveragePool", 0.0071, {"channels_last": 1}),
        ("QLinearAveragePool", 0.013, {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]}),
        ("QLinearAveragePool", 0.013, {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}),
        (
            "QLinearAveragePool",
            0.013,
            {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1, "channels_last": 1},
        ),
    ],
)
def test_functions_of_one_tensor(kind, scale, options, dtype):
    grids = *grid(0.031, 7, dtype), *grid(scale, -20, dtype)
    check_node(
        f"com.microsoft.{kind}", integers(2, 6, 5, 7, dtype=dtype), *grids, steps=1, **options
    )


@BYTES
@pytest.mark.parametrize("opset", [12, 13])
def test_softmax(dtype, opset):
    grids = *grid(0.031, 7, dtype), *grid(1 / 256, -128, dtype)
    node = NodeModel("com.microsoft.QLinearSoftmax", integers(9, 6, 5, dtype=dtype), *grids, axis=1)
    node.model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
    node.check(steps=1)


@BYTES
def test_joining_and_choosing(dtype):
    a = integers(3, 8, dtype=dtype), *grid(0.021, 3, dtype)
    b, y = (integers(1, 8, dtype=dtype), *grid(0.034, -9, dtype)), grid(0.034, -9, dtype)
    check_node("com.microsoft.QLinearConcat", *y, *a, *b, axis=0, steps=1)
    check_node("com.microsoft.QLinearWhere", noise(3, 8) > 0, *a, *b, *y, steps=1)


@pytest.mark.parametrize("result", [(), grid(0.3, 4, np.uint8)])
@pytest.mark.parametrize("scales", [np.float32(0.01), np.abs(noise(6)) / 50])
def test_gemm(result, scales):
    a = integers(9, 5), *grid(0.02, 3, np.uint8)
    b = weights(6, 9), scales, np.zeros(scales.shape, np.int8)
    bias, options = np.int32(900 * noise(6)), {"transA": 1, "transB": 1, "alpha": 0.5}
    check_node("com.microsoft.QGemm", *a, *b, bias, *result, steps=1, **options)


@pytest.mark.parametrize("shape", [(), (6,)])
def test_products_that_end_in_floats(shape):
    scales, zeros = np.full(shape, 0.01, np.float32), np.full(shape, 3, np.int8)
    b, bias, (scale, zero) = weights(9, 6), noise(6), grid(0.02, 3, np.uint8)
    check_node("com.microsoft.DynamicQuantizeMatMul", noise(2, 5, 9), b, scales, zeros, bias)
    check_node("com.microsoft.DynamicQuantizeMatMul", noise(2, 5, 9), b, scales, open_axes=[1])
    operands = integers(2, 5, 9), b, scale, scales, zero, zeros, bias
    check_node("com.microsoft.MatMulIntegerToFloat", *operands)


def test_channels_last():
    x, kernel = integers(2, 7, 6, 4), (weights(8, 2, 3, 2), np.abs(noise(8)) / 50, np.int8([0] * 8))
    operands = x, *grid(0.02, 3, np.uint8), *kernel, *grid(0.2, 4, np.uint8), np.int32(range(8))
    options = {"pads": [1, 0, 1, 1], "strides": [2, 1]}
    check_node("com.microsoft.QLinearConv", *operands, channels_last=1, group=2, steps=1, **options)
    check_node("com.microsoft.NhwcMaxPool", x, kernel_shape=[3, 2], **options)


def test_sixteen_bit_pairs():
    parameters = np.abs(noise(3)) / 999, np.uint16([7, 30000, 900])
    check_node("com.microsoft.QuantizeLinear", noise(2, 3, 4), *parameters, axis=1)
    check_node("com.microsoft.DequantizeLinear", integers(2, 3, 4, dtype=np.uint16), *parameters)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("is_per_channel", "lengths"),
    [(False, None), (True, None), (False, np.int32([1, 4])), (True, np.int32([2, 0]))],
)
def test_lstm(direction, is_per_channel, lengths):
    sides = 1 + (direction == "bidirectional")
    shape = (sides, 24) if is_per_channel else (sides,)
    grids = [(np.abs(noise(*shape, seed=n)) / 99, np.zeros(shape, np.int8)) for n in (1, 2)]
    states = noise(sides, 2, 6), noise(sides, 2, 6, seed=1)
    operands = noise(5, 2, 4), weights(sides, 4, 24), weights(sides, 6, 24), noise(sides, 48)
    operands = *operands, lengths, *states, noise(sides, 18), *grids[0], *grids[1]
    options = {"hidden_size": 6, "direction": direction, "outputs": 3, "open_axes": [0]}
    check_node("com.microsoft.DynamicQuantizeLSTM", *operands, **options)


def test_an_lstm_multiplies_its_state_in_bytes():
    grids = [(np.abs(noise(1, seed=n)) / 99, np.zeros(1, np.int8)) for n in (1, 2)]
    operands = noise(5, 1, 8), weights(1, 8, 64), weights(1, 16, 64), *[None] * 5, *sum(grids, ())
    layer = NodeModel("com.microsoft.DynamicQuantizeLSTM", *operands, hidden_size=16)
    _, plan = scheduled(layer.model, checked_options(target="avx2"))
    (loop,) = (step for step in plan.program.steps if isinstance(step, Loop))
    assert any(kernel.tiling.quad_axis is not None for kernel in loop.body)
    (got,), (want,) = wk.compile(layer.model).run(layer.feeds).values(), layer.run_peer()
    np.testing.assert_allclose(got, want, atol=1e-5)


def test_embeddings():
    ids, mask = np.int32([[3, 0, 6], [1, 1, 5]]), np.int32([[1, 1, 1], [1, 1, 0]])
    tables = integers(7, 8), integers(5, 8), integers(2, 8), integers(8), integers(8)[::-1]
    grids = *np.abs(noise(5)) / 99, *integers(5)
    kind = "com.microsoft.QEmbedLayerNormalization"
    NodeModel(kind, ids, ids % 2, *tables, mask, *grids, outputs=2, fed=2).check()
