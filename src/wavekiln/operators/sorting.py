"""Sorting, and what is built on it."""

from typing import NamedTuple

import numpy as np

from wavekiln.operators.arithmetic import isnan
from wavekiln.operators.control import Tensors, scan
from wavekiln.operators.dims import normalize_axis, require
from wavekiln.operators.indexing import flatnonzero, scatter, take, take_along_axis
from wavekiln.operators.reductions import argmax, cumsum, reduce
from wavekiln.operators.shapes import concatenate, flip, moveaxis
from wavekiln.operators.sizes import from_dims, iota
from wavekiln.operators.traced import Traced, apply
from wavekiln.primitives import Sort
from wavekiln.symbolic import Dim, product


class Unique(NamedTuple):
    values: Traced
    indices: Traced  # of each value's first occurrence
    inverse_indices: Traced
    counts: Traced


def argsort(x: Traced, axis: int = -1, descending: bool = False) -> Traced:
    """Ties keep their order in both directions. NaN is the largest value."""
    return _sorted_along(x, axis, Sort(x.shape[normalize_axis(axis, x.ndim)], descending))


def _sorted_along(x: Traced, axis: int, sort: Sort) -> Traced:
    return moveaxis(apply(sort, moveaxis(x, axis, -1)), -1, axis)


def top_k(x: Traced, k: Dim, axis: int = -1, largest: bool = True) -> tuple[Traced, Traced]:
    """The values, best first, and their indices."""
    axis = normalize_axis(axis, x.ndim)
    for margin in (k, x.shape[axis] - k):
        require(margin, f"cannot choose {k} of {x.shape[axis]} elements")
    if largest and k == 1:
        indices = argmax(x, axis, keepdims=True)
    else:
        indices = _sorted_along(x, axis, Sort(k, largest))
    return take_along_axis(x, indices, axis), indices


def lexsort(keys: Traced) -> Traced:
    """The order of the columns of `keys`. The last row matters most."""

    def step(orders: Tensors, rows: Tensors) -> tuple[Tensors, Tensors]:
        return [take(orders[0], argsort(take(rows[0], orders[0], 0)), 0)], []

    if keys.shape[0] == 1:
        return argsort(keys[0])
    (order,), _ = scan(step, [iota(keys.shape[1])], [keys])
    return order


def unique(x: Traced, axis: int, ascending: bool = True) -> Unique:
    """The distinct slices along `axis`, ascending or in the order of their first occurrence."""
    rows = moveaxis(x, axis, 0)
    count = rows.shape[0]
    rows = rows.reshape((count, product(rows.shape[1:])))
    order = lexsort(flip(rows, 1).transpose())
    ranked = take(rows, order, 0)
    previous = take(ranked, iota(count) - 1, 0)
    differs = (ranked != previous) & ~(isnan(ranked) & isnan(previous))
    is_first = reduce("max", differs, 1) | (iota(count) == 0)

    starts = flatnonzero(is_first)
    counts = concatenate([starts, from_dims([count])])[1:] - starts
    firsts = take(order, starts, 0)
    inverse = scatter(order, [order], cumsum(is_first.astype(np.int64), 0) - 1)
    if not ascending:
        by_age = argsort(firsts)
        firsts, counts = take(firsts, by_age, 0), take(counts, by_age, 0)
        inverse = take(argsort(by_age), inverse, 0)
    return Unique(take(x, firsts, axis), firsts, inverse, counts)
