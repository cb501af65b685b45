"""PyTorch's two ONNX exporters."""

from __future__ import annotations

import io
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import onnx

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.calls import Call, summary
from wavekiln.operators.dims import ENDLESS

OPSET = 20  # the newest that both exporters write


@dataclass(frozen=True)
class Export:
    model: onnx.ModelProto
    limits: Mapping[tuple[str, int], tuple[int, int]] = field(default_factory=dict)  # of open dims


def export_by_tracing(call: Call) -> Export | None:
    """The quick exporter. None if it fails, or may lose a write or a choice that inputs make."""
    import torch

    if call.writes_through_views:
        return None
    module, tensors, file = call.module, call.copies(), io.BytesIO()
    # On failure it prints the whole graph from C++, past any redirection.
    silence = patch.object(torch._C, "_jit_onnx_log", create=True)
    with silence, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
                module = torch.jit.trace(module, tensors, check_trace=False)  # type: ignore[no-untyped-call]
            torch.onnx.export(
                module,
                tensors,
                file,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=OPSET,
                input_names=list(call.inputs),
                output_names=call.output_names,
                dynamic_axes={
                    name: {axis: f"{name}.{axis}" for axis in axes}
                    for name, axes in call.open_axes.items()
                },
            )
        except Exception:  # the other exporter knows more operators, and reports for both
            return None
    # PyTorch's own layers warn about their checks of shapes, which change no result.
    library = Path(torch.__file__).parent
    doubts = [x for x in caught if x.category.__name__ == "TracerWarning"]
    if any(not Path(doubt.filename).is_relative_to(library) for doubt in doubts):
        return None
    return Export(_with_all_inputs(onnx.load_model_from_string(file.getvalue()), call))


def export_by_capture(call: Call) -> Export:
    """The thorough exporter, which refuses what it cannot prove."""
    import torch

    tensors = call.copies()
    open_dims = tuple(
        dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in call.open_axes.values()
    )
    try:
        program = torch.export.export(call.module, tensors, dynamic_shapes=(open_dims,))
        exported = torch.onnx.export(
            program,
            opset_version=OPSET,
            input_names=list(call.inputs),
            output_names=call.output_names,
            verbose=False,
        )
        assert exported is not None
        return Export(_with_all_inputs(exported.model_proto, call), _limits(program, call))
    except Exception as error:
        raise UnsupportedError(f"PyTorch cannot export the module: {summary(error)}") from error


def _limits(program: Any, call: Call) -> dict[tuple[str, int], tuple[int, int]]:
    """The sizes for which the module takes the same path through its code as for the example."""
    placeholders = {node.name: node for node in program.graph.nodes}
    limits = {}
    for name, own in zip(call.inputs, program.graph_signature.user_inputs, strict=True):
        for axis in call.open_axes[name]:
            size = placeholders[own].meta["val"].shape[axis].node
            span = size.shape_env.bound_sympy(size.expr)
            low = (
                int(span.lower) if span.lower > 2 else 0
            )  # PyTorch takes every size to be 2 or more
            limits[name, axis] = (low, int(min(span.upper, ENDLESS)))
    return limits


def _with_all_inputs(model: onnx.ModelProto, call: Call) -> onnx.ModelProto:
    """The exporters drop those that are not used."""
    declared = {value.name: value for value in model.graph.input}
    inputs = []
    for name, tensor in call.inputs.items():
        if name not in declared:
            code = onnx.helper.np_dtype_to_tensor_dtype(tensor.cpu().numpy().dtype)
            dims = [None if a in call.open_axes[name] else n for a, n in enumerate(tensor.shape)]
            declared[name] = onnx.helper.make_tensor_value_info(name, code, dims)
        inputs.append(declared[name])
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    return model
