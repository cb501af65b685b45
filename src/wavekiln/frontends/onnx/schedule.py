"""Which nodes of an ONNX graph its outputs need, and in what order."""

from __future__ import annotations

import graphlib
import heapq
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import onnx

from wavekiln.errors import ModelError
from wavekiln.frontends.limits import DEEPEST_NESTING

Initializers = Mapping[str, onnx.TensorProto | onnx.SparseTensorProto]


@dataclass(frozen=True)
class Step:
    node: onnx.NodeProto
    subgraphs: Mapping[str, Block]  # by attribute
    reads: tuple[str, ...]  # its inputs, and what its subgraphs take from outside

    @property
    def name(self) -> str:
        first_output = next(filter(None, self.node.output), "")
        return str(self.node.name or f"{self.node.op_type} {first_output}")

    def __str__(self) -> str:
        kind = ".".join(str(part) for part in (self.node.domain, self.node.op_type) if part)
        return f"node {self.name!r} ({kind})"


@dataclass(frozen=True)
class Block:
    """A graph, subgraph or function body, ready to run from its first step to its last."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    initializers: Initializers
    steps: tuple[Step, ...]
    captures: tuple[str, ...]  # what it reads but does not define


def initializers_of(graph: onnx.GraphProto) -> Initializers:
    return {
        **{tensor.name: tensor for tensor in graph.initializer},
        **{tensor.values.name: tensor for tensor in graph.sparse_initializer},
    }


def schedule(
    nodes: Iterable[onnx.NodeProto],
    inputs: Sequence[str],
    outputs: Sequence[str],
    initializers: Initializers,
    depth: int = 0,
) -> Block:
    """An input that a node also makes cuts the graph there."""
    if depth > DEEPEST_NESTING:
        raise ModelError(f"subgraphs are nested more than {DEEPEST_NESTING} deep")
    steps = [_step(node, depth) for node in nodes]
    makers: dict[str, int] = {}
    for place, step in enumerate(steps):
        for name in filter(None, step.node.output):
            if name in makers or name in initializers:
                raise ModelError(f"{step} defines {name!r} a second time")
            makers[name] = place
    for name in inputs:
        makers.pop(name, None)

    needs: dict[int, set[int]] = {}
    pending = [makers[name] for name in outputs if name in makers]
    while pending:
        if (place := pending.pop()) not in needs:
            needs[place] = {makers[name] for name in steps[place].reads if name in makers}
            pending.extend(needs[place])
    ordered = tuple(steps[place] for place in _sorted(needs, steps))
    read = dict.fromkeys([*(name for step in ordered for name in step.reads), *outputs])
    defined = {*makers, *inputs, *initializers}
    captures = tuple(name for name in read if name not in defined)
    return Block(tuple(inputs), tuple(outputs), initializers, ordered, captures)


def schedule_subgraph(graph: onnx.GraphProto, depth: int = 0) -> Block:
    initializers = initializers_of(graph)
    inputs = [value.name for value in graph.input if value.name not in initializers]
    return schedule(graph.node, inputs, [x.name for x in graph.output], initializers, depth)


def check_closed(block: Block, given: Collection[str] = ()) -> None:
    """Insist that the block reads nothing from outside but `given`."""
    for name in block.captures:
        if name not in given:
            readers = (f"{step} reads" for step in block.steps if name in step.reads)
            raise ModelError(f"{next(readers, 'an output is')} {name!r}, which nothing defines")


def _step(node: onnx.NodeProto, depth: int) -> Step:
    subgraphs = {
        x.name: schedule_subgraph(x.g, depth + 1) for x in node.attribute if x.HasField("g")
    }
    captures = (name for block in subgraphs.values() for name in block.captures)
    return Step(node, subgraphs, (*filter(None, node.input), *captures))


def _sorted(needs: Mapping[int, set[int]], steps: Sequence[Step]) -> list[int]:
    """Puts each step after those that it needs, and otherwise keeps the file's order."""
    sorter = graphlib.TopologicalSorter(needs)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise ModelError(f"the graph has a cycle through {steps[min(error.args[1])]}") from None
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for place in sorter.get_ready():
            heapq.heappush(ready, place)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order
