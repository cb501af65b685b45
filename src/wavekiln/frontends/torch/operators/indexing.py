"""Reading and writing at indices, searching and sorting."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wavekiln.frontends.torch.operators.shapes import axis_of, diagonal, sliced
from wavekiln.frontends.torch.registry import Site, operator
from wavekiln.frontends.torch.writes import written_through
from wavekiln.operators import indexing, sorting
from wavekiln.operators.arithmetic import isnan, maximum, where
from wavekiln.operators.indexing import argwhere, flatnonzero, scatter, take, take_along_axis
from wavekiln.operators.reductions import cumsum, reduce
from wavekiln.operators.shapes import full, moveaxis, pad_axis, squeeze
from wavekiln.operators.sizes import iota, measure
from wavekiln.operators.traced import Operand, Traced, align, lift
from wavekiln.primitives.reduction import identity
from wavekiln.symbolic import Dim

COMBINERS = {"sum": "add", "add": "add", "mean": "add", "prod": "mul", "multiply": "mul"}


def _with_an_axis(x: Traced) -> Traced:
    return x if x.ndim else x[None]


def _as_integers(x: Traced, indices: Sequence[Traced | None]) -> list[Traced | None]:
    """With the coordinates of each mask in its place."""
    keys: list[Traced | None] = []
    for index in indices:
        if index is None or index.dtype not in (np.bool_, np.uint8):
            keys.append(index)
            continue
        for axis in range(index.ndim):
            index = index.with_dim(axis, x.shape[len(keys) + axis])
        places = argwhere(index)
        keys += [places[:, axis] for axis in range(index.ndim)]
    return keys


@operator("index", "_unsafe_index", is_linear=True)
def index(x: Traced, indices: Sequence[Traced | None]) -> Traced:
    keys = [slice(None) if key is None else key for key in _as_integers(x, indices)]
    return indexing.index_with_arrays(x, keys)


@operator("index_put", "_unsafe_index_put", "_index_put_impl", is_linear=True)
def index_put(
    x: Traced, indices: Sequence[Traced | None], values: Traced, adds: bool, unsafe: bool = False
) -> Traced:
    given = [(axis, key) for axis, key in enumerate(indices) if key is not None]
    if len(given) == 1 and given[0][1].dtype.kind == "b" and values.size == 1:
        # A mask that sets one number needs no search, so it can stream.
        (axis, mask), value = given[0], values.reshape(()).astype(x.dtype)
        mask = mask.reshape((*mask.shape, *[1] * (x.ndim - axis - mask.ndim)))
        return where(mask, x + value if adds else value, x)
    keys = _as_integers(x, indices)
    axes = [axis for axis, key in enumerate(keys) if key is not None]
    order = [*axes, *(axis for axis in range(x.ndim) if axis not in axes)]
    shape = index(x, keys).shape
    while values.ndim > len(shape):
        values = values[0]
    updates, rank = values.broadcast_to(shape), len(shape) - x.ndim + len(axes)
    if axes[-1] - axes[0] < len(axes):  # Only neighbouring indices leave their axes in place.
        chosen = range(axes[0], axes[0] + rank)
        updates = updates.transpose([*chosen, *(a for a in range(len(shape)) if a not in chosen)])
    places = [key for key in keys if key is not None]
    result = scatter(x.transpose(order), places, updates, "add" if adds else None)
    return result.transpose([order.index(axis) for axis in range(x.ndim)])


@operator("index_select", is_linear=True)
def index_select(x: Traced, dim: int, indices: Traced) -> Traced:
    return take(x, _with_an_axis(indices), dim) if x.ndim else x


@operator("embedding")
def embedding(table: Traced, indices: Traced, *training_options: object) -> Traced:
    return take(table, indices, 0)


@operator("take", is_linear=True)
def take_flat(x: Traced, indices: Traced) -> Traced:
    return take(x.reshape((x.size,)), indices, 0)


@operator("gather", is_linear=True)
def gather(x: Traced, dim: int, indices: Traced) -> Traced:
    return take_along_axis(_with_an_axis(x), _with_an_axis(indices), dim).reshape(indices.shape)


@operator("one_hot")
def one_hot(indices: Traced, count: Dim) -> Traced:
    count = measure(reduce("max", indices) + 1, 0) if count == -1 else count
    return indices[..., None] == iota(count)


def _combined(
    x: Traced, places: Sequence[Traced], updates: Traced, how: str | None, includes_self: bool
) -> Traced:
    function = COMBINERS.get(how, how.removeprefix("a")) if how else None
    if function and not includes_self:
        x = scatter(x, places, lift(identity(function, x.dtype), x.dtype))
    result = scatter(x, places, updates, function)
    if how != "mean":
        return result
    counts = scatter(full(x.shape, int(includes_self), x.dtype), places, lift(1), "add")
    return result / maximum(counts, 1) if x.dtype.kind == "f" else result // maximum(counts, 1)


@operator("scatter_reduce")
def scatter_reduce(
    x: Traced,
    dim: int,
    indices: Traced,
    source: Operand,
    how: str | None,
    *,
    include_self: bool = True,
) -> Traced:
    whole, indices, updates = _with_an_axis(x), _with_an_axis(indices), lift(source)
    for axis in range(updates.ndim):
        updates = updates.narrow(axis, 0, indices.shape[axis])
    places = indexing.coordinates_along_axis(indices, dim, whole.ndim)
    return _combined(whole, places, updates, how, include_self).reshape(x.shape)


@operator("scatter", is_linear=True)
def scatter_along(
    x: Traced, dim: int, indices: Traced, source: Operand, *, reduce: str | None = None
) -> Traced:
    return scatter_reduce(x, dim, indices, source, reduce)


@operator("scatter_add", is_linear=True)
def scatter_add(x: Traced, dim: int, indices: Traced, source: Traced) -> Traced:
    return scatter_reduce(x, dim, indices, source, "sum")


@operator("index_reduce")
def index_reduce(
    x: Traced,
    dim: int,
    indices: Traced,
    source: Operand,
    how: str | None,
    *,
    include_self: bool = True,
) -> Traced:
    axis, updates = axis_of(dim, x), lift(source)
    updates = moveaxis(updates, axis, 0) if updates.ndim else updates
    whole = moveaxis(_with_an_axis(x), axis, 0)
    result = _combined(whole, [_with_an_axis(indices)], updates, how, include_self)
    return moveaxis(result, 0, axis).reshape(x.shape)


@operator("index_add", is_linear=True)
def index_add(x: Traced, dim: int, indices: Traced, source: Traced, *, alpha: float = 1) -> Traced:
    return index_reduce(x, dim, indices, source if alpha == 1 else source * alpha, "sum")


@operator("index_copy", "index_fill", is_linear=True)
def index_copy(x: Traced, dim: int, indices: Traced, source: Operand) -> Traced:
    return index_reduce(x, dim, indices, source, None)


@operator("put", is_linear=True)
def put(x: Traced, indices: Traced, source: Traced, adds: bool) -> Traced:
    places, updates = indices.reshape((-1,)), source.reshape((-1,))
    return scatter(x.reshape((-1,)), [places], updates, "add" if adds else None).reshape(x.shape)


@operator("slice_scatter", is_linear=True)
def slice_scatter(x: Traced, source: Traced, *bounds: Any, site: Site) -> Any:
    inner = replace(site, examples=[site.examples[0], *site.examples[2:]])

    def view(whole: Any) -> Traced:
        return sliced(whole, *bounds, site=inner)

    return written_through(view, x, source.astype(x.dtype).broadcast_to(view(x).shape))


@operator("select_scatter", is_linear=True)
def select_scatter(x: Traced, source: Traced, dim: int, at: Dim) -> Any:
    key = (*[slice(None)] * axis_of(dim, x), at)
    return written_through(lambda whole: whole[key], x, source.astype(x.dtype))


@operator("diagonal_scatter", is_linear=True)
def diagonal_scatter(x: Traced, source: Traced, offset: int, first: int, second: int) -> Any:
    def view(whole: Any) -> Traced:
        return diagonal(whole, offset, first, second)

    return written_through(view, x, source.astype(x.dtype))


@operator("nonzero")
def nonzero(x: Traced) -> Traced:
    return argwhere(x) if x.ndim else argwhere(x[None])[:, :0]


@operator("nonzero_static")
def nonzero_static(x: Traced, *, size: Dim, fill_value: int = -1) -> Traced:
    places = nonzero(x)
    return pad_axis(places, 0, 0, size, value=fill_value).narrow(0, 0, size)


def _broadcast(*operands: Traced) -> list[Traced]:
    aligned = align(*operands)
    shape = [
        next((d for d in dims if d != 1), 1)
        for dims in zip(*(x.shape for x in aligned), strict=True)
    ]
    return [x.broadcast_to(shape) for x in aligned]


@operator("masked_select", is_linear=True)
def masked_select(x: Traced, mask: Traced) -> Traced:
    x, mask = _broadcast(x, mask)
    return take(x.reshape((x.size,)), flatnonzero(mask), 0)


@operator("masked_scatter", is_linear=True)
def masked_scatter(x: Traced, mask: Traced, source: Traced) -> Traced:
    x, mask = _broadcast(x, mask)
    taken = cumsum(mask.reshape((x.size,)).astype(np.int64), 0, exclusive=True).reshape(x.shape)
    supply = pad_axis(source.reshape((source.size,)), 0, 0, 1)
    return where(mask, take(supply, taken, 0), x)


@operator("repeat_interleave.Tensor")
def repeated_positions(counts: Traced, *, output_size: Dim | None = None) -> Traced:
    counts = counts.astype(np.int64)
    total = measure(reduce("add", counts), 0) if output_size is None else output_size
    steps = scatter(full((total + 1,), 0, np.int64), [cumsum(counts, 0)], lift(1), "add")
    return cumsum(steps, 0).narrow(0, 0, total)


@operator("searchsorted")
def searchsorted(
    table: Traced,
    values: Operand,
    *,
    right: bool = False,
    side: str | None = None,
    sorter: Traced | None = None,
) -> Traced:
    """Each value is compared with the whole table."""
    # A count does not depend on the order, so the sorter is not needed.
    keys, rows = lift(values)[..., None], table if table.ndim == 1 else table[..., None, :]
    is_before = ~(keys < rows) if right or side == "right" else ~(keys <= rows)
    return reduce("add", (is_before & ~(isnan(rows) & ~isnan(keys))).astype(np.int64), -1)


@operator("bucketize")
def bucketize(values: Operand, table: Traced, *, right: bool = False) -> Traced:
    return searchsorted(table, values, right=right)


@operator("isin")
def isin(
    values: Operand, table: Operand, *, assume_unique: bool = False, invert: bool = False
) -> Traced:
    is_found = reduce("max", lift(values)[..., None] == lift(table).reshape((-1,)), -1)
    return ~is_found if invert else is_found


@operator("sort")
def sort(x: Traced, *positional: Any, dim: int = -1, descending: bool = False) -> Sequence[Traced]:
    dim, descending = positional or (dim, descending)
    if not x.ndim:
        return x, lift(0)
    order = sorting.argsort(x, dim, descending)
    return take_along_axis(x, order, dim), order


@operator("topk")
def topk(x: Traced, k: Dim, dim: int, largest: bool, is_sorted: bool) -> Sequence[Traced]:
    """The result is always sorted, and ties keep their order."""
    return sorting.top_k(x, k, dim, largest) if x.ndim else (x, lift(0))


def _at_rank(x: Traced, rank: Operand, dim: int, keepdim: bool) -> Sequence[Traced]:
    if not x.ndim:
        return x, lift(0)
    order = sorting.argsort(x, dim)
    shape = x.value.type.with_dim(axis_of(dim, x), 1).shape
    places = take_along_axis(order, lift(rank, np.int64).broadcast_to(shape), dim)
    results = take_along_axis(x, places, dim), places
    return results if keepdim else [squeeze(result, dim) for result in results]


@operator("kthvalue")
def kthvalue(x: Traced, k: Dim, dim: int, keepdim: bool) -> Sequence[Traced]:
    return _at_rank(x, k - 1, dim, keepdim)


def _median(x: Traced, dim: int | None, keepdim: bool, skips_nan: bool) -> Any:
    if dim is None:
        return _median(x.reshape((-1,)), 0, False, skips_nan)[0]
    numbers = reduce("add", (~isnan(x)).astype(np.int64), dim if x.ndim else None, keepdims=True)
    middle = maximum(numbers - 1, 0) // 2
    # NaN sorts last, so the first one follows the numbers.
    rank = middle if skips_nan or not x.ndim else where(numbers < x.shape[dim], numbers, middle)
    return _at_rank(x, rank, dim, keepdim)


@operator("median")
def median(x: Traced, dim: int | None = None, keepdim: bool = False) -> Any:
    return _median(x, dim, keepdim, skips_nan=False)


@operator("nanmedian")
def nanmedian(x: Traced, dim: int | None = None, keepdim: bool = False) -> Any:
    return _median(x, dim, keepdim, skips_nan=True)


@operator("_unique2")
def unique(x: Traced, is_sorted: bool, has_inverse: bool, has_counts: bool) -> Sequence[Traced]:
    found, nothing = sorting.unique(x.reshape((-1,)), 0), iota(0)
    inverse = found.inverse_indices.reshape(x.shape) if has_inverse or has_counts else nothing
    return found.values, inverse, found.counts if has_counts else nothing
