"""Keeps caches that grow, such as a decoder's keys and values, in archives that start empty."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wavekiln.errors import UnsupportedError
from wavekiln.ir import Graph, Input, Value, origin
from wavekiln.ir.rewrite import replay
from wavekiln.operators.shapes import concatenate, moveaxis
from wavekiln.operators.traced import Traced, apply, lift
from wavekiln.primitives import Archive, Concat, Measure, Require
from wavekiln.symbolic import Dim, Symbol, symbols_in


class Cache(NamedTuple):
    name: str
    past: Value
    present: Value
    axis: int

    @property
    def symbol(self) -> Symbol:
        """The length of `past`."""
        return next(symbols_in(self.past.shape[self.axis]))


def replay_with_caches(
    graph: Graph, values: dict[Value, Value], caches: Sequence[Cache]
) -> tuple[list[Value], list[Value]]:
    """Makes `graph` again on `values`. Returns the state that counts frames, before and after."""
    lengths: dict[Symbol, Dim] = {}
    for cache in caches:
        _check(graph, cache, lengths.setdefault(cache.symbol, cache.present.shape[cache.axis]))
    counts = [Input(np.dtype(np.int64), ())() for _ in lengths]
    for symbol, count in zip(lengths, counts, strict=True):
        Measure(symbol).apply(count)
    joins = {cache.present.node: cache for cache in caches}
    for node in graph.nodes:
        if node in joins:
            with origin(node.origin):
                new = [Traced(values[x]) for x in node.inputs[1:]]
                values[node.outputs[0]] = _appended(joins[node], new)
        else:
            replay([node], values)
    return counts, [lift(length, np.int64).value for length in lengths.values()]


def _check(graph: Graph, cache: Cache, length: Dim) -> None:
    name, past, present, axis = cache
    is_joined = present.primitive == Concat(axis) and present.node.inputs[0] is past
    is_only_use = graph.users[past] == [present.node] and past not in graph.outputs
    if not is_joined or not is_only_use or past in present.node.inputs[1:]:
        raise UnsupportedError(
            f"the state {name!r} grows, so the model must only join new frames on at its end, "
            "and read the result; otherwise give it a fixed shape"
        )
    if present.shape[axis] != length:
        raise UnsupportedError(
            f"the state {name!r} grows at another rate than one whose dim has the same name"
        )


def _appended(cache: Cache, parts: Sequence[Traced]) -> Value:
    symbol, frames = cache.symbol, moveaxis(concatenate(parts, cache.axis), cache.axis, 0)
    capacity = None if math.isinf(symbol.high) else int(symbol.high)
    if capacity:
        problem = f"the cache would be longer than max_frames={capacity}; reset the stream"
        Require(capacity - symbol.dim - frames.shape[0], problem).apply()
    return moveaxis(apply(Archive(symbol.dim, capacity), frames), 0, cache.axis).value
