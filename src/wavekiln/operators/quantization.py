"""Linear quantisation."""

import numpy as np
from numpy.typing import DTypeLike

from wavekiln.ir import Array, DType
from wavekiln.operators.arithmetic import clip, maximum, minimum, rint, where
from wavekiln.operators.precision import widened
from wavekiln.operators.reductions import reduce
from wavekiln.operators.traced import Traced

BYTE = np.dtype(np.uint8)


def saturate(x: Traced, dtype: DType, zero_point: Traced | None = None) -> Traced:
    """The nearest integer (ties to even) plus `zero_point`, held within the range of `dtype`."""
    steps = rint(x.astype(np.result_type(x.dtype, dtype, np.float32)))
    if zero_point is not None:
        steps = steps + zero_point.astype(steps.dtype)
    limits = np.iinfo(dtype)
    highest = min(limits.max, int(np.nextafter(limits.max + 1.0, 0)))
    return clip(steps, limits.min, highest).astype(dtype)


def centered(x: Traced, zero_point: Traced | None, dtype: DTypeLike = np.float32) -> Traced:
    """`x` less its zero point. In this form the scheduler knows it, and multiplies the bytes."""
    x = x.astype(dtype)
    return x if zero_point is None else x - zero_point.astype(dtype)


def dynamic_quantize(x: Traced) -> tuple[Traced, Traced, Traced]:
    """As uint8 over the range of `x` and zero. Also returns the scale and the zero point."""
    x = widened(x)
    low, high = minimum(reduce("min", x), 0), maximum(reduce("max", x), 0)
    scale = where(high == low, 1, (high - low) / 255)
    zero_point = saturate(-low / scale, BYTE)
    return saturate(x / scale, BYTE, zero_point), scale, zero_point


def unpack_codes(packed: Array, bits: int) -> Array:
    """The codes in each byte, lowest bits first, along the last axis. Those of int8 are signed."""
    codes = [packed << (8 - bits - low) >> (8 - bits) for low in range(0, 8, bits)]
    return np.stack(codes, -1).reshape((*packed.shape[:-1], packed.shape[-1] * len(codes)))


def pack_codes(codes: Array, bits: int) -> Array:
    """The reverse of `unpack_codes`, as uint8. Zeros fill the last byte."""
    count = 8 // bits
    packed = np.zeros((*codes.shape[:-1], -(-codes.shape[-1] // count)), BYTE)
    for place in range(count):
        part = codes[..., place::count].astype(BYTE) & (2**bits - 1)
        packed[..., : part.shape[-1]] |= part << (place * bits)
    return packed
