"""The bounded linear equation behind exact overlap."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cache


def is_reachable(target: int, axes: Iterable[tuple[int, int]]) -> bool:
    """Whether some index `0 <= i < dim` per (dim, stride) makes `sum(i * stride) == target`."""
    most: Counter[int] = Counter()  # axes of one stride act as one longer axis
    for dim, stride in axes:
        target -= min(0, (dim - 1) * stride)
        most[abs(stride)] += dim - 1
    steps = sorted(((s, count) for s, count in most.items() if s and count), reverse=True)

    @cache
    def search(rest: int, place: int) -> bool:
        if place == len(steps):
            return rest == 0
        if rest % math.gcd(*(stride for stride, _ in steps[place:])):
            return False
        stride, count = steps[place]
        reach = sum(s * c for s, c in steps[place + 1 :])
        choices = range(max(0, -((reach - rest) // stride)), min(count, rest // stride) + 1)
        return any(search(rest - i * stride, place + 1) for i in choices)

    return search(target, 0)
