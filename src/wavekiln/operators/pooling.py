"""Pooling over the axes after batch and channels, as reductions over sliding windows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.operators.arithmetic import sqrt, where
from wavekiln.operators.convolution import windows
from wavekiln.operators.precision import widened
from wavekiln.operators.reductions import Axes, reduce
from wavekiln.operators.shapes import full, pad_axis
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced, apply
from wavekiln.primitives import Scatter
from wavekiln.primitives.reduction import identity
from wavekiln.symbolic import Dim, dim_max, dim_min, product


@dataclass(frozen=True)
class Pool:
    """The windows. With `rounds_up`, a last one may hang over the end of the padding."""

    taps: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    pads: Sequence[tuple[Dim, Dim]]
    rounds_up: bool = False

    @property
    def tap_axes(self) -> range:
        return range(-len(self.taps), 0)

    def windows(self, x: Traced, padding: float, overhang: float | None = None) -> Traced:
        """[batch, channels, places..., taps...], with the given values outside `x`."""
        if x.ndim != len(self.taps) + 2:
            raise ModelError(f"cannot pool the shape {x.shape} over {len(self.taps)} axes")
        excesses = []
        for axis, (before, after) in enumerate(self.pads):
            reach = self._reach(axis, x.shape[2 + axis])
            inner = reach if overhang is None else dim_min(after, reach)
            x = pad_axis(x, 2 + axis, before, inner, value=padding)
            excesses.append(reach - inner)
        for axis, excess in enumerate(excesses):  # last, so that corners belong to the overhang
            x = pad_axis(x, 2 + axis, 0, excess, value=overhang or 0)
        for axis, taps in enumerate(self.taps):
            x = windows(x, 2 + axis, taps, self.strides[axis], self.dilations[axis])
        return x

    def _reach(self, axis: int, length: Dim) -> Dim:
        """How far past the end of the data windows may go."""
        (before, after), stride = self.pads[axis], self.strides[axis]
        span = (self.taps[axis] - 1) * self.dilations[axis] + 1
        if self.rounds_up:
            after = dim_min(after + stride - 1, span - 1)  # a window must start before the end
        if isinstance(length, int):
            after = dim_max(after - (before + length + after - span) % stride, 0)
        return after


def max_pool(x: Traced, pool: Pool) -> Traced:
    return reduce("max", pool.windows(x, identity("max", x.dtype)), pool.tap_axes)


def max_pool_indices(x: Traced, pool: Pool, is_column_major: bool = False) -> Traced:
    """Where in the flattened `x` the first maximum of each window is.

    `is_column_major` reverses the order of the pooled axes in that count.
    """
    space = x.shape[2:]
    area = product(space)
    candidates = pool.windows(x, identity("max", x.dtype))
    is_peak = ~(candidates < reduce("max", candidates, pool.tap_axes, keepdims=True))
    nowhere = np.iinfo(np.int64).max
    places = pool.windows(iota(area).reshape((1, 1, *space)), nowhere)
    place = reduce("min", where(is_peak, places, nowhere), pool.tap_axes)
    if is_column_major:
        first, *others = (
            place // product(space[axis + 1 :]) % length * product(space[:axis])
            for axis, length in enumerate(space)
        )
        place = sum(others, first)
    return iota(product(x.shape[:2])).reshape((*x.shape[:2], *[1] * len(space))) * area + place


def max_unpool(x: Traced, indices: Traced, shape: Sequence[Dim]) -> Traced:
    """Zeros of `shape`, with `x` at the flat `indices`."""
    updates, places = x.reshape((-1,)), indices.broadcast_to(x.shape).reshape((-1,))
    return apply(Scatter(), full([product(shape)], 0, x.dtype), updates, places).reshape(shape)


def average_pool(x: Traced, pool: Pool, counts_padding: bool = False) -> Traced:
    total = reduce("add", pool.windows(widened(x), 0), pool.tap_axes)
    is_unpadded = all(ends == (0, 0) for ends in pool.pads)
    if (counts_padding or is_unpadded) and not pool.rounds_up:
        return (total / math.prod(pool.taps)).astype(x.dtype)
    ones = full((1, 1, *x.shape[2:]), 1, total.dtype)
    counts = reduce("add", pool.windows(ones, int(counts_padding), overhang=0), pool.tap_axes)
    return (total / counts).astype(x.dtype)


def lp_pool(x: Traced, pool: Pool, p: float) -> Traced:
    return lp_norm(pool.windows(x, 0), p, pool.tap_axes)


def lp_norm(x: Traced, p: float, axis: Axes, keepdims: bool = False) -> Traced:
    if p <= 0:
        raise ModelError(f"a norm needs a positive p, not {p}")
    wide = widened(x)
    if p == 2:
        return sqrt(reduce("add", wide * wide, axis, keepdims)).astype(x.dtype)
    return (reduce("add", abs(wide) ** p, axis, keepdims) ** (1 / p)).astype(x.dtype)
