"""How far a compiled result lies from the reference's."""

import math
from dataclasses import dataclass

import numpy as np

from wavekiln.ir import Array

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Difference:
    error: float  # the largest, over the peak; infinite if `problem` says why there is no number
    peak: float  # of the reference's finite values
    problem: str | None = None

    def is_within(self, tolerance: float) -> bool:
        return self.problem is None and self.error <= tolerance


def difference(got: Array, want: Array) -> Difference:
    """Integers must be equal, and so must NaNs and infinities. Against zeros the error is plain."""
    is_finite = np.isfinite(want)
    finite = want[is_finite].astype(np.float64)
    peak = float(np.abs(finite).max(initial=0))
    if problem := _problem(got, want, is_finite):
        return Difference(math.inf, peak, problem)
    return Difference(float(np.abs(got[is_finite] - finite).max(initial=0)) / (peak or 1), peak)


def _problem(got: Array, want: Array, is_finite: Array) -> str | None:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"it is {got.dtype} {list(got.shape)}, not {want.dtype} {list(want.shape)}"
    if want.dtype.kind != "f":
        wrong = np.count_nonzero(got != want)
        return f"{wrong:,} of {want.size:,} values are unequal" if wrong else None
    if np.isfinite(got[is_finite]).all() and np.array_equal(
        got[~is_finite], want[~is_finite], equal_nan=True
    ):
        return None
    return "NaNs or infinities differ"
