"""The primitives at which every graph starts."""

from dataclasses import dataclass

from wavekiln.ir.node import Array, Depends, DType, Primitive, TensorType
from wavekiln.symbolic import Shape


@dataclass(frozen=True)
class Input(Primitive):
    """An argument of a graph or region."""

    dtype: DType
    shape: Shape
    depends = Depends.INPUTS

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return (TensorType(self.dtype, self.shape),)


@dataclass(frozen=True, eq=False)
class Stored(Primitive):
    array: Array

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return (TensorType(self.array.dtype, self.array.shape),)

    def evaluate(self, *inputs: Array) -> Array:
        return self.array


class Constant(Stored):
    """Part of the architecture: passes may read it."""


class Parameter(Stored):
    """Trained weights. No pass reads them, so the same code serves any others."""

    depends = Depends.PARAMETERS
