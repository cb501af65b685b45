"""Functions of one element at a time. Dims of 1 broadcast; ranks and dtypes must agree."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wavekiln.ir import Array, DType, Primitive, TensorType
from wavekiln.symbolic import Shape

FIXED_POINT = ""  # These take int32 alone, and only the operands that their reference names.


@dataclass(frozen=True)
class Function:
    arity: int
    kinds: str  # of the dtypes that it takes, as NumPy spells them
    reference: Callable[..., Array]
    compares: bool = False

    def takes(self, dtype: DType) -> bool:
        return dtype == np.int32 if self.kinds == FIXED_POINT else dtype.kind in self.kinds


def _divide(a: Array, b: Array) -> Array:
    """Integers round towards zero, as in C."""
    result: Array = a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b
    return result


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind == "f":
        return np.asarray(np.power(base, exponent))
    reciprocal = np.where(np.abs(base) == 1, np.power(base, exponent & 1), 0)
    return np.where(exponent < 0, reciprocal, np.power(base, np.maximum(exponent, 0)))


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x.astype(np.float64))))


def _times_fraction(x: Array, fraction: Array) -> Array:
    """The fraction has 31 binary places, and is at least a half. Ties round up."""
    return np.asarray((x.astype(np.int64) * fraction + 2**30) >> 31)


def _shift_down(x: Array, count: Array) -> Array:
    """The count is from 0 to 31."""
    return np.asarray(x >> count)


def _ones_complement(x: Array) -> Array:
    """Negative numbers lose one, after which a tie that rounds up rounds away from zero."""
    return np.asarray(x + (x >> 31))


FUNCTIONS = {
    "add": Function(2, "iuf", np.add),
    "sub": Function(2, "iuf", np.subtract),
    "mul": Function(2, "iuf", np.multiply),
    "div": Function(2, "iuf", _divide),
    "floordiv": Function(2, "iuf", np.floor_divide),
    "mod": Function(2, "iuf", np.mod),
    "fmod": Function(2, "iuf", np.fmod),
    "pow": Function(2, "iuf", _power),
    "max": Function(2, "biuf", np.maximum),
    "min": Function(2, "biuf", np.minimum),
    "neg": Function(1, "iuf", np.negative),
    "abs": Function(1, "iuf", np.abs),
    "eq": Function(2, "biuf", np.equal, compares=True),
    "lt": Function(2, "biuf", np.less, compares=True),
    "le": Function(2, "biuf", np.less_equal, compares=True),
    "and": Function(2, "biu", np.bitwise_and),
    "or": Function(2, "biu", np.bitwise_or),
    "xor": Function(2, "biu", np.bitwise_xor),
    "not": Function(1, "biu", np.invert),
    "shl": Function(2, "iu", np.left_shift),
    "shr": Function(2, "iu", np.right_shift),
    "times_fraction": Function(2, FIXED_POINT, _times_fraction),
    "shift_down": Function(2, FIXED_POINT, _shift_down),
    "ones_complement": Function(1, FIXED_POINT, _ones_complement),
    "where": Function(3, "biuf", np.where),
    "floor": Function(1, "f", np.floor),
    "ceil": Function(1, "f", np.ceil),
    "rint": Function(1, "f", np.rint),
    "sqrt": Function(1, "f", np.sqrt),
    "exp": Function(1, "f", np.exp),
    "expm1": Function(1, "f", np.expm1),
    "log": Function(1, "f", np.log),
    "log1p": Function(1, "f", np.log1p),
    "tanh": Function(1, "f", np.tanh),
    "sigmoid": Function(1, "f", _sigmoid),
    "softplus": Function(1, "f", lambda x: np.logaddexp(x, 0)),
    "erf": Function(1, "f", np.vectorize(math.erf, otypes=[np.float64])),
    "sin": Function(1, "f", np.sin),
    "cos": Function(1, "f", np.cos),
    "tan": Function(1, "f", np.tan),
    "asin": Function(1, "f", np.arcsin),
    "acos": Function(1, "f", np.arccos),
    "atan": Function(1, "f", np.arctan),
    "atan2": Function(2, "f", np.arctan2),
}


def common_shape(primitive: Primitive, *inputs: TensorType) -> Shape:
    primitive.expect(len({x.rank for x in inputs}) == 1, "needs equal ranks", *inputs)
    choices = [set(dims) - {1} for dims in zip(*(x.shape for x in inputs), strict=True)]
    primitive.expect(all(len(c) <= 1 for c in choices), "cannot broadcast its operands", *inputs)
    return tuple(choice.pop() if choice else 1 for choice in choices)


@dataclass(frozen=True)
class Elementwise(Primitive):
    function: str

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        function, dtype = FUNCTIONS[self.function], inputs[-1].dtype
        expected = [dtype] * function.arity
        if self.function == "where":
            expected[0] = np.dtype(bool)
        suits = [x.dtype for x in inputs] == expected and function.takes(dtype)
        self.expect(suits, f"{self.function} does not take these types", *inputs)
        result = np.dtype(bool) if function.compares else dtype
        return (TensorType(result, common_shape(self, *inputs)),)

    def evaluate(self, *inputs: Array) -> Array:
        function = FUNCTIONS[self.function]
        with np.errstate(all="ignore"):
            result = np.asarray(function.reference(*inputs))
            return result if function.compares else result.astype(inputs[-1].dtype, copy=False)

    def carry_axis(self, operand: int, axis: int) -> int:
        return axis


@dataclass(frozen=True)
class Cast(Primitive):
    """Floats become integers by truncation to 64 bits, then wrap; NaN and overflow give 0."""

    dtype: DType

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return (TensorType(self.dtype, inputs[0].shape),)

    def evaluate(self, *inputs: Array) -> Array:
        (array,) = inputs
        with np.errstate(all="ignore"):
            if array.dtype.kind == "f" and self.dtype.kind in "iu":
                wide = array.astype(np.float64)
                wide = np.where((wide >= -(2.0**63)) & (wide < 2.0**64), wide, 0)
                array = np.where(wide >= 2.0**63, wide - 2.0**64, wide).astype(np.int64)
            return array.astype(self.dtype)

    def carry_axis(self, operand: int, axis: int) -> int:
        return axis
