"""An ONNX model's main graph, in a form that is easy to edit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import onnx
from onnx import NodeProto

from wavekiln.frontends.onnx.copies import subgraphs_of
from wavekiln.frontends.onnx.schedule import initializers_of, schedule
from wavekiln.frontends.onnx.tensors import TensorReader
from wavekiln.ir import Array

LOWEST_IR_VERSION = 7  # that of opset 13


class Draft:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._model, graph = model, model.graph
        self.outputs = [value.name for value in graph.output]
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self._names = set(_all_names(graph))
        self.nodes = list(graph.node)
        self.tidy()

    def tidy(self) -> None:
        """Sorts the nodes, drops those that no output needs, and notes who reads what."""
        steps = schedule(self.nodes, (), self.outputs, {}).steps
        self.nodes = [step.node for step in steps]
        self.readers: defaultdict[str, list[NodeProto]] = defaultdict(list)
        for step in steps:
            for name in step.reads:
                self.readers[name].append(step.node)

    def only_reader(self, name: str) -> NodeProto | None:
        readers = self.readers[name]
        return readers[0] if len(readers) == 1 and name not in self.outputs else None

    def is_constant(self, name: str) -> bool:
        return name in self._stored

    def constant(self, name: str) -> Array | None:
        return TensorReader(None).read(self._stored[name]) if name in self._stored else None

    def tensors(self, names: Iterable[str]) -> list[onnx.TensorProto]:
        return [self._stored[name] for name in names]

    def store(self, name: str, array: Array) -> str:
        self._stored[name] = onnx.numpy_helper.from_array(array, name)
        return name

    def fresh(self, wish: str) -> str:
        name, number = wish, 1
        while name in self._names:
            name, number = f"{wish}_{number}", number + 1
        self._names.add(name)
        return name

    def finished(self) -> onnx.ModelProto:
        self.tidy()
        model, old = onnx.ModelProto(), self._model.graph
        model.CopyFrom(self._model)
        model.ir_version = max(model.ir_version, LOWEST_IR_VERSION)
        needed = {*(name for name, nodes in self.readers.items() if nodes), *self.outputs}
        made = {name for node in self.nodes for name in node.output}
        fields: dict[str, list[Any]] = {
            "node": self.nodes,
            "initializer": [x for name, x in self._stored.items() if name in needed],
            # Old exporters list every weight as an input, which keeps runtimes from packing it.
            "input": [x for x in old.input if x.name not in initializers_of(old)],
            "value_info": [x for x in old.value_info if x.name in made],
        }
        for field, items in fields.items():
            model.graph.ClearField(field)
            getattr(model.graph, field).extend(items)
        return model


def input_at(node: NodeProto, place: int) -> str:
    return node.input[place] if place < len(node.input) else ""


def other_input(node: NodeProto, name: str) -> str:
    return str(node.input[1 if node.input[0] == name else 0])


def _all_names(graph: onnx.GraphProto) -> Iterator[str]:
    yield from (*initializers_of(graph), *(value.name for value in graph.input))
    for node in graph.node:
        yield from (node.name, *node.output)
        for subgraph in subgraphs_of(node):
            yield from _all_names(subgraph)
