"""From a module and a request to a network."""

from __future__ import annotations

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.onnx import import_onnx
from wavekiln.frontends.request import Request
from wavekiln.frontends.torch.calls import flat_call
from wavekiln.frontends.torch.exporters import Export, export_by_capture, export_by_tracing
from wavekiln.frontends.torch.probing import find_fault
from wavekiln.ir import Graph, Network, Trace, origin
from wavekiln.operators.dims import ENDLESS, require

if TYPE_CHECKING:
    import torch


def import_torch(module: torch.nn.Module, example: tuple[Any, ...], request: Request) -> Network:
    """Tensors and arrays in `example`, nested ones too, become inputs; the rest is fixed."""
    with _evaluating(module), _quiet():
        call = flat_call(module, example, request)
        export = export_by_tracing(call)
        if export is None or find_fault(export, call, request):
            export = export_by_capture(call)
            if fault := find_fault(export, call, request):
                if not any(call.open_axes.values()):
                    raise UnsupportedError(f"PyTorch cannot export the module: its export {fault}")
                raise UnsupportedError(
                    f"PyTorch cannot leave these dims open: its export {fault}. "
                    "Pass an example of the size that you need instead"
                )
    return _with_limits(import_onnx(export.model, request), export)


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
