"""Elementwise functions beyond Python's operators."""

from collections.abc import Callable

import numpy as np

from wavekiln.operators.traced import Operand, Traced, align, apply, elementwise, lift, promote
from wavekiln.primitives import Elementwise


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
    result = lift(a) if a_min is None else maximum(a, a_min)
    return result if a_max is None else minimum(result, a_max)


def where(condition: Operand, a: Operand, b: Operand) -> Traced:
    return apply(Elementwise("where"), *align(lift(condition, bool), *promote(a, b)))
