"""Convolutions and pooling, whose channels come last."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.tflite.codes import (
    activated,
    activation_range,
    check_types,
    clamped,
    coded,
    recoded,
)
from wavekiln.frontends.tflite.registry import QUANTIZED, REAL, operator
from wavekiln.frontends.tflite.tensors import Grid, Tensor
from wavekiln.frontends.tflite.weighted_sums import Product, WeightedSum
from wavekiln.operators import pooling
from wavekiln.operators.arithmetic import clip, sqrt
from wavekiln.operators.convolution import conv
from wavekiln.operators.fixed_point import rescale_wide
from wavekiln.operators.reductions import reduce
from wavekiln.operators.shapes import full
from wavekiln.operators.sizes import to_dims
from wavekiln.operators.traced import Traced, elementwise
from wavekiln.operators.transposed_convolution import conv_transpose
from wavekiln.symbolic import Dim, ceil_divide, dim_max

SAME, VALID = range(2)
INT32 = 2  # among the schema's tensor types
FIRST, LAST = (0, 3, 1, 2), (0, 2, 3, 1)  # move the channels


def _pads(
    padding: int,
    sizes: Sequence[Dim],
    taps: Sequence[Dim],
    strides: Sequence[int],
    dilations: Sequence[int] = (1, 1),
) -> list[tuple[Dim, Dim]]:
    if padding not in (SAME, VALID) or min(*strides, *dilations) < 1:
        raise ModelError("its padding is unknown, or a stride or dilation is not positive")
    pads = []
    for size, count, stride, dilation in zip(sizes, taps, strides, dilations, strict=True):
        reach = (ceil_divide(size, stride) - 1) * stride + (count - 1) * dilation + 1
        total = dim_max(reach - size, 0) if padding == SAME else 0
        pads.append((total // 2, total - total // 2))
    return pads


def _convolver(
    order: Sequence[int], padding: int, strides: Sequence[int], dilations: Sequence[int]
) -> Product:
    """`order` turns the weights into [outputs, inputs per group, height, width]."""

    def product(x: Traced, weights: Traced, bias: Traced | None) -> Traced:
        x, weights = x.transpose(FIRST), weights.transpose(order)
        pads = _pads(padding, x.shape[2:], weights.shape[2:], strides, dilations)
        groups = x.shape[1] // weights.shape[1]
        if not isinstance(groups, int):
            raise UnsupportedError("it needs a fixed number of channels")
        y = conv(x, weights, bias, strides=strides, dilations=dilations, pads=pads, groups=groups)
        return y.transpose(LAST)

    return product


def _in_integers(
    layer: WeightedSum, x: Tensor, result: Grid, activation: int, bias_type: int
) -> Traced:
    sums, factors = layer.sums(x), layer.factors(x, result)
    if x.dtype != np.uint8 and layer.weights.zero:
        raise ModelError("its int8 weights must have a zero point of 0")
    is_narrow = layer.bias.dtype == np.int32 if layer.bias else bias_type == INT32
    if x.dtype == np.int16 and not is_narrow:
        return coded(rescale_wide(sums, factors), result, activation)
    return recoded(sums, factors, result, activation)


@operator("CONV_2D", QUANTIZED)
def conv_2d(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    padding: int,
    stride_w: int,
    stride_h: int,
    dilation_w_factor: int,
    dilation_h_factor: int,
    fused_activation_function: int,
    quantized_bias_type: int,
    result: Grid,
) -> Traced:
    strides, dilations = (stride_h, stride_w), (dilation_h_factor, dilation_w_factor)
    layer = WeightedSum(weights, bias, _convolver(FIRST, padding, strides, dilations))
    if not x.is_real:
        return _in_integers(layer, x, result, fused_activation_function, quantized_bias_type)
    is_asymmetric = len(set(weights.declaration.scales)) > 1 or x.shape[3] != weights.shape[3]
    return activated(layer.real(x.data, is_asymmetric), fused_activation_function)


@operator("DEPTHWISE_CONV_2D", QUANTIZED)
def depthwise_conv_2d(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    padding: int,
    stride_w: int,
    stride_h: int,
    dilation_w_factor: int,
    dilation_h_factor: int,
    depth_multiplier: int,  # The shapes say the same, and some converters leave it wrong.
    fused_activation_function: int,
    result: Grid,
) -> Traced:
    if weights.shape[0] != 1:
        raise ModelError(f"depthwise weights cannot have the shape {weights.shape}")
    strides, dilations = (stride_h, stride_w), (dilation_h_factor, dilation_w_factor)
    layer = WeightedSum(weights, bias, _convolver((3, 0, 1, 2), padding, strides, dilations), 3)
    if x.is_real:
        return activated(layer.real(x.data, is_asymmetric=True), fused_activation_function)
    return _in_integers(layer, x, result, fused_activation_function, 0)


@operator("TRANSPOSE_CONV", QUANTIZED)
def transpose_conv(
    shape: Tensor,
    weights: Tensor,
    x: Tensor,
    bias: Tensor | None = None,
    *,
    padding: int,
    stride_w: int,
    stride_h: int,
    fused_activation_function: int,
    quantized_bias_type: int,
    result: Grid,
) -> Traced:
    """Float data need float weights."""
    sizes, strides = to_dims(shape.data)[1:3], (stride_h, stride_w)
    taps = cast(tuple[int, ...], weights.shape[1:3])
    pads = _pads(padding, sizes, taps, strides)
    crops = [
        (before, (own - 1) * stride + count - before - size)
        for (before, _), own, stride, count, size in zip(
            pads, x.shape[1:3], strides, taps, sizes, strict=True
        )
    ]

    def product(x: Traced, weights: Traced, bias: Traced | None) -> Traced:
        x, weights = x.transpose(FIRST), weights.transpose(3, 0, 1, 2)
        return conv_transpose(x, weights, bias, strides=strides, crops=crops).transpose(LAST)

    layer = WeightedSum(weights, bias, product)
    if not x.is_real:
        return _in_integers(layer, x, result, fused_activation_function, quantized_bias_type)
    check_types(x, weights)
    return activated(layer.real(x.data), fused_activation_function)


def _average(x: Traced, pool: pooling.Pool) -> Traced:
    if x.dtype.kind == "f":
        return pooling.average_pool(x, pool)
    total, count = (
        reduce("add", pool.windows(y, 0).astype(np.int32), pool.tap_axes)
        for y in (x, full((1, 1, *x.shape[2:]), 1, np.int8))
    )
    return elementwise("div", total + clip(total, -1, 1) * (count // 2), count)


def _root_mean_square(x: Traced, pool: pooling.Pool) -> Traced:
    return sqrt(pooling.average_pool(x * x, pool))


def _pooling(function: Callable[[Traced, pooling.Pool], Traced]) -> Callable[..., Traced]:
    def pool_2d(
        x: Tensor,
        *,
        padding: int,
        stride_w: int,
        stride_h: int,
        filter_width: int,
        filter_height: int,
        fused_activation_function: int,
        result: Grid,
    ) -> Traced:
        check_types(x, result)
        taps, strides = (filter_height, filter_width), (stride_h, stride_w)
        pool = pooling.Pool(taps, strides, (1, 1), _pads(padding, x.shape[1:3], taps, strides))
        y = function(x.data.transpose(FIRST), pool).transpose(LAST)
        if x.is_real:
            return activated(y, fused_activation_function)
        return clamped(y, result, activation_range(fused_activation_function))

    return pool_2d


operator("AVERAGE_POOL_2D", QUANTIZED)(_pooling(_average))
operator("MAX_POOL_2D", QUANTIZED)(_pooling(pooling.max_pool))
operator("L2_POOL_2D", REAL)(_pooling(_root_mean_square))
