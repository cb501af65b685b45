"""Draws a class from logits. All but a few steps are vector work."""

import math

import numpy as np

from wavekiln.errors import ModelError
from wavekiln.operators.arithmetic import exp, maximum, where
from wavekiln.operators.indexing import gather
from wavekiln.operators.reductions import reduce
from wavekiln.operators.shapes import pad_axis
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced, constant

COLDEST = 1e-30  # its reciprocal is still finite


def odds(logits: Traced, temperature: Traced) -> Traced:
    """Proportional to the probabilities. At a temperature of 0 only the likeliest keep any."""
    gap = logits - reduce("max", logits, -1, keepdims=True)
    least = where(temperature > 0, constant(-np.inf, np.float32), 0)
    return where(gap < least, 0, exp(gap * (1 / maximum(temperature, COLDEST))))


def pick(weights: Traced, selectors: Traced) -> Traced:
    """For each row, the first class at which the running sum passes that share of the total.

    It finds a group of classes, then the class within it. A row with NaN gives -1.
    """
    rows, classes = weights.shape
    if not isinstance(classes, int) or not classes:
        raise ModelError(f"sampling needs a fixed number of classes, at least 1, not {classes}")
    width = 1 << math.isqrt(classes - 1).bit_length()
    count = -(-classes // width)
    groups = pad_axis(weights, 1, 0, -classes % width).reshape(rows, count, width)
    ends = _running_sums(reduce("add", groups, -1), count)
    total = ends[:, -1:]
    target = selectors[:, None] * total
    group = _first_above(ends, target)
    passed = reduce("max", where(ends > target, 0, ends), -1, keepdims=True)
    members = gather(groups, [iota(rows), group])
    member = _first_above(_running_sums(members, width), target - passed)
    return where(total[:, 0] > 0, group * width + member, -1)


def _running_sums(rows: Traced, length: int) -> Traced:
    """As a product, which has no chain of additions to wait for."""
    return rows @ constant(np.tri(length).T, np.float32)


def _first_above(sums: Traced, target: Traced) -> Traced:
    """Finds the first sum above `target` or, if rounding leaves none, the last that grows."""
    is_passed = (sums <= target) & (sums < sums[:, -1:])
    return reduce("add", where(is_passed, constant(1, np.float32), 0), -1).astype(np.int64)
