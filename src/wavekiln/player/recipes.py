"""Turns a recipe for weights into instructions that `c/player_compiled.c` follows.

The recipe is followed on places instead of numbers. A step that only moves data then just moves
places, and costs the C nothing; any other step becomes instructions over the places of its
operands. Long lists of places are stored as nests of strided loops.
"""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from wavekiln.compiler.recipe import Recipe
from wavekiln.errors import UnsupportedError
from wavekiln.ir import Array, Primitive
from wavekiln.primitives import Cast, Concat, Contract, Elementwise, Gather, Overwrite, Pad, Reduce
from wavekiln.primitives.packing import Pack
from wavekiln.primitives.views import View

ZERO = 0  # the place of the value 0; the file's weights follow it
WORD_BYTES = 4


class Action(enum.IntEnum):
    END = 0
    CONSTANT = enum.auto()
    ADD = enum.auto()
    SUB = enum.auto()
    MUL = enum.auto()
    DIV = enum.auto()
    SQRT = enum.auto()
    ADD_PRODUCT = enum.auto()
    STORE = enum.auto()  # as a float
    STORE_BITS = enum.auto()


_ARITHMETIC = {
    x.name.lower(): x for x in (Action.ADD, Action.SUB, Action.MUL, Action.DIV, Action.SQRT)
}


@dataclass(frozen=True)
class Instructions:
    words: list[int]
    constants: list[float]
    value_count: int


class _Places(NamedTuple):
    """An array that depends on the weights, as the place of each of its values."""

    array: Array


def translate(recipe: Recipe, parameters: Sequence[Array], weight_count: int) -> Instructions:
    """Each parameter holds the places of its weights, which count from 1."""
    writer = _Writer(1 + weight_count)
    results: list[_Places | Array] = []
    for step in recipe.steps:
        operands = [results[number] for number in step.operands]
        if isinstance(step.action, int):
            results.append(_Places(parameters[step.action]))
        elif any(isinstance(x, _Places) for x in operands):
            results.append(_Places(np.asarray(writer.follow(step.action, operands))))
        else:
            results.append(np.asarray(step.action.evaluate(*cast(list[Array], operands))))
    writer.store({offset: results[step] for step, offset in recipe.offsets.items()})
    return Instructions([*writer.words, Action.END.value], writer.constants, writer.value_count)


class _Writer:
    def __init__(self, value_count: int) -> None:
        self.value_count = value_count
        self.words: list[int] = []
        self.constants: list[float] = []

    def follow(self, primitive: Primitive, operands: list[_Places | Array]) -> Array:
        first, last = operands[0], operands[-1]
        match primitive:
            case Cast(dtype) if dtype in (np.float32, np.float64):
                return self._places(first)
            case Gather() if not isinstance(last, _Places):
                return primitive.evaluate(self._places(first), last)
            case Elementwise("where") if not isinstance(first, _Places):
                return np.where(first, *map(self._places, operands[1:]))
        places = [self._places(x) for x in operands]
        match primitive:
            case View() | Pack() | Concat() | Overwrite() | Pad(value=0):
                return primitive.evaluate(*places)
            case Elementwise("neg"):
                return self._pointwise(Action.SUB, np.array(ZERO), *places)
            case Elementwise(function) if function in _ARITHMETIC:
                return self._pointwise(_ARITHMETIC[function], *places)
            case Contract():
                return self._contraction(primitive, *places)
            case Reduce("add", axes):
                labels = tuple(range(places[0].ndim))
                summing = Contract(labels, (), tuple(x for x in labels if x not in axes))
                return self._contraction(summing, places[0], self._places(np.array(1.0)))
        raise UnsupportedError(f"the player cannot apply {primitive} to a capture's weights")

    def store(self, arrays: dict[int, _Places | Array]) -> None:
        """All go into one list of places, so that layers alike can share a nest."""
        floats = []
        for offset, array in arrays.items():
            if isinstance(array, _Places):
                action, places = Action.STORE, array.array.reshape(-1)
            else:
                content = array.tobytes() + bytes(-array.nbytes % WORD_BYTES)
                action, places = Action.STORE_BITS, self._places(np.frombuffer(content, "<u4"))
            kept = np.flatnonzero(places != ZERO)
            pairs = np.stack([offset // WORD_BYTES + kept, places[kept]])
            if action is Action.STORE:
                floats.append(pairs)
            else:
                self._add(action, *pairs)
        if floats:
            self._add(Action.STORE, *np.concatenate(floats, axis=1))

    def _places(self, operand: _Places | Array) -> Array:
        if isinstance(operand, _Places):
            return operand.array
        # An axis that only repeats is stored once.
        own = operand[tuple(slice(None if stride else 1) for stride in operand.strides)]
        places = self._fresh(own.shape)
        self._add(Action.CONSTANT, places, places - places.flat[0] + len(self.constants))
        self.constants += np.asarray(own, np.float64).reshape(-1).tolist()
        return np.broadcast_to(places, operand.shape)

    def _fresh(self, shape: tuple[int, ...]) -> Array:
        places = self.value_count + np.arange(np.prod(shape, dtype=int)).reshape(shape)
        self.value_count += places.size
        return np.asarray(places)

    def _pointwise(self, action: Action, *operands: Array) -> Array:
        result = self._fresh(np.broadcast_shapes(*(x.shape for x in operands)))
        self._add(action, result, *operands)
        return result

    def _contraction(self, contract: Contract, left: Array, right: Array) -> Array:
        extents = cast(dict[int, int], contract.extents(left.shape, right.shape))
        result = self._fresh(tuple(extents[label] for label in contract.result))

        def over_all_labels(places: Array, labels: tuple[int, ...]) -> Array:
            grids = dict(zip(extents, np.indices(list(extents.values()), sparse=True), strict=True))
            indices = (grids[x] % dim for x, dim in zip(labels, places.shape, strict=True))
            return np.asarray(places[tuple(indices)])

        arrays, labels = (result, left, right), (contract.result, contract.left, contract.right)
        self._add(Action.ADD_PRODUCT, *map(over_all_labels, arrays, labels))
        return result

    def _add(self, action: Action, result: Array, a: Array, b: Array | int = ZERO) -> None:
        rows = np.stack(np.broadcast_arrays(result, a, b), axis=-1).reshape(-1, 3)
        for start, loops in nests(rows):
            self.words += [action.value, len(loops), *start, *(x for loop in loops for x in loop)]


def nests(rows: Array) -> list[tuple[list[int], tuple[tuple[int, ...], ...]]]:
    """The rows in their order, as first rows with loops. A loop is a count, then strides."""
    # A last column tells which loops each row already stands for.
    known: dict[tuple[tuple[int, ...], ...], int] = {(): 0}
    table = np.column_stack([rows, np.zeros(len(rows), int)])
    while len(table) > 1:
        loops, steps = list(known), np.diff(table, axis=0)
        ends = np.flatnonzero(np.append((steps[1:] != steps[:-1]).any(axis=1), True)) + 1
        merged, at = [], 0
        while at < len(table):
            *start, kind = table[at].tolist()
            count = 1
            if at < len(steps) and not steps[at, -1]:
                count = int(ends[np.searchsorted(ends, at, "right")]) - at + 1
                outer = (count, *steps[at, :-1].tolist())
                kind = known.setdefault((outer, *loops[kind]), len(known))
            merged.append([*start, kind])
            at += count
        if len(merged) == len(table):
            break
        table = np.array(merged)
    loops = list(known)
    return [(start, loops[kind]) for *start, kind in table.tolist()]
