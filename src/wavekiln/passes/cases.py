"""Imports a model once for each case of its inputs' sizes, and picks one at the start of a run.

The usual case keeps the code that it would have alone. See `operators/assumptions.py`.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from wavekiln.errors import Error
from wavekiln.ir import Graph, Input, Network, Parameter, Primitive, Trace, Value
from wavekiln.ir.interface import MOST_AXES
from wavekiln.ir.rewrite import inline, map_regions, rewrite
from wavekiln.operators.assumptions import Assumption, denying
from wavekiln.operators.control import branch
from wavekiln.operators.sizes import from_dims
from wavekiln.operators.traced import Traced
from wavekiln.symbolic import Dim, dim_min, symbols_in

MOST_IMPORTS = 8


def import_cases(load: Callable[[], Network]) -> Network:
    """A case that does not fit the model is left out, and its runs fail at the operator's check."""
    imports = 0

    def explore(denied: frozenset[Hashable], settled: frozenset[Assumption]) -> Network:
        nonlocal imports
        imports += 1
        with denying(denied) as made:
            usual = load()
        others = []
        for topic, assumptions in _by_topic(usual, made, settled).items():
            settled |= set(assumptions)
            try:
                other = explore(denied | {topic}, settled) if imports < MOST_IMPORTS else None
            except Error:
                continue
            if other and _have_one_interface(usual, other):
                others.append((sum(x.failure for x in assumptions), other))
        # The first assumption that fails decides, since the later ones were built on it.
        for failures, other in reversed(others):
            usual = _joined(failures, other, usual)
        return usual

    return explore(frozenset(), frozenset())


def _by_topic(
    network: Network, made: Sequence[Assumption], settled: frozenset[Assumption]
) -> dict[Hashable, list[Assumption]]:
    """The assumptions that the inputs' shapes decide."""
    given = {symbol for value in network.graph.inputs for symbol in symbols_in(*value.shape)}
    topics: dict[Hashable, list[Assumption]] = {}
    for assumption in dict.fromkeys(made):
        symbols = set(symbols_in(assumption.failure))
        if symbols and symbols <= given and assumption not in settled:
            topics.setdefault(assumption.topic, []).append(assumption)
    return topics


def _have_one_interface(usual: Network, other: Network) -> bool:
    def interface(network: Network) -> object:
        graph = network.graph
        types = [x.type for x in graph.inputs], [x.dtype for x in graph.outputs]
        return network.input_names, network.output_names, types

    fits = all(value.rank <= MOST_AXES for value in other.graph.outputs)
    return fits and not usual.keeps_state and interface(usual) == interface(other)


def _joined(failures: Dim, other: Network, usual: Network) -> Network:
    """`other` where `failures` is positive. Outputs get dims of 1 up to the higher rank."""
    pairs = zip(usual.graph.outputs, other.graph.outputs, strict=True)
    ranks = [max(a.rank, b.rank) for a, b in pairs]

    def side(graph: Graph) -> list[Traced]:
        results = zip(map(Traced, inline(graph, inputs)), ranks, strict=True)
        return [x.reshape((*x.shape, *[1] * (rank - x.ndim))) for x, rank in results]

    rare = _with_weights_of(usual.graph, other.graph)
    with Trace() as trace:
        inputs = tuple(Input(value.dtype, value.shape)() for value in usual.graph.inputs)
        outputs = branch(from_dims([failures]) > 0, lambda: side(rare), lambda: side(usual.graph))
    own_ranks = {
        name: a + dim_min(failures, 1) * (b - a)
        for name, a, b in zip(usual.output_names, _ranks(usual), _ranks(other), strict=True)
    }
    return replace(
        usual,
        graph=Graph(inputs, tuple(x.value for x in outputs), tuple(trace.effects)),
        open_ranks={name: x for name, x in own_ranks.items() if not isinstance(x, int)},
        is_self_contained=usual.is_self_contained and other.is_self_contained,
    )


def _ranks(network: Network) -> list[Dim]:
    outputs = zip(network.output_names, network.graph.outputs, strict=True)
    return [network.open_ranks.get(name, value.rank) for name, value in outputs]


def _with_weights_of(model: Graph, graph: Graph) -> Graph:
    """Each import makes parameters of its own, and the weights file should hold them once."""
    originals = _parameters_by_place(model)
    twins: dict[Primitive, Primitive] = {
        own: originals[place]
        for place, own in _parameters_by_place(graph).items()
        if place in originals and originals[place].array.tobytes() == own.array.tobytes()
    }

    def build(primitive: Primitive, operands: tuple[Value, ...]) -> Sequence[Value]:
        if isinstance(primitive, Parameter):
            return twins.get(primitive, primitive).apply()
        return map_regions(primitive, lambda region: rewrite(region, build)).apply(*operands)

    return rewrite(graph, build)


def _parameters_by_place(graph: Graph) -> dict[Hashable, Parameter]:
    places: dict[Parameter, Hashable] = {}
    namesakes: Counter[Hashable] = Counter()
    for node in graph.all_nodes():
        if isinstance(node.primitive, Parameter) and node.primitive not in places:
            name = (node.origin, node.outputs[0].type)
            namesakes[name] += 1
            places[node.primitive] = (name, namesakes[name])
    return {place: parameter for parameter, place in places.items()}
