"""Finds the first node whose compiled result differs, by compiling parts of the graph."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from wavekiln.compiler.driver import Progress, bundle_network
from wavekiln.compiler.options import Options
from wavekiln.diagnostics.comparison import Difference, difference
from wavekiln.diagnostics.trial import run_whole
from wavekiln.errors import UnsupportedError
from wavekiln.ir import Graph, Network, Node, Value
from wavekiln.ir.graph import ancestors, free_values
from wavekiln.ir.interface import MOST_AXES, TIME
from wavekiln.model.calls import Tensors
from wavekiln.primitives.reference import run_reference
from wavekiln.symbolic import symbols_in


@dataclass(frozen=True)
class Culprit:
    node: str  # its name in the source model
    primitive: str
    difference: Difference


def first_difference(
    network: Network, options: Options, feeds: Tensors, tolerance: float, progress: Progress
) -> Culprit | None:
    """A node that differs although its operands agree; None if the outputs agree.

    Each step cuts the ancestors of a wrong value in half and compiles the earlier half, with all
    that crosses the cut as outputs. A fault inside a fused kernel lands on that kernel's last node.
    """
    probe = _Probe(network, options, feeds, tolerance)
    if not (found := probe.first_wrong(network.graph.outputs)):
        return None
    cleared: set[Node] = set()
    most_steps = math.log2(len(network.graph.nodes) + 2)
    while True:
        value, wrong_by = found
        nodes = ancestors([value.node], lambda node: not node.is_static and bool(node.inputs))
        suspects = [node for node in nodes[:-1] if node not in cleared]
        if not suspects:
            return Culprit(value.node.origin, type(value.primitive).__name__.lower(), wrong_by)
        progress("bisecting", 1 - math.log2(len(suspects) + 1) / most_steps)
        middle = suspects[len(suspects) // 2]
        cut = nodes.index(middle) + 1
        earlier = set(nodes[:cut]) - cleared
        crossing = [x for x in free_values(nodes[cut:], ()) if x.node in earlier]
        observable = [x for x in crossing if probe.can_observe(x)]
        try:
            wrong = probe.first_wrong(observable)
        except UnsupportedError:
            cleared.add(middle)
            continue
        if wrong:
            found = wrong
        else:
            hidden = [x.node for x in crossing if x not in observable]
            behind = ancestors(hidden, earlier.__contains__)
            cleared |= earlier.difference(behind) | set(hidden) | {middle}


@dataclass(frozen=True)
class _Probe:
    network: Network
    options: Options
    feeds: Tensors
    tolerance: float

    def can_observe(self, value: Value) -> bool:
        """Whether it may be an output."""
        is_stream = any(TIME in symbols_in(*x.shape) for x in self.network.graph.inputs)
        time_axes = sum(TIME in symbols_in(dim) for dim in value.shape)
        return value.rank <= MOST_AXES and (not is_stream or time_axes == 1)

    def first_wrong(self, values: Sequence[Value]) -> tuple[Value, Difference] | None:
        if not values:
            return None
        outputs = tuple(sorted(dict.fromkeys(values), key=lambda value: value.node.serial))
        names = tuple(f"probe{place}" for place in range(len(outputs)))
        graph = Graph(self.network.graph.inputs, outputs, self.network.graph.effects)
        bundle = bundle_network(
            replace(self.network, graph=graph, output_names=names), self.options
        )
        got = run_whole(bundle, self.feeds)
        want = run_reference(graph, [self.feeds[name] for name in self.network.input_names])
        for value, name, array in zip(outputs, names, want, strict=True):
            if not (found := difference(got[name], array)).is_within(self.tolerance):
                return value, found
        return None
