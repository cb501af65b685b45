"""How a model's parameters become its weights file, in a form that suits any others like them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wavekiln.bundle import Manifest
from wavekiln.bundle.weights import weights_file
from wavekiln.ir import Array, Graph, Parameter, Primitive, Value
from wavekiln.ir.graph import ancestors


def parameters_of(graph: Graph) -> list[Parameter]:
    primitives = (node.primitive for node in graph.all_nodes())
    return list(dict.fromkeys(x for x in primitives if isinstance(x, Parameter)))


@dataclass(frozen=True)
class _Step:
    action: Primitive | int  # or the number of a parameter
    operands: tuple[int, ...]  # numbers of earlier steps
    offsets: tuple[int, ...]  # where the result goes in the file


@dataclass(frozen=True)
class Recipe:
    steps: tuple[_Step, ...]
    architecture: bytes
    size: int

    @staticmethod
    def record(
        parameters: Sequence[Parameter],
        offsets: Mapping[Value, list[int]],
        architecture: bytes,
        size: int,
    ) -> "Recipe":
        numbers: dict[Primitive, int] = {parameter: n for n, parameter in enumerate(parameters)}
        nodes = ancestors((value.node for value in offsets), lambda node: True)
        places = {node: place for place, node in enumerate(nodes)}
        steps = (
            _Step(
                numbers[node.primitive]
                if isinstance(node.primitive, Parameter)
                else node.primitive,
                tuple(places[value.node] for value in node.inputs),
                tuple(offsets.get(node.outputs[0], ())),
            )
            for node in nodes
        )
        return Recipe(tuple(steps), architecture, size)

    def follow(self, parameters: Sequence[Parameter]) -> bytes:
        return weights_file(self.architecture, self.size, self._arrays(parameters))

    def _arrays(self, parameters: Sequence[Parameter]) -> Iterator[tuple[int, Array]]:
        last_reads = {
            operand: place for place, step in enumerate(self.steps) for operand in step.operands
        }
        live: dict[int, Array] = {}
        for place, step in enumerate(self.steps):
            action = parameters[step.action] if isinstance(step.action, int) else step.action
            array = np.asarray(action.evaluate(*(live[operand] for operand in step.operands)))
            yield from ((offset, array) for offset in step.offsets)
            if place in last_reads:
                live[place] = array
            for operand in {x for x in step.operands if last_reads[x] == place}:
                del live[operand]


@dataclass(frozen=True)
class Architecture:
    """All of a bundle but its weights."""

    manifest: Manifest
    sources: dict[str, str]
    recipe: Recipe
