"""Arithmetic, comparisons and logic, element by element."""

import math
from collections.abc import Callable

import numpy as np

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.tflite.codes import (
    activated,
    check_symmetric,
    check_types,
    clamped,
    coded,
    coded_sum,
    exponent_of,
    recoded,
)
from wavekiln.frontends.tflite.registry import NUMBERS, PLAIN, QUANTIZED, REAL, SIGNED, operator
from wavekiln.frontends.tflite.tables import folded, look_up, tabulated
from wavekiln.frontends.tflite.tensors import Grid, Tensor
from wavekiln.operators import arithmetic
from wavekiln.operators.byte_sums import ByteSum, matching_sum
from wavekiln.operators.fixed_point import (
    inverse_root,
    multiply,
    normalized,
    one_over_one_plus,
    scale_by,
    scale_by_traced,
    shift_right,
    split_factor,
)
from wavekiln.operators.rescaling import rescale
from wavekiln.operators.traced import Traced, constant, elementwise

Binary = Callable[[Traced, Traced], Traced]


def _on_one_grid(a: Tensor, b: Tensor, shift: int) -> tuple[Traced, Traced, float]:
    """Both in steps of the returned scale over `2 ** shift`."""
    scale = 2 * max(a.scale, b.scale)

    def steps(x: Tensor) -> Traced:
        if shift and 2 * x.scale == scale:  # Halving an even number needs no rounding.
            return x.centered() * (1 << (shift - 1))
        return rescale(x.centered() * 2**shift, x.scale / scale)

    return steps(a), steps(b), scale


def _additive(function: Binary, sign: int) -> Callable[..., Traced]:
    def rescaled(a: Tensor, b: Tensor, result: Grid, activation: int) -> Traced:
        shift = 15 if result.dtype == np.int16 else 20
        left, right, scale = _on_one_grid(a, b, shift)
        return recoded(function(left, right), scale / (2**shift * result.scale), result, activation)

    def short_form(a: Tensor, b: Tensor, result: Grid, activation: int) -> ByteSum | None:
        codes = (np.arange(256) + np.iinfo(result.dtype).min).astype(result.dtype)
        rows = Tensor(a.declaration, constant(codes[:, None]))
        table = folded(rescaled(rows, Tensor(b.declaration, constant(codes)), result, activation))
        return matching_sum(codes, table, (a.scale / result.scale, sign * b.scale / result.scale))

    def add(
        a: Tensor,
        b: Tensor,
        *,
        fused_activation_function: int = 0,
        pot_scale_int16: bool = False,
        result: Grid,
    ) -> Traced:
        check_types(a, b, result)
        if not result.is_coded:
            return activated(function(a.data, b.data), fused_activation_function)
        check_symmetric(a, b, result)
        is_wide = result.dtype == np.int16
        powers = [n for x in (a, b, result) if (n := exponent_of(x.scale)) is not None]
        if is_wide and pot_scale_int16 and len(powers) == 3:
            if max(powers[:2]) != powers[2]:
                raise UnsupportedError("of scales that are powers of two, one must be the result's")
            left, right = (
                shift_right(x.centered(np.int64), min(powers[2] - power, 31))
                for x, power in zip((a, b), powers, strict=False)
            )
            return coded(function(left, right), result, fused_activation_function)
        if not is_wide and (short := short_form(a, b, result, fused_activation_function)):
            return short(a.data, b.data).astype(result.dtype)
        return rescaled(a, b, result, fused_activation_function)

    return add


operator("ADD", NUMBERS)(_additive(lambda a, b: a + b, 1))
operator("SUB", NUMBERS)(_additive(lambda a, b: a - b, -1))


@operator("MUL", NUMBERS)
def mul(a: Tensor, b: Tensor, *, fused_activation_function: int = 0, result: Grid) -> Traced:
    check_types(a, b, result)
    if not result.is_coded:
        return activated(a.data * b.data, fused_activation_function)
    factor = a.scale * b.scale / result.scale
    return recoded(a.centered() * b.centered(), factor, result, fused_activation_function)


@operator("DIV", (*QUANTIZED, "int32"))
def div(a: Tensor, b: Tensor, *, fused_activation_function: int = 0, result: Grid) -> Traced:
    """A quantised divisor of zero counts as one step; LiteRT stops. A quotient below half a step
    is zero, also where LiteRT shifts by more than 31 bits and gives any code.
    """
    check_types(a, b, result)
    if not result.is_coded:
        return activated(elementwise("div", a.data, b.data), fused_activation_function)
    check_symmetric(a, b, result)
    dividend, divisor = a.centered(np.int64), b.centered(np.int64)
    dividend = arithmetic.where(divisor < 0, -dividend, dividend)
    top, zeros = normalized(arithmetic.maximum(abs(divisor), 1))
    # The dividend fills all bits but the sign's, and the reciprocal lies between a half and one.
    headroom = normalized(2 * (dividend ^ (dividend >> 63)) + 1)[1]
    quotient = multiply(one_over_one_plus(top - 2**31), dividend << headroom)
    fraction, exponent = map(int, split_factor(a.scale / (b.scale * result.scale)))
    shift = arithmetic.maximum(exponent - 31 + zeros - headroom, -62)
    steps = scale_by_traced(quotient, constant(fraction, np.int64), arithmetic.minimum(shift, 0))
    return coded(steps, result, fused_activation_function)


@operator("SQUARED_DIFFERENCE", (*SIGNED, "int32"))
def squared_difference(a: Tensor, b: Tensor, *, result: Grid) -> Traced:
    check_types(a, b, result)
    if not result.is_coded:
        difference = a.data - b.data
        return difference * difference
    check_symmetric(a, b, result)
    shift = 0 if result.dtype == np.int16 else 7
    left, right, scale = _on_one_grid(a, b, shift)
    difference = left - right
    return recoded(difference * difference, scale**2 / (4**shift * result.scale), result)


@operator("ABS", (*REAL, "int8", "int16", "int32"))
def absolute(x: Tensor, *, result: Grid) -> Traced:
    check_types(x, result)
    if not x.is_coded:
        return abs(x.data)
    return recoded(abs(x.centered()), x.scale / result.scale, result)


@operator("LOG", SIGNED)
def log(x: Tensor, *, result: Grid) -> Traced:
    check_types(x, result)
    if x.is_real:
        return arithmetic.log(x.data)
    lowest = float(result.single_scale * (np.iinfo(result.dtype).min - result.zero))
    return tabulated(x, result, lambda point: math.log(point) if point > 0 else lowest)


@operator("SQRT", SIGNED)
def sqrt(x: Tensor, *, result: Grid) -> Traced:
    """A negative code counts as zero; LiteRT stops. In int16, it takes a table of 64 KiB."""
    check_types(x, result)
    if x.is_real:
        return arithmetic.sqrt(x.data)
    points = x.single_scale * np.arange(np.iinfo(x.dtype).max - x.zero + 1, dtype=np.float32)
    steps = np.minimum(np.sqrt(points) / result.single_scale, 2**16).astype(np.int32)
    table = folded(clamped(constant(steps + result.zero), result))
    return look_up(table, arithmetic.maximum(x.centered(), 0))


@operator("RSQRT", SIGNED)
def rsqrt(x: Tensor, *, result: Grid) -> Traced:
    """A negative code gives the largest code, as zero does; LiteRT stops."""
    check_types(x, result)
    if x.is_real:
        return 1 / arithmetic.sqrt(x.data)
    if x.dtype == np.int16:
        top = result.single_scale * 32767
        return tabulated(x, result, lambda v: float(1 / np.sqrt(np.float32(v)) if v > 0 else top))
    places, steps = 20, np.arange(-128, 128) - x.zero
    root, count = inverse_root(constant(steps))
    roots = scale_by_traced(constant(1), root, places - count)
    fraction, exponent = split_factor(1 / (np.sqrt(x.scale) * result.scale))
    table = folded(coded(scale_by(roots, fraction, exponent - places), result))
    return look_up(np.where(steps > 0, table, np.int8(127)), x.data.astype(np.int32) + 128)


@operator("ADD_N", (*REAL, "int8", "int32"))
def add_n(first: Tensor, *others: Tensor, result: Grid) -> Traced:
    """In int8, all terms have one scale and zero point."""
    check_types(first, *others, result)
    if not result.is_coded:
        return sum((x.data for x in others), first.data)
    if any((x.scale, x.zero) != (first.scale, first.zero) for x in others):
        raise UnsupportedError("in int8, its terms must have one scale and zero point")
    return coded_sum(sum((x.centered() for x in others), first.centered()), first, result)


def _comparison(function: Binary) -> Callable[..., Traced]:
    def compare(a: Tensor, b: Tensor) -> Traced:
        check_types(a, b)
        if not a.is_coded:
            return function(a.data, b.data)
        return function(*(rescale(x.centered() << 8, x.scale) for x in (a, b)))

    return compare


_COMPARISONS: dict[str, Binary] = {
    "EQUAL": lambda a, b: a == b,
    "NOT_EQUAL": lambda a, b: a != b,
    "LESS": lambda a, b: a < b,
    "LESS_EQUAL": lambda a, b: a <= b,
    "GREATER": lambda a, b: a > b,
    "GREATER_EQUAL": lambda a, b: a >= b,
}
for _name, _relation in _COMPARISONS.items():
    operator(_name, (*PLAIN, "int8", "uint8", "bool"), typed_input=0)(_comparison(_relation))


def _plain(function: Callable[..., Traced]) -> Callable[..., Traced]:
    def compute(*operands: Tensor) -> Traced:
        check_types(*operands)
        return function(*(x.data for x in operands))

    return compute


_PLAIN: dict[str, tuple[Callable[..., Traced], tuple[str, ...]]] = {
    "ATAN2": (arithmetic.arctan2, REAL),
    "BITWISE_XOR": (lambda a, b: a ^ b, (*QUANTIZED[1:], "int32", "uint16", "uint32")),
    "CEIL": (arithmetic.ceil, REAL),
    "COS": (arithmetic.cos, REAL),
    "FLOOR": (arithmetic.floor, REAL),
    "FLOOR_DIV": (lambda a, b: arithmetic.floor(a / b) if a.dtype.kind == "f" else a // b, PLAIN),
    "FLOOR_MOD": (lambda a, b: a % b, PLAIN),
    "LOGICAL_AND": (lambda a, b: a & b, ("bool",)),
    "LOGICAL_NOT": (lambda x: ~x, ("bool",)),
    "LOGICAL_OR": (lambda a, b: a | b, ("bool",)),
    "MAXIMUM": (arithmetic.maximum, NUMBERS),
    "MINIMUM": (arithmetic.minimum, NUMBERS),
    "NEG": (lambda x: -x, PLAIN),
    "POW": (arithmetic.power, (*REAL, "int32")),
    "ROUND": (arithmetic.rint, REAL),
    "SIGN": (arithmetic.sign, (*REAL, "int32")),
    "SIN": (arithmetic.sin, REAL),
    "SQUARE": (lambda x: x * x, REAL),
}
for _name, (_function, _types) in _PLAIN.items():
    operator(_name, _types)(_plain(_function))


@operator("SELECT_V2")
def select_v2(condition: Tensor, a: Tensor, b: Tensor) -> Traced:
    check_types(a, b)
    return arithmetic.where(condition.data, a.data, b.data)


@operator("SELECT")
def select(condition: Tensor, a: Tensor, b: Tensor) -> Traced:
    leading = condition.data.reshape(*condition.shape, *[1] * (a.data.ndim - condition.data.ndim))
    return select_v2(Tensor(condition.declaration, leading), a, b)
