"""Walks an offline graph, and gives its loops state that lasts between calls."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from wavekiln.errors import UnsupportedError
from wavekiln.ir import Graph, Input, Network, Node, Trace, Value, origin
from wavekiln.ir.graph import regions_of
from wavekiln.ir.interface import POSITION, TIME, Clock, Entry, Port, Timing
from wavekiln.operators.arithmetic import where
from wavekiln.operators.traced import Traced, lift
from wavekiln.passes.streaming.edges import with_edge_padding
from wavekiln.passes.streaming.lengths import extremes, growth, time_axes
from wavekiln.passes.streaming.rules import Operand, stream_node
from wavekiln.passes.streaming.signals import (
    HopTooShortError,
    Signal,
    Stream,
    UnstreamableError,
)
from wavekiln.primitives import PackedCall, Require, Scan
from wavekiln.primitives.known import uniform_constant
from wavekiln.symbolic import Symbol, clamp, symbols_in

DEFAULT_BLOCK = 64
LONGEST_HOP = 1 << 20


def convert_to_stream(network: Network, block: int | None) -> Entry:
    """The inputs that have `TIME` in their shape are the streamed ones."""
    network = replace(network, graph=with_edge_padding(network.graph))
    hop, first_position = 1, 0
    while hop <= LONGEST_HOP:
        hops = Symbol("hops", 1, -(-(block or DEFAULT_BLOCK) // hop), serial=-1)
        stream = Stream(hop, hops, first_position)
        try:
            entry = _convert(network, stream)
        except HopTooShortError as error:
            hop *= error.factor
            continue
        # Only loops depend on the guess.
        if first_position == -stream.warm_up or not stream.old_states:
            return entry
        first_position = -stream.warm_up
    raise UnsupportedError(f"the model's strides need more than {LONGEST_HOP} frames at a time")


def _convert(network: Network, stream: Stream) -> Entry:
    with Trace() as trace:
        arguments = [_argument(stream, value, stream.hop, 0) for value in network.graph.inputs]
        results = _walk(stream, network.graph, arguments)
        signals = []
        for name, result in zip(network.output_names, results, strict=True):
            if not isinstance(result, Signal):
                raise UnsupportedError(f"the output {name!r} has no time axis, so it cannot stream")
            delay = max(result.earliest, stream.delay_to_know_end(result.rate, result.length), 0)
            signals.append(stream.delayed(result, delay))
    graph = Graph(
        (*map(_value, arguments), *stream.old_states),
        (*map(_value, signals), *stream.new_states),
        tuple(trace.effects),
    )
    inputs = tuple(map(_port, network.input_names, arguments))
    outputs = tuple(map(_port, network.output_names, signals))
    for port in inputs + outputs:
        if set(symbols_in(*port.shape)) - {stream.hops}:
            raise UnsupportedError(
                f"a stream needs fixed sizes beside time, but {port.name!r} is {port.shape}"
            )
    clock = Clock(stream.hop, stream.hops, stream.warm_up, tuple(stream.delays.items()))
    entry = Entry(graph, inputs, outputs, clock, network.sample_rate)
    if entry.sound_ports:
        # What a sound model drops for want of padding is taken to be its past, not its lookahead.
        lead = max(extremes(TIME.dim - signals[0].length)[0], 0)
        entry = replace(entry, clock=replace(clock, lead=int(lead)))
    return entry


def _argument(stream: Stream, offline: Value, rate: int, delay: int) -> Operand:
    if not (axes := time_axes(offline.shape)):
        return Input(offline.dtype, offline.shape)()
    own = offline.type.with_dim(axes[0], stream.frames(rate))
    return Signal(Input(own.dtype, own.shape)(), axes[0], rate, delay, offline.shape[axes[0]])


def _value(operand: Operand) -> Value:
    return operand.value if isinstance(operand, Signal) else operand


def _port(name: str, operand: Operand) -> Port:
    timing = (
        Timing(operand.axis, operand.rate, operand.delay, operand.length)
        if isinstance(operand, Signal)
        else None
    )
    return Port(name, _value(operand).dtype, _value(operand).shape, timing)


def _walk(stream: Stream, graph: Graph, arguments: Sequence[Operand]) -> list[Operand]:
    known: dict[Value, Operand] = dict(zip(graph.inputs, arguments, strict=True))
    for node in graph.nodes:
        try:
            with origin(node.origin):
                results = _stream_any(stream, node, [known[value] for value in node.inputs])
            for value, result in zip(node.outputs, results, strict=True):
                if isinstance(result, Signal):
                    stream.delays[node.origin] = result.delay * stream.hop // result.rate
                if result:
                    known[value] = result
                elif graph.users[value] or value in graph.outputs:
                    raise UnstreamableError(
                        "its last state is known only when the signal has ended"
                    )
        except UnstreamableError as error:
            name = node.origin or type(node.primitive).__name__.lower()
            raise UnsupportedError(f"the node {name!r} cannot stream: {error}") from None
    return [known[value] for value in graph.outputs]


def _stream_any(stream: Stream, node: Node, operands: list[Operand]) -> Sequence[Operand | None]:
    primitive = node.primitive
    if any(isinstance(x.primitive, PackedCall) for x in _with_inner_nodes(node)):
        raise UnstreamableError("a custom operator does not say which frames it reads")
    reads_signal = any(isinstance(operand, Signal) for operand in operands)
    if not reads_signal and not _uses_length(_with_inner_nodes(node)):
        return primitive.apply(*map(_value, operands))
    if isinstance(primitive, Require):
        if growth(primitive.margin) < 0:
            raise UnstreamableError(f"it limits the signal's length ({primitive.problem})")
        return []  # only the rounding of lengths is in question
    if isinstance(primitive, Scan) and not primitive.trips:
        is_over_time = TIME in symbols_in(primitive.count)
        return (_scan_over_time if is_over_time else _scan_across_time)(stream, primitive, operands)
    if regions_of(primitive):
        raise UnstreamableError("it decides once, for the whole signal, what to compute")
    if primitive.is_effect:
        raise UnstreamableError("the size of its result depends on the whole signal")
    return [stream_node(stream, node, operands)]


def _with_inner_nodes(node: Node) -> Iterator[Node]:
    yield node
    for region in regions_of(node.primitive).values():
        yield from region.all_nodes()


def _uses_length(nodes: Iterable[Node]) -> bool:
    return any(TIME in symbols_in(*node.primitive.expressions()) for node in nodes)


def _scan_over_time(stream: Stream, scan: Scan, operands: list[Operand]) -> list[Operand | None]:
    initial, sequences, invariants = scan.split(tuple(operands))
    signals = [x for x in sequences if isinstance(x, Signal)]
    reads_all_frames = any(isinstance(x, Signal) for x in initial + invariants)
    if stream.is_in_region or reads_all_frames or _uses_length(scan.body.all_nodes()):
        raise UnstreamableError("each of its steps reads the whole signal")
    signals = stream.aligned(signals)
    rate, delay = stream.rate_of(scan.count), signals[0].delay if signals else 0
    frames, junk = stream.frames(rate), delay - POSITION.dim * rate
    states = [Input(_value(x).dtype, _value(x).shape)() for x in initial]
    # State starts at zero, and junk frames leave it alone.
    carries = [
        state
        if uniform_constant(first) == 0
        else where(lift(junk) >= 0, Traced(first), Traced(state)).value
        for first, state in zip(map(_value, initial), states, strict=True)
    ]
    sees_junk = delay > stream.first_position * rate
    step = replace(scan, count=frames, first=clamp(junk, 0, frames) if sees_junk else 0)
    results = step.apply(*carries, *map(_value, (*signals, *invariants)))
    stream.old_states += states
    stream.new_states += results[: scan.carries]
    stacks = [
        Signal(x, 0, rate, delay, scan.count, is_steady=delay >= 0) for x in results[scan.carries :]
    ]
    return [*[None] * scan.carries, *stacks]


def _scan_across_time(stream: Stream, scan: Scan, operands: list[Operand]) -> list[Operand]:
    """A loop over another axis, such as frequency, treats time as a batch."""
    signals = iter(aligned := stream.aligned([x for x in operands if isinstance(x, Signal)]))
    if not aligned:
        raise UnstreamableError("it depends on the length of the signal")
    values = [next(signals).value if isinstance(x, Signal) else x for x in operands]
    rate, delay, inside = aligned[0].rate, aligned[0].delay, replace(stream, is_in_region=True)
    with Trace() as trace:
        arguments = [_argument(inside, value, rate, delay) for value in scan.body.inputs]
        results = _walk(inside, scan.body, arguments)
        results = [
            inside.delayed(x, delay) if isinstance(x, Signal) and x.is_uniform else x
            for x in results
        ]
    if any(
        isinstance(x, Signal) and (x.rate, x.delay, x.padding) != (rate, delay, None)
        for x in results
    ):
        raise UnstreamableError("it shifts time inside a loop over another axis")
    body = Graph(tuple(map(_value, arguments)), tuple(map(_value, results)), tuple(trace.effects))
    outputs: list[Operand] = []
    for place, (value, result) in enumerate(
        zip(replace(scan, body=body).apply(*values), results, strict=True)
    ):
        if isinstance(result, Signal):
            axis = result.axis + (place >= scan.carries)
            outputs.append(Signal(value, axis, rate, delay, result.length, is_steady=delay >= 0))
        else:
            outputs.append(value)
    return outputs
