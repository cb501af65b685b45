"""Pooling of boxes in images. A box is (left, top, right, bottom), in pixels."""

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.operators.arithmetic import ceil, clip, floor, maximum, where
from wavekiln.operators.interpolation import Linear
from wavekiln.operators.precision import widened
from wavekiln.operators.reductions import reduce
from wavekiln.operators.sampling import interpolate, weighted_neighbours
from wavekiln.operators.shapes import expand_dims, full, moveaxis
from wavekiln.operators.sizes import iota, measure
from wavekiln.operators.traced import Traced, apply
from wavekiln.primitives import Gather


def roi_align(
    x: Traced,
    boxes: Traced,
    images: Traced,
    cells: tuple[int, int],
    *,
    samples: int = 0,
    least_size: float | None = None,
    takes_largest_term: bool = False,
) -> Traced:
    """[boxes, channels, cells...]: the mean of `samples` squared points in each cell.

    With no `samples`, each cell has about one point per pixel. `takes_largest_term` gives the
    largest weighted pixel among those points' terms instead.
    """
    _check_shapes(x, boxes)
    positions, used, inside, counts = [], [], [], []
    for axis, length in enumerate(x.shape[2:]):
        # The points are [box, row, column, sample of the row, sample of the column].
        start, end = (expand_dims(boxes[:, side - axis], range(1, 5)) for side in (1, 3))
        size = end - start if least_size is None else maximum(end - start, least_size)
        cell = size / cells[axis]
        count = full(cell.shape, samples, cell.dtype) if samples > 0 else maximum(ceil(cell), 0)
        most = samples if samples > 0 else measure(maximum(reduce("max", count), 1), low=1)
        place = expand_dims(iota(cells[axis]), range(axis - 3, 0)).astype(cell.dtype)
        sample = expand_dims(iota(most), range(axis - 1, 0)).astype(cell.dtype)
        position = start + place * cell + (sample + 0.5) * cell / count
        counts.append(count)
        used.append(sample < count)
        inside.append(used[-1] & (position >= -1) & (position <= length))
        positions.append(clip(position, 0, length - 1))
    chosen = expand_dims(images.astype(np.int64), range(1, 5))
    terms = weighted_neighbours(widened(x), chosen, positions, Linear(), "border")
    values = reduce("max", terms, (5, 6)) if takes_largest_term else interpolate(terms, 2)
    values = where((inside[0] & inside[1])[..., None], values, 0)
    points = (counts[0] * counts[1])[..., 0]
    if takes_largest_term:
        peaks = reduce("max", where((used[0] & used[1])[..., None], values, -np.inf), (3, 4))
        y = where(points == 0, 0, peaks)
    else:
        y = reduce("add", values, (3, 4)) / maximum(points, 1)
    return moveaxis(y, -1, 1).astype(x.dtype)


def roi_max_pool(x: Traced, boxes: Traced, images: Traced, cells: tuple[int, int]) -> Traced:
    """[boxes, channels, cells...]: the largest pixel that each cell touches, or else zero.

    The corners are rounded, and both belong to the box.
    """
    _check_shapes(x, boxes)
    corners = where(boxes < 0, ceil(boxes - 0.5), floor(boxes + 0.5))
    y, empty = apply(Gather(), x, images.astype(np.int64)), []
    for axis, length in enumerate(x.shape[2:]):
        start, end = (expand_dims(corners[:, side - axis], range(1, 5)) for side in (1, 3))
        cell = maximum(end - start + 1, 1) / cells[axis]
        place, pixel = iota(cells[axis])[:, None].astype(cell.dtype), iota(length) - start
        is_inside = (pixel >= floor(place * cell)) & (pixel < ceil((place + 1) * cell))
        y = reduce("max", where(is_inside, moveaxis(y, 2, -1)[..., None, :], -np.inf), -1)
        empty.append(~reduce("max", is_inside, -1))
    return where(moveaxis(empty[0], -1, -2) | empty[1], 0, y)


def _check_shapes(x: Traced, boxes: Traced) -> None:
    if x.ndim != 4 or boxes.shape[1:] != (4,):
        raise ModelError(f"cannot pool boxes of the shape {boxes.shape} from the shape {x.shape}")
