import numpy as np
import pytest
from support.node_oracle import NodeModel, check_node
from support.traced_runs import noise

from wavekiln.errors import ModelError

OPEN = pytest.mark.parametrize("open_axes", [(), (0, 2, 3)])


@OPEN
@pytest.mark.parametrize(
    "attributes",
    [
        {"pads": [2, 0, 1, 3], "strides": [2, 1], "dilations": [1, 2]},
        {"auto_pad": "SAME_UPPER", "strides": [2, 2]},
        {"auto_pad": "SAME_LOWER", "strides": [3, 1]},
        {"auto_pad": "VALID"},
    ],
)
def test_conv(attributes, open_axes):
    operands = noise(2, 6, 8, 7), noise(4, 3, 3, 2), noise(4)
    check_node("Conv", *operands, group=2, open_axes=open_axes, **attributes)


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 3), (3, 17), (17, 33), (33, 1)])
def test_conv_with_odd_channel_counts(inputs, outputs):
    check_node("Conv", noise(1, inputs, 9), noise(outputs, inputs, 3), noise(outputs), pads=[1, 1])


@OPEN
@pytest.mark.parametrize(
    "attributes",
    [
        {"strides": [2, 3]},
        {"strides": [3, 2], "dilations": [2, 2], "pads": [1, 0, 2, 1], "output_padding": [2, 1]},
        {"dilations": [3, 1], "pads": [4, 1, 0, 1]},
        {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
        {"strides": [2, 2], "auto_pad": "SAME_LOWER"},
        {"strides": [2, 2], "output_shape": [10, 9]},
        {"strides": [2, 2], "output_shape": [12, 12], "output_padding": [1, 0]},
    ],
)
def test_conv_transpose(attributes, open_axes):
    operands = noise(2, 4, 5, 5), noise(4, 3, 3, 4), noise(6)
    check_node("ConvTranspose", *operands, group=2, open_axes=open_axes, **attributes)


def test_same_padding_multiplies_a_transposed_size_by_the_stride():
    operands = noise(1, 1, 5, 5), noise(1, 1, 3, 3)
    (y,) = NodeModel("ConvTranspose", *operands, strides=[2, 2], auto_pad="SAME_UPPER").run()
    assert y.shape == (1, 1, 10, 10)


def test_conv_transpose_in_three_dimensions():
    operands = noise(1, 2, 3, 4, 2), noise(2, 3, 2, 3, 4), noise(3)
    check_node("ConvTranspose", *operands, strides=[2, 1, 3], pads=[0, 1, 1, 1, 0, 2])


def test_col2im():
    operands = noise(2, 3 * 6, 4 * 3), np.array([7, 8]), np.array([2, 3])
    attributes = {"strides": [2, 2], "dilations": [1, 2], "pads": [1, 0, 1, 2]}
    check_node("Col2Im", *operands, open_axes=[0], **attributes)


@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(
    "attributes",
    [{"kernel_shape": [2]}, {"strides": [0]}, {"pads": [1]}, {"group": 3}, {"auto_pad": "SAME"}],
)
def test_refuses_inconsistent_attributes(kind, attributes):
    with pytest.raises(ModelError):
        NodeModel(kind, noise(1, 2, 9), noise(2, 2, 3), **attributes).graph()
