"""The attributes that ONNX's convolutions and poolings share."""

from collections.abc import Sequence
from typing import TypeAlias

from wavekiln.errors import ModelError
from wavekiln.operators.convolution import fixed_weight_shape, per_axis
from wavekiln.operators.traced import Traced
from wavekiln.symbolic import Dim, ceil_divide, dim_max

Ints: TypeAlias = Sequence[int] | None
Pads: TypeAlias = list[tuple[Dim, Dim]]


def kernel_taps(x: Traced, weight: Traced, groups: int, kernel_shape: Ints) -> tuple[int, ...]:
    taps = fixed_weight_shape(x, weight, groups)[2:]
    if kernel_shape and tuple(kernel_shape) != taps:
        raise ModelError(f"kernel_shape is {tuple(kernel_shape)}, but the weights have {taps}")
    return taps


def paired_pads(pads: Ints, rank: int) -> Pads:
    """ONNX lists all beginnings, then all ends."""
    pads = pads or [0] * (2 * rank)
    if len(pads) != 2 * rank:
        raise ModelError(f"{rank} axes need {2 * rank} pads, not {len(pads)}")
    return list(zip(pads[:rank], pads[rank:], strict=True))


def is_same_padding(auto_pad: str) -> bool:
    if auto_pad not in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ModelError(f"{auto_pad!r} is not a kind of auto_pad")
    return auto_pad.startswith("SAME")


def split_padding(total: Dim, auto_pad: str) -> tuple[Dim, Dim]:
    half = total // 2
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)


def window_pads(
    space: Sequence[Dim],
    taps: Sequence[int],
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str,
) -> Pads:
    if len(space) != len(taps):
        raise ModelError(f"a kernel of the shape {tuple(taps)} does not suit {len(space)} axes")
    if not is_same_padding(auto_pad):
        return paired_pads(None if auto_pad == "VALID" else pads, len(space))
    strides, dilations, _ = per_axis(len(space), strides, dilations, None)
    result: Pads = []
    for length, size, stride, dilation in zip(space, taps, strides, dilations, strict=True):
        span = (size - 1) * dilation + 1
        total = dim_max((ceil_divide(length, stride) - 1) * stride + span - length, 0)
        before, after = split_padding(total, auto_pad)
        if isinstance(before, int) and not isinstance(after, int):
            after = span - 1 - before  # gives the same windows, and a fixed amount can stream
        result.append((before, after))
    return result
