"""Convolutions of any rank, as contractions over sliding windows."""

from collections.abc import Sequence
from typing import cast

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.operators.dims import require
from wavekiln.operators.products import contract
from wavekiln.operators.shapes import pad_axis
from wavekiln.operators.traced import Traced, apply
from wavekiln.primitives import Window
from wavekiln.symbolic import Dim


def windows(x: Traced, axis: int, taps: int, step: int = 1, dilation: int = 1) -> Traced:
    """Every whole window along `axis`, with the taps on a new last axis."""
    if min(taps, step, dilation) < 1:
        raise ModelError("a window's size, stride and dilation must be positive")
    count = (x.shape[axis] - (taps - 1) * dilation - 1) // step + 1
    return apply(Window(axis % x.ndim, count, taps, step, dilation), x)


def per_axis(
    rank: int,
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
    pads: Sequence[tuple[Dim, Dim]] | None,
) -> tuple[Sequence[int], Sequence[int], Sequence[tuple[Dim, Dim]]]:
    """The three, checked and with their defaults."""
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    pads = pads or [(0, 0)] * rank
    if not len(strides) == len(dilations) == len(pads) == rank:
        raise ModelError(f"a window over {rank} axes needs {rank} strides, dilations and pads")
    if any(step < 1 for step in (*strides, *dilations)):
        raise ModelError("a window's strides and dilations must be positive")
    return strides, dilations, pads


def fixed_weight_shape(x: Traced, weight: Traced, groups: int) -> tuple[int, ...]:
    _check_fixed(x, weight, weight.shape)
    fixed_taps(x, weight, groups)
    return cast(tuple[int, ...], weight.shape)


def fixed_taps(x: Traced, weight: Traced, groups: int) -> tuple[int, ...]:
    """The weights' dims after the two of channels, which may be open."""
    _check_fixed(x, weight, weight.shape[2:])
    spare = weight.shape[0] % groups if groups > 0 else 1
    require(-spare, f"{groups} groups do not divide {weight.shape[0]} channels")
    return cast(tuple[int, ...], weight.shape[2:])


def _check_fixed(x: Traced, weight: Traced, dims: Sequence[Dim]) -> None:
    if x.ndim < 3 or weight.ndim != x.ndim:
        raise ModelError(f"cannot convolve the shape {x.shape} with weights {weight.shape}")
    if not all(isinstance(dim, int) for dim in dims):
        raise UnsupportedError(f"a convolution needs weights of a fixed shape, not {weight.shape}")


def conv(
    x: Traced,
    weight: Traced,
    bias: Traced | None = None,
    *,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[tuple[Dim, Dim]] | None = None,
    groups: int = 1,
) -> Traced:
    """`x` is [batch, channels, ...] and `weight` [outputs, channels per group, taps...]."""
    taps = fixed_taps(x, weight, groups)
    outputs, inputs = weight.shape[:2]
    rank = len(taps)
    strides, dilations, pads = per_axis(rank, strides, dilations, pads)

    x = x.with_dim(1, inputs * groups)
    for axis in range(rank):
        x = pad_axis(x, 2 + axis, *pads[axis])
    for axis in range(rank):
        x = windows(x, 2 + axis, taps[axis], strides[axis], dilations[axis])
    batch, space = x.shape[0], x.shape[2 : 2 + rank]
    place, tap = [f"place {a}" for a in range(rank)], [f"tap {a}" for a in range(rank)]
    result = contract(
        x.reshape((batch, groups, inputs, *x.shape[2:])),
        ["batch", "group", "input", *place, *tap],
        weight.reshape((groups, outputs // groups, inputs, *taps)),
        ["group", "output", "input", *tap],
        ["batch", "group", "output", *place],
    )
    if bias is not None:
        result = result + bias.reshape((groups, outputs // groups, *[1] * rank))
    return result.reshape((batch, outputs, *space))
