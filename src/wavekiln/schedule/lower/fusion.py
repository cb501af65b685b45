"""Decides which values are stored. Every other one becomes part of its consumer's formula."""

import itertools
from collections import Counter
from collections.abc import Sequence

from wavekiln.ir import Graph, Node, Value
from wavekiln.primitives import Cast, Elementwise, Slice
from wavekiln.symbolic import is_at_least


def stored_values(graph: Graph) -> set[Value]:
    """The values of which some element would otherwise be computed twice."""
    outputs, stored = Counter(graph.outputs), set()
    # Values with one `reader` are evaluated at the same index of the same loop.
    reader: dict[Value, object] = {}
    for node in reversed(graph.nodes):
        for value in node.outputs:
            users = graph.users[value]
            fused = [user for user in users if isinstance(user.primitive, Elementwise | Cast)]
            readers = {reader[user.outputs[0]] for user in fused}
            readers.update(user for user in users if user not in fused)
            readers.update((value, place) for place in range(outputs[value]))
            is_repeated = any(user.outputs[0].shape != value.shape for user in fused)
            if len(readers) == 1 and not is_repeated:
                reader[value] = readers.pop()
                continue
            reader[value] = value
            if value in outputs or not _are_disjoint_slices(users):
                stored.add(value)
    return stored


def _are_disjoint_slices(users: Sequence[Node]) -> bool:
    slices = [user.primitive for user in users if isinstance(user.primitive, Slice)]
    return len(slices) == len(users) <= 16 and all(
        _precedes(a, b) or _precedes(b, a) for a, b in itertools.combinations(slices, 2)
    )


def _precedes(a: Slice, b: Slice) -> bool:
    return a.axis == b.axis and a.step == b.step == 1 and is_at_least(b.start, a.start + a.count)
