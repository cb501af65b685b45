"""Python numbers that depend on lengths or data: what stands behind `torch.SymInt` and its kin.

PyTorch takes any object with these methods, so sizes are Wavekiln's dims from the start.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
import torch

from wavekiln.frontends.torch.conditions import current_conditions
from wavekiln.frontends.torch.guards import plain_bool, plain_number, recording_conditions
from wavekiln.frontends.torch.locations import is_floor_division
from wavekiln.frontends.torch.ratios import Ratio
from wavekiln.frontends.torch.real_functions import REAL_FUNCTIONS
from wavekiln.frontends.torch.stand_ins import is_plain_bool_wanted
from wavekiln.ir.interface import TIME
from wavekiln.operators import arithmetic
from wavekiln.operators.long_signals import for_any_signal
from wavekiln.operators.sizes import measure, to_dim
from wavekiln.operators.traced import Traced, constant, lift
from wavekiln.symbolic import Dim, Expression, bounds, dim_max, dim_min, symbols_in

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
DTYPES = {int: np.int64, float: np.float64, bool: np.bool_}
MOST_ATOMS = 200  # A longer formula gets a symbol of its own, so none grows without bound.

# A bool's form is a margin that is at least zero where the bool is true.
Form: TypeAlias = Dim | Ratio | None


class Number:
    """`example` is its value in this run. `form` is exact where there is one.

    Nodes are made only when `traced` is called, since most numbers end up as dims.
    """

    shape_env = expr = constant = None  # PyTorch looks for these, and does without them.

    def __init__(
        self,
        example: Any,
        form: Form,
        trace: Callable[[], Traced] | None = None,
        digits: int = 53,
    ) -> None:
        self.example, self.form, self.digits, self._trace = example, form, digits, trace
        self.hint = example

    @staticmethod
    def of(value: Any) -> Number:
        if isinstance(value, SYMBOLIC):
            number: Number = value.node
            return number
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float):
            return Number(value, Ratio.of(value), lambda: constant(value, np.float64))
        return Number(value, value - 1 if isinstance(value, bool) else value)

    @staticmethod
    def of_data(example: Any, value: Traced) -> Number:
        return Number(example, None, lambda: value.reshape(()).astype(DTYPES[type(example)]))

    def to_python(self) -> Any:
        """A plain number if it is the same in every run."""
        if self.is_constant():
            return self.example
        kinds: dict[type, Any] = {int: torch.SymInt, float: torch.SymFloat, bool: torch.SymBool}
        return kinds[type(self.example)](self)

    def traced(self) -> Traced:
        if self._trace:
            return self._trace()
        assert isinstance(self.form, int | Expression)
        return lift(self.form, np.int64) >= 0 if self.is_bool() else lift(self.form, np.int64)

    def dim(self) -> Dim:
        """An integer as a dim. One that data decides is measured in each run."""
        if self.form is None:
            return to_dim(self.traced())
        assert not isinstance(self.form, Ratio)
        return self.form

    def truth(self) -> Number:
        return self if self.is_bool() else self.ne(Number.of(type(self.example)(0)))

    def condition(self) -> Dim | Traced:
        truth = self.truth()
        return truth.traced() if truth.form is None else truth.dim()

    # The rest is the protocol of `torch.fx.experimental.sym_node.SymNode`.

    def is_int(self) -> bool:
        return type(self.example) is int

    def is_float(self) -> bool:
        return type(self.example) is float

    def is_bool(self) -> bool:
        return type(self.example) is bool

    def is_nested_int(self) -> bool:
        return False

    def has_hint(self) -> bool:
        return True

    def is_constant(self) -> bool:
        form = self.form.numerator if isinstance(self.form, Ratio) else self.form
        if self.is_bool() and isinstance(form, Expression):
            low, high = bounds(for_any_signal(form))
            return low >= 0 if self.example else high < 0
        return isinstance(form, int)

    def is_symbolic(self) -> bool:
        return not self.is_constant()

    def maybe_as_int(self) -> int | None:
        return self.example if self.is_int() and self.is_constant() else None

    def wrap_int(self, value: Any) -> Number:
        return Number.of(value)

    wrap_float = wrap_bool = wrap_int

    def clone(self) -> Number:
        return self

    pos = clone

    def __str__(self) -> str:
        """Never the example's digits, which a module could take for those of every run."""
        return repr(self.example) if self.is_constant() else f"<{self.form or 'data'}>"

    def __format__(self, specification: str) -> str:
        return format(self.example, specification) if self.is_constant() else str(self)

    _graph_repr = __str__

    def guard_bool(self, *place: Any) -> bool:
        return self._decide(is_assertion=False)

    guard_size_oblivious = guard_or_false = guard_or_true = guard_bool

    def bool_(self) -> bool:
        """A test in Python. Those in PyTorch's C++ only pick among ways to one result."""
        outcome = self.guard_bool()
        (self if outcome else self.truth().sym_not())._rely()
        return outcome

    def _rely(self) -> None:
        conditions, margin = recording_conditions(), self.truth().form
        if conditions and isinstance(margin, Expression):
            conditions.rely_on(margin)

    def expect_true(self, *place: Any) -> bool:
        return self._decide(is_assertion=True)

    def statically_known_true(self, *place: Any) -> bool:
        conditions = current_conditions.get()
        if self.form is None or not conditions:
            return False
        # PyTorch drops a slice that is known to reach the end, yet `table[:, :n]` follows a stream.
        return conditions.knows(
            for_any_signal(self.dim()) if conditions.is_indexing else self.dim()
        )

    def guard_int(self, *place: Any) -> Any:
        """The module needs a plain number."""
        if self.is_constant() or not (conditions := recording_conditions()):
            return self.example
        return plain_number(conditions, self.form, self.example)

    int_ = guard_float = guard_int

    def _decide(self, is_assertion: bool) -> bool:
        if self.is_constant() or not (conditions := recording_conditions()):
            return bool(self.example)
        return plain_bool(conditions, self.condition(), bool(self.example), is_assertion)

    def add(self, other: Number) -> Number:
        ratios = self._ratios(other)
        form = ratios[0].plus(ratios[1]) if ratios else self._on_dims(operator.add, other)
        return self._combined(operator.add, other, form)

    def sub(self, other: Number) -> Number:
        return self.add(other.neg())

    def neg(self) -> Number:
        form = self.form.negated() if isinstance(self.form, Ratio) else self._on_dims(operator.neg)
        return self._combined(operator.neg, None, form)

    def mul(self, other: Number) -> Number:
        form = self._on_dims(operator.mul, other) if self.is_int() else self._scaled(other, 1)
        return self._combined(operator.mul, other, other._scaled(self, 1) if form is None else form)

    def truediv(self, other: Number) -> Number:
        left, right = self.sym_float(), other.sym_float()
        # PyTorch spells `//` of floats as the floor of a quotient, but in Python 1 // 0.1 is 9.
        is_exact = right.is_constant() and (right.example * 1024).is_integer()
        if not is_exact and is_floor_division():
            return left._combined(operator.floordiv, right, None)
        return left._combined(operator.truediv, right, left._scaled(right, -1))

    int_truediv = float_truediv = truediv

    def floordiv(self, other: Number) -> Number:
        if self._is_lowered(other):
            return Number((self.example - 1) // other.example, (self.dim() - 1) // other.example)
        return self._combined(operator.floordiv, other, self._on_dims(operator.floordiv, other))

    int_floordiv = floordiv

    def mod(self, other: Number) -> Number:
        if self._is_lowered(other):
            return self.sub(self.floordiv(other).mul(other))
        return self._combined(operator.mod, other, self._on_dims(operator.mod, other))

    def pow(self, other: Number) -> Number:
        if self.is_int() and other.is_constant() and other.example in range(1, 5):
            return reduce(Number.mul, [self] * other.example)
        return self._combined(operator.pow, other, None, arithmetic.power)

    float_pow = pow_by_natural = pow

    def lshift(self, other: Number) -> Number:
        return self.mul(Number.of(2).pow(other))

    def rshift(self, other: Number) -> Number:
        return self.floordiv(Number.of(2).pow(other))

    def bitwise_and(self, other: Number) -> Number:
        if other.is_constant() and other.example >= 0 and not other.example & (other.example + 1):
            return self.mod(Number.of(other.example + 1))
        return self._combined(operator.and_, other, None)

    def bitwise_or(self, other: Number) -> Number:
        return self._combined(operator.or_, other, None)

    def bitwise_xor(self, other: Number) -> Number:
        return self._combined(operator.xor, other, None)

    def sym_max(self, other: Number) -> Number:
        return self._extreme(other, is_maximum=True)

    def sym_min(self, other: Number) -> Number:
        return self._extreme(other, is_maximum=False)

    def abs(self) -> Number:
        return self.sym_max(self.neg())

    def sym_sum(self, terms: Sequence[Number]) -> Number:
        return reduce(Number.add, terms)

    def ge(self, other: Number) -> Number:
        margin = self._on_dims(operator.sub, other)
        if (ratios := self._ratios(other)) and (difference := ratios[0].plus(ratios[1].negated())):
            margin = difference.floor()
        return self._combined(operator.ge, other, margin)

    def le(self, other: Number) -> Number:
        return other.ge(self)

    def gt(self, other: Number) -> Number:
        opposite = other.ge(self)
        return self._combined(operator.gt, other, opposite._on_dims(lambda x: -1 - x))

    def lt(self, other: Number) -> Number:
        return other.gt(self)

    def eq(self, other: Number) -> Number:
        if self.is_bool():
            return self.sym_int().eq(other.sym_int())
        both = self.ge(other)._on_dims(dim_min, other.ge(self))
        return self._combined(operator.eq, other, both)

    def ne(self, other: Number) -> Number:
        return self.eq(other).sym_not()

    def is_integer(self) -> Number:
        return self.eq(self.floor().sym_float())

    def sym_not(self) -> Number:
        return self._combined(operator.not_, None, self._on_dims(lambda x: -1 - x), operator.invert)

    def sym_and(self, other: Number) -> Number:
        return self._combined(operator.and_, other, self._on_dims(dim_min, other))

    def sym_or(self, other: Number) -> Number:
        return self._combined(operator.or_, other, self._on_dims(dim_max, other))

    def sym_ite(self, then: Number, otherwise: Number) -> Number:
        return then if self.guard_bool() else otherwise

    def sym_int(self) -> Number:
        if self.is_float():
            return self.trunc()
        form = (
            self._on_dims(lambda x: dim_max(dim_min(x + 1, 1), 0)) if self.is_bool() else self.form
        )
        return self._combined(int, None, form, lambda x: x.astype(np.int64))

    def sym_float(self) -> Number:
        if self.is_float():
            return self
        whole = self.sym_int()
        form = None if whole.form is None else Ratio(whole.dim())
        return whole._combined(float, None, form, lambda x: x.astype(np.float64))

    def floor(self) -> Number:
        return self._rounded(math.floor, Ratio.floor, arithmetic.floor)

    def ceil(self) -> Number:
        return self._rounded(math.ceil, Ratio.ceil, arithmetic.ceil)

    def trunc(self) -> Number:
        return self._rounded(math.trunc, Ratio.trunc, lambda x: x)

    def round(self, digits: int | None = None) -> Number:
        if digits is not None:
            return Number.of(round(self.guard_float(), digits))
        return self._rounded(round, Ratio.round, arithmetic.rint)

    def apply(self, name: str) -> Number:
        """A function of `REAL_FUNCTIONS`."""
        return self.sym_float()._combined(getattr(math, name), None, None, REAL_FUNCTIONS[name])

    def __getattr__(self, name: str) -> Callable[[], Any]:
        if name == "str":  # As a method, it would hide the type from the annotations.
            return self.__str__
        if name.removeprefix("sym_") not in REAL_FUNCTIONS:
            raise AttributeError(name)
        return partial(self.apply, name.removeprefix("sym_"))

    def _is_lowered(self, divisor: Number) -> bool:
        """It also notes the division, as one that a later run may lower."""
        conditions, form = current_conditions.get(), self.form
        is_timed = self.is_int() and isinstance(form, Expression) and TIME in symbols_in(form)
        if not (conditions and is_timed and divisor.is_int() and divisor.is_constant()):
            return False
        conditions.divisions[self.dim(), divisor.example] = None
        return (self.dim(), divisor.example) in conditions.lowered

    def _on_dims(self, function: Callable[..., Dim], *others: Number) -> Dim | None:
        forms = [number.form for number in (self, *others)]
        return function(*forms) if all(isinstance(x, int | Expression) for x in forms) else None

    def _ratios(self, other: Number) -> tuple[Ratio, Ratio] | None:
        if isinstance(self.form, Ratio) and isinstance(other.form, Ratio):
            return self.form, other.form
        return None

    def _scaled(self, factor: Number, power: int) -> Ratio | None:
        if not isinstance(self.form, Ratio) or not factor.is_constant():
            return None
        return self.form.scaled(factor.example, power, min(self.digits, factor.digits))

    def _extreme(self, other: Number, is_maximum: bool) -> Number:
        first, second = (self, other) if is_maximum else (other, self)
        for winner, test in ((self, first.ge(second)), (other, second.ge(first))):
            if test.statically_known_true():
                test._rely()
                return winner
        if is_maximum:
            return self._combined(max, other, self._on_dims(dim_max, other), arithmetic.maximum)
        return self._combined(min, other, self._on_dims(dim_min, other), arithmetic.minimum)

    def _rounded(
        self,
        on_example: Callable[[float], int],
        on_ratio: Callable[[Ratio], Dim | None],
        on_traced: Callable[[Traced], Traced],
    ) -> Number:
        if not self.is_float():
            return self
        form = on_ratio(self.form) if isinstance(self.form, Ratio) else None
        return self._combined(on_example, None, form, lambda x: on_traced(x).astype(np.int64))

    def _combined(
        self,
        function: Callable[..., Any],
        other: Number | None,
        form: Form,
        on_traced: Callable[..., Traced] | None = None,
    ) -> Number:
        operands = [self] if other is None else [self, other]
        example = function(*(x.example for x in operands))
        if all(x.is_constant() for x in operands):
            return Number.of(example)
        if isinstance(form, Expression) and form.atom_count > MOST_ATOMS:
            form = measure(lift(form), *bounds(form))
        digits = min(x.digits for x in operands)
        if isinstance(form, int | Expression):
            number = Number(example, form)
            is_decided = number.is_bool() and is_plain_bool_wanted(__file__)
            return Number.of(number.bool_()) if is_decided else number
        made: list[Traced] = []

        def trace() -> Traced:
            if not made:
                values = [x.traced() for x in operands]
                if digits < 53:
                    values = [x.astype(np.float32) if x.dtype.kind == "f" else x for x in values]
                made.append((on_traced or function)(*values).astype(DTYPES[type(example)]))
            return made[0]

        return Number(example, form, trace, digits if isinstance(example, float) else 53)


def size_of(dim: Dim, example: int) -> Any:
    """A dim as PyTorch shows it to the module."""
    return dim if isinstance(dim, int) else torch.SymInt(Number(example, dim))


def example_of(value: Any) -> Any:
    return value.node.example if isinstance(value, SYMBOLIC) else value
