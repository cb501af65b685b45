"""What surrounds the nodes being made: their source names and the effects gathered so far."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from wavekiln.ir.node import Node, Value
    from wavekiln.symbolic import Dim, Shape

serials = itertools.count()
current_origin: ContextVar[str] = ContextVar("origin", default="")
_current_trace: ContextVar[Trace | None] = ContextVar("trace", default=None)


@contextmanager
def origin(name: str) -> Iterator[None]:
    """Nodes made inside say that they come from the source node `name`."""
    token = current_origin.set(name)
    try:
        yield
    finally:
        current_origin.reset(token)


class Trace:
    """The making of one graph or region. It gathers the nodes that no value leads to."""

    def __init__(self) -> None:
        self.start = next(serials)
        self.parent = _current_trace.get()
        self.effects: list[Node] = []
        self.measured: dict[Value, Shape] = dict(self.parent.measured) if self.parent else {}
        # What the models called so far expect of a signal, by its count of samples.
        self.sample_rates: dict[Dim, float] = {}

    def __enter__(self) -> Self:
        _current_trace.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current_trace.set(self.parent)


def current_trace() -> Trace:
    trace = _current_trace.get()
    assert trace is not None, "checks and data-dependent sizes can only be made inside a Trace"
    return trace
