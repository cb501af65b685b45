"""Normalisations and the softmax family."""

from collections.abc import Sequence

import numpy as np

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.onnx.registry import Site, element_type, operator
from wavekiln.operators import normalization
from wavekiln.operators.arithmetic import sqrt
from wavekiln.operators.dims import normalize_axis
from wavekiln.operators.normalization import per_channel
from wavekiln.operators.reductions import argmax
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced
from wavekiln.symbolic import product


@operator("Softmax")
def flat_softmax(x: Traced, *, axis: int = 1) -> Traced:
    return normalization.softmax(x, _axes_from(axis, x))


@operator("Softmax", since=13)
def softmax(x: Traced, *, axis: int = -1) -> Traced:
    return normalization.softmax(x, axis)


@operator("LogSoftmax")
def flat_log_softmax(x: Traced, *, axis: int = 1) -> Traced:
    return normalization.log_softmax(x, _axes_from(axis, x))


@operator("LogSoftmax", since=13)
def log_softmax(x: Traced, *, axis: int = -1) -> Traced:
    return normalization.log_softmax(x, axis)


@operator("Hardmax")
def flat_hardmax(x: Traced, *, axis: int = 1) -> Traced:
    axis = normalize_axis(axis, x.ndim)
    return hardmax(x.reshape((*x.shape[:axis], product(x.shape[axis:])))).reshape(x.shape)


@operator("Hardmax", since=13)
def hardmax(x: Traced, *, axis: int = -1) -> Traced:
    axis = normalize_axis(axis, x.ndim)
    places = iota(x.shape[axis]).reshape((x.shape[axis], *[1] * (x.ndim - 1 - axis)))
    return (places == argmax(x, axis, keepdims=True)).astype(x.dtype)


@operator("BatchNormalization", since=7)
def batch_normalization(
    x: Traced,
    scale: Traced,
    bias: Traced,
    mean: Traced,
    variance: Traced,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    site: Site,
) -> tuple[Traced, ...]:
    """Training needs opset 14."""
    if not spatial:
        raise UnsupportedError("statistics for each position (spatial=0) are not supported")
    if not training_mode:
        if any(site.outputs[1:]):
            raise UnsupportedError("statistics are results only with training_mode, from opset 14")
        return (normalization.batch_norm(x, scale, bias, mean, variance, epsilon),)
    _, own_mean, own_variance = normalization.moments(x, [0, *range(2, x.ndim)])
    own = own_mean.reshape((-1,)), own_variance.reshape((-1,))
    running = (
        (old * momentum + new * (1 - momentum)).astype(old.dtype)
        for old, new in zip((mean, variance), own, strict=True)
    )
    return normalization.batch_norm(x, scale, bias, *own, epsilon), *running


@operator("InstanceNormalization", since=6)
def instance_normalization(
    x: Traced, scale: Traced, bias: Traced, *, epsilon: float = 1e-5
) -> Traced:
    y = normalization.standardize(x, range(2, x.ndim), epsilon)
    return y * per_channel(scale, x) + per_channel(bias, x)


@operator("LayerNormalization")
def layer_normalization(
    x: Traced,
    scale: Traced,
    bias: Traced | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Traced, Traced, Traced]:
    centered, mean, variance = normalization.moments(_stashed(x, stash_type), _axes_from(axis, x))
    inverse_deviation = 1 / sqrt(variance + epsilon)
    y = (centered * inverse_deviation).astype(x.dtype) * scale
    stash = element_type(stash_type)
    return y if bias is None else y + bias, mean.astype(stash), inverse_deviation.astype(stash)


@operator("GroupNormalization", since=18)
def group_normalization(
    x: Traced,
    scale: Traced,
    bias: Traced,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    site: Site,
) -> Traced:
    y = normalization.group_standardize(_stashed(x, stash_type), num_groups, epsilon)
    if site.opset < 21:  # one scale and bias for each group
        shape = (num_groups, x.shape[1] // num_groups)
        scale, bias = (vector[:, None].broadcast_to(shape) for vector in (scale, bias))
    return y.astype(x.dtype) * per_channel(scale, x) + per_channel(bias, x)


@operator("RMSNormalization", since=23)
def rms_normalization(
    x: Traced, scale: Traced, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Traced:
    y = normalization.rms_norm(_stashed(x, stash_type), _axes_from(axis, x), epsilon)
    return y.astype(x.dtype).astype(scale.dtype) * scale


@operator("LpNormalization")
def lp_normalization(x: Traced, *, axis: int = -1, p: int = 2) -> Traced:
    return normalization.lp_normalize(x, axis, p)


@operator("MeanVarianceNormalization", since=9)
def mean_variance_normalization(
    x: Traced, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9
) -> Traced:
    centered, _, variance = normalization.moments(x, axes or None)
    return (centered / (sqrt(variance) + epsilon)).astype(x.dtype)


@operator("LRN")
def lrn(
    x: Traced, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Traced:
    return normalization.local_response_norm(x, size, alpha, beta, bias)


def _axes_from(axis: int, x: Traced) -> range:
    return range(normalize_axis(axis, x.ndim), x.ndim)


def _stashed(x: Traced, stash_type: int) -> Traced:
    return x.astype(np.result_type(x.dtype, element_type(stash_type)))
