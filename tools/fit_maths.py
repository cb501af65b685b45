"""Derives every coefficient and constant of the C maths: `python tools/fit_maths.py`.

Writes src/wavekiln/codegen/maths/fitted.c and prints each fit's error in exact arithmetic.
"""

import math
import textwrap
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.polynomial.polynomial import polyval, polyvander
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
Singles = NDArray[np.float32]
Function = Callable[[Doubles], Doubles]

OUTPUT = Path(__file__).parents[1] / "src/wavekiln/codegen/maths/fitted.c"
CONSTANT_BITS = 1400


def nodes(low: float, high: float) -> Doubles:
    """Chebyshev nodes, which crowd the ends as a minimax error's extremes do."""
    count = 2000
    cosines: Doubles = np.cos(np.pi * (np.arange(count) + 0.5) / count)
    return low + (high - low) * (1 - cosines) / 2


def fit(z: Doubles, y: Doubles, at_zero: float, degrees: tuple[int, int]) -> list[Singles]:
    """P and Q with P(0) = at_zero and Q(0) = 1 that minimise the largest relative error of P/Q.

    Each round solves P - y Q = 0 by least squares, divided by the last Q, and then moves weight
    to where the error is largest (Lawson's iteration).
    """
    top, bottom = degrees
    basis = np.hstack([polyvander(z, top)[:, 1:], -y[:, None] * polyvander(z, bottom)[:, 1:]])
    weights, denominator = np.ones_like(z), np.ones_like(z)
    for _ in range(400):
        row_scale = np.sqrt(weights) / (y * denominator)
        rows = basis * row_scale[:, None]
        norms = np.linalg.norm(rows, axis=0)
        solution = np.linalg.lstsq(rows / norms, (y - at_zero) * row_scale)[0] / norms
        p, q = np.append(at_zero, solution[:top]), np.append(1.0, solution[top:])
        denominator = polyval(z, q)
        error = np.abs(polyval(z, p) / denominator / y - 1)
        weights *= np.sqrt(error)
        weights /= weights.max()
    print(f"degrees {degrees}: relative error {error.max():.2e}")
    return [p.astype(np.float32), q.astype(np.float32)]


def fused_horner(z: Singles, coefficients: Singles) -> Singles:
    total = np.zeros_like(z)
    for coefficient in coefficients[::-1]:
        total = (total.astype(np.float64) * z + coefficient).astype(np.float32)
    return total


def first_input_reaching_one(p: Singles, q: Singles) -> np.float32:
    """Searches every float for where x P(x^2) / Q(x^2), rounded as in the C, reaches 1."""
    low, high = np.array([2, 16], np.float32).view(np.int32)
    x = np.arange(low, high, dtype=np.int32).view(np.float32)
    y = x * fused_horner(x * x, p) / fused_horner(x * x, q)
    first = np.argmax(y >= 1)
    if y[first] != 1:
        raise ArithmeticError("the fit does not pass through exactly 1; change its range")
    return np.float32(x[first])


def polynomial_source(name: str, coefficients: Singles) -> str:
    highest, *rest = (f"$v_splat({coefficient!s}f)" for coefficient in coefficients[::-1])
    steps = "".join(f"    sum = $v_fma(sum, z, {constant});\n" for constant in rest)
    body = f"    $vfloat sum = {highest};\n{steps}    return sum;\n"
    return f"$WK_VECTOR $vfloat $v_{name}($vfloat z) {{\n{body}}}"


def polynomial(name: str, z: Doubles, y: Doubles, degree: int, at_zero: float = 1.0) -> str:
    print(name, end=", ")
    return polynomial_source(f"{name}_polynomial", fit(z, y, at_zero, (degree, 0))[0])


def saturating(
    name: str, function: Function, slope: float, reach: float, degrees: tuple[int, int]
) -> Iterator[str]:
    """An odd function that tends to 1, as x P(x^2) / Q(x^2)."""
    print(name, end=", ")
    x = nodes(0, reach)
    p, q = fit(x * x, function(x) / x, slope, degrees)
    yield f"static const float wk_{name}_limit = {first_input_reaching_one(p, q)!s}f;"
    yield polynomial_source(f"{name}_numerator", p)
    yield polynomial_source(f"{name}_denominator", q)


def odd_series(inverse: int, sign: int) -> Fraction:
    """atanh(1 / inverse) for sign 1 and atan(1 / inverse) for sign -1."""
    one = 1 << CONSTANT_BITS
    terms = (sign**k * (one // (inverse ** (2 * k + 1) * (2 * k + 1))) for k in range(500))
    return Fraction(sum(terms), one)


def parts(name: str, value: Fraction, c_type: str, widths: list[int]) -> str:
    """Splits a constant into parts of so few bits that small multiples of them are exact."""
    lines = []
    for index, width in enumerate(widths):
        unit = Fraction(2) ** (math.frexp(value)[1] - width)
        part = value // unit * unit
        value -= part
        literal = f"{np.float32(part)!s}f" if c_type == "float" else repr(float(part))
        lines.append(f"static const {c_type} wk_{name}_part{index} = {literal};")
    return "\n".join(lines)


def two_over_pi_source(pi: Fraction) -> str:
    words = (math.floor(2 / pi * Fraction(2) ** (32 * index)) % 2**32 for index in range(-1, 39))
    table = textwrap.fill(
        ", ".join(f"0x{word:08X}" for word in words),
        width=100,
        initial_indent="    ",
        subsequent_indent="    ",
    )
    return (
        "/* The binary digits of 2/pi, starting 64 places before the point. */\n"
        f"static const uint32_t wk_two_over_pi_bits[40] = {{\n{table}\n}};"
    )


def definitions() -> Iterator[str]:
    yield "/* Written by tools/fit_maths.py. */"
    yield from saturating("tanh", np.tanh, 1.0, 8.0, (3, 4))
    yield from saturating("erf", np.vectorize(math.erf), 2 / math.sqrt(math.pi), 3.65, (4, 5))
    r = nodes(-0.6932, 0.6932)
    yield polynomial("half_exp", r, np.exp(r / 2), 5)
    f = nodes(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    yield polynomial("log1p", f, np.log1p(f) / f, 7)
    # Except for softplus, sin and cos, these fit what follows the leading terms.
    r = nodes(-0.3467, 0.3467)
    yield polynomial("expm1", r, sum(r**k / math.factorial(k + 2) for k in range(16)), 5, 0.5)
    square = nodes(0, 0.1716**2)
    yield polynomial("atanh", square, sum(2 * square**k / (2 * k + 3) for k in range(12)), 2, 2 / 3)
    tail = sum(3 * square**k / (2 * k + 5) for k in range(12))
    yield polynomial("atanh_tail", square, tail, 3, 3 / 5)
    odds = nodes(0, 1)
    yield polynomial("softplus", odds, np.log1p(odds) / odds, 8)
    square = nodes(0, 0.625**2)
    tail = sum(-((-square) ** k) / (2 * k + 3) for k in range(50))
    yield polynomial("atan", square, tail, 6, -1 / 3)
    square = nodes(0, 0.25)
    tail = sum(math.comb(2 * k, k) * square ** (k - 1) / (4**k * (2 * k + 1)) for k in range(1, 30))
    yield polynomial("asin", square, tail, 5, 1 / 6)
    angle = nodes(0.05, 0.787)  # Nearer to zero, the difference below cancels.
    yield polynomial("tan", angle**2, 3 * (np.tan(angle) - angle - angle**3 / 3) / angle**5, 6, 0.4)
    angle = nodes(0, 0.787)
    yield polynomial("sin", angle * angle, np.sin(angle) / angle, 3)
    yield polynomial("cos", angle * angle, np.cos(angle), 3)

    ln2 = 2 * odd_series(3, 1)
    pi = 16 * odd_series(5, -1) - 4 * odd_series(239, -1)
    yield parts("ln2", ln2, "float", [16, 24])
    yield parts("ln4", 2 * ln2, "float", [16, 24])
    yield parts("half_pi", pi / 2, "float", [11, 11, 11, 24])
    yield parts("quarter_pi", pi / 4, "float", [24, 24])
    yield parts("f64_ln2", ln2, "double", [40, 53])
    yield parts("f64_half_pi", pi / 2, "double", [33, 33, 33, 53])
    yield two_over_pi_source(pi)


if __name__ == "__main__":
    OUTPUT.write_text("\n\n".join(definitions()) + "\n", encoding="utf-8")
