"""Operators that rescale a tensor by its statistics along some axes."""

from wavekiln.errors import ModelError
from wavekiln.operators.arithmetic import exp, log, sqrt, where
from wavekiln.operators.convolution import windows
from wavekiln.operators.precision import widened
from wavekiln.operators.reductions import Axes, mean, reduce
from wavekiln.operators.shapes import pad_axis
from wavekiln.operators.traced import Traced


def softmax(x: Traced, axis: Axes = -1) -> Traced:
    powers = exp(_below_peak(x, axis))
    return (powers * (1 / reduce("add", powers, axis, keepdims=True))).astype(x.dtype)


def log_softmax(x: Traced, axis: Axes = -1) -> Traced:
    shifted = _below_peak(x, axis)
    return (shifted - log(reduce("add", exp(shifted), axis, keepdims=True))).astype(x.dtype)


def moments(x: Traced, axis: Axes) -> tuple[Traced, Traced, Traced]:
    """`x` less its mean, then that mean and the variance, which keep the rank."""
    x = widened(x)
    average = mean(x, axis, keepdims=True)
    centered = x - average
    return centered, average, mean(centered * centered, axis, keepdims=True)


def standardize(x: Traced, axis: Axes, epsilon: float) -> Traced:
    """To a mean of zero and a variance of one."""
    centered, _, variance = moments(x, axis)
    return (centered * (1 / sqrt(variance + epsilon))).astype(x.dtype)


def rms_norm(x: Traced, axis: Axes, epsilon: float) -> Traced:
    wide = widened(x)
    return (wide * (1 / sqrt(mean(wide * wide, axis, keepdims=True) + epsilon))).astype(x.dtype)


def lp_normalize(x: Traced, axis: Axes, p: int) -> Traced:
    """Scales to a norm of one; zeros stay zeros."""
    if p not in (1, 2):
        raise ModelError(f"a normalisation takes the norm 1 or 2, not {p}")
    wide = widened(x)
    total = reduce("add", abs(wide) if p == 1 else wide * wide, axis, keepdims=True)
    return (wide / where(total == 0, 1, total if p == 1 else sqrt(total))).astype(x.dtype)


def per_channel(vector: Traced, x: Traced) -> Traced:
    """`vector`, shaped to broadcast along axis 1 of `x`."""
    return vector.reshape((vector.size, *[1] * (x.ndim - 2)))


def batch_norm(
    x: Traced, scale: Traced, bias: Traced, average: Traced, variance: Traced, epsilon: float
) -> Traced:
    """With given statistics, one for each channel, so that one multiply-add remains."""
    factor = widened(scale) / sqrt(widened(variance) + epsilon)
    offset = bias - average * factor
    return (x * per_channel(factor, x) + per_channel(offset, x)).astype(x.dtype)


def group_standardize(x: Traced, groups: int, epsilon: float) -> Traced:
    """Each group of channels of each batch entry on its own."""
    if x.ndim < 2 or groups < 1:
        raise ModelError(f"cannot divide the channels of the shape {x.shape} into {groups} groups")
    grouped = x.reshape((x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    return standardize(grouped, range(2, grouped.ndim), epsilon).reshape(x.shape)


def local_response_norm(x: Traced, size: int, alpha: float, beta: float, bias: float) -> Traced:
    """Normalises by the energy of `size` neighbouring channels."""
    wide = widened(x)
    squares = pad_axis(wide * wide, 1, (size - 1) // 2, size // 2)
    energy = reduce("add", windows(squares, 1, size), -1)
    return (wide / (bias + alpha / size * energy) ** beta).astype(x.dtype)


def _below_peak(x: Traced, axis: Axes) -> Traced:
    x = widened(x)
    return x - reduce("max", x, axis, keepdims=True)
