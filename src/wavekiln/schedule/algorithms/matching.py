"""What the rules share: the traversal, and tensors whose axes have labels."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from wavekiln.ir import Graph, Input, Node, Trace, Value, origin
from wavekiln.ir.rewrite import map_regions
from wavekiln.operators.products import contract
from wavekiln.operators.traced import Traced
from wavekiln.primitives import Contract, Reshape, Window
from wavekiln.symbolic import Dim, Shape

# Gives the new graph's counterpart of any value that came before the matched node.
Counterpart: TypeAlias = Callable[[Value], Traced]
# Gives the node's one result, or new counterparts for its results and for earlier values.
Replacement: TypeAlias = Callable[[Counterpart], Traced | Mapping[Value, Traced]]
Matcher: TypeAlias = Callable[[Node, Graph], Replacement | None]


def replace_matches(graph: Graph, match: Matcher) -> Graph:
    """The graph itself, if nothing in it or its regions matches."""
    nodes = graph.nodes
    found = {node: how for node in nodes if not node.is_static and (how := match(node, graph))}
    primitives = [map_regions(x.primitive, lambda y: replace_matches(y, match)) for x in nodes]
    if not found and all(
        a is b.primitive or a == b.primitive for a, b in zip(primitives, nodes, strict=True)
    ):
        return graph
    with Trace() as trace:
        values = {value: Input(value.dtype, value.shape)() for value in graph.inputs}
        for node, primitive in zip(nodes, primitives, strict=True):
            with origin(node.origin):
                if node not in found:
                    results = primitive.apply(*(values[value] for value in node.inputs))
                    values.update(zip(node.outputs, results, strict=True))
                elif isinstance(new := found[node](lambda x: Traced(values[x])), Traced):
                    values[node.outputs[0]] = new.value
                else:
                    values.update((old, x.value) for old, x in new.items())
    inputs, outputs = (tuple(values[x] for x in ends) for ends in (graph.inputs, graph.outputs))
    return Graph(inputs, outputs, tuple(trace.effects))


def is_private(value: Value, graph: Graph) -> bool:
    return len(graph.users[value]) == 1 and value not in graph.outputs


@dataclass(frozen=True)
class Slide:
    """A window of a convolution, with the labels of its positions and of its taps."""

    window: Window
    place: int
    tap: int


@dataclass(frozen=True)
class WeightProduct:
    """A contraction of data with weights."""

    data: Value
    data_labels: tuple[int, ...]
    weights: Value
    weight_labels: tuple[int, ...]
    result_labels: tuple[int, ...]
    extents: dict[int, Dim]

    @staticmethod
    def of(node: Node) -> WeightProduct | None:
        product = node.primitive
        if type(product) is not Contract or node.is_static:
            return None
        left, right = node.inputs
        extents = product.extents(left.shape, right.shape)
        sides = [(left, product.left), (right, product.right)]
        data, weights = sorted(sides, key=lambda side: side[0].node.is_static)
        has_diagonal = any(len(set(labels)) < len(labels) for _, labels in sides)
        if has_diagonal or not weights[0].node.is_static:
            return None
        layer = WeightProduct(*data, *weights, product.result, extents)
        is_plain = all(
            dict(zip(labels, value.shape, strict=True)).get(label, 1) == extents[label]
            for value, labels in sides
            for label in layer.summed
        )
        return layer if is_plain else None

    @property
    def summed(self) -> list[int]:
        return [label for label in self.extents if label not in self.result_labels]

    def windows(self) -> tuple[Value, Shape, list[Slide]] | None:
        """What the windows slide over, the shape that it takes in this layer, and the windows."""
        data, labels = self.data, self.data_labels
        value = viewed = data.node.inputs[0] if isinstance(data.primitive, Reshape) else data
        windows: list[Window] = []
        while isinstance(value.primitive, Window):
            windows.insert(0, value.primitive)
            (value,) = value.node.inputs
        places = [window.axis for window in windows]
        if not 0 < len(set(places)) == len(places) <= 3 or max(places) >= value.rank:
            return None
        first, shift = min(places), data.rank - viewed.rank
        if first + shift < 0 or data.shape[first + shift :] != viewed.shape[first:]:
            return None
        slides = [
            Slide(replace(window, axis=window.axis + shift), labels[window.axis + shift], tap)
            for window, tap in zip(windows, labels[-len(windows) :], strict=True)
        ]
        return value, (*data.shape[: first + shift], *value.shape[first:]), slides

    def varies(self, side: Value, label: int) -> bool:
        labels = self.data_labels if side is self.data else self.weight_labels
        return label in labels and side.shape[labels.index(label)] != 1


@dataclass(frozen=True)
class Labelled:
    tensor: Traced
    labels: tuple[Hashable, ...]

    def axis(self, label: Hashable) -> int:
        return self.labels.index(label)

    def times(self, other: Labelled, labels: Sequence[Hashable]) -> Labelled:
        result = contract(self.tensor, self.labels, other.tensor, other.labels, labels)
        return Labelled(result, tuple(labels))

    def split(self, label: Hashable, parts: Sequence[tuple[Hashable, Dim]]) -> Labelled:
        axis, shape = self.axis(label), self.tensor.shape
        dims = (*shape[:axis], *(dim for _, dim in parts), *shape[axis + 1 :])
        labels = (*self.labels[:axis], *(name for name, _ in parts), *self.labels[axis + 1 :])
        return Labelled(self.tensor.reshape(dims), labels)

    def arranged(self, labels: Sequence[Hashable]) -> Traced:
        """Orders the axes as `labels`, of which it may lack some. Others must have one element."""
        own = dict(zip(self.labels, self.tensor.shape, strict=True))
        order = [self.axis(label) for label in labels if label in own]
        order += [axis for axis in range(len(self.labels)) if axis not in order]
        return self.tensor.transpose(order).reshape([own.get(label, 1) for label in labels])
