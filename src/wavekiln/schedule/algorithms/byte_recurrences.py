"""Moves quantised weights into the loop that multiplies them, where they can stay bytes."""

from dataclasses import replace

from wavekiln.ir import Graph, Node, Value
from wavekiln.ir.rewrite import enclosed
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
        kept = [x for x in operands if x not in moved]
        body = enclosed(loop.body, [moved.get(x, x) for x in operands], kept)
        results = replace(loop, body=body).apply(*(new(operands[x]).value for x in kept))
        return dict(zip(node.outputs, map(Traced, results), strict=True))

    return closed if moved else None


def _has_byte_operand(node: Node) -> bool:
    return type(node.primitive) is Contract and any(map(Quantised.of, node.inputs))
