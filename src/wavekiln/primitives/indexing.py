"""Primitives whose addresses come from data: int64 indices, negative ones from the end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from wavekiln.errors import InputError
from wavekiln.ir import Array, Primitive, TensorType
from wavekiln.primitives.elementwise import common_shape
from wavekiln.primitives.reduction import COMBINERS
from wavekiln.symbolic import Dim


@dataclass(frozen=True)
class Gather(Primitive):
    """`data[indices...]`: one index tensor per leading axis, broadcast against each other."""

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        data, *indices = inputs
        return (_selected_type(self, data, indices),)

    def evaluate(self, *inputs: Array) -> Array:
        data, *indices = inputs
        return np.asarray(data[_checked(data, indices)], data.dtype)


@dataclass(frozen=True)
class Scatter(Primitive):
    """A copy of `data` with `data[indices...] = updates`, or combined with them, in order."""

    function: str | None = None

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        data, updates, *indices = inputs
        self.expect(updates == _selected_type(self, data, indices), "needs other updates", *inputs)
        self.expect(self.function in (None, *COMBINERS), f"cannot {self.function}")
        return (data,)

    def evaluate(self, *inputs: Array) -> Array:
        data, updates, *indices = inputs
        result = data.copy()
        if self.function is None:
            result[_checked(data, indices)] = updates
        else:
            COMBINERS[self.function].at(result, _checked(data, indices), updates)
        return result


@dataclass(frozen=True)
class Sort(Primitive):
    """The first `count` indices that sort the last axis. Ties keep their order; NaN is largest."""

    count: Dim
    is_descending: bool = False

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        self.expect(inputs[0].rank > 0, "needs an axis", *inputs)
        return (TensorType(np.dtype(np.int64), (*inputs[0].shape[:-1], self.count)),)

    def evaluate(self, *inputs: Array) -> Array:
        (keys,) = inputs
        if self.is_descending:
            order = keys.shape[-1] - 1 - np.argsort(keys[..., ::-1], kind="stable")[..., ::-1]
        else:
            order = np.argsort(keys, kind="stable")
        return np.array(order[..., : cast(int, self.count)], np.int64)


def _selected_type(user: Primitive, data: TensorType, indices: Sequence[TensorType]) -> TensorType:
    suits = 0 < len(indices) <= data.rank and all(index.dtype == np.int64 for index in indices)
    user.expect(suits, "needs int64 indices for leading axes", data, *indices)
    return TensorType(data.dtype, (*common_shape(user, *indices), *data.shape[len(indices) :]))


def _checked(data: Array, indices: Sequence[Array]) -> tuple[Array, ...]:
    for index, dim in zip(indices, data.shape, strict=False):
        if ((index < -dim) | (index >= dim)).any():
            raise InputError(f"an index is out of range for an axis of length {dim}")
    return tuple(indices)
