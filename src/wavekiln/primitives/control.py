"""Primitives that run a region: a graph of its own, which sees only what it is handed."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

from wavekiln.ir import Depends, Graph, Primitive, TensorType
from wavekiln.symbolic import Dim, Symbol

Item = TypeVar("Item")
MOST_TASKS = 256  # as in model_threads.c
CONDITION = TensorType(np.dtype(bool), ())


@dataclass(frozen=True)
class Scan(Primitive):
    """Runs `body` for positions `first` to `count` - 1 along the first axis of its sequences.

    Operands: initial carries, sequences, invariants. The body takes one frame of each sequence
    and gives the next carries, then frames. Results: the last carries, then the stacked frames,
    of which those before `first` are junk. With `trips`, the first carry is a bool, the loop ends
    once that is false, and `trips` becomes the number of frames.
    """

    body: Graph
    carries: int
    sequences: int
    count: Dim
    first: Dim = 0
    trips: Symbol | None = None
    is_filter: bool = False  # It is linear in float64, and its results are rounded to float32.
    depends = Depends.INPUTS

    def split(self, operands: tuple[Item, ...]) -> tuple[tuple[Item, ...], ...]:
        """Into carries, sequences and invariants."""
        end = self.carries + self.sequences
        return operands[: self.carries], operands[self.carries : end], operands[end:]

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        carries, sequences, invariants = self.split(inputs)
        frames = [TensorType(sequence.dtype, sequence.shape[1:]) for sequence in sequences]
        results = tuple(value.type for value in self.body.outputs)
        is_long = all(sequence.shape[:1] == (self.count,) for sequence in sequences)
        self.expect(is_long, f"needs sequences of length {self.count}", *sequences)
        takes = [value.type for value in self.body.inputs] == [*carries, *frames, *invariants]
        self.expect(takes, "has a body that takes other types", *inputs)
        self.expect(results[: self.carries] == carries, "must keep its carries' types", *carries)
        self.expect(not self.trips or carries[:1] == (CONDITION,), "needs a condition", *carries)
        length = self.trips.dim if self.trips else self.count
        stacks = [TensorType(x.dtype, (length, *x.shape)) for x in results[self.carries :]]
        return (*carries, *stacks)

    def binds(self) -> tuple[Symbol, ...]:
        return (self.trips,) if self.trips else ()


@dataclass(frozen=True)
class Branch(Primitive):
    """Runs one of two regions on all operands but the first, which chooses.

    Where the regions' results differ in a dim, the result has the next symbol of `open_dims`.
    """

    then: Graph
    otherwise: Graph
    open_dims: tuple[Symbol, ...] = ()
    is_repair: bool = False  # If so, `then` only returns an operand, and `otherwise` is rare.
    depends = Depends.INPUTS

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        self.expect(inputs[0] == CONDITION, "needs one bool", inputs[0])
        for region in (self.then, self.otherwise):
            takes = tuple(value.type for value in region.inputs) == inputs[1:]
            self.expect(takes, "has a region that takes other types", *inputs)
        symbols, results = iter(self.open_dims), []
        for a, b in zip(self.then.outputs, self.otherwise.outputs, strict=True):
            is_alike = (a.dtype, a.rank) == (b.dtype, b.rank)
            self.expect(is_alike, "needs one type and rank from both regions", a.type, b.type)
            shape = (
                x if x == y else next(symbols).dim for x, y in zip(a.shape, b.shape, strict=True)
            )
            results.append(TensorType(a.dtype, tuple(shape)))
        return tuple(results)

    def binds(self) -> tuple[Symbol, ...]:
        return self.open_dims


@dataclass(frozen=True)
class Fork(Primitive):
    """Runs `body` as tasks that may run side by side. Task `i` makes the next `counts[i]` results.

    A task computes all that its results need, even what another task computes too.
    """

    body: Graph
    counts: tuple[int, ...]
    depends = Depends.INPUTS

    def tasks(self) -> list[Graph]:
        ends = pairwise(accumulate(self.counts, initial=0))
        return [Graph(self.body.inputs, self.body.outputs[start:end]) for start, end in ends]

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        takes = tuple(value.type for value in self.body.inputs) == inputs
        self.expect(takes, "has a body that takes other types", *inputs)
        self.expect(sum(self.counts) == len(self.body.outputs), "must share out all its results")
        self.expect(len(self.counts) <= MOST_TASKS, f"can have at most {MOST_TASKS} tasks")
        self.expect(not self.body.effects, "cannot check or measure sizes")
        return tuple(value.type for value in self.body.outputs)
