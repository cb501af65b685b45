"""Elementwise operators, casts and constants."""

import numpy as np
import onnx
import pytest
from support.onnx_models import (
    assert_same,
    check,
    check_node,
    imported,
    node_result,
    noise,
    one_node,
    parse,
    primitives_of,
    run,
)

import wavekiln as wk
from wavekiln.errors import InputError, UnsupportedError

EDGES = np.array(
    [-np.inf, -1e30, -89, -20, -1, -1e-10, 0, 1e-10, 0.5, 1, 20, 89, 1e30, np.inf, np.nan]
)
UNARY = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid "
    "HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign "
    "Sin Sinh Softplus Softsign Sqrt Tan Tanh ThresholdedRelu"
)
BINARY = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Sub"


@pytest.mark.parametrize("kind", UNARY.split())
def test_unary(kind):
    check_node(kind, {"x": noise(3, 17) * 2})


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("kind", BINARY.split())
def test_binary_broadcasts(kind, dtype):
    b = np.array([[-7], [2], [3]], dtype)
    check_node(kind, {"a": (noise(2, 1, 5) * 9).astype(dtype), "b": b})


@pytest.mark.parametrize(
    "kind, exact",
    [
        ("Sinh", np.sinh),
        ("Cosh", np.cosh),
        ("Asinh", np.arcsinh),
        ("Acosh", np.arccosh),
        ("Atanh", np.arctanh),
        ("Sign", np.sign),
        ("Softplus", lambda x: np.logaddexp(x, 0)),
        ("Sigmoid", lambda x: np.exp(-np.logaddexp(-x, 0))),
    ],
)
def test_formulas_keep_their_relative_accuracy_at_the_extremes(kind, exact):
    x = EDGES.astype(np.float32)
    with np.errstate(all="ignore"):
        want = exact(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(node_result(kind, {"x": x}), want, rtol=1e-6, atol=1e-38)


@pytest.mark.parametrize("exponent", [1, 2, 3, 7, 0.5, -0.5, -1, -2])
def test_common_powers_need_no_pow(exponent):
    network = check_node("Pow", {"x": abs(noise(5)) + 0.1}, np.full((1, 1), exponent, np.float32))
    assert all(getattr(node.primitive, "function", "") != "pow" for node in network.graph.nodes)


@pytest.mark.parametrize("base", [np.float32, np.int32, np.int64])
@pytest.mark.parametrize("exponent", [np.float32, np.int64])
def test_power_keeps_the_type_of_its_base(base, exponent):
    check_node("Pow", {"x": np.array([2, -3, 5], base), "y": np.array([10, 3, 0], exponent)})


@pytest.mark.parametrize("fmod", [0, 1])
def test_remainder_signs(fmod):
    check_node("Mod", {"a": np.array([7, -7, 7, -7]), "b": np.array([3, 3, -3, -3])}, fmod=fmod)


def test_division_by_scalars():
    model = parse("(float[3] x, float s) => (y) { t = Div(x, s) y = Div(t, c) }", c=np.float32(3))
    check(model, {"x": noise(3), "s": np.float32(7)})


@pytest.mark.parametrize("kind", ["Add", "Sub", "Div", "Max", "Min", "Equal", "Less"])
def test_large_integers_never_pass_through_floats(kind):
    a, b = np.array([2**53 + 1, -(2**63) + 7, 2**62 + 3]), np.array([2**53, 3, 2**62 - 4])
    check_node(kind, {"a": a}, b)


def test_clip_in_both_forms():
    check_node("Clip", {"x": noise(9)}, opset=9, min=-0.5)
    check_node("Clip", {"x": noise(9)}, None, np.float32(0.25))
    check_node("Clip", {"x": noise(9)}, np.float32(1), np.float32(-1))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.float16, np.float64])
def test_cast(dtype):
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    check_node("Cast", {"x": np.array([0, 0.5, 1.5, 99.9], np.float32)}, to=code)


def test_exotic_element_type_is_named():
    with pytest.raises(UnsupportedError, match="bfloat16"):
        imported(one_node("Cast", {"x": noise(2)}, to=onnx.TensorProto.BFLOAT16))


def test_bit_cast():
    x = np.array([-1, 5], np.int32)
    assert_same(node_result("BitCast", {"x": x}, opset=26, to=12), x.view(np.uint32))
    assert_same(node_result("BitCast", {}, x[1:], opset=26, to=1), x[1:].view(np.float32))
    with pytest.raises(UnsupportedError, match="constant"):
        node_result("BitCast", {"x": x}, opset=26, to=1)


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
@pytest.mark.parametrize("ends", [(1, 10, 4), (10, 3, -3), (5, 2, 1), (0.5, 4.25, 1.25)])
def test_range_from_constants_and_from_data(ends, dtype):
    arrays = [np.array(end, dtype) for end in ends]
    check_node("Range", {}, *arrays)
    check_node("Range", {"start": arrays[0]}, *arrays[1:])
    check_node("Range", dict(zip("abc", arrays, strict=True)))


def test_range_over_a_dim_in_floats_stays_symbolic():
    model = parse(
        """(float[N] x) => (y) {
            n = Size(x)  limit = Cast<to = 1>(n)  ramp = Range(zero, limit, one)  y = Mul(x, ramp)
        }""",
        zero=np.float32(0),
        one=np.float32(1),
    )
    assert not primitives_of(check(model, {"x": noise(4)})) & {"Measure", "Require"}


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_one_hot(axis):
    indices = np.array([[0, -1, 4], [2, -5, 3]])
    check_node("OneHot", {"x": indices}, np.array(4), np.array([2, 7], np.float32), axis=axis)


def test_eye_like():
    check_node("EyeLike", {"x": noise(3, 5)}, k=1, dtype=onnx.TensorProto.INT64)


def test_open_dims_that_meet_are_checked():
    network = imported(parse("(float[A] a, float[B] b) => (y) { y = Add(a, b) }"))
    assert_same(run(network, {"a": noise(3), "b": noise(3)})["y"], 2 * noise(3))
    with pytest.raises(InputError, match="must have length"):
        run(network, {"a": noise(3), "b": noise(4)})


def test_errors_say_how_to_allow_a_dim_of_zero():
    source = parse("(float[A] a, float[B] b) => (y) { y = Add(a, b) }")
    model = wk.compile(source)
    with pytest.raises(InputError, match="range from 0"):
        model(noise(0), noise(0))
    model = wk.compile(source, shapes={"a": (1,), "b": (range(9),)})
    for length in (0, 4):
        assert_same(model(noise(1), noise(length)), noise(1) + noise(length))
