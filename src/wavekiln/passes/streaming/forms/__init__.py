"""Rewrites an offline graph so that what it does along time is spelled in forms that stream."""

from collections.abc import Callable, Sequence

from wavekiln.ir import Graph, Primitive, Value
from wavekiln.ir.rewrite import rewrite
from wavekiln.passes.simplify import simplify
from wavekiln.passes.streaming.forms.counters import loop_over_frames
from wavekiln.passes.streaming.forms.edges import edge_padding
from wavekiln.passes.streaming.forms.joins import join_as_choice, overwrite_as_choice
from wavekiln.passes.streaming.forms.positions import known_positions
from wavekiln.passes.streaming.forms.scatters import regular_scatter
from wavekiln.passes.streaming.lengths import time_axes
from wavekiln.primitives import Scan
from wavekiln.primitives.elements import Elements

# Each gets a value that was just made, and may give another in its place.
RULES: list[Callable[[Value, Elements], Value | None]] = [
    known_positions,
    edge_padding,  # before other joins, since padding needs no choice per frame
    join_as_choice,
    overwrite_as_choice,
    regular_scatter,
]


def in_streaming_forms(graph: Graph) -> Graph:
    elements, changes = Elements(), 0

    def reformed(value: Value) -> Value:
        nonlocal changes
        if not any(time_axes(x.shape) for x in (value, *value.node.inputs)):
            return value
        result = next(filter(None, (rule(value, elements) for rule in RULES)), value)
        changes += result is not value
        return result

    def build(primitive: Primitive, operands: tuple[Value, ...]) -> Sequence[Value]:
        nonlocal changes
        if isinstance(primitive, Scan) and (results := loop_over_frames(primitive, operands)):
            changes += 1
            return results
        return [reformed(value) for value in primitive.apply(*operands)]

    result = rewrite(graph, build)
    return simplify(result) if changes else graph
