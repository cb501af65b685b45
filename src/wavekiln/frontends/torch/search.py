"""Finds sizes for an example: near the user's, or such that the module goes a certain way."""

import math
from collections.abc import Iterator, Mapping, Sequence

from wavekiln.ir.interface import TIME
from wavekiln.symbolic import Dim, Expression, Shape, Symbol, evaluate, symbols_in
from wavekiln.symbolic.dims import operands_of

NEIGHBOURS = 70
LARGEST = 1 << 21


def example_sizes(
    shapes: Mapping[str, Shape], examples: Mapping[str, Sequence[int]]
) -> dict[Symbol, int]:
    """Values of the symbols that give the examples' shapes, as far as the bounds allow."""
    pairs = [pair for name in shapes for pair in zip(shapes[name], examples[name], strict=True)]
    sizes: dict[Symbol, int] = {}
    for dim, size in sorted(pairs, key=lambda pair: len(set(symbols_in(pair[0])))):
        unknown = [symbol for symbol in symbols_in(dim) if symbol not in sizes]
        sizes |= {symbol: int(min(max(size, _least(symbol)), symbol.high)) for symbol in unknown}
        # Inside a function that is being compiled, a dim may be a fraction of its input's.
        while (
            unknown
            and evaluate(dim, sizes) < size
            and sizes[unknown[0]] < min(unknown[0].high, LARGEST)
        ):
            sizes[unknown[0]] = int(min(2 * sizes[unknown[0]] + 1, unknown[0].high))
    return sizes


def find_sizes(margins: Sequence[Dim], near: Mapping[Symbol, int]) -> dict[Symbol, int] | None:
    """The nearest sizes at which no margin is negative. One symbol of the first is changed."""
    landmarks = sorted({abs(x) for x in _constants(margins[0])} - {0})
    for symbol in symbols_in(margins[0]):
        candidates = set(_candidates(near[symbol], [*landmarks, *near.values()]))
        for _, size in sorted((abs(size - near[symbol]), size) for size in candidates):
            sizes = {**near, symbol: size}
            is_allowed = _least(symbol) <= size <= min(symbol.high, LARGEST)
            if is_allowed and all(evaluate(margin, sizes) >= 0 for margin in margins):
                return sizes
    return None


def _least(symbol: Symbol) -> float:
    return 1 if symbol == TIME else symbol.low


def _candidates(size: int, landmarks: Sequence[int]) -> Iterator[int]:
    for distance in range(1, NEIGHBOURS):
        yield from (size + distance, size - distance)
    for landmark in landmarks:
        for centre in (landmark, -(-size // landmark) * landmark):
            yield from (centre + step for step in range(-2, 3))
            yield from (centre + sign * other for other in landmarks for sign in (1, -1))
    for step in range(1, 4 * int(math.log2(LARGEST))):
        yield from (int(size * 2 ** (step / 4)), int(size / 2 ** (step / 4)))
    yield from range(NEIGHBOURS)


def _constants(dim: Dim) -> Iterator[int]:
    if not isinstance(dim, Expression):
        yield dim
        return
    for atoms, factor in dim.terms:
        yield factor
        for operand in (operand for atom in atoms for operand in operands_of(atom)):
            yield from _constants(operand)
