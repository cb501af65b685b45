"""Elementwise operators whose dtypes NumPy chooses in its own way."""

import functools
import math
from collections.abc import Callable

import numpy as np

from wavekiln.operators import arithmetic
from wavekiln.operators.precision import widened
from wavekiln.operators.traced import Operand, Traced, common_dtype, elementwise, lift


def in_floats(function: Callable[..., Traced]) -> Callable[..., Traced]:
    """A formula of several steps, for any dtype. It rounds to half precision only at the end."""

    @functools.wraps(function)
    def compute(*operands: Traced) -> Traced:
        dtype = np.result_type(common_dtype(*operands), np.float16)
        return function(*(widened(x.astype(dtype)) for x in operands)).astype(dtype)

    return compute


def keeping_integers(function: Callable[[Traced], Traced]) -> Callable[[Traced], Traced]:
    @functools.wraps(function)
    def compute(x: Traced) -> Traced:
        return function(x) if x.dtype.kind == "f" else Traced(x.value)

    return compute


def on_truth(function: Callable[..., Traced]) -> Callable[..., Traced]:
    @functools.wraps(function)
    def compute(*operands: Traced) -> Traced:
        return function(*(x.astype(bool) for x in operands))

    return compute


def clip(a: Traced, a_min: "Operand | None" = None, a_max: "Operand | None" = None) -> Traced:
    """Limits each element to the closed range between the bounds. None is no bound."""
    return arithmetic.clip(a, a_min, a_max)


def where(condition: Traced, x: Traced, y: Traced) -> Traced:
    return arithmetic.where(condition, x, y)


def fmod(a: Traced, b: Traced) -> Traced:
    return elementwise("fmod", a, b)


def square(x: Traced) -> Traced:
    x = lift(x, np.int8) if x.dtype.kind == "b" else x
    return x * x


def trunc(x: Traced) -> Traced:
    return arithmetic.where(x < 0, arithmetic.ceil(x), arithmetic.floor(x))


def log2(x: Traced) -> Traced:
    return _logarithm(x, 2)


def log10(x: Traced) -> Traced:
    return _logarithm(x, 10)


def _logarithm(x: Traced, base: int) -> Traced:
    """Exact at the powers of the base, so that `floor` of the result counts digits."""
    estimate = arithmetic.log(x.astype(np.float64)) / math.log(base)
    whole = arithmetic.rint(estimate)
    return arithmetic.where(base**whole == x, whole, estimate)
