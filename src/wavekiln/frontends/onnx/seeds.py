"""Gives each random node a seed of its own, which changes with each step of the loops around it."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from wavekiln.frontends.onnx.registry import Site
from wavekiln.operators.random import Seed, derive_seed, seed_at
from wavekiln.operators.traced import Traced


class UncountedStepsError(Exception):
    """A random node lies in a loop that does not count its steps."""


@dataclass(frozen=True)
class _Step:
    loop: int
    indices: tuple[Traced | None, ...]  # of each loop, outermost first
    places: Iterator[int]


_current: ContextVar[_Step | None] = ContextVar("step", default=None)


def identify(site: Site) -> int:
    """Unlike `site.index`, it stays the same when a loop's body is imported again."""
    step = _current.get()
    return site.index if step is None else derive_seed(step.loop, next(step.places))


@contextmanager
def loop_step(loop: int, index: Traced | None) -> Iterator[None]:
    """Surrounds one import of the body of the loop that `identify` numbered `loop`."""
    outer = _current.get()
    token = _current.set(_Step(loop, (*(outer.indices if outer else ()), index), itertools.count()))
    try:
        yield
    finally:
        _current.reset(token)


def node_seed(attribute: float | None, site: Site) -> Seed:
    seed: Seed = derive_seed(attribute, identify(site))
    step = _current.get()
    for index in step.indices if step else ():
        if index is None:
            raise UncountedStepsError
        seed = seed_at(seed, index)
    return seed
