"""A module and its example as a call that takes and returns nothing but named tensors."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from wavekiln.errors import InputError, UnsupportedError
from wavekiln.frontends.request import Request

if TYPE_CHECKING:
    import torch

LONGEST_REASON = 300  # PyTorch's messages run to pages


@dataclass(frozen=True)
class Call:
    """A module with tensors for its only arguments and results."""

    module: torch.nn.Module
    inputs: Mapping[str, torch.Tensor]
    output_names: Sequence[str]
    open_axes: Mapping[str, Sequence[int]]
    writes_through_views: bool

    def copies(self) -> tuple[torch.Tensor, ...]:
        """A module may write to its inputs."""
        return tuple(tensor.clone() for tensor in self.inputs.values())


def flat_call(module: torch.nn.Module, example: tuple[Any, ...], request: Request) -> Call:
    import torch
    from torch.utils import _pytree as pytree

    from wavekiln.frontends.torch.aliasing import AliasWatch

    leaves, structure = pytree.tree_flatten_with_path(tuple(example))
    parameters = _parameter_names(module, len(example))
    names = {
        place: _joined(parameters[_key(path[0])], path[1:])
        for place, (path, leaf) in enumerate(leaves)
        if isinstance(leaf, torch.Tensor | np.ndarray)
    }
    inputs = {name: _tensor(leaves[place][1]) for place, name in names.items()}
    _check_types(inputs)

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
        with torch.inference_mode(False), torch.no_grad(), AliasWatch() as watch:
            results = flat.named_results([x.clone() for x in inputs.values()])
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"the module fails on the example: {summary(error)}") from error
    if not results:
        raise UnsupportedError("the module returns no tensor")
    _check_types(results)
    watch.read(results)
    output_names = [f"{name}_out" if name in inputs else name for name in results]
    open_axes = {name: _open_axes(name, x.shape, request) for name, x in inputs.items()}
    return Call(flat, inputs, output_names, open_axes, watch.has_stale_read)


def _tensor(leaf: Any) -> torch.Tensor:
    """A copy, since the exporters take one tensor passed twice for one input."""
    import torch

    return torch.from_numpy(leaf.copy()) if isinstance(leaf, np.ndarray) else leaf.detach().clone()


def _check_types(tensors: Mapping[str, torch.Tensor]) -> None:
    for name, tensor in tensors.items():
        kind = str(tensor.dtype).removeprefix("torch.")
        if not re.fullmatch(r"bool|(u?int|float)(8|16|32|64)", kind):
            raise UnsupportedError(f"{name!r} has the element type {kind}, which is not supported")


def _parameter_names(module: torch.nn.Module, count: int) -> list[str]:
    if schema := getattr(module.forward, "schema", None):  # TorchScript
        return [argument.name for argument in schema.arguments[1:]]
    parameters = inspect.signature(module.forward).parameters.values()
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


def summary(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return textwrap.shorten(str(error), LONGEST_REASON) or type(error).__name__
