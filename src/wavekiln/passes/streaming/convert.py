"""Makes the graph of one call, with its ports and its clock."""

from dataclasses import replace

from wavekiln.errors import UnsupportedError
from wavekiln.ir import Graph, Network, Trace
from wavekiln.ir.interface import TIME, Clock, Entry, Port, Timing
from wavekiln.operators.long_signals import rely_on_comparisons
from wavekiln.passes.bands import without_shifts
from wavekiln.passes.streaming.forms import in_streaming_forms
from wavekiln.passes.streaming.lengths import extremes, growth, time_axes
from wavekiln.passes.streaming.sharing import simplified_with_safe_padding
from wavekiln.passes.streaming.signals import (
    HopTooShortError,
    Operand,
    Signal,
    Stream,
    UnstreamableError,
    value_of,
)
from wavekiln.passes.streaming.walk import walk
from wavekiln.symbolic import Symbol, symbols_in

DEFAULT_BLOCK = 64
LONGEST_HOP = 1 << 20


def with_length_checks(graph: Graph) -> Graph:
    """This must come before simplifying, which folds the comparisons that a long signal settles."""
    with Trace() as trace:
        rely_on_comparisons(graph.outputs)
    return replace(graph, effects=(*graph.effects, *trace.effects))


def convert_to_stream(network: Network, block: int | None, max_frames: int | None = None) -> Entry:
    """The inputs that have `TIME` in their shape are the streamed ones."""
    network = replace(network, graph=in_streaming_forms(without_shifts(network.graph)))
    hop, first_position, lead = 1, 0, _lead(network.graph)
    while hop <= LONGEST_HOP:
        hops = Symbol("hops", 1, -(-(block or DEFAULT_BLOCK) // hop), serial=-1)
        stream = Stream(hop, hops, first_position, longest=max_frames and max_frames + lead)
        try:
            entry = _convert(network, stream)
        except HopTooShortError as error:
            hop *= error.factor
            continue
        # Only loops depend on the guess.
        if first_position == -stream.warm_up or not stream.old_states:
            assert entry.clock
            lead = lead if entry.sound_ports else 0
            clock = replace(entry.clock, lead=lead, max_frames=max_frames)
            graph = simplified_with_safe_padding(entry.graph, stream.signals)
            return replace(entry, graph=graph, clock=clock)
        first_position = -stream.warm_up
    raise UnsupportedError(f"the model's strides need more than {LONGEST_HOP} frames at a time")


def _lead(graph: Graph) -> int:
    """What a sound model drops for want of padding is taken to be its past, not its lookahead."""
    lengths = [x.shape[axis] for x in graph.outputs for axis in time_axes(x.shape)]
    if len(lengths) != 1 or growth(lengths[0]) != 1:
        return 0
    return int(max(extremes(TIME.dim - lengths[0])[0], 0))


def _convert(network: Network, stream: Stream) -> Entry:
    with Trace() as trace:
        arguments = [stream.argument(value, stream.hop, 0) for value in network.graph.inputs]
        results = walk(stream, network.graph, arguments)
        signals = [
            _finished(stream, name, result)
            for name, result in zip(network.output_names, results, strict=True)
        ]
    graph = Graph(
        (*map(value_of, arguments), *stream.old_states),
        (*map(value_of, signals), *stream.new_states),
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
    return Entry(graph, inputs, outputs, clock, network.sample_rate)


def _finished(stream: Stream, name: str, result: Operand) -> Signal:
    try:
        if not isinstance(result, Signal):
            raise UnstreamableError("it has no time axis; return only tensors that have one")
        delay = max(result.earliest, stream.delay_to_know_end(result.rate, result.length), 0)
    except UnstreamableError as error:
        raise UnsupportedError(f"the output {name!r} cannot stream: {error}") from None
    return stream.delayed(result, delay)


def _port(name: str, operand: Operand) -> Port:
    timing = (
        Timing(operand.axis, operand.rate, operand.delay, operand.length)
        if isinstance(operand, Signal)
        else None
    )
    return Port(name, value_of(operand).dtype, value_of(operand).shape, timing)
