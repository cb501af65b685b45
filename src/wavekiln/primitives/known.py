"""Values that the compiler can work out: arrays of numbers, or small arrays of symbolic dims.

This is how Shape-Gather-Concat-Reshape chains vanish on import.
"""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from wavekiln.ir import Array, Depends, Node, Value
from wavekiln.ir.graph import ancestors
from wavekiln.ir.leaves import Stored
from wavekiln.primitives.elementwise import Cast, Elementwise
from wavekiln.primitives.indexing import Gather
from wavekiln.primitives.joining import Concat, Overwrite
from wavekiln.primitives.reduction import Reduce
from wavekiln.primitives.sizes import Sizes
from wavekiln.primitives.views import View
from wavekiln.symbolic import Dim, bounds, dim_max, dim_min, is_at_least

LARGEST_MADE, LARGEST_MADE_OF_WEIGHTS = 1 << 24, 1 << 27  # elements
LONGEST_FORMULA = 4000  # characters
# A larger step on the way to a value is not remembered: it may be a widened copy of some weights.
MOST_KEPT_BYTES = 1 << 20

_known: WeakKeyDictionary[Value, Array | None] = WeakKeyDictionary()


class _UndecidedError(Exception):
    """The answer differs with the values of the symbols."""


def known_value(value: Value) -> Array | None:
    """The value, if no input decides it; with dtype object where it holds symbolic dims.

    It reads parameters too, so passes must check `depends` first.
    """
    if value.node.depends & Depends.INPUTS:
        return None
    passing: dict[Value, Array | None] = {}
    for node in ancestors([value.node], lambda node: node.outputs[0] not in _known):
        operands = [passing[x] if x in passing else _known[x] for x in node.inputs]
        arrays = [operand for operand in operands if operand is not None]
        is_known = len(arrays) == len(operands) and not _outgrows(node, arrays)
        array = fold(node, arrays) if is_known else None
        is_large = array is not None and array.nbytes > MOST_KEPT_BYTES
        (passing if is_large and node is not value.node else _known)[node.outputs[0]] = array
    return _known[value]


def _outgrows(node: Node, operands: list[Array]) -> bool:
    """A few bytes of a model can describe more numbers than the machine holds."""
    if isinstance(node.primitive, Stored):
        return False
    least = LARGEST_MADE_OF_WEIGHTS if node.depends & Depends.PARAMETERS else LARGEST_MADE
    room = max([least, *(2 * operand.size for operand in operands)])
    return not is_at_least(room, node.outputs[0].type.size)


def uniform_constant(value: Value) -> Array | None:
    """The one number that fills a constant, or any view of it."""
    while isinstance(value.primitive, View):
        value = value.node.inputs[0]
    array = None if value.node.depends else known_value(value)
    if array is None or not array.size:
        return None
    first = np.array(array.flat[0])
    return first if array.tobytes() == first.tobytes() * array.size else None


def fold(node: Node, operands: list[Array]) -> Array | None:
    """The result of one node on known operands, if it can be told."""
    primitive = node.primitive
    if isinstance(primitive, Sizes):
        result = np.array(primitive.dims, object)
    elif any(primitive.expressions()) or primitive.depends & Depends.INPUTS:
        return None
    elif all(operand.dtype != object for operand in operands):
        return np.asarray(primitive.evaluate(*operands))
    else:
        try:
            result = np.asarray(_fold_symbolic(node, operands), object)
        except _UndecidedError:
            return None
        # Each step of arithmetic can double a formula.
        if any(len(str(item)) > LONGEST_FORMULA for item in result.flat):
            return None
    is_numeric = all(isinstance(item, int | np.integer | np.bool_) for item in result.flat)
    return result.astype(node.outputs[0].dtype) if is_numeric else result


def _fold_symbolic(node: Node, operands: list[Array]) -> Any:
    objects = [operand.astype(object) for operand in operands]
    match primitive := node.primitive:
        case View() | Concat() | Overwrite():
            return primitive.evaluate(*objects)
        case Gather() if all(index.dtype != object for index in operands[1:]):
            return primitive.evaluate(*operands)
        case Cast(dtype) if dtype.kind == "i" and dtype.itemsize >= 4:
            return operands[0]
        case Elementwise(function) if function in _SYMBOLIC:
            return np.frompyfunc(_SYMBOLIC[function], len(objects), 1)(*objects)
        case Reduce(function, axes) if objects[0].size:
            result = objects[0]
            for axis in sorted(axes, reverse=True):
                result = np.frompyfunc(_SYMBOLIC[function], 2, 1).reduce(result, axis)
            return result
    raise _UndecidedError


def _is_at_most(a: Dim, b: Dim) -> bool:
    if not (is_at_least(b, a) or is_at_least(a, b + 1)):
        raise _UndecidedError
    return is_at_least(b, a)


def _is_equal(a: Dim, b: Dim) -> bool:
    low, high = bounds(a - b)
    if low <= 0 <= high and low != high:
        raise _UndecidedError
    return low == high == 0


def _divide_towards_zero(a: Dim, b: Dim) -> Dim:
    if not is_at_least(b, 0):
        raise _UndecidedError
    return _floor_divide(dim_max(a, 0), b) - _floor_divide(dim_max(-a, 0), b)


def _floor_divide(a: Dim, b: Dim) -> Dim:
    return 0 if b == 0 else a // b


_SYMBOLIC: dict[str, Callable[..., Dim]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": _divide_towards_zero,
    "floordiv": _floor_divide,
    "mod": lambda a, b: 0 if b == 0 else a % b,
    "neg": lambda a: -a,
    "abs": lambda a: dim_max(a, -a),
    "max": dim_max,
    "min": dim_min,
    "eq": _is_equal,
    "le": _is_at_most,
    "lt": lambda a, b: _is_at_most(a + 1, b),
    "where": lambda condition, a, b: a if condition else b,
}
