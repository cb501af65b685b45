"""Integer polynomials over symbols, quotients and extremes, kept in one canonical form.

`==` on dims means "provably equal". An expression without symbols is always a plain `int`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Literal, TypeAlias

Interval: TypeAlias = tuple[float, float]  # integers, or infinite
Kind: TypeAlias = Literal["min", "max"]
_serials = itertools.count(1)


@dataclass(frozen=True)
class Symbol:
    name: str
    low: float = 0
    high: float = math.inf
    serial: int = 0
    usual: int | None = None  # the value to tune for, if known
    is_cached: bool = False  # whether it counts the frames of a cache that grows

    @staticmethod
    def fresh(name: str, low: float = 0, high: float = math.inf) -> Symbol:
        """A symbol that equals no other."""
        return Symbol(name, low, high, next(_serials))

    @property
    def dim(self) -> Expression:
        return Expression((((self,), 1),))

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Quotient:
    """Floor division; a divisor of zero gives zero."""

    dividend: Dim
    divisor: Dim

    def __str__(self) -> str:
        return f"({_bracketed(self.dividend)} // {_bracketed(self.divisor)})"


@dataclass(frozen=True)
class Extreme:
    kind: Kind
    first: Dim
    second: Dim

    def __str__(self) -> str:
        return f"{self.kind}({self.first}, {self.second})"


Atom: TypeAlias = Symbol | Quotient | Extreme
Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = tuple[tuple[Monomial, int], ...]


@dataclass(frozen=True, repr=False)
class Expression:
    """A sum of products of atoms, highest degree first."""

    terms: Terms

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type[Expression], tuple[Terms]]:
        return Expression, (self.terms,)  # Another process hashes names differently.

    @cached_property
    def _hash(self) -> int:
        return hash(self.terms)

    @cached_property
    def atom_count(self) -> int:
        """How many atoms it takes to write this out."""
        atoms = [atom for monomial, _ in self.terms for atom in monomial]
        operands = (x for atom in atoms for x in operands_of(atom) if isinstance(x, Expression))
        return len(atoms) + sum(x.atom_count for x in operands)

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        """Each once, in a fixed order."""
        found: list[Symbol] = []
        for atom in (atom for monomial, _ in self.terms for atom in monomial):
            found += [atom] if isinstance(atom, Symbol) else []
            found += (s for x in operands_of(atom) if isinstance(x, Expression) for s in x.symbols)
        return tuple(dict.fromkeys(found))

    @property
    def symbol(self) -> Symbol | None:
        """The symbol, if this expression is nothing else."""
        match self.terms:
            case (((Symbol() as symbol,), 1),):
                return symbol
        return None

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        if not isinstance(other, int):
            return _from_terms((*self.terms, *_terms(other)))
        # The order of the terms stays, with the constant last.
        atoms, factor = self.terms[-1]
        variable, constant = (self.terms, other) if atoms else (self.terms[:-1], factor + other)
        return Expression(variable + _terms(constant))

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        if isinstance(other, int):
            return other and Expression(tuple((atoms, f * other) for atoms, f in self.terms))
        return _from_terms(
            (tuple(sorted(left + right, key=_atom_order)), a * b)
            for left, a in self.terms
            for right, b in _terms(other)
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return 0 if self == other else self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self

    def __repr__(self) -> str:
        words = [
            "*".join([str(factor)] * (factor != 1 or not atoms) + [str(atom) for atom in atoms])
            for atoms, factor in self.terms
        ]
        return " + ".join(words).replace("+ -1*", "- ").replace("+ -", "- ")


Dim: TypeAlias = int | Expression
Shape: TypeAlias = tuple[Dim, ...]
_OPERANDS = (Expression, int, Integral)  # anything else, such as a tensor, handles the operation


def operands_of(atom: Atom) -> tuple[Dim, ...]:
    match atom:
        case Quotient(first, second) | Extreme(_, first, second):
            return first, second
    return ()


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def with_dim(shape: Shape, axis: int, dim: Dim) -> Shape:
    return (*shape[:axis], dim, *shape[axis + 1 :])


def ceil_divide(dividend: Dim, divisor: Dim) -> Dim:
    """Divides and rounds up. The divisor must be positive."""
    return (dividend + divisor - 1) // divisor


def dim_min(first: Dim, second: Dim) -> Dim:
    if is_at_least(first, second):
        return second
    return first if is_at_least(second, first) else _extreme("min", first, second)


def dim_max(first: Dim, second: Dim) -> Dim:
    if is_at_least(first, second):
        return first
    return second if is_at_least(second, first) else _extreme("max", first, second)


def clamp(dim: Dim, low: Dim, high: Dim) -> Dim:
    return dim_min(dim_max(dim, low), high)


def is_at_least(dim: Dim, other: Dim) -> bool:
    """True when `dim >= other` is proven for every value of the symbols."""
    return bounds(dim - other)[0] >= 0


def bounds(dim: Dim) -> Interval:
    """An interval that holds every value of `dim`."""
    return (dim, dim) if isinstance(dim, int) else _expression_bounds(dim)


@lru_cache(maxsize=1 << 14)
def _expression_bounds(dim: Expression) -> Interval:
    # Each estimate sees something that the others miss, so take the tightest.
    linear, least, most = _relaxed(dim)
    low, high = _sum_bounds(linear.items())
    estimates = [_sum_bounds(dim.terms), (low + least, high + most), *_case_bounds(dim)]
    low, high = max(low for low, _ in estimates), min(high for _, high in estimates)
    return (
        low if math.isinf(low) else math.ceil(low),
        high if math.isinf(high) else math.floor(high),
    )


def _case_bounds(dim: Expression) -> list[Interval]:
    """Bounds from trying both sides of one extreme, which is how `n - min(n, 2) >= 0` is seen."""
    extremes = [
        (atoms[0], factor)
        for atoms, factor in dim.terms
        if len(atoms) == 1 and isinstance(atoms[0], Extreme)
    ]
    if not 0 < len(extremes) <= 3:  # the cases double with each one
        return []
    atom, factor = extremes[0]
    rest = dim - _from_atom(atom) * factor
    lows, highs = zip(*(bounds(rest + x * factor) for x in (atom.first, atom.second)), strict=True)
    pick = max if (atom.kind == "max") == (factor > 0) else min
    return [(pick(lows), pick(highs))]


def _relaxed(dim: Dim) -> tuple[dict[Monomial, Fraction], Fraction, Fraction]:
    """`dim` with exact division by constants, and the least and most that rounding adds."""
    linear: dict[Monomial, Fraction] = {}
    least = most = Fraction(0)
    for atoms, factor in _terms(dim):
        match atoms:
            case (Quotient(dividend, int(divisor)),):
                parts, low, high = _relaxed(dividend)
                scale = Fraction(factor, divisor)
                ends = ((low - divisor + 1) * scale, high * scale)
                least, most = least + min(ends), most + max(ends)
            case _:
                parts, scale = {atoms: Fraction(1)}, Fraction(factor)
        for monomial, weight in parts.items():
            linear[monomial] = linear.get(monomial, 0) + weight * scale
    return linear, least, most


def _sum_bounds(terms: Iterable[tuple[Monomial, int | Fraction]]) -> Interval:
    low: float = 0
    high: float = 0
    for atoms, factor in terms:
        interval: Interval = (factor, factor)  # type: ignore[assignment]  # fractions stay exact
        for atom in atoms:
            corners = [a * b if a and b else 0 for a in interval for b in _atom_bounds(atom)]
            interval = (min(corners), max(corners))
        low, high = low + interval[0], high + interval[1]
    return low, high


def _atom_bounds(atom: Atom) -> Interval:
    match atom:
        case Symbol():
            return atom.low, atom.high
        case Extreme(kind, first, second):
            pick = min if kind == "min" else max
            (a, b), (c, d) = bounds(first), bounds(second)
            return pick(a, c), pick(b, d)
        case Quotient(dividend, divisor):
            low, high = bounds(dividend)
            if isinstance(divisor, int):
                low, high = (end if math.isinf(end) else end // divisor for end in (low, high))
                return low, high
            if bounds(divisor)[0] >= 0:
                return min(low, 0), max(high, 0)
            return -max(-low, high), max(-low, high)


def _floor_divide(dividend: Dim, divisor: Dim) -> Dim:
    if not isinstance(divisor, int):
        exact = _divide_exactly(dividend, divisor)
        return _from_atom(Quotient(dividend, divisor)) if exact is None else exact
    if divisor <= 0:
        return _floor_divide(-dividend, -divisor) if divisor else 0
    if isinstance(dividend, Expression) and divisor > 1:
        # A ceiling has one form, whether it is written with a negation or with an addition.
        if all(factor < 0 for atoms, factor in dividend.terms if atoms):
            return -((divisor - 1 - dividend) // divisor)
        if sides := _constant_extreme(dividend):
            kind, variable, constant = sides
            return _PICKS[kind](variable // divisor, constant // divisor)
    whole = _from_terms((atoms, factor // divisor) for atoms, factor in _terms(dividend))
    rest = dividend - whole * divisor
    if isinstance(rest, int):
        return whole
    common = math.gcd(divisor, *(factor for atoms, factor in rest.terms if atoms))
    if common > 1:
        return whole + _from_terms((a, f // common) for a, f in rest.terms) // (divisor // common)
    match rest.terms[0]:
        case ((Quotient(inner, int(inner_divisor)) as atom,), 1):
            return whole + (inner + (rest - _from_atom(atom)) * inner_divisor) // (
                inner_divisor * divisor
            )
    low, high = _atom_bounds(Quotient(rest, divisor))
    return whole + (int(low) if low == high else _from_atom(Quotient(rest, divisor)))


def _divide_exactly(dividend: Dim, divisor: Expression) -> Dim | None:
    """Polynomial long division, if it leaves no remainder."""
    lead_atoms, lead_factor = divisor.terms[0]
    quotient: Dim = 0
    while dividend != 0:
        atoms, factor = _terms(dividend)[0]
        if factor % lead_factor or any(atoms.count(a) < lead_atoms.count(a) for a in lead_atoms):
            return None
        remaining = list(atoms)
        for atom in lead_atoms:
            remaining.remove(atom)
        step = _from_terms([(tuple(remaining), factor // lead_factor)])
        quotient, dividend = quotient + step, dividend - step * divisor
    return quotient


def _extreme(kind: Kind, first: Dim, second: Dim) -> Dim:
    """A bound that is a constant comes first, and sheds what the other side adds or scales by."""
    if isinstance(second, int):
        first, second = second, first
    if not isinstance(first, int) or isinstance(second, int):
        return _from_atom(Extreme(kind, *sorted((first, second), key=_dim_order)))
    if (sides := _constant_extreme(second)) and sides[0] == kind:
        return _PICKS[kind](sides[1], _PICKS[kind](first, sides[2]))
    offset = sum(factor for atoms, factor in second.terms if not atoms)
    scale = math.gcd(first - offset, *(factor for atoms, factor in second.terms if atoms))
    variable = _from_terms((atoms, factor // scale) for atoms, factor in second.terms if atoms)
    return _from_atom(Extreme(kind, (first - offset) // scale, variable)) * scale + offset


def _constant_extreme(dim: Expression) -> tuple[Kind, Dim, int] | None:
    """`dim` as the extreme of an expression and a constant, if it is one."""
    (atoms, factor), *rest = dim.terms
    match atoms, rest:
        case (Extreme(kind, int(bound), variable),), [] | [((), _)]:
            offset = rest[0][1] if rest else 0
            opposite: Kind = "min" if kind == "max" else "max"
            sides = variable * factor + offset, bound * factor + offset
            return kind if factor > 0 else opposite, *sides
    return None


_PICKS = {"min": dim_min, "max": dim_max}


def _terms(dim: Dim) -> Terms:
    if isinstance(dim, Expression):
        return dim.terms
    return (((), int(dim)),) if dim else ()


def _from_atom(atom: Atom) -> Expression:
    return Expression((((atom,), 1),))


def _from_terms(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    sums: dict[Monomial, int] = {}
    for atoms, factor in terms:
        sums[atoms] = sums.get(atoms, 0) + factor
    kept = [(atoms, factor) for atoms, factor in sums.items() if factor]
    if not any(atoms for atoms, _ in kept):
        return sums.get((), 0)
    kept.sort(key=lambda term: (-len(term[0]), [_atom_order(atom) for atom in term[0]]))
    return Expression(tuple(kept))


@lru_cache(maxsize=1 << 14)
def _atom_order(atom: Atom) -> tuple[object, ...]:
    if isinstance(atom, Symbol):
        return (1, atom.name, atom.serial)
    kind = "//" if isinstance(atom, Quotient) else atom.kind
    return (0, kind, [_dim_order(x) for x in operands_of(atom)])


def _dim_order(dim: Dim) -> list[tuple[list[tuple[object, ...]], int]]:
    return [([_atom_order(atom) for atom in atoms], factor) for atoms, factor in _terms(dim)]


def _bracketed(dim: Dim) -> str:
    return f"({dim})" if isinstance(dim, Expression) and dim.symbol is None else str(dim)
