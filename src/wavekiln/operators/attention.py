"""Scaled dot-product attention, spelled in full."""

import math

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.operators.arithmetic import exp, maximum, sqrt, where
from wavekiln.operators.precision import widened
from wavekiln.operators.products import matmul
from wavekiln.operators.reductions import Axes, reduce
from wavekiln.operators.shapes import diagonals, merge_axes
from wavekiln.operators.traced import Traced, lift
from wavekiln.symbolic import Dim


def scaled_dot_product_attention(
    query: Traced,
    key: Traced,
    value: Traced,
    mask: Traced | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Traced:
    """As PyTorch's, on operands of the shape [..., heads, time, channels].

    A mask of bools allows the pairs where it is true; any other is added to the scores. With
    `enable_gqa`, neighbouring query heads share a head of keys or values.
    """
    if min(query.ndim, key.ndim, value.ndim) < 2 + enable_gqa:
        shapes = f"{query.shape}, {key.shape} and {value.shape}"
        raise ModelError(f"attention needs more axes than those of {shapes}")
    product = _grouped_matmul if enable_gqa else matmul
    scores = product(widened(query), widened(key).swapaxes(-1, -2))
    scores = scores * (_default_scale(query.shape[-1], scores) if scale is None else scale)
    if mask is not None:
        is_boolean = mask.dtype.kind == "b"
        scores = (
            where(mask, scores, -math.inf) if is_boolean else scores + mask.astype(scores.dtype)
        )
    if is_causal:
        scores = where(diagonals(scores.shape) <= 0, scores, -math.inf)
    return product(safe_softmax(scores), widened(value)).astype(query.dtype)


def safe_softmax(x: Traced, axis: Axes = -1) -> Traced:
    """A softmax in which a row that is all minus infinity gives zeros."""
    wide = widened(x)
    peak = maximum(reduce("max", wide, axis, keepdims=True), float(np.finfo(wide.dtype).min))
    powers = exp(wide - peak)
    # The largest power of any other row is one, so the floor changes nothing there.
    total = maximum(reduce("add", powers, axis, keepdims=True), 1)
    return (powers * (1 / total)).astype(x.dtype)


def _default_scale(channels: Dim, scores: Traced) -> Traced | float:
    if isinstance(channels, int):
        return 1 / math.sqrt(max(channels, 1))
    return 1 / sqrt(maximum(lift(channels, scores.dtype), 1))


def _grouped_matmul(a: Traced, shared: Traced) -> Traced:
    """`a @ shared`, where each head of `shared` serves a group of the heads of `a`."""
    heads, groups = a.shape[-3], shared.shape[-3]
    if groups in (1, heads):
        return matmul(a, shared)
    if isinstance(spare := heads % groups, int) and spare:
        raise ModelError(f"cannot share {groups} heads of keys or values among {heads} heads")
    grouped = a.reshape((*a.shape[:-3], groups, heads // groups, *a.shape[-2:]))
    result = matmul(grouped, shared[..., None, :, :])
    return merge_axes(result, result.ndim - 4)
