"""Between tensors of integers and dims."""

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from wavekiln.errors import UnsupportedError
from wavekiln.ir import Array, Depends, Node, Value, current_trace
from wavekiln.ir.interface import TIME
from wavekiln.operators.assumptions import differ
from wavekiln.operators.long_signals import rely_on_comparisons
from wavekiln.operators.traced import Traced, apply, constant
from wavekiln.primitives import Cast, Concat, Elementwise, Gather, Iota, Measure, Sizes, View
from wavekiln.primitives.elements import Elements
from wavekiln.primitives.known import fold, known_value
from wavekiln.symbolic import Dim, Shape, Symbol, clamp, dim_max, dim_min, symbols_in

MOST_DIMS = 64
MOST_KNOWN_DIMS = 1 << 16
DEEPEST_ARITHMETIC = 32
DEEPEST_CONDITION = 10

_TRUTHS: dict[str, Callable[..., Dim]] = {
    "eq": lambda a, b: 1 - differ(a, b),
    "lt": lambda a, b: clamp(b - a, 0, 1),
    "le": lambda a, b: clamp(b - a + 1, 0, 1),
    "not": lambda a: 1 - a,
    "and": dim_min,
    "or": dim_max,
}


def from_dims(dims: Sequence[Dim]) -> Traced:
    if all(isinstance(dim, int) for dim in dims):
        return constant(dims, np.int64)
    return apply(Sizes(tuple(dims)))


def iota(count: Dim) -> Traced:
    return apply(Iota(count))


def measure(x: Traced, low: float = -math.inf, high: float = math.inf) -> Dim:
    """A new dim that takes the value of the one integer in `x` at run time."""
    symbol = Symbol.fresh("size", low, high)
    Measure(symbol).apply(x.astype(np.int64).reshape(()).value)
    return symbol.dim


def has_signed_symbol(dim: Dim) -> bool:
    """Whether `dim` holds a number from data that may be negative, and so need not be a size."""
    return any(symbol.low < 0 for symbol in symbols_in(dim))


def to_dims(x: Traced) -> Shape:
    """The elements of a small integer tensor. Only the parts that data decides are measured."""
    if isinstance(x.size, int) and x.size > MOST_KNOWN_DIMS:
        raise UnsupportedError(f"a tensor of type {x.value.type} cannot be used as sizes")
    array = _elements(x.value, DEEPEST_ARITHMETIC, {})
    if x.value.node.depends == Depends.SIZES:
        rely_on_comparisons([x.value])
    return tuple(item if array.dtype == object else int(item) for item in array.flat)


def to_dim(x: Traced) -> Dim:
    """Turns a tensor that holds one integer into a dim."""
    return to_dims(x.reshape(()))[0]


def truth(condition: Traced, depth: int = DEEPEST_CONDITION) -> Dim | None:
    """One bool as a dim of 1 or 0, if it only compares dims."""
    node = condition.value.node
    if condition.size != 1 or not depth:
        return None
    parts = [truth(Traced(x), depth - 1) if x.dtype == bool else _dim(x) for x in node.inputs]
    if None in parts:
        return None
    match node.primitive:
        case View() if node.inputs[0].dtype == bool:
            return parts[0]
        case Elementwise(function) if function in _TRUTHS:
            return _TRUTHS[function](*parts)
    return None


def _dim(value: Value) -> Dim | None:
    array = known_value(value) if value.dtype.kind == "i" and value.type.size == 1 else None
    return None if array is None else cast(Dim, array.item())


def _elements(value: Value, depth: int, found: dict[Value, Array]) -> Array:
    array = found[value] if value in found else known_value(value)
    if array is None and depth and _is_size_arithmetic(value.node):
        array = fold(value.node, [_elements(x, depth - 1, found) for x in value.node.inputs])
    if array is None:
        array = _rounded_lengths(value)
    if array is not None:
        found[value] = array
        return array
    if not _is_small(value):
        raise UnsupportedError(f"a tensor of type {value.type} cannot be used as sizes")
    measured, flat = current_trace().measured, Traced(value).reshape((-1,))
    if value not in measured:
        measured[value] = tuple(measure(flat[i]) for i in range(cast(int, flat.size)))
    found[value] = np.array(measured[value], object).reshape(np.array(value.shape, int))
    return found[value]


def _rounded_lengths(value: Value) -> Array | None:
    """Sizes such as `ceil(time / 4)`, computed in floats. A stream could not measure them."""
    if value.node.depends != Depends.SIZES or value.dtype.kind != "i" or not _is_small(value):
        return None
    elements, shape = Elements(), cast(tuple[int, ...], value.shape)
    dims = [elements.integer_at(value, place) for place in np.ndindex(shape)]
    return np.array(dims, object).reshape(shape) if set(symbols_in(*dims)) == {TIME} else None


def _is_size_arithmetic(node: Node) -> bool:
    return isinstance(node.primitive, View | Concat | Elementwise | Cast | Gather) and all(
        _is_small(x) and (x.dtype.kind == "i" or known_value(x) is not None) for x in node.inputs
    )


def _is_small(value: Value) -> bool:
    return isinstance(size := value.type.size, int) and size <= MOST_DIMS
