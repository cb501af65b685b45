"""Names a graph's ports, and keeps explicit caches inside the instance."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from wavekiln.errors import InputError, UnsupportedError
from wavekiln.ir import Graph, Input, Network, Trace, Value
from wavekiln.ir.interface import Entry, Port
from wavekiln.ir.rewrite import inline
from wavekiln.operators.traced import Traced
from wavekiln.passes.call_counts import counts_calls, with_count_as_input
from wavekiln.primitives.counting import COUNT


def carry_state(network: Network, state: Mapping[str, str], is_repeated: bool = False) -> Entry:
    """`state` maps an output to the input that it feeds on the next call.

    With state, or if it `is_repeated` anyway, a graph that draws noise also counts its calls.
    """
    for name in state:
        if name not in network.output_names:
            known = ", ".join(map(repr, network.output_names))
            raise InputError(f"state names {name!r}, but the outputs are {known}")
    if len(set(state.values())) < len(state):
        raise InputError("state feeds one input from two outputs")
    graph = network.graph
    is_counted = (is_repeated or bool(state)) and counts_calls(graph)
    if not (state or is_counted):
        return _entry(network, graph, network.input_names, network.output_names)
    with Trace() as trace:
        arguments = [Input(value.dtype, value.shape)() for value in graph.inputs]
        inputs = dict(zip(network.input_names, arguments, strict=True))
        counts = [Input(COUNT.dtype, COUNT.shape)()] if is_counted else []
        results = inline(with_count_as_input(graph) if is_counted else graph, arguments + counts)
        outputs = dict(zip(network.output_names, results, strict=True))
        old = [inputs.pop(name) for name in state.values()]
        new = []
        for name, kept in zip(state, old, strict=True):
            value = Traced(outputs.pop(name))
            if not isinstance(kept.type.size, int):
                raise UnsupportedError(f"the state {state[name]!r} needs a fixed shape")
            if value.dtype != kept.dtype or (
                isinstance(value.size, int) and value.size != kept.type.size
            ):
                raise InputError(
                    f"{name!r} is {value.value.type}, but {state[name]!r} is {kept.type}"
                )
            new.append(value.reshape(kept.shape).value)
        old += counts
        new += [(Traced(count) + 1).value for count in counts]
    graph = Graph((*inputs.values(), *old), (*outputs.values(), *new), tuple(trace.effects))
    return _entry(network, graph, list(inputs), list(outputs))


def _entry(network: Network, graph: Graph, inputs: Sequence[str], outputs: Sequence[str]) -> Entry:
    def ports(names: Sequence[str], values: Sequence[Value]) -> tuple[Port, ...]:
        return tuple(Port(name, x.dtype, x.shape) for name, x in zip(names, values, strict=False))

    return Entry(
        graph,
        ports(inputs, graph.inputs),
        tuple(
            replace(x, rank=network.open_ranks.get(x.name)) for x in ports(outputs, graph.outputs)
        ),
        sample_rate=network.sample_rate,
    )
