"""Which memory index each index tuple addresses."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from wavekiln.errors import InputError
from wavekiln.symbolic import Bindings, Dim, Expression, Shape, product, substitute
from wavekiln.tensor import reachability, set_algebra
from wavekiln.tensor.arguments import LARGEST_INDEX, integer, position, sizes
from wavekiln.tensor.concrete import Concrete
from wavekiln.tensor.policies import Policy, apply_policy

MOST_VALID_AXES = 8


@dataclass(frozen=True, init=False)
class Pattern:
    """Index tuple `i` addresses `offset + sum(i[a] * strides[a])`, counted in elements.

    A dim of 1 always has stride 0. Any entry may be symbolic, and the compiler's views compose
    such patterns; whatever asks about the index set needs integers.
    """

    dims: Shape
    strides: Shape
    offset: Dim

    def __init__(self, dims: Iterable[Dim], strides: Iterable[Dim], offset: Dim = 0) -> None:
        try:
            dims, strides, (offset,) = _as_dims(dims), _as_dims(strides), _as_dims([offset])
        except TypeError as error:
            raise InputError(
                f"a pattern needs two sequences of integers and an integer offset: {error}"
            ) from error
        if len(dims) != len(strides):
            raise InputError(f"a pattern needs one stride per dim, got {dims} and {strides}")
        strides = tuple(0 if dim == 1 else step for dim, step in zip(dims, strides, strict=True))
        object.__setattr__(self, "dims", dims)
        object.__setattr__(self, "strides", strides)
        object.__setattr__(self, "offset", offset)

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

    @property
    def concrete(self) -> Concrete:
        """The entries as integers, or an error if one is symbolic or a dim is negative."""
        dims, strides, offset = self.dims, self.strides, self.offset
        if any(isinstance(entry, Expression) for entry in (*dims, *strides, offset)):
            raise InputError(f"expected a pattern of integers, got the symbolic {self}")
        return Concrete(sizes(dims), cast(tuple[int, ...], strides), cast(int, offset))

    def substitute(self, bindings: Bindings) -> Pattern:
        return Pattern(
            (substitute(dim, bindings) for dim in self.dims),
            (substitute(stride, bindings) for stride in self.strides),
            substitute(self.offset, bindings),
        )

    # Properties of the layout

    @property
    def lowest(self) -> int:
        """The least memory index; for an empty pattern, the offset."""
        return self.concrete.lowest

    @property
    def highest(self) -> int:
        """The greatest memory index; for an empty pattern, one below the offset."""
        return self.concrete.highest

    @property
    def is_valid(self) -> bool:
        """Strictly valid: not empty, no index below 0, and each stride clears the axes inside."""
        concrete = self.concrete
        if self.rank > MOST_VALID_AXES or concrete.is_empty:
            return False
        axes = sorted((abs(stride), dim) for dim, stride in concrete.axes if dim > 1)
        return (
            0 <= concrete.lowest <= concrete.highest <= LARGEST_INDEX
            and all(stride for stride, _ in axes)
            and all(dim * inner <= outer for (inner, dim), (outer, _) in itertools.pairwise(axes))
        )

    @property
    def has_repeats(self) -> bool:
        """Whether two index tuples share an element, which makes a tensor read-only."""
        return reachability.has_repeats(self.concrete)

    @property
    def is_compact(self) -> bool:
        """Whether every index from the lowest to the highest is addressed exactly once."""
        canonical = self.concrete.canonical()
        return canonical.strides in ((), (1,)) and product(canonical.dims) == self.size

    @property
    def is_justified(self) -> bool:
        return self.lowest == 0

    @property
    def has_normalized_strides(self) -> bool:
        """Whether the strides other than 0 are positive and fall from first axis to last."""
        strides = [stride for stride in self.concrete.strides if stride]
        return all(outer > inner for outer, inner in itertools.pairwise([*strides, 0]))

    @property
    def has_default_strides(self) -> bool:
        return self.strides == Pattern.dense(self.dims).strides

    def canonical(self) -> Pattern:
        """The same index set on positive, falling strides, with no axes left to merge."""
        return Pattern(*self.concrete.canonical())

    def apply(self, policy: Policy) -> Pattern:
        """The pattern of a new tensor with these dims, whose lowest index is 0."""
        return Pattern(*apply_policy(self.concrete, policy))

    # Views for composing: the caller vouches for the arguments

    def permute(self, order: Sequence[int]) -> Pattern:
        return Pattern((self.dims[a] for a in order), (self.strides[a] for a in order), self.offset)

    def stepped(self, axis: int, start: Dim, count: Dim, step: int = 1) -> Pattern:
        """`count` positions along `axis`: `start`, `start + step` and so on."""
        dims, strides = list(self.dims), list(self.strides)
        dims[axis], strides[axis] = count, strides[axis] * step
        return Pattern(dims, strides, self.offset + start * self.strides[axis])

    def broadcast(self, dims: Sequence[Dim]) -> Pattern:
        """Dims of 1 repeated to `dims`, which has the same rank."""
        return Pattern(dims, self.strides, self.offset)

    def extended(self, dims: Sequence[Dim], strides: Sequence[Dim]) -> Pattern:
        """Returns the pattern with further axes at the end."""
        return Pattern((*self.dims, *dims), (*self.strides, *strides), self.offset)

    # Views that check their arguments, as far as those are integers

    def transpose(self, first: int, second: int) -> Pattern:
        """Returns the pattern with two axes swapped."""
        first, second = self._axis(first), self._axis(second)
        order = list(range(self.rank))
        order[first], order[second] = second, first
        return self.permute(order)

    def slice(self, axis: int, start: int, end: int, step: int = 1) -> Pattern:
        """The positions `range(start, end, step)` of one axis: at least one, all inside it."""
        axis = self._axis(axis)
        start, end, step = integer(start, "start"), integer(end, "end"), integer(step, "step")
        dim = self.concrete.dims[axis]
        count = -((start - end) // step) if step else 0
        if count < 1 or not (0 <= start < dim and -1 <= end <= dim):
            raise InputError(
                f"a slice must be a nonempty range within the {dim} positions of axis {axis}, "
                f"got start {start}, end {end} and step {step}"
            )
        return self.stepped(axis, start, count, step)

    def select(self, axis: int, index: Dim) -> Pattern:
        """One position of `axis`, which disappears."""
        axis = self._axis(axis)
        dim = self.dims[axis]
        if isinstance(dim, int) and not isinstance(index, Expression):
            index = position(index, dim, "index")
        return self.stepped(axis, index, 1).permute([a for a in range(self.rank) if a != axis])

    def unsqueeze(self, axis: int) -> Pattern:
        """With a new dim of 1, which is `axis` of the result."""
        order = list(range(self.rank))
        order.insert(position(axis, self.rank + 1, "axis"), self.rank)
        return self.extended([1], [0]).permute(order)

    def squeeze(self, axis: int) -> Pattern:
        dim = self.dims[self._axis(axis)]
        if dim != 1:
            raise InputError(f"only a dim of 1 can be squeezed, but axis {axis} has {dim}")
        return self.select(axis, 0)

    def broadcast_to(self, dims: Sequence[int]) -> Pattern:
        """Repeated along its dims of 1 and along new leading axes."""
        dims = sizes(dims)
        added = max(0, len(dims) - self.rank)
        padded = Pattern([1] * added, [0] * added, self.offset).extended(self.dims, self.strides)
        pairs = zip(padded.dims, dims, strict=True)
        if len(dims) < self.rank or any(old not in (1, new) for old, new in pairs):
            raise InputError(
                f"cannot broadcast {self.dims} to {dims}: "
                "counted from the end, each dim must stay or be 1"
            )
        return padded.broadcast(dims)

    def reshape(
        self, dims: Sequence[Dim], is_equal: Callable[[Dim, Dim], bool] = operator.eq
    ) -> Pattern | None:
        """The same elements in the same order, or None if no strides can express that.

        `is_equal` decides whether a stride is the extent of the next axis, so that the two merge.
        """
        size = self.size
        if isinstance(size, int) and isinstance(wanted := product(dims), int) and size != wanted:
            raise InputError(f"{self.dims} has {size} elements, but {tuple(dims)} has {wanted}")
        if size == 0 or product(dims) == 1:
            return Pattern(dims, (0 for _ in dims), self.offset)
        old = [(dim, step) for dim, step in zip(self.dims, self.strides, strict=True) if dim != 1]
        # Inside out: the old axes merged so far hold `run` elements, `unit` apart, and the new
        # axes have taken `used` of them.
        run: Dim = 1
        used: Dim = 1
        unit: Dim = 0

        def extend_run() -> bool:
            nonlocal run
            dim, stride = old.pop()
            extent, run = run * unit, run * dim
            return is_equal(stride, extent)

        strides: list[Dim] = []
        for dim in reversed(dims):
            if dim != 1 and run == used and old:
                (run, unit), used = old.pop(), 1
            while old and run % (used * dim) != 0:
                if not extend_run():
                    return None
            strides.append(unit * used)
            used = used * dim
        while old:  # symbolic sizes can be equal without that being provable
            if not extend_run():
                return None
        return Pattern(dims, reversed(strides), self.offset)

    def _axis(self, axis: int) -> int:
        return position(axis, self.rank, "axis")

    # The index set

    def __contains__(self, index: int) -> bool:
        return reachability.contains(self.concrete, integer(index, "a memory index"))

    def overlaps(self, other: Pattern) -> bool:
        """Whether the index sets share an element. Exact."""
        return reachability.overlaps(self.concrete, _concrete(other))

    def is_subset(self, other: Pattern) -> bool:
        """Whether `other` addresses every element that this pattern does. Exact."""
        return set_algebra.is_subset(self.concrete, _concrete(other))

    def has_same_indexes(self, other: Pattern) -> bool:
        return self.is_subset(other) and other.is_subset(self)

    def intersection(self, other: Pattern) -> list[Pattern] | None:
        """The shared indexes as disjoint patterns, or None if the strides are too unrelated."""
        return _patterns(set_algebra.intersection(self.concrete, _concrete(other)))

    def difference(self, other: Pattern) -> list[Pattern] | None:
        """The indexes not in `other` as disjoint patterns, or None as for `intersection`."""
        return _patterns(set_algebra.difference(self.concrete, _concrete(other)))


def _concrete(other: Pattern) -> Concrete:
    if not isinstance(other, Pattern):
        raise InputError(f"expected a Pattern, got {type(other).__name__}")
    return other.concrete


def _patterns(pieces: list[Concrete] | None) -> list[Pattern] | None:
    return None if pieces is None else [Pattern(*piece) for piece in pieces]


def _as_dims(values: Iterable[Dim]) -> Shape:
    dims = tuple(values)
    if {int, Expression}.issuperset(map(type, dims)):
        return dims
    return tuple(dim if isinstance(dim, Expression) else operator.index(dim) for dim in dims)
