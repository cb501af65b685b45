"""Sums, means, extremes and norms, of whole axes or running along them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavekiln.frontends.torch.registry import operator
from wavekiln.operators import reductions
from wavekiln.operators.arithmetic import isnan, maximum, minimum, sqrt, where
from wavekiln.operators.complex import TracedComplex
from wavekiln.operators.dims import normalize_axes
from wavekiln.operators.precision import widened
from wavekiln.operators.reductions import accumulate, reduce
from wavekiln.operators.shapes import positions, squeeze
from wavekiln.operators.traced import Traced, lift
from wavekiln.primitives.reduction import identity
from wavekiln.symbolic import product

Dims = int | Sequence[int] | None


def axes_of(x: Traced, dims: Dims) -> tuple[int, ...]:
    """No dims at all mean every axis."""
    return normalize_axes(None if dims == [] or not x.ndim else dims, x.ndim)


@operator("sum", promotion="result", is_linear=True)
def total(x: Traced, dims: Dims = None, keepdim: bool = False) -> Traced:
    return reduce("max" if x.dtype.kind == "b" else "add", x, axes_of(x, dims), keepdim)


@operator("mean", promotion="result", is_linear=True)
def mean(x: Traced, dims: Dims = None, keepdim: bool = False) -> Traced:
    return reductions.mean(x, axes_of(x, dims), keepdim)


@operator("prod", promotion="result")
def prod(x: Traced, dims: Dims = None, keepdim: bool = False) -> Traced:
    return reduce("min" if x.dtype.kind == "b" else "mul", x, axes_of(x, dims), keepdim)


@operator("logsumexp", promotion="result")
def logsumexp(x: Traced, dims: Dims, keepdim: bool) -> Traced:
    return reductions.logsumexp(x, axes_of(x, dims), keepdim)


def _register_extreme(name: str, truth: str, place: Callable[..., Traced], pick: Any) -> None:
    def of_axes(x: Traced, dims: Dims = None, keepdim: bool = False) -> Traced:
        return reduce(name, x, axes_of(x, dims), keepdim)

    def of_truths(x: Traced, dims: Dims = None, keepdim: bool = False) -> Traced:
        return reduce(name, x.astype(bool), () if dims == [] else axes_of(x, dims), keepdim)

    def place_of(x: Traced, dim: int | None, keepdim: bool) -> Traced:
        if dim is not None and x.ndim:
            return place(x, dim, keepdim)
        return place(x.reshape((x.size,)), 0).reshape([1] * (x.ndim if keepdim else 0))

    def with_place(x: Traced, dim: int, keepdim: bool) -> Sequence[Traced]:
        return of_axes(x, dim, keepdim), place_of(x, dim, keepdim)

    def running(x: Traced, dim: int) -> Sequence[Traced]:
        if not x.ndim:
            return x, lift(0)
        wide = widened(x) if x.dtype.kind == "f" else x
        values = accumulate(pick, identity(name, wide.dtype), wide, dim)
        places = where((wide == values) | isnan(wide), positions(x.shape, dim), 0)
        return values, accumulate(maximum, 0, places, dim)

    operator(f"a{name}", f"{name}.default")(of_axes)
    operator(truth)(of_truths)
    operator(f"arg{name}")(place_of)
    operator(f"{name}.dim")(with_place)
    operator(f"cum{name}")(running)


_register_extreme("max", "any", reductions.argmax, maximum)
_register_extreme("min", "all", reductions.argmin, minimum)


def _moments(x: Any, dims: Dims, correction: float | None, keepdim: bool) -> tuple[Traced, Traced]:
    x = widened(x)
    axes = axes_of(x, dims)
    average = reductions.mean(x, axes, keepdims=True)
    centered, count = x - average, lift(product(x.shape[axis] for axis in axes), x.dtype)
    freedom = maximum(count - (1 if correction is None else correction), 0)
    variance = reduce("add", centered * centered, axes, keepdim) / freedom
    return variance, average if keepdim else squeeze(average, axes)


def _register_spread(name: str, finish: Callable[[Traced], Traced]) -> None:
    def both(x: Traced, dims: Dims, *, correction: Any = None, keepdim: bool = False) -> Any:
        variance, average = _moments(x, dims, correction, keepdim)
        return finish(variance), average

    def alone(x: Traced, dims: Dims, *, correction: Any = None, keepdim: bool = False) -> Any:
        return finish(_moments(x, dims, correction, keepdim)[0])

    def of_complex(x: Any, dims: Dims, *, correction: Any = None, keepdim: bool = False) -> Any:
        real, imag = (_moments(part, dims, correction, keepdim)[0] for part in (x.real, x.imag))
        return finish(real + imag)

    operator(f"{name}_mean.correction")(both)
    operator(f"{name}.correction")(alone)
    operator(f"{name}.correction", is_complex=True)(of_complex)


_register_spread("var", lambda variance: variance)
_register_spread("std", sqrt)


@operator("linalg_vector_norm", "norm.ScalarOpt_dim", "norm.ScalarOpt_dim_dtype", "norm.Scalar")
@operator("linalg_vector_norm", "norm.ScalarOpt_dim", "norm.Scalar", is_complex=True)
def vector_norm(
    x: Traced | TracedComplex, order: float | None, dims: Dims = None, keepdim: bool = False
) -> Traced:
    size = widened(abs(x))
    axes, order = axes_of(size, dims), 2 if order is None else order
    if math.isinf(order):
        return reduce("max" if order > 0 else "min", size, axes, keepdim)
    if order == 0:
        return reduce("add", (size != 0).astype(size.dtype), axes, keepdim)
    if order == 2:
        signed = size if isinstance(x, TracedComplex) else widened(x)
        return sqrt(reduce("add", signed * signed, axes, keepdim))
    powers = reduce("add", size if order == 1 else size**order, axes, keepdim)
    return powers if order == 1 else powers ** (1 / order)


def _running(function: Callable[[Traced, int], Traced]) -> Callable[[Traced, int], Traced]:
    return lambda x, dim: function(x, dim) if x.ndim else x


operator("cumsum", promotion="result", is_linear=True)(_running(reductions.cumsum))
operator("cumprod", promotion="result")(_running(reductions.cumprod))
operator("logcumsumexp", promotion="result")(_running(reductions.logcumsumexp))


@operator("count_nonzero")
def count_nonzero(x: Traced, dims: Dims = None) -> Traced:
    return reduce("add", x.astype(bool).astype(np.int64), axes_of(x, dims))
