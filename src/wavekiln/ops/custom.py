"""`define`: makes a C or Python function into an operator that graphs can call by name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wavekiln.operators.custom import CUSTOM_OPERATORS, CustomOperator, ShapeRule
from wavekiln.operators.traced import Traced
from wavekiln.primitives.calling import Implementation
from wavekiln.runtime import _bridge


def define(
    name: str,
    shape_rule: Callable[..., Any],
    *,
    function: Callable[..., Any] | None = None,
    source: str | None = None,
    symbol: str | None = None,
    override: bool = False,
) -> Callable[..., Any]:
    """Registers an operator as `name`, which for an ONNX node is `domain.OpType`.

    `shape_rule(inputs..., *, attributes...)` gives `(dtype, shape)`, or a list for several results.
    Give either a Python `function` with the same parameters, which returns the results, or C
    `source` with a packed function `symbol`, by default the last part of the name. That takes the
    inputs, the results to fill, and then the attributes.

    Returns the operator, which takes arrays or traced values.
    """
    if (function is None) == (source is None):
        raise TypeError("expected either a Python function or C source")
    rule = ShapeRule(shape_rule)
    if source is not None:
        from wavekiln.ops.libraries import load_function

        symbol = symbol or name.rpartition(".")[2]
        packed: Callable[..., Any] = load_function({"custom.c": source}, symbol)
    elif callable(function):
        packed = _filling_results(name, function, rule)
    else:
        raise TypeError(f"expected a callable as function, got {type(function).__name__}")
    _bridge.register_function(name, packed, override)
    operator = CustomOperator(Implementation(name, packed, source, symbol), rule)
    CUSTOM_OPERATORS[name] = operator
    return lambda *inputs, **attributes: _call(operator, inputs, attributes)


def call(name: str, /, *inputs: Any, **attributes: Any) -> Any:
    """Calls the operator that was defined as `name`. Several results come as a tuple."""
    if name not in CUSTOM_OPERATORS:
        raise ValueError(
            f"expected one of the defined operators {[*CUSTOM_OPERATORS]}, got {name!r}"
        )
    return _call(CUSTOM_OPERATORS[name], inputs, attributes)


def _call(operator: CustomOperator, inputs: tuple[Any, ...], attributes: dict[str, Any]) -> Any:
    results: list[Any]
    if any(isinstance(x, Traced) for x in (*inputs, *attributes.values())):
        results = operator.apply(inputs, attributes)
    else:
        packed_call, operands = operator.plan(inputs, attributes)
        results = packed_call.run(operands)
    return results[0] if len(results) == 1 else tuple(results)


def _filling_results(
    name: str, function: Callable[..., Any], rule: ShapeRule
) -> Callable[..., None]:
    """`function` with the arguments that an operator in C gets."""

    def fill(*arguments: Any) -> None:
        start, end = len(rule.inputs), len(arguments) - len(rule.attributes)
        outputs = arguments[start:end]
        if end <= start or not all(isinstance(x, np.ndarray) for x in outputs):
            raise TypeError(f"{name}: expected {rule.inputs}, results to fill, {rule.attributes}")
        attributes = dict(zip(rule.attributes, arguments[end:], strict=True))
        returned = function(*arguments[:start], **attributes)
        results = [np.asarray(x) for x in (returned if len(outputs) > 1 else [returned])]
        wanted, got = ([f"{x.dtype}{list(x.shape)}" for x in xs] for xs in (outputs, results))
        if wanted != got:
            raise ValueError(f"{name}: expected {wanted}, as its shape rule says, got {got}")
        for output, result in zip(outputs, results, strict=True):
            output[...] = result

    return fill
