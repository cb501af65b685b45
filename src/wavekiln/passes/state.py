"""Names a graph's ports, and keeps explicit caches inside the instance."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from wavekiln.errors import InputError, UnsupportedError
from wavekiln.ir import Graph, Input, Network, Trace, Value
from wavekiln.ir.interface import Entry, Port
from wavekiln.operators.traced import Traced
from wavekiln.passes.caches import Cache, replay_with_caches
from wavekiln.passes.call_counts import counts_calls, with_count_as_input
from wavekiln.symbolic import is_at_least


def carry_state(network: Network, state: Mapping[str, str], is_repeated: bool = False) -> Entry:
    """`state` maps an output to the input that it feeds on the next call.

    The graph's own state, which has no names, stays. With state, or if it `is_repeated` anyway, a
    graph that draws noise also counts its calls.
    """
    for name in state:
        if name not in network.output_names:
            known = ", ".join(map(repr, network.output_names))
            raise InputError(f"state names {name!r}, but the outputs are {known}")
    if len(set(state.values())) < len(state):
        raise InputError("state feeds one input from two outputs")
    graph = network.graph
    is_counted = (is_repeated or bool(state) or network.keeps_state) and counts_calls(graph)
    if not (state or is_counted):
        return _entry(network, graph, network.input_names, network.output_names)
    graph = with_count_as_input(graph) if is_counted else graph
    given = dict(zip(network.input_names, graph.inputs, strict=False))
    results = dict(zip(network.output_names, graph.outputs, strict=False))
    own_new = graph.outputs[len(results) :]
    own_old = graph.inputs[len(given) : len(given) + len(own_new)]
    axes, caches, state = growing_axes(network, state), [], dict(state)
    for name, fed in list(state.items()):
        if fed in axes and not isinstance(given[fed].shape[axes[fed]], int):
            caches.append(Cache(state.pop(name), given.pop(fed), results.pop(name), axes[fed]))
    with Trace() as trace:
        values = {value: Input(value.dtype, value.shape)() for value in graph.inputs}
        inputs = {name: values[value] for name, value in given.items()}
        counts = [values[graph.inputs[-1]]] if is_counted else []
        lengths, next_lengths = replay_with_caches(graph, values, caches)
        outputs = {name: values[value] for name, value in results.items()}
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
                    + "; a cache that grows needs an open dim" * (state[name] in axes)
                )
            new.append(value.reshape(kept.shape).value)
        old += [values[value] for value in own_old] + counts + lengths
        new += [values[value] for value in own_new]
        new += [(Traced(count) + 1).value for count in counts] + next_lengths
    graph = Graph((*inputs.values(), *old), (*outputs.values(), *new), tuple(trace.effects))
    return _entry(network, graph, list(inputs), list(outputs))


def growing_axes(network: Network, state: Mapping[str, str]) -> dict[str, int]:
    """For each input that comes back longer on one axis, that axis."""
    inputs = dict(zip(network.input_names, network.graph.inputs, strict=False))
    outputs = dict(zip(network.output_names, network.graph.outputs, strict=False))
    found = {}
    for name, fed in state.items():
        if name in outputs and fed in inputs and outputs[name].rank == inputs[fed].rank:
            pairs = list(zip(inputs[fed].shape, outputs[name].shape, strict=True))
            longer = [axis for axis, (old, new) in enumerate(pairs) if is_at_least(new, old + 1)]
            if len(longer) == 1 and not any(is_at_least(old, new + 1) for old, new in pairs):
                found[fed] = longer[0]
    return found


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
