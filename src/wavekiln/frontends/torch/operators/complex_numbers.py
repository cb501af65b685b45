"""Complex numbers. Operators that only move or add elements serve them as they are."""

import math
from typing import Any

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.registry import OPERATORS, operator
from wavekiln.operators import arithmetic as maths
from wavekiln.operators.arithmetic import where
from wavekiln.operators.complex import TracedComplex as Complex
from wavekiln.operators.traced import Traced, align, lift


def _of(x: Any, like: Any) -> Complex:
    """`x` as a complex tensor, in the precision of `like` if it is a Python number."""
    if isinstance(x, Complex):
        return x
    dtype = like.real.dtype if isinstance(like, Complex) else like.dtype
    return Complex.of(x if isinstance(x, Traced) else lift(x, dtype))


def _joined(real: Traced, imag: Traced) -> Complex:
    real, imag = align(real, imag)
    shape = [a if b == 1 else b for a, b in zip(real.shape, imag.shape, strict=True)]
    return Complex(real.broadcast_to(shape), imag.broadcast_to(shape))


@operator("complex")
def from_parts(real: Traced, imag: Traced) -> Complex:
    return _joined(real, imag)


@operator("polar")
def polar(magnitude: Traced, phase: Traced) -> Complex:
    return Complex(magnitude * maths.cos(phase), magnitude * maths.sin(phase))


@operator("view_as_complex", "view_as_complex_copy")
def view_as_complex(pairs: Traced) -> Complex:
    return Complex.from_pairs(pairs)


@operator("view_as_real", "view_as_real_copy", is_complex=True)
def view_as_real(x: Complex) -> Traced:
    return x.pairs()


@operator("real", is_complex=True)
def real_part(x: Complex) -> Traced:
    return x.real


@operator("imag", is_complex=True)
def imaginary_part(x: Complex) -> Traced:
    return x.imag


@operator("conj", "_conj", "conj_physical", "_conj_physical", is_complex=True)
def conjugate(x: Complex) -> Complex:
    return x.conj()


@operator("abs", is_complex=True)
def magnitude(x: Complex) -> Traced:
    return abs(x)


@operator("angle", is_complex=True)
def phase(x: Complex) -> Traced:
    return maths.arctan2(x.imag, x.real)


@operator("sgn", is_complex=True)
def direction(x: Complex) -> Complex:
    size = abs(x)
    return x * where(size == 0, 0, 1 / size)


@operator("mul", promotion="result", is_complex=True)
def multiply(a: Any, b: Any) -> Complex:
    product: Complex = a * b if isinstance(a, Complex) else b * a
    return product


@operator("div", promotion="result", is_complex=True)
def divide(a: Any, b: Any, *, rounding_mode: None = None) -> Complex:
    if not isinstance(b, Complex):
        return Complex(a.real / b, a.imag / b)
    # Scaling first keeps the squares within range.
    scale = 1 / maths.maximum(abs(b.real), abs(b.imag))
    unit = b * scale
    return _of(a, b) * unit.conj() * (scale / (unit.real * unit.real + unit.imag * unit.imag))


@operator("reciprocal", is_complex=True)
def reciprocal(x: Complex) -> Complex:
    return divide(1, x)


@operator("exp", is_complex=True)
def exponential(x: Complex) -> Complex:
    return polar(maths.exp(x.real), x.imag)


@operator("log", is_complex=True)
def logarithm(x: Complex) -> Complex:
    return Complex(maths.log(abs(x)), phase(x))


@operator("sqrt", is_complex=True)
def square_root(x: Complex) -> Complex:
    return polar(maths.sqrt(abs(x)), phase(x) * 0.5)


@operator("pow", promotion="result", is_complex=True)
def power(base: Any, exponent: Any) -> Complex:
    if isinstance(exponent, int | float) and exponent in (1, 2, 3, 4):
        result: Complex = base if exponent == 1 else base * power(base, exponent - 1)
        return result
    base = _of(base, exponent)
    if isinstance(exponent, Complex):
        return exponential(logarithm(base) * exponent)
    return polar(abs(base) ** exponent, phase(base) * exponent)


@operator("sin", is_complex=True)
def sine(x: Complex) -> Complex:
    return Complex(maths.sin(x.real) * maths.cosh(x.imag), maths.cos(x.real) * maths.sinh(x.imag))


@operator("cos", is_complex=True)
def cosine(x: Complex) -> Complex:
    return Complex(maths.cos(x.real) * maths.cosh(x.imag), -maths.sin(x.real) * maths.sinh(x.imag))


@operator("eq", is_complex=True, promotion="common")
def are_equal(a: Any, b: Any) -> Traced:
    a, b = _of(a, b), _of(b, a)
    equal: Traced = (a.real == b.real) & (a.imag == b.imag)
    return equal


@operator("ne", is_complex=True, promotion="common")
def differ(a: Any, b: Any) -> Traced:
    return ~are_equal(a, b)


@operator("isnan", is_complex=True)
def is_nan(x: Complex) -> Traced:
    return maths.isnan(x.real) | maths.isnan(x.imag)


@operator("isinf", is_complex=True)
def is_infinite(x: Complex) -> Traced:
    return (abs(x.real) == math.inf) | (abs(x.imag) == math.inf)


@operator("add", promotion="result", is_complex=True)
def add(a: Any, b: Any, scale: Any = 1, *, alpha: Any = 1) -> Complex:
    for factor in (scale, alpha):
        b = b if isinstance(factor, int | float) and factor == 1 else _of(b, a) * factor
    if isinstance(a, Complex) and isinstance(b, Complex):
        return a + b
    whole, real = (a, b) if isinstance(a, Complex) else (b, a)
    return _joined(whole.real + real, whole.imag)


@operator("sub", promotion="result", is_complex=True)
def subtract(a: Any, b: Any, scale: Any = 1, *, alpha: Any = 1) -> Complex:
    return add(a, Complex(-b.real, -b.imag) if isinstance(b, Complex) else -b, scale, alpha=alpha)


@operator("rsub", promotion="result", is_complex=True)
def reverse_subtract(a: Any, b: Any, scale: Any = 1, *, alpha: Any = 1) -> Complex:
    return subtract(b, a, scale, alpha=alpha)


@operator("matmul", "mm", "bmm", "mv", "dot", is_complex=True)
def matrix_product(a: Complex, b: Complex) -> Complex:
    return Complex(a.real @ b.real - a.imag @ b.imag, a.real @ b.imag + a.imag @ b.real)


@operator("convolution", is_complex=True)
def convolution(
    x: Complex, weight: Complex, bias: Complex | None, *geometry: Any, site: Any
) -> Complex:
    def real(x: Traced, weight: Traced, bias: Traced | None = None) -> Traced:
        result: Traced = OPERATORS["convolution"].function(x, weight, bias, *geometry, site=site)
        return result

    offsets = (bias.real, bias.imag) if bias else (None, None)
    return Complex(
        real(x.real, weight.real, offsets[0]) - real(x.imag, weight.imag),
        real(x.real, weight.imag, offsets[1]) + real(x.imag, weight.real),
    )


@operator("to", "_to_copy", "type_as", is_complex=True)
def convert(x: Any, *options: Any, site: Any) -> Any:
    if isinstance(x, Complex) and site.dtype.kind == "b":
        raise UnsupportedError("compare a complex tensor with zero to get bools")
    return x
