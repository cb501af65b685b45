"""Checks that a frontend or pass left a well-formed graph."""

from collections.abc import Iterable

from wavekiln.errors import Error
from wavekiln.ir.graph import Graph, regions_of
from wavekiln.ir.leaves import Input
from wavekiln.symbolic import Symbol, symbols_in


def verify(graph: Graph, stage: str, given: Iterable[Symbol] = ()) -> None:
    """`given` are the symbols that the runtime binds, beside those in the inputs' shapes."""
    if problem := _first_problem(graph, set(given)):
        raise Error(f"internal error: after {stage}, {problem}")


def _first_problem(graph: Graph, given: set[Symbol]) -> str | None:
    if not all(isinstance(value.primitive, Input) for value in graph.inputs):
        return "an input of the graph is computed"
    defined = set(graph.inputs)
    bound = given | {symbol for value in graph.inputs for symbol in symbols_in(*value.shape)}
    for node in graph.nodes:
        primitive = node.primitive
        where = f"{type(primitive).__name__} from {node.origin!r}"
        if not defined.issuperset(node.inputs):
            return f"{where} reads a value of another graph"
        for region in regions_of(primitive).values():
            if problem := _first_problem(region, bound):
                return f"inside {where}, {problem}"
        bound.update(primitive.binds())
        dims = [*primitive.expressions(), *(dim for v in node.outputs for dim in v.shape)]
        if unbound := set(symbols_in(*dims)) - bound:
            return f"{where} uses {unbound.pop()} before anything gives it a value"
        if any(isinstance(dim, int) and dim < 0 for v in node.outputs for dim in v.shape):
            return f"{where} has a negative dim"
        defined.update(node.outputs)
    if not defined.issuperset(graph.outputs):
        return "an output belongs to another graph"
    return None
