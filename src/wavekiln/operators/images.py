"""Reading and filtering the pixels of [height, width] or [height, width, channels]."""

from collections.abc import Callable

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.ir import Array, DType
from wavekiln.operators.arithmetic import clip, floor, minimum, where
from wavekiln.operators.control import scan
from wavekiln.operators.dims import require
from wavekiln.operators.indexing import gather
from wavekiln.operators.products import contract
from wavekiln.operators.shapes import stack
from wavekiln.operators.traced import Traced, constant
from wavekiln.symbolic import Dim

# The first halves, in 256ths, of the filters that OpenCV takes when it is given no sigma.
_CUSTOMARY_FILTERS = {3: (64, 128), 5: (16, 64, 96), 7: (8, 28, 56, 72), 9: (4, 13, 30, 51, 60)}


def check_image(image: Traced) -> None:
    if image.ndim not in (2, 3):
        raise ModelError(
            f"expected [height, width] or [height, width, channels], got {image.ndim} axes"
        )
    for dim in image.shape[:2]:
        require(dim - 1, "expected an image of at least one pixel")


def working_dtype(image: Traced) -> DType:
    if image.dtype != np.uint8 and image.dtype.kind != "f":
        raise TypeError(f"expected an image of uint8 or of floats, got {image.dtype}")
    return np.result_type(image.dtype, np.float32)


def as_pixels(values: Traced, dtype: DType) -> Traced:
    return (values if dtype.kind == "f" else clip(values + 0.5, 0, 255)).astype(dtype)


def by_rows(row: Callable[..., Traced], *sequences: Traced) -> Traced:
    """Stacks `row` of each first index, so that wide intermediate values take a row's memory."""
    return scan(lambda _, frames: ((), [row(*frames)]), (), sequences)[1][0]


def sample(image: Traced, rows: Traced, columns: Traced, fill: Traced | None) -> Traced:
    """Linear interpolation at the places that `rows` and `columns` broadcast to.

    Beyond the image lies `fill`, one number or one per channel. Without it the edges repeat.
    """
    dtype = working_dtype(image)
    if fill is not None and fill.ndim > image.ndim - 2:
        raise ModelError("expected one number, or one per channel, as the fill")
    spread = (..., None) if image.ndim == 3 else (...,)
    margin = int(fill is not None)
    (top, down), (left, across) = (
        _split(places, -margin, length - 1 + margin)
        for places, length in zip((rows, columns), image.shape, strict=False)
    )

    def pixel(*places: Traced) -> Traced:
        inside = [clip(x, 0, length - 1) for x, length in zip(places, image.shape, strict=False)]
        value = gather(image, inside).astype(dtype)
        if fill is None:
            return value
        is_inside = (places[0] == inside[0]) & (places[1] == inside[1])
        return where(is_inside[spread], value, fill.astype(dtype).broadcast_to(image.shape[2:]))

    def between(first: Traced, second: Traced, share: Traced) -> Traced:
        weight = share.astype(dtype)[spread]
        if image.dtype.kind == "f":  # Zero times an infinity would be NaN.
            first, second = where(weight == 1, 0, first), where(weight == 0, 0, second)
        return first * (1 - weight) + second * weight

    upper, lower = (between(pixel(y, left), pixel(y, left + 1), across) for y in (top, top + 1))
    return as_pixels(between(upper, lower, down), image.dtype)


def _split(places: Traced, low: int, high: Dim) -> tuple[Traced, Traced]:
    """The whole and the fractional part of `places` within bounds. NaN counts as `low`."""
    places = where(places > low, minimum(places, high), low)
    whole = floor(places)
    return whole.astype(np.int32), places - whole


def inverted(matrix: Traced) -> Traced:
    """Of 3 by 3: its columns are the cross products of the matrix's rows, over the determinant."""
    ahead, behind = [1, 2, 0], [2, 0, 1]
    columns = [
        matrix[a][ahead] * matrix[b][behind] - matrix[a][behind] * matrix[b][ahead]
        for a, b in zip(ahead, behind, strict=True)
    ]
    return stack(columns, 1) / (matrix[0] * columns[0]).sum()


def gaussian(taps: int, sigma: float) -> Array:
    if not sigma and (half := _CUSTOMARY_FILTERS.get(taps)):
        return np.asarray(np.array([*half, *half[-2::-1]]) / 256)
    offsets = np.arange(taps) - taps // 2
    with np.errstate(over="ignore"):
        bell: Array = np.exp(-0.5 * (offsets / (sigma or 0.15 * taps + 0.35)) ** 2)
    return bell / float(bell.sum())


def in_256ths(weights: Array) -> Array:
    """A symmetric filter as OpenCV rounds it for bytes, each error carried to the next weight."""
    half = np.diff(np.rint(256 * np.cumsum(weights[: len(weights) // 2])), prepend=0)
    return np.asarray(np.array([*half, 256 - 2 * half.sum(), *half[::-1]]) / 256)


def weighted_taps(taps: Traced, weights: Array) -> Traced:
    """The weighted sum over the last axis."""
    axes = list(range(taps.ndim - 1))
    return contract(taps, [*axes, "tap"], constant(weights, taps.dtype), ["tap"], axes)
