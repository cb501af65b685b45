"""The one traversal behind every graph pass."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from wavekiln.ir.graph import Graph, ancestors, regions_of
from wavekiln.ir.leaves import Input
from wavekiln.ir.node import Node, Primitive, Trace, Value
from wavekiln.ir.tracing import origin
from wavekiln.symbolic import Bindings, substitute

# Given a primitive and its new operands, makes the values that replace its results.
Builder: TypeAlias = Callable[[Primitive, tuple[Value, ...]], Sequence[Value]]


def copy_node(primitive: Primitive, operands: tuple[Value, ...]) -> Sequence[Value]:
    return primitive.apply(*operands)


def replay(nodes: Iterable[Node], values: dict[Value, Value], build: Builder = copy_node) -> None:
    """Make `nodes` again on `values`, which gains their results."""
    for node in nodes:
        with origin(node.origin):
            results = build(node.primitive, tuple(values[value] for value in node.inputs))
        values.update(zip(node.outputs, results, strict=True))


def inline(graph: Graph, arguments: Sequence[Value], build: Builder = copy_node) -> list[Value]:
    """Add a copy of `graph` to the one being made."""
    values = dict(zip(graph.inputs, arguments, strict=True))
    replay(graph.nodes, values, build)
    return [values[value] for value in graph.outputs]


def enclosed(region: Graph, arguments: Sequence[Value], variables: Sequence[Value]) -> Graph:
    """A region that takes only `variables`. It makes its other arguments, which are static."""
    with Trace() as trace:
        values = {value: Input(value.dtype, value.shape)() for value in variables}
        inputs = tuple(values.values())
        replay(ancestors([x.node for x in arguments if x not in values], lambda _: True), values)
        outputs = inline(region, [values[x] for x in arguments])
    return Graph(inputs, tuple(outputs), tuple(trace.effects))


def rewrite(graph: Graph, build: Builder) -> Graph:
    with Trace() as trace:
        inputs = tuple(Input(value.dtype, value.shape)() for value in graph.inputs)
        outputs = inline(graph, inputs, build)
    return Graph(inputs, tuple(outputs), tuple(trace.effects))


def map_regions(primitive: Primitive, change: Callable[[Graph], Graph]) -> Primitive:
    regions = {name: change(region) for name, region in regions_of(primitive).items()}
    return dataclasses.replace(primitive, **regions) if regions else primitive


def substituting(bindings: Bindings) -> Builder:
    """Copies nodes with other dims in place of some symbols."""

    def build(primitive: Primitive, operands: tuple[Value, ...]) -> Sequence[Value]:
        primitive = map_regions(primitive, lambda region: substituted(region, bindings))
        return primitive.map_dims(lambda dim: substitute(dim, bindings)).apply(*operands)

    return build


def substituted(graph: Graph, bindings: Bindings) -> Graph:
    build = substituting(bindings)
    with Trace() as trace:
        inputs = tuple(build(Input(x.dtype, x.shape), ())[0] for x in graph.inputs)
        outputs = inline(graph, inputs, build)
    return Graph(inputs, tuple(outputs), tuple(trace.effects))
