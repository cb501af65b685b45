"""Streams a gather along time whose indices keep within a fixed distance of the present."""

import math
from collections.abc import Sequence

from wavekiln.ir import Node
from wavekiln.ir.interface import POSITION
from wavekiln.operators.arithmetic import clip
from wavekiln.operators.traced import Traced
from wavekiln.passes.streaming.lengths import time_axes
from wavekiln.passes.streaming.signals import (
    Operand,
    Signal,
    Stream,
    UnstreamableError,
    value_of,
)
from wavekiln.primitives import Gather
from wavekiln.primitives.elements import anywhere
from wavekiln.symbolic import Dim, Symbol, bounds, is_at_least, substitute, with_dim

HOPS = Symbol("earlier hops", serial=-1)
MOST_TRIED_HOPS = 1 << 12


def gather_frames(stream: Stream, node: Node, data: Signal, indices: Sequence[Operand]) -> Signal:
    """The other `indices` must stay in range while their frames are junk."""
    index, offline, (result,) = indices[data.axis], node.inputs[1 + data.axis], node.outputs
    refusal = UnstreamableError(
        "it picks frames by index; compute the indices from positions, near each frame"
    )
    if not isinstance(index, Signal) or time_axes(result.shape) != [index.axis]:
        raise refusal
    rate, reaches = index.rate, []
    for phase in range(rate):
        place = with_dim(anywhere(offline.shape), index.axis, HOPS.dim * rate + phase)
        frame = stream.elements.integer_at(offline, place)
        reaches.append(bounds(frame - HOPS.dim * data.rate))
        if not all(map(math.isfinite, reaches[-1])) or _may_wrap(
            frame, int(reaches[-1][0]), data.rate
        ):
            raise refusal
    data = stream.delayed(data, data.earliest)
    # A frame comes out in the hop that brings the last one that it reads, or later.
    delay = max(
        *((int(last) + data.delay) // data.rate * rate - n for n, (_, last) in enumerate(reaches)),
        *(x.earliest for x in indices if isinstance(x, Signal)),
    )
    keep = max(
        0,
        *(
            (n + delay) // rate * data.rate - int(first) - data.delay
            for n, (first, _) in enumerate(reaches)
        ),
    )
    recent = stream.recall(data, keep)
    values = [value_of(stream.delayed(x, delay) if isinstance(x, Signal) else x) for x in indices]
    local = Traced(values[data.axis]) + (data.delay + keep - POSITION.dim * data.rate)
    values[data.axis] = clip(local, 0, recent.shape[data.axis] - 1).value
    return stream.computed(
        Signal(
            Gather()(recent, *values), index.axis, rate, delay, index.length, is_steady=delay >= 0
        )
    )


def _may_wrap(frame: Dim, least_reach: int, rate: int) -> bool:
    """Whether the index may be negative, and so count from the end. Only an early one can."""
    early = 0 if is_at_least(frame, 0) else -(least_reach // rate)
    return early > MOST_TRIED_HOPS or not all(
        is_at_least(substitute(frame, {HOPS: hop}), 0) for hop in range(early)
    )
