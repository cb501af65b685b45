"""Resize and Upsample."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.onnx.registry import constant_array, operator
from wavekiln.operators import resampling
from wavekiln.operators.arithmetic import ceil, floor, maximum, where
from wavekiln.operators.dims import normalize_axis, require
from wavekiln.operators.interpolation import Cubic, Kernel, Linear
from wavekiln.operators.precision import widened
from wavekiln.operators.quantization import saturate
from wavekiln.operators.sizes import iota, to_dims
from wavekiln.operators.traced import Traced, constant, lift
from wavekiln.symbolic import Dim, dim_max

ROUNDINGS: dict[str, Callable[[Traced], Traced]] = {
    "round_prefer_floor": lambda x: ceil(x - 0.5),
    "round_prefer_ceil": lambda x: floor(x + 0.5),
    "floor": floor,
    "ceil": ceil,
}
# Under these, enlarging by a whole factor treats every sample alike.
PERIODIC_MODES = (
    "asymmetric",
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
)


@dataclass(frozen=True)
class _Axis:
    """`source` samples become `target`, at the scale `up` / `down`."""

    index: int
    source: Dim
    target: Dim
    up: Dim
    down: Dim

    @staticmethod
    def scaled(index: int, source: Dim, scale: Fraction, target: Dim | None = None) -> "_Axis":
        up, down = scale.as_integer_ratio()
        return _Axis(index, source, source * up // down if target is None else target, up, down)

    @property
    def factor(self) -> int | None:
        """The scale, if it is a whole number."""
        factor = self.up // self.down
        is_whole = factor * self.down == self.up and factor * self.source == self.target
        return factor if isinstance(factor, int) and factor > 0 and is_whole else None

    def positions(self, mode: str, crop: tuple[Traced, Traced] | None = None) -> Traced:
        """Where in the source each result lies. Dividing last keeps ties exact."""
        place = iota(self.target).astype(np.float64)
        is_single = lift(self.target) == 1
        steps = maximum(self.target - 1, 1)
        match mode:
            case "asymmetric":
                return place * self.down / self.up
            case "tf_half_pixel_for_nn":
                return (place + 0.5) * self.down / self.up
            case "half_pixel":
                return (place + 0.5) * self.down / self.up - 0.5
            case "pytorch_half_pixel":
                return where(is_single, 0, self.positions("half_pixel"))
            case "half_pixel_symmetric":
                doubled = (2 * place + 1 - self.target) * self.down / self.up
                return (doubled + (self.source - 1)) / 2
            case "align_corners":
                return place * (self.source - 1) / steps
            case "tf_crop_and_resize" if crop:
                start, end = crop
                share = where(is_single, 0.5, place / steps)
                return (start * (1 - share) + end * share) * (self.source - 1)
        raise ModelError(f"{mode!r} is not a coordinate transformation, or lacks its roi")


@operator("Upsample", since=7)
def upsample_with_attribute(x: Traced, *, scales: Sequence[float], mode: str = "nearest") -> Traced:
    return upsample(x, constant(scales, np.float32), mode=mode)


@operator("Upsample", since=9)
@operator("Resize", since=10)
def upsample(x: Traced, scales: Traced, *, mode: str = "nearest") -> Traced:
    """`scales` must be constant."""
    for axis in _scaled_axes(x, range(x.ndim), scales):
        # The specification is silent here; this is ONNX Runtime's choice.
        rounding = "ceil" if (axis.up // axis.down) == 0 else "floor"
        kernel = _kernel(mode, 0)
        y = x if kernel is None else widened(x)
        x = _restored(_resize_axis(y, axis, "asymmetric", kernel, rounding), x)
    return x


@operator("Resize", since=11)
def resize(
    x: Traced,
    roi: Traced | None = None,
    scales: Traced | None = None,
    sizes: Traced | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Traced:
    """`scales` must be constant; to keep an aspect ratio, so must the sizes."""
    chosen = [normalize_axis(axis, x.ndim) for axis in axes or range(x.ndim)]
    if sizes is not None and sizes.size != 0:
        plan = _sized_axes(x, chosen, to_dims(sizes), keep_aspect_ratio_policy)
    elif scales is not None:
        plan = _scaled_axes(x, chosen, scales)
    else:
        raise ModelError("Resize needs either scales or sizes")
    coordinates, kernel = coordinate_transformation_mode, _kernel(mode, cubic_coeff_a)
    y = x if kernel is None else widened(x)
    crops: dict[int, tuple[Traced, Traced]] = {}
    if coordinates == "tf_crop_and_resize" and roi is not None:
        ends = roi.astype(np.float64).reshape((2, len(chosen)))
        crops = {axis: (ends[0, place], ends[1, place]) for place, axis in enumerate(chosen)}
    for axis in plan:
        crop = crops.get(axis.index)
        y = _resize_axis(
            y, axis, coordinates, kernel, nearest_mode, crop, antialias, exclude_outside
        )
    for axis in plan if crops else ():
        positions = axis.positions(coordinates, crops[axis.index])
        positions = positions.reshape((axis.target, *[1] * (x.ndim - 1 - axis.index)))
        is_outside = (positions < 0) | (positions > axis.source - 1)
        y = where(is_outside, constant(extrapolation_value).astype(y.dtype), y)
    return _restored(y, x)


def _resize_axis(
    x: Traced,
    axis: _Axis,
    coordinates: str,
    kernel: Kernel | None,
    nearest_mode: str,
    crop: tuple[Traced, Traced] | None = None,
    antialias: int = 0,
    exclude_outside: int = 0,
) -> Traced:
    if nearest_mode not in ROUNDINGS:
        raise ModelError(f"{nearest_mode!r} is not a nearest_mode")
    rounding, factor = ROUNDINGS[nearest_mode], axis.factor
    positions = axis.positions(coordinates, crop)
    if factor == 1 and crop is None:
        return x
    # With a linear kernel, leaving out what lies outside is the same as repeating the edge.
    repeats_edges = not (exclude_outside and isinstance(kernel, Cubic))
    if factor and coordinates in PERIODIC_MODES and repeats_edges:
        offsets = _Axis(0, 1, factor, factor, 1).positions(coordinates)
        if kernel is None:
            shifts = constant_array(rounding(offsets), "scales").astype(int)
            return resampling.upsample_nearest(x, axis.index, shifts.tolist())
        return resampling.upsample(x, axis.index, list(constant_array(offsets, "scales")), kernel)
    if kernel is None:
        return resampling.resize_nearest(x, axis.index, rounding(positions))
    stretch = (dim_max(axis.down, axis.up), axis.up) if antialias else (1, 1)
    return resampling.resize(
        x, axis.index, positions, kernel, stretch=stretch, excludes_outside=bool(exclude_outside)
    )


def _kernel(mode: str, cubic_slope: float) -> Kernel | None:
    kernels = {"nearest": None, "linear": Linear(), "cubic": Cubic(cubic_slope)}
    if mode not in kernels:
        raise ModelError(f"{mode!r} is not a mode of interpolation")
    return kernels[mode]


def _restored(y: Traced, like: Traced) -> Traced:
    is_rounded = y.dtype.kind == "f" and like.dtype.kind in "iu"
    return saturate(y, like.dtype) if is_rounded else y.astype(like.dtype)


def _scaled_axes(x: Traced, axes: Sequence[int], scales: Traced) -> list[_Axis]:
    values = constant_array(scales, "scales")
    if values.shape != (len(axes),) or not (np.isfinite(values) & (values > 0)).all():
        raise ModelError(f"{len(axes)} axes need as many positive scales, not {values}")
    return [
        _Axis.scaled(axis, x.shape[axis], _intended_fraction(float(scale)))
        for axis, scale in zip(axes, values, strict=True)
    ]


def _intended_fraction(scale: float) -> Fraction:
    """A small fraction that float32 rounds to `scale`, so that 0.7 of 10 samples is 7."""
    exact = Fraction(scale)
    candidates = (exact.limit_denominator(1 << bits) for bits in range(32))
    return next((x for x in candidates if np.float32(float(x)) == np.float32(scale)), exact)


def _sized_axes(x: Traced, axes: Sequence[int], sizes: Sequence[Dim], policy: str) -> list[_Axis]:
    if len(sizes) != len(axes) or policy not in ("stretch", "not_larger", "not_smaller"):
        raise ModelError(f"cannot resize {len(axes)} axes to {sizes} with the policy {policy!r}")
    for size in sizes:
        require(size, f"cannot resize to the negative length {size}")
    plan = [
        _Axis(axis, x.shape[axis], size, size, x.shape[axis])
        for axis, size in zip(axes, sizes, strict=True)
    ]
    if policy == "stretch":
        return plan
    ratios, sources = [], []
    for axis in plan:
        if not (isinstance(axis.target, int) and isinstance(axis.source, int) and axis.source):
            raise UnsupportedError("keeping the aspect ratio needs fixed sizes")
        ratios.append(Fraction(axis.target, axis.source))
        sources.append(axis.source)
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return [
        _Axis.scaled(axis, source, scale, math.floor(source * scale + Fraction(1, 2)))
        for axis, source in zip(axes, sources, strict=True)
    ]
