import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support.node_oracle import NodeModel, check_node
from support.traced_runs import noise

X = noise(2, 4, 7, 9)
BOXES = np.float32([[1, 1, 14, 9], [-5, -4, 6.5, 3], [9, 6, 25, 18], [4, 4, 4.5, 4.2]])
IMAGES = np.int64([0, 1, 1, 0])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("corners", [0, 1])
def test_grid_sample(mode, padding, corners):
    options = {"mode": mode, "padding_mode": padding, "align_corners": corners}
    check_node("GridSample", X, 2 * noise(2, 5, 6, 2), fed=2, open_axes=(0, 2, 3), **options)


def test_grid_sample_of_a_volume():
    check_node("GridSample", noise(1, 2, 3, 4, 5), noise(1, 2, 3, 4, 3), fed=2)


@pytest.mark.parametrize("size", [(2, 1, 4, 5), (2, 1, 3, 4, 5)])
@pytest.mark.parametrize("corners", [0, 1])
def test_affine_grid(size, corners):
    theta = noise(2, len(size) - 2, len(size) - 1)
    check_node("AffineGrid", theta, np.int64(size), align_corners=corners, fed=2, opset=20)


def test_deform_conv():
    operands = X, noise(6, 2, 2, 3), noise(2, 24, 4, 6), noise(6), noise(2, 12, 4, 6)
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    model = NodeModel("DeformConv", *operands, group=2, offset_group=2, open_axes=[0], **window)
    model.check(ReferenceEvaluator(model.model).run(None, model.feeds))


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(mode, samples, opset):
    options = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "opset": opset}
    check_node("RoiAlign", X, BOXES, IMAGES, mode=mode, sampling_ratio=samples, fed=3, **options)


def test_max_roi_pool():
    rois = np.concatenate([IMAGES[:, None], BOXES], 1, dtype=np.float32)
    check_node("MaxRoiPool", X, rois, pooled_shape=[2, 3], spatial_scale=0.5, fed=2, opset=21)
