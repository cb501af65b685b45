"""Sums, means and extremes."""

from collections.abc import Callable

import numpy as np

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.tflite.codes import check_types, coded, coded_sum, recoded
from wavekiln.frontends.tflite.registry import NUMBERS, PLAIN, operator
from wavekiln.frontends.tflite.tensors import Grid, Tensor
from wavekiln.operators import reductions, sorting
from wavekiln.operators.dims import normalize_axis
from wavekiln.operators.fixed_point import scale_by, split_factor
from wavekiln.operators.reductions import reduce
from wavekiln.operators.shapes import flip
from wavekiln.operators.sizes import to_dim
from wavekiln.operators.traced import Traced, elementwise
from wavekiln.symbolic import product


def _axes(x: Tensor, axes: Tensor) -> list[int]:
    """They may repeat, and a scalar takes any."""
    return sorted({normalize_axis(axis, x.data.ndim) for axis in axes.ints() if x.data.ndim})


@operator("MEAN", NUMBERS)
def mean(x: Tensor, axes: Tensor, *, keep_dims: bool = False, result: Grid) -> Traced:
    """On quantised data, the reduced axes have fixed sizes."""
    check_types(x, result)
    chosen = _axes(x, axes)
    count = product(x.shape[axis] for axis in chosen)
    if x.is_real:
        return reductions.mean(x.data, chosen, keep_dims)
    if not x.is_coded:
        total = reduce("add", x.data.astype(np.int64), chosen, keep_dims)
        return elementwise("div", total, count).astype(x.dtype)
    if not isinstance(count, int):
        raise UnsupportedError("a quantised mean needs axes of a fixed size")
    fraction, exponent = map(int, split_factor(x.scale / result.scale))
    shift = min(count.bit_length() - 1, 32, 31 + exponent)
    total = reduce("add", x.centered(np.int32), chosen, keep_dims)
    return coded(scale_by(total, (fraction << shift) // count, exponent - shift), result)


@operator("SUM", NUMBERS)
def total(x: Tensor, axes: Tensor, *, keep_dims: bool = False, result: Grid) -> Traced:
    check_types(x, result)
    if not x.is_coded:
        return reduce("add", x.data, _axes(x, axes), keep_dims)
    steps = reduce("add", x.centered(np.int32), _axes(x, axes), keep_dims)
    return recoded(steps, x.scale / result.scale, result)


def _reduction(function: str) -> Callable[..., Traced]:
    def compute(x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Traced:
        return reduce(function, x.data, _axes(x, axes), keep_dims)

    return compute


operator("REDUCE_MAX", NUMBERS)(_reduction("max"))
operator("REDUCE_MIN", NUMBERS)(_reduction("min"))
operator("REDUCE_PROD", PLAIN)(_reduction("mul"))
operator("REDUCE_ANY", ["bool"])(_reduction("max"))
operator("REDUCE_ALL", ["bool"])(_reduction("min"))


@operator("ARG_MAX", NUMBERS, typed_input=0)
def arg_max(x: Tensor, axis: Tensor, *, output_type: int = 0, result: Grid) -> Traced:
    return reductions.argmax(x.data, axis.ints()[0]).astype(result.dtype)


@operator("ARG_MIN", NUMBERS, typed_input=0)
def arg_min(x: Tensor, axis: Tensor, *, output_type: int = 0, result: Grid) -> Traced:
    return reductions.argmin(x.data, axis.ints()[0]).astype(result.dtype)


@operator("CUMSUM", (*PLAIN, "int8"))
def cumsum(
    x: Tensor, axis: Tensor, *, exclusive: bool = False, reverse: bool = False, result: Grid
) -> Traced:
    check_types(x, result)
    (along,), terms = axis.ints(), x.centered() if x.is_coded else x.data
    y = reductions.cumsum(flip(terms, along) if reverse else terms, along, exclusive)
    y = coded_sum(y, x, result) if x.is_coded else y
    return flip(y, along) if reverse else y


@operator("TOPK_V2", NUMBERS)
def top_k(x: Tensor, count: Tensor) -> list[Traced]:
    values, indices = sorting.top_k(x.data, to_dim(count.data))
    return [values, indices.astype(np.int32)]
