"""Broadcasting between dims of which only a run can tell whether they are equal, or one is 1."""

from collections.abc import Sequence
from functools import reduce

from wavekiln.ir import Value
from wavekiln.operators.assumptions import assume, differ, is_denied
from wavekiln.operators.dims import require
from wavekiln.primitives import Elementwise, Gather, Iota, Sizes, Transpose
from wavekiln.symbolic import Dim, bounds, dim_max, dim_min, symbols_in

EQUAL_DIMS = "open dims that meet are equal"


def common_dim(dims: Sequence[Dim], usual: Dim) -> Dim:
    """What `dims` broadcast to. `usual` is the one to use as long as they are all equal."""
    if is_denied(EQUAL_DIMS):
        return reduce(_broadcast_dim, dims)
    for other in dims:
        _assume_no_repeats(usual, other)
    return usual


def repeated(value: Value, axis: int, dim: Dim) -> Value:
    """With `dim` on `axis`, if it may have to be repeated. The caller checks any other length."""
    own = value.shape[axis]
    if own == dim or not _may_be_one(own):
        return value
    if not is_denied(EQUAL_DIMS):
        _assume_no_repeats(own, dim)
        return value
    mismatch = dim_min(differ(own, 1), differ(own, dim))
    require(-mismatch, f"axis {axis} of the shape {value.shape} must have length 1 or {dim}")
    order = list(range(value.rank))
    order[0], order[axis] = axis, 0
    swap = Transpose(tuple(order))
    places = Elementwise("min")(Iota(dim)(), Sizes((own - 1,))())
    return swap(Gather()(swap(value), places))


def _assume_no_repeats(own: Dim, other: Dim) -> None:
    # Two roundings of one length are meant to be equal, even if a tiny length makes one of them 1.
    if _may_be_one(own) and set(symbols_in(own)).isdisjoint(symbols_in(other)):
        assume(EQUAL_DIMS, (1 - differ(own, 1)) * differ(other, 1))


def _may_be_one(dim: Dim) -> bool:
    low, high = bounds(dim)
    return low <= 1 <= high


def _broadcast_dim(a: Dim, b: Dim) -> Dim:
    if a == b or not _may_be_one(a):
        return a
    if not _may_be_one(b):
        return b
    return dim_max(a, b) * dim_min(dim_min(a, b), 1)
