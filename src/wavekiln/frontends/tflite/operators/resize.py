"""Resizing images, whose sizes are fixed."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.tflite.registry import QUANTIZED, REAL, operator
from wavekiln.frontends.tflite.tensors import Tensor
from wavekiln.ir import Array
from wavekiln.operators.fixed_point import round_away, shift_right
from wavekiln.operators.indexing import take
from wavekiln.operators.traced import Traced, constant

LONGEST_SIDE = 1 << 16
PLACES = 10  # of a position among integer pixels


def _sides(x: Tensor, size: Tensor, align_corners: bool) -> Iterator[tuple[int, Array, int, int]]:
    """Each axis, its new pixels, and the old and the new length whose ratio is the step."""
    _, height, width, _ = x.shape
    for axis, old, new in zip((1, 2), (height, width), size.ints(), strict=True):
        if not isinstance(old, int):
            raise UnsupportedError("it needs an image of a fixed size")
        if not 0 < new <= LONGEST_SIDE:
            raise ModelError(f"an image cannot get a side of {new}")
        is_aligned = align_corners and new > 1
        yield axis, np.arange(new), old - is_aligned, new - is_aligned


def _pixels(x: Traced, places: Array, axis: int) -> Traced:
    last = cast(int, x.shape[axis]) - 1
    return take(x, constant(np.clip(places, 0, last), np.int32), axis)


@operator("RESIZE_NEAREST_NEIGHBOR", QUANTIZED)
def resize_nearest_neighbor(
    x: Tensor, size: Tensor, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Traced:
    """Both sizes are fixed."""
    y = x.data
    for axis, pixels, old, new in _sides(x, size, align_corners):
        places = (pixels + half_pixel_centers / 2).astype(np.float32) * (np.float32(old) / new)
        y = _pixels(y, round_away(places) if align_corners else np.floor(places), axis)
    return y


@operator("RESIZE_BILINEAR", (*REAL, "int8", "int16"))
def resize_bilinear(
    x: Tensor, size: Tensor, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Traced:
    """Both sizes are fixed."""
    y, one = (x.data, 1) if x.is_real else (x.data.astype(np.int64), 1 << PLACES)
    for axis, pixels, old, new in _sides(x, size, align_corners):
        if x.is_real:
            half = half_pixel_centers / 2
            places = (pixels + half).astype(np.float32) * (np.float32(old) / new) - half
        else:
            step = (one * old + new // 2) // new
            places = pixels * step + half_pixel_centers * (step // 2 - one // 2)
        low, high = np.maximum(places // one, 0), -(-places // one)
        share = constant((places - low * one).reshape(-1, *[1] * (3 - axis)), y.dtype)
        y = _pixels(y, low, axis) * (one - share) + _pixels(y, high, axis) * share
    return y if x.is_real else shift_right(y, 2 * PLACES).astype(x.dtype)
