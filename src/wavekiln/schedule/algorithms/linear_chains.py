"""Joins two layers that have nothing but a bias between them, where one product is cheaper."""

import math
from collections.abc import Hashable, Iterable

import numpy as np

from wavekiln.ir import Graph, Node, Value
from wavekiln.operators.traced import Traced
from wavekiln.primitives import Elementwise, View
from wavekiln.schedule.algorithms.matching import (
    Counterpart,
    Labelled,
    Replacement,
    WeightProduct,
    is_private,
)
from wavekiln.schedule.program.buffers import typical
from wavekiln.symbolic import Dim
from wavekiln.tensor import Pattern

WORTHWHILE = 0.7  # The joined layer may keep this share of the multiply-adds.


def match_linear_chain(node: Node, graph: Graph) -> Replacement | None:
    if not (second := WeightProduct.of(node)) or second.data.dtype != np.float32:
        return None
    value, views, bias = second.data, list[View](), None
    while isinstance(value.primitive, View) and is_private(value, graph):
        views.insert(0, value.primitive)
        (value,) = value.node.inputs
    if value.primitive == Elementwise("add") and is_private(value, graph):
        product, bias = sorted(value.node.inputs, key=lambda x: x.node.is_static)
        if not bias.node.is_static or product.shape != value.shape:
            return None
        value = product
    if not (first := WeightProduct.of(value.node)) or not is_private(value, graph):
        return None
    runs = _runs(value, views)
    chain = None if runs is None else _Chain(first, bias, second, runs)
    if chain is None or not chain.pays():
        return None
    return lambda new: chain.joined(new).reshape(node.outputs[0].shape)


def _runs(value: Value, views: list[View]) -> list[list[int]] | None:
    """The axes of `value` that make up each axis after the views, if they only regroup it."""
    dense = Pattern.dense(value.shape)
    pattern: Pattern | None = dense
    for view in views:
        pattern = pattern and view.view(pattern)
    if pattern is None or pattern.offset != 0:
        return None
    left, runs = [axis for axis, dim in enumerate(value.shape) if dim != 1], []
    for dim, stride in zip(pattern.dims, pattern.strides, strict=True):
        run: list[int] = []
        reach = stride
        while dim != 1 and (not run or reach != stride * dim):
            if (axis := next((a for a in left if dense.strides[a] == reach), None)) is None:
                return None
            left.remove(axis)
            run.insert(0, axis)
            reach *= value.shape[axis]
        runs.append(run)
    return None if left else runs


class _Chain:
    """The second layer's labels are spelt in the first one's, wherever they meet."""

    def __init__(
        self, first: WeightProduct, bias: Value | None, second: WeightProduct, runs: list[list[int]]
    ) -> None:
        self.first, self.bias, self.second = first, bias, second
        self.parts: dict[int, list[Hashable]] = {x: [("second", x)] for x in second.extents}
        self.extents: dict[Hashable, Dim] = {("second", x): n for x, n in second.extents.items()}
        self.extents.update(first.extents.items())
        for label, run in zip(second.data_labels, runs, strict=True):
            self.parts[label] = [first.result_labels[axis] for axis in run] or self.parts[label]
        varying = [x for x in second.weight_labels if second.varies(second.weights, x)]
        self.outer_labels, self.result_labels = (
            self.spelt(varying),
            self.spelt(second.result_labels),
        )
        kept = {*first.data_labels, *self.result_labels}
        own = [x for x in first.weight_labels if first.varies(first.weights, x)]
        self.weight_labels = [x for x in dict.fromkeys([*self.outer_labels, *own]) if x in kept]

    def spelt(self, labels: Iterable[int]) -> list[Hashable]:
        return [part for label in labels for part in self.parts[label]]

    def count(self, labels: Iterable[Hashable]) -> int:
        return math.prod(typical(self.extents[label]) for label in set(labels))

    def pays(self) -> bool:
        first, second = self.first, self.second
        apart = self.count(first.extents) + self.count(self.spelt(second.extents))
        stored = typical(first.weights.type.size + second.weights.type.size)
        together = self.count([*first.data_labels, *self.weight_labels])
        return together < WORTHWHILE * apart and self.count(self.weight_labels) <= 2 * stored

    def joined(self, new: Counterpart) -> Traced:
        first, second = self.first, self.second
        shape = [self.extents[label] for label in self.outer_labels]
        outer = Labelled(new(second.weights).reshape(shape), tuple(self.outer_labels))

        def through_outer(value: Value, own: Iterable[int], labels: list[Hashable]) -> Labelled:
            wide = Labelled(new(value).astype(np.float64), tuple(own)).times(outer, labels)
            return Labelled(wide.tensor.astype(np.float32), wide.labels)

        weights = through_outer(first.weights, first.weight_labels, self.weight_labels)
        present = {*first.data_labels, *weights.labels}
        labels = [label for label in self.result_labels if label in present]
        result = Labelled(new(first.data), first.data_labels).times(weights, labels).tensor
        if self.bias is None:
            return result
        return result + through_outer(self.bias, first.result_labels, labels).tensor
