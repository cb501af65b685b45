"""A model's flat list of weights, handed out tensor by tensor."""

import math

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.frontends.nam.fields import LARGEST_FLOAT, Field
from wavekiln.ir import Array


class Weights:
    def __init__(self, field: Field) -> None:
        self.path = field.path
        self.numbers = _float32(field)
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


def _float32(field: Field) -> Array:
    numbers = field.value
    if not isinstance(numbers, list):
        raise field.mismatch("a list of numbers")
    for index, number in enumerate(numbers):
        if type(number) not in (float, int) or not abs(number) <= LARGEST_FLOAT:
            raise Field(number, f"{field.path}[{index}]").mismatch("a finite float32 number")
    return np.array(numbers, np.float32)
