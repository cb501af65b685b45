"""Finds the layers that can be 8-bit, and folds what follows each into its weights."""

from dataclasses import dataclass

import numpy as np
from onnx import NodeProto

from wavekiln.frontends.onnx.layers import attribute, kind_of, weight_layout
from wavekiln.ir import Array
from wavekiln.quantize.editing import Draft, input_at, other_input

PRODUCTS = ("Conv", "Gemm", "MatMul")


@dataclass(eq=False)
class QuantizableLayer:
    """A product of an activation and stored float32 weights."""

    node: NodeProto
    name: str  # of the weights in the source
    weight: Array
    axis: int  # that of the outputs in `weight`
    bias: Array | None  # one number per output
    result: str  # the tensor that is the product plus `bias`

    @property
    def channels(self) -> int:
        return int(self.weight.shape[self.axis])

    def per_channel(self, values: Array) -> Array:
        """Shaped to broadcast against the weights."""
        return values.reshape(-1, *[1] * (self.weight.ndim - 1 - self.axis))


def find_layer(draft: Draft, node: NodeProto) -> QuantizableLayer | None:
    if kind_of(node) not in PRODUCTS or draft.is_constant(node.input[0]):
        return None
    weight = draft.constant(node.input[1])
    if weight is None or weight.dtype != np.float32 or not weight.size:
        return None
    layout = weight_layout(node, 1, weight.ndim)
    if layout is None or (not layout.is_convolution and weight.ndim != 2):
        return None
    layer = QuantizableLayer(node, node.input[1], weight, layout.output_axis, None, node.output[0])
    if bias_name := input_at(node, 2):
        bias = _channel_values(layer, draft.constant(bias_name), 0)
        if bias is None:
            return None
        layer.bias = bias * np.float32(attribute(node, "beta", 1))
    layer.weight = weight * np.float32(attribute(node, "alpha", 1))
    return layer


def absorb_followers(draft: Draft, layer: QuantizableLayer) -> list[NodeProto]:
    """Folds in batch normalisation, and constant factors and terms. Returns their nodes."""
    absorbed = []
    while (node := draft.only_reader(layer.result)) and (affine := _affine(draft, layer, node)):
        factor, term = affine
        layer.weight = (layer.weight * layer.per_channel(factor)).astype(np.float32)
        bias = term if layer.bias is None else layer.bias * factor + term
        layer.bias, layer.result = bias.astype(np.float32) if bias.any() else None, node.output[0]
        absorbed.append(node)
    return absorbed


def _affine(draft: Draft, layer: QuantizableLayer, node: NodeProto) -> tuple[Array, Array] | None:
    """The node as a factor and a term for each channel."""
    kind = kind_of(node)
    if kind in ("Add", "Mul"):
        operand = draft.constant(other_input(node, layer.result))
        values = _channel_values(layer, operand, layer.weight.ndim - 2)
        if values is None:
            return None
        return (np.ones_like(values), values) if kind == "Add" else (values, np.zeros_like(values))
    # A MatMul's channels are last, which need not be where normalisation has them.
    if kind != "BatchNormalization" or kind_of(layer.node) == "MatMul" or len(node.output) > 1:
        return None
    stored = [x.astype(np.float64) for x in map(draft.constant, node.input[1:]) if x is not None]
    if len(stored) != 4 or attribute(node, "training_mode", 0):
        return None
    scale, shift, mean, variance = stored
    factor = scale / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
    return factor, shift - mean * factor


def _channel_values(layer: QuantizableLayer, array: Array | None, axes_after: int) -> Array | None:
    """One per channel, if the array varies along no other axis and adds none to the result."""
    rank = 1 if kind_of(layer.node) == "MatMul" else layer.weight.ndim
    if array is None or array.ndim > rank:
        return None
    is_per_channel = array.ndim > axes_after and array.shape[-1 - axes_after] == layer.channels
    if array.size == 1 or (is_per_channel and array.size == layer.channels):
        return np.broadcast_to(array.ravel(), layer.channels)
    return None
