"""A loop that reads or writes frames by the count of its steps becomes a scan over them."""

import itertools
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from wavekiln.ir import Graph, Input, Node, Trace, Value, origin
from wavekiln.ir.rewrite import replay
from wavekiln.operators.indexing import gather
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced, constant
from wavekiln.passes.streaming.forms.step_slices import STEP, with_indices_for_slices
from wavekiln.passes.streaming.lengths import time_axes
from wavekiln.primitives import Gather, Scan, Scatter, Transpose
from wavekiln.primitives.elements import Elements, Place, Source, anywhere, broadcast_place
from wavekiln.primitives.scalars import Element
from wavekiln.symbolic import Dim, Symbol, substitute

MOST_INDICES = 1 << 12


def loop_over_frames(scan: Scan, operands: tuple[Value, ...]) -> list[Value] | None:
    """Respells the loop so that each step takes and gives frames, in place of whole signals."""
    initial, sequences, invariants = scan.split(operands)
    carried, frames, fixed = scan.split(scan.body.inputs)
    signals = {x: given for x, given in zip(fixed, invariants, strict=True) if time_axes(x.shape)}
    if scan.trips or not time_axes((scan.count,)):
        return None
    elements = _counting(scan, operands)
    if respelled := with_indices_for_slices(scan, operands, elements):
        again = respelled[0].node
        assert isinstance(again.primitive, Scan)
        # The new loop has one more carry in front, which counts.
        return (loop_over_frames(again.primitive, again.inputs) or list(again.outputs))[1:]
    reads = {
        node.outputs[0]: read
        for node in scan.body.nodes
        if isinstance(node.primitive, Gather) and node.inputs[0] in signals
        if (read := _read(node, signals[node.inputs[0]], elements, scan.count))
    }
    writes = {n: found for n in range(scan.carries) if (found := _write(scan, n, elements))}
    if not reads and not writes:
        return None
    kept = [n for n in range(scan.carries) if n not in writes]
    results = [*(scan.body.outputs[n] for n in kept), *scan.body.outputs[scan.carries :]]
    results += [frame for frame, _ in writes.values()]
    with Trace() as trace:
        values = {x: Input(x.dtype, x.shape)() for x in (*scan.body.inputs, *reads)}
        replay((x for x in scan.body.nodes if not reads.keys() & x.outputs), values)
    body = Graph(
        tuple(values[x] for x in (*scan.body.inputs, *reads)),
        tuple(values[x] for x in results),
        tuple(trace.effects),
    )
    needed = [x for x in fixed if body.users[values[x]] or values[x] in body.outputs]
    arguments = [*(carried[n] for n in kept), *frames, *reads, *needed]
    body = replace(body, inputs=tuple(values[x] for x in arguments))
    given = dict(zip(scan.body.inputs, operands, strict=True)) | reads
    loop = Scan(body, len(kept), len(sequences) + len(reads), scan.count)
    made = iter(loop.apply(*(given[x] for x in arguments)))
    last = {n: next(made) for n in kept}
    stacks = [next(made) for _ in scan.body.outputs[scan.carries :]]
    for number, (_, order) in writes.items():
        shape = [initial[number].shape[axis] for axis in order]
        last[number] = Traced(next(made)).reshape(shape).transpose(np.argsort(order).tolist()).value
    return [*(last[n] for n in range(scan.carries)), *stacks]


def _counting(scan: Scan, operands: tuple[Value, ...]) -> Elements:
    """Knows the body's integers as functions of the step."""
    outside, carry = Elements(), Symbol.fresh("carry").dim
    sources: dict[Value, Source] = {}

    def handed_in(value: Value, prefix: Place, place: Place) -> Element:
        return outside.at(value, (*prefix, *place))

    for number, (x, given) in enumerate(zip(scan.body.inputs, operands, strict=True)):
        if number >= scan.carries:
            prefix = (STEP.dim,) * (number < scan.carries + scan.sequences)
            sources[x] = partial(handed_in, given, prefix)
    for x, first, following in zip(
        scan.body.inputs[: scan.carries], operands, scan.body.outputs, strict=False
    ):
        if x.dtype.kind == "i" and x.type.size == 1:
            place = (0,) * x.rank
            change = Elements(sources | {x: lambda _: carry}).integer_at(following, place) - carry
            if isinstance(change, int):
                count = outside.integer_at(first, place) + STEP.dim * change
                sources[x] = partial(lambda count, _: count, count)
    return Elements(sources)


def _read(node: Node, signal: Value, elements: Elements, count: Dim) -> Value | None:
    """What the gather reads in each step, if its indices move evenly."""
    indices = []
    for index in node.inputs[1:]:
        if not isinstance(size := index.type.size, int) or not 0 < size <= MOST_INDICES:
            return None
        shape = cast(tuple[int, ...], index.shape)
        found = [elements.integer_at(index, at) for at in itertools.product(*map(range, shape))]
        starts = [substitute(x, {STEP: 0}) for x in found]
        step = substitute(found[0], {STEP: 1}) - starts[0]
        is_even = all(x == start + STEP.dim * step for x, start in zip(found, starts, strict=True))
        if not is_even or not all(isinstance(x, int) for x in (*starts, step)):
            return None
        first = constant(np.array(starts, np.int64).reshape(1, *shape))
        indices.append(
            first + iota(count).reshape((count, *[1] * len(shape))) * step if step else first
        )
    with origin(node.origin):
        return gather(Traced(signal), indices).broadcast_to((count, *node.outputs[0].shape)).value


def _write(scan: Scan, number: int, elements: Elements) -> tuple[Value, list[int]] | None:
    """The frame, and the carry's axes with time first, if each step only fills its own frame."""
    body, carry, following = scan.body, scan.body.inputs[number], scan.body.outputs[number]
    chain = [following]
    while isinstance(chain[-1].primitive, Transpose | Scatter):
        chain.append(chain[-1].node.inputs[0])
    scatters = [x.node for x in chain if isinstance(x.primitive, Scatter)]
    is_private = all(len(body.users[x]) + body.outputs.count(x) == 1 for x in chain)
    if chain[-1] is not carry or len(scatters) != 1 or not is_private:
        return None
    order = written = list(range(carry.rank))
    for x in reversed(chain):
        if isinstance(x.primitive, Transpose):
            order = [order[axis] for axis in x.primitive.order]
        elif x.node is scatters[0]:
            written = order
    if scatters[0].primitive != Scatter() or order != sorted(order):
        return None
    axis = _written_axis(scatters[0], elements, scan.count)
    if axis is None:
        return None
    return scatters[0].inputs[1], [written[axis], *written[:axis], *written[axis + 1 :]]


def _written_axis(scatter: Node, elements: Elements, count: Dim) -> int | None:
    """The axis that the step indexes, if the other indices walk their whole axes in order."""
    data, updates, *indices = scatter.inputs
    front = updates.shape[: indices[0].rank]
    place = anywhere(front)
    found = [elements.at(x, broadcast_place(place, x.shape)) for x in indices]
    if STEP.dim not in found or data.shape[axis := found.index(STEP.dim)] != count:
        return None
    others = [x for n, x in enumerate(zip(found, data.shape, strict=False)) if n != axis]
    walks = [[x for x in each if x != (0, 1)] for each in (others, zip(place, front, strict=True))]
    return axis if walks[0] == walks[1] else None
