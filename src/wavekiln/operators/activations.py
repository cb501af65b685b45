"""Activation functions; `tanh` and `sigmoid` are in `arithmetic`."""

from wavekiln.operators.arithmetic import clip, maximum, sigmoid, where
from wavekiln.operators.traced import Operand, Traced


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
