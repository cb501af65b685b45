"""Checks of the integers that callers pass."""

import operator
from collections.abc import Iterable
from typing import SupportsIndex

from wavekiln.errors import InputError

LARGEST_INDEX = 2**63 - 1


def integer(value: object, what: str) -> int:
    if isinstance(value, SupportsIndex):
        try:
            return operator.index(value)
        except TypeError:  # an array has __index__ even where it holds no single integer
            pass
    raise InputError(f"{what} must be an integer, got {value!r}")


def sizes(dims: object) -> tuple[int, ...]:
    if not isinstance(dims, Iterable):
        raise InputError(f"dims must be a sequence of integers, got {dims!r}")
    result = tuple(integer(dim, "a dim") for dim in dims)
    if any(dim < 0 for dim in result):
        raise InputError(f"dims must be at least 0, got {result}")
    return result


def position(value: object, count: int, what: str) -> int:
    """One of `count` places; negative numbers count from the end."""
    place = integer(value, what)
    if not -count <= place < count:
        expected = f"it must be from {-count} to {count - 1}" if count else "there is none"
        raise InputError(f"{what} {place} is out of range: {expected}")
    return place % count
