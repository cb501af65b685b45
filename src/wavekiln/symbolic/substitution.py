"""Finding and replacing the symbols in a dim."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

from wavekiln.symbolic.dims import Atom, Dim, Extreme, Quotient, Symbol, dim_max, dim_min, product

Bindings: TypeAlias = Mapping[Symbol, Dim]


def symbols_in(*dims: Dim) -> Iterator[Symbol]:
    """In a fixed order, once for each dim that they occur in."""
    for dim in dims:
        yield from () if isinstance(dim, int) else dim.symbols


def substitute(dim: Dim, bindings: Bindings) -> Dim:
    if isinstance(dim, int) or not any(symbol in bindings for symbol in symbols_in(dim)):
        return dim
    total: Dim = 0
    for atoms, factor in dim.terms:
        total = total + product(_substitute_atom(atom, bindings) for atom in atoms) * factor
    return total


def evaluate(dim: Dim, bindings: Bindings) -> int:
    result = substitute(dim, bindings)
    assert isinstance(result, int), f"{result} has unbound symbols"
    return result


def _substitute_atom(atom: Atom, bindings: Bindings) -> Dim:
    match atom:
        case Symbol():
            return bindings.get(atom, atom.dim)
        case Quotient(dividend, divisor):
            divisor = substitute(divisor, bindings)
            return 0 if divisor == 0 else substitute(dividend, bindings) // divisor
        case Extreme(kind, first, second):
            pick = dim_min if kind == "min" else dim_max
            return pick(substitute(first, bindings), substitute(second, bindings))
