"""Moves quantised weights into the loop that multiplies them, where they can stay bytes."""

from dataclasses import replace

from wavekiln.ir import Graph, Input, Node, Trace, Value
from wavekiln.ir.graph import ancestors
from wavekiln.ir.rewrite import inline, replay
from wavekiln.operators.traced import Traced
from wavekiln.primitives import Contract, Scan
from wavekiln.schedule.algorithms.matching import Counterpart, Replacement
from wavekiln.schedule.algorithms.quantised import Quantised


def match_byte_recurrence(node: Node, graph: Graph) -> Replacement | None:
    loop = node.primitive
    if not isinstance(loop, Scan):
        return None
    operands = dict(zip(loop.body.inputs, node.inputs, strict=True))
    moved = {
        inner: operands[inner]
        for inner in loop.split(loop.body.inputs)[2]
        if operands[inner].node.is_static and Quantised.of(operands[inner])
        if any(_has_byte_operand(user) for user in loop.body.users[inner])
    }

    def closed(new: Counterpart) -> dict[Value, Traced]:
        with Trace() as trace:
            values = {x: Input(x.dtype, x.shape)() for x in operands if x not in moved}
            inputs = tuple(values.values())
            replay(ancestors((x.node for x in moved.values()), lambda _: True), values)
            outputs = inline(loop.body, [values[moved.get(x, x)] for x in operands])
        body = Graph(inputs, tuple(outputs), tuple(trace.effects))
        kept = (new(outer).value for inner, outer in operands.items() if inner not in moved)
        results = map(Traced, replace(loop, body=body).apply(*kept))
        return dict(zip(node.outputs, results, strict=True))

    return closed if moved else None


def _has_byte_operand(node: Node) -> bool:
    return type(node.primitive) is Contract and any(map(Quantised.of, node.inputs))
