"""Loops, branches and forks. Their bodies are functions that may use any traced value in scope."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.ir import Graph, Input, Node, Trace, Value
from wavekiln.ir.graph import ancestors, free_values
from wavekiln.ir.rewrite import replay
from wavekiln.operators.traced import Traced
from wavekiln.primitives import Branch, Fork, PackedCall, Scan
from wavekiln.symbolic import Dim, Symbol, bounds, symbols_in

Tensors: TypeAlias = Sequence[Traced]
Step: TypeAlias = Callable[[Tensors, Tensors], tuple[Tensors, Tensors]]


def scan(
    step: Step,
    carries: Tensors,
    sequences: Tensors,
    count: Dim | None = None,
    stops: bool = False,
    is_filter: bool = False,
) -> tuple[list[Traced], list[Traced]]:
    """Loop `step(carries, frames) -> (carries, frames)` over the first axis of the sequences.

    Returns the last carries and the stacked frames. With `stops`, the first carry is a bool and
    the loop ends once it is false. What depends on no carry or frame is computed before the loop.
    """
    count = sequences[0].shape[0] if count is None else count
    sequences = [sequence.with_dim(0, count) for sequence in sequences]
    with Trace() as trace:
        carried = [Traced(Input(x.dtype, x.shape)()) for x in carries]
        frames = [Traced(Input(x.dtype, x.shape[1:])()) for x in sequences]
        following, emitted = step(carried, frames)
        following = [_retyped(new, old) for new, old in zip(following, carries, strict=True)]
    arguments, results = _values([*carried, *frames]), _values([*following, *emitted])
    nodes = _traced_nodes(trace, results)
    measured = {symbol for node in nodes for symbol in node.primitive.binds()}
    if any(measured.intersection(symbols_in(*value.shape)) for value in results):
        raise UnsupportedError("a loop's results must have the same shape in every step")
    if not measured:  # sizes measured inside tie nodes to the loop without an edge
        nodes = _variant_nodes(nodes, arguments)
    invariants = [value for value in free_values(nodes, results) if value not in arguments]
    body = _region(nodes, [*arguments, *invariants], results)
    trips = Symbol.fresh("trips", 0, bounds(count)[1]) if stops else None
    loop = Scan(body, len(carries), len(sequences), count, trips=trips, is_filter=is_filter)
    outputs = [Traced(x) for x in loop.apply(*_values([*carries, *sequences]), *invariants)]
    return outputs[: len(carries)], outputs[len(carries) :]


def branch(
    condition: Traced, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
) -> list[Traced]:
    """The results of the function that `condition` picks at run time."""
    return _branch(condition, then, otherwise, is_repair=False)


def repair(is_sound: Traced, tensor: Traced, mended: Callable[[], Traced]) -> Traced:
    """`tensor`, or else one of its shape that takes its place in memory. That case must be rare."""
    return _branch(is_sound, lambda: [tensor], lambda: [mended()], is_repair=True)[0]


def _branch(
    condition: Traced,
    then: Callable[[], Tensors],
    otherwise: Callable[[], Tensors],
    is_repair: bool,
) -> list[Traced]:
    sides = []
    for function in (then, otherwise):
        with Trace() as trace:
            results = _values(function())
        sides.append((_traced_nodes(trace, results), results))
    if [(x.dtype, x.rank) for x in sides[0][1]] != [(x.dtype, x.rank) for x in sides[1][1]]:
        raise UnsupportedError("both branches must give results of the same types and ranks")
    operands = list(dict.fromkeys(value for side in sides for value in free_values(*side)))
    first, second = (_region(nodes, operands, results) for nodes, results in sides)
    open_dims = tuple(
        Symbol.fresh("size", min(bounds(x)[0], bounds(y)[0]), max(bounds(x)[1], bounds(y)[1]))
        for a, b in zip(first.outputs, second.outputs, strict=True)
        for x, y in zip(a.shape, b.shape, strict=True)
        if x != y
    )
    chooser = condition.astype(np.bool_).reshape(()).value
    return [
        Traced(x) for x in Branch(first, second, open_dims, is_repair).apply(chooser, *operands)
    ]


def fork(*tasks: Callable[[], Tensors]) -> list[list[Traced]]:
    """The results of each function. They may run side by side, the first on the calling thread."""
    with Trace() as trace:
        parts = [_values(task()) for task in tasks]
    results = [value for part in parts for value in part]
    nodes = [node for node in _traced_nodes(trace, results) if not node.is_static]
    checks = [node for node in nodes if node.primitive.is_effect]
    nodes = [node for node in nodes if not node.primitive.is_effect]
    operands = free_values(nodes, results)
    body = _region(nodes, operands, results)
    # Sizes are shared by all threads, and a custom operator need not be safe on any but one.
    inside = (node.primitive for node in (*checks, *body.all_nodes()))
    if any(primitive.binds() or isinstance(primitive, PackedCall) for primitive in inside):
        raise UnsupportedError("tasks cannot take sizes from data or call custom operators")
    replay(checks, {})
    outputs = iter(Fork(body, tuple(map(len, parts))).apply(*operands))
    return [[Traced(next(outputs)) for _ in part] for part in parts]


def _values(tensors: Tensors) -> list[Value]:
    return [tensor.value for tensor in tensors]


def _retyped(new: Traced, old: Traced) -> Traced:
    if (new.dtype, new.ndim) != (old.dtype, old.ndim):
        raise ModelError(f"a loop turns a carry of {old.value.type} into {new.value.type}")
    for axis, dim in enumerate(old.shape):
        new = new.with_dim(axis, dim)
    return new


def _traced_nodes(trace: Trace, results: Sequence[Value]) -> list[Node]:
    return ancestors(
        [*(value.node for value in results), *trace.effects],
        lambda node: node.serial > trace.start and not isinstance(node.primitive, Input),
    )


def _variant_nodes(nodes: Sequence[Node], arguments: Sequence[Value]) -> list[Node]:
    varying, variant = set(arguments), []
    for node in nodes:
        if node.primitive.is_effect or varying.intersection(node.inputs):
            varying.update(node.outputs)
            variant.append(node)
    return variant


def _region(nodes: Sequence[Node], arguments: Sequence[Value], results: Sequence[Value]) -> Graph:
    """A copy of `nodes` that reads inputs of its own in place of `arguments`."""
    with Trace() as trace:
        values = {value: Input(value.dtype, value.shape)() for value in arguments}
        inputs = tuple(values.values())
        replay(nodes, values)
    return Graph(inputs, tuple(values[value] for value in results), tuple(trace.effects))
