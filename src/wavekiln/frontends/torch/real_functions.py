"""The functions of `math` that a symbolic number can take, on traced values."""

import math
from collections.abc import Callable

from wavekiln.operators import arithmetic
from wavekiln.operators.traced import Traced

REAL_FUNCTIONS: dict[str, Callable[[Traced], Traced]] = {
    **{name: getattr(arithmetic, name) for name in ("sqrt", "exp", "log", "sin", "cos", "tan")},
    **{name: getattr(arithmetic, name) for name in ("sinh", "cosh", "tanh")},
    "asin": arithmetic.arcsin,
    "acos": arithmetic.arccos,
    "atan": arithmetic.arctan,
    "log2": lambda x: _logarithm(x, 2),
    "log10": lambda x: _logarithm(x, 10),
}


def _logarithm(x: Traced, base: int) -> Traced:
    """Exact at the powers of `base`, since the result is usually rounded up or down."""
    rough = arithmetic.log(x) / math.log(base)
    whole = arithmetic.rint(rough)
    return arithmetic.where(abs(rough - whole) < 1e-13, whole, rough)
