"""Only loads that would crowd the load ports are kept in registers."""

import numpy as np
import pytest

from wavekiln.codegen.loops.form import Assign, Define, Expression, Local, Op, Scope, Type, apply
from wavekiln.codegen.loops.holding import hold_shared_factors

VECTOR = Type(np.dtype(np.float32), is_vector=True)


@pytest.mark.parametrize(
    "second, uses, is_held", [(Op.LOAD, 2, True), (Op.LOAD, 1, False), (Op.SPLAT, 2, False)]
)
def test_a_factor_is_held_if_it_meets_loads_repeatedly(second, uses, is_held):
    left, right, total = (Local(name, VECTOR) for name in ("left", "right", "total"))
    load = Expression(Op.LOAD, VECTOR)
    terms = [Assign(total, apply("fma", VECTOR, total.value, left.value, right.value))] * uses
    body = (Define(left, load), Define(right, Expression(second, VECTOR)), *terms)
    (scope,) = hold_shared_factors((Scope(body),))
    held = Expression(Op.CALL, VECTOR, (load,), "v_held")
    assert scope.body[0].value == (held if is_held else load)
    assert scope.body[2:] == body[2:]
