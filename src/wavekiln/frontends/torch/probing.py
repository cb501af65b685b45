"""Tries an export, since both exporters may fix an open dim or mistranslate without a word."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from wavekiln.errors import InputError, ModelError
from wavekiln.frontends.onnx import import_onnx
from wavekiln.frontends.request import Request
from wavekiln.frontends.torch.calls import Call
from wavekiln.frontends.torch.exporters import Export
from wavekiln.ir import Array
from wavekiln.primitives.reference import run_reference

TOLERANCE = 0.01  # rounding may also tip a few comparisons; a fixed dim spoils far more


def find_fault(export: Export, call: Call, request: Request) -> str | None:
    """How the export departs from the module, if that shows on a few inputs."""
    for feeds in _probes(export, call, request):
        shapes = {name: array.shape for name, array in feeds.items()}
        try:
            want, again = (_module_results(call, feeds) for _ in range(2))
        except Exception:  # the module does not take these sizes either
            continue
        try:
            graph = import_onnx(export.model, Request(shapes=shapes)).graph
            got = run_reference(graph, list(feeds.values()))
        except (InputError, ModelError) as error:
            return f"fails for the shapes {shapes}: {error}"
        if not all(map(_agrees, got, want, again)):
            return f"gives other results than the module for the shapes {shapes}"
    return None


def _probes(export: Export, call: Call, request: Request) -> Iterator[dict[str, Array]]:
    """The example, repeated along its open axes. Doubling keeps any ratios between them."""
    if not all(tensor.numel() for name, tensor in call.inputs.items() if call.open_axes[name]):
        raise InputError("an example with open dims cannot be empty")
    seen = []
    for factor, extra in ((2, 0), (1, 1)):
        feeds = {name: _varied(tensor.cpu().numpy()) for name, tensor in call.inputs.items()}
        for name, axes in call.open_axes.items():
            for axis in axes:
                own = feeds[name].shape[axis]
                size = _nearest(own * factor + extra, request, name, axis)
                low, high = export.limits.get((name, axis), (0, size))
                feeds[name] = feeds[name].take(range(min(max(size, low), high)), axis, mode="wrap")
        if (shapes := {name: array.shape for name, array in feeds.items()}) not in seen:
            seen.append(shapes)
            yield feeds


def _varied(example: Array) -> Array:
    """Floats that are all alike, such as zeros, would hide faults and tie every comparison."""
    if example.dtype.kind != "f" or example.size < 2 or (example != example.flat[0]).any():
        return example
    return (example + np.random.default_rng(0).random(example.shape)).astype(example.dtype)


def _nearest(size: int, request: Request, name: str, axis: int) -> int:
    """Among the sizes that the request allows."""
    shape = request.values[name].shape if name in request.values else request.shapes.get(name, ())
    wanted = shape[axis] if axis < len(shape) else None
    if isinstance(wanted, range):
        low, high = sorted((wanted[0], wanted[-1]))
        return min(max(size, low), high)
    return size if wanted is None else wanted


def _module_results(call: Call, feeds: Mapping[str, Array]) -> list[Array]:
    import torch

    tensors = [torch.tensor(feeds[name], device=x.device) for name, x in call.inputs.items()]
    with torch.no_grad():
        return [result.detach().cpu().numpy() for result in call.module(*tensors)]


def _agrees(got: Array, want: Array, again: Array) -> bool:
    if not np.array_equal(want, again, equal_nan=True):  # the module draws random numbers
        return want.shape != again.shape or got.shape == want.shape
    if got.shape != want.shape:
        return False
    peak = float(np.abs(want[np.isfinite(want)].astype(float)).max(initial=1e-3))
    is_close = np.isclose(got, want, 0, TOLERANCE * peak, equal_nan=True)
    return bool(np.count_nonzero(~is_close) <= TOLERANCE * want.size)
