"""Users' own operators, by name. `wk.ops.define` adds them."""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.ir import TensorType
from wavekiln.operators.dims import require
from wavekiln.operators.traced import Traced, constant, supported_dtype
from wavekiln.primitives.calling import Arguments, Implementation, PackedCall, Slot
from wavekiln.symbolic import Expression


class ShapeRule:
    """A function from inputs, and attributes by keyword, to the types of the results."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.signature = function, inspect.signature(function)
        parameters = self.signature.parameters.values()
        if any(x.kind in (x.VAR_POSITIONAL, x.VAR_KEYWORD) for x in parameters):
            raise TypeError("expected a shape rule that names each of its parameters")
        self.inputs = [x.name for x in parameters if x.kind != x.KEYWORD_ONLY]
        self.attributes = [x.name for x in parameters if x.kind == x.KEYWORD_ONLY]

    def result_types(
        self, inputs: Sequence[Any], attributes: Mapping[str, Any]
    ) -> list[TensorType]:
        results = self.function(*inputs, **attributes)
        return [_tensor_type(x) for x in (results if isinstance(results, list) else [results])]


class CustomOperator:
    def __init__(self, implementation: Implementation, rule: ShapeRule) -> None:
        self.implementation, self.rule = implementation, rule

    def apply(self, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> list[Traced]:
        call, operands = self.plan(inputs, attributes)
        values = (x.value if isinstance(x, Traced) else constant(x).value for x in operands)
        return [Traced(value) for value in call.apply(*values)]

    def plan(
        self, inputs: Sequence[Any], attributes: Mapping[str, Any]
    ) -> tuple[PackedCall, list[Any]]:
        """The call and its operands, which are traced values or arrays."""
        try:
            bound = self.rule.signature.bind(*inputs, **attributes)
        except TypeError as error:
            raise TypeError(
                f"{self.implementation.name}: expected the arguments {self.rule.signature}: {error}"
            ) from None
        bound.apply_defaults()
        operands: list[Any] = []

        def packed(item: Any) -> Any:
            if isinstance(item, Traced | np.ndarray):
                operands.append(item)
                return Slot(len(operands) - 1)
            return tuple(map(packed, item)) if isinstance(item, tuple | list) else _plain(item)

        tensors = [x if x is None or isinstance(x, Traced) else _array(x) for x in bound.args]
        front, back = packed(tensors), packed([bound.kwargs[x] for x in self.rule.attributes])
        types = self.rule.result_types(tensors, bound.kwargs)
        results = (Slot(len(operands) + place) for place in range(len(types)))
        call = PackedCall(
            self.implementation,
            Arguments((*front, *results, *back)),
            dtypes=tuple(x.dtype for x in types),
            ranks=tuple(x.rank for x in types),
            dims=tuple(dim for x in types for dim in x.shape),
        )
        return call, operands


CUSTOM_OPERATORS: dict[str, CustomOperator] = {}


def _array(given: Any) -> Any:
    array = np.asarray(given)
    return array.astype(supported_dtype(array.dtype), copy=False)


def _plain(attribute: Any) -> Any:
    attribute = attribute.item() if isinstance(attribute, np.generic) else attribute
    if type(attribute) not in (type(None), bool, int, float, str):
        kind = type(attribute).__name__
        raise TypeError(f"expected a number, string, array or tuple as an attribute, got {kind}")
    if isinstance(attribute, int) and not -(2**63) <= attribute < 2**63:
        raise OverflowError(f"expected an attribute that fits int64, got {attribute}")
    return attribute


def _tensor_type(result: Any) -> TensorType:
    try:
        dtype, shape = (result.dtype, result.shape) if hasattr(result, "dtype") else result
        dims = tuple(dim if isinstance(dim, Expression) else operator.index(dim) for dim in shape)
        dtype = supported_dtype(dtype)
    except (TypeError, ValueError):
        raise ModelError(
            f"expected a shape rule to give (dtype, shape), or a list of them, got {result!r}"
        ) from None
    for dim in dims:
        require(dim, f"a shape rule gives the negative dim {dim}")
    return TensorType(dtype, dims)
