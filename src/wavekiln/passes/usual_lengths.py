"""Gives each open dim of an input the length that its code is tuned for.

A hundred samples are a fair guess for a filter, but leave a speech encoder less than one frame. So
the guess grows until every product along that dim has a fair number of positions.
"""

from collections.abc import Sequence
from dataclasses import replace

from wavekiln.ir.interface import Entry, Port
from wavekiln.ir.rewrite import substituted
from wavekiln.primitives import Contract
from wavekiln.schedule.program.buffers import TYPICAL_LENGTH, typical
from wavekiln.symbolic import Bindings, Dim, Symbol, bounds, product, substitute, symbols_in

MOST_DOUBLINGS = 12


def with_usual_lengths(entry: Entry) -> Entry:
    nodes = (x for x in entry.graph.all_nodes() if isinstance(x.primitive, Contract))
    positions = {
        product(dim for dim in node.outputs[0].shape if not isinstance(dim, int)) for node in nodes
    }
    renamed: dict[Symbol, Dim] = {}
    for port in entry.inputs:
        # The axes of one input grow together, as an image's do.
        symbols = [x for x in symbols_in(*port.shape) if x.usual != 1 and x not in renamed]
        renamed |= _lengthened(symbols, [x for x in positions if set(symbols_in(x)) & set(symbols)])
    if not renamed:
        return entry
    inputs, outputs = (
        tuple(_port(x, renamed) for x in ports) for ports in (entry.inputs, entry.outputs)
    )
    return replace(entry, graph=substituted(entry.graph, renamed), inputs=inputs, outputs=outputs)


def _lengthened(symbols: Sequence[Symbol], positions: Sequence[Dim]) -> dict[Symbol, Dim]:
    def scaled(doublings: int) -> dict[Symbol, int]:
        return {x: int(min(typical(x.dim) << doublings, x.high)) for x in symbols}

    def is_enough(dim: Dim, doublings: int) -> bool:
        count = typical(substitute(dim, scaled(doublings)))
        return 4 * count >= 3 * min(TYPICAL_LENGTH, bounds(dim)[1])  # Filters trim a few.

    reachable = [x for x in positions if is_enough(x, MOST_DOUBLINGS)]
    least = next(n for n in range(MOST_DOUBLINGS + 1) if all(is_enough(x, n) for x in reachable))
    return {x: replace(x, usual=length).dim for x, length in scaled(least).items() if least}


def _port(port: Port, renamed: Bindings) -> Port:
    rank = port.rank and substitute(port.rank, renamed)
    return replace(port, shape=tuple(substitute(x, renamed) for x in port.shape), rank=rank)
