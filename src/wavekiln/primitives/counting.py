"""The primitive that tells one call of a model with state from the next."""

from dataclasses import dataclass

import numpy as np

from wavekiln.ir import Array, Depends, Primitive, TensorType

COUNT = TensorType(np.dtype(np.uint64), ())


@dataclass(frozen=True)
class CallCount(Primitive):
    """The calls since the state was reset. It has no kernel: `passes.call_counts` replaces it."""

    depends = Depends.INPUTS

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return (COUNT,)

    def evaluate(self, *inputs: Array) -> Array:
        return np.zeros((), COUNT.dtype)
