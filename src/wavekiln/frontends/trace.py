"""Imports a Python function by calling it on traced values."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from wavekiln.errors import InputError
from wavekiln.frontends.request import Request
from wavekiln.ir import Graph, Input, Network, Trace
from wavekiln.operators.traced import Traced, constant, lift, supported_dtype


def import_function(
    function: Callable[..., Any], example: Sequence[Any], request: Request
) -> Network:
    """Inputs take the parameters' names. Outputs take a returned dict's, or else are numbered."""
    if request.inputs or request.outputs:
        raise InputError("a function has no named tensors to cut it at")
    arrays = dict(
        zip(argument_names(function, len(example)), map(np.asarray, example), strict=True)
    )
    shapes = request.input_shapes({
        name: [None] * array.ndim if name in request.shapes else array.shape
        for name, array in arrays.items()
    })  # fmt: skip
    with Trace() as trace:
        inputs = {
            name: Input(supported_dtype(arrays[name].dtype), shape)()
            for name, shape in shapes.items()
        }
        results = function(*(
            Traced(inputs[name]) if name in inputs else constant(request.values[name], array.dtype)
            for name, array in arrays.items()
        ))  # fmt: skip
        outputs = {name: lift(result).value for name, result in _named(results).items()}
    graph = Graph(tuple(inputs.values()), tuple(outputs.values()), tuple(trace.effects))
    rate = trace.sample_rates.get(graph.inputs[0].type.size) if graph.inputs else None
    return Network(graph, tuple(inputs), tuple(outputs), rate)


def argument_names(function: Callable[..., Any], count: int) -> list[str]:
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*range(count)).arguments
    except TypeError as error:
        raise InputError(f"the example does not suit the parameters {signature}: {error}") from None
    names = []
    for name, places in bound.items():
        names += [f"{name}{n}" for n in range(len(places))] if isinstance(places, tuple) else [name]
    return names


def _named(results: Any) -> Mapping[str, Any]:
    if results is None:
        raise InputError("the function returns nothing")
    if isinstance(results, Mapping):
        return results
    if isinstance(results, tuple | list):
        return {f"output{place}": result for place, result in enumerate(results)}
    return {"output": results}
