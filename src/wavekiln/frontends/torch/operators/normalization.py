"""Normalisations."""

from collections.abc import Sequence

import numpy as np

from wavekiln.frontends.torch.registry import Site, operator
from wavekiln.operators import normalization
from wavekiln.operators.arithmetic import sqrt
from wavekiln.operators.normalization import moments, per_channel, standardize
from wavekiln.operators.shapes import full
from wavekiln.operators.traced import Traced
from wavekiln.symbolic import Dim

Optional = Traced | None


def _affine(x: Traced, scale: Optional, offset: Optional) -> Traced:
    x = x if scale is None else x * scale
    return x if offset is None else x + offset


def _by_channel(x: Traced, scale: Optional, offset: Optional) -> Traced:
    return _affine(x, *(None if v is None else per_channel(v, x) for v in (scale, offset)))


@operator("layer_norm", promotion="result")
def layer_norm(
    x: Traced, shape: Sequence[Dim], scale: Optional, offset: Optional, epsilon: float, cudnn: bool
) -> Traced:
    return _affine(standardize(x, range(-len(shape), 0), epsilon), scale, offset)


@operator("native_layer_norm", promotion="result")
def layer_norm_with_statistics(
    x: Traced, shape: Sequence[Dim], scale: Optional, offset: Optional, epsilon: float
) -> Sequence[Traced]:
    centered, average, variance = moments(x, range(-len(shape), 0))
    factor = 1 / sqrt(variance + epsilon)
    return _affine(centered * factor, scale, offset), average, factor


@operator("rms_norm", promotion="result")
def rms_norm(
    x: Traced, shape: Sequence[Dim], scale: Optional, epsilon: float | None, *, site: Site
) -> Traced:
    epsilon = float(np.finfo(x.dtype).eps) if epsilon is None else epsilon
    return _affine(normalization.rms_norm(x, range(-len(shape), 0), epsilon), scale, None)


@operator("group_norm", promotion="result")
def group_norm(
    x: Traced, groups: int, scale: Optional, offset: Optional, epsilon: float, cudnn: bool
) -> Traced:
    return _by_channel(normalization.group_standardize(x, groups, epsilon), scale, offset)


@operator("batch_norm", promotion="result")
def batch_norm(
    x: Traced,
    scale: Optional,
    offset: Optional,
    average: Optional,
    variance: Optional,
    is_training: bool,
    momentum: float,
    epsilon: float,
    cudnn: bool,
) -> Traced:
    """Running statistics are read, but never updated."""
    if is_training or average is None or variance is None:
        return _by_channel(standardize(x, [0, *range(2, x.ndim)], epsilon), scale, offset)
    scale = full(average.shape, 1, x.dtype) if scale is None else scale
    offset = full(average.shape, 0, x.dtype) if offset is None else offset
    return normalization.batch_norm(x, scale, offset, average, variance, epsilon)


@operator("instance_norm", promotion="result")
def instance_norm(
    x: Traced,
    scale: Optional,
    offset: Optional,
    average: Optional,
    variance: Optional,
    uses_input: bool,
    momentum: float,
    epsilon: float,
    cudnn: bool,
) -> Traced:
    if uses_input:
        return _by_channel(standardize(x, range(2, x.ndim), epsilon), scale, offset)
    return batch_norm(x, scale, offset, average, variance, False, momentum, epsilon, cudnn)
