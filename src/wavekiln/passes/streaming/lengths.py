"""How offline lengths follow from the signal's."""

import math
from fractions import Fraction

import numpy as np

from wavekiln.ir import Array
from wavekiln.ir.interface import TIME
from wavekiln.symbolic import Atom, Dim, Extreme, Quotient, Shape, bounds, symbols_in

LONGEST_PERIOD = 1 << 20


def time_axes(shape: Shape) -> list[int]:
    return [axis for axis, dim in enumerate(shape) if TIME in symbols_in(dim)]


def growth(dim: Dim) -> Fraction:
    """What a frame of a long signal adds to `dim` on average; zero unless that is a constant."""
    terms = () if isinstance(dim, int) else dim.terms
    if any(len(atoms) > 1 for atoms, _ in terms):
        return Fraction(0)
    return sum((_atom_growth(atoms[0]) * factor for atoms, factor in terms if atoms), Fraction(0))


def _atom_growth(atom: Atom) -> Fraction:
    match atom:
        case Quotient(dividend, int(divisor)):
            return growth(dividend) / divisor
        case Extreme(kind, first, second):
            return (min if kind == "min" else max)(growth(first), growth(second))
    return Fraction(atom == TIME)


def extremes(dim: Dim) -> tuple[float, float]:
    """The least and the most that `dim` can be for a long signal.

    Where only rounding makes it vary, it repeats, so one period gives both exactly.
    """
    low, high = bounds(dim)
    if low == high or not (period := _period(dim)) or period > LONGEST_PERIOD or growth(dim):
        return low, high
    values = _values(dim, np.arange(period, dtype=np.int64) + int(TIME.low))
    return int(values.min()), int(values.max())


def _period(dim: Dim) -> int:
    """A number of frames that always adds the same to `dim`, or zero if none is known."""
    period = 1
    for atoms, _ in () if isinstance(dim, int) else dim.terms:
        match atoms:
            case (Quotient(dividend, int(divisor)),):
                inner = _period(dividend)
                period = math.lcm(period, inner * (growth(dividend) * inner / divisor).denominator)
            case (Extreme(_, first, second),) if growth(first) == growth(second):
                period = math.lcm(period, _period(first), _period(second))
            case _ if atoms not in ((), (TIME,)):
                return 0
    return period


def _values(dim: Dim, lengths: Array) -> Array:
    """Evaluates a periodic dim for each of these signal lengths."""
    if isinstance(dim, int):
        return np.full_like(lengths, dim)
    total = np.zeros_like(lengths)
    for atoms, factor in dim.terms:
        match atoms:
            case (Quotient(dividend, int(divisor)),):
                total += factor * (_values(dividend, lengths) // divisor)
            case (Extreme(kind, first, second),):
                pick = np.minimum if kind == "min" else np.maximum
                total += factor * pick(_values(first, lengths), _values(second, lengths))
            case _:
                total += factor * (lengths if atoms else 1)
    return total
