"""How a model's parameters become its weights file, in a form that suits any others like them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from wavekiln.bundle import Manifest
from wavekiln.bundle.weights import ALIGNMENT, weights_file
from wavekiln.ir import Array, Constant, Node, Parameter, Primitive, Value
from wavekiln.ir.graph import ancestors
from wavekiln.ir.leaves import Stored
from wavekiln.toolchain.cache import digest


@dataclass(frozen=True)
class _Step:
    action: Primitive | int  # or the number of a parameter or of a large constant
    operands: tuple[int, ...]  # numbers of earlier steps


class WeightPool:
    """Gives arrays their places in the file. Those made alike from one parameter get the same."""

    def __init__(
        self, numbers: Mapping[Parameter, int], constants: Sequence[Constant] = ()
    ) -> None:
        """The `constants` are numbered after the parameters, so a recipe need not hold them."""
        self._numbers = numbers
        first = max(numbers.values(), default=-1) + 1
        self._constants = {constant: n for n, constant in enumerate(constants, first)}
        self._steps: list[_Step] = []
        self._known: dict[Hashable, int] = {}
        self._step_of: dict[Node, int] = {}
        self._offsets: dict[int, int] = {}
        self._end = 0

    @property
    def size(self) -> int:
        return self._end + ALIGNMENT  # a partial vector is loaded whole

    def offset(self, value: Value) -> int:
        for node in ancestors([value.node], lambda node: node not in self._step_of):
            self._step_of[node] = self._record(node)
        step = self._step_of[value.node]
        if step not in self._offsets:
            self._offsets[step] = self._end
            self._end += cast(int, value.type.size) * value.dtype.itemsize
            self._end += -self._end % ALIGNMENT
        return self._offsets[step]

    def recipe(self, architecture: bytes) -> "Recipe":
        return Recipe(tuple(self._steps), self._offsets, architecture, self.size)

    def _record(self, node: Node) -> int:
        action: Primitive | int = node.primitive
        identity: Hashable
        if isinstance(action, Parameter):
            identity = action = self._numbers[action]
        elif isinstance(action, Constant):
            identity = (action.array.dtype, action.array.shape, digest(action.array.tobytes()))
            action = self._constants.get(action, action)
        else:
            identity = (action, repr(action))  # 0.0 equals -0.0
        operands = tuple(self._step_of[value.node] for value in node.inputs)
        number = self._known.setdefault((identity, operands), len(self._steps))
        if number == len(self._steps):
            self._steps.append(_Step(action, operands))
        return number


@dataclass(frozen=True)
class Recipe:
    steps: tuple[_Step, ...]
    offsets: dict[int, int]  # where the results of some steps go in the file
    architecture: bytes
    size: int

    def follow(self, parameters: Sequence[Stored]) -> memoryview:
        return weights_file(self.architecture, self.size, self._arrays(parameters))

    def _arrays(self, parameters: Sequence[Stored]) -> Iterator[tuple[int, Array]]:
        last_reads = {
            operand: place for place, step in enumerate(self.steps) for operand in step.operands
        }
        live: dict[int, Array] = {}
        for place, step in enumerate(self.steps):
            action = parameters[step.action] if isinstance(step.action, int) else step.action
            array = np.asarray(action.evaluate(*(live[operand] for operand in step.operands)))
            for operand in {x for x in step.operands if last_reads[x] == place}:
                del live[operand]
            if place in last_reads:
                live[place] = array
            if place in self.offsets:
                yield self.offsets[place], array
            del array


@dataclass(frozen=True)
class Architecture:
    """All of a bundle but its weights."""

    manifest: Manifest
    sources: dict[str, str]
    recipe: Recipe
