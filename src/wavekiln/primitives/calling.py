"""The primitive behind custom operators: a packed call on dense tensors."""

import hashlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from wavekiln.ir import Array, Depends, DType, Primitive, TensorType
from wavekiln.symbolic import Shape


@dataclass(frozen=True)
class Implementation:
    """Without `source` it is written in Python, and compiled code asks its host for it by name."""

    name: str
    function: Callable[..., Any]  # packed
    source: str | None = None
    symbol: str | None = None

    def __str__(self) -> str:
        if self.source is None:
            return f"{self.name} in Python"
        digest = hashlib.sha256(self.source.encode()).hexdigest()[:32]
        return f"{self.name} as {self.symbol} in <{digest}>"


@dataclass(frozen=True)
class Slot:
    """Stands for a tensor, counting the operands and then the results."""

    place: int


@dataclass(frozen=True, eq=False)
class Arguments:
    """Slots, None, numbers, strings and tuples of these. Its text tells 1 from 1.0 and "1"."""

    items: tuple[Any, ...]


@dataclass(frozen=True)
class PackedCall(Primitive):
    implementation: Implementation
    arguments: Arguments
    dtypes: tuple[DType, ...]  # of the results
    ranks: tuple[int, ...]
    dims: Shape  # of all results, one after another
    depends = Depends.INPUTS  # so that the compiler never runs it

    @property
    def results(self) -> tuple[TensorType, ...]:
        dims = iter(self.dims)
        shapes = (tuple(itertools.islice(dims, rank)) for rank in self.ranks)
        return tuple(map(TensorType, self.dtypes, shapes))

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return self.results

    def run(self, operands: Sequence[Array]) -> list[Array]:
        """Calls the function now, once all dims are integers."""
        results = [np.zeros(cast(tuple[int, ...], x.shape), x.dtype) for x in self.results]
        tensors = [*map(_borrowed, operands), *results]

        def filled(item: Any) -> Any:
            if isinstance(item, tuple):
                return tuple(map(filled, item))
            return tensors[item.place] if isinstance(item, Slot) else item

        self.implementation.function(*filled(self.arguments.items))
        return results


def _borrowed(array: Array) -> Array:
    view = np.asarray(array, order="C").view()
    view.flags.writeable = False
    return view
