"""Finding an index tuple as a closest-vector problem, for strides with no structure in common.

The index tuples that address one index form a lattice. Scaled so that the dims make a cube, a
reduced basis of it crosses the ball around that cube in few layers, however large the dims are.
"""

import itertools
import math
import operator
from collections.abc import Iterator
from fractions import Fraction
from typing import TypeAlias

from wavekiln.tensor.concrete import Concrete

Vector: TypeAlias = list[int]


def search_lattice(pattern: Concrete) -> Iterator[bool]:
    """Yields True on finding a tuple that addresses index 0, and False for each other step."""
    dims, strides, offset = pattern
    rank = len(dims)
    weights = [2 * (8 * max(dims) // dim) for dim in dims]
    ends = [weight * (dim - 1) for weight, dim in zip(weights, dims, strict=True)]
    # A last coordinate punishes a wrong index so hard that nothing in the ball has one, and
    # that the first reduced vector leaves the index alone.
    penalty = 2**rank * sum(ends) * max(strides)
    basis = _Basis(
        [[weights[axis] * (axis == other) for other in range(rank)] + [penalty * strides[axis]]
         for axis in range(rank)]
    )  # fmt: skip
    basis.reduce()
    centre = [end // 2 for end in ends] + [-penalty * offset]
    volumes, projections = basis.volumes, basis.project(centre, rank + 1)

    def visit(level: int, point: Vector, aims: Vector, room: Fraction) -> Iterator[bool]:
        if level == 0:
            yield _line_meets_box(point, basis.vectors[0], ends)
            return
        aim, volume = aims[level], volumes[level + 1]
        scale = volume * volumes[level]
        reach = math.isqrt(math.floor(room * scale))
        for count in _from_middle(-((reach - aim) // volume), (aim + reach) // volume):
            yield False
            yield from visit(
                level - 1,
                _plus(point, count, basis.vectors[level]),
                _plus(aims, -count, basis.rows[level]),
                room - Fraction((aim - count * volume) ** 2, scale),
            )

    room = sum(x * x for x in centre[:-1]) - Fraction(projections[rank], volumes[rank])
    if room >= 0:
        yield from visit(rank - 1, [0] * rank, projections, room)


class _Basis:
    """Vectors with their Gram-Schmidt data in integers, for the Lenstra-Lenstra-Lovász method.

    `volumes[k]` is the Gram determinant of the first `k` vectors, and `rows[k][j]` is vector
    `k`'s coefficient along orthogonalised vector `j`, times `volumes[j + 1]`.
    """

    def __init__(self, vectors: list[Vector]) -> None:
        self.vectors, self.volumes = vectors, [1]
        self.rows: list[Vector] = []
        for count, vector in enumerate(vectors, 1):
            *row, volume = self.project(vector, count)
            self.rows.append(row)
            self.volumes.append(volume)

    def project(self, vector: Vector, count: int) -> Vector:
        """The row and the volume that `vector` would have as the last of `count` vectors."""
        row: Vector = []
        known = zip(self.vectors[: count - 1], self.rows, strict=False)
        for other, other_row in (*known, (vector, row)):
            value = sum(map(operator.mul, vector, other))
            for j, (own, others) in enumerate(zip(row, other_row, strict=True)):
                value = (self.volumes[j + 1] * value - own * others) // self.volumes[j]
            row.append(value)
        return row

    def reduce(self) -> None:
        volumes, k = self.volumes, 1
        while k < len(self.vectors):
            self._shorten(k, k - 1)
            swapped = volumes[k - 1] * volumes[k + 1] + self.rows[k][k - 1] ** 2
            if 4 * swapped < 3 * volumes[k] ** 2:
                self._swap(k, swapped // volumes[k])
                k = max(k - 1, 1)
            else:
                for j in reversed(range(k - 1)):
                    self._shorten(k, j)
                k += 1

    def _shorten(self, k: int, j: int) -> None:
        volume = self.volumes[j + 1]
        if count := (2 * self.rows[k][j] + volume) // (2 * volume):
            self.vectors[k] = _plus(self.vectors[k], -count, self.vectors[j])
            self.rows[k][: j + 1] = _plus(self.rows[k], -count, [*self.rows[j], volume])

    def _swap(self, k: int, volume: int) -> None:
        vectors, rows, volumes = self.vectors, self.rows, self.volumes
        *lower, pivot = rows[k]
        vectors[k - 1], vectors[k] = vectors[k], vectors[k - 1]
        rows[k - 1], rows[k] = lower, [*rows[k - 1], pivot]
        for row in rows[k + 1 :]:
            old = row[k]
            row[k] = (volumes[k + 1] * row[k - 1] - pivot * old) // volumes[k]
            row[k - 1] = (volume * old + pivot * row[k]) // volumes[k + 1]
        volumes[k] = volume


def _plus(vector: Vector, count: int, other: Vector) -> Vector:
    """Returns `vector + count * other`, cut to the shorter of the two."""
    return [a + count * b for a, b in zip(vector, other, strict=False)]


def _from_middle(first: int, last: int) -> Iterator[int]:
    middle = (first + last + 1) // 2
    pairs = itertools.zip_longest(range(middle, last + 1), range(middle - 1, first - 1, -1))
    return (value for pair in pairs for value in pair if value is not None)


def _line_meets_box(point: Vector, direction: Vector, ends: Vector) -> bool:
    """Whether whole steps from `point` reach a place with each coordinate from 0 to its end."""
    least, most = [], []
    for start, step, end in zip(point, direction, ends, strict=False):
        if step < 0:
            start, step = end - start, -step
        if step:
            least.append(-(start // step))
            most.append((end - start) // step)
        elif not 0 <= start <= end:
            return False
    return max(least) <= min(most)
