"""The layers that ONNX Runtime's optimisers fuse. Each is taken apart, for our own fusion."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.onnx.operators import activations
from wavekiln.frontends.onnx.operators.convolution import conv
from wavekiln.frontends.onnx.operators.normalization import layer_normalization
from wavekiln.frontends.onnx.operators.products import gemm
from wavekiln.frontends.onnx.operators.recurrent import ACTIVATIONS
from wavekiln.frontends.onnx.registry import MICROSOFT, element_type, operator
from wavekiln.frontends.onnx.windowing import Ints
from wavekiln.operators import arithmetic
from wavekiln.operators.activations import softplus
from wavekiln.operators.dims import normalize_axis
from wavekiln.operators.indexing import take
from wavekiln.operators.precision import widened
from wavekiln.operators.reductions import mean, reduce
from wavekiln.operators.shapes import full, moveaxis
from wavekiln.operators.traced import Traced

# Each function, with the defaults of the numbers that it takes.
FUSED_ACTIVATIONS: dict[str, tuple[Callable[..., Traced], tuple[float, ...]]] = {
    **ACTIVATIONS,
    "clip": (arithmetic.clip, (-np.inf, np.inf)),
    "hardswish": (activations.hard_swish, ()),
    "parametricsoftplus": (lambda x, alpha, beta: softplus(x * beta) * alpha, (1, 1)),
    "selu": (
        lambda x, alpha, gamma: activations.selu(x, alpha=alpha, gamma=gamma),
        (1.6732632423543772, 1.0507009873554805),
    ),
}


@operator("FusedConv", domain=MICROSOFT)
def fused_conv(
    x: Traced,
    weight: Traced,
    bias: Traced | None = None,
    residual: Traced | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Traced:
    y = conv(
        x,
        weight,
        bias,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    y = y if residual is None else y + residual
    return _activated(y, activation, dict(enumerate(activation_params)))


@operator("FusedGemm", domain=MICROSOFT)
def fused_gemm(
    a: Traced,
    b: Traced,
    c: Traced | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Traced:
    y = gemm(a, b, c, alpha=alpha, beta=beta, trans_a=trans_a, trans_b=trans_b)
    numbers = [activation_alpha, activation_beta, activation_gamma]
    if activation.lower() == "selu":  # it has a gamma but no beta
        numbers[1:] = activation_gamma, activation_beta
    return _activated(y, activation, {n: x for n, x in enumerate(numbers) if x is not None})


@operator("FusedMatMul", domain=MICROSOFT)
@operator("TransposeMatMul", domain=MICROSOFT)
def fused_matmul(
    a: Traced,
    b: Traced,
    *,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    trans_batch_a: int = 0,
    trans_batch_b: int = 0,
) -> Traced:
    def arranged(x: Traced, has_rows_first: int, is_transposed: int) -> Traced:
        x = moveaxis(x, 0, -2) if has_rows_first else x
        return moveaxis(x, -1, -2) if is_transposed and x.ndim > 1 else x

    y = arranged(a, trans_batch_a, trans_a) @ arranged(b, trans_batch_b, trans_b)
    return y if alpha == 1 else y * alpha


@operator("Gelu", domain=MICROSOFT)
def gelu(x: Traced) -> Traced:
    return activations.gelu(x)


@operator("BiasGelu", domain=MICROSOFT)
def bias_gelu(x: Traced, bias: Traced) -> Traced:
    return activations.gelu(x + bias)


@operator("FastGelu", domain=MICROSOFT)
def fast_gelu(x: Traced, bias: Traced | None = None) -> Traced:
    return activations.gelu(x if bias is None else x + bias, approximate="tanh")


@operator("QuickGelu", domain=MICROSOFT)
def quick_gelu(x: Traced, *, alpha: float = 1.702) -> Traced:
    return activations.swish(x, alpha=alpha)


@operator("SimplifiedLayerNormalization")
def simplified_layer_normalization(
    x: Traced, scale: Traced, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Traced, Traced]:
    wide, axes = widened(x), range(normalize_axis(axis, x.ndim), x.ndim)
    factor = 1 / arithmetic.sqrt(mean(wide * wide, axes, keepdims=True) + epsilon)
    return (wide * factor).astype(scale.dtype) * scale, factor.astype(element_type(stash_type))


@operator("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_normalization(
    x: Traced,
    skip: Traced,
    gamma: Traced,
    beta: Traced | None = None,
    bias: Traced | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Traced, ...]:
    total = (x if bias is None else x + bias) + skip
    return *layer_normalization(total, gamma, beta, epsilon=epsilon), total


@operator("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_simplified_layer_normalization(
    x: Traced, skip: Traced, gamma: Traced, bias: Traced | None = None, *, epsilon: float = 1e-12
) -> tuple[Traced, ...]:
    total = (x if bias is None else x + bias) + skip
    y, factor = simplified_layer_normalization(total, gamma, epsilon=epsilon)
    return y, full(factor.shape, 0, factor.dtype), factor, total


@operator("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_normalization(
    input_ids: Traced,
    segment_ids: Traced | None,
    word_embedding: Traced,
    position_embedding: Traced,
    segment_embedding: Traced | None,
    gamma: Traced,
    beta: Traced,
    mask: Traced | None = None,
    position_ids: Traced | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Traced, Traced, Traced]:
    if mask_index_type not in (0, 1):  # these only say whether the second output is used
        raise UnsupportedError(f"the mask_index_type {mask_index_type} is not supported")
    total = take(word_embedding, input_ids, 0)
    if position_ids is None:
        total = total + position_embedding.narrow(0, 0, input_ids.shape[1])
    else:
        total = total + take(position_embedding, position_ids, 0)
    if segment_ids is not None and segment_embedding is not None:
        total = total + take(segment_embedding, segment_ids, 0)
    elif segment_ids is not None or segment_embedding is not None:
        raise ModelError("segments need both their ids and their embedding")
    y = layer_normalization(total, gamma, beta, epsilon=epsilon)[0]
    return y, mask_lengths(mask, input_ids), total


def mask_lengths(mask: Traced | None, input_ids: Traced) -> Traced:
    """How many tokens of each sequence count, in the form that Attention takes."""
    if mask is None:
        return full(input_ids.shape[:1], 0, np.int32)
    return reduce("add", (mask == 1).astype(np.int32), 1).astype(np.int32)


def _activated(x: Traced, name: str, numbers: Mapping[int, float]) -> Traced:
    if not name and not numbers:
        return x
    if name.lower() not in FUSED_ACTIVATIONS:
        raise UnsupportedError(f"the activation {name!r} is not supported")
    function, defaults = FUSED_ACTIVATIONS[name.lower()]
    if any(place >= len(defaults) for place in numbers):
        raise UnsupportedError(f"the activation {name!r} has parameters that it does not take")
    return function(x, *(numbers.get(place, default) for place, default in enumerate(defaults)))
