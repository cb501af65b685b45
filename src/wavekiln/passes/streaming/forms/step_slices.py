"""In a loop along time, `x[i : i + 1]` becomes a gather, and a write to it becomes a scatter.

A slice makes a size of the counter, and clamps it to the signal. No step needs that clamp.
"""

from collections.abc import Callable, Sequence

from wavekiln.ir import Node, Primitive, Value
from wavekiln.ir.rewrite import replay
from wavekiln.operators import control
from wavekiln.operators.control import Tensors
from wavekiln.operators.indexing import scatter, take
from wavekiln.operators.shapes import moveaxis
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced
from wavekiln.primitives import Concat, Measure, Require, Scan, Slice
from wavekiln.primitives.elements import LATER, Elements
from wavekiln.symbolic import (
    Atom,
    Dim,
    Expression,
    Extreme,
    Symbol,
    dim_max,
    dim_min,
    is_at_least,
    product,
    substitute,
    symbols_in,
)

STEP = Symbol("step", serial=-1)


def with_indices_for_slices(
    scan: Scan, operands: tuple[Value, ...], elements: Elements
) -> list[Value] | None:
    """`elements` knows the body's integers as functions of `STEP`."""
    measures = [x for x in scan.body.nodes if isinstance(x.primitive, Measure)]
    sizes = {x.primitive.binds()[0]: elements.integer_at(x.inputs[0], ()) for x in measures}
    if not sizes or not all(isinstance(x - STEP.dim, int) for x in sizes.values()):
        return None

    inner = set(scan.body.all_nodes()) - set(scan.body.nodes)
    if any(sizes.keys() & set(symbols_in(*x.primitive.expressions())) for x in inner):
        return None

    def settled(dim: Dim) -> Dim:
        return _unclamped(substitute(dim, sizes), scan.count)

    def follows_step(node: Node) -> bool:
        return STEP in symbols_in(*map(settled, node.primitive.expressions()))

    nodes = [
        x for x in scan.body.nodes if x not in measures and not _always_passes(x, settled, scan)
    ]
    writes = {x: found for x in nodes if (found := _written_part(x, settled))}
    kept = {part.node for x in writes for part in x.inputs[::2]}
    if any(user not in writes for x in kept for user in scan.body.users[x.outputs[0]]):
        return None
    nodes = [x for x in nodes if x not in kept]
    if not all(_is_moving_slice(x.primitive.map_dims(settled)) for x in nodes if follows_step(x)):
        return None
    initial, sequences, invariants = scan.split(operands)

    def step(carries: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
        position, *carries = carries
        arguments = [*(x.value for x in (*carries, *frames)), *invariants]
        values = dict(zip(scan.body.inputs, arguments, strict=True))

        def indices(start: Dim, count: Dim) -> Traced:
            return position + (iota(count) + (start - STEP.dim))

        def build(primitive: Primitive, inputs: tuple[Value, ...]) -> Sequence[Value]:
            primitive = primitive.map_dims(settled)
            if not isinstance(primitive, Slice) or not _is_moving_slice(primitive):
                return primitive.apply(*inputs)
            chosen = indices(primitive.start, primitive.count)
            return [take(Traced(inputs[0]), chosen, primitive.axis).value]

        for node in nodes:
            if node not in writes:
                replay([node], values, build)
                continue
            whole, axis, start = writes[node]
            data, part = (moveaxis(Traced(values[x]), axis, 0) for x in (whole, node.inputs[1]))
            written = scatter(data, [indices(start, part.shape[0])], part)
            values[node.outputs[0]] = moveaxis(written, 0, axis).value
        results = [Traced(values[x]) for x in scan.body.outputs]
        return [position + 1, *results[: scan.carries]], results[scan.carries :]

    first = [iota(1).reshape(()), *map(Traced, initial)]
    last, stacks = control.scan(step, first, list(map(Traced, sequences)), scan.count)
    return [x.value for x in (*last[1:], *stacks)]


def _is_moving_slice(primitive: Primitive) -> bool:
    if not isinstance(primitive, Slice) or primitive.step != 1:
        return False
    offset = primitive.start - STEP.dim
    return isinstance(offset, int) and offset >= 0 and isinstance(primitive.count, int)


def _always_passes(node: Node, settled: Callable[[Dim], Dim], scan: Scan) -> bool:
    check = node.primitive
    return isinstance(check, Require) and _holds_in_each_step(settled(check.margin), scan.count)


def _written_part(node: Node, settled: Callable[[Dim], Dim]) -> tuple[Value, int, Dim] | None:
    """The tensor, the axis and the start, if this joins new frames between the rest of a tensor."""
    if not isinstance(node.primitive, Concat) or len(node.inputs) != 3:
        return None
    axis, (before, part, after) = node.primitive.axis, node.inputs
    if not all(isinstance(x.primitive, Slice) for x in (before, after)):
        return None
    whole, start, count = before.node.inputs[0], *(settled(x.shape[axis]) for x in (before, part))
    rest = Slice(axis, start + count, whole.shape[axis] - start - count)
    is_rest = after.node.inputs[0] is whole and after.primitive.map_dims(settled) == rest
    is_front = before.primitive.map_dims(settled) == Slice(axis, 0, start)
    is_write = is_front and is_rest and _is_moving_slice(Slice(axis, start, count))
    return (whole, axis, start) if is_write else None


def _holds_in_each_step(margin: Dim, count: Dim) -> bool:
    """Steps are counted from the first and from the last. No bound on the length may help."""
    margins = (margin, substitute(margin, {STEP: count - 1 - LATER}))
    own = {STEP, *symbols_in(LATER)}
    return any(set(symbols_in(x)) <= own and is_at_least(x, 0) for x in margins)


def _unclamped(dim: Dim, count: Dim) -> Dim:
    """Resolves each minimum and maximum that goes the same way in all steps."""

    def decided(atom: Atom) -> Dim:
        if not isinstance(atom, Extreme):
            return Expression((((atom,), 1),))
        first, second = (_unclamped(x, count) for x in (atom.first, atom.second))
        for larger, smaller in ((first, second), (second, first)):
            if _holds_in_each_step(larger - smaller, count):
                return larger if atom.kind == "max" else smaller
        return (dim_max if atom.kind == "max" else dim_min)(first, second)

    if isinstance(dim, int) or STEP not in symbols_in(dim):
        return dim
    return sum(product(map(decided, atoms)) * factor for atoms, factor in dim.terms)
