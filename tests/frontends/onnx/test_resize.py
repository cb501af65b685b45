import numpy as np
import pytest
from support.node_oracle import NodeModel, check_node
from support.traced_runs import noise, primitive_names

from wavekiln.errors import ModelError, UnsupportedError

X = noise(2, 3, 6, 10)
OPEN = pytest.mark.parametrize("open_axes", [(), (0, 2, 3)])
MODES = pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"]


def scales(*last):
    return np.float32([1, 1, *last])


@OPEN
@MODES
@pytest.mark.parametrize("coordinates", [*COORDINATES, "align_corners"])
def test_scales_and_sizes(mode, coordinates, open_axes):
    options = {"mode": mode, "coordinate_transformation_mode": coordinates, "open_axes": open_axes}
    check_node("Resize", X, None, scales(2, 3), **options)
    check_node("Resize", X, None, scales(1.75, 0.75), **options)
    check_node("Resize", X, None, None, np.int64([2, 3, 1, 16]), **options)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric", "tf_half_pixel_for_nn"])
@pytest.mark.parametrize("factors", [(2, 4), (0.5, 2.5)])
def test_rounding(rounding, coordinates, factors):
    options = {"nearest_mode": rounding, "coordinate_transformation_mode": coordinates}
    check_node("Resize", X, np.float32([]), scales(*factors), opset=11, **options)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@OPEN
def test_antialiasing(mode, open_axes):
    options = {"mode": mode, "antialias": 1, "exclude_outside": 1, "open_axes": open_axes}
    check_node("Resize", X, None, None, np.int64([2, 3, 4, 3]), **options)


def test_cubic_without_the_outside():
    check_node("Resize", X, None, scales(2, 2), mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5)


@pytest.mark.parametrize("sizing", [[None, np.int64([2, 3, 5, 7])], [scales(2, 1.5)]])
def test_crop(sizing):
    roi = np.float32([0, 0, 0.2, -0.3, 1, 1, 1.3, 0.8])
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    check_node("Resize", X, roi, *sizing, mode="linear", fed=2, **options)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_aspect_ratio(policy):
    options = {"axes": [3, 2], "keep_aspect_ratio_policy": policy, "mode": "linear"}
    check_node("Resize", X, None, None, np.int64([5, 9]), **options)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_opsets(mode):
    check_node("Upsample", X, scales(2, 1.5), opset=9, mode=mode)
    check_node("Resize", X, scales(0.75, 2.5), opset=10, mode=mode)


@OPEN
def test_a_scale_that_float32_rounds_down_keeps_its_size(open_axes):
    (y,) = NodeModel("Resize", X, None, scales(1, 0.7), open_axes=open_axes).run()
    assert y.shape == (2, 3, 6, 7)


@MODES
def test_whole_factors_need_no_indices(mode):
    graph = NodeModel("Resize", X, None, scales(1, 4), mode=mode, open_axes=[3]).graph()
    assert "Gather" not in primitive_names(graph)


def test_refuses_a_negative_size():
    with pytest.raises(ModelError, match="negative length -2"):
        NodeModel("Resize", X, None, None, np.int64([2, 3, -2, 4]), mode="cubic").graph()


def test_refuses_scales_from_data():
    with pytest.raises(UnsupportedError, match="scales"):
        NodeModel("Resize", X, None, scales(2, 2), fed=3).graph()
