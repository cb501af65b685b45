"""New tensors, copies, and the way between tensors and Python numbers."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from wavekiln.frontends.torch.registry import Site, operator
from wavekiln.operators.arithmetic import ceil
from wavekiln.operators.complex import TracedComplex
from wavekiln.operators.reductions import reduce
from wavekiln.operators.shapes import diagonals, full
from wavekiln.operators.sizes import iota, measure
from wavekiln.operators.traced import Operand, Traced, lift
from wavekiln.symbolic import Dim, ceil_divide, dim_max


@operator("zeros", "empty", is_linear=True)
def zeros(shape: Sequence[Dim], *, site: Site) -> Traced:
    return full(shape, 0, site.dtype)


@operator("empty_strided", "empty_permuted", is_linear=True)
def empty_with_layout(shape: Sequence[Dim], layout: object, *, site: Site) -> Traced:
    return full(shape, 0, site.dtype)


@operator("ones", is_linear=True)
def ones(shape: Sequence[Dim], *, site: Site) -> Traced:
    return full(shape, 1, site.dtype)


@operator("full", is_linear=True)
def filled(shape: Sequence[Dim], value: Operand, *, site: Site) -> Traced:
    return lift(value).astype(site.dtype).broadcast_to(shape)


@operator("scalar_tensor", is_linear=True)
def scalar_tensor(value: Operand) -> Traced:
    return lift(value)


def _like(value: Any) -> Any:
    def make(x: Any, given: Any = value, *, site: Site) -> Any:
        return new(x, x.shape, given, site=site)

    return make


def _new(value: Any) -> Any:
    return lambda x, shape, *layout, site: new(x, shape, value, site=site)


def new(x: Any, shape: Sequence[Dim], value: Any, *, site: Site) -> Any:
    if isinstance(value, complex):
        return TracedComplex(*(filled(shape, part, site=site) for part in (value.real, value.imag)))
    if isinstance(value, TracedComplex):
        return TracedComplex(value.real.broadcast_to(shape), value.imag.broadcast_to(shape))
    return filled(shape, value, site=site)


for _is_complex in (False, True):
    operator("zeros_like", "empty_like", "zero", is_complex=_is_complex)(_like(0))
    operator("ones_like", "full_like", "fill", is_complex=_is_complex)(_like(1))
    operator("new_zeros", "new_empty", "new_empty_strided", is_complex=_is_complex)(_new(0))
    operator("new_ones", is_complex=_is_complex)(_new(1))
    operator("new_full", is_complex=_is_complex)(new)


@operator("arange")
def arange(*limits: Any, site: Site) -> Traced:
    start, end, step = (*[0] * (len(limits) == 1), *limits, 1)[:3]
    count = _count(start, end, step)
    if site.dtype.kind != "f" or not any(isinstance(x, float | Traced) for x in (start, step)):
        return iota(count) * lift(step, np.int64) + lift(start, np.int64)
    return iota(count).astype(np.float64) * step + start


def _count(start: Any, end: Any, step: Any) -> Dim:
    start, end = (int(x) if isinstance(x, float) and x.is_integer() else x for x in (start, end))
    distance = end - start
    if isinstance(step, int | float) and not isinstance(distance, float | Traced):
        stride = Fraction(step)
        if stride.denominator <= 1024:  # Division by such a float is exact where it matters.
            sign = 1 if stride > 0 else -1
            return dim_max(
                ceil_divide(sign * distance * stride.denominator, abs(stride.numerator)), 0
            )
    return measure(ceil(lift(distance, np.float64) / lift(step, np.float64)), 0, math.inf)


@operator("eye")
def eye(rows: Dim, columns: Dim | None = None) -> Traced:
    return diagonals((rows, rows if columns is None else columns)) == 0


@operator("clone", "contiguous", "alias", "detach", "lift_fresh", "lift_fresh_copy", is_linear=True)
@operator("resolve_conj", "resolve_neg", is_linear=True)
def same(x: Traced) -> Traced:
    return x


@operator("to", "_to_copy", "type_as")
def convert(x: Traced, *options: Any) -> Traced:
    return x


@operator("copy", is_linear=True)
def copy(x: Traced, source: Traced, is_async: bool = False) -> Traced:
    while source.ndim > x.ndim:
        source = source[0]
    return source.broadcast_to(x.shape)


@operator("item", "_local_scalar_dense", "is_nonzero")
def item(x: Traced) -> Traced:
    return x


@operator("_is_all_true")
def is_all_true(x: Traced) -> Traced:
    return reduce("min", x)


@operator("_is_any_true")
def is_any_true(x: Traced) -> Traced:
    return reduce("max", x)


@operator("allclose")
def are_close(a: Traced, b: Traced, rtol: float, atol: float, equal_nan: bool) -> Traced:
    is_close = (a == b) | ((abs(a - b) <= atol + rtol * abs(b)) & (abs(b) < np.inf))
    return reduce("min", is_close | ((a != a) & (b != b)) if equal_nan else is_close)


@operator("equal")
def equal(a: Traced, b: Traced, *, site: Site) -> Traced:
    if a.ndim != b.ndim:
        return lift(False)
    for axis, (own, other) in enumerate(zip(a.shape, b.shape, strict=True)):
        is_same = site.examples[0].shape[axis] == site.examples[1].shape[axis]
        if not site.conditions.decide(-dim_max(own - other, other - own), is_same):
            return lift(False)
    return reduce("min", a == b)


@operator("_assert_tensor_metadata", "_assert_async", "_assert_scalar", "_linalg_check_errors")
@operator("sym_constrain_range", "sym_constrain_range_for_size", "_print")
def assertion(*arguments: Any, min: Any = None, max: Any = None, msg: Any = None) -> None:
    """These compute nothing, and are left out."""
