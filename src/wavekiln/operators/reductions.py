"""Sums, means and extremes."""

from collections.abc import Iterable
from typing import TypeAlias

from wavekiln.operators.dims import normalize_axes
from wavekiln.operators.shapes import expand_dims
from wavekiln.operators.traced import Traced, apply
from wavekiln.primitives import Reduce
from wavekiln.symbolic import product

Axes: TypeAlias = int | Iterable[int] | None


def reduce(function: str, x: Traced, axis: Axes = None, keepdims: bool = False) -> Traced:
    """`function` is add, mul, max or min."""
    axes = normalize_axes(axis, x.ndim)
    result = apply(Reduce(function, axes), x) if axes else x
    return expand_dims(result, axes) if keepdims else result


def mean(x: Traced, axis: Axes = None, keepdims: bool = False) -> Traced:
    axes = normalize_axes(axis, x.ndim)
    return reduce("add", x, axes, keepdims) / product(x.shape[place] for place in axes)
