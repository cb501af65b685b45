"""Gives the caller very large outputs where they lie, since a copy would take a tenth of the run.

The instance then belongs to those arrays, and runs again only once all of them are gone.
"""

import ctypes
import math
import weakref
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from wavekiln.bundle import Manifest, TensorInfo
from wavekiln.ir import Array
from wavekiln.model.native import Instance

LEAST_LENT_BYTES = 8 << 20  # Any smaller output is copied, so that it keeps no instance alive.


class _Loan:
    def __init__(self, instance: Instance) -> None:
        self.instance = instance


def lends_outputs(manifest: Manifest, instance_bytes: int) -> bool:
    """The outputs must have fixed shapes, and fill most of the memory that they would keep."""
    is_fixed = all(isinstance(dim, int) for info in manifest.outputs for dim in info.shape)
    if manifest.has_state or manifest.variants or manifest.threads > 1 or not is_fixed:
        return False
    return (
        2 * sum(x for x in map(_bytes, manifest.outputs) if x >= LEAST_LENT_BYTES) > instance_bytes
    )


def lent_outputs(
    instance: Instance,
    outputs: Sequence[TensorInfo],
    addresses: Sequence[int],
    give_back: Callable[[Instance], None],
) -> dict[str, Array]:
    loan, results = _Loan(instance), {}
    weakref.finalize(loan, give_back, instance).atexit = False
    for place, (info, address) in enumerate(zip(outputs, addresses, strict=True)):
        memory = (ctypes.c_char * _bytes(info)).from_address(address)
        memory.loan = loan  # type: ignore[attr-defined]
        array = np.frombuffer(memoryview(memory), info.dtype).reshape(cast(list[int], info.shape))
        is_lent = array.nbytes >= LEAST_LENT_BYTES and address not in addresses[:place]
        results[info.name] = array if is_lent else array.copy()
    return results


def _bytes(info: TensorInfo) -> int:
    return math.prod(cast(list[int], info.shape)) * np.dtype(info.dtype).itemsize
