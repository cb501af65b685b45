"""Finds the weights of an ONNX model's layers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import onnx

from wavekiln.errors import ModelError
from wavekiln.frontends.onnx.copies import subgraphs_of
from wavekiln.frontends.onnx.layers import kind_of, weight_layout
from wavekiln.sparse.pruning.masks import Weight

FLOATS = (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)


@dataclass(frozen=True)
class _Stored:
    name: str
    tensor: onnx.TensorProto
    is_flipped: bool = False  # by a Transpose on the way to its layer


def onnx_weights(model: onnx.ModelProto) -> dict[Weight, onnx.TensorProto]:
    """A tensor that several layers share is read as the first of them does."""
    found: dict[int, tuple[Weight, onnx.TensorProto]] = {}
    for weight, tensor in _layers(model.graph, {}):
        found.setdefault(id(tensor), (weight, tensor))
    weights: dict[Weight, onnx.TensorProto] = {}
    for weight, tensor in found.values():
        while weight in weights:  # two branches may use one name
            weight = replace(weight, name=f"{weight.name}'")
        weights[weight] = tensor
    return weights


def _layers(
    graph: onnx.GraphProto, outer: Mapping[str, _Stored]
) -> Iterator[tuple[Weight, onnx.TensorProto]]:
    known = {**outer, **{x.name: _Stored(x.name, x) for x in graph.initializer}}
    for node in graph.node:
        for subgraph in subgraphs_of(node):
            yield from _layers(subgraph, known)
        if not kind_of(node) or not node.output:
            continue
        attributes, result = {x.name: x for x in node.attribute}, node.output[0]
        if node.op_type == "Constant" and "value" in attributes:
            known[result] = _Stored(result, attributes["value"].t)
        for place, name in enumerate(node.input):
            if not (stored := known.get(name)) or stored.tensor.data_type not in FLOATS:
                continue
            if node.op_type in ("Identity", "Cast"):
                known[result] = stored
            elif node.op_type == "Transpose" and len(stored.tensor.dims) == 2:
                is_idle = "perm" in attributes and attributes["perm"].ints == [0, 1]
                known[result] = replace(stored, is_flipped=stored.is_flipped == is_idle)
            elif weight := _as_weight(node, place, stored):
                yield weight, stored.tensor


def _as_weight(node: onnx.NodeProto, place: int, stored: _Stored) -> Weight | None:
    name, shape = stored.name, list(stored.tensor.dims)
    if (layout := weight_layout(node, place, len(shape))) is None:
        return None
    if layout.is_convolution:
        groups = layout.groups
        if groups < 1 or shape[0] % groups:
            raise ModelError(f"{groups} groups do not divide {name!r}, of the shape {shape}")
        return Weight.of_convolution(name, shape, groups, layout.output_axis == 1)
    if shape[layout.output_axis] % layout.gates:
        kind = node.op_type
        raise ModelError(f"{name!r}, of the shape {shape}, does not hold an {kind}'s gates")
    has_outputs_last = (layout.output_axis == len(shape) - 1) != stored.is_flipped
    return Weight.of_matrices(name, shape, has_outputs_last, layout.gates)
