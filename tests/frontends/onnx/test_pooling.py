import numpy as np
import pytest
from support.node_oracle import NodeModel, check_node
from support.traced_runs import noise

from wavekiln.errors import UnsupportedError

X = noise(2, 3, 8, 9)
OPEN = pytest.mark.parametrize("open_axes", [(), (0, 2, 3)])
WINDOWS = pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [3, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 3], "pads": [1, 2, 0, 1], "dilations": [2, 1]},
        {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1},
        {"kernel_shape": [3, 4], "strides": [3, 3], "ceil_mode": 1},
        {"kernel_shape": [3, 2], "strides": [2, 2], "auto_pad": "SAME_UPPER"},
        {"kernel_shape": [4, 2], "strides": [3, 1], "auto_pad": "SAME_LOWER"},
    ],
)


@OPEN
@WINDOWS
@pytest.mark.parametrize("order", [0, 1])
def test_max_pool_with_ties(window, order, open_axes):
    check_node("MaxPool", X.round(), outputs=2, storage_order=order, open_axes=open_axes, **window)


@OPEN
@WINDOWS
@pytest.mark.parametrize("counts", [0, 1])
def test_average_pool(window, counts, open_axes):
    check_node("AveragePool", X, count_include_pad=counts, open_axes=open_axes, **window)


@WINDOWS
@pytest.mark.parametrize("p", [2, 3])
def test_lp_pool(window, p):
    check_node("LpPool", X, p=p, **window)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_only_explicit_zeros_take_part_in_a_max_pool(dtype):
    x = np.array([[[-3, -2, -4]]], dtype)
    NodeModel("MaxPool", x, kernel_shape=[2], pads=[1, 1]).check([x[..., [0, 1, 1, 2]]])
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1)])
    NodeModel("MaxPool", padded, kernel_shape=[2]).check([padded[..., [0, 2, 2, 4]]])


@pytest.mark.parametrize("kind", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
def test_global_pools(kind):
    check_node(kind, X, opset=21, open_axes=(0, 2))


@pytest.mark.parametrize("shape", [(), (np.array(X.shape),)])
def test_max_unpool(shape):
    window, x = {"kernel_shape": [2, 2], "strides": [2, 2]}, X if shape else X[..., :8]
    pooled = NodeModel("MaxPool", x, outputs=2, **window).run_peer()
    check_node("MaxUnpool", *pooled, *shape, fed=2, open_axes=[0], **window)


def test_refuses_an_ambiguous_divisor():
    window = {"kernel_shape": [2, 2], "strides": [3, 3], "dilations": [2, 2], "ceil_mode": 1}
    with pytest.raises(UnsupportedError, match="count_include_pad"):
        NodeModel("AveragePool", X, count_include_pad=1, **window).graph()
