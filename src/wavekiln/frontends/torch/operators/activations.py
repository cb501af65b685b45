"""Activation functions."""

from collections.abc import Callable

from wavekiln.frontends.torch.registry import operator
from wavekiln.operators import activations, normalization
from wavekiln.operators.arithmetic import clip, expm1, sigmoid, where
from wavekiln.operators.attention import safe_softmax
from wavekiln.operators.shapes import split
from wavekiln.operators.traced import Traced

_PLAIN: dict[str, Callable[[Traced], Traced]] = {
    "relu": activations.relu,
    "relu6": lambda x: clip(x, 0, 6),
    "silu": activations.silu,
    "mish": activations.mish,
    "hardswish": activations.hard_swish,
    "hardsigmoid": lambda x: activations.hard_sigmoid(x),
    "log_sigmoid": lambda x: -activations.softplus(-x),
}
for _name, _function in _PLAIN.items():
    operator(_name, promotion="result")(_function)


@operator("leaky_relu", promotion="result")
def leaky_relu(x: Traced, slope: float) -> Traced:
    return activations.leaky_relu(x, slope)


@operator("prelu", promotion="result")
def prelu(x: Traced, slopes: Traced) -> Traced:
    is_shared = slopes.size == 1
    slopes = slopes.reshape(()) if is_shared else normalization.per_channel(slopes, x)
    return activations.leaky_relu(x, slopes)


@operator("elu", promotion="result")
def elu(x: Traced, alpha: float, scale: float, input_scale: float) -> Traced:
    return where(x > 0, x, expm1(x * input_scale) * alpha) * scale


@operator("gelu", promotion="result")
def gelu(x: Traced, *, approximate: str = "none") -> Traced:
    return activations.gelu_tanh(x) if approximate == "tanh" else activations.gelu(x)


@operator("softplus", promotion="result")
def softplus(x: Traced, beta: float, threshold: float) -> Traced:
    return where(x * beta > threshold, x, activations.softplus(x * beta) / beta)


@operator("hardtanh", promotion="result")
def hardtanh(x: Traced, low: float, high: float) -> Traced:
    return clip(x, low, high)


@operator("glu", promotion="result")
def glu(x: Traced, dim: int) -> Traced:
    signal, gate = split(x, 2, dim)
    return signal * sigmoid(gate)


@operator("softmax", "_softmax", promotion="result")
def softmax(x: Traced, dim: int, dtype: object = None) -> Traced:
    return normalization.softmax(x, dim if x.ndim else None)


@operator("log_softmax", "_log_softmax", promotion="result")
def log_softmax(x: Traced, dim: int, dtype: object = None) -> Traced:
    return normalization.log_softmax(x, dim if x.ndim else None)


@operator("_safe_softmax", promotion="result")
def softmax_of_masked(x: Traced, dim: int, dtype: object = None) -> Traced:
    return safe_softmax(x, dim if x.ndim else None)
