"""Gives a loop along time state that lasts between calls, and streams loops over other axes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

from wavekiln.ir import Graph, Input, Node, Trace
from wavekiln.ir.interface import POSITION, TIME
from wavekiln.operators.arithmetic import where
from wavekiln.operators.traced import Traced, lift
from wavekiln.passes.streaming.signals import Operand, Signal, Stream, UnstreamableError, value_of
from wavekiln.primitives import Scan
from wavekiln.primitives.known import uniform_constant
from wavekiln.symbolic import clamp, symbols_in

Walk: TypeAlias = Callable[[Stream, Graph, Sequence[Operand]], list[Operand]]


def uses_length(nodes: Iterable[Node]) -> bool:
    return any(TIME in symbols_in(*node.primitive.expressions()) for node in nodes)


def scan_over_time(
    stream: Stream, scan: Scan, operands: list[Operand], ready: int | None
) -> list[Operand | None]:
    """The operands without a time axis are right from the hop `ready` on."""
    initial, sequences, invariants = scan.split(tuple(operands))
    signals = [x for x in sequences if isinstance(x, Signal)]
    reads_all_frames = any(isinstance(x, Signal) for x in initial + invariants)
    if stream.is_in_region or reads_all_frames or uses_length(scan.body.all_nodes()):
        raise UnstreamableError(
            "each of its steps reads the whole signal; let step i read only frames near i"
        )
    signals = stream.aligned(signals)
    rate = stream.rate_of(scan.count)
    delay = signals[0].delay if signals else (ready or 0) * rate
    frames, junk = stream.frames(rate), delay - POSITION.dim * rate
    states = [Input(value_of(x).dtype, value_of(x).shape)() for x in initial]
    # State starts at zero, and junk frames leave it alone.
    carries = [
        state
        if uniform_constant(first) == 0
        else where(lift(junk) >= 0, Traced(first), Traced(state)).value
        for first, state in zip(map(value_of, initial), states, strict=True)
    ]
    sees_junk = delay > stream.first_position * rate
    step = replace(scan, count=frames, first=clamp(junk, 0, frames) if sees_junk else 0)
    results = step.apply(*carries, *map(value_of, (*signals, *invariants)))
    stream.old_states += states
    stream.new_states += results[: scan.carries]
    stacks = [
        Signal(x, 0, rate, delay, scan.count, is_steady=delay >= 0) for x in results[scan.carries :]
    ]
    return [*[None] * scan.carries, *stacks]


def scan_across_time(
    stream: Stream, scan: Scan, operands: list[Operand], walk: Walk
) -> list[Operand]:
    """A loop over another axis, such as frequency, treats time as a batch."""
    signals = iter(aligned := stream.aligned([x for x in operands if isinstance(x, Signal)]))
    if not aligned:
        raise UnstreamableError("it depends on the length of the signal; use a fixed size")
    values = [next(signals).value if isinstance(x, Signal) else value_of(x) for x in operands]
    rate, delay, inside = aligned[0].rate, aligned[0].delay, replace(stream, is_in_region=True)
    with Trace() as trace:
        arguments = [inside.argument(value, rate, delay) for value in scan.body.inputs]
        results = walk(inside, scan.body, arguments)
        results = [
            inside.delayed(x, delay) if isinstance(x, Signal) and x.is_uniform else x
            for x in results
        ]
    if any(
        isinstance(x, Signal) and (x.rate, x.delay, x.padding) != (rate, delay, None)
        for x in results
    ):
        raise UnstreamableError(
            "it shifts time inside a loop over another axis; shift before or after the loop"
        )
    body = Graph(
        tuple(map(value_of, arguments)), tuple(map(value_of, results)), tuple(trace.effects)
    )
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
