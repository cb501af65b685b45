"""Computes only the band of each masked sum, so that time and memory follow the window."""

from collections.abc import Callable

from wavekiln.ir import Graph, Input, Node, Trace, Value, origin
from wavekiln.ir.rewrite import replay
from wavekiln.operators.arithmetic import clip
from wavekiln.operators.convolution import windows
from wavekiln.operators.indexing import gather
from wavekiln.operators.shapes import moveaxis, pad_axis
from wavekiln.operators.sizes import iota
from wavekiln.operators.traced import Traced
from wavekiln.passes.bands.pairs import Leaf, MixesPairsError, PairSum
from wavekiln.passes.bands.proof import proven_band
from wavekiln.passes.bands.shifts import without_shifts
from wavekiln.passes.simplify import simplify
from wavekiln.primitives.elements import Elements
from wavekiln.symbolic import bounds, clamp

# Whole matrices multiply this many times faster than bands, since they reuse what they load.
DENSE_ADVANTAGE = 4
SHORTEST = 64
MOST_FIXED_TAPS = 64  # a wider band shrinks to suit a short signal


def narrow_bands(dense: Graph) -> Graph:
    graph, elements = without_shifts(dense), Elements()
    plans = {node: plan for node in graph.nodes if (plan := _plan(node, elements))}
    if not plans:
        return dense
    with Trace() as trace:
        values = {x: Input(x.dtype, x.shape)() for x in graph.inputs}
        for node in graph.nodes:
            if node in plans:
                with origin(node.origin):
                    values[node.outputs[0]] = _banded(*plans[node], values.__getitem__)
            else:
                replay([node], values)
    inputs, outputs = (tuple(values[x] for x in side) for side in (graph.inputs, graph.outputs))
    return simplify(Graph(inputs, outputs, tuple(trace.effects)))


def _plan(node: Node, elements: Elements) -> tuple[PairSum, int, int] | None:
    for total in PairSum.candidates(node):
        is_weight = all(x.value.node.is_static for x in total.operands if None not in x[1:])
        if is_weight or (longest := bounds(total.length)[1]) < SHORTEST:
            continue
        band = proven_band(total, elements)
        if band.past is None or band.ahead is None:
            continue
        try:
            if DENSE_ADVANTAGE * (band.past + 1 + band.ahead) <= longest and total.leaves:
                return total, band.past, band.ahead
        except MixesPairsError:
            continue
    return None


def _banded(total: PairSum, past: int, ahead: int, copy_of: Callable[[Value], Value]) -> Value:
    length, taps = total.length, past + 1 + ahead
    before, after = (
        clamp(length - 1, 0, x) if taps > MOST_FIXED_TAPS else x for x in (past, ahead)
    )
    rows = iota(length)[:, None]
    columns = rows + (iota(before + 1 + after) - before)

    def provide(leaf: Leaf) -> Traced:
        x = Traced(copy_of(leaf.value))
        if leaf.column is None:
            return leaf.arranged(x)
        if leaf.row is None:
            near = windows(pad_axis(x, leaf.column, past, ahead), leaf.column, taps)
            return leaf.arranged(near.narrow(-1, past - before, columns.shape[1]), has_taps=True)
        others = [axis for axis in range(x.ndim) if axis not in leaf[1:]]
        x = x.transpose([leaf.row, leaf.column, *others])
        near = gather(x, [rows, clip(columns, 0, length - 1)])
        return moveaxis(moveaxis(near, 0, -1), 0, -1).reshape(
            (*leaf.without_frames(), *columns.shape)
        )

    return total.rebuilt(provide, (columns >= 0) & (columns < length)).value
