"""A module and its example as a function that takes and returns nothing but named tensors."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.request import DeclaredDim, Request
from wavekiln.frontends.torch.tensors import PLAIN_DTYPES, type_name

Tensors = Mapping[str, torch.Tensor]


@dataclass(frozen=True)
class Call:
    function: Callable[[Tensors], Any]
    examples: Tensors
    declared: Mapping[str, Sequence[DeclaredDim]]
    module: torch.nn.Module | None = None


def module_call(module: torch.nn.Module, example: tuple[Any, ...], request: Request) -> Call:
    """Tensors and arrays in `example`, nested ones too, become inputs; the rest is fixed."""
    if any(map(torch.nn.parameter.is_lazy, module.parameters())):
        raise UnsupportedError("the module has lazy layers; call it once before you compile it")
    leaves, structure = pytree.tree_flatten_with_path(tuple(example))
    parameters = _parameter_names(module, len(example))
    names = {
        place: _joined(parameters[_key(path[0])], path[1:])
        for place, (path, leaf) in enumerate(leaves)
        if isinstance(leaf, torch.Tensor | np.ndarray)
    }
    examples = {name: _tensor(leaves[place][1]) for place, name in names.items()}

    def function(tensors: Tensors) -> Any:
        arguments = [
            tensors[names[n]] if n in names else leaf for n, (_, leaf) in enumerate(leaves)
        ]
        return module(*pytree.tree_unflatten(arguments, structure))

    declared = {name: _declared(name, x.shape, request) for name, x in examples.items()}
    return Call(function, examples, declared, module)


def named_results(result: Any, inputs: Tensors) -> dict[str, torch.Tensor]:
    if is_dataclass(result) and not isinstance(result, Mapping):
        result = {field.name: getattr(result, field.name) for field in fields(result)}
    stem = "" if isinstance(result, Mapping) else "output"
    found, _ = pytree.tree_flatten_with_path(result)
    tensors = {_joined(stem, path): x for path, x in found if isinstance(x, torch.Tensor)}
    if not tensors:
        raise UnsupportedError("the module returns no tensor")
    return {f"{name}_out" if name in inputs else name: x for name, x in tensors.items()}


def check_types(tensors: Tensors) -> None:
    for name, tensor in tensors.items():
        if tensor.dtype not in PLAIN_DTYPES:
            advice = "; pass it through torch.view_as_real" if tensor.is_complex() else ""
            raise UnsupportedError(
                f"{name!r} has the element type {type_name(tensor.dtype)}, "
                f"which is not supported at the interface{advice}"
            )


def _tensor(leaf: Any) -> torch.Tensor:
    tensor = torch.from_numpy(leaf.copy()) if isinstance(leaf, np.ndarray) else leaf.detach().cpu()
    return tensor.to_dense() if tensor.layout != torch.strided else tensor


def _parameter_names(module: torch.nn.Module, count: int) -> list[str]:
    forward = getattr(module, "_orig_mod", module).forward  # torch.compile wraps a module.
    if schema := getattr(forward, "schema", None):  # TorchScript has no Python signature.
        names, rest = [argument.name for argument in schema.arguments[1:]], "input"
    else:
        parameters = inspect.signature(forward).parameters.values()
        names = [
            x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)
        ]
        rest = next((x.name for x in parameters if x.kind == x.VAR_POSITIONAL), "input")
    return [*names, *(f"{rest}_{place}" for place in range(count - len(names)))]


def _joined(stem: str, path: Sequence[Any]) -> str:
    """The name of a tensor inside tuples and dicts, such as `state_0`."""
    keys = [str(_key(entry)) for entry in path]
    return "_".join([stem, *keys] if stem else keys)


def _key(entry: Any) -> Any:
    """The index, key or field name in one step of a path."""
    return getattr(entry, fields(entry)[0].name)


def _declared(name: str, example: Sequence[int], request: Request) -> list[DeclaredDim]:
    """The example's sizes, but open wherever the request asks for another."""
    value = request.values.get(name)
    wanted = request.shapes.get(name, example) if value is None else value.shape
    dims: list[DeclaredDim] = list(example)
    for axis, (own, other) in enumerate(zip(example, wanted, strict=False)):
        dims[axis] = own if own == other else None
    if name in request.stream and example:
        dims[request.stream[name] % len(example)] = None
    return dims
