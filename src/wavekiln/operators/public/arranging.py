"""Operators that move elements and compute nothing."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.operators import indexing, padding, shapes, sorting
from wavekiln.operators.arithmetic import minimum
from wavekiln.operators.dims import normalize_axes, normalize_axis, require
from wavekiln.operators.reductions import Axes
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Operand, Traced, lift
from wavekiln.symbolic import Dim, Shape

Sizes: TypeAlias = Dim | Sequence[Dim]

_PADDERS = {
    "edge": padding.pad_edge,
    "reflect": padding.pad_reflect,
    "symmetric": padding.pad_symmetric,
    "wrap": padding.pad_wrap,
}


def reshape(a: Traced, shape: Sizes) -> Traced:
    return a.reshape(_dims(shape, least=-1))


def ravel(a: Traced) -> Traced:
    return a.reshape(a.size)


def transpose(a: Traced, axes: Sequence[int] | None = None) -> Traced:
    return a.transpose(axes)


def swapaxes(a: Traced, axis1: int, axis2: int) -> Traced:
    first, second = normalize_axis(axis1, a.ndim), normalize_axis(axis2, a.ndim)
    return a.transpose([{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


def squeeze(a: Traced, axis: Axes = None) -> Traced:
    ones = [place for place, dim in enumerate(a.shape) if dim == 1]
    return shapes.squeeze(a, ones if axis is None else axis)


def flip(a: Traced, axis: Axes = None) -> Traced:
    for place in normalize_axes(axis, a.ndim):
        a = shapes.flip(a, place)
    return a


def broadcast_to(a: Traced, shape: Sizes) -> Traced:
    dims = _dims(shape)
    for axis in range(-min(a.ndim, len(dims)), 0):
        own, wanted = a.shape[axis], dims[axis]
        if not isinstance(own, int) and own != wanted:  # only a run shows whether it is 1
            for sign in (1, -1):
                require(sign * (own - 1) * (own - wanted), "the shapes do not broadcast")
            a = indexing.take(a, minimum(iota(wanted), own - 1), axis)
    return a.broadcast_to(dims)


def tile(a: Traced, reps: Sizes) -> Traced:
    """Repeats the whole of `a` along each axis. One integer repeats the last axis."""
    return shapes.tile(a, _dims(reps))


def repeat(a: Traced, repeats: Dim, axis: int | None = None) -> Traced:
    """Repeats each element the same number of times."""
    if len(counts := _dims(repeats)) != 1:
        raise ModelError(f"expected one count of repeats, got {len(counts)}")
    a = ravel(a) if axis is None else a
    end = normalize_axis(axis or 0, a.ndim) + 1
    copies = shapes.expand_dims(a, end).broadcast_to((*a.shape[:end], *counts, *a.shape[end:]))
    return copies.reshape(a.value.type.with_dim(end - 1, a.shape[end - 1] * counts[0]).shape)


def concatenate(arrays: Sequence[Traced], axis: int | None = 0) -> Traced:
    _check_not_empty(arrays)
    parts = [ravel(part) if axis is None else part for part in arrays]
    return shapes.concatenate(parts, axis or 0)


def stack(arrays: Sequence[Traced], axis: int = 0) -> Traced:
    _check_not_empty(arrays)
    return shapes.stack(arrays, axis)


def pad(
    array: Traced,
    pad_width: Sizes | Sequence[Sizes],
    mode: str = "constant",
    constant_values: Operand = 0,
) -> Traced:
    """The modes are constant, with one value for all sides, edge, reflect, symmetric and wrap."""
    if mode != "constant" and mode not in _PADDERS:
        raise ModelError(f"expected the mode constant, {', '.join(_PADDERS)}, got {mode!r}")
    fill = lift(constant_values)
    if fill.ndim:
        raise ModelError("expected one number as constant_values")
    rows = _widths(pad_width)
    if len(rows) not in (1, array.ndim) or any(len(row) not in (1, 2) for row in rows):
        raise ModelError(f"expected one width, one pair or {array.ndim} pairs of widths")
    for axis in range(array.ndim):
        row = rows[axis % len(rows)]
        if mode == "constant":
            array = padding.pad_constant(array, axis, row[0], row[-1], fill.astype(array.dtype))
        else:
            array = _PADDERS[mode](array, axis, row[0], row[-1])
    return array


def take(a: Traced, indices: Traced, axis: int | None = None) -> Traced:
    if indices.dtype.kind == "f":
        raise TypeError(f"expected integers as indices, got {indices.dtype}")
    return indexing.take(ravel(a) if axis is None else a, indices.astype(np.int64), axis or 0)


def argsort(a: Traced, axis: int | None = -1) -> Traced:
    """Returns the indices of a stable sort, in which NaN comes last."""
    return sorting.argsort(ravel(a) if axis is None else a, axis or 0)


def sort(a: Traced, axis: int | None = -1) -> Traced:
    return indexing.take_along_axis(ravel(a) if axis is None else a, argsort(a, axis), axis or 0)


def _dims(sizes: Any, least: int = 0) -> Shape:
    dims = tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)
    for dim in dims:
        if isinstance(dim, Sequence):
            raise TypeError("expected an integer or a flat sequence of integers")
        require(dim - least, f"expected a size of at least {least}, got {dim}")
    return dims


def _widths(pad_width: Any) -> list[Shape]:
    is_nested = isinstance(pad_width, Sequence) and all(isinstance(x, Sequence) for x in pad_width)
    return [_dims(row) for row in (pad_width if is_nested else [pad_width])]


def _check_not_empty(arrays: Sequence[Traced]) -> None:
    if not arrays:
        raise ModelError("expected at least one array")
