"""Floats that are computed from lengths, kept as fractions so that rounding them gives a dim."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from wavekiln.symbolic import Dim, ceil_divide, dim_max, dim_min, is_at_least

LARGEST_DENOMINATOR = 1 << 20


@dataclass(frozen=True)
class Ratio:
    """The float is near `numerator / denominator`.

    Its error matters only where the fraction is whole: `int(90 * 0.7)` is 62, not 63. So the
    sides on which the float can miss a whole number are tracked. Elsewhere it has the same floor.
    """

    numerator: Dim
    denominator: int = 1
    is_exact: bool = True
    may_fall_short: bool = False
    may_overshoot: bool = False

    @staticmethod
    def of(number: float) -> Ratio | None:
        if not math.isfinite(number):
            return None
        near = Fraction(number).limit_denominator(LARGEST_DENOMINATOR)
        if near == number:
            return Ratio(near.numerator, near.denominator)
        is_close = near and abs(Fraction(number) / near - 1) < Fraction(1, 2**50)
        return Ratio(near.numerator, near.denominator, is_exact=False) if is_close else None

    @property
    def is_sharp(self) -> bool:
        return not self.may_fall_short and not self.may_overshoot

    def plus(self, other: Ratio) -> Ratio | None:
        rounded = [x for x in (self, other) if not x.is_exact]
        if rounded and 1 not in (x.denominator for x in (self, other) if x.is_exact):
            return None
        numerator = self.numerator * other.denominator + other.numerator * self.denominator
        model = rounded[0] if rounded else self
        return model._with(numerator, self.denominator * other.denominator)

    def negated(self) -> Ratio:
        sides = self.may_overshoot, self.may_fall_short
        return Ratio(-self.numerator, self.denominator, self.is_exact, *sides)

    def scaled(self, factor: float, power: int, digits: int) -> Ratio | None:
        """Times `factor` to the `power` of 1 or -1, in floats with that many binary `digits`."""
        if not factor or not (near := Ratio.of(factor)) or not self.is_exact:
            return None
        assert isinstance(near.numerator, int)
        fraction = Fraction(near.numerator, near.denominator) ** power
        ratio = Ratio(self.numerator * fraction.numerator, self.denominator * fraction.denominator)
        error = Fraction(factor) ** power / fraction - 1
        if not error:
            is_dyadic = ratio.denominator & (ratio.denominator - 1) == 0
            return Ratio(ratio.numerator, ratio.denominator, is_dyadic)
        if abs(error) <= Fraction(1, 2 ** (digits + 1)):  # The product rounds to the whole number.
            return Ratio(ratio.numerator, ratio.denominator, False)
        is_positive = is_at_least(ratio.numerator, 0)
        sides = error < 0 or not is_positive, error > 0 or not is_positive
        return Ratio(ratio.numerator, ratio.denominator, False, *sides)

    def floor(self) -> Dim | None:
        return None if self.may_fall_short else self.numerator // self.denominator

    def ceil(self) -> Dim | None:
        return None if self.may_overshoot else ceil_divide(self.numerator, self.denominator)

    def trunc(self) -> Dim | None:
        if is_at_least(self.numerator, 0):
            return self.floor()
        floor, ceil = self.floor(), self.ceil()
        return None if floor is None or ceil is None else dim_max(floor, 0) + dim_min(ceil, 0)

    def round(self) -> Dim | None:
        """Halves go to the even side."""
        if not self.is_sharp or not (self.is_exact or self.denominator % 2):
            return None
        top, bottom = self.numerator, self.denominator
        # An odd denominator gives no halves.
        tie = 0 if bottom % 2 else top // bottom % 2 - 1
        return (2 * top + bottom + tie) // (2 * bottom)

    def _with(self, numerator: Dim, denominator: int) -> Ratio:
        sides = self.may_fall_short, self.may_overshoot
        return Ratio(numerator, denominator, self.is_exact, *sides)
