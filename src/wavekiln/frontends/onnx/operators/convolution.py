"""Convolutions and their transposes."""

from wavekiln.errors import ModelError
from wavekiln.frontends.onnx.registry import constant_ints, operator
from wavekiln.frontends.onnx.windowing import (
    Ints,
    is_same_padding,
    kernel_taps,
    paired_pads,
    split_padding,
    window_pads,
)
from wavekiln.operators import convolution, transposed_convolution
from wavekiln.operators.convolution import per_axis
from wavekiln.operators.shapes import moveaxis, pad_axis
from wavekiln.operators.sizes import to_dims
from wavekiln.operators.traced import Traced
from wavekiln.symbolic import Dim, dim_max, product


@operator("Conv")
def conv(
    x: Traced,
    weight: Traced,
    bias: Traced | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Traced:
    """The weights must have a fixed shape."""
    taps = kernel_taps(x, weight, group, kernel_shape)
    padding = window_pads(x.shape[2:], taps, strides, dilations, pads, auto_pad)
    return convolution.conv(
        x, weight, bias, strides=strides, dilations=dilations, pads=padding, groups=group
    )


@operator("ConvTranspose")
def conv_transpose(
    x: Traced,
    weight: Traced,
    bias: Traced | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Traced:
    """The weights must have a fixed shape."""
    taps = kernel_taps(x, weight, group, kernel_shape)
    rank = len(taps)
    strides, dilations, padding = per_axis(
        rank, strides, dilations, paired_pads(None if auto_pad == "VALID" else pads, rank)
    )
    output_padding = output_padding or [0] * rank
    if len(output_padding) != rank or len(output_shape or taps) not in (rank, rank + 2):
        raise ModelError(f"output_padding and output_shape must describe {rank} axes")
    crops: list[tuple[Dim, Dim]] = []
    for axis, (length, stride) in enumerate(zip(x.shape[2:], strides, strict=True)):
        before, after = padding[axis]
        if is_same_padding(auto_pad) or output_shape:
            span = (taps[axis] - 1) * dilations[axis] + 1
            wanted = output_shape[axis - rank] if output_shape else length * stride
            total = (length - 1) * stride + span + output_padding[axis] - wanted
            before = dim_max(split_padding(total, auto_pad)[0], 0)
            after = total - before
        crops.append((before, after - output_padding[axis]))
    return transposed_convolution.conv_transpose(
        x, weight, bias, strides=strides, dilations=dilations, crops=crops, groups=group
    )


@operator("Col2Im", since=18)
def col2im(
    x: Traced,
    image_shape: Traced,
    block_shape: Traced,
    *,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Traced:
    """`block_shape` must be constant."""
    taps, space = constant_ints(block_shape, "block_shape"), to_dims(image_shape)
    rank = len(taps)
    if x.ndim != 3 or len(space) != rank:
        raise ModelError(f"cannot fold the shape {x.shape} into {space} with blocks of {taps}")
    strides, dilations, padding = per_axis(rank, strides, dilations, paired_pads(pads, rank))
    counts = [
        (length + sum(ends) - (size - 1) * dilation - 1) // stride + 1
        for length, ends, size, dilation, stride in zip(
            space, padding, taps, dilations, strides, strict=True
        )
    ]
    x = x.with_dim(2, product(counts))
    x = x.reshape((x.shape[0], x.shape[1] // product(taps), *taps, *counts))
    for axis, (before, _) in enumerate(padding):
        frames = moveaxis(moveaxis(x, 2 + rank - axis, -1), 2, -1)
        x = transposed_convolution.overlap_add(frames, strides[axis], dilations[axis])
        x = pad_axis(x, -1, -before, space[axis] + before - x.shape[-1])
    return x
