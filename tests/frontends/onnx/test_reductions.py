"""Reductions and running totals."""

import numpy as np
import pytest
from support.onnx_models import assert_same, check, check_node, node_result, noise, parse

KINDS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"


@pytest.mark.parametrize("kind", KINDS.split())
def test_axes_as_attribute_and_as_input(kind):
    x = {"x": abs(noise(2, 3, 4))}
    check_node(f"Reduce{kind}", x, opset=11, axes=[-1, 0], keepdims=0)
    check_node(f"Reduce{kind}", x, [1])
    check_node(f"Reduce{kind}", x)


def test_empty_axes_may_mean_none():
    check_node("ReduceSum", {"x": noise(2, 3)}, np.zeros(0, np.int64), noop_with_empty_axes=1)


@pytest.mark.parametrize("kind, want", [("Sum", 0), ("Prod", 1), ("LogSumExp", -np.inf)])
def test_reduction_over_nothing(kind, want):
    got = node_result(f"Reduce{kind}", {"x": noise(2, 0)}, [1], keepdims=0)
    assert_same(got, np.full(2, want, np.float32))


def test_intermediate_totals_do_not_overflow():
    assert node_result("ReduceMean", {"x": np.full(100, 60000, np.float16)}) == 60000
    assert node_result("ReduceMean", {"x": np.full(4, -(2**30) - 1, np.int32)}) == -(2**30) - 1
    got = node_result("ReduceLogSumExp", {"x": np.full(2, 1000, np.float32)})
    assert_same(got, np.array([1000 + np.log(2)], np.float32))


def test_mean_over_an_open_axis():
    model = parse("(float[2, N] x) => (y) { y = ReduceMean(x, axes) }", axes=[1])
    check(model, {"x": noise(2, 1)}, {"x": noise(2, 7)})


@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize("kind", ["ArgMax", "ArgMin"])
def test_ties_between_extremes(kind, last):
    x = noise(4, 9).round().clip(-1, 1)
    check_node(kind, {"x": x}, axis=-1, keepdims=0, select_last_index=last)


def test_nan_is_the_extreme():
    assert node_result("ArgMin", {"x": np.array([1, np.nan, -4, np.nan], np.float32)}) == 1


@pytest.mark.parametrize("reverse", [0, 1])
@pytest.mark.parametrize("exclusive", [0, 1])
def test_running_sum(exclusive, reverse):
    check_node("CumSum", {"x": noise(2, 5, 3)}, -2, exclusive=exclusive, reverse=reverse)


def test_running_product_and_logarithm():
    x = noise(2, 5)
    assert_same(node_result("CumProd", {"x": x}, 1, opset=26), x.cumprod(1))
    x[0, :2], x[1, 2:4] = -np.inf, np.inf
    got = node_result("LogCumSumExp", {"x": x}, opset=29, axis=1)
    assert_same(got, np.logaddexp.accumulate(x, 1))
