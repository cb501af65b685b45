"""Activation functions."""

import math
from collections.abc import Callable

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.tflite.codes import (
    Range,
    check_symmetric,
    check_types,
    clamped,
    coded,
    exponent_of,
)
from wavekiln.frontends.tflite.registry import BYTES, QUANTIZED, REAL, SIGNED, operator
from wavekiln.frontends.tflite.tables import tabulated, wide_logistic, wide_tanh
from wavekiln.frontends.tflite.tensors import Grid, Tensor
from wavekiln.operators import activations, arithmetic
from wavekiln.operators.arithmetic import clip, maximum, minimum
from wavekiln.operators.fixed_point import multiply, saturated, shift_right, split_factor
from wavekiln.operators.rescaling import rescale
from wavekiln.operators.traced import Traced, elementwise


def _rectifier(bounds: Range) -> Callable[..., Traced]:
    def relu(x: Tensor, *, result: Grid) -> Traced:
        check_types(x, result)
        if x.is_real:
            return clip(x.data, *bounds)
        return clamped(rescale(x.centered(), x.scale / result.scale, result.zero), result, bounds)

    return relu


operator("RELU", QUANTIZED)(_rectifier((0, None)))
operator("RELU6", QUANTIZED)(_rectifier((0, 6)))
operator("RELU_N1_TO_1", BYTES)(_rectifier((-1, 1)))
operator("RELU_0_TO_1", BYTES)(_rectifier((0, 1)))


@operator("LEAKY_RELU", QUANTIZED)
def leaky_relu(x: Tensor, *, alpha: float = 0, result: Grid) -> Traced:
    check_types(x, result)
    if x.is_real:
        return activations.leaky_relu(x.data, alpha)
    steps = x.centered()
    below = rescale(minimum(steps, 0), x.scale * abs(alpha) / result.scale)
    above = rescale(maximum(steps, 0), x.scale / result.scale)
    return coded(above - below if alpha < 0 else above + below, result)


@operator("PRELU", QUANTIZED)
def prelu(x: Tensor, slope: Tensor, *, result: Grid) -> Traced:
    """With int16 data, the slopes are int8."""
    check_types(x, result)
    if slope.dtype != (np.int8 if x.dtype == np.int16 else x.dtype):
        raise UnsupportedError(f"it mixes {x.dtype} with slopes of {slope.dtype}")
    if x.is_real:
        return activations.leaky_relu(x.data, slope.data)
    steps = x.centered()
    below = rescale(minimum(steps, 0) * slope.centered(), x.scale * slope.scale / result.scale)
    return coded(below + rescale(maximum(steps, 0), x.scale / result.scale), result)


@operator("HARD_SWISH", BYTES)
def hard_swish(x: Tensor, *, result: Grid) -> Traced:
    def short(factor: np.float32) -> tuple[int, int]:
        fraction, exponent = split_factor(factor)
        return min((int(fraction) + 2**15) >> 16, 2**15 - 1), int(exponent)

    check_types(x, result)
    if x.is_real:
        return activations.hard_swish(x.data)
    fine, scale = x.centered(np.int64) << 7, x.single_scale / 128
    fraction, exponent = short(scale / np.float32(3 / 32768))
    if exponent > 0:
        ramp = saturated(multiply(fraction, saturated(fine << (exponent - 1), 16), 16) << 1, 16)
    else:
        ramp = shift_right(multiply(fraction, fine, 16), -exponent)
    fraction, exponent = short(scale / result.single_scale)
    if exponent > 0:
        raise ModelError("the scale of its result is too fine for that of its input")
    product = elementwise("div", ((ramp + 2**15) >> 1) * multiply(fraction, fine, 16), 2**15)
    return coded(shift_right(product, -exponent), result)


def _exp(x: float) -> float:
    return float(np.float32(np.exp(x)))


def _logistic(x: float) -> float:
    return float(1 / (1 + np.float32(_exp(-x))))


def _smooth(
    real: Callable[[Traced], Traced], known: Callable[[float], float]
) -> Callable[..., Traced]:
    def compute(x: Tensor, *, result: Grid) -> Traced:
        return real(x.data) if x.is_real else tabulated(x, result, known)

    return compute


operator("EXP", SIGNED)(_smooth(arithmetic.exp, _exp))
operator("ELU", (*REAL, "int8"))(_smooth(activations.elu, lambda x: math.expm1(x) if x < 0 else x))


def _wide_steps(x: Tensor, result: Grid, exact_exponents: tuple[int, ...]) -> Traced:
    """In steps of `1 / (3 * 4096)`. A scale near one of the given powers of two counts as that."""
    check_types(x, result)
    check_symmetric(x, result)
    if exponent_of(result.scale) != -15:
        raise ModelError("in int16, the scale of its result must be 1/32768")
    gain, shift = x.scale * 3 * 4096, 0
    if exponent_of(x.scale) in exact_exponents:
        gain = round(gain)
    while gain <= 32767 / 2 and shift <= 30:
        gain, shift = gain * 2, shift + 1
    if not 1 <= gain < 2**16:
        raise UnsupportedError("the scale of its input is too coarse or too fine")
    return (x.data.astype(np.int32) * int(gain) + ((1 << shift) >> 1)) >> shift


@operator("LOGISTIC", QUANTIZED)
def logistic(x: Tensor, *, result: Grid) -> Traced:
    if x.dtype != np.int16:
        return arithmetic.sigmoid(x.data) if x.is_real else tabulated(x, result, _logistic)
    return wide_logistic(_wide_steps(x, result, (-12,))).astype(np.int16)


@operator("TANH", QUANTIZED)
def tanh(x: Tensor, *, result: Grid) -> Traced:
    if x.dtype != np.int16:
        return arithmetic.tanh(x.data) if x.is_real else tabulated(x, result, math.tanh)
    return wide_tanh(_wide_steps(x, result, (-12, -11))).astype(np.int16)


@operator("GELU", QUANTIZED)
def gelu(x: Tensor, *, approximate: bool = False, result: Grid) -> Traced:
    def known(point: float) -> float:
        v = np.float32(point)
        if not approximate:
            return float(v / 2 * np.float32(math.erfc(v * np.float32(-math.sqrt(0.5)))))
        inner = np.float32(math.sqrt(2 / math.pi)) * (v + np.float32(0.044715) * v * v * v)
        return float(v / 2 * (1 + np.float32(math.tanh(inner))))

    if x.is_real:
        return activations.gelu_tanh(x.data) if approximate else activations.gelu(x.data)
    return tabulated(x, result, known)
