"""How offline lengths follow from the signal's."""

from fractions import Fraction

from wavekiln.ir.interface import TIME
from wavekiln.symbolic import Atom, Dim, Extreme, Quotient, Shape, symbols_in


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
