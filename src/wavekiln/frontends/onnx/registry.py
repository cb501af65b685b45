"""The table of ONNX operators. An operator is one decorated function:

    @operator("Example", since=13)
    def example(
        x: Traced, axes: Traced | None = None, *, trans_a: int = 0, site: Site
    ) -> tuple[Traced, Traced]:
        '''`axes` must be constant.'''
        chosen = constant_ints(axes, "axes") if axes is not None else (0,)

- Inputs are positional, and None where the node omits one. Optional inputs default to None.
- Attributes are keyword-only, in snake case (`transA` is `trans_a`), with the specification's
  defaults. They arrive as int, float, str, NumPy array or `Subgraph`, or as tuples of these. An
  attribute that the function lacks is refused.
- A keyword named `site` receives the node's `Site`.
- The result is one value or a tuple, which may be longer than the node's list of outputs.
- `since` is the first opset with this meaning; the latest function that a model's opset allows
  wins. Decorators stack.
- Where ONNX has no schema, as in `MICROSOFT`'s domain, nodes are checked against the annotations.
- The docstring, if any, states the limits, and appears in docs/operators.md.
"""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from types import UnionType
from typing import Any, Protocol, TypeAlias, TypeVar, cast, get_args, get_origin

import numpy as np
import onnx

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.onnx.open_sequences import OpenSequence
from wavekiln.ir import Array, DType
from wavekiln.operators.traced import Traced, supported_dtype
from wavekiln.primitives.known import known_value

# A tensor, a sequence whose length is known on import, any other, or an empty optional.
Item: TypeAlias = Traced | list[Traced] | OpenSequence | None
Function = TypeVar("Function", bound=Callable[..., Any])

MICROSOFT = "com.microsoft"  # the domain of ONNX Runtime's own operators


@dataclass(frozen=True)
class Site:
    """Where an operator is used."""

    name: str  # the node's; if it has none, its operator and first output
    opset: int
    outputs: tuple[str, ...]  # empty strings for those that are omitted
    index: int  # differs for each node of a model, and is the same on every import


class Subgraph(Protocol):
    """A graph among the attributes. Each call imports it again, seeing the names around it."""

    def __call__(self, *arguments: Item) -> list[Item]: ...


@dataclass(frozen=True)
class Operator:
    name: str
    since: int
    function: Callable[..., Any]

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    def unknown_attributes(self, names: Sequence[str]) -> list[str]:
        known = {x.name for x in self.parameters.values() if x.kind == x.KEYWORD_ONLY} - {"site"}
        return [name for name in names if _snake_case(name) not in known]

    def check(self, inputs: Sequence[Item], attributes: Mapping[str, object]) -> None:
        """Holds a node that has no schema against the function's signature."""
        formals = [x for x in self.parameters.values() if x.kind != x.KEYWORD_ONLY]
        if formals[-1].kind == formals[-1].VAR_POSITIONAL:
            formals[-1:] = formals[-1:] * (len(inputs) + 1 - len(formals))
        if len(inputs) > len(formals):
            raise UnsupportedError(f"it has {len(inputs)} inputs, and {len(formals)} are supported")
        for formal, item in zip_longest(formals, inputs):
            if not _is_of_type(item, formal.annotation):
                problem = "is missing" if item is None else "cannot be a sequence"
                raise ModelError(f"the input {formal.name!r} {problem}")
        for name, value in attributes.items():
            if not _is_of_type(value, self.parameters[_snake_case(name)].annotation):
                raise ModelError(f"the attribute {name!r} has the wrong type")
        given = {"site", *map(_snake_case, attributes)}
        for name, formal in self.parameters.items():
            is_required = formal.kind == formal.KEYWORD_ONLY and formal.default is formal.empty
            if is_required and name not in given:
                raise ModelError(f"the attribute {name!r} is missing")

    def __call__(
        self, inputs: Sequence[Item], attributes: Mapping[str, object], site: Site
    ) -> tuple[Item, ...]:
        if unknown := self.unknown_attributes(list(attributes)):
            raise UnsupportedError(f"the attribute {unknown[0]!r} is not supported")
        keywords = {_snake_case(name): value for name, value in attributes.items()}
        if "site" in self.parameters:
            keywords["site"] = site
        results = self.function(*inputs, **keywords)
        return results if isinstance(results, tuple) else (results,)


OPERATORS: dict[tuple[str, str], list[Operator]] = {}  # by domain and name, oldest first


def operator(name: str, since: int = 1, domain: str = "") -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        versions = OPERATORS.setdefault((domain, name), [])
        assert all(version.since != since for version in versions), f"{name} is defined twice"
        versions.append(Operator(name, since, function))
        versions.sort(key=lambda version: version.since)
        return function

    return register


def find_operator(domain: str, name: str, opset: int) -> Operator | None:
    allowed = [version for version in OPERATORS.get((domain, name), ()) if version.since <= opset]
    return allowed[-1] if allowed else None


def known_array(x: Traced) -> Array | None:
    """The numbers in `x`, unless they depend on an input or an open dim."""
    array = known_value(x.value)
    return None if array is None or array.dtype == object else array


def constant_array(x: Traced, role: str) -> Array:
    """An input that the operator needs at compile time. For sizes, prefer `sizes.to_dims`."""
    array = known_array(x)
    if array is None:
        raise UnsupportedError(f"the input {role!r} must be known at compile time")
    return array


def constant_ints(x: Traced, role: str) -> tuple[int, ...]:
    return tuple(int(item) for item in constant_array(x, role).flat)


def constant_int(x: Traced, role: str) -> int:
    return int(constant_number(x, role))


def constant_number(x: Traced, role: str) -> float:
    array = constant_array(x, role)
    if array.size != 1:
        raise ModelError(f"the input {role!r} must be one number, not of the shape {array.shape}")
    return cast(float, array.item())


def element_type(code: int) -> DType:
    """The dtype for a member of `onnx.TensorProto.DataType`."""
    if not code or code not in onnx.TensorProto.DataType.values():
        raise ModelError(f"{code} is not an element type")
    try:
        return supported_dtype(np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code)))
    except UnsupportedError:
        name = onnx.TensorProto.DataType.Name(code).lower()
        raise UnsupportedError(f"the element type {name} is not supported") from None


def expect_default(name: str, value: object, default: object = 0) -> None:
    """Refuses an attribute that files often spell out, unless it changes nothing."""
    if value != default:
        raise UnsupportedError(f"the attribute {name!r} is not supported with the value {value!r}")


def _is_of_type(value: object, annotation: Any) -> bool:
    if isinstance(annotation, UnionType):
        return any(_is_of_type(value, choice) for choice in get_args(annotation))
    if get_origin(annotation) is Sequence:
        (kind,) = get_args(annotation)
        return isinstance(value, tuple) and all(isinstance(item, kind) for item in value)
    return isinstance(value, annotation)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
