"""Finds the histories whose padding lands on frames that something else still needs.

A tensor is usually computed straight into its history, and read from there by all. That is safe
while padding replaces only junk, but the history may be that of a cropped copy.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from wavekiln.ir import Graph, Input, Node, Trace, origin
from wavekiln.ir.graph import ancestors
from wavekiln.passes.simplify import simplify
from wavekiln.passes.streaming.signals import Signal
from wavekiln.primitives import Cast, Contract, Elementwise, Gather, History
from wavekiln.symbolic import is_at_least


def simplified_with_safe_padding(graph: Graph, signals: Sequence[Signal]) -> Graph:
    """Simplifying comes first, since it makes one value of signals that differ only in extent."""
    signals = [signal for signal in signals if not signal.padding]
    count = len(graph.outputs)
    whole = simplify(replace(graph, outputs=(*graph.outputs, *(x.value for x in signals))))
    graph = replace(whole, outputs=whole.outputs[:count])
    meanings: dict[Node, list[Signal]] = defaultdict(list)
    for value, signal in zip(whole.outputs[count:], signals, strict=True):
        meanings[value.node].append(signal)
    unsafe = {
        node
        for node in graph.nodes
        if isinstance(history := node.primitive, History) and history.padding
        if not all(_is_spared(x, history) for source in _copied(node) for x in meanings[source])
    }
    if not unsafe:
        return graph
    with Trace() as trace:
        values = {x: Input(x.dtype, x.shape)() for x in graph.inputs}
        for node in graph.nodes:
            primitive = node.primitive
            if isinstance(primitive, History):
                primitive = replace(primitive, hides_frames=node in unsafe)
            with origin(node.origin):
                results = primitive.apply(*(values[x] for x in node.inputs))
            values.update(zip(node.outputs, results, strict=True))
    inputs, outputs = (tuple(values[x] for x in side) for side in (graph.inputs, graph.outputs))
    return Graph(inputs, outputs, tuple(trace.effects))


def _copied(history: Node) -> list[Node]:
    """Whatever may reach the history by copies alone, and so may be placed in it."""

    def passes_on(node: Node) -> bool:
        return not isinstance(node.primitive, Elementwise | Cast | Contract | Gather | History)

    movers = ancestors([history.inputs[0].node], passes_on)
    return [value.node for node in (history, *movers) for value in node.inputs]


def _is_spared(signal: Signal, history: History) -> bool:
    assert history.padding
    start, end = history.padding.start, history.padding.end
    return (
        not signal.is_uniform
        and signal.delay * history.rate >= start * signal.rate
        and is_at_least(end * signal.rate, (signal.delay + signal.length) * history.rate)
    )
