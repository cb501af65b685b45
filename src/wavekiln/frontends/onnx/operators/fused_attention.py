"""The attention operators that ONNX Runtime's transformers optimiser writes."""

import math
from collections.abc import Sequence

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.onnx.operators.quantized_layers import matmul_integer_to_float
from wavekiln.frontends.onnx.registry import MICROSOFT, Site, expect_default, operator
from wavekiln.operators.arithmetic import maximum, where
from wavekiln.operators.attention import scaled_dot_product_attention
from wavekiln.operators.dims import require
from wavekiln.operators.indexing import take
from wavekiln.operators.reductions import reduce
from wavekiln.operators.shapes import concatenate, diagonals, merge_axes, split, stack
from wavekiln.operators.sizes import iota, measure
from wavekiln.operators.traced import Traced, constant
from wavekiln.symbolic import Dim

MASKED = -10000.0  # what is added to the score of a masked key, by default


@operator("Attention", domain=MICROSOFT)
def attention(
    x: Traced,
    weights: Traced,
    bias: Traced | None = None,
    mask: Traced | None = None,
    past: Traced | None = None,
    attention_bias: Traced | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = MASKED,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    scale: float = 0.0,
    unidirectional: int = 0,
) -> tuple[Traced, ...]:
    """Without rotary embedding, a shared buffer for the past, or a mask of rank 4."""
    expect_default("do_rotary", do_rotary)
    expect_default("past_present_share_buffer", past_present_share_buffer)
    sizes = qkv_hidden_sizes or 3
    parts = [x @ matrix for matrix in split(weights, sizes, 1)]
    if bias is not None:
        parts = [part + own for part, own in zip(parts, split(bias, sizes, 0), strict=True)]
    query, key, value = (_heads(part, num_heads) for part in parts)
    return _self_attention(
        query, key, value, mask, past, attention_bias, mask_filter_value, scale, unidirectional
    )


@operator("QAttention", domain=MICROSOFT)
def quantized_attention(
    x: Traced,
    weights: Traced,
    bias: Traced,
    x_scale: Traced,
    weight_scale: Traced,
    mask: Traced | None = None,
    x_zero_point: Traced | None = None,
    weight_zero_point: Traced | None = None,
    past: Traced | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = MASKED,
    past_present_share_buffer: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> tuple[Traced, ...]:
    """Without rotary embedding, a shared buffer for the past, or a mask of rank 4."""
    expect_default("do_rotary", do_rotary)
    expect_default("past_present_share_buffer", past_present_share_buffer)
    projected = matmul_integer_to_float(
        x, weights, x_scale, weight_scale, x_zero_point, weight_zero_point, bias
    )
    query, key, value = (_heads(part, num_heads) for part in split(projected, 3, -1))
    return _self_attention(
        query, key, value, mask, past, None, mask_filter_value, scale, unidirectional
    )


@operator("MultiHeadAttention", domain=MICROSOFT)
def multi_head_attention(
    query: Traced,
    key: Traced | None = None,
    value: Traced | None = None,
    bias: Traced | None = None,
    mask: Traced | None = None,
    attention_bias: Traced | None = None,
    past_key: Traced | None = None,
    past_value: Traced | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = MASKED,
    scale: float = 0.0,
    unidirectional: int = 0,
    site: Site,
) -> tuple[Traced, ...]:
    """Without packed operands, a shared buffer for the past, or the scores as an output."""
    if key is None or value is None:
        raise UnsupportedError(
            "queries, keys and values that are packed together are not supported"
        )
    _refuse_scores(site)
    has_heads = key.ndim == 4  # such keys and values come from a cache, with their biases
    if bias is not None:
        width = query.shape[-1]
        biases = split(bias, [width, width, bias.size - 2 * width], 0)
        query = query + biases[0]
        key, value = (key, value) if has_heads else (key + biases[1], value + biases[2])
    query = _heads(query, num_heads)
    if not has_heads:
        key, value = _heads(key, num_heads), _heads(value, num_heads)
    if unidirectional:
        key, value = (x.with_dim(2, query.shape[2]) for x in (key, value))
    key, value = _after_past(key, value, past_key, past_value)
    added = _added_scores(mask, attention_bias, key, mask_filter_value)
    return _attended(query, key, value, added, scale, bool(unidirectional)), key, value


@operator("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(
    query: Traced,
    key: Traced | None,
    value: Traced | None,
    past_key: Traced | None,
    past_value: Traced | None,
    last_positions: Traced,
    total_length: Traced,
    cosines: Traced | None = None,
    sines: Traced | None = None,
    position_ids: Traced | None = None,
    attention_bias: Traced | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    local_window_size: int = -1,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    site: Site,
) -> tuple[Traced, ...]:
    """The past must be a cache that grows: a run with padded sequences or with spare room in the
    past fails. Without a cap on the scores, sinks, norms or a quantised cache.
    """
    expect_default("qk_output", qk_output)
    expect_default("smooth_softmax", max(smooth_softmax, 0))
    expect_default("softcap", softcap)
    if not causal or local_window_size < 1:
        expect_default("local_window_size", local_window_size, -1)
    _refuse_scores(site)
    if key is None and value is None:
        counts = [num_heads, kv_num_heads, kv_num_heads]
        query, key, value = split(_heads(query, sum(counts)), counts, 1)
    elif key is None or value is None:
        raise ModelError("it needs both keys and values, or neither")
    else:
        query = _heads(query, num_heads)
        key, value = (_heads(x, kv_num_heads).with_dim(2, query.shape[2]) for x in (key, value))
    start = 0 if past_key is None else past_key.shape[2]
    _require_full(last_positions, total_length, start + query.shape[2])
    if do_rotary:
        if cosines is None or sines is None:
            raise ModelError("do_rotary needs the tables of cosines and sines")
        if position_ids is None:
            angles = [table.narrow(0, start, query.shape[2]) for table in (cosines, sines)]
        else:
            angles = [take(table, position_ids, 0)[:, None] for table in (cosines, sines)]
        query, key = (_rotated(x, angles[0], angles[1], rotary_interleaved) for x in (query, key))
    key, value = _after_past(key, value, past_key, past_value)
    y = _attended(query, key, value, attention_bias, scale, bool(causal), local_window_size)
    return y, key, value


@operator("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(
    x: Traced,
    position_ids: Traced,
    cosines: Traced,
    sines: Traced,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Traced:
    """Without `scale` or `is_packed_batching`."""
    expect_default("is_packed_batching", is_packed_batching)
    expect_default("scale", scale, 1)
    if rotary_embedding_dim and not num_heads:
        raise ModelError("rotary_embedding_dim needs num_heads")
    heads = x
    if x.ndim != 4:
        count = num_heads if rotary_embedding_dim else x.shape[-1] // (2 * cosines.shape[1])
        heads = _heads(x, count)
    pairs = (rotary_embedding_dim or heads.shape[3]) // 2
    if position_ids.ndim < 2:  # the first position of all sequences
        position_ids = (position_ids.reshape(()) + iota(heads.shape[2]))[None]
    cosines, sines = (
        take(table.with_dim(1, pairs), position_ids, 0)[:, None] for table in (cosines, sines)
    )
    y = _rotated(heads, cosines, sines, interleaved)
    return y if x.ndim == 4 else _joined(y)


def _self_attention(
    query: Traced,
    key: Traced,
    value: Traced,
    mask: Traced | None,
    past: Traced | None,
    attention_bias: Traced | None,
    masked: float,
    scale: float,
    is_causal: int,
) -> tuple[Traced, ...]:
    """The result, and the keys and values in one tensor, if their shapes allow that."""
    if past is not None:
        key, value = _after_past(key, value, past[0], past[1])
    added = _added_scores(mask, attention_bias, key, masked)
    y = _attended(query, key, value, added, scale, bool(is_causal))
    return (y, stack([key, value])) if key.shape == value.shape else (y,)


def _attended(
    query: Traced,
    key: Traced,
    value: Traced,
    added: Traced | None,
    scale: float,
    is_causal: bool,
    window: int = -1,
) -> Traced:
    """The queries belong to the last keys. A `window` counts a query's own key too."""
    mask = added
    if is_causal:
        ahead = diagonals((query.shape[2], key.shape[2])) - (key.shape[2] - query.shape[2])
        is_seen = ahead <= 0 if window < 0 else (ahead <= 0) & (ahead > -window)
        mask = is_seen if added is None else where(is_seen, added, -math.inf)
    is_grouped = query.shape[1] != key.shape[1]
    return _joined(
        scaled_dot_product_attention(
            query, key, value, mask, scale=scale or None, enable_gqa=is_grouped
        )
    )


def _added_scores(
    mask: Traced | None, attention_bias: Traced | None, key: Traced, masked: float
) -> Traced | None:
    """A mask holds lengths, ends and then starts, or a flag for each key or for each pair."""
    if mask is None:
        return attention_bias
    batch, _, length, _ = key.shape
    if mask.ndim == 1 and mask.size == 2 * batch:
        ends, starts = (x[:, None] for x in split(mask, 2, 0))
        is_kept = ((iota(length) < ends) & (iota(length) >= starts))[:, None]
    elif mask.ndim == 1:
        is_kept = (iota(length) < mask.with_dim(0, batch)[:, None])[:, None]
    elif mask.ndim in (2, 3):
        is_kept = mask > 0 if mask.ndim == 3 else (mask > 0)[:, None]
    else:
        raise UnsupportedError(f"a mask of the shape {mask.shape} is not supported")
    added = where(is_kept[:, None], constant(0, np.float32), masked)
    return added if attention_bias is None else added + attention_bias


def _after_past(
    key: Traced, value: Traced, past_key: Traced | None, past_value: Traced | None
) -> tuple[Traced, Traced]:
    if past_key is None and past_value is None:
        return key, value
    if past_key is None or past_value is None:
        raise ModelError("the past needs both keys and values")
    if past_key.dtype.kind != "f":
        raise UnsupportedError("a quantised past is not supported")
    past_value = past_value.with_dim(2, past_key.shape[2])
    return concatenate([past_key, key], 2), concatenate([past_value, value], 2)


def _require_full(last_positions: Traced, total_length: Traced, length: Dim) -> None:
    misses = maximum(abs(last_positions + 1 - length), abs(total_length.reshape(()) - length))
    require(
        -measure(reduce("max", misses), 0),
        "seqlens_k and total_sequence_length must cover the whole past and all new tokens",
    )


def _refuse_scores(site: Site) -> None:
    if any(site.outputs[3:]):
        raise UnsupportedError("the scores as an output are not supported")


def _rotated(x: Traced, cosines: Traced, sines: Traced, is_interleaved: int) -> Traced:
    """Turns as many pairs of the first channels as there are angles."""
    pairs = cosines.shape[-1]
    step, distance = (2, 1) if is_interleaved else (1, pairs)
    real, imaginary = (x.narrow(-1, start, pairs, step) for start in (0, distance))
    parts = [real * cosines - imaginary * sines, real * sines + imaginary * cosines]
    parts = [merge_axes(stack(parts, -1), x.ndim - 1)] if is_interleaved else parts
    return concatenate([*parts, x[..., 2 * pairs :]], -1)


def _heads(x: Traced, count: Dim) -> Traced:
    """From [batch, time, channels] to [batch, heads, time, channels of a head]."""
    if x.ndim != 3 or (isinstance(count, int) and count < 1):
        raise ModelError(f"cannot divide the shape {x.shape} into {count} heads")
    return x.reshape((*x.shape[:2], count, x.shape[2] // count)).transpose(0, 2, 1, 3)


def _joined(heads: Traced) -> Traced:
    return merge_axes(heads.transpose(0, 2, 1, 3), 2)
