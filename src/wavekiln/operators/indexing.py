"""Reading and writing at given indices. Regular, known indices make views instead of gathers."""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any

import numpy as np

from wavekiln.errors import InputError, ModelError
from wavekiln.ir import Array
from wavekiln.operators.arithmetic import where
from wavekiln.operators.dims import normalize_axis
from wavekiln.operators.reductions import cumsum, reduce
from wavekiln.operators.shapes import full, moveaxis, positions, stack
from wavekiln.operators.sizes import iota, measure
from wavekiln.operators.traced import Traced, align, apply, constant, lift
from wavekiln.primitives import Gather, Overwrite, Scatter, Window
from wavekiln.primitives.known import known_value, uniform_constant
from wavekiln.symbolic import Dim, Shape, bounds, is_at_least


def gather(x: Traced, indices: Sequence[Traced]) -> Traced:
    """`x[indices...]`, with one index tensor for each of the leading axes."""
    return apply(Gather(), x, *align(*(index.astype(np.int64) for index in indices)))


def scatter(
    x: Traced, indices: Sequence[Traced], updates: Traced, function: str | None = None
) -> Traced:
    """A copy of `x` with `x[indices...] = updates`; `function` is add, mul, max or min."""
    indices = align(*(index.astype(np.int64) for index in indices))
    updates = updates.astype(x.dtype).broadcast_to(gather(x, indices).shape)
    box = None if function else _known_box(x.shape, indices)
    if box is None:
        return apply(Scatter(function), x, updates, *indices)
    starts, counts = box
    patch = updates.reshape((*counts, *x.shape[len(counts) :]))
    starts += (0,) * (x.ndim - len(starts))
    return patch if patch.shape == x.shape else apply(Overwrite(starts), x, patch)


def take(x: Traced, indices: Traced, axis: int) -> Traced:
    axis = normalize_axis(axis, x.ndim)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if progression := _known_progression(indices, x.shape[axis]):
        start, step = progression
        chosen = x.narrow(axis, start, indices.size, step) if step else x.narrow(axis, start, 1)
        chosen = chosen.broadcast_to((*before, indices.size, *after))
        return chosen.reshape((*before, *indices.shape, *after))
    if (windows := _known_windows(x, indices, axis)) is not None:
        return windows
    result, rank = gather(moveaxis(x, axis, 0), [indices]), indices.ndim
    return result.transpose(
        [*range(rank, rank + axis), *range(rank), *range(rank + axis, result.ndim)]
    )


def index_with_arrays(x: Traced, keys: Sequence[Any]) -> Traced:
    """NumPy's advanced indexing, in which integers count as arrays too."""
    places = [n for n, key in enumerate(keys) if not isinstance(key, slice | EllipsisType | None)]
    view = x[tuple(slice(None) if n in places else key for n, key in enumerate(keys))]
    ellipsis = next((n for n, key in enumerate(keys) if key is ...), len(keys))
    axes = [n if n < ellipsis else view.ndim - len(keys) + n for n in places]
    indices = [
        _index_array(keys[n], view.shape[axis]) for n, axis in zip(places, axes, strict=True)
    ]
    if len(axes) == 1:
        return take(view, indices[0], axes[0])
    others = [axis for axis in range(view.ndim) if axis not in axes]
    result = gather(view.transpose(axes + others), indices)
    rank = result.ndim - len(others)
    before = axes[0] if places[-1] - places[0] < len(places) else 0  # only if they are neighbours
    return result.transpose(
        [*range(rank, rank + before), *range(rank), *range(rank + before, result.ndim)]
    )


def _index_array(key: Any, length: Dim) -> Traced:
    indices = lift(key, np.int64 if isinstance(key, list) and not key else None)
    if indices.dtype.kind == "b" and indices.ndim == 1:
        return flatnonzero(indices.with_dim(0, length))
    if indices.dtype.kind not in "iu":
        raise InputError(f"expected integers or a mask of one axis, got {indices.value.type}")
    return indices


def take_along_axis(x: Traced, indices: Traced, axis: int) -> Traced:
    """The result has the shape of `indices`."""
    return gather(x, coordinates_along_axis(indices, axis, x.ndim))


def coordinates_along_axis(indices: Traced, axis: int, rank: int) -> list[Traced]:
    """Index tensors that choose by `indices` on one axis, and stay in place on the others."""
    if indices.ndim != rank:
        raise ModelError(f"indices of the shape {indices.shape} do not suit a rank of {rank}")
    axis = normalize_axis(axis, rank)
    return [indices if a == axis else positions(indices.shape, a) for a in range(rank)]


def flatnonzero(x: Traced) -> Traced:
    fill = uniform_constant(x.value)
    if fill is not None:
        return iota(x.size if fill else 0)
    is_set = x.astype(bool).reshape((x.size,))
    known = known_value(is_set.value)
    if known is not None:
        return constant(np.flatnonzero(known), np.int64)
    ones = is_set.astype(np.int64)
    count = measure(reduce("add", ones), 0, bounds(x.size)[1])
    slots = where(is_set, cumsum(ones, 0, exclusive=True), count)  # zeros go to a spare slot
    return scatter(full((count + 1,), 0, np.int64), [slots], iota(x.size)).narrow(0, 0, count)


def argwhere(x: Traced) -> Traced:
    """The coordinates of the elements that are not zero: [count, rank]."""
    rest, coordinates = flatnonzero(x), list[Traced]()
    if not x.ndim:
        return full((rest.size, 0), 0, np.int64)
    for dim in reversed(x.shape[1:]):
        coordinates.insert(0, rest % dim)
        rest = rest // dim
    return stack([rest, *coordinates], 1)


def compress(condition: Traced, x: Traced, axis: int) -> Traced:
    return take(x, flatnonzero(condition), axis)


def _known_progression(indices: Traced, length: Dim) -> tuple[Dim, int] | None:
    """The start and step, if the indices are known and evenly spaced."""
    known = known_value(indices.value)
    if known is None or not known.size:
        return None
    if known.dtype == object:
        low, high = bounds(index := known.flat[0])
        return None if known.size > 1 or low < 0 <= high else (index + length * (high < 0), 1)
    places = known.astype(np.int64).ravel()
    if isinstance(length, int):
        if places.min() < -length or places.max() >= length:
            raise ModelError(f"an index is out of range for an axis of length {length}")
        places = places % length
    steps = np.unique(np.diff(places))
    if len(steps) > 1 or places.min() < 0 <= places.max():
        return None
    start = int(places[0])
    return start + length * (start < 0), int(steps[0]) if len(steps) else 1


def _known_windows(x: Traced, indices: Traced, axis: int) -> Traced | None:
    """`take` as sliding windows, if the indices are a known matrix that rises evenly both ways."""
    known = known_value(indices.value) if indices.ndim == 2 else None
    if known is None or known.dtype == object or min(known.shape) < 2 or known.min() < 0:
        return None
    taps_first = known.shape[0] < known.shape[1]
    places = known.T if taps_first else known
    steps, dilations = (np.unique(np.diff(places, axis=along)) for along in (0, 1))
    if len(steps) > 1 or len(dilations) > 1 or min(steps[0], dilations[0]) < 1:
        return None
    start, end = int(places[0, 0]), int(places[-1, -1]) + 1
    window = Window(axis, len(places), places.shape[1], int(steps[0]), int(dilations[0]))
    windows = apply(window, x.narrow(axis, start, end - start))
    return moveaxis(windows, -1, axis if taps_first else axis + 1)


def _known_box(
    shape: Shape, indices: Sequence[Traced]
) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """The starts and counts of a box inside `shape`, if the indices walk through one in order."""
    arrays: list[Array] = []
    for index, dim in zip(indices, shape, strict=False):
        known = known_value(index.value)
        if known is None or known.dtype == object or not known.size:
            return None
        arrays.append(np.where(known < 0, known + dim, known) if isinstance(dim, int) else known)
    places = np.stack([array.ravel() for array in np.broadcast_arrays(*arrays)])
    starts, ends = places.min(1), places.max(1) + 1
    is_inside = starts.min() >= 0 and all(map(is_at_least, shape, ends.tolist()))
    counts = tuple((ends - starts).tolist())
    if not is_inside or np.prod(counts, dtype=object) != places.shape[1]:
        return None
    walk = np.indices(counts).reshape(places.shape) + starts[:, None]
    return (tuple(starts.tolist()), counts) if np.array_equal(walk, places) else None
