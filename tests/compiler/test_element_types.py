"""Every elementwise function and cast on every type, at the values where C would misbehave."""

import numpy as np
import pytest
from support.checks import assert_matches_reference

from wavekiln.operators.reductions import reduce
from wavekiln.operators.sorting import argsort
from wavekiln.operators.traced import elementwise
from wavekiln.primitives.elementwise import FUNCTIONS

DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()]  # noqa: SIM905
EXACT = {"eq", "lt", "le", "max", "min", "neg", "abs", "floor", "ceil", "rint"}


def awkward_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        return np.array([0, -0.0, 0.5, -1, 2.5, -3.25, 7, 300, np.inf, -np.inf, np.nan], dtype)
    limits = np.iinfo(dtype)
    small = [0, 1, 2, 3, 7, 65, *[-1, -2, -7] * (dtype.kind == "i")]
    return np.array([*small, limits.min, limits.max], dtype)


@pytest.fixture(autouse=True)
def strict_compiler(monkeypatch):
    checks = "-fsanitize=undefined -fsanitize-undefined-trap-on-error"
    monkeypatch.setenv("CC", f"cc -Wall -Wextra -pedantic -Werror {checks}")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_functions_casts_and_reductions(dtype):
    a, b = (grid.copy() for grid in np.meshgrid(*[awkward_values(dtype)] * 2))
    names = [
        name
        for name, function in FUNCTIONS.items()
        # tests/codegen holds the accuracy of the others.
        if dtype.kind in function.kinds and name != "where" and (dtype.kind != "f" or name in EXACT)
    ]

    def everything(a, b):
        results = [elementwise(name, *(a, b)[: FUNCTIONS[name].arity]) for name in names]
        results += [a.astype(other) for other in DTYPES]
        return [*results, reduce("max", b, 1), reduce("min", a, 1), argsort(a)]

    assert_matches_reference(everything, a, b, tolerance=0)
