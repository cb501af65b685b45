"""Elementwise arithmetic, comparisons and logic."""

import math
import operator as python
from collections.abc import Callable
from typing import Any

import numpy as np

from wavekiln.frontends.torch.registry import Site, operator
from wavekiln.operators import arithmetic as maths
from wavekiln.operators.arithmetic import isnan, maximum, minimum, where
from wavekiln.operators.traced import Operand, Traced, elementwise, lift

FRACTION_DEPTH = 30  # This many terms give erfc in double precision from 2 on.


def _on_tensors(function: Callable[..., Traced]) -> Callable[..., Traced]:
    """Lets a function of tensors take Python numbers too."""

    def call(*operands: Operand, site: Site) -> Traced:
        dtype = next((x.dtype for x in operands if isinstance(x, Traced)), site.dtype)
        return function(*(lift(x, dtype) for x in operands))

    return call


def _with_sign_bit(x: Traced) -> Traced:
    return (x < 0) | (1 / x < 0) if x.dtype.kind == "f" else x < 0


def _rounding(function: Callable[[Traced], Traced]) -> Callable[[Traced], Traced]:
    return lambda x: function(x) if x.dtype.kind == "f" else x


def _truncated(x: Traced) -> Traced:
    return where(x < 0, maths.ceil(x), maths.floor(x))


_OF_THE_RESULTS_TYPE: dict[str, Callable[..., Traced]] = {
    **{name: getattr(maths, name) for name in ("sqrt", "exp", "expm1", "log", "log1p", "erf")},
    **{name: getattr(maths, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "sigmoid": maths.sigmoid,
    **{name: getattr(maths, name) for name in ("hypot", "logaddexp", "maximum", "minimum")},
    **{
        f"a{name}": getattr(maths, f"arc{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    "floor": _rounding(maths.floor),
    "ceil": _rounding(maths.ceil),
    "trunc": _rounding(_truncated),
    "round": _rounding(maths.rint),
    "abs": abs,
    "mul": python.mul,
    "remainder": python.mod,
    "floor_divide": python.floordiv,
    "fmod": lambda a, b: elementwise("fmod", a, b),
    "pow": maths.power,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / maths.sqrt(x),
    "exp2": lambda x: 2.0**x,
    "log2": lambda x: maths.log(x) / math.log(2),
    "log10": lambda x: maths.log(x) / math.log(10),
    "clamp_min": maximum,
    "clamp_max": minimum,
    "fmax": lambda a, b: where(isnan(a), b, where(isnan(b), a, maximum(a, b))),
    "fmin": lambda a, b: where(isnan(a), b, where(isnan(b), a, minimum(a, b))),
    "copysign": lambda a, b: where(_with_sign_bit(b), -abs(a), abs(a)),
    "ldexp": lambda a, b: a * 2.0**b,
    "angle": lambda x: where(isnan(x), x, where(x < 0, lift(math.pi, x.dtype), 0)),
    "bitwise_not": python.invert,
    "bitwise_and": python.and_,
    "bitwise_or": python.or_,
    "bitwise_xor": python.xor,
    **dict.fromkeys(("bitwise_left_shift", "__lshift__"), python.lshift),
    **dict.fromkeys(("bitwise_right_shift", "__rshift__"), python.rshift),
    **dict.fromkeys(("sign", "sgn"), lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)),
}
_OF_THEIR_OWN_TYPE: dict[str, Callable[..., Traced]] = {
    "isnan": isnan,
    "isinf": lambda x: maths.isinf(x) if x.dtype.kind == "f" else isnan(x),
    "signbit": _with_sign_bit,
    "logical_not": lambda x: ~x.astype(bool),
    "logical_and": lambda a, b: a.astype(bool) & b.astype(bool),
    "logical_or": lambda a, b: a.astype(bool) | b.astype(bool),
    "logical_xor": lambda a, b: a.astype(bool) ^ b.astype(bool),
}


def _comparison(function: Callable[[Any, Any], Traced]) -> Callable[..., Traced]:
    return lambda a, b: function(a, b)


for _name, _function in _OF_THE_RESULTS_TYPE.items():
    operator(_name, promotion="result")(_on_tensors(_function))
for _name, _function in _OF_THEIR_OWN_TYPE.items():
    operator(_name)(_function)
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    operator(_name, promotion="common")(_comparison(getattr(python, _name)))


def _scaled(x: Any, factor: Any) -> Any:
    return x if isinstance(factor, int | float) and factor == 1 else x * factor


@operator("add", promotion="result")
def add(a: Traced, b: Operand, scale: float = 1, *, alpha: float = 1) -> Traced:
    return elementwise("add", a, _wrapped(_scaled(_scaled(b, scale), alpha), a))


@operator("sub", promotion="result")
def subtract(a: Traced, b: Operand, scale: float = 1, *, alpha: float = 1) -> Traced:
    return elementwise("sub", a, _wrapped(_scaled(_scaled(b, scale), alpha), a))


@operator("rsub", promotion="result")
def reverse_subtract(a: Traced, b: Operand, scale: float = 1, *, alpha: float = 1) -> Traced:
    return elementwise("sub", _wrapped(b, a), _scaled(_scaled(a, scale), alpha))


def _wrapped(operand: Any, other: Traced) -> Any:
    """An integer that the tensor's type cannot hold wraps around, as in PyTorch."""
    if isinstance(operand, int) and other.dtype.kind in "iub":
        return np.array(operand).astype(other.dtype)
    return operand


@operator("neg", is_linear=True)
def negate(x: Traced) -> Traced:
    return -x


@operator("div", promotion="result")
def divide(a: Traced, b: Operand, *, rounding_mode: str | None = None) -> Traced:
    if rounding_mode == "floor":
        return a // b
    quotient = elementwise("div", a, b)
    return _truncated(quotient) if rounding_mode and quotient.dtype.kind == "f" else quotient


@operator("round.decimals", promotion="result")
def round_to_decimals(x: Traced, *, decimals: int) -> Traced:
    scale = 10.0 ** abs(decimals)
    return maths.rint(x * scale) / scale if decimals >= 0 else maths.rint(x / scale) * scale


@operator("clamp", promotion="result")
def clamp(x: Traced, low: "Operand | None", high: "Operand | None") -> Traced:
    return maths.clip(x, low, high)


@operator("where.self", is_linear=True)
def choose(condition: Traced, a: Traced, b: Traced, *, site: Site) -> Traced:
    return where(condition, a.astype(site.dtype), b.astype(site.dtype))


@operator("masked_fill", is_linear=True)
def masked_fill(x: Traced, mask: Traced, value: Operand) -> Traced:
    return where(mask, lift(value).astype(x.dtype), x)


@operator("lerp", promotion="result")
def lerp(start: Traced, end: Traced, weight: Operand) -> Traced:
    # This form is exact at both ends.
    share, distance = lift(weight, start.dtype), end - start
    return where(abs(share) < 0.5, start + share * distance, end - distance * (1 - share))


@operator("erfc", promotion="result")
def erfc(x: Traced) -> Traced:
    # Far out, 1 - erf(x) has no digits left, so Laplace's continued fraction takes over.
    wide = x.astype(np.float64)
    far = denominator = maximum(wide, 2)
    for term in range(FRACTION_DEPTH, 0, -1):
        denominator = far + term / 2 / denominator
    tail = maths.exp(-far * far) / (denominator * math.sqrt(math.pi))
    return where(wide > 2, tail, 1 - maths.erf(wide))
