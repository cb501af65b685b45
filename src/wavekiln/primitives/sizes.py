"""The primitives between dims and tensors."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from wavekiln.ir import Array, Depends, Primitive, TensorType
from wavekiln.symbolic import Dim, Shape, Symbol

INT64 = np.dtype(np.int64)


@dataclass(frozen=True)
class Sizes(Primitive):
    """Dims as a vector."""

    dims: Shape

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return (TensorType(INT64, (len(self.dims),)),)

    def evaluate(self, *inputs: Array) -> Array:
        return np.array(self.dims, INT64)


@dataclass(frozen=True)
class Iota(Primitive):
    """0, 1, ... `count` - 1."""

    count: Dim

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return (TensorType(INT64, (self.count,)),)

    def evaluate(self, *inputs: Array) -> Array:
        return np.arange(cast(int, self.count), dtype=INT64)


@dataclass(frozen=True)
class Measure(Primitive):
    """Gives `symbol` the value of a scalar, which must lie within the symbol's bounds."""

    symbol: Symbol
    depends = Depends.INPUTS

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        self.expect(inputs == (TensorType(INT64, ()),), "needs one int64", *inputs)
        return ()

    def binds(self) -> tuple[Symbol, ...]:
        return (self.symbol,)


@dataclass(frozen=True)
class Require(Primitive):
    """Stops the run with `problem` unless `margin` is at least zero."""

    margin: Dim
    problem: str
    depends = Depends.SIZES

    @property
    def is_effect(self) -> bool:
        return True

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return ()
