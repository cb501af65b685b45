"""Proves that one way of a decision on a signal's remainder serves for the other way too.

A stream cannot choose by `n % hop`. But where `if n % hop:` only skips a padding or a crop of
nothing, the way that pads or crops is right for every length.
"""

import itertools
import math
from collections.abc import Iterator

from wavekiln.frontends.torch.fingerprints import Fingerprints
from wavekiln.frontends.torch.runs import Run
from wavekiln.ir.interface import TIME
from wavekiln.symbolic import Dim, Expression, Quotient, Symbol, evaluate, substitute, symbols_in
from wavekiln.symbolic.dims import operands_of

LONGEST_PERIOD = 1 << 16
MOST_STRETCHES = 4


def serves(general: Run, special: Run, margin: Dim) -> bool:
    """Whether both compute the same for every long signal whose `margin` is at least zero."""
    lengths = list(itertools.islice(_lengths(margin), MOST_STRETCHES + 1))
    if not 0 < len(lengths) <= MOST_STRETCHES or list(general.results) != list(special.results):
        return False
    for length in lengths:
        fingerprints = Fingerprints({TIME: length})
        first, second = (
            fingerprints.of(
                [x.value for x in run.results.values()],
                {value: ("input", place) for place, value in enumerate(run.inputs)},
            )
            for run in (general, special)
        )
        if first != second:
            return False
    return True


def is_zero_only_where(remainder: Dim, margin: Dim) -> bool:
    """Whether `margin` is at least zero for every long signal whose `remainder` is zero."""
    period = math.lcm(_period(remainder), _period(margin))
    if period > LONGEST_PERIOD or not _repeats(remainder, period) or not _repeats(margin, period):
        return False
    pairs = zip(_over(remainder, period), _over(margin, period), strict=True)
    return all(rest != 0 or own >= 0 for rest, own in pairs)


def _lengths(margin: Dim) -> Iterator[Dim]:
    """A formula for each stretch of remainders over which `margin` is at least zero."""
    period = _period(margin)
    if period > LONGEST_PERIOD or not _repeats(margin, period):
        return
    periods = Symbol.fresh("periods", TIME.low).dim
    for holds, group in itertools.groupby(enumerate(_over(margin, period)), lambda x: x[1] >= 0):
        first, *others = (rest for rest, _ in group)
        if holds:
            rest = Symbol.fresh("rest", first, others[-1]).dim if others else first
            yield periods * period + rest


def _period(dim: Dim) -> int:
    """Each quotient grows by the same amount over this many frames."""
    periods = [
        atom.divisor * _period(atom.dividend)
        if isinstance(atom, Quotient) and isinstance(atom.divisor, int)
        else math.lcm(*map(_period, operands_of(atom)))
        for atoms, _ in (dim.terms if isinstance(dim, Expression) else ())
        for atom in atoms
    ]
    return max(math.lcm(*periods), 1)


def _repeats(dim: Dim, period: int) -> bool:
    return set(symbols_in(dim)) == {TIME} and substitute(dim, {TIME: TIME.dim + period}) == dim


def _over(dim: Dim, period: int) -> Iterator[int]:
    start = int(TIME.low) * period
    return (evaluate(dim, {TIME: start + rest}) for rest in range(period))
