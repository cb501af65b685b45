"""Arithmetic on elements that are known exactly, known only to be masked, or not known at all."""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from wavekiln.ir import DType
from wavekiln.primitives import Cast, Elementwise
from wavekiln.symbolic import Dim, Expression, bounds, dim_max, dim_min, is_at_least

# Adding this to a score masks it. One that could make up for it has no digits left for a softmax.
LOWEST_SCORE = -1e9
LEAST_SCALE = 1 / 64  # by which a masked score stays masked
LARGEST_WHOLE = 1 << 24  # floats up to here are taken for the integers that they are
FINEST_SCALE = 1 << 12
MOST_ATOMS = 32  # of a formula


class Unknown(enum.Enum):
    ORDINARY = enum.auto()  # a product, a weight, or what is made of those alone
    MASKED = enum.auto()  # so far below any ordinary score that the exponential is zero
    ANY = enum.auto()


@dataclass(frozen=True)
class Ratio:
    """A division of positions in floating point, on its way to being rounded."""

    dividend: Dim
    divisor: int


Element: TypeAlias = Dim | float | Ratio | Unknown


def is_masked(x: Element) -> bool:
    return x is Unknown.MASKED or (isinstance(x, float) and x <= LOWEST_SCORE)


def is_ordinary(x: Element) -> bool:
    if isinstance(x, Expression):
        return bounds(x)[0] > LOWEST_SCORE or all(abs(f) < LARGEST_WHOLE for _, f in x.terms)
    return x is not Unknown.ANY and not is_masked(x)


def either(choices: Sequence[Element]) -> Element:
    """What holds whichever of them it is."""
    if len(set(choices)) == 1:
        return choices[0]
    if choices and all(map(is_masked, choices)):
        return Unknown.MASKED
    return Unknown.ORDINARY if choices and all(map(is_ordinary, choices)) else Unknown.ANY


def converted(x: Element, dtype: DType) -> Element:
    if isinstance(x, int | float):
        number = (
            Cast(dtype).evaluate(np.array(x)).item()
            if abs(x) < 2**63 or isinstance(x, float)
            else None
        )
        if number is None:
            return Unknown.ANY
        is_whole = dtype.kind != "f" or (abs(number) <= LARGEST_WHOLE and number == int(number))
        return int(number) if is_whole else float(number)
    if isinstance(x, Ratio) and dtype.kind != "f":
        is_truncated = dtype.kind != "b" and is_at_least(x.dividend, 0)
        return converted(x.dividend // x.divisor, dtype) if is_truncated else Unknown.ANY
    if not isinstance(x, Expression) or dtype.name in ("int32", "int64", "float32", "float64"):
        return x
    low, high = bounds(x)
    if dtype.kind == "b":
        return 1 if low > 0 or high < 0 else x if (low, high) == (0, 1) else Unknown.ANY
    least, most = (-2048, 2048) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return x if least <= low and high <= most else Unknown.ANY


def result_of(function: str, operands: Sequence[Element], dtype: DType) -> Element:
    """Of an elementwise function; `dtype` is that of the operands."""
    if all(isinstance(x, int | float) for x in operands):
        result = Elementwise(function).evaluate(*(np.array(x, dtype) for x in operands))
        return converted(result.item(), result.dtype)
    dims = [x for x in operands if isinstance(x, int | Expression)]
    if len(dims) == len(operands):
        exact = _exact(function, dims[0], dims[-1], dtype)
        if exact is not None and not (
            isinstance(exact, Expression) and exact.atom_count > MOST_ATOMS
        ):
            return converted(exact, dtype)
    if dtype.kind != "f":
        return Unknown.ANY
    return _of_floats(function, operands[0], operands[-1])


def _exact(function: str, a: Dim, b: Dim, dtype: DType) -> Dim | Ratio | None:
    is_logic, is_real = dtype.kind == "b", dtype.kind == "f"
    match function:
        case "add":
            return a + b
        case "sub":
            return a - b
        case "mul":
            return a * b
        case "neg":
            return -a
        case "abs":
            return dim_max(a, -a)
        case "floor" | "ceil" | "rint":
            return a
        case "min" | "and" if is_logic or function == "min":
            return dim_min(a, b)
        case "max" | "or" if is_logic or function == "max":
            return dim_max(a, b)
        case "not" if is_logic:
            return 1 - a
        case "xor" if is_logic:
            return a + b - 2 * a * b
        case "le" | "lt":
            margin = b - a - (function == "lt")
            return 1 if is_at_least(margin, 0) else 0 if is_at_least(-1, margin) else None
        case "eq":
            low, high = bounds(a - b)
            return 1 if low == high == 0 else 0 if low > 0 or high < 0 else None
    if not isinstance(b, int) or b <= 0:
        return None
    if function == "div" and is_real:
        return Ratio(a, b)
    if function == "floordiv" or (function == "div" and is_at_least(a, 0)):
        return a // b
    return a % b if function == "mod" or (function == "fmod" and is_at_least(a, 0)) else None


def _of_floats(function: str, a: Element, b: Element) -> Element:
    if ratio := _of_ratio(function, a, b) or (
        function in ("add", "mul") and _of_ratio(function, b, a)
    ):
        return ratio
    match function, a:
        case "floor", Ratio(dividend, divisor):
            return dividend // divisor
        case "ceil", Ratio(dividend, divisor):
            return -(-dividend // divisor)
        case "exp", Unknown.MASKED:
            return 0
        case "log", _:
            return Unknown.ANY
    for own, other in [(a, b), (b, a)] if function in ("add", "mul", "max", "min") else [(a, b)]:
        if function in ("mul", "div") and own == 0:
            return 0
        if function in ("add", "sub", "min") and own == -math.inf:
            return own
        if function == "max" and is_ordinary(own):
            return Unknown.ORDINARY
        if is_masked(own) and _keeps_masked(function, other):
            return Unknown.MASKED
    return Unknown.ORDINARY if is_ordinary(a) and is_ordinary(b) else Unknown.ANY


def _of_ratio(function: str, a: Element, b: Element) -> Ratio | None:
    """The steps that keep a float whole wherever the fraction is."""
    match function, a, b:
        case "neg", Ratio(dividend, divisor), _:
            return Ratio(-dividend, divisor)
        case "add" | "sub", Ratio(dividend, divisor), int(whole):
            return Ratio(dividend + (whole if function == "add" else -whole) * divisor, divisor)
        case "mul", Expression() as length, float(factor) if (factor * FINEST_SCALE).is_integer():
            numerator, denominator = factor.as_integer_ratio()
            return Ratio(length * numerator, denominator) if denominator > 1 else None
    return None


def _keeps_masked(function: str, other: Element) -> bool:
    if isinstance(other, int | float):
        if function in ("mul", "div"):
            return other > 0 and (other if function == "mul" else 1 / other) >= LEAST_SCALE
        if function in ("add", "sub"):
            return (other if function == "add" else -other) <= LARGEST_WHOLE
    if function == "sub":
        return is_ordinary(other)
    return function in ("add", "min") or (function == "max" and is_masked(other))
