"""The 8-bit operators that ONNX Runtime's quantisers and its optimiser write."""

from collections.abc import Sequence

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.frontends.onnx.operators import normalization, pooling
from wavekiln.frontends.onnx.operators.fused_layers import mask_lengths
from wavekiln.frontends.onnx.operators.quantization import (
    dequantize_linear,
    matmul_integer,
    qlinear_conv,
    quantize_linear,
)
from wavekiln.frontends.onnx.registry import MICROSOFT, Site, operator
from wavekiln.frontends.onnx.windowing import Ints
from wavekiln.ir import DType
from wavekiln.operators.activations import leaky_relu
from wavekiln.operators.arithmetic import sigmoid, where
from wavekiln.operators.indexing import take
from wavekiln.operators.quantization import dynamic_quantize, saturate
from wavekiln.operators.shapes import concatenate, moveaxis
from wavekiln.operators.traced import Traced


@operator("MatMulIntegerToFloat", domain=MICROSOFT)
def matmul_integer_to_float(
    a: Traced,
    b: Traced,
    a_scale: Traced,
    b_scale: Traced,
    a_zero_point: Traced | None = None,
    b_zero_point: Traced | None = None,
    bias: Traced | None = None,
) -> Traced:
    total = matmul_integer(a, b, a_zero_point, b_zero_point).astype(np.float32)
    y = (total * (a_scale * b_scale)).astype(a_scale.dtype)
    return y if bias is None else y + bias


@operator("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_quantize_matmul(
    a: Traced,
    b: Traced,
    b_scale: Traced,
    b_zero_point: Traced | None = None,
    bias: Traced | None = None,
) -> Traced:
    codes, scale, zero_point = dynamic_quantize(a)
    return matmul_integer_to_float(codes, b, scale, b_scale, zero_point, b_zero_point, bias)


@operator("QGemm", domain=MICROSOFT)
def qgemm(
    a: Traced,
    a_scale: Traced,
    a_zero_point: Traced,
    b: Traced,
    b_scale: Traced,
    b_zero_point: Traced,
    c: Traced | None = None,
    y_scale: Traced | None = None,
    y_zero_point: Traced | None = None,
    *,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Traced:
    if (a.ndim, b.ndim) != (2, 2):
        raise ModelError(f"QGemm multiplies matrices, not the shapes {a.shape} and {b.shape}")
    a, b = a.T if trans_a else a, b.T if trans_b else b
    total = matmul_integer(a, b, a_zero_point.reshape(()), b_zero_point)
    total = (total if c is None else total + c).astype(np.float32)
    factor = a_scale.reshape(()) * alpha * b_scale
    if y_scale is None and y_zero_point is None:
        return total * factor
    if y_scale is None or y_zero_point is None:
        raise ModelError("a quantised result needs both its scale and its zero point")
    steps = total * (factor / y_scale.reshape(()))
    return saturate(steps, y_zero_point.dtype, y_zero_point.reshape(()))


@operator("QLinearConv", domain=MICROSOFT)
def qlinear_conv_in_any_layout(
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
    channels_last: int = 0,
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Traced:
    y = qlinear_conv(
        _channels_first(x, channels_last),
        x_scale,
        x_zero_point,
        weight,
        weight_scale,
        weight_zero_point,
        y_scale,
        y_zero_point,
        bias,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return _channels_back(y, channels_last)


@operator("QLinearAdd", domain=MICROSOFT)
def qlinear_add(
    a: Traced,
    a_scale: Traced,
    a_zero_point: Traced | None,
    b: Traced,
    b_scale: Traced,
    b_zero_point: Traced | None,
    y_scale: Traced,
    y_zero_point: Traced | None = None,
) -> Traced:
    y = _numbers(a, a_scale, a_zero_point) + _numbers(b, b_scale, b_zero_point)
    return _codes(y, y_scale, y_zero_point, a.dtype)


@operator("QLinearMul", domain=MICROSOFT)
def qlinear_mul(
    a: Traced,
    a_scale: Traced,
    a_zero_point: Traced | None,
    b: Traced,
    b_scale: Traced,
    b_zero_point: Traced | None,
    y_scale: Traced,
    y_zero_point: Traced | None = None,
) -> Traced:
    y = _numbers(a, a_scale, a_zero_point) * _numbers(b, b_scale, b_zero_point)
    return _codes(y, y_scale, y_zero_point, a.dtype)


@operator("QLinearWhere", domain=MICROSOFT)
def qlinear_where(
    condition: Traced,
    a: Traced,
    a_scale: Traced,
    a_zero_point: Traced,
    b: Traced,
    b_scale: Traced,
    b_zero_point: Traced,
    y_scale: Traced,
    y_zero_point: Traced,
) -> Traced:
    y = where(condition, _numbers(a, a_scale, a_zero_point), _numbers(b, b_scale, b_zero_point))
    return _codes(y, y_scale, y_zero_point, a.dtype)


@operator("QLinearConcat", domain=MICROSOFT)
def qlinear_concat(y_scale: Traced, y_zero_point: Traced, *triples: Traced, axis: int) -> Traced:
    if not triples or len(triples) % 3:
        raise ModelError("each tensor needs its scale and its zero point")
    parts = (_numbers(*triples[start : start + 3]) for start in range(0, len(triples), 3))
    return concatenate([_codes(x, y_scale, y_zero_point, y_zero_point.dtype) for x in parts], axis)


@operator("QLinearSigmoid", domain=MICROSOFT)
def qlinear_sigmoid(
    x: Traced,
    x_scale: Traced,
    x_zero_point: Traced | None,
    y_scale: Traced,
    y_zero_point: Traced | None = None,
) -> Traced:
    return _codes(sigmoid(_numbers(x, x_scale, x_zero_point)), y_scale, y_zero_point, x.dtype)


@operator("QLinearLeakyRelu", domain=MICROSOFT)
def qlinear_leaky_relu(
    x: Traced,
    x_scale: Traced,
    x_zero_point: Traced | None,
    y_scale: Traced,
    y_zero_point: Traced | None = None,
    *,
    alpha: float = 0.01,
) -> Traced:
    y = leaky_relu(_numbers(x, x_scale, x_zero_point), alpha)
    return _codes(y, y_scale, y_zero_point, x.dtype)


@operator("QLinearSoftmax", domain=MICROSOFT)
def qlinear_softmax(
    x: Traced,
    x_scale: Traced,
    x_zero_point: Traced | None,
    y_scale: Traced,
    y_zero_point: Traced,
    *,
    opset: int,
    axis: int = -1,
) -> Traced:
    softmax = normalization.softmax if opset >= 13 else normalization.flat_softmax
    y = softmax(_numbers(x, x_scale, x_zero_point), axis=axis)
    return _codes(y, y_scale, y_zero_point, x.dtype)


@operator("QLinearAveragePool", domain=MICROSOFT)
def qlinear_average_pool(
    x: Traced,
    x_scale: Traced,
    x_zero_point: Traced | None,
    y_scale: Traced,
    y_zero_point: Traced | None = None,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    pads: Ints = None,
    strides: Ints = None,
) -> Traced:
    y = pooling.average_pool(
        _numbers(_channels_first(x, channels_last), x_scale, x_zero_point),
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        pads=pads,
        strides=strides,
    )
    return _channels_back(_codes(y, y_scale, y_zero_point, x.dtype), channels_last)


@operator("QLinearGlobalAveragePool", domain=MICROSOFT)
def qlinear_global_average_pool(
    x: Traced,
    x_scale: Traced,
    x_zero_point: Traced,
    y_scale: Traced,
    y_zero_point: Traced,
    *,
    channels_last: int = 0,
) -> Traced:
    numbers = _numbers(_channels_first(x, channels_last), x_scale, x_zero_point)
    y = _codes(pooling.global_average_pool(numbers), y_scale, y_zero_point, x.dtype)
    return _channels_back(y, channels_last)


@operator("NhwcMaxPool", domain=MICROSOFT)
def nhwc_max_pool(
    x: Traced,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
    site: Site,
) -> Traced:
    y = pooling.max_pool(
        moveaxis(x, -1, 1),
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        dilations=dilations,
        pads=pads,
        strides=strides,
        site=site,
    )
    if isinstance(y, tuple):
        raise ModelError("it has no output for indices")
    return moveaxis(y, 1, -1)


@operator("QEmbedLayerNormalization", domain=MICROSOFT)
def qembed_layer_normalization(
    input_ids: Traced,
    segment_ids: Traced | None,
    words: Traced,
    positions: Traced,
    segments: Traced | None,
    gamma: Traced,
    beta: Traced,
    mask: Traced | None,
    word_scale: Traced,
    position_scale: Traced,
    segment_scale: Traced | None,
    gamma_scale: Traced,
    beta_scale: Traced,
    word_zero_point: Traced,
    position_zero_point: Traced,
    segment_zero_point: Traced | None,
    gamma_zero_point: Traced,
    beta_zero_point: Traced,
    *,
    epsilon: float = 1e-12,
) -> tuple[Traced, Traced]:
    positions = positions.narrow(0, 0, input_ids.shape[1])
    total = _numbers(take(words, input_ids, 0), word_scale, word_zero_point)
    total = total + _numbers(positions, position_scale, position_zero_point)
    if segment_ids is not None:
        if segments is None or segment_scale is None:
            raise ModelError("segments need their embedding and its scale")
        total = total + _numbers(take(segments, segment_ids, 0), segment_scale, segment_zero_point)
    gamma = _numbers(gamma, gamma_scale, gamma_zero_point)
    beta = _numbers(beta, beta_scale, beta_zero_point)
    y = normalization.layer_normalization(total, gamma, beta, epsilon=epsilon)[0]
    return y, mask_lengths(mask, input_ids)


def _numbers(codes: Traced, scale: Traced, zero_point: Traced | None) -> Traced:
    return dequantize_linear(codes, scale.reshape(()), zero_point)


def _codes(x: Traced, scale: Traced, zero_point: Traced | None, dtype: DType) -> Traced:
    if zero_point is None:
        return saturate(x / scale.reshape(()), dtype)
    return quantize_linear(x, scale.reshape(()), zero_point)


def _channels_first(x: Traced, has_channels_last: int) -> Traced:
    return moveaxis(x, -1, 1) if has_channels_last else x


def _channels_back(x: Traced, has_channels_last: int) -> Traced:
    return moveaxis(x, 1, -1) if has_channels_last else x
