"""The table of ATen operators. An operator is one decorated function:

    @operator("example", "other.overload")
    def example(x: Traced, dim: int, *, site: Site) -> Traced:
        '''`dim` must be fixed.'''

- A name without an overload serves all that have no function of their own.
- Arguments come as in the operator's schema, with its defaults filled in. Tensors are traced, and
  integers are dims. Keywords that only choose a type or a device are left out, since each result
  is cast to the type that PyTorch gave for the example.
- A keyword named `site` receives the call's `Site`.
- The docstring, if any, states the limits, and appears in docs/pytorch.md.

What has no function here is taken apart by PyTorch's own decompositions.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

import torch

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.conditions import Conditions
from wavekiln.frontends.torch.tensors import numpy_dtype
from wavekiln.ir import DType
from wavekiln.operators.random import Seed
from wavekiln.symbolic import Dim

Function = TypeVar("Function", bound=Callable[..., Any])
# Operands are first cast to the result's type, or to their own common type, or not at all.
Promotion: TypeAlias = Literal["result", "common", "none"]


@dataclass(frozen=True)
class Site:
    """One call of an operator, as PyTorch itself made it on the examples."""

    examples: Sequence[Any]
    result: Any
    conditions: Conditions
    seed: Callable[[], Seed]
    lift: Callable[[torch.Tensor], Any]  # for tensors that an argument holds inside

    @property
    def dtype(self) -> DType:
        """The element type of the first result."""
        first = self.result[0] if isinstance(self.result, tuple | list) else self.result
        return numpy_dtype(first.dtype)


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    promotion: Promotion
    is_linear: bool  # If so, it serves complex tensors too, one part at a time.
    keywords: frozenset[str]


OPERATORS: dict[str, Operator] = {}
COMPLEX_OPERATORS: dict[str, Operator] = {}  # These take and give complex values themselves.


def operator(
    *names: str, promotion: Promotion = "none", is_linear: bool = False, is_complex: bool = False
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        parameters = inspect.signature(function).parameters.values()
        keywords = frozenset(x.name for x in parameters if x.kind == x.KEYWORD_ONLY)
        for name in names:
            table = COMPLEX_OPERATORS if is_complex else OPERATORS
            assert name not in table, name
            table[name] = Operator(function, promotion, is_linear, keywords)
        return function

    return register


def find_operator(function: Any, has_complex: bool) -> Operator | None:
    name = function._schema.name.removeprefix("aten::")
    for key in (f"{name}.{function._overloadname}", name):
        if has_complex and key in COMPLEX_OPERATORS:
            return COMPLEX_OPERATORS[key]
        if (found := OPERATORS.get(key)) and (found.is_linear or not has_complex):
            return found
    return None


def fixed(dims: Sequence[Dim], what: str) -> list[int]:
    if not all(isinstance(dim, int) for dim in dims):
        raise UnsupportedError(f"{what} must be fixed, not {', '.join(map(str, dims))}")
    return [dim for dim in dims if isinstance(dim, int)]
