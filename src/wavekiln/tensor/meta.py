"""Everything about a tensor except its data."""

import contextlib
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wavekiln.errors import InputError
from wavekiln.tensor.arguments import LARGEST_INDEX
from wavekiln.tensor.pattern import Pattern

MOST_AXES = 64  # NumPy's limit


@dataclass(frozen=True, init=False)
class Meta:
    pattern: Pattern
    dtype: np.dtype[Any]
    device: str

    def __init__(self, pattern: Pattern, dtype: DTypeLike, device: str = "cpu") -> None:
        if not isinstance(pattern, Pattern):
            raise InputError(f"a meta needs a Pattern, got {type(pattern).__name__}")
        dtype = checked_dtype(dtype)
        dims, strides, offset = pattern.concrete
        if pattern.rank > MOST_AXES:
            raise InputError(f"a tensor has at most {MOST_AXES} axes, got {pattern.rank}")
        count = math.prod(dim or 1 for dim in dims)
        if max(map(abs, (count, offset, *strides))) * dtype.itemsize > LARGEST_INDEX:
            raise InputError(f"sizes and strides in bytes must fit 64 bits, got {pattern}")
        object.__setattr__(self, "pattern", pattern)
        object.__setattr__(self, "dtype", dtype)
        object.__setattr__(self, "device", checked_device(device))

    def byte_pattern(self, start: int = 0) -> Pattern:
        """Every byte of every element, with memory index 0 at byte `start`."""
        dims, strides, offset = self.pattern.concrete
        width = self.dtype.itemsize
        elements = Pattern(dims, (stride * width for stride in strides), start + offset * width)
        return elements.extended([width], [1])


def checked_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """One of the dtypes that both DLPack and the buffer protocol can describe."""
    with contextlib.suppress(TypeError, ValueError, SyntaxError):
        result = np.dtype(dtype)
        if dtype is not None and result.char in "?bBhHiIlLqQefdFD" and result.isnative:
            return result
    raise InputError(
        f"expected a bool, integer, float or complex dtype in native byte order, got {dtype!r}"
    )


def checked_device(device: str) -> str:
    if not isinstance(device, str) or not re.fullmatch(r"cpu|cuda(:[0-9]+)?", device):
        raise InputError(f"a device must be 'cpu', 'cuda' or 'cuda:N', got {device!r}")
    return device
