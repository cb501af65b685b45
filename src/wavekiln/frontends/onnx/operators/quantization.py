"""Quantisation, and the products that take quantised tensors."""

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.onnx.operators.convolution import conv
from wavekiln.frontends.onnx.registry import MICROSOFT, element_type, operator
from wavekiln.frontends.onnx.windowing import Ints
from wavekiln.operators import quantization
from wavekiln.operators.dims import normalize_axis
from wavekiln.operators.precision import widened
from wavekiln.operators.quantization import centered, saturate
from wavekiln.operators.shapes import expand_dims, merge_axes, pad_axis
from wavekiln.operators.traced import Traced
from wavekiln.symbolic import ceil_divide

operator("DynamicQuantizeLinear", since=11)(quantization.dynamic_quantize)


@operator("QuantizeLinear", since=10)
@operator("QuantizeLinear", domain=MICROSOFT)
def quantize_linear(
    x: Traced,
    scale: Traced,
    zero_point: Traced | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Traced:
    """To integers of 8 or 16 bits."""
    dtype = np.dtype(np.uint8) if zero_point is None else zero_point.dtype
    dtype = element_type(output_dtype) if output_dtype else dtype
    if dtype.kind not in "iu":
        raise UnsupportedError(f"cannot quantise to {dtype}")
    working = element_type(precision) if precision else scale.dtype
    steps = x.astype(working) / _spread(scale, x, axis, block_size).astype(working)
    offset = None if zero_point is None else _spread(zero_point, x, axis, block_size)
    return quantization.saturate(steps, dtype, offset)


@operator("DequantizeLinear", since=10)
@operator("DequantizeLinear", domain=MICROSOFT)
def dequantize_linear(
    x: Traced,
    scale: Traced,
    zero_point: Traced | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Traced:
    """From integers of 8, 16 or 32 bits, and from stored ones of 2 or 4 bits."""
    if block_size and scale.size != 1:
        y = _dequantized_blocks(x, scale, zero_point, normalize_axis(axis, x.ndim), block_size)
    else:
        offset = None if zero_point is None else _spread(zero_point, x, axis, 0)
        y = centered(x, offset) * _spread(scale, x, axis, 0)
    return y.astype(element_type(output_dtype) if output_dtype else scale.dtype)


@operator("MatMulInteger", since=10)
def matmul_integer(
    a: Traced, b: Traced, a_zero_point: Traced | None = None, b_zero_point: Traced | None = None
) -> Traced:
    a = centered(a, None if a_zero_point is None else _along(a_zero_point, a, -2), np.int32)
    return a @ centered(b, b_zero_point, np.int32)


@operator("QLinearMatMul", since=10)
def qlinear_matmul(
    a: Traced,
    a_scale: Traced,
    a_zero_point: Traced,
    b: Traced,
    b_scale: Traced,
    b_zero_point: Traced,
    y_scale: Traced,
    y_zero_point: Traced,
) -> Traced:
    total = matmul_integer(a, b, a_zero_point, b_zero_point).astype(np.float32)
    factor = widened(_along(a_scale, a, -2)) * _along(b_scale, b, -1) / _along(y_scale, total, -2)
    return saturate(total * factor, y_zero_point.dtype, _along(y_zero_point, total, -2))


@operator("ConvInteger", since=10)
def conv_integer(
    x: Traced,
    weight: Traced,
    x_zero_point: Traced | None = None,
    weight_zero_point: Traced | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Traced:
    x = centered(x, None if x_zero_point is None else x_zero_point.reshape(()), np.int32)
    offset = None if weight_zero_point is None else _along(weight_zero_point, weight, 0)
    return conv(
        x,
        centered(weight, offset, np.int32),
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )


@operator("QLinearConv", since=10)
def qlinear_conv(
    x: Traced,
    x_scale: Traced,
    x_zero_point: Traced,
    weight: Traced,
    weight_scale: Traced,
    weight_zero_point: Traced,
    y_scale: Traced,
    y_zero_point: Traced,
    bias: Traced | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Traced:
    total = conv_integer(
        x,
        weight,
        x_zero_point,
        weight_zero_point,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    if bias is not None:
        total = total + _along(bias, total, 1)
    factor = x_scale.reshape(()) * _along(weight_scale, total, 1) / y_scale.reshape(())
    return saturate(total.astype(np.float32) * factor, y_zero_point.dtype, y_zero_point.reshape(()))


def _dequantized_blocks(
    x: Traced, scale: Traced, zero_point: Traced | None, axis: int, block: int
) -> Traced:
    """With each block on an axis of its own, where the scheduler can see what shares a scale."""
    if block < 1 or scale.ndim != x.ndim:
        raise ModelError(f"scales of the shape {scale.shape} do not fit blocks of {block}")
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    block = min(block, length) if isinstance(length, int) and length else block
    blocks = ceil_divide(length, block)
    codes = pad_axis(x, axis, 0, blocks * block - length).reshape((*before, blocks, block, *after))
    shape = (*before, blocks, 1, *after)
    offset = None if zero_point is None else zero_point.reshape(shape)
    y = centered(codes, offset) * expand_dims(scale, axis + 1).broadcast_to(shape)
    return merge_axes(y, axis).narrow(axis, 0, length)


def _along(values: Traced, x: Traced, axis: int) -> Traced:
    """Shaped to broadcast against `x`: one number serves all of it, and a vector one axis."""
    if values.size == 1:
        return values.reshape(())
    if values.ndim > 1:
        return values
    axis = normalize_axis(axis, x.ndim)
    return values.reshape((x.shape[axis], *[1] * (x.ndim - 1 - axis)))


def _spread(values: Traced, x: Traced, axis: int, block: int) -> Traced:
    """Scales or zero points for the whole tensor, for each place on `axis` or for each block."""
    if values.size == 1 or (values.ndim == 1 and not block):
        return _along(values, x, axis)
    if block < 1 or values.ndim != x.ndim:
        raise ModelError(f"scales of the shape {values.shape} do not fit blocks of {block}")
    axis = normalize_axis(axis, x.ndim)
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    blocks = ceil_divide(length, block)
    repeated = expand_dims(values, axis + 1).broadcast_to((*before, blocks, block, *after))
    return repeated.reshape((*before, blocks * block, *after)).narrow(axis, 0, length)
