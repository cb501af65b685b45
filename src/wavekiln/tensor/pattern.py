"""Which memory index each index tuple addresses."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from wavekiln.errors import InputError
from wavekiln.symbolic import Bindings, Dim, Expression, Shape, product, substitute
from wavekiln.tensor.reachability import is_reachable


@dataclass(frozen=True, init=False)
class Pattern:
    """Index tuple `i` addresses `offset + sum(i[a] * strides[a])`, counted in elements.

    Any entry may be symbolic. A dim of 1 always has stride 0.
    """

    dims: Shape
    strides: Shape
    offset: Dim

    def __init__(self, dims: Iterable[Dim], strides: Iterable[Dim], offset: Dim = 0) -> None:
        dims, strides = tuple(map(_as_dim, dims)), tuple(map(_as_dim, strides))
        if len(dims) != len(strides):
            raise InputError(f"a pattern needs one stride per dim, got {dims} and {strides}")
        strides = tuple(0 if dim == 1 else step for dim, step in zip(dims, strides, strict=True))
        object.__setattr__(self, "dims", dims)
        object.__setattr__(self, "strides", strides)
        object.__setattr__(self, "offset", _as_dim(offset))

    @staticmethod
    def dense(dims: Sequence[Dim]) -> Pattern:
        """Row-major, without gaps."""
        return Pattern(dims, (product(dims[axis + 1 :]) for axis in range(len(dims))))

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> Dim:
        return product(self.dims)

    def permute(self, order: Sequence[int]) -> Pattern:
        return Pattern((self.dims[a] for a in order), (self.strides[a] for a in order), self.offset)

    def stepped(self, axis: int, start: Dim, count: Dim, step: int = 1) -> Pattern:
        """`count` positions along `axis`: `start`, `start + step` and so on."""
        dims, strides = list(self.dims), list(self.strides)
        dims[axis], strides[axis] = count, strides[axis] * step
        return Pattern(dims, strides, self.offset + start * self.strides[axis])

    def select(self, axis: int, index: Dim) -> Pattern:
        """One position of `axis`, which disappears."""
        others = [a for a in range(self.rank) if a != range(self.rank)[axis]]
        return self.stepped(axis, index, 1).permute(others)

    def broadcast(self, dims: Sequence[Dim]) -> Pattern:
        """Dims of 1 repeated to `dims`, which has the same rank."""
        return Pattern(dims, self.strides, self.offset)

    def extended(self, dims: Sequence[Dim], strides: Sequence[Dim]) -> Pattern:
        """With further axes at the end."""
        return Pattern((*self.dims, *dims), (*self.strides, *strides), self.offset)

    def reshape(
        self, dims: Sequence[Dim], is_equal: Callable[[Dim, Dim], bool] = operator.eq
    ) -> Pattern | None:
        """The same elements in the same order, or None if no strides can express that.

        `is_equal` decides whether a stride is the extent of the next axis, so that the two merge.
        """
        old = [(dim, step) for dim, step in zip(self.dims, self.strides, strict=True) if dim != 1]
        if self.size == 0:
            return Pattern(dims, (0 for _ in dims), self.offset)
        strides: list[Dim] = []
        # Inside out: the old axes merged so far hold `run` elements, of which `used` are taken.
        run: Dim = 1
        used: Dim = 1
        unit: Dim = 0
        for dim in reversed(dims):
            if dim != 1 and run == used and old:
                (run, unit), used = old.pop(), 1
            while old and run % (used * dim) != 0:
                outer, outer_stride = old.pop()
                if not is_equal(outer_stride, run * unit):
                    return None
                run = run * outer
            strides.append(unit * used)
            used = used * dim
        if any(not is_equal(step, (run := run * dim) // dim * unit) for dim, step in old[::-1]):
            return None
        return Pattern(dims, reversed(strides), self.offset)

    def overlaps(self, other: Pattern) -> bool:
        """Whether the index sets share an element. Exact; the entries must be integers."""
        if self.size == 0 or other.size == 0:
            return False
        dims = map(operator.index, (*self.dims, *other.dims))  # type: ignore[arg-type]
        strides = (*self.strides, *(-stride for stride in other.strides))
        steps = zip(dims, map(operator.index, strides), strict=True)  # type: ignore[arg-type]
        return is_reachable(operator.index(other.offset - self.offset), steps)  # type: ignore[arg-type]

    def substitute(self, bindings: Bindings) -> Pattern:
        return Pattern(
            (substitute(dim, bindings) for dim in self.dims),
            (substitute(stride, bindings) for stride in self.strides),
            substitute(self.offset, bindings),
        )


def _as_dim(value: Dim) -> Dim:
    return value if isinstance(value, Expression) else operator.index(value)
