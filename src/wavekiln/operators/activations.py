"""Activation functions; `tanh` and `sigmoid` are in `arithmetic`."""

import math

import numpy as np

from wavekiln.operators.arithmetic import clip, erf, expm1, maximum, sigmoid, tanh, where
from wavekiln.operators.traced import Operand, Traced, elementwise


def relu(x: Traced) -> Traced:
    return maximum(x, 0)


def leaky_relu(x: Traced, slope: Operand = 0.01) -> Traced:
    return where(x < 0, x * slope, x)


def silu(x: Traced) -> Traced:
    return x * sigmoid(x)


def hard_swish(x: Traced) -> Traced:
    return x * clip(x * (1 / 6) + 0.5, 0, 1)


def softsign(x: Traced) -> Traced:
    return x / (1 + abs(x))


def hard_sigmoid(x: Traced, slope: float = 1 / 6, offset: float = 0.5) -> Traced:
    return clip(x * slope + offset, 0, 1)


def softplus(x: Traced) -> Traced:
    return elementwise("softplus", x.astype(np.result_type(x.dtype, np.float16)))


def mish(x: Traced) -> Traced:
    return x * tanh(softplus(x))


def elu(x: Traced, alpha: float = 1.0) -> Traced:
    return where(x < 0, expm1(x) * alpha, x)


def gelu(x: Traced) -> Traced:
    return x * 0.5 * (1 + erf(x * math.sqrt(0.5)))


def gelu_tanh(x: Traced) -> Traced:
    """The approximation of `gelu` with which some models are trained."""
    return x * 0.5 * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
