"""Pooling."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavekiln.frontends.torch.operators.convolution import per_axis
from wavekiln.frontends.torch.registry import Site, operator
from wavekiln.operators import pooling
from wavekiln.operators.arithmetic import isnan, minimum, where
from wavekiln.operators.convolution import windows
from wavekiln.operators.indexing import scatter, take
from wavekiln.operators.pooling import Pool
from wavekiln.operators.precision import widened
from wavekiln.operators.reductions import reduce
from wavekiln.operators.shapes import full, moveaxis
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced
from wavekiln.symbolic import Dim, ceil_divide, product

Sizes = Sequence[int]


def _batched(function: Callable[[Traced], Any], x: Traced, rank: int) -> Any:
    if x.ndim == rank + 2:
        return function(x)
    results = function(x[None])
    return results[0] if isinstance(results, Traced) else [result[0] for result in results]


def _pool(x: Traced, rank: int, geometry: Sequence[Any], rounds_up: bool, site: Site) -> Pool:
    taps, strides, pads, dilations = (per_axis(values, rank) for values in geometry)
    strides = strides or taps
    for axis, length in enumerate(x.shape[-rank:]):
        spare = length + 2 * pads[axis] - dilations[axis] * (taps[axis] - 1) - 1
        problem = "the input is too short for a pooling window"
        site.conditions.require(spare + (strides[axis] - 1) * rounds_up, problem)
    return Pool(taps, strides, dilations, [(pad, pad) for pad in pads], rounds_up)


def _register_windows(rank: int) -> None:
    def maximum(x: Traced, *geometry: Any, site: Site) -> Any:
        pool = _pool(x, rank, geometry[:4], geometry[4], site)
        return _batched(lambda x: pooling.max_pool(x, pool), x, rank)

    def with_indices(x: Traced, *geometry: Any, site: Site) -> Any:
        pool, area = _pool(x, rank, geometry[:4], geometry[4], site), product(x.shape[-rank:])
        places = _batched(lambda x: pooling.max_pool_indices(x, pool) % area, x, rank)
        return maximum(x, *geometry, site=site), places

    def average(
        x: Traced,
        taps: Sizes,
        strides: Sizes,
        pads: Sizes,
        rounds_up: bool,
        counts_padding: bool,
        divisor: int | None = None,
        *,
        site: Site,
    ) -> Any:
        pool = _pool(x, rank, (taps, strides, pads, 1), rounds_up, site)
        if divisor is None:
            return _batched(lambda x: pooling.average_pool(x, pool, counts_padding), x, rank)
        return _batched(
            lambda x: reduce("add", pool.windows(x, 0), pool.tap_axes) / divisor, x, rank
        )

    operator(f"max_pool{rank}d")(maximum)
    operator(f"max_pool{rank}d_with_indices")(with_indices)
    operator(f"avg_pool{rank}d", promotion="result")(average)


for _rank in (1, 2, 3):
    _register_windows(_rank)


def _bins(x: Traced, axis: int, count: Dim) -> tuple[Traced, Traced | None]:
    """`count` stretches of `axis` on a new last axis, and where they are filled if not all over."""
    length = x.shape[axis]
    if count == 1:
        return moveaxis(x, axis, -1).reshape((*x.value.type.with_dim(axis, 1).shape, length)), None
    if isinstance(length, int) and isinstance(count, int) and length % count == 0:
        return windows(x, axis, length // count, length // count), None
    starts, ends = (
        iota(count) * length // count,
        (iota(count) * length + length + count - 1) // count,
    )
    places = starts[:, None] + iota(ceil_divide(length, count) + 1)
    is_filled = (places < ends[:, None]).reshape((count, *[1] * (x.ndim - 1 - axis), -1))
    return moveaxis(take(x, minimum(places, ends[:, None] - 1), axis), axis + 1, -1), is_filled


@operator(*(f"{start}adaptive_avg_pool{rank}d" for start in ("", "_") for rank in (1, 2, 3)))
def adaptive_average(x: Traced, counts: Sequence[Dim], *, site: Site) -> Traced:
    x = widened(x)
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        bins, is_filled = _bins(x, axis, count)
        if is_filled is None:
            x = reduce("add", bins, -1) / bins.shape[-1]
        else:
            x = reduce("add", where(is_filled, bins, 0), -1) / reduce(
                "add", is_filled.astype(x.dtype), -1
            )
    return x


@operator(*(f"adaptive_max_pool{rank}d" for rank in (1, 2, 3)))
def adaptive_maximum(x: Traced, counts: Sequence[Dim]) -> Sequence[Traced]:
    first = x.ndim - len(counts)
    places = iota(product(x.shape[first:])).reshape((*[1] * first, *x.shape[first:]))
    # A bin that is not filled repeats its last element, which changes no maximum.
    for axis, count in enumerate(counts, first):
        x, places = _bins(x, axis, count)[0], _bins(places, axis, count)[0]
    taps = range(-len(counts), 0)
    is_peak = (x == reduce("max", x, taps, keepdims=True)) | isnan(x)
    return reduce("max", x, taps), reduce(
        "min", where(is_peak, places, np.iinfo(np.int64).max), taps
    )


@operator("max_unpool2d", "max_unpool3d")
def max_unpool(x: Traced, indices: Traced, size: Sequence[Dim], *geometry: Sizes) -> Traced:
    leading = x.shape[: -len(size)]
    rows = product(leading)
    places = [iota(rows)[:, None], indices.reshape((rows, -1))]
    result = scatter(full((rows, product(size)), 0, x.dtype), places, x.reshape((rows, -1)))
    return result.reshape((*leading, *size))
