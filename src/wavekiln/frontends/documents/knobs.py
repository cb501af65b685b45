"""The knobs of a conditioned model: inputs that hold one number, which `values` may fix."""

from collections.abc import Collection, Mapping

import numpy as np

from wavekiln.errors import InputError
from wavekiln.frontends.documents import limits
from wavekiln.ir import Array, Input
from wavekiln.operators.shapes import concatenate
from wavekiln.operators.traced import Traced, apply, parameter


class Knobs:
    """Made inside a trace. `subject` starts the message for too many of them."""

    def __init__(self, subject: str, count: int, values: Mapping[str, Array]) -> None:
        limits.check_limit(subject, count, "knobs", limits.KNOBS)
        self._names = [f"param{number}" for number in range(1, 1 + count)]
        self._fixed = fixed_knobs(values, self._names)
        free = (name for name in self._names if name not in values)
        self.inputs = {name: apply(Input(np.dtype(np.float32), ())) for name in free}

    def beside(self, x: Traced) -> Traced:
        """`x` of [time, channels], with one more channel for each knob."""
        knobs = self.inputs | self._fixed
        return concatenate([x, *(knobs[n].broadcast_to((x.shape[0], 1)) for n in self._names)], 1)


def fixed_knobs(values: Mapping[str, Array], names: Collection[str]) -> dict[str, Traced]:
    """Stored with the weights, so that models which differ only in them share their C."""
    for name, value in values.items():
        if name not in names:
            known = f"its knobs are {', '.join(names)}" if names else "it has no knobs"
            raise InputError(f"values names {name!r}, but {known}")
        if value.size != 1 or not abs(value.item()) <= limits.LARGEST_FLOAT:
            raise InputError(f"the value for {name!r} must be one finite number")
    return {name: parameter(np.full((1, 1), x.item(), np.float32)) for name, x in values.items()}
