"""Runs small loops that need nothing from each other as one, such as a layer's two directions.

A small recurrence waits for its own results. In one loop, the others' steps fill that wait.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from wavekiln.ir import Graph, Input, Node, Trace, Value, origin
from wavekiln.ir.rewrite import inline, map_regions, replay
from wavekiln.primitives import Contract, Elementwise, Fork, Scan, View
from wavekiln.schedule.machine import Machine


def join_independent_loops(graph: Graph, machine: Machine) -> Graph:
    if not any(_is_small([node], machine) for node in graph.all_nodes()):
        return graph

    def copied(node: Node) -> None:
        primitive = node.primitive
        if not isinstance(primitive, Fork):  # Each of its tasks would run all of a joint loop.
            primitive = map_regions(primitive, lambda x: join_independent_loops(x, machine))
        replay([node], values, lambda _, operands: primitive.apply(*operands))

    with Trace() as trace:
        values = {value: Input(value.dtype, value.shape)() for value in graph.inputs}
        for group in _grouped(graph.nodes, machine):
            if len(group) > 1:
                values |= _joined(group, values)
            else:
                copied(*group)
    inputs, outputs = (tuple(values[x] for x in ends) for ends in (graph.inputs, graph.outputs))
    return Graph(inputs, outputs, tuple(trace.effects))


def _grouped(nodes: Sequence[Node], machine: Machine) -> Iterator[list[Node]]:
    """Loops wait for partners, and so does all that reads their results."""
    loops: list[Node] = []
    waiting: dict[Node, None] = {}
    for node in nodes:
        is_reader = any(x.node in waiting or x.node in loops for x in node.inputs)
        is_loop = _is_small([node], machine)
        # Nothing may pass a check or a measured size, to which no edge ties it.
        is_barrier = node.primitive.is_effect or bool(node.primitive.binds())
        if loops and (
            is_barrier or (is_loop and (is_reader or not _is_small([*loops, node], machine)))
        ):
            yield from (loops, *([x] for x in waiting))
            loops, waiting, is_reader = [], {}, False
        if is_loop:
            loops.append(node)
        elif is_reader:
            waiting[node] = None
        else:
            yield [node]
    if loops:
        yield from (loops, *([x] for x in waiting))


def _is_small(nodes: Sequence[Node], machine: Machine) -> bool:
    """Whether these are loops that can be written out as one, with their carries in registers."""
    loops = [x.primitive for x in nodes if isinstance(x.primitive, Scan) and _is_plain(x.primitive)]
    if len(loops) < len(nodes) or len({(x.first, x.count) for x in loops}) > 1:
        return False
    carries = (x.type.size for loop in loops for x in loop.body.inputs[: loop.carries])
    registers = sum(-(-cast(int, size) // machine.lanes) for size in carries)
    terms = sum(_terms(node) for loop in loops for node in loop.body.nodes) // machine.lanes
    return 0 < registers <= machine.carry_registers and terms <= machine.unrolled_loop_terms


def _is_plain(loop: Scan) -> bool:
    nodes = [node for node in loop.body.nodes if not node.is_static]
    return (
        loop.trips is None
        and all(isinstance(x.primitive, Contract | Elementwise | View) for x in nodes)
        and all(x.dtype == np.float32 for x in loop.body.inputs)
        and all(isinstance(x.type.size, int) for node in nodes for x in node.inputs + node.outputs)
        and all(isinstance(x.type.size, int) for x in loop.body.inputs)
    )


def _terms(node: Node) -> int:
    if not isinstance(node.primitive, Contract):
        return 0
    extents = node.primitive.extents(*(x.shape for x in node.inputs)).values()
    return math.prod(cast(list[int], extents)) + cast(int, node.outputs[0].type.size)


def _joined(nodes: Sequence[Node], values: dict[Value, Value]) -> dict[Value, Value]:
    loops = [cast(Scan, node.primitive) for node in nodes]

    def operands(each: Sequence[tuple[Value, ...]]) -> list[Value]:
        """Puts all carries first, then all sequences, then all invariants."""
        parts = zip(*(x.split(own) for x, own in zip(loops, each, strict=True)), strict=True)
        return [value for part in parts for own in part for value in own]

    def results(each: Sequence[Sequence[Value]]) -> list[Value]:
        pairs = list(zip(loops, each, strict=True))
        carries = [value for x, own in pairs for value in own[: x.carries]]
        return carries + [value for x, own in pairs for value in own[x.carries :]]

    with Trace():
        arguments = [tuple(Input(x.dtype, x.shape)() for x in loop.body.inputs) for loop in loops]
        steps = [inline(loop.body, own) for loop, own in zip(loops, arguments, strict=True)]
    joint = replace(
        loops[0],
        body=Graph(tuple(operands(arguments)), tuple(results(steps))),
        carries=sum(x.carries for x in loops),
        sequences=sum(x.sequences for x in loops),
    )
    with origin(nodes[0].origin):
        made = joint.apply(*(values[x] for x in operands([node.inputs for node in nodes])))
    return dict(zip(results([node.outputs for node in nodes]), made, strict=True))
