"""Says which inputs of which nodes are a layer's weights, for the tools that edit a model."""

from dataclasses import dataclass
from typing import Any

import onnx
from onnx import NodeProto

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@dataclass(frozen=True)
class WeightLayout:
    """How a layer reads one of its inputs as weights."""

    output_axis: int
    is_convolution: bool = False  # otherwise the last two axes hold matrices
    groups: int = 1  # of a convolution
    gates: int = 1  # of a recurrent layer, which lie one after another on the output axis


def weight_layout(node: NodeProto, place: int, rank: int) -> WeightLayout | None:
    """Returns None unless a stored tensor of this rank is weights as the node's input `place`."""
    kind = kind_of(node)
    if kind in ("Conv", "ConvTranspose") and place == 1 and rank > 2:
        output_axis = 1 if kind == "ConvTranspose" else 0
        return WeightLayout(output_axis, is_convolution=True, groups=_integer(node, "group", 1))
    if kind in ("MatMul", "Gemm") and place < 2 and rank > 1:
        is_transposed = bool(_integer(node, ("transA", "transB")[place], 0))
        has_outputs_last = is_transposed != (place == 1)
        return WeightLayout(rank - 1 if has_outputs_last else rank - 2)
    if kind in GATES and place in (1, 2) and rank == 3:
        return WeightLayout(1, gates=GATES[kind])
    return None


def kind_of(node: NodeProto | None) -> str:
    """Empty for a custom operator, whatever it is called."""
    return node.op_type if node is not None and node.domain in ("", "ai.onnx") else ""


def attribute(node: NodeProto, name: str, default: Any) -> Any:
    values = (onnx.helper.get_attribute_value(x) for x in node.attribute if x.name == name)
    return next(values, default)


def _integer(node: NodeProto, name: str, default: int) -> int:
    return next((x.i for x in node.attribute if x.name == name), default)
