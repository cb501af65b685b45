"""Bounds far above any published model, which keep a broken file from exhausting the machine."""

import math
from collections.abc import Sequence

from wavekiln.errors import ModelError
from wavekiln.symbolic import Dim, Expression

DEEPEST_NESTING = 32
MOST_NODES = 1_000_000  # with functions and loops expanded
MOST_AXES = 32
MOST_ELEMENTS = 2**40


def check_shape(shape: Sequence[Dim | str | None]) -> None:
    fixed = [dim for dim in shape if isinstance(dim, int)]
    if len(shape) > MOST_AXES:
        raise ModelError(f"a tensor has {len(shape)} axes, and at most {MOST_AXES} are possible")
    if min(fixed, default=0) < 0 or math.prod(dim or 1 for dim in fixed) > MOST_ELEMENTS:
        raise ModelError(f"no tensor can have the shape {tuple(shape)}")
    if sum(len(dim.terms[0][0]) for dim in shape if isinstance(dim, Expression)) > MOST_AXES:
        raise ModelError(f"a tensor's size is a product of more than {MOST_AXES} open dims")


def check_node_count(count: int) -> None:
    if count > MOST_NODES:
        raise ModelError(f"the model expands to more than {MOST_NODES:,} nodes, which is the limit")
