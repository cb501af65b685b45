"""A pattern's entries as plain integers, on which questions about index sets are decided."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

Axis: TypeAlias = tuple[int, int]  # dim, stride


class Concrete(NamedTuple):
    dims: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @staticmethod
    def of(axes: Iterable[Axis], offset: int) -> Concrete:
        pairs = list(axes)
        return Concrete(tuple(dim for dim, _ in pairs), tuple(step for _, step in pairs), offset)

    @property
    def axes(self) -> list[Axis]:
        return list(zip(self.dims, self.strides, strict=True))

    @property
    def is_empty(self) -> bool:
        return 0 in self.dims

    @property
    def lowest(self) -> int:
        if self.is_empty:
            return self.offset
        return self.offset + sum((dim - 1) * stride for dim, stride in self.axes if stride < 0)

    @property
    def highest(self) -> int:
        if self.is_empty:
            return self.offset - 1
        return self.offset + sum((dim - 1) * stride for dim, stride in self.axes if stride > 0)

    def canonical(self) -> Concrete:
        """The same index set on positive, falling strides, with no axes left to merge."""
        if self.is_empty:
            return Concrete((0,), (1,), 0)
        merged: list[Axis] = []
        for stride, dim in sorted((abs(s), dim) for dim, s in self.axes if dim > 1 and s):
            for place, (inner_dim, inner_stride) in enumerate(merged):
                ratio, rest = divmod(stride, inner_stride)
                if rest == 0 and ratio <= inner_dim:  # the inner runs touch or overlap
                    merged[place] = (inner_dim + (dim - 1) * ratio, inner_stride)
                    break
            else:
                merged.append((dim, stride))
        return Concrete.of(reversed(merged), self.lowest)
