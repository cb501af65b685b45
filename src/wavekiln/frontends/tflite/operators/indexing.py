"""Slices, and reading or writing at given indices."""

from types import EllipsisType

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.tflite.codes import check_types
from wavekiln.frontends.tflite.registry import operator
from wavekiln.frontends.tflite.tensors import Grid, Tensor
from wavekiln.operators import indexing
from wavekiln.operators.arithmetic import clip, where
from wavekiln.operators.dims import normalize_axis
from wavekiln.operators.shapes import expand_dims, moveaxis, positions
from wavekiln.operators.sizes import has_signed_symbol, to_dim, to_dims
from wavekiln.operators.traced import Traced, lift
from wavekiln.symbolic import Dim, dim_min


@operator("SLICE")
def plain_slice(x: Tensor, begin: Tensor, size: Tensor) -> Traced:
    y = x.data
    ranges = zip(x.shape, to_dims(begin.data), to_dims(size.data), strict=True)
    for axis, (length, start, count) in enumerate(ranges):
        # A size of -1 takes all that is left.
        y = y.narrow(axis, start, count - dim_min(count, 0) * (length - start + 1))
    return y


@operator("STRIDED_SLICE")
def strided_slice(
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Traced:
    """The strides are constant."""
    keys: list[Dim | slice | EllipsisType | Traced | None] = []
    ranges = zip(to_dims(begin.data), to_dims(end.data), strides.ints(), strict=True)
    for place, (start, stop, step) in enumerate(ranges):
        bit = 1 << place
        if ellipsis_mask & bit:
            keys.append(...)
        elif new_axis_mask & bit:
            keys.append(None)
        elif shrink_axis_mask & bit:
            if step < 0:
                raise UnsupportedError("an axis that it removes needs a positive stride")
            start = 0 if begin_mask & bit else start
            keys.append(lift(start) if has_signed_symbol(start) else start)
        else:
            if offset and (begin_mask & bit or step < 0):
                raise UnsupportedError("with an offset, it needs starts and positive strides")
            stop = start + stop if offset else stop
            ends = (None if begin_mask & bit else start, None if end_mask & bit else stop)
            keys.append(slice(*ends, step))
    return x.data[tuple(keys)]


def _indices(indices: Tensor) -> Traced:
    if indices.dtype.kind != "i":
        raise ModelError(f"its indices are {indices.dtype}")
    return indices.data


@operator("GATHER")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0, batch_dims: int = 0) -> Traced:
    places, axis = _indices(indices), normalize_axis(axis, x.data.ndim)
    batch = batch_dims + places.ndim * (batch_dims < 0)
    if not 0 <= batch <= min(axis, places.ndim):
        raise ModelError(f"it cannot have {batch_dims} batch dims")
    if not batch:
        return indexing.take(x.data, places, axis)
    own = [positions(places.shape, a) for a in range(batch)]
    y = indexing.gather(moveaxis(x.data, axis, batch), [*own, places])
    for step in range(axis - batch):
        y = moveaxis(y, places.ndim + step, batch + step)
    return y


@operator("GATHER_ND")
def gather_nd(x: Tensor, indices: Tensor) -> Traced:
    places, depth = _indices(indices), indices.shape[-1]
    if not isinstance(depth, int) or not 0 < depth <= x.data.ndim:
        raise ModelError(f"indices of the shape {indices.shape} do not suit the shape {x.shape}")
    return indexing.gather(x.data, [places[..., axis] for axis in range(depth)])


@operator("EMBEDDING_LOOKUP")
def embedding_lookup(indices: Tensor, table: Tensor, *, result: Grid) -> Traced:
    rows = indexing.take(table.data, _indices(indices), 0)
    if table.dtype == result.dtype:
        return rows
    if table.dtype != np.int8 or table.zero:
        raise UnsupportedError("a quantised table must be int8 with a zero point of 0")
    scales = lift(table.channel_scales(0))
    if scales.ndim:
        scales = indexing.take(scales, indices.data, 0).reshape(-1, *[1] * (rows.ndim - 1))
    return rows.astype(np.float32) * scales


@operator("ONE_HOT")
def one_hot(indices: Tensor, depth: Tensor, on: Tensor, off: Tensor, *, axis: int = 0) -> Traced:
    places = expand_dims(_indices(indices), axis)
    classes = positions([to_dim(depth.data)] * places.ndim, axis)
    return where(places == classes, on.data.reshape(()), off.data.reshape(()))


@operator("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(x: Tensor, update: Tensor, starts: Tensor) -> Traced:
    check_types(x, update)
    places = [
        positions(update.shape, axis) + clip(_indices(starts)[axis], 0, whole - part)
        for axis, (whole, part) in enumerate(zip(x.shape, update.shape, strict=True))
    ]
    return indexing.scatter(x.data, places, update.data)
