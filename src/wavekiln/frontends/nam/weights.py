"""A model's flat list of weights, handed out tensor by tensor."""

import math

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.frontends.documents.fields import Field
from wavekiln.ir import Array


class Weights:
    def __init__(self, field: Field, are_padded: bool) -> None:
        self.are_padded = are_padded  # This says how convolutions with these weights start.
        self.path = field.path
        self.numbers = field.numbers()
        self.taken = 0

    def take(self, *shape: int) -> Array:
        """Past the end it gives ones that take no memory, so `finish` can tell the full count."""
        start = self.taken
        self.taken += math.prod(shape)
        if self.taken > self.numbers.size:
            return np.broadcast_to(np.float32(1), shape)
        return self.numbers[start : self.taken].reshape(shape)

    def finish(self) -> None:
        if self.taken != self.numbers.size:
            raise ModelError(
                f"{self.path} has {self.numbers.size:,} numbers, "
                f"but the config needs {self.taken:,}"
            )
