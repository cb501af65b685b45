"""Brings a model to an opset that has per-channel scales, with its weights as initializers."""

import onnx
import onnx.inliner
import onnx.version_converter

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.onnx.importer import opsets_of
from wavekiln.frontends.onnx.layers import kind_of
from wavekiln.frontends.onnx.network import import_onnx
from wavekiln.frontends.request import Request
from wavekiln.primitives.reference import run_reference
from wavekiln.quantize.editing import Draft

LOWEST_OPSET = 13
# From the next opset on, ONNX Runtime contradicts itself while it turns int8 activations to uint8.
HIGHEST_INT8_OPSET = 20
# What exporters put between stored weights and their layer.
ARRANGING = (
    "Cast", "Concat", "Constant", "Identity", "Reshape", "Slice", "Squeeze", "Transpose",
    "Unsqueeze",
)  # fmt: skip


def prepared(model: onnx.ModelProto, activations: str) -> Draft:
    opset = opsets_of(model).get("", LOWEST_OPSET)
    try:
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        if opset < LOWEST_OPSET:
            model = onnx.version_converter.convert_version(Draft(model).finished(), LOWEST_OPSET)
    except (RuntimeError, ValueError, onnx.version_converter.ConvertError) as error:
        raise UnsupportedError(
            f"ONNX cannot convert it to a plain graph of opset {LOWEST_OPSET} or later: {error}"
        ) from None
    if activations == "int8" and opset > HIGHEST_INT8_OPSET:
        model = _lowered(model)
    draft = Draft(model)
    draft.nodes = [node for node in draft.nodes if not _fold(draft, node, model)]
    draft.tidy()
    return draft


def _lowered(model: onnx.ModelProto) -> onnx.ModelProto:
    try:
        return onnx.version_converter.convert_version(Draft(model).finished(), HIGHEST_INT8_OPSET)
    except (RuntimeError, ValueError, onnx.version_converter.ConvertError):
        raise UnsupportedError(
            f"ONNX Runtime loads int8 activations only up to opset {HIGHEST_INT8_OPSET}, and this "
            "model needs a later one; use uint8 activations, which stand for the same numbers"
        ) from None


def _fold(draft: Draft, node: onnx.NodeProto, model: onnx.ModelProto) -> bool:
    """Stores the node's result, if it only arranges constants."""
    names = list(dict.fromkeys(filter(None, node.input)))
    if kind_of(node) not in ARRANGING or not all(map(draft.is_constant, names)):
        return False
    result = onnx.helper.make_empty_tensor_value_info(node.output[0])
    graph = onnx.helper.make_graph([node], "folded", [], [result], draft.tensors(names))
    network = import_onnx(
        onnx.helper.make_model(graph, opset_imports=model.opset_import), Request()
    )
    draft.store(node.output[0], run_reference(network.graph, [])[0])
    return True
