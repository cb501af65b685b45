"""Which primitives let time pass straight through, and why the others cannot stream."""

from wavekiln.ir import Node
from wavekiln.passes.streaming.lengths import time_axes
from wavekiln.primitives import (
    Concat,
    Contract,
    Gather,
    Iota,
    Overwrite,
    Reduce,
    Reshape,
    Scatter,
    Sizes,
    Sort,
)


def carried_axis(node: Node, operand: int, axis: int) -> int | None:
    """The result's axis on which frame i reads only frame i of this operand's axis."""
    inputs = node.inputs
    match node.primitive:
        case Gather() if operand > 0:
            return axis
        case Gather() if axis >= len(inputs) - 1:
            return axis - (len(inputs) - 1) + inputs[1].rank
        case Gather():
            return time_axes(inputs[1 + axis].shape)[0] if counts_frames(node, 1 + axis) else None
        case Scatter():
            indexed, index_rank = len(inputs) - 2, inputs[2].rank
            carried = axis - index_rank + indexed if operand == 1 else axis
            return carried if operand < 2 and carried >= indexed else None
        case Overwrite():
            return axis if inputs[0].shape[axis] == inputs[1].shape[axis] else None
        case Sort():
            return axis if axis < inputs[0].rank - 1 else None
    return node.primitive.carry_axis(operand, axis)


def counts_frames(gather: Node, operand: int) -> bool:
    """Whether this operand indexes the data's time axis with 0, 1, 2 and so on."""
    index = gather.inputs[operand]
    if operand - 1 not in time_axes(gather.inputs[0].shape):
        return False
    is_vector = index.type.size in index.shape
    while isinstance(index.primitive, Reshape):
        index = index.node.inputs[0]
    return is_vector and index.primitive == Iota(gather.inputs[0].shape[operand - 1])


def why_time_is_mixed(node: Node) -> str:
    match node.primitive:
        case Reduce() | Contract():
            return "it combines all frames of the signal; use a running or windowed form"
        case Sizes():
            return "it uses the signal's length, known only at the end; count frames with arange"
        case Concat():
            return "it joins tensors along time; only a few frames can follow a signal"
        case Sort():
            return "it sorts along time; sort within windows instead"
        case Gather():
            return "it picks frames by index; use a slice instead"
        case Scatter() | Overwrite():
            return "it writes to chosen frames; write to evenly spaced ones, or choose with where"
    return "it mixes time with another axis; keep time on an axis of its own"
