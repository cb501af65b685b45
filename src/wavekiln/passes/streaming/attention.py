"""Streams a masked sum over pairs of frames: over a ring of frames, or over all of them so far."""

import math
from collections.abc import Mapping

from wavekiln.ir import Node, Value
from wavekiln.ir.interface import POSITION, TIME
from wavekiln.operators.shapes import full, moveaxis
from wavekiln.operators.traced import Traced, apply
from wavekiln.passes.bands import Leaf, MixesPairsError, PairSum, proven_band
from wavekiln.passes.streaming.lengths import extremes, growth, time_axes
from wavekiln.passes.streaming.rules import padded
from wavekiln.passes.streaming.signals import (
    Held,
    Operand,
    Signal,
    Stream,
    UnstreamableError,
    value_of,
)
from wavekiln.primitives import Archive, Pad, Window
from wavekiln.symbolic import clamp, dim_max


def stream_pair_sum(stream: Stream, node: Node, known: Mapping[Value, Operand]) -> Signal:
    """Streams a node that sums away one of the two time axes of its operand."""
    total = next((x for x in PairSum.candidates(node) if time_axes((x.length,))), None)
    if total is None or stream.is_in_region:
        raise UnstreamableError(
            "it relates every frame to every other; only a masked sum over one of two equally "
            "long time axes streams, outside any loop"
        )
    if node not in stream.bands:
        stream.bands[node] = proven_band(total, stream.elements)
    past, ahead = stream.bands[node].past, stream.bands[node].ahead
    if ahead is None:
        raise UnstreamableError(
            "each frame attends to all later ones; hide them with is_causal, or with a mask that "
            "is computed from positions or stored as bools, is -inf or at most -1e9, and shows "
            "each frame itself"
        )
    operands = {leaf: known[leaf.value] for leaf in _leaves(total)}
    rate = stream.rate_of(total.length)
    marks = Signal(
        full((stream.frames(rate),), True).value, 0, rate, 0, total.length, is_uniform=True
    )
    columns: dict[Leaf | None, Signal] = {None: marks}
    columns |= {x: y for x, y in operands.items() if x.column is not None and isinstance(y, Signal)}
    # Zeros replace the junk, since a weight of zero would not keep NaN out.
    columns = {x: padded(stream, y, Pad(y.axis, past or 0, ahead)) for x, y in columns.items()}
    newest = max(x.delay for x in columns.values()) + (past or 0)
    newest = max(newest, 0) if past is None else newest
    delay = max(
        newest + ahead,
        *(_least_delay(x, rate, newest) for leaf, x in operands.items() if leaf.column is None),
        newest,
    )

    def recalled(leaf: Leaf | None) -> Traced:
        signal = columns[leaf]
        if past is None:
            return _archived(stream, stream.delayed(signal, newest))
        window = Window(signal.axis, stream.frames(rate), past + 1 + ahead)
        return Traced(window(stream.recall(signal, delay - signal.delay)))

    def provide(leaf: Leaf) -> Traced:
        if leaf in columns:
            return leaf.arranged(recalled(leaf), has_taps=past is not None)
        operand = operands[leaf]
        operand = stream.delayed(operand, delay) if isinstance(operand, Signal) else operand
        return leaf.arranged(Traced(value_of(operand)))

    exists = recalled(None)
    exists = exists.broadcast_to((stream.frames(rate), exists.shape[-1]))
    result = total.rebuilt(provide, exists).value
    return stream.computed(
        Signal(result, total.row, rate, delay, total.length, is_steady=delay >= 0)
    )


def _leaves(total: PairSum) -> list[Leaf]:
    try:
        for leaf in total.leaves:
            if time_axes(leaf.value.shape) != [axis for axis in leaf[1:] if axis is not None]:
                raise MixesPairsError(total.node)
        return total.leaves
    except MixesPairsError as error:
        raise UnstreamableError(
            "it moves scores between pairs of frames; compute each score from its own two frames "
            "and their positions",
            error.node,
        ) from None


def _least_delay(operand: Operand, rate: int, otherwise: int) -> int:
    """The least delay at which the operand can be read."""
    if isinstance(operand, Held):
        return operand.ready * rate
    return operand.earliest if isinstance(operand, Signal) and not operand.is_uniform else otherwise


def _archived(stream: Stream, signal: Signal) -> Traced:
    """The frames at all positions from 0 on."""
    start, capacity = dim_max(POSITION.dim * signal.rate, 0), None
    if stream.longest:
        share = growth(signal.length)
        excess = extremes(signal.length * share.denominator - TIME.dim * share.numerator)[1]
        end = signal.delay + math.ceil(share * stream.longest + excess / share.denominator)
        # Whatever a flush brings after the end is padding, and lands on one spare block.
        start, capacity = clamp(start, 0, end), end + signal.rate * int(stream.hops.high)
    frames = moveaxis(Traced(signal.value), signal.axis, 0)
    return moveaxis(apply(Archive(start, capacity), frames), 0, signal.axis)
