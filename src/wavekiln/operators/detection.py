"""Choosing among overlapping boxes."""

import math

from wavekiln.operators.activations import relu
from wavekiln.operators.arithmetic import maximum, minimum, where
from wavekiln.operators.control import Tensors, scan
from wavekiln.operators.indexing import argwhere, gather
from wavekiln.operators.reductions import argmax, reduce
from wavekiln.operators.shapes import moveaxis, positions, stack
from wavekiln.operators.traced import Operand, Traced
from wavekiln.symbolic import Dim, clamp


def non_max_suppression(
    lows: Traced, highs: Traced, scores: Traced, candidates: Traced, most: Dim, overlap: Operand
) -> Traced:
    """Rows of (batch, class, box): per class the best `most`, less those that a better one covers.

    The corners are [batch, boxes, 2]; `scores` and the mask `candidates` [batch, classes, boxes].
    A box is covered if the intersection over the union exceeds `overlap`.
    """
    batches, areas = positions(scores.shape, 0), reduce("mul", highs - lows, -1)

    def step(carries: Tensors, _: Tensors) -> tuple[Tensors, Tensors]:
        (alive,) = carries
        peak = reduce("max", where(alive, scores, -math.inf), -1, keepdims=True)
        best = argmax(alive & (scores == peak), -1, keepdims=True)
        low, high, area = (gather(x, [batches, best]) for x in (lows, highs, areas))
        sides = relu(minimum(high, highs[:, None]) - maximum(low, lows[:, None]))
        shared = reduce("mul", sides, -1)
        is_covered = shared / (area + areas[:, None] - shared) > overlap
        remaining = alive & ~is_covered & (positions(scores.shape, 2) != best)
        return [remaining], [best[..., 0], reduce("max", alive, -1)]

    _, (boxes, found) = scan(step, [candidates], [], clamp(most, 0, scores.shape[2]))
    places = argwhere(moveaxis(found, 0, -1))
    batch, label, turn = places[:, 0], places[:, 1], places[:, 2]
    return stack([batch, label, gather(boxes, [turn, batch, label])], 1)
