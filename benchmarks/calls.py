"""Prints the speed of eager operators as a multiple of NumPy's, on 2x2 and ten million elements."""

import math
import timeit
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

import wavekiln as wk

ROUNDS = 7

# Each takes the module, a matrix, a quarter of it, and room for a result.
CALLS: dict[str, Callable[[ModuleType, Any, Any, Any], object]] = {
    "clip(a, 0.0, 1.0, out=out)": lambda ops, a, part, out: ops.clip(a, 0.0, 1.0, out=out),
    "clip(a, 0.0, 1.0)": lambda ops, a, part, out: ops.clip(a, 0.0, 1.0),
    "tile(part, (2, 2))": lambda ops, a, part, out: ops.tile(part, (2, 2)),
    "add(a, a)": lambda ops, a, part, out: ops.add(a, a),
    "tanh(a)": lambda ops, a, part, out: ops.tanh(a),
    "sum(a, 1)": lambda ops, a, part, out: ops.sum(a, 1),
}


def best_seconds(calls: list[Callable[[], object]], repeats: int) -> list[float]:
    """The calls take turns, so that a busy machine slows them alike."""
    best = [math.inf] * len(calls)
    for _ in range(ROUNDS):
        for place, call in enumerate(calls):
            best[place] = min(best[place], timeit.timeit(call, number=repeats) / repeats)
    return best


def main() -> None:
    rng = np.random.default_rng(0)
    for shape, part_shape, repeats in (((2, 2), (2, 2), 2000), ((2500, 4000), (1250, 2000), 1)):
        for dtype in ("float32", "float64"):
            a, part, out = (rng.normal(size=x).astype(dtype) for x in (shape, part_shape, shape))
            print(f"{dtype} {shape[0]}x{shape[1]}")
            for name, call in CALLS.items():
                calls = [partial(call, module, a, part, out) for module in (wk.ops, np)]
                ours, theirs = best_seconds(list(calls), repeats)
                print(f"  {name:28} {ours * 1e6:10.2f} us {theirs / ours:6.2f} times NumPy's speed")


if __name__ == "__main__":
    main()
