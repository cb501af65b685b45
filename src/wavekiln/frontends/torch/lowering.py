"""Calls an operator's function: promotes its operands, and holds its results against PyTorch's."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.conditions import ExampleTooShort
from wavekiln.frontends.torch.numbers import MOST_ATOMS
from wavekiln.frontends.torch.operators.quantized import on_grid
from wavekiln.frontends.torch.registry import Operator, Site
from wavekiln.frontends.torch.tensors import Value, map_parts, numpy_dtype
from wavekiln.ir import DType
from wavekiln.ir.interface import TIME
from wavekiln.ir.tracing import current_origin
from wavekiln.operators.complex import TracedComplex
from wavekiln.operators.sizes import measure
from wavekiln.operators.traced import Traced, constant, lift
from wavekiln.symbolic import Bindings, Expression, bounds, substitute, symbols_in

# These choose only the type, the place or the layout of the result.
IDLE_KEYWORDS = frozenset({
    "dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "generator",
    "implicit", "out_int32", "stable", "sparse_grad",
})  # fmt: skip


def lower(
    operator: Operator, arguments: Sequence[Any], keywords: Mapping[str, Any], site: Site
) -> Any:
    keywords = {
        k: x for k, x in keywords.items() if k in operator.keywords or k not in IDLE_KEYWORDS
    }
    if "site" in operator.keywords:
        keywords["site"] = site
    if operator.promotion != "none":
        dtype = _working_dtype(operator, site)
        arguments = [_promoted(x, dtype) for x in arguments]
    if not operator.is_linear or not any(map(_holds_complex, arguments)):
        return operator.function(*arguments, **keywords)
    real, imag = (
        operator.function(*(_part(x, name) for x in arguments), **keywords)
        for name in ("real", "imag")
    )
    if isinstance(real, Traced):
        return TracedComplex(real, imag)
    return [TracedComplex(*parts) for parts in zip(real, imag, strict=True)]


def conformed(value: Value, example: torch.Tensor, sizes: Bindings) -> Value:
    """With the example's type. A shape that contradicts the example's is never let through."""
    if example.is_complex():
        value = TracedComplex.of(value)
    elif isinstance(value, TracedComplex):
        value = value.real
    dtype = numpy_dtype(example.dtype)
    value = map_parts(lambda x: _with_short_dims(x.astype(dtype)), value)
    own = [substitute(dim, sizes) for dim in value.shape]
    if len(own) != example.ndim or any(
        isinstance(dim, int) and dim != size for dim, size in zip(own, example.shape, strict=True)
    ):
        if len(own) == example.ndim and TIME in sizes:
            raise ExampleTooShort(current_origin.get())
        raise UnsupportedError(f"it gives the shape {tuple(example.shape)} here, not {value.shape}")
    return on_grid(value, example) if example.is_quantized and isinstance(value, Traced) else value


def _with_short_dims(x: Traced) -> Traced:
    for axis, dim in enumerate(x.shape):
        if (
            isinstance(dim, Expression)
            and dim.atom_count > MOST_ATOMS
            and TIME not in symbols_in(dim)
        ):
            x = x.narrow(axis, 0, measure(lift(dim), *bounds(dim)))
    return x


def _working_dtype(operator: Operator, site: Site) -> DType:
    dtype = site.dtype
    if operator.promotion == "common":
        operands = [x for x in site.examples[:2] if x is not None]
        dtype = numpy_dtype(torch.result_type(operands[0], operands[-1]))
    # PyTorch too computes in single precision, and rounds each result to half.
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def _promoted(operand: Any, dtype: DType) -> Any:
    """Python numbers stay as they are, and adapt when they meet a tensor."""
    if isinstance(operand, complex):
        return TracedComplex(constant(operand.real, dtype), constant(operand.imag, dtype))
    if isinstance(operand, Traced | TracedComplex):
        return map_parts(lambda x: x.astype(dtype), operand)
    return operand


def _holds_complex(argument: Any) -> bool:
    if isinstance(argument, list | tuple):
        return any(map(_holds_complex, argument))
    return isinstance(argument, TracedComplex | complex)


def _part(argument: Any, name: str) -> Any:
    """Masks and indices serve both parts, and a real tensor of floats has no imaginary one."""
    if isinstance(argument, list | tuple):
        return [_part(item, name) for item in argument]
    if isinstance(argument, Traced) and argument.dtype.kind == "f":
        argument = TracedComplex.of(argument)
    return (
        getattr(argument, name)
        if isinstance(argument, TracedComplex | complex | float)
        else argument
    )


def map_arguments(function: Callable[[Any], Any], argument: Any) -> Any:
    """Over the nested lists that operators take. This is faster than PyTorch's general form."""
    if isinstance(argument, list | tuple):
        return [map_arguments(function, item) for item in argument]
    return function(argument)
