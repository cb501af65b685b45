"""Respells the relative shift of Transformer-XL, so that each score follows from its own pair.

The shift pads, reshapes and slices a matrix of scores by distance, so that row i moves i places.
Under a band only a fixed range of distances matters. Those are scored, and each pair picks one.
"""

from collections.abc import Iterable, Iterator
from itertools import permutations
from typing import NamedTuple

from wavekiln.ir import Graph, Input, Trace, Value, origin
from wavekiln.ir.rewrite import replay
from wavekiln.operators.arithmetic import clip
from wavekiln.operators.indexing import take_along_axis
from wavekiln.operators.shapes import positions
from wavekiln.operators.traced import Traced
from wavekiln.passes.bands.pairs import Leaf, MixesPairsError, PairSum, operands_of
from wavekiln.passes.bands.proof import proven_band
from wavekiln.passes.bands.spans import Span, computed_span
from wavekiln.passes.simplify import simplify
from wavekiln.primitives import Pad, Reshape, Slice
from wavekiln.primitives.elements import Elements
from wavekiln.primitives.scalars import Unknown
from wavekiln.symbolic import Dim, Symbol, bounds, symbols_in

ROW, COLUMN = (Symbol(name, serial=-1) for name in ("row", "column"))


class Shift(NamedTuple):
    """Element [i, j] of `result` is [i, `diagonal` + j - i] of `source`, wherever that exists."""

    result: Value
    source: Value
    row: int  # The columns are on the next axis.
    diagonal: Dim


def without_shifts(graph: Graph) -> Graph:
    plans = {
        shift.result: (shift, *band)
        for node in graph.nodes
        if isinstance(node.primitive, Slice | Reshape)
        for shift in _shifts(node.outputs[0])
        if (band := _used_band(graph, shift)) and _stays_in_its_row(shift, band[1])
    }
    if not plans:
        return graph
    with Trace() as trace:
        values = {x: Input(x.dtype, x.shape)() for x in graph.inputs}
        for node in graph.nodes:
            if node.outputs and node.outputs[0] in plans:
                shift, past, ahead = plans[node.outputs[0]]
                with origin(node.origin):
                    values[shift.result] = _picked(shift, values[shift.source], past, ahead)
            else:
                replay([node], values)
    inputs, outputs = (tuple(values[x] for x in side) for side in (graph.inputs, graph.outputs))
    return simplify(Graph(inputs, outputs, tuple(trace.effects)))


def _shifts(result: Value) -> Iterator[Shift]:
    for row in range(result.rank - 1):
        is_square = result.shape[row] == result.shape[row + 1] != 1
        if is_square and (shift := _traced_back(result, row)):
            yield shift


def _traced_back(result: Value, row: int) -> Shift | None:
    """Follows an element by its offset in the flattened matrix, which no reshape changes."""
    value, offset = result, ROW.dim * result.shape[row + 1] + COLUMN.dim
    while isinstance(value.primitive, Slice | Reshape | Pad):
        (source,) = value.node.inputs
        others = [(*x.shape[:row], *x.shape[row + 2 :]) for x in (value, source)]
        if source.rank != value.rank or others[0] != others[1]:
            return None
        width = source.shape[row + 1]
        column = offset - ROW.dim * value.shape[row + 1]
        match value.primitive:
            case Reshape():
                pass
            case Slice(axis, start, _, 1) if axis == row:
                offset += start * width
            case Slice(axis, 0, _, 1) if axis == row + 1 and column == COLUMN.dim:
                offset = ROW.dim * width + column
            case Pad(axis, before, _, "constant") if axis == row + 1:
                diagonal = column - before - (COLUMN.dim - ROW.dim)
                is_shift = not {ROW, COLUMN} & set(symbols_in(diagonal))
                has_rows = source.shape[row] == result.shape[row]
                return Shift(result, source, row, diagonal) if is_shift and has_rows else None
            case _:
                return None
        value = source
    return None


def _used_band(graph: Graph, shift: Shift) -> tuple[int, int] | None:
    """How far before and after the diagonal any result depends on the shifted scores."""
    elements = Elements({shift.result: lambda _: Unknown.ORDINARY})
    pending, seen = [Leaf(shift.result, shift.row, shift.row + 1)], set[Leaf]()
    past = ahead = 0
    while pending:
        if (leaf := pending.pop()) in seen:
            continue
        seen.add(leaf)
        if leaf.value in graph.outputs:
            return None
        for user in graph.users[leaf.value]:
            if total := next(
                (x for x in PairSum.candidates(user) if _only_as(leaf, x.operands)), None
            ):
                band = proven_band(total, elements)
                if band.past is None or band.ahead is None:
                    return None
                past, ahead = max(past, band.past), max(ahead, band.ahead)
            elif len(user.outputs) == 1 and (made := _carried(leaf, user.outputs[0])):
                pending.append(made)
            else:
                return None
    return past, ahead


def _only_as(leaf: Leaf, operands: Iterable[Leaf]) -> bool:
    """Whether the operands read the leaf's tensor, and always by its own rows and columns."""
    return {x for x in operands if x.value is leaf.value} == {leaf}


def _carried(leaf: Leaf, result: Value) -> Leaf | None:
    """The rows and columns of `result`, if each of its pairs reads only that pair of `leaf`."""
    assert leaf.row is not None
    axes = [axis for axis, dim in enumerate(result.shape) if dim == leaf.value.shape[leaf.row]]
    for row, column in permutations(axes, 2):
        try:
            operands = operands_of(candidate := Leaf(result, row, column))
        except MixesPairsError:
            continue
        if _only_as(leaf, operands):
            return candidate
    return None


def _stays_in_its_row(shift: Shift, ahead: int) -> bool:
    """This must hold for short signals too, so no bound on the length may prove it."""
    last = shift.result.shape[shift.row] - 1
    room = shift.source.shape[shift.row + 1] - 1 - shift.diagonal

    def holds(margin: Dim) -> bool:
        least, most = bounds(margin)
        return least == most >= 0

    return holds(shift.diagonal - last) and (holds(room - ahead) or holds(room - last))


def _picked(shift: Shift, source: Value, past: int, ahead: int) -> Value:
    shape, row = shift.result.shape, shift.row
    near = computed_span(source, row + 1, Span(shift.diagonal - past, past + 1 + ahead))
    index = clip(positions(shape, row + 1) - positions(shape, row) + past, 0, past + ahead)
    return take_along_axis(Traced(near), index.broadcast_to(shape), row + 1).value
