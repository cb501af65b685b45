"""Gives `CallCount` its value: a number, or a further input of the graph."""

from collections.abc import Sequence

import numpy as np

from wavekiln.ir import Constant, Graph, Input, Primitive, Trace, Value
from wavekiln.ir.graph import regions_of
from wavekiln.ir.rewrite import inline, map_regions, rewrite
from wavekiln.primitives.counting import COUNT, CallCount


def counts_calls(graph: Graph) -> bool:
    return any(isinstance(node.primitive, CallCount) for node in graph.all_nodes())


def at_call(graph: Graph, count: int) -> Graph:
    """The graph as it is after `count` calls."""

    def build(primitive: Primitive, operands: tuple[Value, ...]) -> Sequence[Value]:
        if isinstance(primitive, CallCount):
            return Constant(np.array(count, COUNT.dtype)).apply()
        return map_regions(primitive, lambda region: at_call(region, count)).apply(*operands)

    return rewrite(graph, build) if counts_calls(graph) else graph


def with_count_as_input(graph: Graph) -> Graph:
    """The count becomes the last input, of the graph and of each region that needs it."""

    def build(primitive: Primitive, operands: tuple[Value, ...]) -> Sequence[Value]:
        if isinstance(primitive, CallCount):
            return [count]
        if any(map(counts_calls, regions_of(primitive).values())):
            return map_regions(primitive, with_count_as_input).apply(*operands, count)
        return primitive.apply(*operands)

    with Trace() as trace:
        inputs = [Input(value.dtype, value.shape)() for value in graph.inputs]
        count = Input(COUNT.dtype, COUNT.shape)()
        outputs = inline(graph, inputs, build)
    return Graph((*inputs, count), tuple(outputs), tuple(trace.effects))
