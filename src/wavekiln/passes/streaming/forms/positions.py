"""Folds what is made of positions yet does not vary, as `arange(n)[:1]` and its differences."""

import itertools
from typing import cast

import numpy as np

from wavekiln.ir import Value
from wavekiln.operators.shapes import full
from wavekiln.operators.traced import constant
from wavekiln.passes.streaming.lengths import time_axes
from wavekiln.primitives import View
from wavekiln.primitives.elements import LATER, Elements, anywhere
from wavekiln.symbolic import with_dim

MOST_ELEMENTS = 64


def known_positions(value: Value, elements: Elements) -> Value | None:
    if value.dtype.kind == "f":
        return None
    if isinstance(size := value.type.size, int) and size <= MOST_ELEMENTS:
        shape = cast(tuple[int, ...], value.shape)
        found = [elements.at(value, at) for at in itertools.product(*map(range, shape))]
        is_known = all(isinstance(x, int) for x in found)
        return constant(np.array(found, value.dtype).reshape(shape)).value if is_known else None
    if len(axes := time_axes(value.shape)) != 1 or isinstance(value.primitive, View):
        return None
    # The first frame is often made apart.
    first, later = (
        elements.at(value, with_dim(anywhere(value.shape), axes[0], x)) for x in (0, LATER + 1)
    )
    return (
        full(value.shape, first, value.dtype).value
        if isinstance(first, int) and first == later
        else None
    )
