"""Makes a half-precision graph compute in float32. Its inputs and outputs keep their types.

Half precision overflows at 65,504, as the squares in a normalisation soon do, and no target has
arithmetic for it. Weights stay in half precision: see `schedule/narrowing.py`.
"""

from collections.abc import Sequence

import numpy as np

from wavekiln.ir import DType, Graph, Input, Node, Trace, Value, origin
from wavekiln.ir.rewrite import map_regions
from wavekiln.operators.traced import Traced
from wavekiln.primitives import Cast, PackedCall

HALF, SINGLE = np.dtype(np.float16), np.dtype(np.float32)


def widen_halves(graph: Graph) -> Graph:
    values = (*graph.inputs, *(x for node in graph.all_nodes() for x in node.outputs))
    return _widened(graph, is_region=False) if any(x.dtype == HALF for x in values) else graph


def _widened(graph: Graph, is_region: bool = True) -> Graph:
    def outside(value: Value) -> DType:
        return _wide(value.dtype) if is_region else value.dtype

    with Trace() as trace:
        inputs = tuple(Input(outside(value), value.shape)() for value in graph.inputs)
        values = {a: _as(b, _wide(a.dtype)) for a, b in zip(graph.inputs, inputs, strict=True)}
        for node in graph.nodes:
            with origin(node.origin):
                results = _results(node, [values[x] for x in node.inputs], graph)
                for old, new in zip(node.outputs, results, strict=True):
                    values[old] = _as(new, _wide(old.dtype))
        outputs = tuple(_as(values[value], outside(value)) for value in graph.outputs)
    return Graph(inputs, outputs, tuple(trace.effects))


def _results(node: Node, operands: list[Value], graph: Graph) -> Sequence[Value]:
    match primitive := node.primitive:
        case Cast(dtype):
            return [_as(operands[0], dtype if _only_rounds(node, graph) else _wide(dtype))]
        case PackedCall():
            operands = [_as(new, old.dtype) for new, old in zip(operands, node.inputs, strict=True)]
    return map_regions(primitive, _widened).apply(*operands)


def _only_rounds(cast: Node, graph: Graph) -> bool:
    """Whether the model itself casts a value and casts it back, so that rounding is the purpose."""
    users = graph.users[cast.outputs[0]]
    return bool(users) and all(_is_written_cast(node, graph) for node in (cast, *users))


def _is_written_cast(node: Node, graph: Graph) -> bool:
    """Whether it is a whole node of the source model, and not one step of an operator."""
    if not isinstance(node.primitive, Cast):
        return False
    neighbours = (node.inputs[0].node, *graph.users[node.outputs[0]])
    return all(other.origin != node.origin for other in neighbours)


def _wide(dtype: DType) -> DType:
    return SINGLE if dtype == HALF else dtype


def _as(value: Value, dtype: DType) -> Value:
    return Traced(value).astype(dtype).value
