"""Geometry and blur, as in OpenCV. Images are [height, width] or [height, width, channels]."""

from collections.abc import Sequence

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.ir import Array
from wavekiln.operators import images, padding, shapes
from wavekiln.operators.convolution import windows
from wavekiln.operators.dims import normalize_axes, require
from wavekiln.operators.public.arranging import swapaxes
from wavekiln.operators.sizes import iota, to_dims
from wavekiln.operators.traced import Operand, Traced, lift
from wavekiln.symbolic import Dim

_PADDERS = {
    "constant": shapes.pad_axis,
    "replicate": padding.pad_edge,
    "reflect": padding.pad_symmetric,
    "reflect_101": padding.pad_reflect_often,
}


def rot90(m: Traced, k: int = 1, axes: Sequence[int] = (0, 1)) -> Traced:
    """`k` quarter turns, from the first of `axes` towards the second: anticlockwise on an image."""
    if not isinstance(axes, Sequence) or len(axes) != 2:
        raise ModelError(f"expected two axes, got {axes}")
    normalize_axes(axes, m.ndim)
    for _ in range(k % 4):
        m = swapaxes(shapes.flip(m, axes[1]), *axes)
    return m


def crop(image: Traced, corner: Traced, size: Sequence[Dim]) -> Traced:
    """The region of `size`, (height, width), at `corner`, (top, left), which data may decide."""
    images.check_image(image)
    if corner.dtype.kind not in "iu" or corner.ndim != 1:
        raise TypeError(f"expected two integers as the corner, got {corner.value.type}")
    starts = to_dims(corner.with_dim(0, 2))
    for axis, (start, count) in enumerate(zip(starts, _size(size), strict=True)):
        for margin in (start, image.shape[axis] - start - count):
            require(margin, "the region must lie inside the image")
        image = image.narrow(axis, start, count)
    return image


def resize_linear(image: Traced, size: Sequence[Dim]) -> Traced:
    """Resizes linearly to `size`, (height, width). Shrinking does not blur first."""
    images.check_image(image)
    rows, columns = (
        (iota(new) + 0.5) * old / lift(new, np.float64) - 0.5
        for old, new in zip(image.shape, _size(size), strict=False)
    )
    return images.by_rows(lambda row: images.sample(image, row, columns, None), rows)


def warp_affine(
    image: Traced,
    matrix: Traced,
    size: Sequence[Dim],
    border: str = "constant",
    fill: Operand = 0,
    inverse: bool = False,
) -> Traced:
    """`matrix`, 2 by 3, maps (x, y, 1) from the image to the result, or back if `inverse`."""
    square = shapes.concatenate([_matrix(matrix, 2), np.array([[0.0, 0, 1]])])
    return _warp(image, square, size, _fill(border, fill), inverse, is_projective=False)


def warp_perspective(
    image: Traced,
    matrix: Traced,
    size: Sequence[Dim],
    border: str = "constant",
    fill: Operand = 0,
    inverse: bool = False,
) -> Traced:
    """Warps as `warp_affine` does, but with a matrix of 3 by 3."""
    return _warp(image, _matrix(matrix, 3), size, _fill(border, fill), inverse, is_projective=True)


def gaussian_blur(
    image: Traced, size: int | Sequence[int], sigma: float = 0.0, border: str = "reflect_101"
) -> Traced:
    """`size`, which is odd, and `sigma` are one number or one per axis. Sigma 0 suits the size."""
    images.check_image(image)
    if border not in _PADDERS:
        raise ModelError(f"expected the border {', '.join(_PADDERS)}, got {border!r}")
    dtype = images.working_dtype(image)
    down, across = (_gaussian(image, *x) for x in zip(_pair(size), _pair(sigma), strict=True))

    def neighbours(x: Traced, taps: int) -> Traced:
        return windows(_PADDERS[border](x, 0, taps // 2, taps // 2), 0, taps)

    def blurred(rows: Traced) -> Traced:
        row = images.weighted_taps(rows.astype(dtype), down)
        row = images.weighted_taps(neighbours(row, len(across)), across)
        return images.as_pixels(row, image.dtype)

    return images.by_rows(blurred, neighbours(image, len(down)))


def _pair(setting: float | Sequence[float]) -> Sequence[float]:
    pair = setting if isinstance(setting, Sequence) else (setting, setting)
    if len(pair) != 2 or None in pair:
        raise ModelError(f"expected one number, or one for each of height and width, got {setting}")
    return pair


def _size(size: Sequence[Dim]) -> Sequence[Dim]:
    if not isinstance(size, Sequence) or len(size) != 2 or any(isinstance(x, tuple) for x in size):
        raise TypeError("expected (height, width) as the size")
    for dim in size:
        require(dim - 1, "expected a height and a width of at least 1")
    return size


def _matrix(matrix: Traced, rows: int) -> Traced:
    if matrix.ndim != 2:
        raise ModelError(f"expected a matrix of {rows} by 3, got {matrix.ndim} axes")
    return matrix.with_dim(0, rows).with_dim(1, 3).astype(np.float64)


def _fill(border: str, fill: Operand) -> Traced | None:
    if border not in ("constant", "replicate"):
        raise ModelError(f"expected the border constant or replicate, got {border!r}")
    return lift(fill) if border == "constant" else None


def _warp(
    image: Traced,
    matrix: Traced,
    size: Sequence[Dim],
    fill: Traced | None,
    inverse: bool,
    is_projective: bool,
) -> Traced:
    images.check_image(image)
    dtype = images.working_dtype(image)
    back = (matrix if inverse else images.inverted(matrix)).astype(dtype)
    rows, columns = (iota(dim).astype(dtype) for dim in _size(size))

    def warped(row: Traced) -> Traced:
        x, y, scale = (back[n, 0] * columns + (back[n, 1] * row + back[n, 2]) for n in range(3))
        return images.sample(image, *((y / scale, x / scale) if is_projective else (y, x)), fill)

    return images.by_rows(warped, rows)


def _gaussian(image: Traced, taps: float, sigma: float) -> Array:
    if not isinstance(taps, int | np.integer) or taps < 1 or taps % 2 == 0:
        raise ModelError(f"expected an odd, positive size, got {taps}")
    if not 0 <= sigma < np.inf:
        raise ModelError(f"expected a sigma of at least 0, got {sigma}")
    weights = images.gaussian(int(taps), sigma)
    return images.in_256ths(weights) if image.dtype == np.uint8 else weights
