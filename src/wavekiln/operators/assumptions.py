"""What operators take for granted about sizes that only a run knows.

Code that allowed for every such case would be slow in the usual one. So an operator assumes the
usual case, and `passes/cases.py` imports the model again for the others, with that denied.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from wavekiln.symbolic import Dim, dim_max, dim_min


@dataclass(frozen=True)
class Assumption:
    topic: Hashable  # all assumptions on one topic are denied together
    failure: Dim  # 1 for the sizes that break it, else 0


@dataclass(frozen=True)
class _Case:
    denied: frozenset[Hashable]
    made: list[Assumption] = field(default_factory=list)


_current: ContextVar[_Case | None] = ContextVar("case", default=None)


@contextmanager
def denying(topics: frozenset[Hashable]) -> Iterator[list[Assumption]]:
    """Surrounds one import, and gathers what it assumes on other topics."""
    token = _current.set(case := _Case(topics))
    try:
        yield case.made
    finally:
        _current.reset(token)


def is_denied(topic: Hashable) -> bool:
    case = _current.get()
    return case is not None and topic in case.denied


def assume(topic: Hashable, failure: Dim) -> None:
    """The caller must still check it in each run, since not every case can be compiled."""
    if case := _current.get():
        case.made.append(Assumption(topic, failure))


def differ(a: Dim, b: Dim) -> Dim:
    """Returns 1 where the dims differ, and 0 where they are equal."""
    return dim_min(dim_max(a - b, b - a), 1)
