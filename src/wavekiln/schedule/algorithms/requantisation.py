"""Shortens the way from a product of bytes back to bytes, which can cost more than the product.

The division by the output's scale joins the factors and biases before it, and a ReLU or clip
that the saturation covers anyway is dropped.
"""

import numpy as np

from wavekiln.ir import Graph, Node, Value
from wavekiln.operators.traced import Traced, apply, elementwise
from wavekiln.primitives import Cast, Elementwise, View
from wavekiln.primitives.known import uniform_constant
from wavekiln.primitives.reduction import WideningContract
from wavekiln.schedule.algorithms.matching import Counterpart, Replacement, is_private


def match_requantisation(node: Node, graph: Graph) -> Replacement | None:
    """Matches the last step of `saturate(x / scale)` before its cast."""
    high = _with_number(node.outputs[0], "min") if len(node.outputs) == 1 else None
    low = high and _with_number(high[0], "max")
    if not high or not low:
        return None
    steps, zero = _with_number(low[0], "add") or (low[0], 0.0)
    scaled = steps.primitive == Elementwise("rint") and _with_number(steps.node.inputs[0], "div")
    if not scaled or not 2.0**-60 < scaled[1] < 2.0**60:
        return None
    value, factor, path = scaled[0], np.float32(1 / scaled[1]), list[Node]()
    while not _is_scaled_product(value):
        is_passed = isinstance(value.primitive, View) or _static_operand(value, "add", "max", "min")
        if not is_passed or not is_private(value, graph):
            return None
        path.insert(0, value.node)
        value = value.node.inputs[0]

    def is_covered(step: Node) -> bool:
        floor, ceiling = (_with_number(step.outputs[0], name) for name in ("max", "min"))
        with np.errstate(over="ignore"):  # The largest float stands for no bound.
            if floor:
                return bool(np.rint(floor[1] * factor) + zero <= low[1])
            return bool(ceiling and np.rint(ceiling[1] * factor) + zero >= high[1])

    last_add = max((n for n, x in enumerate(path) if x.primitive == Elementwise("add")), default=-1)
    kept = [step for n, step in enumerate(path) if n <= last_add or not is_covered(step)]

    def requantised(new: Counterpart) -> Traced:
        total, scale = map(new, value.node.inputs)
        y = total * (scale * factor)
        for step in kept:
            y = apply(step.primitive, y, *(new(x) * factor for x in step.inputs[1:]))
        y = elementwise("rint", y) + zero if zero else elementwise("rint", y)
        return elementwise("min", elementwise("max", y, low[1]), high[1])

    return requantised


def _static_operand(value: Value, *functions: str) -> Value | None:
    """Finds an elementwise function's static operand, if the first has the result's shape."""
    if value.dtype != np.float32 or value.primitive not in [*map(Elementwise, functions)]:
        return None
    first, second = value.node.inputs
    return second if second.node.is_static and first.shape == value.shape else None


def _with_number(value: Value, function: str) -> tuple[Value, float] | None:
    second = _static_operand(value, function)
    number = None if second is None else uniform_constant(second)
    return None if number is None else (value.node.inputs[0], float(number))


def _is_scaled_product(value: Value) -> bool:
    """Its scales were multiplied in another order than the model's, so it is rounded anyway."""
    if not _static_operand(value, "mul"):
        return False
    value = value.node.inputs[0]
    while isinstance(value.primitive, Cast | Elementwise):
        value = value.node.inputs[0]
    return isinstance(value.primitive, WideningContract)
