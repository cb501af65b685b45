"""Operators that read an image at positions which come from data."""

from collections.abc import Sequence

from wavekiln.errors import ModelError
from wavekiln.frontends.onnx.registry import Site, operator
from wavekiln.frontends.onnx.windowing import Ints, kernel_taps, paired_pads
from wavekiln.operators import regions, sampling
from wavekiln.operators.interpolation import Cubic, Kernel, Linear
from wavekiln.operators.precision import widened
from wavekiln.operators.sizes import to_dims
from wavekiln.operators.traced import Traced

KERNELS: dict[str, Kernel | None] = {
    "nearest": None,
    "linear": Linear(),
    "bilinear": Linear(),
    "cubic": Cubic(),
    "bicubic": Cubic(),
}


@operator("GridSample", since=16)
def grid_sample(
    x: Traced,
    grid: Traced,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: sampling.Border = "zeros",
) -> Traced:
    if mode not in KERNELS or padding_mode not in ("zeros", "border", "reflection"):
        raise ModelError(f"there is no mode {mode!r} with the padding {padding_mode!r}")
    return sampling.grid_sample(x, grid, KERNELS[mode], padding_mode, bool(align_corners))


@operator("AffineGrid", since=20)
def affine_grid(theta: Traced, size: Traced, *, align_corners: int = 0) -> Traced:
    return sampling.affine_grid(theta, to_dims(size)[2:], bool(align_corners))


@operator("DeformConv", since=19)
def deform_conv(
    x: Traced,
    weight: Traced,
    offset: Traced,
    bias: Traced | None = None,
    mask: Traced | None = None,
    *,
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    offset_group: int = 1,
    pads: Ints = None,
    strides: Ints = None,
) -> Traced:
    """The weights must have a fixed shape."""
    rank = len(kernel_taps(x, weight, group, kernel_shape))
    return sampling.deform_conv(
        x,
        weight,
        offset,
        bias,
        mask,
        strides=strides,
        dilations=dilations,
        pads=paired_pads(pads, rank),
        groups=group,
        offset_groups=offset_group,
    )


@operator("RoiAlign", since=10)
def roi_align(
    x: Traced,
    rois: Traced,
    batch_indices: Traced,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    site: Site,
) -> Traced:
    """The mode "max" gives the largest weighted pixel, as ONNX's tests and ONNX Runtime do."""
    coordinates = coordinate_transformation_mode if site.opset >= 16 else "output_half_pixel"
    if mode not in ("avg", "max") or coordinates not in ("half_pixel", "output_half_pixel"):
        raise ModelError(f"there is no mode {mode!r} with the coordinates {coordinates!r}")
    boxes, is_shifted = widened(rois) * spatial_scale, coordinates == "half_pixel"
    return regions.roi_align(
        x,
        boxes - 0.5 if is_shifted else boxes,
        batch_indices,
        (output_height, output_width),
        samples=sampling_ratio,
        least_size=None if is_shifted else 1,
        takes_largest_term=mode == "max",
    )


@operator("MaxRoiPool")
def max_roi_pool(
    x: Traced, rois: Traced, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Traced:
    if len(pooled_shape) != 2:
        raise ModelError(f"pooled_shape must be a height and a width, not {pooled_shape}")
    boxes = widened(rois[:, 1:]) * spatial_scale
    return regions.roi_max_pool(x, boxes, rois[:, 0], (pooled_shape[0], pooled_shape[1]))
