"""Convolutions, and the cutting and joining of patches."""

from collections.abc import Sequence
from typing import Any

from wavekiln.frontends.torch.registry import Site, fixed, operator
from wavekiln.operators.convolution import conv, windows
from wavekiln.operators.shapes import moveaxis, pad_axis
from wavekiln.operators.traced import Traced
from wavekiln.operators.transposed_convolution import conv_transpose, overlap_add
from wavekiln.symbolic import Dim, product

Dims = Sequence[Dim]


def per_axis(values: Any, rank: int) -> list[Any]:
    """One value stands for every axis."""
    values = values if isinstance(values, list | tuple) else [values]
    return list(values) * (rank if len(values) == 1 else 1)


@operator("convolution", "_convolution", promotion="result")
def convolution(
    x: Traced,
    weight: Traced,
    bias: Traced | None,
    strides: Dims,
    padding: Dims | str,
    dilations: Dims,
    is_transposed: bool,
    output_padding: Dims,
    groups: int,
    *library_options: bool,
    site: Site,
) -> Traced:
    """The kernel's size must be fixed."""
    rank = weight.ndim - 2
    if x.ndim < weight.ndim:
        geometry = (strides, padding, dilations, is_transposed, output_padding, groups)
        return convolution(x[None], weight, bias, *geometry, site=site)[0]
    steps, gaps = (fixed(per_axis(v, rank), "strides and dilations") for v in (strides, dilations))
    reaches = [(taps - 1) * gap for taps, gap in zip(weight.shape[2:], gaps, strict=True)]
    if padding == "same":
        pads = [(reach // 2, reach - reach // 2) for reach in reaches]
    else:
        pads = [(amount, amount) for amount in per_axis(0 if padding == "valid" else padding, rank)]
    if is_transposed:
        extras = per_axis(output_padding, rank)
        crops = [(a, b - extra) for (a, b), extra in zip(pads, extras, strict=True)]
        return conv_transpose(
            x, weight, bias, strides=steps, dilations=gaps, crops=crops, groups=groups
        )
    for length, ends, reach in zip(x.shape[2:], pads, reaches, strict=True):
        problem = "the input is too short for a convolution's kernel"
        site.conditions.require(length + sum(ends) - reach - 1, problem)
    return conv(x, weight, bias, strides=steps, dilations=gaps, pads=pads, groups=groups)


@operator("conv1d", "conv2d", "conv3d", promotion="result")
def forward(
    x: Traced,
    weight: Traced,
    bias: Traced | None,
    strides: Dims,
    padding: Dims | str,
    dilations: Dims,
    groups: int,
    *,
    site: Site,
) -> Traced:
    return convolution(x, weight, bias, strides, padding, dilations, False, [0], groups, site=site)


@operator("conv_transpose1d", "conv_transpose2d", "conv_transpose3d", promotion="result")
def transposed(
    x: Traced,
    weight: Traced,
    bias: Traced | None,
    strides: Dims,
    padding: Dims,
    extra: Dims,
    groups: int,
    dilations: Dims,
    *,
    site: Site,
) -> Traced:
    return convolution(x, weight, bias, strides, padding, dilations, True, extra, groups, site=site)


@operator("im2col", is_linear=True)
def unfold(x: Traced, *geometry: Sequence[int]) -> Traced:
    taps, dilations, pads, strides = (per_axis(values, 2) for values in geometry)
    first = x.ndim - 2
    for axis in range(2):
        x = pad_axis(x, first + axis, pads[axis], pads[axis])
        x = windows(x, first + axis, taps[axis], strides[axis], dilations[axis])
    x = x.transpose([*range(first), first + 2, first + 3, first, first + 1])
    return x.reshape(
        (*x.shape[: first - 1], product(x.shape[first - 1 : -2]), product(x.shape[-2:]))
    )


@operator("col2im", is_linear=True)
def fold(x: Traced, size: Dims, *geometry: Sequence[int]) -> Traced:
    taps, dilations, pads, strides = (per_axis(values, 2) for values in geometry)
    counts = [
        (length + 2 * pad - dilation * (width - 1) - 1) // stride + 1
        for length, width, dilation, pad, stride in zip(
            size, taps, dilations, pads, strides, strict=True
        )
    ]
    channels = x.shape[-2] // product(taps)
    x = x.with_dim(x.ndim - 1, product(counts)).reshape((*x.shape[:-2], channels, *taps, *counts))
    first = x.ndim - 4
    # Each turn joins the last two axes, and puts the result before those that are left.
    x = x.transpose([*range(first), first + 2, first, first + 3, first + 1])
    for axis in (1, 0):
        signal = overlap_add(x, strides[axis], dilations[axis])
        signal = pad_axis(signal, -1, -pads[axis], size[axis] + pads[axis] - signal.shape[-1])
        x = moveaxis(signal, -1, first)
    return x
