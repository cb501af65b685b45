"""PyTorch modules, by way of PyTorch's ONNX exporters. PyTorch is imported only when needed."""

from __future__ import annotations

import inspect
import io
import logging
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

from wavekiln.errors import InputError, UnsupportedError
from wavekiln.frontends.onnx import import_onnx
from wavekiln.frontends.request import Request
from wavekiln.ir import Graph, Network, Trace, origin
from wavekiln.operators.dims import ENDLESS, require

if TYPE_CHECKING:
    import torch

OPSET = 20  # the newest that both exporters write
LONGEST_REASON = 300  # PyTorch's messages run to pages


@dataclass(frozen=True)
class Call:
    """A module with tensors for its only arguments and results."""

    module: torch.nn.Module
    inputs: Mapping[str, torch.Tensor]
    output_names: Sequence[str]
    open_axes: Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class Export:
    model: onnx.ModelProto
    limits: Mapping[tuple[str, int], tuple[int, int]] = field(default_factory=dict)  # of open dims


def import_torch(module: torch.nn.Module, example: tuple[Any, ...], request: Request) -> Network:
    """Tensors and arrays in `example`, nested ones too, become inputs; the rest is fixed."""
    with _evaluating(module), _quiet():
        call = _flat_call(module, example, request)
        export = _export_by_tracing(call) or _export_by_capture(call)
    _restore_unused_inputs(export.model, call)
    return _with_limits(import_onnx(export.model, request), export)


def _flat_call(module: torch.nn.Module, example: tuple[Any, ...], request: Request) -> Call:
    import torch
    from torch.utils import _pytree as pytree

    leaves, structure = pytree.tree_flatten_with_path(tuple(example))
    parameters = _parameter_names(module, len(example))
    names = {
        place: _joined(parameters[_key(path[0])], path[1:])
        for place, (path, leaf) in enumerate(leaves)
        if isinstance(leaf, torch.Tensor | np.ndarray)
    }
    inputs = {name: _tensor(leaves[place][1]) for place, name in names.items()}

    class Flat(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.module = module

        def named_results(self, tensors: Sequence[torch.Tensor]) -> dict[str, torch.Tensor]:
            given = dict(zip(names, tensors, strict=True))
            arguments = [given.get(place, leaf) for place, (_, leaf) in enumerate(leaves)]
            result = self.module(*pytree.tree_unflatten(arguments, structure))
            stem = "" if isinstance(result, Mapping) else "output"
            found, _ = pytree.tree_flatten_with_path(result)
            return {_joined(stem, path): x for path, x in found if isinstance(x, torch.Tensor)}

        def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return tuple(self.named_results(tensors).values())

    flat = Flat().eval()
    try:
        with torch.no_grad():
            results = flat.named_results([x.clone() for x in inputs.values()])
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"the module fails on the example: {_summary(error)}") from error
    if not results:
        raise UnsupportedError("the module returns no tensor")
    output_names = [f"{name}_out" if name in inputs else name for name in results]
    open_axes = {name: _open_axes(name, x.shape, request) for name, x in inputs.items()}
    return Call(flat, inputs, output_names, open_axes)


def _tensor(leaf: Any) -> torch.Tensor:
    """A copy, since a module may write to its inputs and the exporters merge identical ones."""
    import torch

    return torch.from_numpy(leaf.copy()) if isinstance(leaf, np.ndarray) else leaf.detach().clone()


def _parameter_names(module: torch.nn.Module, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(module.forward).parameters.values())
    except (TypeError, ValueError):  # compiled methods have no signature
        parameters = []
    names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    rest = next((x.name for x in parameters if x.kind == x.VAR_POSITIONAL), "input")
    return [*names, *(f"{rest}_{place}" for place in range(count - len(names)))]


def _joined(stem: str, path: Sequence[Any]) -> str:
    """The name of a tensor inside tuples and dicts, such as `state_0`."""
    keys = [str(_key(entry)) for entry in path]
    return "_".join([stem, *keys] if stem else keys)


def _key(entry: Any) -> Any:
    """The index, key or field name in one step of a path."""
    return getattr(entry, fields(entry)[0].name)


def _open_axes(name: str, example: Sequence[int], request: Request) -> list[int]:
    value = request.values.get(name)
    wanted = request.shapes.get(name, example) if value is None else value.shape
    axes = {axis for axis, (a, b) in enumerate(zip(example, wanted, strict=False)) if a != b}
    if name in request.stream and example:
        axes.add(request.stream[name] % len(example))
    return sorted(axes)


def _export_by_tracing(call: Call) -> Export | None:
    """The quick exporter. None if it fails, or may have fixed a choice that the inputs make."""
    import torch

    file = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            torch.onnx.export(
                call.module,
                tuple(call.inputs.values()),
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
    return Export(onnx.load_model_from_string(file.getvalue()))


def _export_by_capture(call: Call) -> Export:
    """The thorough exporter, which refuses what it cannot prove."""
    import torch

    tensors = tuple(call.inputs.values())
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
        return Export(exported.model_proto, _limits(program, call))
    except Exception as error:
        raise UnsupportedError(f"PyTorch cannot export the module: {_summary(error)}") from error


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


def _with_limits(network: Network, export: Export) -> Network:
    graph = network.graph
    inputs = dict(zip(network.input_names, graph.inputs, strict=True))
    with Trace() as trace, origin("forward"):
        for (name, axis), (low, high) in export.limits.items():
            if name in inputs:
                dim, subject = inputs[name].shape[axis], f"axis {axis} of {name!r}"
                require(dim - low, f"as exported, the module needs {low} or more on {subject}")
                if high < ENDLESS:
                    require(
                        high - dim, f"as exported, the module needs {high} or less on {subject}"
                    )
    effects = (*graph.effects, *trace.effects)
    return replace(network, graph=Graph(graph.inputs, graph.outputs, effects))


def _restore_unused_inputs(model: onnx.ModelProto, call: Call) -> None:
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


@contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    try:
        module.eval()
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


@contextmanager
def _quiet() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable()
    try:
        with (
            warnings.catch_warnings(),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


def _summary(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return textwrap.shorten(str(error), LONGEST_REASON) or type(error).__name__
