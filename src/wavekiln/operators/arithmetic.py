"""Elementwise functions beyond Python's operators."""

import math
from collections.abc import Callable

import numpy as np

from wavekiln.ir import DType
from wavekiln.operators.traced import (
    Number,
    Operand,
    Traced,
    align,
    apply,
    common_dtype,
    elementwise,
    lift,
    promote,
)
from wavekiln.primitives import Elementwise
from wavekiln.primitives.known import known_value

HIGHEST_MULTIPLIED_POWER = 8
HUGE = 2.0**28  # from here on, x * x + 1 is x * x even in double precision


def _real_function(function: str) -> Callable[[Operand], Traced]:
    def compute(x: Operand) -> Traced:
        x = lift(x)
        return elementwise(function, x.astype(np.result_type(x.dtype, np.float16)))

    return compute


sqrt = _real_function("sqrt")
exp = _real_function("exp")
expm1 = _real_function("expm1")
log = _real_function("log")
log1p = _real_function("log1p")
tanh = _real_function("tanh")
sigmoid = _real_function("sigmoid")
erf = _real_function("erf")
sin = _real_function("sin")
cos = _real_function("cos")
tan = _real_function("tan")
arcsin = _real_function("asin")
arccos = _real_function("acos")
arctan = _real_function("atan")
floor = _real_function("floor")
ceil = _real_function("ceil")
rint = _real_function("rint")


def maximum(a: Operand, b: Operand) -> Traced:
    return elementwise("max", a, b)


def minimum(a: Operand, b: Operand) -> Traced:
    return elementwise("min", a, b)


def clip(a: Operand, a_min: "Operand | None", a_max: "Operand | None") -> Traced:
    a = Traced(lift(a).value)
    result = a.astype(common_dtype(a, *(bound for bound in (a_min, a_max) if bound is not None)))
    for function, bound in (("max", a_min), ("min", a_max)):
        if bound is not None:
            result = elementwise(function, result, _within_range(function, bound, result.dtype))
    return result


def _within_range(function: str, bound: Operand, dtype: DType) -> Operand:
    """A Python integer that lies beyond the dtype, on the side where it clips nothing, moves in."""
    if dtype.kind not in "iu":
        return bound
    pick, end = (max, np.iinfo(dtype).min) if function == "max" else (min, np.iinfo(dtype).max)
    if isinstance(bound, Number) and bound.dtype.kind in "iu":
        own = np.iinfo(bound.dtype)
        moved = elementwise(function, Traced(bound.value), min(max(end, own.min), own.max))
        return Number(moved.value, pick(bound.example, end))
    return pick(bound, end) if isinstance(bound, int) else bound


def where(condition: Operand, a: Operand, b: Operand) -> Traced:
    return apply(Elementwise("where"), *align(lift(condition, bool), *promote(a, b)))


def power(base: Traced, exponent: Traced) -> Traced:
    """Common constant exponents become products, square roots and reciprocals."""
    known = known_value(exponent.value) if exponent.size == 1 else None
    base, exponent = align(*promote(base, exponent))
    if known is None or known.dtype == object:
        return base**exponent
    number, is_real = known.item(), base.dtype.kind == "f"
    if is_real and abs(number) == 0.5:
        return sqrt(base) if number > 0 else 1 / sqrt(base)
    if number in range(1, HIGHEST_MULTIPLIED_POWER + 1):
        return _multiplied(base, int(number))
    return _multiplied(1 / base, -int(number)) if is_real and number in (-1, -2) else base**exponent


def _multiplied(x: Traced, times: int) -> Traced:
    if times == 1:
        return x
    half = _multiplied(x, times // 2)
    return half * half * x if times % 2 else half * half


def sign(x: Traced) -> Traced:
    return minimum(x, 1) if x.dtype.kind == "u" else where(x > 0, 1, where(x < 0, -1, x))


def isnan(x: Traced) -> Traced:
    return x != x


def isinf(x: Traced) -> Traced:
    return abs(x) == math.inf


def isfinite(x: Traced) -> Traced:
    return abs(x) < math.inf


def sinh(x: Traced) -> Traced:
    # Half the argument, so that nothing overflows before the result does.
    up, down = expm1(x * 0.5), expm1(x * -0.5)
    return (up - down) * ((up + down) * 0.5 + 1)


def cosh(x: Traced) -> Traced:
    root = exp(abs(x) * 0.5)
    return root * 0.5 * root + 0.5 / root / root


def arcsinh(x: Traced) -> Traced:
    size = abs(x)
    near = log1p(size + size * size / (1 + sqrt(1 + size * size)))
    result = where(size > HUGE, log(size) + math.log(2), near)
    return where(x < 0, -result, where(x == 0, x, result))


def arccosh(x: Traced) -> Traced:
    return where(x > HUGE, log(x) + math.log(2), log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))


def arctanh(x: Traced) -> Traced:
    return (log1p(x) - log1p(-x)) * 0.5


def arctan2(y: Traced, x: Traced) -> Traced:
    y, x = promote(y, x)
    return elementwise("atan2", y, x.astype(np.result_type(x.dtype, np.float16)))


def hypot(a: Traced, b: Traced) -> Traced:
    longer, shorter = maximum(abs(a), abs(b)), minimum(abs(a), abs(b))
    ratio = shorter / where(longer == 0, 1, longer)
    return where(isinf(a) | isinf(b), math.inf, longer * sqrt(1 + ratio * ratio))


def logaddexp(a: Traced, b: Traced) -> Traced:
    distance = where(a == b, 0, abs(a - b))  # equal infinities would give NaN
    return maximum(a, b) + elementwise("softplus", -distance)
