"""What a new node takes from its surroundings: a serial number and its source node's name."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

serials = itertools.count()
current_origin: ContextVar[str] = ContextVar("origin", default="")


@contextmanager
def origin(name: str) -> Iterator[None]:
    """Nodes made inside say that they come from the source node `name`."""
    token = current_origin.set(name)
    try:
        yield
    finally:
        current_origin.reset(token)
