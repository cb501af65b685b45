"""Walks an offline graph once, and hands each node to its streaming rule."""

from collections.abc import Iterator, Sequence

from wavekiln.errors import UnsupportedError
from wavekiln.ir import Graph, Node, Value, origin
from wavekiln.ir.graph import regions_of
from wavekiln.ir.interface import TIME
from wavekiln.operators.long_signals import holds_up_to
from wavekiln.passes.streaming.attention import stream_pair_sum
from wavekiln.passes.streaming.beginnings import first_frames, once_ready, with_safe_indices
from wavekiln.passes.streaming.lengths import growth, time_axes
from wavekiln.passes.streaming.loops import scan_across_time, scan_over_time, uses_length
from wavekiln.passes.streaming.rules import stream_node
from wavekiln.passes.streaming.signals import (
    Held,
    Operand,
    Signal,
    Stream,
    UnstreamableError,
    value_of,
)
from wavekiln.primitives import PackedCall, Require, Scan, Slice
from wavekiln.symbolic import bounds, symbols_in


def walk(stream: Stream, graph: Graph, arguments: Sequence[Operand]) -> list[Operand]:
    """Tensors with two time axes are passed over, until a sum takes one of those away."""
    known: dict[Value, Operand] = dict(zip(graph.inputs, arguments, strict=True))
    for node in graph.nodes:
        try:
            with origin(node.origin):
                results = _stream_in_turn(stream, graph, node, known)
            for value, result in zip(node.outputs, results, strict=True):
                if isinstance(result, Signal):
                    stream.delays[node.origin] = result.delay * stream.hop // result.rate
                    stream.signals += [result] * (not stream.is_in_region)
                if result:
                    known[value] = result
                elif not _is_pairwise(value) and (graph.users[value] or value in graph.outputs):
                    raise UnstreamableError(
                        "its last state is known only when the signal has ended; "
                        "use the result of each step instead"
                    )
        except UnstreamableError as error:
            culprit = error.node or node
            name = culprit.origin or type(culprit.primitive).__name__.lower()
            raise UnsupportedError(f"the node {name!r} cannot stream: {error}") from None
    return [known[value] for value in graph.outputs]


def _is_pairwise(value: Value) -> bool:
    return len(time_axes(value.shape)) > 1


def _stream_in_turn(
    stream: Stream, graph: Graph, node: Node, known: dict[Value, Operand]
) -> Sequence[Operand | None]:
    if any(map(_is_pairwise, node.outputs)):
        if len(node.outputs) > 1 or node.outputs[0] in graph.outputs:
            raise UnstreamableError(
                "it relates every frame to every other; return only what has one time axis"
            )
        return [None]
    if any(map(_is_pairwise, node.inputs)):
        return [stream_pair_sum(stream, node, known)]
    operands = [known[value] for value in node.inputs]
    if not (waits := [x.ready for x in operands if isinstance(x, Held)]):
        return _stream_any(stream, node, operands, None)
    ready = max(waits)
    operands = [once_ready(stream, x, ready) for x in with_safe_indices(stream, node, operands)]
    return [
        Held(x, ready) if isinstance(x, Value) else x and once_ready(stream, x, ready)
        for x in _stream_any(stream, node, operands, ready)
    ]


def _stream_any(
    stream: Stream, node: Node, operands: list[Operand], ready: int | None
) -> Sequence[Operand | None]:
    primitive = node.primitive
    if any(isinstance(x.primitive, PackedCall) for x in _with_inner_nodes(node)):
        raise UnstreamableError(
            "a custom operator does not say which frames it reads; build it from wk.ops"
        )
    reads_signal = any(isinstance(operand, Signal) for operand in operands)
    if not reads_signal and not uses_length(_with_inner_nodes(node)):
        return primitive.apply(*map(value_of, operands))
    match primitive, operands:
        case Require(margin, problem), _:
            if growth(margin) < 0 and not holds_up_to(margin, stream.longest):
                raise UnstreamableError(
                    f"it limits the signal's length ({problem}); take that limit out, "
                    "or keep below it with max_frames"
                )
            if bounds(margin)[0] >= 0:  # Only a short signal fails it, which its end will show.
                return primitive.apply()
            return []  # only the rounding of lengths is in question
        case Scan(count=count, trips=None), _ if TIME in symbols_in(count):
            return scan_over_time(stream, primitive, operands, ready)
        case Scan(trips=None), _:
            return scan_across_time(stream, primitive, operands, walk)
        case Slice(axis, _, int()), [Signal() as signal] if axis == signal.axis:
            return [first_frames(stream, signal, primitive)]
    if regions_of(primitive):
        raise UnstreamableError(
            "it decides once, for the whole signal, what to compute; "
            "fix the condition with values=, or choose for each frame with where"
        )
    if primitive.is_effect:
        raise UnstreamableError(
            "the size of its result depends on the whole signal; mask frames, do not drop them"
        )
    return [stream_node(stream, node, operands)]


def _with_inner_nodes(node: Node) -> Iterator[Node]:
    yield node
    for region in regions_of(node.primitive).values():
        yield from region.all_nodes()
